"""From a revision to the next version of a model: work out what is due, choose what is open, and fit.

`train`, `update` and `prune` all come this way. A training is the case in which everything is due.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

from streamhier.classifier.learning.staleness import Change, Plan
from streamhier.core.options.training import LearningOptions, PruningOptions
from streamhier.core.results.training import BatchScore, FineTuning, Pruning
from streamhier.core.wording import counted
from streamhier.corpus.identities import are_stored
from streamhier.corpus.records import RecordFilter
from streamhier.model.scores.weak_texts import WeakTexts
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape
from streamhier.training.batch_scoring import score_batch
from streamhier.training.fitting import fit, fit_on_folds
from streamhier.training.pruning.adaptation import Adaptation
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.request import Request
from streamhier.training.revising.revision import Revision
from streamhier.training.revising.rule_trials import with_rule_outcomes
from streamhier.training.selection.encoder_use import choose_encoder
from streamhier.training.selection.features import choose_features
from streamhier.training.selection.fine_tuning import fine_tune
from streamhier.training.selection.folds import usual_folds
from streamhier.training.selection.naming import counts_of_all
from streamhier.training.selection.opinions import opinion_of_all
from streamhier.training.selection.settings import survey_again
from streamhier.training.selection.trials import Trial
from streamhier.training.selection.tuning import choose_settings, with_centroids
from streamhier.training.weak.uses import choose_uses, pooled, with_own_labels


class Due(NamedTuple):
    """To `adjust` is to learn just the stale nodes. To `refit` is to refresh the idf and the groups, and learn every
    node. To `choose` is to choose the features, the settings and the tree as well."""

    work: Literal["nothing", "adjust", "refit", "choose"]
    reason: str | None = None  # for the last two


@dataclass(frozen=True)
class Outcome:
    after: Snapshot  # in a dry run, with the old weights
    score: BatchScore = field(default_factory=lambda: BatchScore())  # of the batch, before it was learned
    plan: Plan | None = None  # of an adjustment
    fine_tuning: FineTuning | None = None
    pruning: Pruning | None = None


def what_is_due(before: Snapshot, revision: Revision, request: Request) -> Due:
    spec, corpus, is_deferred = revision.spec, revision.spec.corpus, request.options.defer
    if reason := _reason_to_choose(before, spec, request):
        return Due("choose", reason)
    if is_deferred or not corpus.refit_due:
        return Due("adjust" if revision.change else "nothing")
    if corpus.has_new_weak:
        return Due("choose", "the use of new weak or unlabelled rows has to be chosen")
    if corpus.choice_due:
        count, since = corpus.changed + corpus.changed_before, "the settings were chosen"
    else:
        count, since = corpus.changed, "the last full fit"
    reason = f"{counted(count, 'document')} came, changed or went since {since}, and there are {corpus.documents:,}"
    if corpus.reviewed and not corpus.choice_due:
        reason = f"{counted(corpus.reviewed, 'row')} came from reviews since the model was last measured"
    was_too_small_to_choose = request.learning.tunes and not spec.tuning  # So choosing is also cheap.
    return Due("choose" if corpus.choice_due or was_too_small_to_choose else "refit", reason)


def next_version(before: Snapshot, revision: Revision, request: Request, session: WriteSession) -> Outcome:
    """It has yet to be committed."""
    work, options = what_is_due(before, revision, request).work, request.options
    if work == "nothing":
        return Outcome(before)
    if work == "adjust":
        outcome = _adjust(before, revision, request, session)
    else:
        scored, score = score_batch(before, revision, options.force, session.workers)
        if options.dry_run:
            outcome = Outcome(scored, score)
        elif work == "refit":
            outcome = Outcome(_refit(scored, session), score)
        else:
            outcome = replace(_choose_and_fit(scored, revision, request, session), score=score)
    if options.dry_run:
        return outcome
    after = _without_removed_keys(outcome.after) if revision.report["removed"] else outcome.after
    is_outdated = work == "refit" or revision.report["removed"] or "edition" in revision.report
    if after.opinion and after.opinion is before.opinion and is_outdated:
        after = replace(after, opinion=opinion_of_all(after.spec, session))
    if after.naming and after.naming is before.naming and is_outdated:
        after = replace(after, naming=after.naming._replace(counts=counts_of_all(after.spec, session.workers)))
    return replace(outcome, after=_finished(after))


def pruned_version(before: Snapshot, trial: Trial, report: Pruning, session: WriteSession) -> Snapshot:
    """With the tree that an `Adaptation` has chosen. The report is completed."""
    return _finished(_fit_pruned(before, trial, report, session, reuse=trial.spec.settings == before.spec.settings))


def make_choices(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """A freshly surveyed spec, with its wide nodes grouped and all that the user left open chosen."""
    spec = choose_features(regroup(spec, session), session)
    chosen = choose_settings(spec, session)
    if spec.corpus.sources:  # Noisy labels want another C, so it is chosen for them pooled, and again if they are not.
        chosen = choose_uses(chosen, session)
        if any(source.use != "pooled" for source in chosen.corpus.sources):
            again = survey_again(replace(chosen, shape=spec.shape), spec.options, session)
            chosen = choose_settings(replace(again, tuning=spec.tuning), session)
    return choose_encoder(chosen, session)


def _on_usual_folds(spec: TrainingSpec, session: WriteSession) -> Trial:
    return Trial(spec, with_own_labels(spec, usual_folds(spec, session.workers), session))


def _reason_to_choose(before: Snapshot, spec: TrainingSpec, request: Request) -> str | None:
    old, new = before.spec.recipe, spec.recipe
    if before.is_empty or request.options.refit or request.options.fine_tune:
        return "it was asked for"
    has_other_features = old.is_open != new.is_open or (not new.is_open and old.features != new.features)
    if request.learning != before.spec.options or has_other_features:
        return "the options have changed"
    if old.features != new.features:
        return "the first documents call for other features than the titles did"
    if spec.several_labels == before.spec.several_labels or request.options.defer:
        return None
    if spec.several_labels:
        return "some documents now have several labels, or none"
    return "some documents no longer have several labels"


def _adjust(before: Snapshot, revision: Revision, request: Request, session: WriteSession) -> Outcome:
    """The batch is scored while the stale nodes are learned."""
    spec, change, force = regroup(revision.spec, session), revision.change, request.options.force
    assert change is not None
    if request.options.dry_run:
        plan = session.trainer(spec).plan(spec.routing(), change, before.tree_model)
        tree_model, (scored, score) = before.tree_model, score_batch(before, revision, force, session.workers)
    else:
        tree_model, plan, (scored, score) = fit(
            spec, change, before.tree_model, session, "Updating", lambda on: score_batch(before, revision, force, on)
        )
    spec = spec.with_corpus(origins=scored.spec.corpus.origins)
    return Outcome(replace(scored, spec=spec, tree_model=tree_model), score, plan)


def _refit(before: Snapshot, session: WriteSession) -> Snapshot:
    """The settings stay. So do the second stage, and the scores as the batches have calibrated them; but reviews have
    too few fair rows to keep those true, so after one the model is measured afresh."""
    old = before.spec
    spec = survey_again(replace(old, shape=old.shape.ungrouped()), old.options, session)
    vocabulary = replace(spec.vocabulary, dense_share=old.vocabulary.dense_share)
    spec = regroup(replace(spec, settings=old.settings, tuning=old.tuning, vocabulary=vocabulary), session)
    spec = spec.with_corpus(changed_before=old.corpus.changed_before + old.corpus.changed)
    if not old.corpus.reviewed:
        tree_model, _, _ = fit(spec, Change(spec.corpus.census, RecordFilter()), None, session, "Training", _nothing)
        return replace(before, spec=spec, tree_model=tree_model)
    if spec.tuning:
        spec = with_centroids(spec, session.workers.sizes)
    return fit_on_folds(before, _on_usual_folds(spec, session), session)[0]


def _nothing(_: object) -> None:
    """What is measured in a refit."""


def _choose_and_fit(before: Snapshot, revision: Revision, request: Request, session: WriteSession) -> Outcome:
    """An update ends as a training on the same documents would, apart from what the user has fixed."""
    old, spec, fine_tuning = before.spec, before.spec, None
    if old.corpus.sources:
        old = pooled(old, session)
    if not before.is_empty or old.corpus.sources:  # A first batch has just been surveyed.
        keeps_tree = old.shape.fixed or not request.learning.tunes
        shape = old.shape.ungrouped() if keeps_tree else Shape()
        spec = survey_again(replace(old, shape=shape), request.learning, session)
        spec = replace(spec, tuning=old.tuning) if before.is_empty else spec
    if revision.encoder:
        spec, fine_tuning = fine_tune(spec, revision.encoder, session)
    if _keeps_settings(old.options, request.learning):
        spec = spec.with_settings(C=old.settings.C, centroid_length=old.settings.centroid_length)
    if request.pruning:
        after, report = _prune_and_fit(before, spec, request.pruning, session)
        return Outcome(after, fine_tuning=fine_tuning, pruning=report)
    after, _ = fit_on_folds(before, _chosen_trial(spec, session), session)
    return Outcome(after, fine_tuning=fine_tuning)


def _chosen_trial(spec: TrainingSpec, session: WriteSession) -> Trial:
    """The choices, on the usual folds. With no embedding or weak labels to weigh, those depend on the features alone,
    and are made while the settings are tried."""
    if spec.recipe.dimensions or spec.corpus.sources:
        return _on_usual_folds(make_choices(spec, session), session)
    spec = choose_features(regroup(spec, session), session)
    return Trial(*session.workers.both(lambda on: choose_settings(spec, session.on(on)), partial(usual_folds, spec)))


def _keeps_settings(old: LearningOptions, new: LearningOptions) -> bool:
    """Nothing is tuned and the learner is the same. So C and the centroids, which `prune` may have chosen, stay."""
    return not new.tunes and replace(new, seed=old.seed, epochs=old.epochs) == old


def _prune_and_fit(
    before: Snapshot, spec: TrainingSpec, options: PruningOptions, session: WriteSession
) -> tuple[Snapshot, Pruning]:
    spec = replace(spec, shape=Shape(flat=options.name == "flat", fixed=True))
    trial, report = Adaptation(make_choices(spec, session), None, options, session).choose()
    return _fit_pruned(before, trial, report, session, reuse=False), report


def _fit_pruned(before: Snapshot, trial: Trial, report: Pruning, session: WriteSession, *, reuse: bool) -> Snapshot:
    """With `reuse`, just the nodes whose children have changed are learned."""
    after, plan = fit_on_folds(before, trial, session, before.tree_model if reuse else None)
    report["reranking"] = after.centroid_weight
    report["nodes_retrained"] = plan.fitted if reuse else len(after.tree_model.routing.inner)
    return after


def _without_removed_keys(snapshot: Snapshot) -> Snapshot:
    samples, corpus = snapshot.samples, snapshot.spec.corpus
    tested = samples.documents.copy()
    are_gone = ~are_stored(corpus.shard_set.shards + corpus.validation, tested["key"])
    tested["key"][are_gone] = tested["group"][are_gone] = 0
    return replace(snapshot, stored_samples=samples._replace(documents=tested))


def _finished(after: Snapshot) -> Snapshot:
    corpus, after = after.spec.corpus, with_rule_outcomes(after)
    return replace(after, stored_identity=None, checked=corpus.origins.checked, weak_texts=WeakTexts.of(corpus.sources))
