"""Building many strings at once, a column at a time. A loop over the rows in Python would hold the GIL, and so stop all
the workers."""

from collections.abc import Sequence

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.kernels.runs import run_positions
from streamhier.core.kernels.strings import Strings


def taken(strings: Strings, codes: np.ndarray, counts: np.ndarray | None = None, separator: str = "") -> Strings:
    """Row i is strings[codes[i]]; or, with `counts`, the next counts[i] of those with the separator between."""
    counts = np.ones(len(codes), np.int64) if counts is None else counts.astype(np.int64)
    mark, row_ends = np.frombuffer(bytearray(separator.encode()), np.uint8), np.append(0, np.cumsum(counts))
    starts = strings.offsets[codes]
    lengths, gaps = strings.offsets[codes + 1] - starts, np.full(len(codes), len(mark))
    gaps[row_ends[1:][counts > 0] - 1] = 0
    places = np.append(0, np.cumsum(lengths + gaps))
    out = np.empty(places[-1], np.uint8)
    _copy(strings.data, starts, lengths, out, places)
    _copy(mark, np.zeros_like(starts), gaps, out, places[:-1] + lengths)
    return Strings(out, places[row_ends])


def listed(items: Strings, counts: np.ndarray, separator: str) -> Strings:
    """Row i is the next counts[i] items, with the separator between."""
    return taken(items, np.arange(items.size), counts, separator)


def where(condition: np.ndarray, text: str) -> Strings:
    """The text in the rows for which the condition holds, and nothing in the others."""
    return taken(Strings.of(["", text]), condition.astype(np.int64))


def side_by_side(*columns: Strings | str) -> Strings:
    """Each row's strings, end to end. A str stands in every row."""
    count = next(column.size for column in columns if isinstance(column, Strings))
    sources = [Strings.of([column]) if isinstance(column, str) else column for column in columns]
    starts = [np.resize(source.offsets[:-1], count) for source in sources]
    lengths = [np.resize(np.diff(source.offsets), count) for source in sources]
    offsets = np.append(0, np.cumsum(sum(lengths)))
    out, places = np.empty(offsets[-1], np.uint8), offsets[:-1].copy()
    for source, own_starts, own_lengths in zip(sources, starts, lengths, strict=True):
        _copy(source.data, own_starts, own_lengths, out, places)
        places += own_lengths
    return Strings(out, offsets)


def replaced(strings: Strings, rows: np.ndarray | Sequence[int], others: Strings) -> Strings:
    """With the others in place of those rows."""
    if not len(rows):
        return strings
    both = Strings(
        np.concatenate([strings.data[: strings.offsets[-1]], others.data]),
        np.append(strings.offsets, strings.offsets[-1] + others.offsets[1:]),
    )
    codes = np.arange(strings.size)
    codes[rows] = strings.size + np.arange(others.size)
    return taken(both, codes)


def spread(strings: Strings, rows: np.ndarray) -> Strings:
    """rows: bool. The strings go in those rows, and the others are empty."""
    return Strings(strings.data, strings.offsets[np.append(0, np.cumsum(rows))])


def holding(strings: Strings, characters: bytes) -> np.ndarray:
    """Whether each string has one of these bytes."""
    found = np.zeros(strings.size, np.bool_)
    for character in characters:
        _find(*strings, character, found)
    return found


def starting_with(strings: Strings, characters: bytes) -> np.ndarray:
    """Whether the first byte of each string is one of these."""
    lengths, found = np.minimum(np.diff(strings.offsets), 1), np.zeros(strings.size, bool)
    found[lengths > 0] = np.isin(strings.data[run_positions(strings.offsets[:-1], lengths)], list(characters))
    return found


@kernel
def _copy(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray, out: np.ndarray, places: np.ndarray) -> None:
    """out[places[i]:][:lengths[i]] = data[starts[i]:][:lengths[i]]"""
    for row in range(len(starts)):
        start, place = np.uint64(starts[row]), np.uint64(places[row])
        for at in range(np.uint64(lengths[row])):
            out[place + at] = data[start + at]


@kernel
def _find(data: np.ndarray, offsets: np.ndarray, character: int, found: np.ndarray) -> None:
    for row in range(len(found)):
        seen = np.uint8(0)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            seen |= np.uint8(data[at] == np.uint8(character))
        found[row] |= seen != 0
