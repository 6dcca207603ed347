"""Measuring a cascade on stored documents that it has not learned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.records import KEY, KEYS, Choice
from streamhier.corpus.shards import Records, Shelf
from streamhier.evaluation.marking import Truth, mark
from streamhier.features.weighting import Weighting
from streamhier.learning.cascade import Cascade
from streamhier.options import MB, SearchOptions
from streamhier.prediction.calibration import CLAIM, claims_of
from streamhier.prediction.search import Searcher
from streamhier.taxonomy.tree import Taxonomy
from streamhier.workers import WORKER_BYTES, Workers

MOST_EXAMINED = 10_000
_ROWS_A_TASK = 1500
_EXAM_BYTES = 60 * MB  # the shards being read, and the results


class Results(NamedTuple):
    """For each document, in an order that depends only on the documents."""

    answers: np.ndarray
    right: np.ndarray
    classes: np.ndarray  # the true class; of several, the nearest to the answer
    claims: np.ndarray  # CLAIM, for calibration

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        none = cls(np.empty(0, np.int32), np.empty(0, bool), np.empty(0, np.int32), np.empty(0, CLAIM))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    @property
    def accuracy(self) -> float | None:
        return float(self.right.mean()) if len(self.right) else None

    def summary(self) -> dict[str, Any] | None:
        return {"documents": len(self.right), "accuracy": self.accuracy} if len(self.right) else None


@dataclass(frozen=True)
class Exam:
    shelf: Shelf
    choice: Choice
    taxonomy: Taxonomy
    weighting: Weighting
    several_labels: bool

    @staticmethod
    def sample(documents: int, most: int = MOST_EXAMINED) -> Choice:
        """A fair sample of so many documents, as large as is worth examining."""
        return Choice.only(0, KEYS * most // max(documents, most))

    def parts(self) -> Iterator[Records]:
        for shelf in self.shelf.one_by_one(self.choice):
            documents = shelf.read(None, self.choice).documents()
            documents = documents.subset(np.argsort(documents.field(KEY), kind="stable"))
            for start in range(0, len(documents.starts), _ROWS_A_TASK):
                yield documents.subset(slice(start, start + _ROWS_A_TASK))

    def sit(
        self, cascade: Cascade, workers: Workers, beam: int = SearchOptions.beam, *, claims: bool = True
    ) -> Results:
        searcher = Searcher(
            cascade, self.taxonomy, workers.spare - workers.threads * WORKER_BYTES * 2 // 3 - _EXAM_BYTES
        )
        wanted = 1 if not claims else 10 if self.several_labels else 3

        def answer(documents: Records) -> Results:
            found = searcher.search(documents.weighed(self.weighting), beam, wanted)
            truth = Truth.of(*documents.labels(), self.taxonomy)
            marks = mark(self.taxonomy, found.classes, truth)
            made = claims_of(found, self.taxonomy.depths, marks.right, marks.shared) if claims else np.empty(0, CLAIM)
            return Results(found.classes[:, 0], marks.right[:, 0], truth.classes[marks.nearest], made)

        return Results.joined(list(workers.map(answer, self.parts(), here=True)))
