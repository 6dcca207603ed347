"""A taxonomy's table: where its header is, and what kind of cells each column has."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import islice, zip_longest
from operator import and_
from typing import NamedTuple

from streamhier.errors import InputError
from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.reading.labels import bare_uri
from streamhier.taxonomy.codes import is_code
from streamhier.taxonomy.files.headings import is_usual_header, plain, usual
from streamhier.taxonomy.files.rows import Rows

NEARLY_ALL = 0.9
_SEARCHED_ROWS, _SAMPLED_ROWS, _MOST_COLUMNS = 40, 1000, 200
_FILLERS = {"-", "–", "na", "n/a", "N/A", "null", "NULL", "nan", "NaN", "\\N"}
_ASIDE = re.compile(r"\t*\([^\t]+\)\t*")  # such as "(continued)"
_PROTECTED = re.compile(r"""=?(["'])(\S*)\1""")  # from a spreadsheet, which would make a number of it


class Column:
    def __init__(self, at: int, name: str, cells: Sequence[str]) -> None:
        self.at, self.name, self.cells = at, name, cells
        if all(_PROTECTED.fullmatch(text) or bare_uri(text) != text for text in filter(None, cells)):
            self.cells = [text.removeprefix("=")[1:-1] for text in cells]
        filled = [text for text in self.cells if text and text not in _FILLERS]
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
        return ["" if text in _FILLERS or (text == "NA" and self.coded) else text for text in self.cells]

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
    """By its names; or else as the widest row above the first that is like the rest."""
    first, line, widest = list(islice(rows, 200)), given.taxonomy_header, 0
    numbers = Header(0, [str(at + 1) for at in range(max((len(cells) for _, cells in first), default=0))], 0)
    if line is not None:
        return Header(*first[0], 1) if line and first else numbers
    named = [name for name in given.named if not name.isdecimal()]
    for at, (line, cells) in enumerate(first[:_SEARCHED_ROWS] if named or not given.named else ()):
        header, filled = Header(line, cells, at + 1), sum(map(bool, cells))
        if header.has(named) if named else filled > widest and at < 10 and is_usual_header(cells):
            return header
        widest = max(widest, filled)
    columns = _columns(numbers.names, ((0, [text.partition(" ")[0] for text in cells]) for _, cells in first[1:]))
    coded = [(one, list(map(_shape, one.cells))) for one in columns if one.coded]
    for at, (_, cells) in enumerate(first[:_SEARCHED_ROWS]):
        own = [
            (_shape(cells[one.at].partition(" ")[0]), shapes[at:]) for one, shapes in coded if any(cells[one.at :][:1])
        ]
        row = max(range(at), key=lambda row: (sum(map(bool, first[row][1])), row), default=at)
        names, unlike = set(first[row][1]) - {""}, "aa|^a0$" if len(own) > 1 else "aa"
        below = (shape in rest and not any(one == cells for _, one in first[at + 1 :]) for shape, rest in own)
        like = sum(is_below or not re.search(unlike, shape) for is_below, (shape, _) in zip(below, own, strict=True))
        if like > len(own) / 2 and (sum(map(bool, cells)) > 1 or (row < at and len(names) > 1)):
            body = (other[one.at :][:1] for _, other in first[at:] if other != first[row][1] for one, _ in coded)
            if row < at and len(names) > 1 and not any(map(names.intersection, body)):
                return Header(*first[row], row + 1)
            return numbers._replace(rows=at * (len(names) == 1 and any(one.worded for one in columns)))
    tops = Counter(cells[0] for _, cells in first if len(columns) > 2)  # Only a header's does not recur.
    is_lone = len(tops) > 1 and [name for name, count in list(tops.items())[:-1] if count == 1] == first[0][1][:1]
    return Header(*first[0], 1) if is_lone and sum(map(bool, first[0][1])) == len(columns) < len(first) / 5 else numbers


def _shape(text: str) -> str:
    return re.sub(r"\d", "0", re.sub(r"[^\W\d_]", "a", text))


def _columns(names: Sequence[str], rows: Iterable[tuple[int, list[str]]]) -> list[Column]:
    columns = zip_longest(names[:_MOST_COLUMNS], *(cells[:_MOST_COLUMNS] for _, cells in rows), fillvalue="")
    return [Column(at, cells[0], cells[1:]) for at, cells in enumerate(columns)]


class Table:
    def __init__(self, source: str, header: Header, rows: Rows, given: TaxonomyLayout) -> None:
        self.source, self.header, self.given = source, header, given
        self.has_usual_header = is_usual_header(header.names)
        names, end = header.names, len(rows)
        has_cells = sum(sum(map(bool, cells)) > 1 for _, cells in rows[:200]) > 0.7 * len(rows[:200])
        while has_cells and " " in rows[end - 1][1][0] and not any(rows[end - 1][1][1:]):  # a footnote
            end -= 1
        above = [cells for _, cells in rows[: header.rows]]  # They recur where files were joined, or on each page.
        body = [
            row for row in rows[header.rows : end] if row[1] not in above and not _ASIDE.fullmatch("\t".join(row[1]))
        ]
        notes = [sum(map(bool, cells)) == 1 and not is_code(cells[0]) and bool(cells[-1]) for _, cells in body]
        if (
            any(is_code(cells[0]) for _, cells in body[:1])
            and max(2, len(body) / 4) < sum(notes)
            and not any(map(and_, [True, *notes], notes))
        ):
            body = [row for row, is_note in zip(body, notes, strict=True) if not is_note]  # each under its class
        self.lines, self.columns = [line for line, _ in body], _columns(names, body)
        for column in self.columns[len(names) :] if header.line else ():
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
