"""Held-out documents: train without them, measure on them, and then learn them as an update.

They are ranges of keys, so duplicates fall together, and the same ones can be held out again later. The user's own
validation documents, if there are any, take their place and are never learned.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, SIZE, RecordFilter
from streamhier.corpus.stored import USUAL_HELD_OUT
from streamhier.learning.memory import CHUNK_INTS
from streamhier.learning.staleness import Change, Plan
from streamhier.learning.tree_model import TreeModel
from streamhier.options import SearchOptions
from streamhier.prediction.calibration import MOST_DOCUMENTS, Calibration, latest
from streamhier.selection.holdout import Holdout, Results
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Fit
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing

_SMALL_INTS = 4_000_000  # Training on a corpus this small takes about a second, so it is simply done again.


class Fold(NamedTuple):
    change: Change  # the documents without the fold
    holdout: Holdout
    size: int  # of the held-out records


class Trial(NamedTuple):
    spec: TrainingSpec
    tree_models: list[TreeModel]  # one for each fold
    results: Results


class CrossValidation:
    def __init__(self, spec: TrainingSpec, session: WriteSession, wanted: int = USUAL_HELD_OUT) -> None:
        self._syllabus, self._session, self._wanted = spec, session, wanted

    @cached_property
    def folds(self) -> list[Fold]:
        spec, corpus, workers = self._syllabus, self._syllabus.corpus, self._session.workers
        weighting = spec.vocabulary.weighting
        if corpus.validation:
            shard_set = corpus.shard_set.holding(corpus.validation)
            sample = Holdout.sample(int(take_census(shard_set, workers)[:, DOCUMENTS].sum()))
            holdout = Holdout(shard_set, sample, spec.taxonomy, weighting, spec.several_labels)
            return [Fold(Change(corpus.census, RecordFilter()), holdout, shard_set.size * sample.fresh_high // KEYS)]
        weighting, folds = weighting.without_singletons(corpus.documents - corpus.changed), []
        for low, high in corpus.fold_ranges(self._wanted):
            rest = corpus.census - take_census(corpus.shard_set, workers, RecordFilter.only(low, high))
            if 0 < rest[:, DOCUMENTS].sum() < corpus.documents:
                holdout = Holdout(
                    corpus.shard_set, RecordFilter.only(low, high), spec.taxonomy, weighting, spec.several_labels
                )
                folds.append(
                    Fold(Change(rest, RecordFilter(low, high)), holdout, int((corpus.census - rest)[:, SIZE].sum()))
                )
        return folds

    def trial(
        self,
        spec: TrainingSpec,
        base: Sequence[TreeModel] = (),
        beam: int = SearchOptions.beam,
        *,
        samples: bool = True,
    ) -> Trial:
        """Train and measure in each fold, keeping the nodes of `base` that are still right."""
        trainer, tree_models, results = self._session.trainer(spec), [], []
        for at, (change, holdout, _) in enumerate(self.folds):
            stored = base[at] if base else None
            tree_models.append(trainer.train(fold_routing(spec, change.census), change, stored)[0])
            results.append(holdout.evaluate(tree_models[-1], self._session.workers, beam, samples=samples))
        return Trial(spec, tree_models, Results.joined(results))

    def complete(self, trial: Trial, stored: TreeModel | None = None) -> tuple[Fit, Plan]:
        """The trial's model with the held-out documents learned; or `stored`, with its stale nodes learned afresh."""
        spec, census = trial.spec, trial.spec.corpus.census
        change = Change(census, RecordFilter())
        if stored is None and self.folds:
            stored, without = trial.tree_models[0], self.folds[0].change
            if census[:, SIZE].sum() > _SMALL_INTS and census[:, RECORDS].sum() > without.census[:, RECORDS].sum():
                low, high = without.record_filter[:2]
                change = Change(
                    census, RecordFilter(fresh_low=low, fresh_high=high, replay_low=high), census - without.census
                )
        name = "Learning the held-out documents" if change.fresh is not None else "Training"
        tree_model, plan = self._session.trainer(spec).train(spec.routing(), change, stored, name)
        samples = latest(trial.results.samples, MOST_DOCUMENTS)
        calibration = Calibration.fit(samples, not spec.several_labels)
        held_out = trial.results.summary()
        return Fit(
            spec=spec, tree_model=tree_model, calibration=calibration, stored_samples=samples, held_out=held_out
        ), plan


def fold_routing(spec: TrainingSpec, census: np.ndarray) -> Routing:
    """The tree for the documents of `census`, which lack a fold.

    A node that gains a child is learned afresh. So that the fold does not cost that, a large node has all its children
    from the start: one whose documents are all held out is a leaf that learns only to say no.
    """
    whole, present = spec.routing(), census[:, RECORDS] > 0
    sizes = whole.totals(spec.corpus.census[:, SIZE])
    if sizes[0] > _SMALL_INTS and spec.settings.adjustable:
        awaited = (whole.totals(census[:, RECORDS]) == 0) & (sizes[whole.parents] > CHUNK_INTS)
        present[whole.classes[whole.leaf_starts[awaited]]] = True
    return spec.routing(present)


def learn_afresh(spec: TrainingSpec, session: WriteSession) -> Fit:
    validation = CrossValidation(spec, session)
    return validation.complete(validation.trial(spec))[0]
