"""`update`: revise a model's taxonomy and stored documents, and do whatever that makes due."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from streamhier.corpus.identities import are_stored
from streamhier.errors import OptionError
from streamhier.evaluation.requirements import insist
from streamhier.options.naming import option
from streamhier.options.training import LearningOptions
from streamhier.pipeline import fitting
from streamhier.pipeline.revising import Update, revise
from streamhier.pipeline.revision import due
from streamhier.pipeline.rule_trials import with_rule_outcomes
from streamhier.pipeline.scoring import scored
from streamhier.results import BatchScore, Evaluation, UpdateReport
from streamhier.selection.fine_tuning import fine_tuned
from streamhier.selection.settings import resurveyed
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot

_NOT_IN_HISTORY = "taxonomy", "new_classes", "version", "changed", "refit_due", "model_id", "validation"


def update(
    before: Snapshot, asked: Update, session: WriteSession, gate: Callable[[Snapshot], Evaluation] | None
) -> UpdateReport:
    """Returns the report, most of which is also the event in the model's history. A `gate` measures the new version."""
    options = asked.options
    _check(before, asked)
    revision = revise(before, asked, session)
    work, reason = due(
        before, revision, asked.learning, asked=options.refit or options.fine_tune, deferred=options.defer
    )
    after, refits, score, retrained, adjusted = before, work in ("refit", "choose"), BatchScore(), 0, 0
    tuning = None
    if work == "adjust":
        after, score, plan = fitting.adjusted(before, revision, session, force=options.force, dry_run=options.dry_run)
        retrained, adjusted = plan.fitted, plan.adjusted
    elif refits:
        after, score = scored(before, revision, options.force, session.workers)
        if work == "refit" and not options.dry_run:
            after = fitting.refitted(after, session)
        elif not options.dry_run:
            if revision.encoder:
                spec, tuning = fine_tuned(
                    resurveyed(after.spec, after.spec.options, session), revision.encoder, session
                )
                after = replace(after, spec=spec)
            after = fitting.chosen_again(after, asked.learning, session)
    if work != "nothing" and not options.dry_run:
        after = with_rule_outcomes(_without_removed_keys(after) if revision.report["removed"] else after)
    classifiers = len((after.spec.routing() if options.dry_run else after.tree_model.routing).inner)
    report: UpdateReport = {
        "action": "refit" if refits else "update",
        "reason": reason,
        "chose_again": work == "choose",
        **revision.report,
        **score,
        "classifiers": classifiers,
        "nodes_retrained": classifiers if refits else retrained,
        "nodes_adjusted": adjusted,
        "version": before.number,
        "changed": work != "nothing" and not options.dry_run,
        "model_id": before.identity,
        "refit_due": not refits and revision.spec.corpus.refit_due,
        "estimate": (before if options.dry_run else after).estimate,
    }
    after = (
        replace(after, stored_identity=None, checked=after.spec.corpus.origins.checked) if report["changed"] else before
    )
    if tuning:
        report["fine_tuning"] = tuning
    if gate:
        report["validation"] = gate(after)
        unchanged = report | {"changed": False, "estimate": before.estimate}
        insist(report["validation"], unchanged, f". Nothing has changed: the model stays at version {before.number}")
    if report["changed"]:
        if work == "choose":
            report |= {"C": after.spec.settings.C, "features": after.spec.recipe.features}
            report |= {"nodes_pruned": len(after.spec.shape.pruned), "held_out": after.held_out}
        event = {name: value for name, value in report.items() if name not in _NOT_IN_HISTORY}
        report["version"], report["model_id"] = session.commit(after, event), after.identity
    return report


def learning_options(stored: LearningOptions, given: Mapping[str, Any]) -> LearningOptions:
    """The model's, with those that the user gave. Another learner starts from its own defaults."""
    kept = asdict(stored)
    if given.get("learner", stored.learner) != stored.learner:
        kept = {name: kept[name] for name in ("seed", "tune")}
    return LearningOptions(**kept | dict(given))


def _without_removed_keys(snapshot: Snapshot) -> Snapshot:
    samples, corpus = snapshot.samples, snapshot.spec.corpus
    tested = samples.documents.copy()
    are_gone = ~are_stored(corpus.shard_set.shards + corpus.validation, tested["key"])
    tested["key"][are_gone] = tested["group"][are_gone] = 0
    return replace(snapshot, stored_samples=samples._replace(documents=tested))


def _check(before: Snapshot, asked: Update) -> None:
    options, taxonomy = asked.options, asked.structure.taxonomy
    if options.mapping is not None and taxonomy is None:
        raise OptionError(f"{option.mapping} needs the new edition; give it with {option.taxonomy}")
    if options.review is not None and (options.mapping is None or options.originals is None):
        raise OptionError(
            f"{option.review} lists the unsure documents of classes that a {option.mapping} splits. The model keeps "
            "only hashes of their ids and texts, so also give the files that it learned them from, with "
            f"{option.originals('FILE')}"
        )
    refits = options.refit or options.fine_tune or asked.learning != before.spec.options or options.features is not None
    if refits and options.defer:
        raise OptionError(
            f"{option.defer(True)} puts a refit off, and {option.refit(True)} or a learning option asks for one; give "
            "one or the other"
        )
    if all(one is None for one in (asked.data, taxonomy, options.remove, options.rules)) and not (
        refits or options.erase or before.spec.corpus.refit_due
    ):
        raise OptionError(
            f"there is nothing to update with; give documents, {option.taxonomy}, {option.remove} or "
            f"{option.refit(True)}"
        )
