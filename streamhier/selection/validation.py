"""Held-out documents: train without them, measure on them, and then learn them as an update.

They are ranges of keys, so duplicates fall together, and the same ones can be held out again later. The user's own
validation documents, if there are any, take their place and are never learned.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, SIZE, TITLES, RecordFilter
from streamhier.corpus.stored import MOST_HELD_OUT, USUAL_HELD_OUT
from streamhier.features.weighting import Weighting
from streamhier.learning.memory import CHUNK_INTS
from streamhier.learning.staleness import Change, Plan
from streamhier.learning.tree_model import TreeModel
from streamhier.options import SearchOptions
from streamhier.prediction.calibration import MOST_DOCUMENTS, Calibration, latest
from streamhier.prediction.candidates import Ranker
from streamhier.prediction.second_stage import SecondStage
from streamhier.selection.holdout import Holdout, Results
from streamhier.selection.second_stage import Shortlist, fit_second_stage
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Fit
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing
from streamhier.workers import Workers

LARGE_CORPUS = 100_000  # documents; from here on, the speed of labelling comes before a last fraction of accuracy
_MORE_VISITS, _MORE_VISITS_IF_LARGE = 1.3, 1.2  # The search is at most three quarters of labelling.
_OPTIMISMS = (2.0, 1.0, 0.5, 0.0)  # in standard deviations of the bonus for size
_PESSIMISMS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)  # in the weight of the last step
_PROBES = 300
USUAL_CENTROID_WEIGHT = 10.0  # Fits on corpora with few documents a class give 7 to 16.
_SMALL_INTS = 4_000_000


class Fold(NamedTuple):
    change: Change  # the documents without the fold
    holdout: Holdout
    size: int  # of the held-out records


class Trial(NamedTuple):
    spec: TrainingSpec
    tree_models: list[TreeModel]  # one for each fold
    second_stage: SecondStage
    results: Results

    @property
    def reranking(self) -> float:
        return self.spec.settings.reranking * self.second_stage.centroid


class CrossValidation:
    def __init__(self, spec: TrainingSpec, session: WriteSession, wanted: int = USUAL_HELD_OUT) -> None:
        self._spec, self._session, self._wanted = spec, session, wanted

    @cached_property
    def folds(self) -> list[Fold]:
        spec, corpus, workers = self._spec, self._spec.corpus, self._session.workers
        if corpus.validation:
            return [Fold(Change(corpus.census, RecordFilter()), *validation_holdout(spec, workers))]
        weighting, folds = held_out_weighting(spec), []
        # Calibration uses no more than its MOST_DOCUMENTS. A choice between trees wants all that it can get.
        for low, high in corpus.fold_ranges(
            self._wanted, MOST_HELD_OUT if self._wanted > MOST_DOCUMENTS else MOST_DOCUMENTS
        ):
            only = RecordFilter.only(low, high)
            held = take_census(corpus.shard_set, workers, only)
            if 0 < held[:, DOCUMENTS].sum() < corpus.documents:
                holdout = Holdout(corpus.shard_set, only, spec.taxonomy, weighting, spec.several_labels)
                change = Change(corpus.census - held, RecordFilter(low, high))
                folds.append(Fold(change, holdout, int(held[:, SIZE].sum())))
        return folds

    def trial(
        self,
        spec: TrainingSpec,
        base: Sequence[TreeModel] = (),
        beam: int = SearchOptions.beam,
        *,
        samples: bool = True,
    ) -> Trial:
        """Train and measure in each fold, keeping the nodes of `base` that are still right.

        samples: take those for calibration too, as a trial that is to be completed must.
        """
        trainer, workers = self._session.trainer(spec), self._session.workers
        trained = [
            (holdout, trainer.train(fold_routing(spec, change.census), change, base[at] if base else None)[0])
            for at, (change, holdout, _) in enumerate(self.folds)
        ]
        tree_models, stage = [tree_model for _, tree_model in trained], unfitted_second_stage(spec)
        if spec.settings.second_stage and beam > 1 and trained:
            found = [holdout.shortlist(model, workers, beam, last_steps=True)[0] for holdout, model in trained]
            shortlist = Shortlist.joined([part for parts in found for part in parts])
            stage = fit_second_stage(shortlist, stage)
            if not samples:
                right = shortlist.reciprocal_ranks(stage) == 1
                return Trial(spec, tree_models, stage, Results.joined([])._replace(right=right))
            stage = _with_optimism(stage, *trained[0], spec.corpus.documents, workers)
        results = [holdout.evaluate(model, stage, workers, beam, samples=samples) for holdout, model in trained]
        return Trial(spec, tree_models, stage, Results.joined(results))

    def complete(self, trial: Trial, stored: TreeModel | None = None) -> tuple[Fit, Plan]:
        """The trial's model with the held-out documents learned; or `stored`, with its stale nodes learned afresh."""
        spec, census = trial.spec, trial.spec.corpus.census
        change = Change(census, RecordFilter())
        if stored is None and self.folds:
            stored, without = trial.tree_models[0], self.folds[0].change
            if not _is_learned_twice(spec) and census[:, RECORDS].sum() > without.census[:, RECORDS].sum():
                low, high = without.record_filter[:2]
                change = Change(
                    census, RecordFilter(fresh_low=low, fresh_high=high, replay_low=high), census - without.census
                )
        name = "Learning the held-out documents" if change.fresh is not None else "Training"
        if not trial.second_stage.centroid:
            spec, stored = spec.with_settings(reranking=0.0), stored and stored.without_centroids()
        tree_model, plan = self._session.trainer(spec).train(spec.routing(), change, stored, name)
        samples = latest(trial.results.samples, MOST_DOCUMENTS)
        fit = Fit(
            spec=spec,
            tree_model=tree_model,
            second_stage=trial.second_stage,
            calibration=Calibration.fit(samples, not spec.several_labels, spec.corpus.labels_a_document),
            stored_samples=samples,
            held_out=trial.results.summary(),
        )
        return fit, plan


def validation_holdout(spec: TrainingSpec, workers: Workers, most: int = MOST_HELD_OUT) -> tuple[Holdout, int]:
    """A sample of the user's own validation documents, and its size."""
    shard_set = spec.corpus.shard_set.holding(spec.corpus.validation)
    sample = Holdout.sample(int(take_census(shard_set, workers)[:, DOCUMENTS].sum()), most)
    holdout = Holdout(shard_set, sample, spec.taxonomy, spec.vocabulary.weighting, spec.several_labels)
    return holdout, shard_set.size * sample.fresh_high // KEYS


def held_out_weighting(spec: TrainingSpec) -> Weighting:
    titles = int(spec.corpus.census[:, TITLES].sum())
    return spec.vocabulary.weighting.without_singletons(max(spec.corpus.documents - spec.corpus.changed, titles))


def unfitted_second_stage(spec: TrainingSpec) -> SecondStage:
    """Where no stage is to be fitted, centroids are kept at the weight that they are to have."""
    weight = USUAL_CENTROID_WEIGHT if spec.settings.second_stage else 1.0
    return SecondStage(centroid=weight * bool(spec.settings.reranking))


def _with_optimism(
    stage: SecondStage, holdout: Holdout, tree_model: TreeModel, documents: int, workers: Workers
) -> SecondStage:
    """The search is made as thorough as it can be for a few more visits than it would make without a second stage."""
    if not stage.shapes_search:
        return stage
    searcher = holdout.searcher(tree_model, workers)
    vectors = next(holdout.parts()).subset(slice(_PROBES)).weighed(holdout.weighting)

    def visits(probed: SecondStage) -> int:
        return int(Ranker(searcher, probed).candidates(vectors, SearchOptions.beam, 1).visits.sum())

    most = visits(SecondStage()) * (_MORE_VISITS_IF_LARGE if documents >= LARGE_CORPUS else _MORE_VISITS)
    spread = float(stage.size_bonuses(tree_model.statistics["records"][tree_model.routing.widths == 0]).std())
    tried = [spread * factor for factor in _OPTIMISMS] + [-stage.last_step * factor for factor in _PESSIMISMS]
    steps = list(dict.fromkeys(float(f"{optimism:.3g}") for optimism in tried))
    fitting = (step for step in steps if visits(replace(stage, centroid=0.0, optimism=step)) <= most)
    return replace(stage, optimism=next(fitting, steps[-1]))


def _is_learned_twice(spec: TrainingSpec) -> bool:
    """A small corpus is learned afresh with its held-out documents. That gains a few tenths of a point over adding
    them as an update, and takes a second or two more."""
    return spec.corpus.size <= _SMALL_INTS * (3 if spec.settings.second_stage else 1)


def fold_routing(spec: TrainingSpec, census: np.ndarray) -> Routing:
    """The tree for the documents of `census`, which lack a fold.

    A node that gains a child is learned afresh. So that the fold does not cost that, a large node has all its children
    from the start: one whose documents are all held out is a leaf that learns only to say no.
    """
    whole, present = spec.routing(), census[:, RECORDS] > 0
    sizes = whole.totals(spec.corpus.census[:, SIZE])
    if not _is_learned_twice(spec) and spec.settings.adjustable:
        awaited = (whole.totals(census[:, RECORDS]) == 0) & (sizes[whole.parents] > CHUNK_INTS)
        present[whole.classes[whole.leaf_starts[awaited]]] = True
    return spec.routing(present)


def learn_afresh(spec: TrainingSpec, session: WriteSession) -> Fit:
    validation = CrossValidation(spec, session)
    return validation.complete(validation.trial(spec))[0]
