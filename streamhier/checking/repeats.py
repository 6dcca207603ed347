"""Documents that share a key, such as a text or an id, found in constant memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# `mark` is what the documents with one key ought to agree on. The rest is about the first of them.
ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("mark", "<u8"),
        ("count", "<i8"),
        ("file", "<i4"),
        ("class", "<i4"),
        ("line", "<i8"),
        ("id", "<u8"),
    ]
)
MOST_ENTRIES = 1 << 19


class Clashes(NamedTuple):
    keys: int  # those that have several marks
    examples: list[np.ndarray]  # two entries for each of the first few


class Repeats:
    """Exact up to `most` distinct keys. Past that it keeps one key in `scale`, with all of that key's documents, so
    every example is real and the counts are estimates."""

    def __init__(self, most: int = MOST_ENTRIES) -> None:
        self.scale = 1
        self._most, self._waiting = most, 0
        self._parts = [np.empty(0, ENTRY)]

    def add(self, entries: np.ndarray) -> None:
        self._parts.append(self._sampled(entries))
        self._waiting += len(self._parts[-1])
        if self._waiting > self._most // 2:
            self._merged()

    def repeated(self) -> int:
        """The documents whose key an earlier one had."""
        entries = self._merged()
        return (int(entries["count"].sum()) - int(_starts(entries["key"]).sum())) * self.scale

    def clashes(self, examples: int, agree: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None) -> Clashes:
        """`agree` says which pairs of entries are no clash, though their marks differ."""
        entries = self._merged()
        first = _starts(entries["key"])
        seconds = np.flatnonzero(first[:-1] & ~first[1:]) + 1
        seconds = seconds[~agree(entries[seconds - 1], entries[seconds])] if agree else seconds
        places = [np.minimum(entries[name][seconds - 1], entries[name][seconds]) for name in ("line", "file")]
        shown = seconds[np.lexsort(places)[:examples]]
        pairs = [np.sort(entries[at - 1 : at + 1], order=["file", "line"]) for at in shown]
        return Clashes(len(seconds) * self.scale, pairs)

    def _sampled(self, entries: np.ndarray) -> np.ndarray:
        mixed = entries["key"] * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)
        return entries[mixed % np.uint64(self.scale) == 0]

    def _merged(self) -> np.ndarray:
        """One entry for each key and mark, sorted; and for each key, no more marks than show a clash."""
        entries, self._parts = np.concatenate(self._parts), []
        entries = entries[np.lexsort((entries["mark"], entries["key"]))]
        keys = _starts(entries["key"])
        entries = _summed(entries, keys | _starts(entries["mark"]))
        keys = _starts(entries["key"])
        entries = _summed(entries, keys | np.roll(keys, 1))
        while len(entries) > self._most:
            self.scale *= 2
            entries = self._sampled(entries)
        self._parts, self._waiting = [entries], 0
        return entries


def _starts(values: np.ndarray) -> np.ndarray:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _summed(entries: np.ndarray, starts: np.ndarray) -> np.ndarray:
    if starts.all():
        return entries
    firsts = entries[starts]
    firsts["count"] = np.add.reduceat(entries["count"], np.flatnonzero(starts))
    return firsts
