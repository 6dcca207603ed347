"""The record of a model's stored documents."""

from dataclasses import dataclass, field

import numpy as np

from streamhier.corpus.held_out import AMPLE_HELD_OUT, MOST_HELD_OUT, USUAL_HELD_OUT, fold_ranges
from streamhier.corpus.origins import Origins
from streamhier.corpus.records import DOCUMENTS, SIZE, TITLES, documents_by_class, mean_labels, texts_in
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.weak import WeakSource

# The share of the documents that may have changed since every node was last learned, and since the settings were last
# chosen. These are growth by a fifth and a doubling, which cost about six trainings over a model's life.
_UNFITTED, _UNCHOSEN = 1 / 6, 1 / 2
_UNMEASURED = 0.01  # Reviews' rows teach much and measure little, so so few of them outdate the estimates.
_AMPLE_QUOTA = 6  # documents a class. From so many on, the loss of one lies within the margin of an estimate.
_AFTER_REVIEWS = 10  # times as much work may go into the folds: a person has spent far longer on those rows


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
    corrected_classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    origins: Origins = field(default_factory=Origins)
    reviewed: int = 0  # the new documents that have come from reviews since the last full fit
    sources: tuple[WeakSource, ...] = ()  # The census has what is learned of them, and `shard_set` has not.
    has_new_weak: bool = False  # They have rows whose use has yet to be chosen.

    @property
    def weak(self) -> ShardSet:
        """What is learned of the weak sources."""
        return self.shard_set.holding([shard for source in self.sources for shard in source.learned])

    @property
    def all_learned(self) -> ShardSet:
        return self.shard_set.holding(self.shard_set.shards + self.weak.shards)

    @property
    def with_labels(self) -> tuple[Shard, ...]:
        """What is learned with a label that came with it. Such texts cannot test the model."""
        return self.shard_set.shards + tuple(shard for one in self.sources if one.has_labels for shard in one.learned)

    @property
    def all_shards(self) -> list[Shard]:
        return [*self.shard_set.shards, *self.validation, *(shard for one in self.sources for shard in one.shards)]

    @property
    def weak_texts(self) -> ShardSet:
        """The rows of the sources that are in use, whose words are part of the vocabulary."""
        return self.shard_set.holding([shard for one in self.sources if one.use != "left out" for shard in one.given])

    @property
    def texts(self) -> int:
        """On which the idf was last counted."""
        if not self.sources:
            return texts_in(self.census, self.changed)
        rows = sum(source.rows for source in self.sources if source.use != "left out")
        titles = int(self.census[:, TITLES].sum()) - sum(source.learned_rows for source in self.sources)
        return max(self.documents - self.changed + rows, titles if not rows else 0)

    @property
    def documents(self) -> int:
        return int(self.census[:, DOCUMENTS].sum())

    @property
    def size(self) -> int:
        """Of all the records, in 32-bit integers."""
        return int(self.census[:, SIZE].sum())

    @property
    def labels_a_document(self) -> float:
        return mean_labels(self.census) - int(self.census[0, DOCUMENTS]) / max(self.documents, 1)

    @property
    def refit_due(self) -> bool:
        is_outdated = self.changed > _UNFITTED * self.documents or self.reviewed > _UNMEASURED * self.documents
        return is_outdated or self.choice_due

    @property
    def choice_due(self) -> bool:
        return self.has_new_weak or self.changed + self.changed_before >= max(1, _UNCHOSEN * self.documents)

    @property
    def has_quotas(self) -> bool:
        """Whether a few documents were collected for each class: most are in classes of one small size, and hardly any
        in classes of the next. A held-out document then leaves its class short, as no new document will find it."""
        sizes = documents_by_class(self.census).astype(np.int64)
        by_size = np.bincount(np.minimum(sizes, _AMPLE_QUOTA + 1), sizes, _AMPLE_QUOTA + 2)
        quota = int(by_size[:_AMPLE_QUOTA].argmax())
        return bool(by_size[quota] > by_size.sum() / 2 and by_size[quota + 1] < by_size[quota] / 10)

    def has_ids(self) -> bool:
        return any(shard.entries()["id"].any() for shard in self.shard_set.shards)

    def fold_ranges(self, wanted: int = USUAL_HELD_OUT, most: int = MOST_HELD_OUT) -> list[tuple[int, int]]:
        """There are none if the user gave validation documents."""
        size = self.size
        if len(self.origins.checked):
            wanted, size = max(wanted, AMPLE_HELD_OUT), size // _AFTER_REVIEWS + 1
        return [] if self.validation else fold_ranges(self.documents, size, wanted, most)
