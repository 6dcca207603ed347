"""What a change has made of a model's documents and taxonomy, before anything is learned; and what is then due."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamhier.corpus.row_order import RowOrder
from streamhier.features.encoders.encoder import Encoder
from streamhier.learning.staleness import Change
from streamhier.options.training import LearningOptions
from streamhier.results import RevisionReport
from streamhier.selection.holdout import Holdout
from streamhier.state.snapshot import InputSchema, Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.wording import counted


@dataclass(frozen=True)
class Revision:
    spec: TrainingSpec
    inputs: InputSchema
    report: RevisionReport
    change: Change | None = None  # what the stored weights have yet to learn; None if nothing
    unseen: Holdout | None = None  # a sample of the batch's new texts
    order: RowOrder = field(default_factory=RowOrder)  # of the batch
    encoder: Encoder | None = None  # to be fine-tuned; its spool has the texts


class Due(NamedTuple):
    """To `adjust` is to learn just the stale nodes. To `refit` is to refresh the idf and the groups, and learn every
    node. To `choose` is to do all that a training does."""

    work: Literal["nothing", "adjust", "refit", "choose"]
    reason: str | None = None  # for the last two


def due(before: Snapshot, revision: Revision, learning: LearningOptions, *, asked: bool, deferred: bool) -> Due:
    spec, corpus = revision.spec, revision.spec.corpus
    if asked:
        return Due("choose", "it was asked for")
    features = [(one.recipe.is_open, one.recipe.is_open or one.recipe.features) for one in (before.spec, spec)]
    if learning != before.spec.options or features[0] != features[1]:
        return Due("choose", "the options have changed")
    if spec.recipe.features != before.spec.recipe.features:
        return Due("choose", "the first documents call for other features than the titles did")
    if spec.several_labels != before.spec.several_labels and not deferred:
        change = "now have several labels, or none" if spec.several_labels else "no longer have several labels"
        return Due("choose", f"some documents {change}")
    if corpus.refit_due and not deferred:
        if corpus.choice_due:
            count, since = corpus.changed + corpus.changed_before, "the settings were chosen"
        else:
            count, since = corpus.changed, "the last full fit"
        reason = f"{counted(count, 'document')} came, changed or went since {since}, and there are {corpus.documents:,}"
        if corpus.reviewed and not corpus.choice_due:
            reason = f"{counted(corpus.reviewed, 'row')} came from reviews since the model was last measured"
        unchosen = learning.tunes and not spec.tuning  # There were too few documents, so it is also cheap.
        return Due("choose" if corpus.choice_due or unchosen else "refit", reason)
    return Due("adjust" if revision.change else "nothing")
