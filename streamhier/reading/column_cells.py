"""What the first rows of a table say of its columns, where their names leave a doubt."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from streamhier.reading.values import is_missing

FirstRows = Callable[[], Iterable[Sequence[Any]]]
_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]{2,}(?![\w@]|[.-]\w*[\d@])")  # and not a part of a code or an address


class Cells:
    """With under two rows nothing is known, and each question gets the answer that a column's name would lead to."""

    def __init__(self, first_rows: FirstRows) -> None:
        self._first_rows = first_rows

    @cached_property
    def rows(self) -> list[Sequence[Any]]:
        return list(self._first_rows())

    @property
    def are_known(self) -> bool:
        return len(self.rows) > 1

    def of(self, at: int) -> list[str]:
        """Those that are not empty."""
        cells = (str(row[at]).strip() for row in self.rows if at < len(row) and not is_missing(row[at]))
        return [cell for cell in cells if cell]

    def values(self, at: int) -> int:
        return len(set(self.of(at)))

    def is_filled(self, at: int) -> bool:
        """In most rows."""
        return not self.are_known or 2 * len(self.of(at)) >= len(self.rows)

    def may_be_classes(self, at: int) -> bool:
        """There are several values, and some recur."""
        return not self.are_known or (self.is_filled(at) and 1 < self.values(at) < len(self.of(at)))

    def are_words(self, at: int) -> bool:
        """Rather than numbers, dates, codes or addresses."""
        cells = self.of(at)
        return not self.are_known or 2 * sum(bool(_WORD.search(cell)) for cell in cells) > len(cells)

    def are_numbers(self, at: int) -> bool:
        cells = self.of(at)
        return self.are_known and bool(cells) and all(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in cells)
