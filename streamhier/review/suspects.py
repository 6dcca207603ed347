"""Finding wrong labels: each stored document is judged by a model that was trained without it.

A label is as suspect as its score falls short of that of the best other class. The scores are log-scores to a power
under 1: the logarithms themselves would find only labels that are far off in the tree. A class that the model lacks
has the score of its nearest ancestor, which is the most that it could have.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.staleness import Change
from streamhier.classifier.search.beam import Documents
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.core.options.labelling import SearchOptions
from streamhier.corpus.census import take_census
from streamhier.corpus.features.weighting import Weighting
from streamhier.corpus.records import DOCUMENTS, ID, KEYS, RECORDS, RecordFilter, texts_in
from streamhier.corpus.shards import Records
from streamhier.model.scores.calibration import MOST_SAMPLES
from streamhier.model.scores.matching import Truth, match_answers
from streamhier.model.scores.samples import CLAIM, CLASS, Samples
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import ROOT
from streamhier.training.selection.holdout import Holdout

FOLDS = 5  # Each model then lacks only a fifth of the documents.
_FOLDS_IF_AMPLE, _AMPLE_A_CLASS = 3, 50  # In a large corpus with large classes, two thirds teach nearly as much.
# `claims` are those of the given class and of the suggested one.
SUSPECT = np.dtype(
    [
        ("id", "<u8"),
        ("shortfall", "<f8"),
        ("given", "<i4"),
        ("suggested", "<i4"),
        ("known", "<f4"),
        ("claims", CLAIM, 2),
    ]
)
_POWER = 0.6
_TASK_SCALE = 12  # Weights that do not fit in memory are read again by each task.
_MOST_LABELS = 20  # of a document, that the search looks past for a class to suggest
_MOST_PAIRS = 1_000_000
_LEAST_JUDGED, _LEAST_CONFUSED = 4, 5
_LEAST_CONFUSION = 0.7  # the two classes' error rates together; a coin would have 1
_LEAST_EACH_WAY = 0.1  # With less, one class is only too small to be learned.


class Confusion(NamedTuple):
    classes: tuple[int, int]
    documents: int  # of the two, that were given one of the two
    confused: int


class _Verdicts(NamedTuple):
    suspects: np.ndarray
    pairs: np.ndarray  # for each document with one label: that label << 32 | the answer
    samples: Samples
    documents: int
    right: int
    unlearned: int


@dataclass
class Audit:
    """`suspects` keeps the `top` documents whose labels fall shortest."""

    spec: TrainingSpec
    top: int
    documents: int = 0
    right: int = 0
    unlearned: int = 0  # documents with a class that the other folds lack
    suspects: np.ndarray = field(default_factory=lambda: np.empty(0, SUSPECT))
    _samples: list[Samples] = field(default_factory=list)
    _pairs: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    _counts: np.ndarray = field(default_factory=lambda: np.empty(0))

    def run(self, session: WriteSession) -> "Audit":
        waiting: list[_Verdicts] = []
        for verdicts in self._verdicts(session):
            waiting.append(verdicts)
            if sum(one.documents for one in waiting) > max(self.top, 50_000):
                self._take(waiting)
        self._take(waiting)
        return self

    def scores(self) -> np.ndarray:
        """(suspects, 2): the probabilities of the given class and of the suggested one."""
        samples = Samples.joined(self._samples).latest(MOST_SAMPLES)
        calibration = self.spec.calibration(samples)
        claims, known = self.suspects["claims"].ravel(), np.repeat(self.suspects["known"], 2)
        chances = calibration.chances_of(claims, known, np.zeros(len(known))).reshape(-1, 2)
        return np.column_stack([chances.min(1), chances[:, 1]])

    def confusions(self) -> list[Confusion]:
        """The pairs of classes whose documents go to either about equally, with the most such documents first."""

        def count(given: np.ndarray, answer: np.ndarray) -> np.ndarray:
            places = np.minimum(self._pairs.searchsorted(given << 32 | answer), len(self._pairs) - 1)
            return np.asarray(np.where(self._pairs[places] == given << 32 | answer, self._counts[places], 0), np.int64)

        left, right = self._pairs >> 32, self._pairs & 0xFFFFFFFF
        pairs = np.unique((np.minimum(left, right) << 32 | np.maximum(left, right))[left != right])
        left, right = pairs >> 32, pairs & 0xFFFFFFFF
        wrong = np.array([count(left, right), count(right, left)])
        judged = wrong + np.array([count(left, left), count(right, right)])
        enough = (judged.min(0) >= _LEAST_JUDGED) & (wrong.sum(0) >= _LEAST_CONFUSED)
        rates = wrong / np.maximum(judged, 1)
        found = np.flatnonzero(enough & (rates.sum(0) >= _LEAST_CONFUSION) & (rates.min(0) >= _LEAST_EACH_WAY))
        return [
            Confusion((int(left[at]), int(right[at])), int(judged[:, at].sum()), int(wrong[:, at].sum()))
            for at in found[np.argsort(-wrong.sum(0)[found], kind="stable")]
        ]

    def _verdicts(self, session: WriteSession) -> Iterator[_Verdicts]:
        spec, workers = self.spec.with_settings(centroid_length=0.0), session.workers
        corpus = spec.corpus
        ample = max(workers.sizes.large_corpus, _AMPLE_A_CLASS * int(np.count_nonzero(corpus.census[:, RECORDS])))
        count = _FOLDS_IF_AMPLE if corpus.documents >= ample else FOLDS
        weighting = spec.vocabulary.weighting.without_singletons(texts_in(corpus.census))
        ranges = pairwise(KEYS * fold // count for fold in range(count + 1))
        for number, (low, high) in enumerate(ranges, 1):  # One at a time, since each takes a model's disk.
            held, learned = RecordFilter.only(low, high), RecordFilter(low, high)
            holdout = Holdout(corpus.shard_set, held, spec.taxonomy, weighting, spec.several_labels, with_repeats=True)
            change = Change(take_census(corpus.shard_set, workers, learned), learned)
            if not 0 < int(change.census[1:, DOCUMENTS].sum()) < corpus.documents:
                continue
            routing = spec.routing(change.census[:, RECORDS] > 0)
            tree_model = session.trainer(spec).train(routing, change, None, f"Training {number} of {count}")[0]
            scorer = _Scorer(holdout.searcher(tree_model, workers))
            judge = partial(_judged, scorer, holdout.weighting, spec.several_labels)
            total = corpus.documents - int(change.census[:, DOCUMENTS].sum())
            with workers.stage(f"Judging {number} of {count}", total, " documents") as advance:
                for verdicts in workers.map(judge, holdout.parts(_TASK_SCALE), here=True):
                    yield verdicts
                    advance(verdicts.documents)
            del judge, scorer
            session.writer.discard(tree_model.segments)

    def _take(self, waiting: list[_Verdicts]) -> None:
        suspects = np.concatenate([self.suspects, *(one.suspects for one in waiting)])
        self.suspects = suspects[np.lexsort([suspects["id"], -suspects["shortfall"]])[: self.top]]
        pairs = np.concatenate([self._pairs, *(one.pairs for one in waiting)])
        counts = np.append(self._counts, np.ones(len(pairs) - len(self._pairs)))
        self._pairs, places = np.unique(pairs, return_inverse=True)
        self._counts = np.bincount(places, counts)
        if len(self._pairs) > _MOST_PAIRS:
            kept = self._counts > np.median(self._counts)
            self._pairs, self._counts = self._pairs[kept], self._counts[kept]
        for one in waiting:
            if self.documents < MOST_SAMPLES:
                self._samples.append(one.samples)
            self.documents, self.right = self.documents + one.documents, self.right + one.right
            self.unlearned += one.unlearned
        waiting.clear()


class _Scorer:
    """The log-score of any class of the taxonomy."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, routing, taxonomy = searcher, searcher.routing, searcher.taxonomy
        leaves, inner = np.flatnonzero(routing.widths == 0), routing.inner[::-1]
        self._leaves = leaves[np.argsort(routing.nodes[leaves], kind="stable")]
        self._classes = routing.nodes[self._leaves]
        self._above = np.zeros(len(taxonomy), np.int64)  # by node: the nearest routing node at or above it
        self._above[routing.nodes[inner]] = inner
        for depth in range(2, int(taxonomy.depths.max()) + 1):
            nodes = np.flatnonzero((taxonomy.depths == depth) & (self._above == 0))
            self._above[nodes] = self._above[taxonomy.parents[nodes]]

    def scores(self, documents: Documents, rows: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, by the best of the class's routes; and whether the class has been learned."""
        firsts = self._classes.searchsorted(classes)
        routes = self._classes.searchsorted(classes, "right") - firsts
        counts = np.maximum(routes, 1)
        starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(rows)), counts)
        leaves = self._leaves[np.minimum((firsts - starts)[owners] + np.arange(len(owners)), len(self._leaves) - 1)]
        nodes = np.where(routes[owners] > 0, leaves, self._above[classes[owners]])
        return np.maximum.reduceat(self.searcher.log_scores(documents, rows[owners], nodes), starts), routes > 0


def _judged(scorer: _Scorer, weighting: Weighting, several_labels: bool, records: Records) -> _Verdicts:
    taxonomy, vectors = scorer.searcher.taxonomy, records.weighed(weighting)
    truth = Truth.of(*records.labels(), taxonomy)
    labels, everyone = np.diff(truth.offsets), np.arange(len(records.starts))
    ranker = Ranker(scorer.searcher, several_labels=several_labels)
    found = ranker.candidates(vectors, SearchOptions.beam, 1 + min(int(labels.max()), _MOST_LABELS))
    matches = match_answers(taxonomy, found.classes, truth)
    doubted = np.flatnonzero((~matches.right[:, 0] | (labels > 1))[truth.rows])
    scores, learned = np.zeros(len(truth.classes)), np.ones(len(truth.classes), bool)
    if len(doubted):
        given = truth.rows[doubted], truth.classes[doubted]
        scores[doubted], learned[doubted] = scorer.scores(Documents(*vectors[:3]), *given)
    worst, rank = np.lexsort((scores, truth.rows))[truth.offsets[:-1]], matches.right.argmin(1)
    suggested = found.classes[everyone, rank]
    shortfalls = np.abs(scores[worst]) ** _POWER - np.abs(found.scores[everyone, rank]) ** _POWER
    rows = np.flatnonzero((shortfalls > 1e-6) & (suggested >= 0) & ~matches.right[everyone, rank] & found.evidence)
    rows = rows[truth.classes[worst[rows]] != ROOT]
    suspects = np.zeros(len(rows), SUSPECT)
    suspects["id"] = records.pair(ID)[rows]
    suspects["shortfall"], suspects["suggested"] = shortfalls[rows], suggested[rows]
    suspects["given"] = truth.classes[worst[rows]]
    # The two are scored as the alternatives would be, or as the answer if the suggestion is that.
    three = found._replace(
        classes=np.column_stack([found.classes[:, 0], suggested, truth.classes[worst]])[rows],
        scores=np.column_stack([found.scores[:, 0], found.scores[everyone, rank], scores[worst]])[rows].astype("f4"),
        confidence=found.confidence[rows],
        known=found.known[rows],
        terms=found.terms[rows],
    )
    claims = Samples.of(three, taxonomy.depths, np.zeros((len(rows), 3), bool), matches.shared[rows]).claims
    firsts = np.flatnonzero(claims["kind"] == CLASS)
    lasts, suspects["known"] = np.append(firsts[1:], len(claims))[: len(rows)] - 1, three.known
    suspects["claims"] = claims[np.column_stack([lasts, np.where(rank[rows] == 0, firsts, lasts - 1)])]
    pairs = (truth.classes[worst].astype(np.int64) << 32 | found.classes[:, 0])[(labels == 1) & found.evidence]
    return _Verdicts(
        suspects,
        pairs,
        Samples.of(found, taxonomy.depths, matches.right, matches.shared),
        len(everyone),
        int(matches.right[:, 0].sum()),
        len(np.unique(truth.rows[~learned])),
    )
