"""CSV and its kin, parsed by the standard csv module."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch
from streamhier.reading.builder import BatchBuilder, Row
from streamhier.reading.formats.dialects import ONE_COLUMN, Dialect, likely_dialects, split_lines
from streamhier.reading.lines import Chunk, RecordEnds, TextStream
from streamhier.reading.request import Reading
from streamhier.reading.tables import RowFiller, TableLayout, find_header
from streamhier.reading.values import BadRow, not_utf8

_UNDECODED = re.compile("[\udc80-\udcff]")


class DelimitedRow(NamedTuple):
    line: int
    cells: list[str] | None  # None if its quotes are malformed
    lines: list[str]  # as written


def records(source: str, text: str, first_line: int, dialect: Dialect) -> Iterator[DelimitedRow]:
    """The records that are not blank lines. A fault that spans lines stops the run, since it hides other rows."""
    lines = split_lines(text)
    reader = dialect.reader(lines)
    start = 0
    while start < len(lines):
        try:
            cells = next(reader)
        except csv.Error as error:
            if reader.line_num > start + 1 or "end of data" in str(error):
                raise InputError(
                    f"{source}:{first_line + start}: a quote opens in this row and is not closed; "
                    'close it, and write a quote inside a quoted cell as ""'
                ) from None
            cells = lines[start].rstrip("\r\n").split("\t") if dialect.delimiter == "\t" else None
        if cells != []:
            yield DelimitedRow(first_line + start, cells, lines[start : reader.line_num])
        start = reader.line_num


@dataclass(frozen=True)
class Delimited:
    dialect: Dialect
    layout: TableLayout

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "Delimited":
        """The right delimiter is the likeliest under which there is a header."""
        delimiter = options.delimiter or ("\t" if options.format == "tsv" else None)
        faults = []
        for dialect in [*likely_dialects(text.head, delimiter, options.quote), ONE_COLUMN]:
            if rows := dialect.sample(text.head)[: 1 if dialect is ONE_COLUMN and not options.header else None]:
                try:
                    layout = find_header(text.name, rows, options, labelled=labelled)
                    return cls(dialect if delimiter or len(layout.columns.names) > 1 else ONE_COLUMN, layout)
                except InputError as fault:
                    faults.append(fault)
        raise faults[0] if faults else InputError(f"{text.name}:1: there is no header row; check its quotes")

    @property
    def record_ends(self) -> RecordEnds:
        return self.dialect.record_ends

    def reading(self, source: str) -> Reading:
        return Reading(source, f"{self.dialect} table{self.layout.header_note}", self.layout.columns)

    def parse(self, chunk: Chunk) -> Batch:
        data = chunk.data().tobytes()
        try:
            text, damaged = data.decode(), False
        except UnicodeDecodeError:
            text, damaged = data.decode("utf-8", "surrogateescape"), True
        filler = RowFiller(self.layout)
        width = len(self.layout.columns.names)

        def fill(row: Row, record: DelimitedRow) -> None:
            if damaged and _UNDECODED.search("".join(record.lines)):
                raise not_utf8()
            cells = record.cells
            if cells is None or len(cells) != width or len(record.lines) > 1:
                cells = self._regular_cells(row, record, filler)
            filler.fill(row, cells)

        builder = BatchBuilder(chunk.source, self.layout.shape, fill, _written)
        for record in records(chunk.source, text, chunk.first_line, self.dialect):
            has_nothing = record.cells and len(record.cells) == width and filler.has_nothing(record.cells)
            if record.line > self.layout.header_line and self._is_document(record) and not has_nothing:
                builder.add(record.line, record)
        return builder.finish()

    def _is_document(self, record: DelimitedRow) -> bool:
        """Not an empty row, nor the header again where files were joined."""
        cells, names = record.cells, self.layout.columns.names
        if cells is None:
            return True
        first = cells[0].strip()
        if not first:
            return any(map(str.strip, cells)) or (len(names) == len(cells) == 1 and '"' in record.lines[0])
        if first.lstrip("\ufeff") != names[0] or len(names) == 1 or not self.layout.header_line:
            return True
        return tuple(cell.strip() for cell in cells[1:]) != names[1:]

    def _regular_cells(self, row: Row, record: DelimitedRow, filler: RowFiller) -> list[str]:
        """A cell for each column. Empty cells at the end may be missing or extra."""
        columns, cells = self.layout.columns, record.cells
        if cells is None:
            raise BadRow('a cell has a stray quote or line break; quote the whole cell, and write a quote in it as ""')
        width = len(columns.names)
        padded = cells + [""] * (width - len(cells))
        filler.identify(row, padded)
        if any(map(str.strip, cells[width:])):
            remedy = f"put quotes around a cell that holds {self.dialect.delimiter!r}"
            if any(cell.startswith("'") for cell in cells):
                remedy += ", or give " + str(option.quote("'"))
            raise BadRow(
                f"the row has {len(cells)} cells and the {'header' if self.layout.header_line else 'others'} {width}; "
                f"{remedy}"
            )
        if len(cells) <= min(columns.text[:1], default=0) or len(cells) == 1 < width:
            raise BadRow(f"the row has only {len(cells)} of the header's {width} cells; complete or remove it")
        if self._hides_rows(record.lines, width):
            raise BadRow(
                f"a quote opens in this row and takes in {len(record.lines) - 1} more that look like rows; close it"
            )
        return padded

    def _hides_rows(self, lines: list[str], width: int) -> bool:
        """A stray quote that a later inch mark closes is valid CSV. Prose differs: a space follows its commas."""
        mark = self.dialect.delimiter
        if len(lines) < 2 or (width + len(lines) < 5 and mark != "\t") or width < 2:
            return False
        return all(line.count(mark) - line.count(mark + " ") == width - 1 for line in lines)


def _written(record: DelimitedRow) -> str:
    data = "".join(record.lines).rstrip("\r\n").encode("utf-8", "surrogateescape")
    return data.decode("utf-8", "backslashreplace")
