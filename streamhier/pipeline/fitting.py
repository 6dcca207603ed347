"""From a revision to the next version of a model, for `train`, `update` and `prune`."""

from dataclasses import replace
from typing import Any

from streamhier.corpus.records import RecordFilter
from streamhier.learning.staleness import Change, Plan
from streamhier.options.training import LearningOptions, PruningOptions
from streamhier.pipeline.revision import Revision
from streamhier.pipeline.scoring import scored
from streamhier.prediction.promises import LEAST_DOCUMENTS
from streamhier.pruning.regrouping import regrouped
from streamhier.results import BatchScore
from streamhier.selection.adaptation import Adaptation, as_event
from streamhier.selection.calibrating import learn_afresh
from streamhier.selection.encoder_use import with_useful_encoder
from streamhier.selection.features import with_best_features
from streamhier.selection.settings import resurveyed
from streamhier.selection.tuning import tuned, with_centroids
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Fit, Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape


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


def refitted(before: Snapshot, session: WriteSession) -> Snapshot:
    """The settings stay. So do the second stage, and the scores as the batches have calibrated them; but reviews have
    too few fair rows to keep those true, so after one the model is measured afresh."""
    old = before.spec
    spec = resurveyed(replace(old, shape=replace(old.shape, groups=old.shape.groups[:0])), old.options, session)
    vocabulary = replace(spec.vocabulary, dense_share=old.vocabulary.dense_share)
    spec = regrouped(replace(spec, settings=old.settings, tuning=old.tuning, vocabulary=vocabulary), session)
    spec = spec.with_corpus(changed_before=old.corpus.changed_before + old.corpus.changed)
    if old.corpus.reviewed:
        return succeeding(learn_afresh(with_centroids(spec) if spec.tuning else spec, session), before)
    tree_model = session.trainer(spec).train(spec.routing(), Change(spec.corpus.census, RecordFilter()))[0]
    return replace(before, spec=spec, tree_model=tree_model)


def chosen_again(before: Snapshot, learning: LearningOptions, session: WriteSession) -> Snapshot:
    """As a training on the same documents would make it, apart from what the user has fixed."""
    old = before.spec
    shape = replace(old.shape, groups=old.shape.groups[:0]) if old.shape.fixed or not learning.tunes else Shape()
    spec = resurveyed(replace(old, shape=shape), learning, session)
    if not learning.tunes and replace(learning, seed=old.options.seed, epochs=old.options.epochs) == old.options:
        spec = spec.with_settings(
            C=old.settings.C, centroid_length=old.settings.centroid_length
        )  # `prune` may have chosen them.
    return succeeding(fitted(spec, None, session)[0], before)


def succeeding(fit: Fit, before: Snapshot) -> Snapshot:
    """With the earlier samples, where the folds gave fewer and too few."""
    after, corpus = Snapshot.of(fit, before.inputs, before.history), fit.spec.corpus
    if corpus.batches in corpus.origins.unfair_batches:  # The folds have not measured the last batch.
        after = replace(after, contradicted_by=before.contradicted_by)
    is_thin = after.calibration.documents < min(LEAST_DOCUMENTS, before.calibration.documents)
    if is_thin and not after.calibration.calibrated:
        return replace(after, calibration=before.calibration, stored_samples=before.samples)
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
