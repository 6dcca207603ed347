"""The record of a model's stored documents, and the ranges of keys that are held out from them."""

from dataclasses import dataclass, field

import numpy as np

from streamhier.corpus.records import DOCUMENTS, KEYS, SIZE, mean_labels
from streamhier.corpus.shards import Shard, ShardSet

MOST_HELD_OUT = 10_000
USUAL_HELD_OUT = 1000
# The share of the documents that may have changed since every node was last learned, and since the settings were last
# chosen. These are growth by a fifth and a doubling, which cost about six trainings over a model's life.
_UNFITTED, _UNCHOSEN = 1 / 6, 1 / 2
_SHARE = 0.05
_LEAST_DOCUMENTS = 40
_INTS_A_DOCUMENT = 4000  # The folds together may train on this much for each held-out document that is wanted.
_MOST_FOLDS = 5  # Together they must stay under the keys of titles.


@dataclass(frozen=True, eq=False)
class Corpus:
    """The stored documents. An export has their census and nothing else."""

    shard_set: ShardSet
    census: np.ndarray
    recent: int = 0  # the last so many shards are from updates, and have not been merged with the rest
    validation: tuple[Shard, ...] = ()
    batches: int = 0  # the number of the last batch
    changed: int = 0  # documents added or removed since the last full fit
    changed_before: int = 0  # and before that fit, since the settings were chosen
    # The classes that have lost a document to a correction. Their nodes may still have weights that came from it.
    lapsed: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def documents(self) -> int:
        return int(self.census[:, DOCUMENTS].sum())

    @property
    def size(self) -> int:
        """Of all the records, in 32-bit integers."""
        return int(self.census[:, SIZE].sum())

    @property
    def labels_a_document(self) -> float:
        return mean_labels(self.census)

    @property
    def refit_due(self) -> bool:
        return self.changed > _UNFITTED * self.documents or self.choice_due

    @property
    def choice_due(self) -> bool:
        return self.changed + self.changed_before >= max(1, _UNCHOSEN * self.documents)

    def has_ids(self) -> bool:
        return any(shard.entries()["id"].any() for shard in self.shard_set.shards)

    def fold_ranges(self, wanted: int = USUAL_HELD_OUT, most: int = MOST_HELD_OUT) -> list[tuple[int, int]]:
        """There are none if the user gave validation documents."""
        return [] if self.validation else fold_ranges(self.documents, self.size, wanted, most)


def fold_ranges(
    documents: int, size: int, wanted: int = USUAL_HELD_OUT, most: int = MOST_HELD_OUT
) -> list[tuple[int, int]]:
    """One range of keys, with about `most` documents at most; or, while that is cheap, as many as give `wanted`."""
    if documents < _LEAST_DOCUMENTS:
        return []
    # Twice the usual share, where the most folds of that would not give the documents wanted.
    share = min(_SHARE * (2 if _MOST_FOLDS * _SHARE * documents < 1.25 * wanted else 1), most / documents)
    count = int(np.clip(min(np.ceil(wanted / (share * documents)), _INTS_A_DOCUMENT * wanted // size), 1, _MOST_FOLDS))
    return [(int(KEYS * share) * fold, int(KEYS * share) * (fold + 1)) for fold in range(count)]
