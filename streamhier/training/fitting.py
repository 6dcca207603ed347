"""The one way to fit: learn the stale nodes, and meanwhile measure weights on documents that they have not learned.

For an update those are the old weights and the batch. Otherwise they are the weights of a fold and its held-out
documents, which are then learned too.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import TypeVar

from streamhier.classifier.learning.staleness import Change, Plan
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.identities import Selection
from streamhier.corpus.records import LATE, RECORDS, RecordFilter
from streamhier.model.scores.calibration import MOST_SAMPLES
from streamhier.model.scores.promises import LEAST_SAMPLES
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.allowance import MORE_VISITS, MORE_VISITS_IF_LARGE, PROBES, with_allowance
from streamhier.training.selection.folds import Fold
from streamhier.training.selection.holdout import Holdout, evaluate
from streamhier.training.selection.naming import with_naming
from streamhier.training.selection.opinions import is_worth_trying, opinion_of_all, with_opinions
from streamhier.training.selection.trials import Trial, judge_trials, learn_trials

Measured = TypeVar("Measured")


def fit(
    spec: TrainingSpec,
    change: Change,
    stored: TreeModel | None,
    session: WriteSession,
    name: str,
    measure: Callable[[Workers], Measured],
) -> tuple[TreeModel, Plan, Measured]:
    """`stored` has learned all but the change, with the same settings and idf. `name` is shown with the progress."""

    def learn(workers: Workers) -> tuple[TreeModel, Plan]:
        return replace(session.trainer(spec), workers=workers).train(spec.routing(), change, stored, name)

    learned, measured = session.workers.both(learn, measure)
    return *learned, measured


def fit_on_folds(
    before: Snapshot, trial: Trial, session: WriteSession, stored: TreeModel | None = None
) -> tuple[Snapshot, Plan]:
    """`stored`, if given, has learned all the documents with these settings, and just its stale nodes are learned."""
    trial = _learned(trial, session)
    spec, is_staged = trial.spec, trial.spec.settings.centroid_length > 0 or _has_opinion(trial)
    if is_staged:  # What is to be learned depends on the second stage. Otherwise that is fitted meanwhile.
        trial = with_fitted_stage(trial, session.workers)
        spec = spec if trial.second_stage.centroid else spec.with_settings(centroid_length=0.0)
    learning, change, name = spec, Change(spec.corpus.census, RecordFilter()), "Training"
    if stored is None and trial.folds:
        stored, fold = trial.tree_models[0], trial.folds[0]
        lacks_some = spec.corpus.census[:, RECORDS].sum() > fold.change.census[:, RECORDS].sum()
        if lacks_some and not (spec.is_cheap(session.workers.sizes) or spec.corpus.sources):
            learning = spec.with_corpus(shard_set=fold.withheld.late_in(spec.corpus.shard_set))
            change, name = _held_out_as_fresh(spec, fold), "Learning the held-out documents"
    if stored and not spec.settings.centroid_length:
        stored = stored.without_centroids()

    def measure(workers: Workers) -> Snapshot:
        after = replace(before, spec=spec, opinion=None)
        if trial.second_stage.opinion:
            after = replace(after, opinion=opinion_of_all(spec, session.on(workers)))
        return _measure(after, trial if is_staged else with_fitted_stage(trial, workers), workers)

    tree_model, plan, after = fit(learning, change, stored, session, name, measure)
    return replace(after, tree_model=tree_model), plan


def _learned(trial: Trial, session: WriteSession) -> Trial:
    """In its folds, as far as it is not yet; and with their second opinions, where those are worth trying."""
    if not is_worth_trying(trial.spec, session.workers):
        return learn_trials([trial], session, "Training")[0]
    folds, learned = session.workers.both(
        lambda on: with_opinions(trial.spec, trial.folds, session.on(on)),
        lambda on: learn_trials([trial], session.on(on), "Training")[0],
    )
    return replace(learned, folds=folds)


def _has_opinion(trial: Trial) -> bool:
    return any(fold.holdout.opinion for fold in trial.folds)


def with_fitted_stage(trial: Trial, workers: Workers) -> Trial:
    """With the second stage fitted on its folds, which it has learned."""
    folds = trial.folds if trial.spec.settings.second_stage else []
    (judged,) = judge_trials([replace(trial, folds=folds, tree_models=trial.tree_models[: len(folds)])], workers)
    return with_naming(replace(trial, second_stage=judged.second_stage), workers)


def _held_out_as_fresh(spec: TrainingSpec, fold: Fold) -> Change:
    """The change by which the fold's weights take in the documents that it held out."""
    census, (low, high, *_) = spec.corpus.census, fold.change.record_filter
    fresh = RecordFilter(fresh_low=low, fresh_high=high, fresh_batch=LATE if fold.withheld else -1, replay_low=high)
    return Change(census, fresh, census - fold.change.census, adjust_only=True)


def _measure(before: Snapshot, trial: Trial, workers: Workers) -> Snapshot:
    """With the trial's second stage, and the scores and the estimate that its held-out documents give."""
    (stage, rankers), corpus = _rankers(trial, workers), trial.spec.corpus
    results = evaluate(rankers, workers)
    after = replace(
        before.calibrated_on(results.samples.latest(MOST_SAMPLES)),
        second_stage=stage,
        naming=trial.naming,
        # Where each class has one text, however often, holding that out takes the class away and measures nothing.
        held_out=results.summary() if results.right.any() or corpus.validation else None,
    )
    if corpus.batches not in corpus.origins.unfair_batches:  # The folds have measured the last batch too.
        after = replace(after, contradicted_by=None)
    has_fewer = after.calibration.documents < min(LEAST_SAMPLES, before.calibration.documents)
    if has_fewer and not after.calibration.calibrated:
        return replace(after, calibration=before.calibration, stored_samples=before.samples)
    return after


def _rankers(trial: Trial, workers: Workers) -> tuple[SecondStage, list[tuple[Holdout, Ranker]]]:
    """The second stage with its allowance; and for each fold, the documents that can measure it, and its ranker."""
    spec, stage, rankers = trial.spec, trial.second_stage, list[tuple[Holdout, Ranker]]()
    for (_, holdout, *_), tree_model, naming in zip_longest(trial.folds, trial.tree_models, trial.fold_namings):
        searcher = holdout.searcher(tree_model, workers, len(trial.folds))
        if not rankers and stage.shapes_search and (part := next(holdout.parts(), None)):
            probes = part.subset(slice(PROBES)).weighed(holdout.weighting)
            more = MORE_VISITS_IF_LARGE if spec.corpus.documents >= workers.sizes.large_corpus else MORE_VISITS
            stage = with_allowance(stage, searcher, probes, more)
        if spec.corpus.has_quotas and not spec.corpus.validation:  # Only the rows that reviews have drawn can measure.
            holdout = replace(holdout, record_filter=RecordFilter.only(), members=Selection())
        rankers.append((holdout, holdout.ranker(searcher, stage).naming_by(naming)))
    return stage, rankers
