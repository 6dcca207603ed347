"""Sources of weak labels, which may be wrong; and rows with no labels, to which the model's own answers give some.

They are kept apart from the trusted documents, so that nothing which holds out, replaces or counts those meets them.
In a census they stand as titles do: as records that teach, and are no documents.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from streamhier.core.runtime.workers import Workers
from streamhier.corpus.census import take_census
from streamhier.corpus.identities import with_texts_of
from streamhier.corpus.records import DOCUMENTS, RECORDS, TITLES, RecordFilter
from streamhier.corpus.shards import EVERYTHING, Shard, ShardSet
from streamhier_store.writer import Outbox

# Its labels are learned as they are; or as its habits suggest; or the model's surest answers to its rows are; or none.
Use = Literal["pooled", "mended", "answered", "left out"]
WEAK_BATCH = 0  # No update has this number, so none takes their records for fresh ones.


@dataclass(frozen=True, eq=False)
class WeakSource:
    name: str
    has_labels: bool
    given: tuple[Shard, ...] = ()  # its rows as they came; those with no labels are filed under the root
    rows: int = 0  # how many
    no_class: int = 0  # its answers that were no class, which are not among those
    use: Use = "left out"
    learned: tuple[Shard, ...] = ()  # what the model learns of it. No text here is a trusted document's.
    learned_rows: int = 0
    findings: dict[str, Any] = field(default_factory=dict)  # how often it seems right, and its habits

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.given + self.learned

    def with_given(self, shards: Sequence[Shard]) -> "WeakSource":
        return replace(self, given=tuple(shards), rows=rows_in(shards))

    def learning(self, use: Use, shards: Sequence[Shard]) -> "WeakSource":
        return replace(self, use=use, learned=tuple(shards), learned_rows=rows_in(shards))


def rows_in(shards: Iterable[Shard]) -> int:
    return sum(int(np.count_nonzero(shard.entries()["place"] == 0)) for shard in shards)


def weak_census(shard_set: ShardSet, workers: Workers, record_filter: RecordFilter = EVERYTHING) -> np.ndarray:
    return as_weak(take_census(shard_set, workers, record_filter))


def as_weak(census: np.ndarray) -> np.ndarray:
    census[:, TITLES], census[:, DOCUMENTS] = census[:, RECORDS], 0
    return census


def without_texts_of(weak: ShardSet, others: Sequence[Shard], outbox: Outbox, workers: Workers) -> tuple[Shard, ...]:
    return with_texts_of(weak.shards, others).erased_from(weak, outbox, workers).shards
