"""`update`: revise a model's taxonomy and stored documents, and do whatever that makes due."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.training import LearningOptions
from streamhier.core.results.evaluation import Evaluation
from streamhier.core.results.training import UpdateReport
from streamhier.evaluation.inspection.summary import described_source
from streamhier.evaluation.requirements import insist
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.training.pipeline import Due, Outcome, next_version, what_is_due
from streamhier.training.request import Request
from streamhier.training.revising.intake import next_intake
from streamhier.training.revising.revising import revise
from streamhier.training.revising.revision import Revision

_NOT_IN_HISTORY = "taxonomy", "new_classes", "version", "changed", "refit_due", "model_id", "validation", "sources"


def update(
    before: Snapshot, request: Request, session: WriteSession, gate: Callable[[Snapshot], Evaluation] | None
) -> UpdateReport:
    """Returns the report, most of which is also the event in the model's history. A `gate` measures the new version."""
    _check(before, request)
    if request.options.review is not None:
        from streamhier.review.splits import review_choices  # SciPy takes long to import.

        reading = request.reading.following(before.inputs.columns)
        on_split = partial(review_choices, options=request.options, reading=reading, session=session)
        request = replace(request, on_split=on_split)
    revision = revise(before, next_intake(before, request, session), request, session)
    due, outcome = what_is_due(before, revision, request), next_version(before, revision, request, session)
    report = _report(before, revision, due, outcome, dry_run=request.options.dry_run)
    after = outcome.after if report["changed"] else before
    if gate:
        report["validation"] = gate(after)
        unchanged = report | {"changed": False, "estimate": before.estimate}
        insist(report["validation"], unchanged, f". Nothing has changed: the model stays at version {before.number}")
    if report["changed"]:
        if due.work == "choose":
            report |= {"C": after.spec.settings.C, "features": after.spec.recipe.features}
            report |= {"nodes_pruned": len(after.spec.shape.pruned), "held_out": after.held_out}
            if after.spec.corpus.sources:
                report["sources"] = list(map(described_source, after.spec.corpus.sources))
        event = {name: value for name, value in report.items() if name not in _NOT_IN_HISTORY}
        report["version"], report["model_id"] = session.commit(after, event), after.identity
    return report


def _report(before: Snapshot, revision: Revision, due: Due, outcome: Outcome, *, dry_run: bool) -> UpdateReport:
    after, plan, refits = outcome.after, outcome.plan, due.work in ("refit", "choose")
    classifiers = len((after.spec.routing() if dry_run else after.tree_model.routing).inner)
    retrained, adjusted = (plan.fitted, plan.adjusted) if plan else (0, 0)
    report: UpdateReport = {
        "action": "refit" if refits else "update",
        "reason": due.reason,
        "chose_again": due.work == "choose",
        **revision.report,
        **outcome.score,
        "classifiers": classifiers,
        "nodes_retrained": classifiers if refits else retrained,
        "nodes_adjusted": adjusted,
        "version": before.number,
        "changed": due.work != "nothing" and not dry_run,
        "model_id": before.identity,
        "refit_due": not refits and revision.spec.corpus.refit_due,
        "estimate": (before if dry_run else after).estimate,
    }
    if outcome.fine_tuning:
        report["fine_tuning"] = outcome.fine_tuning
    return report


def learning_options(stored: LearningOptions, given: Mapping[str, Any]) -> LearningOptions:
    """The model's, with those that the user gave. Another learner starts from its own defaults."""
    kept = asdict(stored)
    if given.get("learner", stored.learner) != stored.learner:
        kept = {name: kept[name] for name in ("seed", "tune")}
    return LearningOptions(**kept | dict(given))


def _check(before: Snapshot, request: Request) -> None:
    options, taxonomy = request.options, request.structure.taxonomy
    if options.review is not None and (options.mapping is None or options.originals is None):
        raise OptionError(
            f"{option.review} lists the unsure documents of classes that a {option.mapping} splits. The model keeps "
            "only hashes of their ids and texts, so also give the files that it learned them from, with "
            f"{option.originals('FILE')}"
        )
    refits = (
        options.refit or options.fine_tune or request.learning != before.spec.options or options.features is not None
    )
    if refits and options.defer:
        raise OptionError(
            f"{option.defer(True)} puts a refit off, and {option.refit(True)} or a learning option asks for one; give "
            "one or the other"
        )
    given = request.data, taxonomy, options.mapping, options.remove, options.rules, options.weak, options.unlabelled
    if all(one is None for one in given) and not (refits or options.erase or before.spec.corpus.refit_due):
        raise OptionError(
            f"there is nothing to update with; give documents, {option.taxonomy}, {option.remove} or "
            f"{option.refit(True)}"
        )
