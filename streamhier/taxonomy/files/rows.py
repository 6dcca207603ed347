"""A taxonomy or mapping file in memory, as numbered lines and as rows of cells."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import Encodings, ReadOptions
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.detection import binary_format
from streamhier.reading.formats.delimited import records
from streamhier.reading.formats.dialects import Dialect
from streamhier.reading.formulas import unguarded
from streamhier.reading.labels import bare_uri
from streamhier.reading.lines import whole_text, with_line_feeds
from streamhier.reading.streams import open_stream, plain_suffix
from streamhier.reading.values import CellError, as_text, composed

MAX_FILE_BYTES = 1 << 30
CELL_ERROR = "\ufffccell "
_DECLARED_XML = re.compile(rb"<\?xml[^>]*encoding")

Item = TypeVar("Item")
Lines = Sequence[tuple[int, str]]
Rows = Sequence[tuple[int, list[str]]]  # each row's line and its cells


class Content(NamedTuple):
    source: str
    suffix: str
    text: str | bytes = ""  # XML that declares its encoding is left for its parser to decode
    sheets: Sequence[Rows] = ()


def load(name: str, layout: TaxonomyLayout, most_bytes: int = MAX_FILE_BYTES) -> Content:
    with open_stream(name) as stream:
        source, binary = stream.name, binary_format(stream, ReadOptions())
        if binary == "xlsx":
            from streamhier.reading.formats.workbooks import open_sheets

            with open_sheets(stream, layout.taxonomy_sheet, option.taxonomy_sheet) as sheets:
                tables = [_texts(one.rows(), 0 if layout.named else one.empty_columns) for one in sheets]
            return Content(source, ".xlsx", sheets=list(filter(None, tables)))
        if binary:
            raise InputError(f"{source}:1: a taxonomy or mapping cannot be Parquet; save it as CSV")
        data = bytearray()
        while more := stream.read(4 << 20):
            data += more
            if len(data) > most_bytes:
                raise InputError(
                    f"{source}:1: the file is over the limit of {most_bytes >> 20:,} MB; is it the right one?"
                )
    if _DECLARED_XML.match(data):
        return Content(source, ".rdf", bytes(data))
    try:
        text = composed(whole_text(source, data, Encodings(layout.taxonomy_encoding)))
        return Content(source, plain_suffix(name), with_line_feeds(text))
    except InputError as error:
        cause, _, remedy = str(error).rpartition("; ")  # Only the cause has the user's text.
        raise InputError(f"{cause}; {remedy.replace(str(option.encoding), str(option.taxonomy_encoding))}") from None


def _texts(rows: Iterable[tuple[int, list[Any]]], start: int) -> Rows:
    """An error becomes marked text, since it matters only in a column that is used."""

    def text(value: Any) -> str:
        if isinstance(value, CellError):
            return f"{CELL_ERROR}{value.cell} is {value}"
        return unguarded(composed(as_text(value).strip()))

    return [(line, texts) for line, cells in rows if any(texts := list(map(text, cells[start:])))]


def text_lines(text: str, header: int | None = None) -> "Numbered[str]":
    """From the header on, without blank lines, comments, or Markdown's fences and rules."""

    def lines() -> Iterator[tuple[int, str]]:
        comments: tuple[str, ...] = ("#", "```", "sep=")
        for line, content in enumerate(text.split("\n"), 1):
            ruled = not content.strip(" \t\r,;").strip() or ("---" in content and not content.strip("-|: \r"))
            if line >= (header or 0) and not ruled and (line == header or not content.startswith(comments)):
                comments = ("# ", "##", "```")  # Once the nodes have begun, "#1 Hits" is a name.
                yield line, content.rstrip()

    return Numbered(lines(), str)


def text_rows(source: str, text: str, lines: Lines, dialect: Dialect, *, trim: bool = True) -> Rows:
    """The records that start on one of `lines`."""
    wanted = bytearray(text.count("\n") + 2)
    for line, _ in lines:
        wanted[line] = True

    def rows() -> Iterator[tuple[int, tuple[str, ...]]]:
        for line, cells, _ in records(source, text.split("\n", lines[0][0] - 1)[-1], lines[0][0], dialect):
            if wanted[line] and cells is None:
                raise InputError(f'{source}:{line}: a cell has a stray quote; quote the cell and write it as ""')
            if wanted[line] and cells and (filled := trimmed(cells)):
                yield line, (*map(unguarded, filled), *[""] * (0 if trim else len(cells) - len(filled)))

    return Numbered(rows(), list)


def cell(cells: list[str], at: int | None) -> str:
    text = cells[at] if at is not None and at < len(cells) else ""
    return bare_uri(text) if "<" in text else text


def trimmed(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


class Numbered(Sequence[tuple[int, Item]]):
    """Half the memory of a list of pairs. `expand` makes an item from its stored form, each time that it is read."""

    def __init__(self, pairs: Iterable[tuple[int, Any]], expand: Callable[[Any], Item]) -> None:
        self._numbers, self._stored, self._expand = array("q"), list[Any](), expand
        for number, item in pairs:
            self._numbers.append(number)
            self._stored.append(item)

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        return zip(self._numbers, map(self._expand, self._stored), strict=True)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Numbered(zip(self._numbers[index], self._stored[index], strict=True), self._expand)
        return self._numbers[index], self._expand(self._stored[index])
