"""Sorting documents into shards by key, from the spool or from other shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamhier.core.runtime.workers import Workers, checkpoint
from streamhier.corpus import records
from streamhier.corpus.choices import Choices
from streamhier.corpus.records import KEY, RecordFilter
from streamhier.corpus.shards import Shard, ShardSet, write_shard
from streamhier.corpus.spool import BIN_KEYS, BINS, SpoolFile
from streamhier_store.writer import Outbox

_SHARD_COPIES = 3  # of its records that a task holds at its peak
_MOST_SHARDS = 8


class Relabelling(NamedTuple):
    """labels[i] becomes the class classes[i], or is dropped if that is negative."""

    labels: np.ndarray  # uint64, sorted
    classes: np.ndarray  # int32

    @classmethod
    def none(cls, classes: int) -> "Relabelling":
        return cls.by_class(np.arange(classes))

    @classmethod
    def by_class(cls, classes: np.ndarray) -> "Relabelling":
        return cls(np.arange(len(classes), dtype=np.uint64), classes.astype(np.int32))


@dataclass(frozen=True)
class Sharding:
    """The documents of spool files, or of shards, on their way to new shards."""

    outbox: Outbox
    source: tuple[SpoolFile, ...] | ShardSet
    relabelling: Relabelling
    ranks: np.ndarray
    choices: Choices | None = None  # They come before the relabelling, which finds them past the ranked classes.

    def run(self, bins: np.ndarray, workers: Workers) -> list[Shard]:
        """`bins` holds the 32-bit integers to expect in each bin of keys. The shards depend on nothing else."""
        total, full = np.cumsum(bins), workers.sizes.shard
        count = int(-(-total[-1] // full))
        ends = np.searchsorted(total, total[-1] * np.arange(1, count) / count) + 1
        cuts = np.unique([0, *ends, BINS]).tolist()
        at_once = workers.share() // (4 * full * _SHARD_COPIES) - 1
        at_once = max(1, min(at_once, _MOST_SHARDS, count // (2 * workers.count)))
        shards = []
        with workers.stage("Sorting", 4 * total[-1], "B") as advance:
            for made in workers.map(partial(self.fill, full), _tasks(cuts, bins, at_once, full)):
                shards += made
                advance(4 * sum(shard.size for shard in made))
        return shards

    def fill(self, full: int, cuts: Sequence[int]) -> list[Shard]:
        """The shards between consecutive `cuts`, which are keys. `full` is the usual size of one."""
        shards: list[Shard] = []
        pieces, size = [], 0
        for data in self._read(cuts[0], cuts[-1]):
            spooled = not isinstance(self.source, ShardSet)
            if self.choices:
                self.choices.apply(data, len(self.ranks))
            pieces.append(records.refile(data, spooled, *self.relabelling))
            size += len(pieces[-1])
            if len(cuts) == 2 and size > 2 * full:  # Only a mass of duplicates can crowd one range so.
                shards += self._write(pieces, cuts)
                size = 0
        return shards + self._write(pieces, cuts)

    def _read(self, low: int, high: int) -> Iterator[np.ndarray]:
        if isinstance(self.source, ShardSet):
            record_filter = RecordFilter.only(low, high)
            yield from (
                shard_set.data(None, record_filter) for shard_set in self.source.whole().one_by_one(record_filter)
            )
            return
        for file in self.source:
            checkpoint()
            yield file.read(low, high)

    def _write(self, pieces: list[np.ndarray], cuts: Sequence[int]) -> list[Shard]:
        data = np.concatenate([np.empty(0, np.uint32), *pieces])
        pieces.clear()
        starts = records.find_starts(data)
        keys = data[starts + KEY].astype(np.int64)
        ranges = [(starts[(keys >= low) & (keys < high)], low, high) for low, high in pairwise(cuts)]
        return [write_shard(self.outbox, data, at, self.ranks, low, high) for at, low, high in ranges if len(at)]


def resharded(
    shard_set: ShardSet,
    ranks: np.ndarray,
    outbox: Outbox,
    workers: Workers,
    classes: np.ndarray | None = None,
    choices: Choices | None = None,
) -> list[Shard]:
    """The same documents in full shards, sorted by `ranks`; class i becomes classes[i], or as `choices` say."""
    bins = np.zeros(BINS)
    for shard in shard_set.shards:
        low, high = shard.low // BIN_KEYS, shard.high // BIN_KEYS
        bins[low:high] += shard.size / (high - low)
    same = np.arange(len(shard_set.ranks))
    relabelling = Relabelling.by_class(np.concatenate([same if classes is None else classes, same]))
    return (
        Sharding(outbox, shard_set, relabelling, ranks, choices=choices).run(bins, workers) if shard_set.shards else []
    )


def rewritten(
    shard_set: ShardSet,
    due: Callable[[Shard], bool],
    outbox: Outbox,
    workers: Workers,
    edit: Callable[[np.ndarray], np.ndarray] = np.asarray,
    *,
    here: bool = False,
) -> ShardSet:
    """With each shard that is `due` written again, without its replaced records and with the others edited."""
    touched = list(filter(due, shard_set.shards))
    made = workers.map(partial(_rewrite, outbox, edit), [shard_set.holding([shard]) for shard in touched], here=here)
    new = dict(zip(touched, list(made), strict=True))
    return shard_set.holding([one for shard in shard_set.shards for one in new.get(shard, [shard])])


def _rewrite(outbox: Outbox, edit: Callable[[np.ndarray], np.ndarray], one: ShardSet) -> list[Shard]:
    (shard,), data = one.shards, edit(one.whole().data(expected=one.size))
    return [write_shard(outbox, data, records.find_starts(data), one.ranks, shard.low, shard.high)] if len(data) else []


def _tasks(cuts: list[int], bins: np.ndarray, at_once: int, full: int) -> Iterator[list[int]]:
    """Consecutive shards for each task. A crowded range has a task to itself."""
    task = [cuts[0]]
    for low, high in pairwise(cuts):
        crowded = bins[low:high].sum() > 1.5 * full
        if crowded and len(task) > 1:
            yield [cut * BIN_KEYS for cut in task]
            task = [low]
        task.append(high)
        if crowded or len(task) > at_once or high == BINS:
            yield [cut * BIN_KEYS for cut in task]
            task = [high]
