"""Spreadsheets, through calamine. It holds a whole sheet in memory, which the format's million rows bound."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamhier.errors import InputError
from streamhier.reading.batch import MAX_BLOCK_ROWS, Block
from streamhier.reading.request import Reading, Request
from streamhier.reading.streams import Stream, seekable_path
from streamhier.reading.tables import HEADER_SEARCH_ROWS, RowsBlock, TableLayout, find_header
from streamhier.reading.values import as_text, shown


@contextmanager
def _faults(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # Rust's is no Exception.
            raise
        raise InputError(
            f"{name}:1: this is not a workbook that can be read ({error}); "
            "unpack it if it is an archive, or save it again as .xlsx without a password"
        ) from None


def sheets(stream: Stream, wanted: str | None) -> Iterator[tuple[str, Any]]:
    """The sheet named, or else each visible sheet that has cells."""
    with seekable_path(stream) as path, path.open("rb") as file, _faults(stream.name):
        workbook = CalamineWorkbook.from_filelike(file)
    found = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in found if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [sheet.name for sheet in found if sheet.name.strip().casefold() == wanted.strip().casefold()]):
        listed = ", ".join(shown(sheet.name) for sheet in found)
        raise InputError(f"{stream.name}:1: there is no sheet {shown(wanted)} (found: {listed}); correct --sheet")
    for name in names:
        with _faults(stream.name):
            sheet = workbook.get_sheet_by_name(name)
        if sheet.start is not None:
            yield name, sheet


def sheet_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not empty, with the numbers that the spreadsheet shows."""
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if any(not isinstance(cell, str) or cell.strip() for cell in cells):
            yield line, cells


def workbook_blocks(stream: Stream, request: Request) -> Iterator[Block]:
    name, sheet, layout = _find_table(stream, request)
    request.readings.append(Reading(stream.name, f"workbook, sheet {shown(name)}{layout.header_note}", layout.columns))
    stored, accounted = stream.stored_size(), 0
    lines: list[int] = []
    rows: list[Sequence[Any]] = []
    weight = 0
    for line, cells in sheet_rows(sheet):
        if line <= layout.header_line:
            continue
        if len(rows) >= MAX_BLOCK_ROWS or weight >= request.block_bytes:
            reached = stored * line // (sheet.end[0] + 2)
            yield RowsBlock(stream.name, layout, lines, rows, reached - accounted)
            lines, rows, weight, accounted = [], [], 0, reached
        lines.append(line)
        rows.append([int(cell) if _is_whole(cell) else cell for cell in cells])
        weight += sum(len(cell) if isinstance(cell, str) else 8 for cell in cells)
    yield RowsBlock(stream.name, layout, lines, rows, stored - accounted)


def _is_whole(cell: Any) -> bool:
    return isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53


def _find_table(stream: Stream, request: Request) -> tuple[str, Any, TableLayout]:
    """The one sheet that has the columns. Notes may have sheets of their own, but documents are never passed over."""
    tables, faults = [], []
    for name, sheet in sheets(stream, request.options.sheet):
        first = [(line, list(map(as_text, cells))) for line, cells in islice(sheet_rows(sheet), HEADER_SEARCH_ROWS)]
        try:
            if first:
                tables.append(
                    (name, sheet, find_header(stream.name, first, request.options, labelled=request.labelled))
                )
        except InputError as fault:
            faults.append((sheet.height, f"{fault} (sheet {shown(name)})"))
    if len(tables) > 1:
        listed = ", ".join(shown(name) for name, _, _ in tables)
        raise InputError(f"{stream.name}:1: several sheets hold documents ({listed}); choose one with --sheet")
    if not tables:
        raise InputError(max(faults)[1] if faults else f"{stream.name}:1: the workbook is empty; give another file")
    return tables[0]
