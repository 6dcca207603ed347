"""Measuring a tree model on stored documents that it has not learned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import call
from typing import NamedTuple

import numpy as np

from streamhier.classifier.opinion import Opinion
from streamhier.classifier.search.beam import Documents
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import RERANKED_LEAVES, RERANKING_TERMS, SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.resources import MB
from streamhier.core.results.training import HeldOutEstimate
from streamhier.core.runtime.workers import WORKER_BYTES, Workers
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.names import by_document
from streamhier.corpus.features.weighting import Weighted, Weighting
from streamhier.corpus.held_out import MOST_HELD_OUT
from streamhier.corpus.identities import Selection, among
from streamhier.corpus.named import just_names, matches_of
from streamhier.corpus.origins import DRAWN, Origins
from streamhier.corpus.records import KEY, KEYS, LENGTH, RecordFilter
from streamhier.corpus.shards import Records, ShardSet
from streamhier.model.scores.calibration import Calibration
from streamhier.model.scores.matching import Truth, match_answers
from streamhier.model.scores.samples import Samples
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.selection.second_stage import Shortlist

_ROWS_A_TASK, _LEAST_ROWS, _INTS_A_TASK = 750, 300, 100_000  # so that the usual held-out documents occupy eight workers
_SAMPLES_A_TASK = 15_000
_MOST_RANKS = 250
_LEAST_EXPECTED_RIGHT = 3  # If so many should be right, none is by chance one time in twenty.
_EVALUATION_BYTES = 60 * MB  # the shards being read, and the results


# A held-out document has no variant; or has one that was learned; or has some, which were withheld.
_NEW, _VARIANT, _WITHHELD, _KINDS = range(4)
_NO_KEYS = np.empty(0, np.uint64)


class Results(NamedTuple):
    """For each document that counts, in an order that depends only on the documents."""

    right: np.ndarray
    classes: np.ndarray  # the true class; of several, the nearest to the answer
    samples: Samples  # of some of them, and of some that do not count, for calibration
    by_kind: np.ndarray  # how many were wrong and right (columns), of each kind of document (rows)

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        right = np.concatenate([np.empty(0, bool), *(part.right for part in parts)])
        classes = np.concatenate([np.empty(0, np.int32), *(part.classes for part in parts)])
        by_kind = sum((part.by_kind for part in parts), np.zeros((_KINDS, 2), np.int64))
        return cls(right, classes, Samples.joined([part.samples for part in parts]), by_kind)

    @property
    def accuracy(self) -> float | None:
        return float(self.right.mean()) if len(self.right) else None

    def summary(self) -> HeldOutEstimate | None:
        if self.accuracy is None:
            return None
        counts = self.by_kind.sum(1)
        summary = HeldOutEstimate(documents=len(self.right), accuracy=self.accuracy)
        are_left_out = len(self.right) < counts.sum()
        if counts[_VARIANT] and (are_left_out or counts[_NEW]):
            summary["variants"] = {
                "share": float(1 - counts[_NEW] / counts.sum()),
                "accuracy": float(self.by_kind[_VARIANT, 1] / counts[_VARIANT]),
                "accuracy_without": self.accuracy if are_left_out else float(self.by_kind[_NEW, 1] / counts[_NEW]),
                "left_out": bool(are_left_out),
            }
        return summary


@dataclass(frozen=True, eq=False)
class Holdout:
    """The documents of some shards that pass a filter, and are fair by their `origins`. A text counts once."""

    shard_set: ShardSet
    record_filter: RecordFilter
    taxonomy: Taxonomy
    weighting: Weighting
    several_labels: bool
    classes: np.ndarray | None = None  # if given, just the documents that have one of these
    origins: Origins = field(default_factory=Origins)
    head: Head | None = None
    opinion: Opinion | None = None  # of the model to be measured
    learned: int = 0  # the documents' labels that the model to be measured has learned
    drawn: Selection | None = None  # If given, these are its documents from reviews' draws, whatever their keys.
    drawn_from: ShardSet | None = None
    members: Selection = field(default_factory=Selection)  # more of its documents, whatever their keys
    groups: Mapping[int, int] = field(default_factory=dict)  # by key
    # These are keys: of the documents that have variants; of those whose variants are withheld; and of those that a
    # learned document gives away, or that another stands for.
    variants: np.ndarray = field(default_factory=_NO_KEYS.copy)
    withheld_variants: np.ndarray = field(default_factory=_NO_KEYS.copy)
    uncounted: np.ndarray = field(default_factory=_NO_KEYS.copy)
    with_repeats: bool = False  # A text counts as often as it is stored.

    @staticmethod
    def sample(documents: int, most: int = MOST_HELD_OUT) -> RecordFilter:
        """A fair sample of so many documents, as large as is worth evaluating."""
        return RecordFilter.only(0, KEYS * most // max(documents, most))

    def parts(self, scale: float = 1.0) -> Iterator[Records]:
        """Each is about `scale` times the work of a usual task."""
        seen = _NO_KEYS
        for documents in self._documents():
            documents = documents.subset(self.origins.are_fair(documents))
            documents = documents.subset(np.argsort(documents.field(KEY), kind="stable"))
            if not self.with_repeats:
                keys, firsts = np.unique(documents.pair(KEY), return_index=True)
                documents, seen = documents.subset(firsts[~among(keys, seen)]), np.append(seen, keys)
            fitting = _INTS_A_TASK * len(documents.starts) // max(int(documents.field(LENGTH).sum()), 1)
            rows = int(scale * np.clip(fitting, _LEAST_ROWS, _ROWS_A_TASK))
            for start in range(0, len(documents.starts), rows):
                yield documents.subset(slice(start, start + rows))

    def whole_parts(self) -> Iterator[Records]:
        """With the families of features that are stored and not used."""
        drawn_from = self.drawn_from and self.drawn_from.whole()
        return replace(self, shard_set=self.shard_set.whole(), drawn_from=drawn_from).parts(scale=4)

    def _documents(self) -> Iterator[Records]:
        left_out = _NO_KEYS if self.drawn is None else self.origins.keys(DRAWN)
        for shard_set in self.shard_set.one_by_one(self.record_filter):
            documents = shard_set.read(self.classes, self.record_filter).documents(self.classes)
            yield documents.subset(~among(documents.pair(KEY), left_out))
        for documents in self.members.records(self.shard_set):
            yield self._of_its_classes(documents.subset(~among(documents.pair(KEY), left_out)))
        if self.drawn and self.drawn_from:
            yield from map(self._of_its_classes, self.drawn.records(self.drawn_from))

    def _of_its_classes(self, documents: Records) -> Records:
        return documents if self.classes is None else documents.subset(np.isin(documents.classes, self.classes))

    def weighed(self, documents: Records, *, named: bool) -> Weighted:
        """named: with the names of classes that they have."""
        vectors = documents.weighed(self.weighting)
        if not named:
            return vectors
        keys, matches = self._matches
        return vectors._replace(matches=matches[keys.searchsorted(documents.pair(KEY))])

    @cached_property
    def _matches(self) -> tuple[np.ndarray, np.ndarray]:
        """Its documents' keys in order, and the matches of each."""
        drawn_from = self.drawn_from and just_names(self.drawn_from)
        parts = list(replace(self, shard_set=just_names(self.shard_set), drawn_from=drawn_from).parts())
        offsets, matches = zip(*map(matches_of, parts), strict=True)
        ends = np.cumsum(np.concatenate([[0], *map(np.diff, offsets)]))
        keys, firsts = np.unique(np.concatenate([part.pair(KEY) for part in parts]), return_index=True)
        return keys, by_document(ends, np.concatenate(matches))[firsts]

    def searcher(self, tree_model: TreeModel, workers: Workers, among: int = 1) -> Searcher:
        """`among`: the searchers that share the memory."""
        room = workers.spare - workers.threads * WORKER_BYTES * 2 // 3 - _EVALUATION_BYTES
        return Searcher(tree_model, self.taxonomy, room // among)

    def ranker(self, searcher: Searcher, stage: SecondStage) -> Ranker:
        return Ranker(searcher, stage, several_labels=self.several_labels, head=self.head, opinion=self.opinion)

    def results(self, ranker: Ranker, beam: int, documents: Records) -> Results:
        truth = Truth.of(*documents.labels(), self.taxonomy)
        ranks = self._ranks_to_calibrate(truth) if beam > 1 else 1
        vectors = self.weighed(documents, named=ranker.naming is not None)
        found = ranker.candidates(vectors, beam, ranks)
        matches = match_answers(self.taxonomy, found.classes, truth)
        samples = Samples.of(found, self.taxonomy.depths, matches.right, matches.shared)
        tested, keys = samples.documents, documents.pair(KEY)
        tested["truth"], tested["key"] = truth.classes[matches.nearest], keys
        # Later reviews picked their rows for what a model that knew this document still lacked, so those do not count.
        later = 0 if self.drawn is None else self.origins.picked_after(keys)
        tested["learned"] = 1 + np.maximum(self.learned - later, 0)
        tested["drawn"] = among(keys, self.origins.keys(DRAWN))
        tested["uncounted"] = among(keys, self.uncounted) & ~tested["drawn"]
        tested["group"] = [1 + self.groups.get(key, -1) for key in keys.tolist()]
        kinds = np.where(among(keys, self.withheld_variants), _WITHHELD, _VARIANT)
        kinds[~among(keys, self.variants)] = _NEW
        by_kind = np.bincount(2 * kinds + tested["right"], minlength=2 * _KINDS).reshape(-1, 2)
        counted = tested[~tested["uncounted"]]
        return Results(counted["right"], counted["truth"], samples.latest(_SAMPLES_A_TASK // ranks), by_kind)

    def shortlist(self, searcher: Searcher, sizes: np.ndarray, beam: int, documents: Records) -> Shortlist:
        """The best leaves by the classifiers alone. Only a full list is worth the cost of the last steps.

        sizes: by class.
        """
        vectors, ranker = documents.weighed(self.weighting), Ranker(searcher, head=self.head, opinion=self.opinion)
        found = ranker.candidates(vectors, beam, min(RERANKED_LEAVES, beam))
        right = match_answers(self.taxonomy, found.classes, Truth.of(*documents.labels(), self.taxonomy)).right
        values = {
            name: one for name in RERANKING_TERMS if (one := ranker.values(name, vectors, found.leaves)) is not None
        }
        if beam >= RERANKED_LEAVES and len(searcher.routing.inner) > 1:
            values["last_step"] = searcher.last_steps(Documents(*vectors[:3]), found.leaves)
        given_away = int(np.count_nonzero(among(documents.pair(KEY), self.uncounted)))
        return Shortlist(found.classes, right, found.scores, sizes[found.classes], values, given_away)

    def _ranks_to_calibrate(self, truth: Truth) -> int:
        """With several labels, far enough past the usual set for the fit to see where the labels end."""
        if not self.several_labels:
            return 3
        return int(np.clip(2 * np.quantile(np.diff(truth.offsets), 0.9) + 4, 10, _MOST_RANKS))


def evaluate(rankers: Sequence[tuple[Holdout, Ranker]], workers: Workers, beam: int = SearchOptions.beam) -> Results:
    tasks = (partial(holdout.results, ranker, beam, part) for holdout, ranker in rankers for part in holdout.parts())
    return Results.joined(list(workers.map(call, tasks, here=True)))


def are_only_mistakes(results: Results, calibration: Calibration) -> bool:
    """Whether the rows must have been sent because the model had them wrong: against the odds, few are right."""
    expected = len(results.right) * float(np.mean(calibration.scores(results.samples)))
    return bool(expected >= _LEAST_EXPECTED_RIGHT and results.right.sum() <= expected * 0.1)
