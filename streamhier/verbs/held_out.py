"""Held-out documents: train without them, measure on them, and then learn them as an update.

They are ranges of keys, so duplicates fall together, and the same ones can be held out again later. The user's own
validation documents, if there are any, take their place and are never learned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, SIZE, Choice
from streamhier.learning.cascade import Cascade
from streamhier.learning.memory import CHUNK_WORDS, least_for_corpus
from streamhier.learning.settings import Settings
from streamhier.learning.staleness import Change, Plan
from streamhier.learning.trainer import Trainer
from streamhier.options import SearchOptions
from streamhier.prediction.calibration import MOST_DOCUMENTS, Calibration, latest
from streamhier.taxonomy.routing import Routing
from streamhier.taxonomy.tree import Taxonomy
from streamhier.verbs.exams import MOST_EXAMINED, Exam, Results
from streamhier.verbs.snapshot import Corpus, Snapshot, Syllabus
from streamhier.workers import WORKER_BYTES, Workers
from streamhier_store.writer import Writer

SHARE = 0.05
_LEAST_DOCUMENTS = 40
_WANTED = 1000
_WORDS_A_DOCUMENT = 4000  # The folds together may train on this many words for each document wanted.
_MOST_FOLDS = 5  # Together they must stay under the keys of titles.
_SMALL_WORDS = 4_000_000  # Training on a corpus this small takes about a second, so it is simply done again.


@dataclass(frozen=True)
class Bench:
    """Where a verb works."""

    writer: Writer
    workers: Workers

    def make_room(self, taxonomy: Taxonomy, settings: Settings, words: int) -> None:
        """Refuse a taxonomy that leaves no memory for learning. `words` is the size of the corpus, or a guess."""
        self.workers.hold(len(taxonomy))
        what = f"a taxonomy of {len(taxonomy):,} nodes"
        self.workers.require(WORKER_BYTES, what, later=least_for_corpus(settings, words))

    def trainer(self, syllabus: Syllabus) -> Trainer:
        return Trainer(syllabus.corpus.shelf, syllabus.vocabulary, syllabus.settings, self.writer, self.workers)


class Fold(NamedTuple):
    change: Change  # the documents without the fold
    exam: Exam
    words: int  # of the exam's documents


class Trial(NamedTuple):
    syllabus: Syllabus
    cascades: list[Cascade]  # one for each fold
    results: Results


class HeldOut:
    def __init__(self, syllabus: Syllabus, bench: Bench, wanted: int = _WANTED) -> None:
        self._syllabus, self._bench, self._wanted = syllabus, bench, wanted

    @cached_property
    def folds(self) -> list[Fold]:
        syllabus, corpus, workers = self._syllabus, self._syllabus.corpus, self._bench.workers
        weighting = syllabus.vocabulary.weighting
        if corpus.validation:
            shelf = corpus.shelf.holding(corpus.validation)
            sample = Exam.sample(int(take_census(shelf, workers)[:, DOCUMENTS].sum()))
            exam = Exam(shelf, sample, syllabus.taxonomy, weighting, syllabus.several_labels)
            return [Fold(Change(corpus.census, Choice()), exam, shelf.size * sample.fresh_high // KEYS)]
        weighting, folds = weighting.without_singletons(corpus.documents - corpus.changed), []
        for low, high in fold_ranges(corpus, self._wanted):
            rest = corpus.census - take_census(corpus.shelf, workers, Choice.only(low, high))
            if 0 < rest[:, DOCUMENTS].sum() < corpus.documents:
                exam = Exam(corpus.shelf, Choice.only(low, high), syllabus.taxonomy, weighting, syllabus.several_labels)
                folds.append(Fold(Change(rest, Choice(low, high)), exam, int((corpus.census - rest)[:, SIZE].sum())))
        return folds

    def trial(
        self, syllabus: Syllabus, base: Sequence[Cascade] = (), beam: int = SearchOptions.beam, *, claims: bool = True
    ) -> Trial:
        """Train and measure in each fold, keeping the nodes of `base` that are still right."""
        trainer, cascades, results = self._bench.trainer(syllabus), [], []
        for at, (change, exam, _) in enumerate(self.folds):
            stored = base[at] if base else None
            cascades.append(trainer.train(fold_routing(syllabus, change.census), change, stored)[0])
            results.append(exam.sit(cascades[-1], self._bench.workers, beam, claims=claims))
        return Trial(syllabus, cascades, Results.joined(results))

    def complete(self, trial: Trial, stored: Cascade | None = None) -> tuple[Snapshot, Plan]:
        """The trial's model with the held-out documents learned; or `stored`, with its stale nodes learned afresh."""
        syllabus, census = trial.syllabus, trial.syllabus.corpus.census
        change = Change(census, Choice())
        if stored is None and self.folds:
            stored, without = trial.cascades[0], self.folds[0].change
            if census[:, SIZE].sum() > _SMALL_WORDS and census[:, RECORDS].sum() > without.census[:, RECORDS].sum():
                low, high = without.choice[:2]
                change = Change(
                    census, Choice(fresh_low=low, fresh_high=high, replay_low=high), census - without.census
                )
        name = "Learning the held-out documents" if change.fresh is not None else "Training"
        cascade, plan = self._bench.trainer(syllabus).train(syllabus.routing(), change, stored, name)
        claims = latest(trial.results.claims, MOST_DOCUMENTS)
        return Snapshot(
            syllabus, cascade, Calibration.fit(claims, not syllabus.several_labels), claims, trial.results.summary()
        ), plan


def fold_routing(syllabus: Syllabus, census: np.ndarray) -> Routing:
    """The tree for the documents of `census`, which lack a fold.

    A node that gains a child is learned afresh. So that the fold does not cost that, a large node has all its children
    from the start: one whose documents are all held out is a leaf that learns only to say no.
    """
    whole, present = syllabus.routing(), census[:, RECORDS] > 0
    sizes = whole.totals(syllabus.corpus.census[:, SIZE])
    if sizes[0] > _SMALL_WORDS and syllabus.settings.adjustable:
        awaited = (whole.totals(census[:, RECORDS]) == 0) & (sizes[whole.parents] > CHUNK_WORDS)
        present[whole.classes[whole.leaf_starts[awaited]]] = True
    return syllabus.routing(present)


def fold_ranges(corpus: Corpus, wanted: int = _WANTED) -> list[tuple[int, int]]:
    """One range of keys; or, while that is cheap, as many as it takes to hold out `wanted` documents."""
    documents, words = corpus.documents, int(corpus.census[:, SIZE].sum())
    if documents < _LEAST_DOCUMENTS or corpus.validation:
        return []
    # Twice the usual share, where the most folds of that would not give the documents wanted.
    share = min(SHARE * (2 if _MOST_FOLDS * SHARE * documents < 1.25 * wanted else 1), MOST_EXAMINED / documents)
    count = int(
        np.clip(min(np.ceil(wanted / (share * documents)), _WORDS_A_DOCUMENT * wanted // words), 1, _MOST_FOLDS)
    )
    return [(int(KEYS * share) * fold, int(KEYS * share) * (fold + 1)) for fold in range(count)]


def learn_afresh(syllabus: Syllabus, bench: Bench) -> Snapshot:
    held_out = HeldOut(syllabus, bench)
    return held_out.complete(held_out.trial(syllabus))[0]
