"""A taxonomy's table: where its header is, and what kind of cells each column has."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.labels import URI, bare_uri
from streamhier.taxonomy.codes import is_code
from streamhier.taxonomy.files.headings import is_usual_header, plain, usual
from streamhier.taxonomy.files.rows import Numbered, Rows

NEARLY_ALL = 0.9
_SEARCHED_ROWS, _SAMPLED_ROWS, _MOST_COLUMNS = 40, 1000, 200
FILLERS = {"-", "–", "na", "n/a", "N/A", "null", "NULL", "nan", "NaN", "\\N"}
_ASIDE = re.compile(r"\t*\([^\t]+\)\t*")  # such as "(continued)"
_PROTECTED = re.compile(r"""=?(["'])(\S*)\1""")  # from a spreadsheet, which would make a number of it


class Column:
    def __init__(self, at: int, name: str, cells: Sequence[str]) -> None:
        self.at, self.name, self.cells = at, name, cells
        if all(_PROTECTED.fullmatch(text) or bare_uri(text) != text for text in filter(None, cells)):
            self.cells = [text.removeprefix("=")[1:-1] for text in cells]
        self.has_lists = any(cells) and all(text[0] + text[-1] == "[]" for text in filter(None, cells))
        if self.has_lists:
            self.cells = [re.sub(r"""\s*['"]?\s*(^|,|$)\s*['"]?""", r"\1", text[1:-1]) for text in cells]
        filled = [text for text in self.cells if text and text not in FILLERS]
        sample = filled[:: len(filled) // _SAMPLED_ROWS + 1]
        self.fill = len(filled) / max(len(cells), 1)
        self.coded = sum(map(is_code, sample)) > 0.6 * len(sample)
        self.dashed = sum(bool(re.match(r"[-–]\D", text)) for text in sample) > len(sample) / 3
        self.worded = sum(not is_code(text) and any(map(str.isalpha, text)) for text in sample) > 0.5 * len(sample)
        self.distinct = len(values := set(filled)) / max(len(filled), 1)
        self.counts_levels = self.fill == 1 and values <= set(map(str, range(min(len(values), 30) + 1)))

    @cached_property
    def given(self) -> list[str]:
        """Its cells, without the words that stand for an empty one."""
        return ["" if text in FILLERS or (text == "NA" and self.coded) else text for text in self.cells]

    def count(self, names: Set[str]) -> int:
        return len({text for text in self.cells if text in names}) if names else 0


class Header(NamedTuple):
    line: int  # 0 if the columns are only numbered
    names: list[str]
    rows: int  # those above the first node

    def position(self, name: str) -> int | None:
        names = list(map(plain, self.names))
        number = int(name) - 1 if name.isdecimal() and 0 < int(name) <= len(names) else None
        return names.index(plain(name)) if plain(name) in names else number

    def has(self, names: Iterable[str]) -> bool:
        return None not in map(self.position, names)


def find_header(rows: Rows, given: TaxonomyLayout) -> Header:
    """By its names, or else by being unlike the rows below it."""
    first, line, widest = list(islice(rows, 200)), given.taxonomy_header, 0
    numbers = Header(0, [str(at + 1) for at in range(max((len(cells) for _, cells in first), default=0))], 0)
    if line is not None:
        return Header(*first[0], 1) if line and first else numbers
    if first and all(re.match(URI, cells[0]) for _, cells in first):  # Every row is a node, as in Annif's vocabularies.
        return numbers
    named = [name for name in given.named if not name.isdecimal()]
    for at, (line, cells) in enumerate(first[:_SEARCHED_ROWS] if named or not given.named else ()):
        header, filled = Header(line, cells, at + 1), _filled(cells)
        if header.has(named) if named else filled > widest and at < 10 and is_usual_header(cells):
            return header
        widest = max(widest, filled)
    if (start := _first_coded_row([cells for _, cells in first])) is None:
        tops = Counter(cells[0] for _, cells in first)  # Among levels of names, only a header's does not recur.
        lone = [name for name, count in list(tops.items())[:-1] if count == 1]
        is_header = lone and lone == first[0][1][:1] and 2 < _filled(first[0][1]) == len(numbers.names) < len(first) / 5
        return Header(*first[0], 1) if is_header else numbers
    at = max(range(start), key=lambda row: (_filled(first[row][1]), row), default=0)
    line, names = first[at]
    codes = {text for _, cells in first[start:] if cells != names for text in cells if is_code(text)}
    if start and _filled(names) > 1 and codes.isdisjoint(names):
        return Header(line, names, at + 1)
    has_titles = any(one.worded for one in _columns((), first[start:]))
    return numbers._replace(rows=start) if has_titles and _filled(names) == 1 else numbers


def _first_coded_row(rows: list[list[str]]) -> int | None:
    """The first whose cells, in the columns that start with codes, have the shapes of codes."""
    words = [[text.partition(" ")[0] for text in cells] for cells in rows]
    shapes = [[re.sub(r"\d", "0", re.sub(r"[^\W\d_]", "a", word)) for word in row] for row in words]
    coded = [one.at for one in _columns((), enumerate(words[1:])) if one.coded]
    for row, cells in enumerate(rows[:_SEARCHED_ROWS]):
        own = [at for at in coded if any(cells[at : at + 1])]
        below = [shape for shape, other in zip(shapes[row:], rows[row:], strict=True) if other != cells]
        heading = re.compile("aa|^a0$" if len(own) > 1 else "aa")  # such as "Code"; or "N1" beside "N2"
        unlike = [
            at
            for at in own
            if heading.search(shapes[row][at]) and [shapes[row][at]] not in (one[at : at + 1] for one in below)
        ]
        if len(unlike) < len(own) / 2 and any(_filled(one) > 1 for one in rows[: row + 1]):
            return row
    return None


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _body(header: Header, rows: Rows) -> Sequence[tuple[int, Sequence[str]]]:
    """Without footnotes, headings that recur on each page or where files were joined, and a note under each class."""
    end, above = len(rows), [cells for _, cells in rows[: header.rows]]
    has_cells = sum(_filled(cells) > 1 for _, cells in rows[:200]) > 0.7 * len(rows[:200])
    while has_cells and " " in rows[end - 1][1][0] and _filled(rows[end - 1][1]) == 1:
        end -= 1
    kept = (row for row in rows[header.rows : end] if row[1] not in above and not _ASIDE.fullmatch("\t".join(row[1])))
    body = Numbered(((line, tuple(cells[:_MOST_COLUMNS])) for line, cells in kept), tuple)
    notes = {at for at, (_, cells) in enumerate(body) if _filled(cells) == 1 and cells[-1] and not is_code(cells[0])}
    alternate = (
        len(notes) > max(2, len(body) / 4) and is_code(body[0][1][0]) and not any(at + 1 in notes for at in notes)
    )
    return [row for at, row in enumerate(body) if at not in notes] if alternate else body


def _columns(names: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]) -> list[Column]:
    columns = zip_longest(names[:_MOST_COLUMNS], *(cells[:_MOST_COLUMNS] for _, cells in rows), fillvalue="")
    return [Column(at, cells[0], cells[1:]) for at, cells in enumerate(columns)]


class Table:
    def __init__(self, source: str, header: Header, rows: Rows, given: TaxonomyLayout) -> None:
        self.source, self.header, self.given = source, header, given
        self.has_usual_header = is_usual_header(header.names)
        names, body = header.names, _body(header, rows)
        self.rows_left_out = len(rows) - len(body) - bool(header.line and header.rows)
        self.lines, self.columns = [line for line, _ in body], _columns(names, body)
        if header.line:
            for column in self.columns[len(names) :]:
                if [plain(name) for name in names] != ["id", "title"] and column.fill:  # Annif may add a notation.
                    line = next(line for line, text in zip(self.lines, column.cells, strict=True) if text)
                    cause = f"the row has {column.at + 1} cells and the header {len(names)}"
                    raise InputError(f"{source}:{line}: {cause}; quote cells as needed")

    def column(self, name: str) -> Column:
        return self.columns[self.header.position(name) or 0]

    def usual(self, role: str, among: Sequence[Column]) -> list[Column]:
        """Those with one of the role's usual names, best first. Of those that are named alike, the fullest."""
        named = usual(self.header.names, role, self.given.language)
        fullest = sorted(among, key=lambda one: -round(one.fill, 1))
        return [one for positions in named for one in fullest if one.at in positions]

    def speaks(self, column: Column | None) -> bool:
        """Whether its name has the language that is wanted."""
        return column is not None and f" {plain(self.given.language or 'en')} " in f" {plain(column.name)} "
