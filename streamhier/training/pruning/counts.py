"""Term counts for every node of a routing tree: summed from the shards into a segment, and read a node at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.sizes import Sizes
from streamhier.corpus.features.terms import DENSE, FAMILY_SHIFT, FEATURE_SHIFT, FEATURES, MAX_COUNT, WORD
from streamhier.corpus.records import HEADER, LABELS, TERMS, RecordFilter
from streamhier.corpus.shards import EVERYTHING, Records, ShardSet
from streamhier.taxonomy.routing import Routing
from streamhier_store.segment import Pieces, Segment
from streamhier_store.writer import Outbox

COUNT = np.dtype([("feature", "<u4"), ("count", "<f4")])
# One for each routing node: where its counts n lie, and the sums over them that do not depend on any other node.
TOTALS = np.dtype(
    [
        ("start", "<i8"),
        ("vocabulary", "<i8"),
        ("documents", "<i8"),
        ("length", "<f8"),  # Σ n
        ("norm", "<f8"),  # ‖n‖
        ("logs", "<f8"),  # Σ log(n + 1)
        ("weighted_logs", "<f8"),  # Σ (n + 1) log(n + 1)
    ]
)
COUNTING_BYTES = 12 * FEATURES + 20 * Sizes.shard
_COPIED_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class TermCounts:
    segment: Segment

    @cached_property
    def totals(self) -> np.ndarray:
        return self.segment.read("totals", TOTALS)

    def of(self, node: int) -> np.ndarray:
        """COUNT, in order of feature."""
        start, size = self.totals[node].item()[:2]
        return self.segment.read("counts", COUNT, start, start + size)


def count_terms(
    shard_set: ShardSet,
    routing: Routing,
    sizes: np.ndarray,
    outbox: Outbox,
    *,
    at_once: int,
    words_only: bool,
    record_filter: RecordFilter = EVERYTHING,
) -> TermCounts:
    """One pass over the shards. Negative values count as positive.

    sizes: those of each class's records, of which so many are read `at_once`.
    """
    path = outbox.scratch()
    with open(path, "w+b") as file:  # A segment must know its size beforehand.
        stored, tally = _CountsFile(file), _Tally(words_only)
        by_class = np.zeros(len(sizes), TOTALS)
        classes = np.unique(routing.classes)
        for class_, documents in _tallied_classes(shard_set, classes, sizes, at_once, record_filter, tally):
            by_class[class_] = stored.append(tally.take(), documents)
        totals = by_class[routing.nodes]
        for node in routing.inner[::-1].tolist():
            children = totals[routing.first_child[node] : routing.first_child[node + 1]]
            for start, size in zip(children["start"].tolist(), children["vocabulary"].tolist(), strict=True):
                tally.add_counts(stored.read(start, size))
            totals[node] = stored.append(tally.take(), int(children["documents"].sum()))
        segment = outbox.write("counts", {"totals": totals, "counts": stored.pieces()})
    path.unlink()
    return TermCounts(segment)


def _tallied_classes(
    shard_set: ShardSet,
    classes: np.ndarray,
    sizes: np.ndarray,
    at_once: int,
    record_filter: RecordFilter,
    tally: "_Tally",
) -> Iterator[tuple[int, int]]:
    """Each class and how many documents it has, yielded while the tally holds just those."""
    classes = classes[np.argsort(shard_set.ranks[classes])]
    large = sizes[classes] > at_once
    for class_ in classes[large].tolist():
        parts = (part.read(np.array([class_]), record_filter) for part in shard_set.one_by_one(record_filter))
        yield class_, sum(map(tally.add_records, parts))
    small = classes[~large]
    for group in np.split(small, np.flatnonzero(np.diff(np.cumsum(sizes[small]) // at_once)) + 1):
        if len(group):
            records = shard_set.read(group, record_filter, int(sizes[group].sum()))
            spans = np.column_stack([records.classes.searchsorted(group), records.classes.searchsorted(group, "right")])
            for class_, (first, stop) in zip(group.tolist(), spans.tolist(), strict=True):
                yield class_, tally.add_records(records.subset(slice(first, stop)))


class _Tally:
    """A sum of sparse vectors."""

    def __init__(self, words_only: bool) -> None:
        self._words_only = words_only
        self._sums, self._met, self._size = np.zeros(FEATURES), np.empty(FEATURES, np.uint32), 0

    def add_records(self, records: Records) -> int:
        data, state = records.data, (self._sums, self._met, self._size)
        self._size = _add_records(
            data, data.view(np.float32), records.starts, records.vectors, self._words_only, *state
        )
        return len(records.starts)

    def add_counts(self, counts: np.ndarray) -> None:
        self._size = _add_counts(counts.view(np.uint32), counts.view(np.float32), self._sums, self._met, self._size)

    def take(self) -> np.ndarray:
        """The sum as COUNT, which leaves the tally empty."""
        features, counts = self._met[: self._size], np.empty(self._size, COUNT)
        features.sort()
        counts["feature"], counts["count"] = features, np.minimum(self._sums[features], np.finfo(np.float32).max)
        self._sums[features], self._size = 0, 0
        return counts


class _CountsFile:
    """Nodes' counts, one after another in a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, 0

    def append(self, counts: np.ndarray, documents: int) -> tuple[float, ...]:
        """Returns the node's TOTALS."""
        start, self._size = self._size, self._size + len(counts)
        self._file.seek(start * COUNT.itemsize)
        self._file.write(counts.view(np.uint8).data)
        return start, len(counts), documents, *_sums(counts.view(np.float32))

    def read(self, start: int, size: int) -> np.ndarray:
        self._file.seek(start * COUNT.itemsize)
        return np.frombuffer(self._file.read(size * COUNT.itemsize), COUNT)

    def pieces(self) -> Pieces:
        starts = range(0, self._size, _COPIED_AT_ONCE)
        return Pieces(COUNT, self._size, (self.read(start, _COPIED_AT_ONCE) for start in starts))


@kernel
def _add_records(
    data: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    vectors: bool,
    words_only: bool,
    sums: np.ndarray,
    met: np.ndarray,
    size: int,
) -> int:
    """sums[f] += the count of f in each record at `starts`. met[:size] lists the sums that are not 0; returns size."""
    for at in starts:
        body, terms = at + HEADER + data[at + LABELS], data[at + TERMS]
        for k in range(body, body + terms):
            count = np.float64(abs(values[k + terms]) if vectors else data[k] & MAX_COUNT)
            family = data[k] >> FAMILY_SHIFT & 3
            if count > 0 and family != DENSE and not (words_only and family != WORD):
                feature = data[k] >> FEATURE_SHIFT
                if sums[feature] == 0:
                    met[size] = feature
                    size += 1
                sums[feature] += count
    return size


@kernel
def _add_counts(features: np.ndarray, counts: np.ndarray, sums: np.ndarray, met: np.ndarray, size: int) -> int:
    """As _add_records, for one COUNT array seen both as uint32 and as float32."""
    for k in range(0, len(features), 2):
        if sums[features[k]] == 0:
            met[size] = features[k]
            size += 1
        sums[features[k]] += counts[k + 1]
    return size


@kernel
def _sums(counts: np.ndarray) -> tuple[float, float, float, float]:
    """The last four TOTALS of a COUNT array seen as float32."""
    length = square = logs = weighted_logs = 0.0
    for k in range(1, len(counts), 2):
        count = np.float64(counts[k])
        log = np.log1p(count)
        length, square = length + count, square + count * count
        logs, weighted_logs = logs + log, weighted_logs + (count + 1) * log
    return length, np.sqrt(square), logs, weighted_logs
