"""From a spec to a calibrated model: learn all but the held-out documents, measure on those, then learn them too."""

from bisect import bisect_left
from dataclasses import replace

from streamhier.corpus.identities import Selection
from streamhier.corpus.records import KEYS, LATE, RECORDS, RecordFilter
from streamhier.corpus.stored import MOST_HELD_OUT, USUAL_HELD_OUT
from streamhier.features.weighting import Weighted
from streamhier.learning.staleness import Change, Plan
from streamhier.learning.tree_model import TreeModel
from streamhier.options.labelling import SearchOptions
from streamhier.prediction.calibration import MOST_DOCUMENTS, Calibration
from streamhier.prediction.candidates import Ranker
from streamhier.prediction.search import Searcher
from streamhier.prediction.second_stage import CANDIDATES, SecondStage
from streamhier.runtime.workers import Workers
from streamhier.selection.folds import Fold, Folds, folds_of
from streamhier.selection.holdout import Holdout, Results, evaluate
from streamhier.selection.trials import Trial, judged, learned
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Fit
from streamhier.state.spec import TrainingSpec

LARGE_CORPUS = 100_000  # documents; from here on, the speed of labelling comes before a last fraction of accuracy
_STAGE_DOCUMENTS = 2000  # The second stage has five weights, and more documents would hardly move them.
_MORE_VISITS, _MORE_VISITS_IF_LARGE = 1.3, 1.2  # The search is at most three quarters of labelling.
_OPTIMISMS = (2.0, 1.0, 0.5, 0.0)  # in standard deviations of the bonus for size
_PESSIMISMS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)  # in the weight of the last step
_PROBES = 300


def usual_folds(spec: TrainingSpec, workers: Workers, wanted: int = USUAL_HELD_OUT) -> Folds:
    """Calibration uses no more than its MOST_DOCUMENTS. A choice between trees wants all that it can get."""
    most = MOST_HELD_OUT if wanted > MOST_DOCUMENTS else MOST_DOCUMENTS
    return folds_of(spec, spec.corpus.fold_ranges(wanted, most), workers)


def learn_afresh(spec: TrainingSpec, session: WriteSession) -> Fit:
    return fit(Trial(spec, usual_folds(spec, session.workers)), session)[0]


def with_second_stage(trial: Trial, session: WriteSession) -> Trial:
    """Learned in its folds, as far as it is not yet, and with the second stage fitted there."""
    (trial,), workers = learned([trial], session, "Training"), session.workers
    folds = (
        [_thinned(fold, trial.spec.corpus.documents) for fold in trial.folds]
        if trial.spec.settings.second_stage
        else []
    )
    (fitted,) = judged([replace(trial, folds=folds, tree_models=trial.tree_models[: len(folds)])], workers)
    return replace(trial, second_stage=fitted.second_stage)


def fit(trial: Trial, session: WriteSession, stored: TreeModel | None = None) -> tuple[Fit, Plan]:
    """`stored`, if given, has learned all the documents with these settings, and just its stale nodes are learned."""
    trial = with_second_stage(trial, session)
    spec, census = trial.spec, trial.spec.corpus.census
    change, shard_set = Change(census, RecordFilter()), spec.corpus.shard_set
    if stored is None and trial.folds:
        stored, (without, _, withheld) = trial.tree_models[0], trial.folds[0]
        if spec.corpus.size > spec.small_size and census[:, RECORDS].sum() > without.census[:, RECORDS].sum():
            low, high = without.record_filter[:2]
            fresh = RecordFilter(fresh_low=low, fresh_high=high, fresh_batch=LATE if withheld else -1, replay_low=high)
            change, shard_set = (
                Change(census, fresh, census - without.census, hurried=True),
                withheld.late_in(shard_set),
            )
    name = "Learning the held-out documents" if change.fresh is not None else "Training"
    if not trial.second_stage.centroid:
        spec, stored = spec.with_settings(centroid_length=0.0), stored and stored.without_centroids()
    trainer = replace(session.trainer(spec), shard_set=shard_set)
    trained, measured = session.workers.both(
        lambda workers: replace(trainer, workers=workers).train(spec.routing(), change, stored, name),
        lambda workers: _calibrated(trial, workers),
    )
    (tree_model, plan), (stage, results, calibration) = trained, measured
    return Fit(
        spec=spec,
        tree_model=tree_model,
        second_stage=stage,
        calibration=calibration,
        stored_samples=results.samples,
        # Where each class has one text, however often, holding that out takes the class away and measures nothing.
        held_out=results.summary() if results.right.any() or spec.corpus.validation else None,
    ), plan


def _thinned(fold: Fold, documents: int) -> Fold:
    """With just enough held-out documents for the second stage, where searching them all would add much to the time."""
    keys = fold.holdout.record_filter
    if documents >= LARGE_CORPUS or not fold.change.record_filter.skip_high or len(fold.holdout.uncounted):
        return fold
    high = min(keys.fresh_high, keys.fresh_low + KEYS * _STAGE_DOCUMENTS // documents)
    return fold._replace(holdout=replace(fold.holdout, record_filter=keys._replace(fresh_high=high)))


def _calibrated(trial: Trial, workers: Workers) -> tuple[SecondStage, Results, Calibration]:
    spec, stage, rankers = trial.spec, trial.second_stage, list[tuple[Holdout, Ranker]]()
    for (_, holdout, _), tree_model in zip(trial.folds, trial.tree_models, strict=True):
        searcher = holdout.searcher(tree_model, workers, len(trial.folds))
        if not rankers and stage.shapes_search and (part := next(holdout.parts(), None)):
            probes = part.subset(slice(_PROBES)).weighed(holdout.weighting)
            more = _MORE_VISITS_IF_LARGE if spec.corpus.documents >= LARGE_CORPUS else _MORE_VISITS
            stage = _with_optimism(stage, searcher, probes, more)
        rankers.append((holdout, Ranker(searcher, stage, several_labels=spec.several_labels, head=holdout.head)))
    if spec.corpus.has_quotas and not spec.corpus.validation:  # Only the rows that reviews have drawn can measure.
        rankers = [
            (replace(one, record_filter=RecordFilter.only(), members=Selection()), ranker) for one, ranker in rankers
        ]
    results = evaluate(rankers, workers)
    results = results._replace(samples=results.samples.latest(MOST_DOCUMENTS))
    return stage, results, Calibration.fit(results.samples, not spec.several_labels, spec.corpus.labels_a_document)


def _with_optimism(stage: SecondStage, searcher: Searcher, probes: Weighted, more: float) -> SecondStage:
    """The search is made as thorough as it can be, for `more` times the visits that it makes with no second stage."""
    leaves = CANDIDATES if stage.centroid or stage.head else 1

    def visits(probed: SecondStage) -> int:
        return int(Ranker(searcher, probed).candidates(probes, SearchOptions.beam, leaves).visits.sum())

    most = visits(SecondStage()) * more
    spread = float(stage.size_bonuses(searcher.tree_model.statistics["records"][searcher.routing.widths == 0]).std())
    tried = [spread * factor for factor in _OPTIMISMS] + [-stage.last_step * factor for factor in _PESSIMISMS]
    steps = list(dict.fromkeys(float(f"{optimism:.3g}") for optimism in tried))
    first = bisect_left(
        steps[:-1], True, key=lambda step: visits(replace(stage, centroid=0.0, head=0.0, optimism=step)) <= most
    )
    return replace(stage, optimism=steps[first])
