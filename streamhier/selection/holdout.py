"""Measuring a tree model on stored documents that it has not learned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.records import KEY, KEYS, RecordFilter
from streamhier.corpus.shards import Records, ShardSet
from streamhier.corpus.stored import MOST_HELD_OUT
from streamhier.evaluation.matching import Truth, match_answers
from streamhier.features.weighting import Weighting
from streamhier.learning.tree_model import TreeModel
from streamhier.options import MB, SearchOptions
from streamhier.prediction.calibration import SAMPLE, samples_of
from streamhier.prediction.candidates import find_candidates
from streamhier.prediction.search import Searcher
from streamhier.taxonomy.tree import Taxonomy
from streamhier.workers import WORKER_BYTES, Workers

_ROWS_A_TASK = 1500
_EVALUATION_BYTES = 60 * MB  # the shards being read, and the results


class Results(NamedTuple):
    """For each document, in an order that depends only on the documents."""

    answers: np.ndarray
    right: np.ndarray
    classes: np.ndarray  # the true class; of several, the nearest to the answer
    samples: np.ndarray  # SAMPLE, for calibration

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        none = cls(np.empty(0, np.int32), np.empty(0, bool), np.empty(0, np.int32), np.empty(0, SAMPLE))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    @property
    def accuracy(self) -> float | None:
        return float(self.right.mean()) if len(self.right) else None

    def summary(self) -> dict[str, Any] | None:
        return {"documents": len(self.right), "accuracy": self.accuracy} if len(self.right) else None


@dataclass(frozen=True)
class Holdout:
    """The documents of some shards that pass a filter."""

    shard_set: ShardSet
    record_filter: RecordFilter
    taxonomy: Taxonomy
    weighting: Weighting
    several_labels: bool

    @staticmethod
    def sample(documents: int, most: int = MOST_HELD_OUT) -> RecordFilter:
        """A fair sample of so many documents, as large as is worth evaluating."""
        return RecordFilter.only(0, KEYS * most // max(documents, most))

    def parts(self) -> Iterator[Records]:
        for shard_set in self.shard_set.one_by_one(self.record_filter):
            documents = shard_set.read(None, self.record_filter).documents()
            documents = documents.subset(np.argsort(documents.field(KEY), kind="stable"))
            for start in range(0, len(documents.starts), _ROWS_A_TASK):
                yield documents.subset(slice(start, start + _ROWS_A_TASK))

    def evaluate(
        self, tree_model: TreeModel, workers: Workers, beam: int = SearchOptions.beam, *, samples: bool = True
    ) -> Results:
        searcher = Searcher(
            tree_model, self.taxonomy, workers.spare - workers.threads * WORKER_BYTES * 2 // 3 - _EVALUATION_BYTES
        )
        wanted = 1 if not samples else 10 if self.several_labels else 3

        def answer(documents: Records) -> Results:
            found = find_candidates(searcher, documents.weighed(self.weighting), beam, wanted)
            truth = Truth.of(*documents.labels(), self.taxonomy)
            matches = match_answers(self.taxonomy, found.classes, truth)
            made = (
                samples_of(found, self.taxonomy.depths, matches.right, matches.shared)
                if samples
                else np.empty(0, SAMPLE)
            )
            return Results(found.classes[:, 0], matches.right[:, 0], truth.classes[matches.nearest], made)

        return Results.joined(list(workers.map(answer, self.parts(), here=True)))
