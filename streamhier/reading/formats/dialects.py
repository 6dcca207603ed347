"""How a delimited file is punctuated, and where its records end."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamhier.core.options.limits import MAX_ROW_BYTES

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}

SAMPLED_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?\r?\n')


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True  # otherwise a quote is a character like any other
    spaced: bool = False  # a space follows each delimiter
    quote: str = '"'

    def __str__(self) -> str:
        if self == ONE_COLUMN:
            return "one-column"
        return f"{DELIMITERS.get(self.delimiter, repr(self.delimiter))}-separated" + (
            "" if self.quoted else " without quoting"
        )

    def reader(self, lines: Iterable[str]) -> Any:
        if csv.field_size_limit() < MAX_ROW_BYTES:
            csv.field_size_limit(MAX_ROW_BYTES)
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=quoting,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def sample(self, head: str) -> list[tuple[int, list[str]]]:
        """The first rows that can be read and are not empty, each with the line where it ends."""
        return list(islice(((line, cells) for line, cells in self._rows(head) if cells), SAMPLED_ROWS))

    def faults(self, head: str) -> int:
        return sum(cells is None for _, cells in islice(self._rows(head), SAMPLED_ROWS))

    def _rows(self, head: str) -> Iterator[tuple[int, list[str] | None]]:
        reader = self.reader(split_lines(head))
        while True:
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error:
                yield reader.line_num, None
                continue
            if "".join(cells).strip():
                yield reader.line_num, cells

    def record_ends(self, data: np.ndarray, line_ends: np.ndarray) -> np.ndarray:
        """The line ends that lie outside quotes, found without parsing so that workers can do that.

        An even run of quotes changes nothing. An odd run at the start of a field opens a quote or closes the open
        one. Anywhere else it closes the open quote or is an inch mark, and either way none is open after it.
        """
        quotes = np.flatnonzero(data == ord(self.quote)) if self.quoted else line_ends[:0]
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        runs = quotes[firsts[np.diff(firsts, append=len(quotes)) % 2 == 1]]
        if not len(runs):
            return line_ends
        before = runs - 1
        if self.spaced:
            solid = np.append(-1, np.flatnonzero(data != ord(" ")))
            before = solid[np.searchsorted(solid, runs) - 1]
        at_start = (before < 0) | (data[before] == ord(self.delimiter)) | (data[before] == 10)
        toggles = at_start.cumsum()
        is_open = (toggles - np.maximum.accumulate(np.where(at_start, 0, toggles))) % 2 == 1
        return line_ends[~np.append(False, is_open)[np.searchsorted(runs, line_ends)]]


ONE_COLUMN = Dialect("\x1f")  # for a list of texts under a header, whatever punctuation they have


def split_lines(text: str) -> list[str]:
    """Lines with their line feeds. str.splitlines would also break at form feeds and other characters of the text."""
    lines = text.split("\n")
    last = lines.pop()
    return [line + "\n" for line in lines] + ([last] if last else [])


def likely_dialects(head: str, delimiter: str | None = None, quote: str = '"') -> list[Dialect]:
    """The ways to read `head`, starting with that which gives the most even table of several columns."""
    if delimiter is None and (hint := _EXCEL_HINT.match(head)):
        delimiter = hint[1]
    candidates = [delimiter] if delimiter else [mark for mark in DELIMITERS if mark in head] or [","]
    dialects = [_refined(Dialect(mark, quote=quote), head) for mark in candidates]
    return sorted(dialects, key=lambda dialect: -evenness(dialect.sample(head)))


def evenness(rows: list[tuple[int, list[str]]]) -> float:
    """The share of the rows that have the commonest width above one."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values()) / len(rows) if widths else 0.0


def _refined(dialect: Dialect, head: str) -> Dialect:
    mark = dialect.delimiter
    first = next((line for line in head.split("\n", 50)[:50] if mark in line), "")
    if mark != " " and (0 < first.count(mark) == first.count(mark + " ")):
        dialect = dialect._replace(spaced=True)
    # Programs that write tab-separated files often do not quote, and then a text may well start with a quote.
    literal = dialect._replace(quoted=False)
    if mark == "\t" and '"' not in first and dialect.faults(head) and evenness(literal.sample(head)) == 1:
        return literal
    return dialect
