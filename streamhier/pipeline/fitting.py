"""From a revision to the next version of a model, for `train`, `update` and `prune`."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.checking.batches import refuse_unrelated_labels
from streamhier.corpus.records import RecordFilter, labels_in
from streamhier.learning.staleness import Change, Plan
from streamhier.options.training import LearningOptions, PruningOptions
from streamhier.pipeline.revision import Revision
from streamhier.prediction.calibration import MOST_DOCUMENTS, Calibration
from streamhier.prediction.promises import LEAST_DOCUMENTS
from streamhier.prediction.samples import Samples
from streamhier.pruning.regrouping import regrouped
from streamhier.results import BatchScore
from streamhier.runtime.workers import Workers
from streamhier.selection.adaptation import Adaptation, as_event
from streamhier.selection.calibrating import learn_afresh
from streamhier.selection.encoder_use import with_useful_encoder
from streamhier.selection.features import with_best_features
from streamhier.selection.holdout import are_only_mistakes, are_own_answers, evaluate
from streamhier.selection.settings import resurveyed
from streamhier.selection.tuning import tuned, with_centroids
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Fit, Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape
from streamhier.wording import percent

log = logging.getLogger("streamhier")
_MOST_UNKNOWN = 0.2  # A batch with more of its documents in new classes says little about calibration.
_LEAST_KEPT = 2500  # samples, which is about what a training has. With fewer, the cut-offs would jump.
_FAR_SHORT = 0.8  # of the right answers that the scores promise


def with_choices(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """A freshly surveyed spec, with its wide nodes grouped and all that the user left open chosen."""
    return with_useful_encoder(tuned(with_best_features(regrouped(spec, session), session), session), session)


def fitted(spec: TrainingSpec, pruning: PruningOptions | None, session: WriteSession) -> tuple[Fit, dict[str, Any]]:
    """All that follows a survey in a training. Also returns what the history is to say of a pruning."""
    if pruning is None:
        return learn_afresh(with_choices(spec, session), session), {}
    spec = replace(spec, shape=Shape(flat=pruning.name == "flat", fixed=True))
    adaptation = Adaptation(with_choices(spec, session), None, pruning, session)
    trial, report = adaptation.choose()
    return adaptation.complete(trial, report), {"pruning": as_event(report)}


def refitted(scored: Snapshot, session: WriteSession) -> Snapshot:
    """The settings stay. So do the second stage, and the scores as the batches have calibrated them; but reviews have
    too few fair rows to keep those true, so after one the model is measured afresh."""
    old = scored.spec
    spec = resurveyed(replace(old, shape=replace(old.shape, groups=old.shape.groups[:0])), old.options, session)
    vocabulary = replace(spec.vocabulary, dense_share=old.vocabulary.dense_share)
    spec = regrouped(replace(spec, settings=old.settings, tuning=old.tuning, vocabulary=vocabulary), session)
    spec = spec.with_corpus(changed_before=old.corpus.changed_before + old.corpus.changed)
    if old.corpus.reviewed:
        return _measured(learn_afresh(with_centroids(spec) if spec.tuning else spec, session), scored)
    tree_model = session.trainer(spec).train(spec.routing(), Change(spec.corpus.census, RecordFilter()))[0]
    return replace(scored, spec=spec, tree_model=tree_model)


def chosen_again(scored: Snapshot, learning: LearningOptions, session: WriteSession) -> Snapshot:
    """As a training on the same documents would make it, apart from what the user has fixed."""
    old = scored.spec
    shape = replace(old.shape, groups=old.shape.groups[:0]) if old.shape.fixed or not learning.tunes else Shape()
    spec = resurveyed(replace(old, shape=shape), learning, session)
    if not learning.tunes and replace(learning, seed=old.options.seed, epochs=old.options.epochs) == old.options:
        spec = spec.with_settings(
            C=old.settings.C, centroid_length=old.settings.centroid_length
        )  # `prune` may have chosen them.
    return _measured(fitted(spec, None, session)[0], scored)


def _measured(fit: Fit, scored: Snapshot) -> Snapshot:
    """With the earlier samples, where the folds gave fewer and too few."""
    after = Snapshot.of(fit, scored.inputs, scored.history)
    if after.calibration.documents < min(LEAST_DOCUMENTS, scored.calibration.documents):
        return replace(after, calibration=scored.calibration, stored_samples=scored.samples)
    return after


def adjusted(
    before: Snapshot, revision: Revision, session: WriteSession, *, force: bool, dry_run: bool
) -> tuple[Snapshot, BatchScore, Plan]:
    """The batch is scored while the stale nodes are learned."""
    spec, change = regrouped(revision.spec, session), revision.change
    assert change is not None
    routing, trainer, tree_model = spec.routing(), session.trainer(spec), before.tree_model
    if dry_run:
        plan, (after, figures) = (
            trainer.plan(routing, change, tree_model),
            scored(before, revision, force, session.workers),
        )
    else:
        (tree_model, plan), (after, figures) = session.workers.both(
            lambda workers: replace(trainer, workers=workers).train(routing, change, before.tree_model, "Updating"),
            lambda workers: scored(before, revision, force, workers),
        )
    spec = spec.with_corpus(origins=after.spec.corpus.origins)
    return replace(after, spec=spec, tree_model=tree_model), figures, plan


def scored(before: Snapshot, revision: Revision, force: bool, workers: Workers) -> tuple[Snapshot, BatchScore]:
    """How the model does on the batch before learning it: the user's view of drift, and fresh calibration data.

    The snapshot has the revision's documents, and still the old weights.
    """
    unseen, spec, calibration = revision.unseen, revision.spec, before.calibration
    after, origins = replace(before, spec=spec, inputs=revision.inputs), spec.corpus.origins
    if unseen is None:
        return after, {}
    unseen = replace(unseen, learned=labels_in(before.spec.corpus.census), head=spec.recipe.head())
    ranker = unseen.ranker(before.tree_model, before.second_stage, workers)
    results = evaluate([(unseen, ranker)], workers)
    if not len(results.right):
        return after, {"accuracy_before": None}
    if results.right.mean() < _FAR_SHORT * calibration.scores(results.samples).mean() and not force:
        refuse_unrelated_labels(unseen, before, workers)
    unfair = replace(origins, unfair_batches=(*origins.unfair_batches, spec.corpus.batches))
    if are_own_answers(results, calibration, from_our_file=revision.own_answers):
        log.warning(
            "%s of this batch's labels are the model's own answers, too many for labels that were checked. They are "
            "learned, but do not count as a test. If they were not checked, `rollback` and send only those that were",
            percent(results.accuracy),
        )
        return replace(after, spec=spec.with_corpus(origins=unfair)), {"accuracy_before": None}
    if origins is not before.spec.corpus.origins:
        results = evaluate([(replace(unseen, origins=origins), ranker)], workers)
        if not len(results.right):
            return after, {"accuracy_before": None}
    unknown = float(np.mean(~np.isin(results.classes, before.tree_model.routing.classes)))
    figures = BatchScore(scored=len(results.right), accuracy_before=results.accuracy, in_new_classes=unknown)
    if unknown > _MOST_UNKNOWN:
        return after, figures
    if (
        calibration.calibrated
        and not results.samples.documents["drawn"].any()
        and are_only_mistakes(results, calibration)
    ):
        log.info("The model had next to all of this batch wrong, so it is taken for corrections, and not as a test")
        return replace(after, spec=spec.with_corpus(origins=unfair)), figures
    most = int(np.clip(spec.corpus.documents // 5, _LEAST_KEPT, MOST_DOCUMENTS))
    samples = Samples.joined([before.samples, results.samples]).latest(most)
    calibration = Calibration.fit(samples, not spec.several_labels, spec.corpus.labels_a_document)
    return replace(after, calibration=calibration, stored_samples=samples), figures
