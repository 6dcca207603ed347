"""Spreadsheets, through calamine. It holds a whole sheet in memory, which the format's million rows bound."""

import difflib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamhier.core.errors import InputError
from streamhier.core.options.naming import Option, option
from streamhier.reading.batch import InputBlock
from streamhier.reading.columns import plain_name
from streamhier.reading.formats.dialects import SAMPLED_ROWS
from streamhier.reading.formats.sheet_xml import Decimals, Survey
from streamhier.reading.request import Reading, Request
from streamhier.reading.streams import Stream, seekable_path
from streamhier.reading.tables import RowsBlock, TableLayout, find_header
from streamhier.reading.values import CellError, as_text, shown
from streamhier_store.scratch import Scratch

log = logging.getLogger("streamhier")


@contextmanager
def _faults(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        foreign = isinstance(error, Exception) or type(error).__name__ == "PanicException"  # Rust's is no Exception.
        if isinstance(error, InputError) or not foreign:
            raise
        raise InputError(
            f"{name}:1: this is not a workbook that can be read ({error}); "
            "unpack it if it is an archive, or save it again as .xlsx without a password"
        ) from None


class Sheet:
    def __init__(self, workbook: Any, path: Path, name: str, copy: Path) -> None:
        self.name, self._survey = name, Survey(path, name)
        if self._survey.is_sparse:
            workbook = _opened(self._survey.packed(copy))
        self._cells = workbook.get_sheet_by_name(name, load_merged_cells=not self._survey.is_ods)
        self.height, self.empty_columns = self._cells.height, (self._cells.start or (0, 0))[1]

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Those that are not empty, from column A, and numbered as they are shown. A merged cell repeats downwards."""
        survey, merged, padding = self._survey, dict[int, list[tuple[int, int]]](), [""] * self.empty_columns
        ranges = () if survey.merges else self._cells.merged_cell_ranges or ()
        for top, left, bottom in survey.merges or [(top + 1, left, end[0] + 1) for (top, left), end in ranges]:
            merged.setdefault(top, []).append((left, bottom))
        repeated: dict[int, tuple[int, Any]] = {}  # by column: the last line, and the value
        for line, cells in zip(survey.lines if survey.is_sparse else count(1), self._cells.iter_rows(), strict=False):
            cells[:0] = padding
            for at, value in survey.shown.get(line, ()):
                cells[at : at + 1] = [value] if at < len(cells) else []
            if any(not isinstance(cell, str) or cell.strip() for cell in cells):
                for at, (last, value) in repeated.items():
                    cells[at] = value if line <= last else cells[at]
                repeated.update((at, (last, cells[at])) for at, last in merged.get(line, ()) if at < len(cells))
                yield line, cells


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


@contextmanager
def open_sheets(stream: Stream, wanted: str | None, flag: Option = option.sheet) -> Iterator[Iterator[Sheet]]:
    """The sheet named, or else each visible sheet that has cells."""
    with seekable_path(stream) as path, Scratch() as folder, _faults(stream.name):
        workbook = _opened(path)
        found = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is None:
            names = [sheet.name for sheet in found if sheet.visible == SheetVisibleEnum.Visible]
        elif not (names := [one.name for one in found if one.name.strip().casefold() == wanted.strip().casefold()]):
            listed = ", ".join(shown(sheet.name) for sheet in found)
            raise InputError(f"{stream.name}:1: there is no sheet {shown(wanted)} (found: {listed}); correct {flag}")
        yield (sheet for name in names if (sheet := Sheet(workbook, path, name, folder / "copy")).height)


def workbook_blocks(stream: Stream, request: Request) -> Iterator[InputBlock]:
    with open_sheets(stream, request.options.sheet) as sheets:
        sheet, layout, others = _find_table(stream.name, sheets, request)
        format_ = f"workbook, sheet {shown(sheet.name)}{layout.header_note}"
        if others:
            format_ += f"; not using the sheets {', '.join(map(shown, others[:12]))}"
            log.info("Read %s as a %s", stream.name, format_)
        request.report(Reading(stream.name, format_, layout.columns))
        columns = layout.columns
        carried = {at for at, name in zip(columns.keep, columns.kept, strict=True) if name != request.options.within}
        carried -= {*columns.label, columns.id}
        stored, accounted = stream.stored_size(), 0
        lines: list[int] = []
        rows: list[Sequence[Any]] = []
        weight = 0
        for line, cells in sheet.rows():
            if line <= layout.header_line:
                continue
            if len(rows) >= request.block_rows or weight >= request.block_bytes:
                reached = stored * min(line, sheet.height) // (sheet.height + 1)
                yield RowsBlock(stream.name, layout, lines, rows, reached - accounted)
                lines, rows, weight, accounted = [], [], 0, reached
            lines.append(line)
            for at in carried:
                if isinstance(cells[at], Decimals):
                    cells[at] = float(cells[at])
            rows.append(
                [int(one) if type(one) is float and one % 1 == 0 and abs(one) <= 2**53 else one for one in cells]
            )
            weight += sum([len(cell) if isinstance(cell, str) else 8 for cell in cells])
        yield RowsBlock(stream.name, layout, lines, rows, stored - accounted)


def _find_table(source: str, sheets: Iterable[Sheet], request: Request) -> tuple[Sheet, TableLayout, list[str]]:
    """The one sheet that has the columns, and the names of the others."""
    tables, lists = list[tuple[Sheet, TableLayout]](), list[tuple[Sheet, TableLayout]]()
    faults, headers, others = [], [], []
    for sheet in sheets:
        first = [
            (line, ["" if isinstance(one, CellError) else as_text(one) for one in cells])
            for line, cells in islice(sheet.rows(), SAMPLED_ROWS)
        ]
        try:
            if first:
                layout = find_header(source, first, request.options, labelled=request.labelled)
                (lists if _lists_classes(layout, first) else tables).append((sheet, layout))
        except InputError as fault:
            faults.append((sheet.height, f"{fault} (sheet {shown(sheet.name)})"))
            others.append(sheet.name)
            headers += [(sheet.name, {*map(plain_name, cells)} - {""}, fault) for _, cells in first[:-1]]
    # A sheet that has each label once, with other columns than the documents have, is a list of the classes.
    names = {layout.columns.names for _, layout in tables}
    others += [sheet.name for sheet, layout in lists if names and layout.columns.names not in names]
    tables += [(sheet, layout) for sheet, layout in lists if sheet.name not in others]
    if len(tables) > 1:
        listed = ", ".join(shown(sheet.name) for sheet, _ in tables)
        raise InputError(f"{source}:1: several sheets hold documents ({listed}); choose one with {option.sheet}")
    if not tables:
        raise InputError(max(faults)[1] if faults else f"{source}:1: the workbook is empty; give another file")
    columns = tables[0][1].columns
    needed = [plain_name(name) for name in (*columns.text_names, *columns.label_names)]
    for name, header, why in headers:
        if len(header) > 1 and all(difflib.get_close_matches(one, header) for one in needed):  # It has them misspelt.
            raise InputError(
                f"{why}. The sheet {shown(name)} looks like the documents of {shown(tables[0][0].name)} all the same; "
                f"put them on one sheet, or choose one with {option.sheet}"
            )
    return *tables[0], others


def _lists_classes(layout: TableLayout, rows: Sequence[tuple[int, Sequence[str]]]) -> bool:
    labels = [tuple(cells[at] for at in layout.columns.label) for line, cells in rows if line > layout.header_line]
    return bool(layout.columns.label) and len(set(labels)) == len(labels)
