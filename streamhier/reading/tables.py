"""Documents as rows of cells: what CSV, workbooks, Parquet and data frames have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import length_hint
from statistics import multimode
from typing import Any, NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch, Label
from streamhier.reading.builder import BatchBuilder, Contents, Row
from streamhier.reading.column_cells import FirstRows
from streamhier.reading.columns import Columns, UnknownColumns, find_columns, plain_name
from streamhier.reading.formats.own_tables import is_ours, review_options
from streamhier.reading.formulas import unguarded
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.memo import shared_memo
from streamhier.reading.values import as_embedding, as_name, as_text, joined_texts

_HEADER_SEARCH_ROWS = 40


class TableLayout(NamedTuple):
    columns: Columns
    shape: Contents
    syntax: LabelSyntax
    header_line: int = 0  # 0 if the names are not a row of the table
    ours: bool = False

    @classmethod
    def of(
        cls, names: Sequence[str], options: ReadOptions, *, labelled: bool, first_rows: FirstRows, header_line: int = 0
    ) -> "TableLayout":
        """Raises UnknownColumns."""
        options = review_options(names, options, labelled=labelled)
        columns = find_columns(names, options, labelled=labelled, first_rows=first_rows)
        syntax, ours = LabelSyntax.of(options), is_ours(names)
        syntax = syntax._replace(one_hot=(columns.label_names if columns.one_hot else ()))
        if ours and (label := [plain_name(names[at]) for at in columns.label]) in (["path"], ["paths"], ["labels"]):
            several = options.label_separator if label == ["path"] else ";"
            syntax = syntax._replace(separator=None, label_separator=several)
        return cls(columns, Contents(labelled, False, columns.kept, options.dimensions), syntax, header_line, ours)

    @property
    def header_note(self) -> str:
        return f"; header on line {self.header_line}" if self.header_line > 1 else ""

    def narrowed(self) -> "TableLayout":
        """The layout of rows that hold only the columns in `columns.used`."""
        names, text, label, id_column, keep, dense = self.columns[:6]
        used = self.columns.used
        text, label, keep = (tuple(map(used.index, positions)) for positions in (text, label, keep))
        id_column, dense = (None if at is None else used.index(at) for at in (id_column, dense))
        return self._replace(columns=Columns(tuple(names[at] for at in used), text, label, id_column, keep, dense))


class RowFiller:
    """Fills rows from cells, which are as many as the columns."""

    def __init__(self, layout: TableLayout) -> None:
        self._columns, self._syntax = layout.columns, layout.syntax
        self._label_name = plain_name(layout.columns.names[layout.columns.label[0]]) if layout.columns.label else ""
        self._memo = shared_memo(_interpret_cells, layout.syntax)
        self._guarded = layout.ours
        self._no_labels = (
            (Label(()),) if layout.ours and self._label_name in ("paths", "labels") else ()
        )  # what a blank cell means

    def identify(self, row: Row, cells: Sequence[Any]) -> None:
        if self._columns.keep:
            row.kept = [cells[at] for at in self._columns.keep]
        if self._columns.id is not None:
            row.id = as_name(cells[self._columns.id], "id")

    def has_nothing(self, cells: Sequence[Any]) -> bool:
        """To learn from: neither text nor label, as a row of totals has, or a further size of the product above."""
        columns = self._columns
        if not columns.label or columns.dense is not None or self._guarded:
            return False
        if not all(isinstance(cells[at], str) and not cells[at].strip() for at in columns.label):
            return False
        return "".join(str(cells[at]) for at in columns.text).strip(" :").lower() in ("", "total", "totals")

    def fill(self, row: Row, cells: Sequence[Any]) -> None:
        if self._guarded:
            cells = [unguarded(cell) if isinstance(cell, str) else cell for cell in cells]
        self.identify(row, cells)
        text = self._columns.text
        if len(text) == 1:
            row.content = as_text(cells[text[0]])
        else:
            row.content = joined_texts([cells[at] for at in text])
        if self._columns.dense is not None:
            row.dense = as_embedding(cells[self._columns.dense])
        if self._columns.label:
            row.labels = self._labels((self._label_name, *[cells[at] for at in self._columns.label])) or self._no_labels

    def _labels(self, spelling: tuple[Any, ...]) -> Labels:
        # Only text is remembered: a list cannot be a key, and as keys 1 and True are the same.
        textual = type(spelling[1]) is str and (len(spelling) == 2 or set(map(type, spelling)) == {str})
        remembered = self._memo[spelling] if textual else ()
        return remembered or _interpret_cells(self._syntax, spelling)


def _interpret_cells(syntax: LabelSyntax, spelling: tuple[Any, ...]) -> Labels:
    """`spelling` is the name of the first label column, then the cells."""
    return syntax.from_cell(*spelling) if len(spelling) == 2 else syntax.from_levels(spelling[1:])


@dataclass(frozen=True)
class RowsBlock:
    source: str
    layout: TableLayout
    lines: Sequence[int]
    rows: Sequence[Sequence[Any]]
    size: int

    def parse(self) -> Batch:
        filler = RowFiller(self.layout)
        builder = BatchBuilder(self.source, self.layout.shape, filler.fill, _written)
        for line, cells in zip(self.lines, self.rows, strict=True):
            if not filler.has_nothing(cells):
                builder.add(line, cells)
        return builder.finish()


def column_blocks(
    source: str, layout: TableLayout, columns: list[list[Any]], first_line: int, size: int, block_bytes: int
) -> Iterator[RowsBlock]:
    """Consecutive rows, given by column, in blocks of about `block_bytes`. The last accounts for `size`."""
    rows = list(zip(*columns, strict=True))
    start, weight, dense = 0, 0, layout.columns.dense
    for end, cells in enumerate(rows[:-1], 1):
        weight += sum([len(cell) for cell in cells if isinstance(cell, str | bytes)])
        weight += 0 if dense is None else 4 * length_hint(cells[dense])
        if weight >= block_bytes:
            yield RowsBlock(source, layout, range(first_line + start, first_line + end), rows[start:end], 0)
            start, weight = end, 0
    yield RowsBlock(source, layout, range(first_line + start, first_line + len(rows)), rows[start:], size)


def _written(cells: Sequence[Any]) -> str:
    return "\t".join("" if cell is None else str(cell) for cell in cells)


def find_header(
    source: str, rows: Sequence[tuple[int, Sequence[str]]], options: ReadOptions, *, labelled: bool
) -> TableLayout:
    """The layout of a table whose first rows, with their lines, are these. A title may stand above the header."""
    sample, rows = rows, rows if options.header else rows[:_HEADER_SEARCH_ROWS]
    widest = max(len(cells) for _, cells in rows)
    if options.header == 0 or (options.header is None and _names_positions(options, rows[0][1])):
        # The commonest width, so that a row with a stray cell is a bad row wherever it stands.
        numbers = [int(name) for name in options.named_columns if name.isdecimal()]
        width = max(min(multimode(len(cells) for _, cells in rows)), min(widest, max(numbers, default=0)))
        rows = [(0, [str(position) for position in range(1, width + 1)])]
    elif options.header and not (rows := [row for row in rows if row[0] >= options.header][:1]):
        raise InputError(
            f"{source}:{options.header}: there is no row here, among the first 200; correct {option.header}"
        )
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2]
    faults: list[tuple[int, UnknownColumns]] = []
    for (line, cells), count in zip(rows, filled, strict=True):
        if count == 1 < usual:
            continue
        try:
            names, below = [cell.strip() for cell in cells], [own for at, own in sample if at > line]
            return TableLayout.of(names, options, labelled=labelled, first_rows=below.copy, header_line=line)
        except UnknownColumns as fault:
            faults.append((max(line, 1), fault))
            # Below a full row that is no header, a row that looks like one is a document.
            if count >= max(filled) and (fault.recognised or len(faults) > 3 or count == 1):
                break
    line, first = next((found for found in faults if found[1].recognised), faults[0])
    example = _likely_flags([cells for _, cells in sample], labelled=labelled)
    hint = "" if first.recognised else f". Without a header, number the columns: {example}"
    raise InputError(f"{source}:{line}: {first}{hint}")


def _likely_flags(rows: Sequence[Sequence[str]], *, labelled: bool) -> str:
    """The text is most likely in the column with the most words, and the label in that with the fewest values."""
    columns = dict(enumerate(zip_longest(*rows, fillvalue=""), 1))
    text = max(columns, key=lambda at: (len(" ".join(set(columns[at])).split()), at))
    label = min(columns.keys() - {text}, key=lambda at: len(set(columns[at])), default=text + 1)
    return f"{option.text(str(text))} {option.label(str(label))}" if labelled else f"{option.text(str(text))}"


def _names_positions(options: ReadOptions, first_row: Sequence[str]) -> bool:
    """Whether the user gave columns by number, which says that there is no header."""
    named = {*options.text, *options.label}
    return bool(options.text) and all(map(str.isdecimal, named)) and not named <= {cell.strip() for cell in first_row}
