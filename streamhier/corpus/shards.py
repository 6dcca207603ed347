"""Shards: the stored documents, each shard a range of keys with its records sorted by class.

A document has a record under each of its labels, so that a node's documents lie together. In a *compact* shard, all but
its first record are entries of a table, and are copied from that one as they are read.

A document that is replaced stays in its shard, listed as `gone`, so that a few corrections do not rewrite the corpus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.runs import run_positions
from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus import records
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.weighting import Weighted, Weighting
from streamhier.corpus.records import (
    BATCH,
    CLASS,
    HEADER,
    ID,
    KEY,
    LABELS,
    LENGTH,
    TERMS,
    RecordFilter,
)
from streamhier_store.errors import Damaged
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox

FENCE = np.dtype([("rank", "<u4"), ("start", "<u4")])
COPY = np.dtype([("class", "<u4"), ("start", "<u4"), ("length", "<u4")])
# A row of a shard's index. `labels` is a hash of all the document's labels, and `place` is that of this record's class
# among them, so each document has one entry whose place is 0.
ENTRY = np.dtype(
    [("id", "<u8"), ("key", "<u8"), ("labels", "<u4"), ("place", "<u4"), ("start", "<u4"), ("stop", "<u4")]
)
_FENCE_INTS = 2048  # 8 kB, which is half a page of the store: finer fences would save no reading
_INVALID = "the file is damaged: a record in it is not valid"
EVERYTHING = RecordFilter()
ALL_KINDS = np.empty(0, bool)


@dataclass(frozen=True, eq=False)
class Shard:
    segment: Segment
    low: int  # its range of keys
    high: int
    size: int  # in 32-bit integers, of all its records as they are read
    last_batch: int
    gone: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))  # where its replaced records start, sorted
    late: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))  # and those of the batch LATE

    @classmethod
    def of(cls, segment: Segment) -> "Shard":
        return cls(segment, *segment.attributes["shard"])

    def __reduce__(self) -> tuple[object, ...]:
        return Shard, (self.segment, self.low, self.high, self.size, self.last_batch, self.gone, self.late)

    @cached_property
    def fences(self) -> tuple[np.ndarray, np.ndarray]:
        """The rank of the class, and the position, of a record every few kilobytes; then the end."""
        fences = self.segment.read("fences", FENCE)
        end = self.segment.size("records", np.uint32)
        return fences["rank"].astype(np.int64), np.append(fences["start"].astype(np.int64), end)

    @property
    def is_compact(self) -> bool:
        return "copies" in self.segment

    @property
    def count(self) -> int:
        """Of its entries, those that have gone included."""
        return (
            self.segment.size("entries", ENTRY) if "entries" in self.segment else len(self.entries()) + len(self.gone)
        )

    def runs(self, firsts: np.ndarray, lasts: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of whole records that cover the classes ranked firsts[i] to lasts[i]."""
        ranks, positions = self.fences
        starts = positions[np.maximum(ranks.searchsorted(firsts) - 1, 0)].tolist()
        stops = positions[ranks.searchsorted(lasts, "right")].tolist()
        start, stop = starts[0], stops[0]
        for low, high in zip(starts, stops, strict=True):
            if low > stop + 4 * _FENCE_INTS:
                yield self._read(start, stop)
                start = low
            stop = high
        yield self._read(start, stop)

    def copies(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of the records that a compact shard only lists, for the classes that are `wanted` (bool, by class)."""
        table = self.segment.read("copies", COPY) if self.is_compact else np.empty(0, COPY)
        if (table["class"] >= len(wanted)).any() or (table["length"] < HEADER).any():
            raise Damaged(self.segment.path, _INVALID)
        table = table[wanted[table["class"]]]
        starts, lengths = table["start"].astype(np.int64), table["length"].astype(np.int64)
        cuts = (1 + np.flatnonzero(np.diff(starts) > 4 * _FENCE_INTS)).tolist()
        if len(table):
            for low, high in pairwise([0, *cuts, len(table)]):
                begins, sizes = starts[low:high], lengths[low:high]
                first = int(begins.min())
                run = self._read(first, int((begins + sizes).max()))
                spans = zip((begins - first).tolist(), sizes.tolist(), strict=True)
                data = np.concatenate([run[at : at + size] for at, size in spans])
                data[np.cumsum(sizes) - sizes + CLASS] = table["class"][low:high]
                yield data

    def entries(self) -> np.ndarray:
        """ENTRY, for each record of a document, in stored order. A shard without an index is read through."""
        if "entries" in self.segment:
            found = self.segment.read("entries", ENTRY)
        else:
            data = self.segment.read("records", np.uint32)
            if not records.are_whole(data):
                raise Damaged(self.segment.path, _INVALID)
            found = _entries(data, records.find_starts(data))
        return found[~np.isin(found["start"], self.gone)] if len(self.gone) else found

    def without(self, entries: np.ndarray) -> "Shard":
        return replace(self, gone=np.union1d(self.gone, entries["start"]))

    def with_late(self, entries: np.ndarray) -> "Shard":
        return replace(self, late=np.sort(entries["start"]), last_batch=records.LATE)

    def spans(self, entries: np.ndarray) -> np.ndarray:
        """The records of these entries, which have yet to be sifted."""
        spans = entries[["start", "stop"]].tolist()
        if len(spans) * 2 * _FENCE_INTS < self.size:
            return np.concatenate([np.empty(0, np.uint32), *(self._read(*span) for span in spans)])
        data = self._read(0, self.segment.size("records", np.uint32))
        return np.concatenate([data[:0], *(data[start:stop] for start, stop in spans)])

    def _read(self, start: int, stop: int) -> np.ndarray:
        data = self.segment.read("records", np.uint32, start, stop)
        for starts, batch in (self.late, records.LATE), (self.gone, records.GONE):
            if len(starts):
                low, high = starts.searchsorted([start, max(start, stop - BATCH)])
                data[starts[low:high].astype(np.int64) - start + BATCH] = batch
        return data


def write_shard(
    outbox: Outbox,
    data: np.ndarray,
    starts: np.ndarray,
    ranks: np.ndarray,
    low: int,
    high: int,
    *,
    compact: bool = False,
) -> Shard:
    """Write the records at `starts`, in an order that does not depend on the order in which they came."""
    rank = ranks[data[starts + CLASS]]
    places = rank.astype(np.uint64) << np.uint64(40) | _pairs(data, starts + KEY) >> np.uint64(24)
    # Duplicates share a place. Among equal items, NumPy's default sort gives an order that depends on the processor.
    starts = starts[np.lexsort([data[starts + BATCH], _pairs(data, starts + ID), places])]
    batches = data[starts + BATCH]
    place = [low, high, int(data[starts + LENGTH].sum()), int(batches[batches != records.TITLE].max(initial=0))]
    if compact:
        starts = starts[data[starts + CLASS] == data[starts + HEADER]]
    lengths = data[starts + LENGTH].astype(np.int64)
    positions = np.cumsum(lengths) - lengths
    fenced = np.flatnonzero(np.diff(positions // _FENCE_INTS, prepend=-1))
    fences = np.empty(len(fenced), FENCE)
    fences["rank"], fences["start"] = ranks[data[starts[fenced] + CLASS]], positions[fenced]
    arrays = {"records": records.gather(data, starts), "fences": fences}
    arrays["entries"] = _entries(arrays["records"], positions)
    if compact:
        arrays["copies"] = _copies(Records(arrays["records"], positions, data[starts + CLASS], vectors=False))
    return Shard.of(outbox.write("shard", arrays, {"shard": place}))


def _copies(stored: "Records") -> np.ndarray:
    offsets, classes = stored.labels()
    copies, rows = np.empty(len(classes), COPY), np.repeat(np.arange(len(stored.starts)), np.diff(offsets))
    copies["class"], copies["start"], copies["length"] = classes, stored.starts[rows], stored.field(LENGTH)[rows]
    return np.delete(copies, offsets[:-1])


def _pairs(data: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return data[positions].astype(np.uint64) << np.uint64(32) | data[positions + 1]


def _entries(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    starts = starts[data[starts + BATCH] != records.TITLE]
    entries = np.zeros(len(starts), ENTRY)
    entries["id"], entries["key"] = _pairs(data, starts + ID), _pairs(data, starts + KEY)
    entries["start"], entries["stop"] = starts, starts + data[starts + LENGTH]
    if len(starts):
        offsets, classes = Records(data, starts, starts, vectors=False).labels()
        mixed = (classes.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)
        entries["labels"] = np.add.reduceat(mixed, offsets[:-1])
        entries["place"] = np.add.reduceat(classes < np.repeat(data[starts + CLASS], np.diff(offsets)), offsets[:-1])
    return entries


class Records(NamedTuple):
    """Records in memory, indexed in order of class."""

    data: np.ndarray
    starts: np.ndarray
    classes: np.ndarray  # int32
    vectors: bool

    @classmethod
    def of(cls, data: np.ndarray, vectors: bool) -> "Records":
        starts = records.find_starts(data)
        classes = data[starts + CLASS].view(np.int32)
        order = np.argsort(classes, kind="stable")
        return cls(data, starts[order], classes[order], vectors)

    def documents(self, among: np.ndarray | None = None) -> "Records":
        """Each document once, without the titles. `among`: the records are of just these classes."""
        firsts = self.data[self.starts + HEADER]
        if among is not None and len(self.starts):
            offsets, labels = self.labels()
            firsts = np.minimum.reduceat(np.where(np.isin(labels, among), labels, among.max()), offsets[:-1])
        return self.subset((self.classes == firsts) & (self.data[self.starts + BATCH] != records.TITLE))

    def subset(self, rows: np.ndarray | slice) -> "Records":
        return self._replace(starts=self.starts[rows], classes=self.classes[rows])

    def gathered(self) -> np.ndarray:
        """A copy of just these records, end to end."""
        return np.asarray(records.gather(self.data, self.starts))

    def field(self, field: int) -> np.ndarray:
        return self.data[self.starts + field]

    def pair(self, field: int) -> np.ndarray:
        """uint64: KEY or ID, with its low half."""
        return _pairs(self.data, self.starts + field)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and the classes of each record's labels."""
        counts = self.field(LABELS).astype(np.int64)
        offsets = np.concatenate([[0], np.cumsum(counts)])
        positions = run_positions(self.starts + HEADER, counts)
        return offsets, self.data[positions].astype(np.int32)

    def terms(self) -> np.ndarray:
        """Of all the records, end to end."""
        counts = self.field(TERMS).astype(np.int64)
        return np.asarray(self.data[run_positions(self.starts + HEADER + self.field(LABELS), counts)])

    def weighed(self, weighting: Weighting) -> Weighted:
        starts = self.starts + HEADER + self.field(LABELS)
        stops = starts + self.field(TERMS)
        values = self.data.view(np.float32)
        return weighting.weigh_runs(self.data, values, starts, stops, stops if self.vectors else stops[:0])


@dataclass(frozen=True, eq=False)
class ShardSet:
    """Some shards, with what it takes to read them. It is small enough to send with a task."""

    shards: tuple[Shard, ...]
    ranks: np.ndarray  # int32, by class: the order of records in a shard, which keeps a subtree's classes together
    vectors: bool
    kinds: np.ndarray = field(default_factory=lambda: ALL_KINDS)  # the terms that are read: see `records.sift`

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    def holding(self, shards: Sequence[Shard]) -> "ShardSet":
        return replace(self, shards=tuple(shards))

    def reading(self, recipe: Recipe, *, embedded: bool = True) -> "ShardSet":
        """Without the families that the recipe stores and does not use."""
        all_used = recipe.features == recipe.kept and embedded and recipe.group is None and not recipe.has_names
        return replace(
            self, kinds=ALL_KINDS if all_used else recipe.kinds(recipe.features.split(","), embedded=embedded)
        )

    def whole(self) -> "ShardSet":
        return replace(self, kinds=ALL_KINDS)

    def taking(self, record_filter: RecordFilter) -> "ShardSet":
        return self.holding([s for s in self.shards if record_filter.may_take(s.low, s.high, s.last_batch)])

    def data(
        self, classes: np.ndarray | None = None, record_filter: RecordFilter = EVERYTHING, expected: int = 0
    ) -> np.ndarray:
        """The chosen records of these classes, or of all. `expected` is a guess at their size."""
        wanted = np.full(len(self.ranks), classes is None)
        if classes is not None:
            wanted[classes] = True
        ranks = np.sort(self.ranks[wanted]).astype(np.int64)
        breaks = np.flatnonzero(np.diff(ranks) > 1)
        firsts, lasts = ranks[np.append(0, breaks + 1)], ranks[np.append(breaks, -1)]
        kept, size, chosen = np.empty(expected, np.uint32), 0, record_filter.array()
        for shard in self.taking(record_filter).shards:
            checkpoint()
            for run in chain(shard.runs(firsts, lasts), shard.copies(wanted)):
                if size + len(run) > len(kept):
                    kept, before = np.empty(size + size // 2 + len(run), np.uint32), kept
                    kept[:size] = before[:size]
                    del before
                size = records.sift(run, wanted, chosen, self.vectors, self.kinds, kept, size)
                if size < 0:
                    raise Damaged(shard.segment.path, _INVALID)
        return kept[:size]

    def read(
        self, classes: np.ndarray | None = None, record_filter: RecordFilter = EVERYTHING, expected: int = 0
    ) -> Records:
        return Records.of(self.data(classes, record_filter, expected), self.vectors)

    def documents_at(self, shard: Shard, entries: np.ndarray) -> np.ndarray:
        """The records of these entries of one of the shards, in the order given."""
        if (data := self._sifted(shard.spans(entries))) is None:
            raise Damaged(shard.segment.path, _INVALID)
        return data

    def in_use(self, data: np.ndarray) -> np.ndarray:
        """Whole records that have been read, with just the terms that this set reads."""
        kept = self._sifted(data)
        assert kept is not None
        return kept

    def written(self, rows: Records, outbox: Outbox) -> Shard:
        return write_shard(outbox, rows.data, rows.starts, self.ranks, 0, records.KEYS)

    def _sifted(self, data: np.ndarray) -> np.ndarray | None:
        kept, wanted = np.empty_like(data), np.ones(len(self.ranks), bool)
        size = records.sift(data, wanted, EVERYTHING.array(), self.vectors, self.kinds, kept, 0)
        return None if size < 0 else kept[:size]

    def layers(self, full: int) -> list["ShardSet"]:
        """Usually just this set. But where duplicates fill several shards beyond `full`, each is read by itself."""
        first: dict[tuple[int, int], Shard] = {}
        crowded = [s for s in self.shards if first.setdefault((s.low, s.high), s) is not s and s.size > full]
        return [self.holding([s for s in self.shards if s not in crowded]), *(self.holding([s]) for s in crowded)]

    def one_by_one(self, record_filter: RecordFilter = EVERYTHING) -> list["ShardSet"]:
        return [self.holding([shard]) for shard in self.taking(record_filter).shards]
