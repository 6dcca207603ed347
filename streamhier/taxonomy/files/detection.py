"""Loading a taxonomy file and telling which of the formats it is in."""

import re
from collections.abc import Iterator
from dataclasses import replace

from streamhier.errors import InputError
from streamhier.reading.delimited import records
from streamhier.reading.detection import binary_format
from streamhier.reading.dialects import ONE_COLUMN, Dialect, likely_dialects
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.lines import TextStream
from streamhier.reading.options import ReadOptions
from streamhier.reading.streams import Stream, open_stream, plain_suffix
from streamhier.reading.values import NOT_UTF8, as_text
from streamhier.taxonomy.files import paths
from streamhier.taxonomy.files.draft import Rows
from streamhier.taxonomy.files.links import read_rows, with_doubt
from streamhier.taxonomy.files.nested import read_json
from streamhier.taxonomy.files.numbered import Numbered
from streamhier.taxonomy.files.paths import Entry, Lines
from streamhier.taxonomy.files.tables import find_roles, read_table
from streamhier.taxonomy.outline import Outline

MAX_FILE_BYTES = 1 << 30

_HEADER_SEARCH_ROWS = 10
_SAMPLE = 1000
_RDF = re.compile(r"(\s*#.*\n)*\s*(@prefix|@base|PREFIX \S*:|BASE <|<\?xml|<rdf:|<\w+:\S+>\s+<)")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["\[\]{])')
_CODE_THEN_TITLE = re.compile(r'"?([^\s,;|"]*)"?(?:\s+[-–:]\s|\s*[,;|]|\s*)\s*(.*)', re.DOTALL)
_LINKS = ("pairs", "child-parent", "children")


def read_file(name: str, kind: str | None, syntax: LabelSyntax, encoding: str | None) -> Outline:
    with open_stream(name) as stream:
        source = stream.name
        binary = binary_format(stream, ReadOptions())
        if binary == "xlsx":
            return _read_cells(source, _workbook_rows(stream), kind, syntax)
        if binary:
            raise InputError(f"{source}:1: a taxonomy cannot be Parquet; save it as CSV")
        text = _text(stream, encoding)
    suffix, head = plain_suffix(name), text[: 1 << 16]
    if kind == "skos" or (kind is None and (suffix in (".ttl", ".rdf", ".nt") or _RDF.match(head))):
        from streamhier.taxonomy.files.skos import read_skos

        return read_skos(source, text)
    if kind == "json" or (kind is None and suffix in (".json", ".jsonl")) or (kind != "flat" and _JSON.match(head)):
        return read_json(source, text, syntax)
    return _read_text(source, text, kind, syntax)


def _text(stream: Stream, encoding: str | None) -> str:
    pieces, size = [], 0
    for chunk in TextStream(stream, encoding).chunks(4 << 20):
        data = chunk.data().tobytes()
        size += len(data)
        if size > MAX_FILE_BYTES:
            raise InputError(f"{stream.name}:{chunk.first_line}: the file is over the limit of 1 GB; is it a taxonomy?")
        try:
            pieces.append(data.decode())
        except UnicodeDecodeError as error:
            line = chunk.first_line + data.count(b"\n", 0, error.start)
            raise InputError(f"{stream.name}:{line}: {NOT_UTF8}") from None
    return "".join(pieces)


def _workbook_rows(stream: Stream) -> Rows:
    from streamhier.reading.workbooks import sheet_rows, sheets

    tables = [
        [(line, _trimmed(list(map(as_text, cells)))) for line, cells in sheet_rows(sheet)]
        for _, sheet in sheets(stream, None)
    ]
    tables = [rows for rows in tables if _find_header(rows) is not None] or [rows for rows in tables if rows]
    if len(tables) != 1:
        raise InputError(f"{stream.name}:1: {len(tables)} sheets could hold the taxonomy; save it in a file of its own")
    return tables[0]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without blank lines and comments. Once the nodes have begun, "#1 Hits" is a name."""
    begun = False
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip(" \t\r,;").strip() and not content.startswith(("# ", "##") if begun else "#"):
            begun = True
            yield line, content.rstrip()


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(source: str, text: str, lines: Lines, dialect: Dialect) -> Rows:
    """The records that start on one of `lines`, which leaves out comments."""
    wanted = bytearray(text.count("\n") + 2)
    for line, _ in lines:
        wanted[line] = True

    def rows() -> Iterator[tuple[int, tuple[str, ...]]]:
        for line, cells, _ in records(source, text.split("\n", lines[0][0] - 1)[-1], lines[0][0], dialect):
            if wanted[line] and cells is None:
                raise InputError(f'{source}:{line}: a cell has a stray quote; quote the cell and write it as ""')
            if wanted[line] and cells and (cells := _trimmed(cells)):
                yield line, tuple(cells)

    return Numbered.of(rows(), list)


def _find_header(rows: Rows) -> int | None:
    """Only rows with fewer cells, such as a title, may stand above a header."""
    widest = 0
    for at, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        filled = sum(map(bool, cells))
        if filled > widest and find_roles(cells):
            return at
        widest = max(widest, filled)
    return None


def _read_text(source: str, text: str, kind: str | None, syntax: LabelSyntax) -> Outline:
    lines = Numbered.of(_lines(text), str)
    if not lines:
        raise InputError(f"{source}:1: the taxonomy is empty; give another file")
    if kind == "flat":
        return _read_flat(source, lines)
    if kind == "indented":
        return paths.read_indented(source, lines)
    head = "\n".join(content for _, content in lines[:200])[: 1 << 20]
    dialects = likely_dialects(head)
    if table := _headed_table(source, text, lines, head, dialects):
        return _read_cells(source, table, kind, syntax)
    if syntax.separator is not None and syntax.separator not in text:  # It was meant for the documents.
        syntax = syntax._replace(separator=None)
    sample = [content for _, content in lines[:: max(1, len(lines) // _SAMPLE)]]
    dialect = next((own for own in dialects if _share(sample, own.delimiter) > 0.6), None)
    separated = _share(sample, syntax.separator or ">") > (0.2 if dialect and dialect.delimiter == "\t" else 0)
    if kind == "codes" or (kind is None and syntax.code_levels and _looks_coded(sample, syntax)):
        return paths.read_codes(source, (_code_entry(line, content) for line, content in lines), syntax)
    if kind in (None, "paths") and separated:
        return paths.read_path_lines(source, lines, syntax)
    spaced = dialect is None and _looks_spaced(lines, sample, kind)
    if kind is None and not spaced and _looks_indented(lines) and not (dialect and dialect.delimiter == "\t"):
        return paths.read_indented(source, lines)
    if dialect:
        return _read_cells(source, _rows(source, text, lines, dialect), kind, syntax)
    if spaced:
        return _read_cells(source, lines.split(), kind, syntax, spaced=True)
    return _read_names(source, lines, sample, syntax)


def _headed_table(source: str, text: str, lines: Lines, head: str, dialects: list[Dialect]) -> Rows | None:
    for dialect in dialects:
        first = [(line, _trimmed(cells)) for line, cells in dialect.sample(head)]
        if (at := _find_header(first)) is not None:
            return _rows(source, text, lines, dialect if len(first[at][1]) > 1 else ONE_COLUMN)
    return None


def _share(sample: list[str], mark: str) -> float:
    return sum(mark in content.strip() for content in sample) / len(sample)


def _looks_indented(lines: Lines) -> bool:
    """One stray space does not make an outline."""
    indents = [content[: len(content) - len(content.lstrip())] for _, content in lines[:_SAMPLE]]
    deeper = [indent for indent in indents if indent != indents[0]]
    return len(deeper) > len(indents) / 4 or any(indent.strip(" ") or len(indent) > 1 for indent in deeper)


def _looks_spaced(lines: Lines, sample: list[str], kind: str | None) -> bool:
    """Whether the lines are rows of ids. Names have spaces too, but their words do not link up into a tree."""
    if kind in (*_LINKS, "table"):
        return True
    rows = [content.split() for content in sample]
    words = [word for row in rows for word in row]
    if sum(len(row) > 1 for row in rows) <= len(rows) / 2 or "-" in words or "&" in words:
        return False
    if kind == "paths" or sum(any(map(str.isdigit, word)) for word in words) > 0.7 * len(words):
        return True
    firsts = {content.split(None, 1)[0] for _, content in lines}
    tops = firsts.difference(word for _, content in lines for word in content.split()[1:])
    return len(tops) <= max(1, len(firsts) / 3)


def _looks_coded(sample: list[str], syntax: LabelSyntax) -> bool:
    """--code-levels may be meant for the documents alone, beside a taxonomy of pairs or paths."""
    entries = [_code_entry(0, content) for content in sample]
    coded = [entry for entry in entries if len(entry.id) in syntax.code_levels]
    linked = [entry for entry in coded if entry.title.startswith((entry.id, ">")) or entry.title.isdigit()]
    return len(coded) >= len(entries) / 2 > len(linked)


def _code_entry(line: int, content: str) -> Entry:
    match = _CODE_THEN_TITLE.fullmatch(content.strip())
    assert match is not None  # Every part of the pattern may be empty.
    return Entry(line, (), match[1], match[2].strip('"'))


def _read_flat(source: str, lines: Lines) -> Outline:
    entries = (Entry(line, [content.strip()]) for line, content in lines)
    return paths.read_entries(source, entries, "one level, a name on each line", with_ids=False)


def _read_names(source: str, lines: Lines, sample: list[str], syntax: LabelSyntax) -> Outline:
    """No line has a separator that is known, so this is one level, unless the user has yet to name theirs."""
    if mark := next((mark for mark in ("/", "\\", "::", "|", "›", "»", "→", ".") if _share(sample, mark) > 0.5), None):
        raise InputError(
            f"{source}:{lines[0][0]}: most lines have {mark!r}; if it stands between levels, give --separator "
            f"'{mark}', and otherwise --taxonomy-format flat"
        )
    outline = paths.read_path_lines(source, lines, syntax)
    doubtful = not outline.has_ids and _share(sample, " ") == 1
    return with_doubt(replace(outline, reading="a name on each line"), "paths") if doubtful else outline


def _read_cells(source: str, rows: Rows, kind: str | None, syntax: LabelSyntax, *, spaced: bool = False) -> Outline:
    at = _find_header(rows)
    if at is not None and (roles := find_roles(rows[at][1])):
        if kind not in _LINKS:
            return read_table(source, rows[at], roles, rows[at + 1 :], syntax)
        rows = rows[at + 1 :]
    if kind == "codes" or (kind is None and syntax.code_levels and _looks_coded(_joined(rows[:_SAMPLE]), syntax)):
        return paths.read_codes(source, (Entry(line, (), *cells[:3]) for line, cells in rows), syntax)
    if kind in (None, "paths", "flat", "indented") and all(len(cells) == 1 for _, cells in rows):
        return paths.read_path_lines(source, [(line, cells[0]) for line, cells in rows], syntax)
    if kind not in (None, "paths", "table", *_LINKS):
        raise InputError(f"{source}:1: a table cannot be read as {kind}; change --taxonomy-format")
    return read_rows(source, rows, kind, spaced=spaced)


def _joined(rows: Rows) -> list[str]:
    return ["\t".join(cells) for _, cells in rows]
