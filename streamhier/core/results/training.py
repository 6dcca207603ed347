"""The types of what `update` and `prune` give, and of the estimates that a model keeps."""

from typing import Any, Literal, NotRequired, TypedDict

from streamhier.core.results.evaluation import Evaluation
from streamhier.core.results.labelling import NodePath


class HeldOutVariants(TypedDict):
    """Accuracy apart for variants, which are texts with nearly the words of another."""

    share: float  # Of the documents, those that have a variant.
    accuracy: float  # On variants of learned texts.
    accuracy_without: float  # On new texts.
    left_out: bool  # Whether the variants were left out of the main figure.


class HeldOutEstimate(TypedDict):
    """Accuracy on documents that had not been learned."""

    documents: int  # How many.
    accuracy: float  # The share that were right.
    variants: NotRequired[HeldOutVariants]  # If there are any.


class Estimate(TypedDict):
    """Where a model stands."""

    checked: int  # The rows that a person has checked.
    documents: int  # The fair rows that this rests on.
    accuracy: float | None  # On rows like yours. It allows for what the model has learned since it answered them.
    margin: float | None  # With 95% confidence.
    coverage: float  # The share that `--precision 0.9 --level full` would accept.
    rows_needed: int  # If that is none: about how many more rows to check.
    # A later batch that did clearly worse. The estimate is then out of date.
    contradicted_by: NotRequired[HeldOutEstimate]


class TuningTrial(TypedDict):
    """A trial training, by which a setting was chosen."""

    features: str  # Its families.
    C: float  # Its C.
    tree: str  # The name of its tree.
    dense_share: NotRequired[float]  # Its embedding's share.
    documents: int  # Those that it learned.
    held_out_documents: int  # Those that measured it.
    accuracy: float  # On those.
    reciprocal_rank: float  # The mean of 1 over the rank of the true class, by which trials are compared.


class Tuning(TypedDict):
    """What was chosen on held-out documents."""

    documents: int  # How many the model had then.
    chosen: list[str]  # The names of the choices.
    tree: str  # The name of the tree that won.
    trials: list[TuningTrial]  # All that were made.


class Habit(TypedDict):
    """A class whose rows a weak source often gives one other label."""

    path: NodePath  # The class, going by the model's sure answers.
    labelled: NodePath  # What the source calls it.
    share: float  # Of that class's rows.


class Source(TypedDict):
    """A source of weak labels, or the unlabelled rows."""

    name: str  # Its file's, unless you gave another.
    has_labels: bool  # It is false for the unlabelled rows.
    rows: int  # Those that are stored.
    no_class: int  # Its answers that named no class, and were left out.
    use: Literal["pooled", "mended", "answered", "left out"]  # What the trusted rows chose.
    learned: int  # The rows of it that the model has learned.
    seems_right: float | None  # An estimate. It is null if there are too few trusted rows.
    habits: list[Habit]  # The commonest first.


class EditionReport(TypedDict, total=False):
    """What a new edition of the taxonomy has changed."""

    taxonomy: dict[str, list[Any]]  # The nodes that were added, removed, renamed, moved, merged and split.
    edition: dict[str, int]  # How many of each.
    vanished_documents: int  # The stored documents of classes that have gone.
    split_documents: int  # Those of classes that were split.
    unsure_documents: int  # Those of them whose successor is unsure.


class RevisionReport(EditionReport):
    """What has become of the documents."""

    added: int  # New documents.
    replaced: int  # Stored ones that have another text or label now.
    unchanged: int  # Those that were sent again as they were.
    removed: int  # Those that have gone.
    new_classes: list[NodePath]  # The paths that the batch added.
    rules: NotRequired[int]  # With `--rules`: how many there are now.
    rules_removed: NotRequired[int]  # How many earlier ones went.


class BatchScore(TypedDict, total=False):
    """How the old model did on the batch's fair rows."""

    scored: int  # How many: a sample of 2,500, if there are more.
    accuracy_before: float | None  # It is null if there are none.
    in_new_classes: float  # Their share in classes that the model lacked.


class FineTuning(TypedDict):
    """The outcome of `--fine-tune`."""

    kept: bool  # Whether the tuned encoder is used.
    accuracy_before: float | None  # With the encoder as it was.
    accuracy_after: float | None  # With the tuned one.
    held_out_documents: int  # Those that measured both.


class UpdateReport(RevisionReport, BatchScore):
    """The result of `update`."""

    action: Literal["update", "refit"]  # Whether it was a refit.
    reason: str | None  # Why that was due.
    chose_again: bool  # Whether it chose the settings too.
    classifiers: int  # The inner nodes of the routing tree.
    nodes_retrained: int  # Those that were learned afresh.
    nodes_adjusted: int  # Those that were adjusted.
    version: int  # The model's, now.
    changed: bool  # Whether this update made that version.
    refit_due: bool  # Whether a refit was put off.
    model_id: str  # The model's, now.
    estimate: Estimate  # Where the model stands.
    validation: NotRequired[Evaluation]  # With `--validation`: the new version, against the old.
    fine_tuning: NotRequired[FineTuning]  # With `--fine-tune`.
    removed_in_rollback: NotRequired[bool]  # Whether the version kept for rollback still has what was removed.
    sources: NotRequired[list[Source]]  # If it chose again, and there are weak or unlabelled rows.
    held_out: NotRequired[HeldOutEstimate | None]  # If it chose again: the new estimate of accuracy.
    C: NotRequired[float]  # What it chose.
    features: NotRequired[str]  # What it chose.
    nodes_pruned: NotRequired[int]  # What it chose.


class PrunedNode(TypedDict):
    """A node that has left the routing tree."""

    path: NodePath  # The node.
    reason: str  # Why, in the terms of the method.


class TreeTrial(TypedDict):
    """A tree that was tried."""

    method: str  # What made it.
    C: float  # Its C.
    reranking: float  # The weight of the centroids in its second stage.
    nodes_pruned: int  # The inner nodes that it lacks.
    accuracy: float | None  # It is null if the budget could not pay for the trial.


class Pruning(TypedDict):
    """What a pruning did."""

    action: Literal["prune"]  # As in the model's history.
    method: str  # What you asked for.
    chosen: str  # What that came to.
    C: float  # The C of the chosen tree.
    reranking: float  # The weight of the centroids in its second stage.
    pruned: list[PrunedNode]  # The nodes that went.
    nodes_pruned: int  # How many.
    nodes_restored: int  # Inner nodes that came back.
    nodes_retrained: int  # The work done.
    nodes_capped: int  # Nodes that stayed because of `--max-width`.
    classifiers_before: int  # The inner nodes of the routing tree.
    classifiers_after: int  # The same.
    held_out_documents: int  # Those that measured both trees.
    accuracy_before: float | None  # On those.
    accuracy_after: float | None  # On those.
    beam: int  # With which they were measured.
    trials: list[TreeTrial]  # The trees that were tried.
    squared_norms_before: NotRequired[float]  # D', the sum of the squared lengths of the weights.
    squared_norms_after: NotRequired[float]  # The same.


class PruneReport(Pruning):
    """The result of `prune`."""

    version: int  # The model's, now.
    changed: bool  # Whether this made that version.
