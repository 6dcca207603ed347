"""What a change has made of a model's documents and taxonomy, before anything is learned; and what is then due."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from streamhier.learning.staleness import Change
from streamhier.options.training import LearningOptions
from streamhier.selection.holdout import Holdout
from streamhier.state.snapshot import InputSchema, Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.wording import counted


@dataclass(frozen=True)
class Revision:
    spec: TrainingSpec
    inputs: InputSchema
    report: dict[str, Any] = field(default_factory=dict)
    change: Change | None = None  # what the stored weights have yet to learn; None if nothing
    unseen: Holdout | None = None  # a sample of the batch's new texts
    own_answers: bool = False  # The batch is in a file that `predict` wrote, and no row is marked as checked.


class Due(NamedTuple):
    """To `refit` is to do all that a training does. To `adjust` is to learn just the nodes that have become stale."""

    work: Literal["nothing", "adjust", "refit"]
    reason: str | None = None  # for a refit


def due(before: Snapshot, revision: Revision, learning: LearningOptions, *, asked: bool, deferred: bool) -> Due:
    spec, corpus = revision.spec, revision.spec.corpus
    if asked:
        return Due("refit", "it was asked for")
    features = [(one.recipe.is_open, one.recipe.is_open or one.recipe.features) for one in (before.spec, spec)]
    if learning != before.spec.options or features[0] != features[1]:
        return Due("refit", "the options have changed")
    if spec.recipe.features != before.spec.recipe.features:
        return Due("refit", "the first documents call for other features than the titles did")
    if corpus.refit_due and not deferred:
        changes = counted(corpus.changed, "document")
        return Due(
            "refit", f"{changes} came, changed or went since the last full fit, and there are {corpus.documents:,}"
        )
    return Due("adjust" if revision.change else "nothing")
