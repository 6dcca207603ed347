"""A list of documents' ids."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.reading import Encodings
from streamhier.reading.batch import MAX_BLOCK_ROWS, USUAL_BLOCK_BYTES
from streamhier.reading.columns import ID_NAMES, plain_name
from streamhier.reading.formats.delimited import records
from streamhier.reading.formats.dialects import Dialect
from streamhier.reading.formats.own_tables import is_ours
from streamhier.reading.formulas import unguarded
from streamhier.reading.lines import TextStream, whole_text
from streamhier.reading.streams import open_stream


def read_ids(source: Any, column: str | None = None, encoding: str | None = None) -> Iterator[list[str]]:
    """A few at a time. A file has one a line, or is a table with a header that has `column` or a usual name for ids."""
    is_file = isinstance(source, str | os.PathLike)
    given = _listed(os.fsdecode(source), column, encoding) if is_file else map(str, source)
    while ids := list(islice(given, MAX_BLOCK_ROWS)):
        yield ids


def _listed(name: str, column: str | None, encoding: str | None) -> Iterator[str]:
    at = None
    for number, (place, cells) in enumerate(_rows(name, encoding)):
        if number == 0:
            header, names = list(map(plain_name, cells)), [plain_name(column)] if column else []
            is_our_table = is_ours(cells)
            at = next((header.index(one) for one in (*names, *ID_NAMES) if one in header), None)
            if at is not None:
                continue
        if any(cells[1:] if at is None else cells[len(header) :]):
            raise InputError(f'{place}: which cell is the id? Head its column "id", or put quotes around the whole id')
        for cell in filter(None, cells[at or 0 :][:1]):
            yield unguarded(cell) if is_our_table else cell


def _rows(name: str, encoding: str | None) -> Iterator[tuple[str, list[str]]]:
    with open_stream(name) as stream:
        text = TextStream(stream, Encodings(encoding))
        dialect = Dialect(max(",\t;", key=text.head.lstrip().partition("\n")[0].count))
        for chunk in text.chunks(USUAL_BLOCK_BYTES, MAX_BLOCK_ROWS, dialect.record_ends):
            lines = whole_text(text.name, chunk.data().tobytes(), Encodings("utf-8"))
            for line, cells, _ in records(text.name, lines, chunk.first_line, dialect):
                if cells is None:
                    raise InputError(f'{text.name}:{line}: a stray quote; quote the whole id, and write a quote as ""')
                if any(cells := [cell.strip() for cell in cells]):
                    yield f"{text.name}:{line}", cells
