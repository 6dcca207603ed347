"""The types of what `evaluate` and `report` give. Figures are fractions."""

from typing import NotRequired, TypedDict

from streamhier.core.results.labelling import NodePath


class RuleResult(TypedDict):
    """How a rule did."""

    phrase: str  # The rule's.
    path: NodePath  # Its class.
    hits: int  # The documents that it answered.
    errors: int  # Those of them that it had wrong.


class ClassResult(TypedDict):
    """How a class did."""

    path: NodePath  # The class.
    documents: int  # Those that truly have it.
    answered: int  # Those that were given it.
    right: int  # Those that are both.
    precision: float | None  # `right` over `answered`.
    recall: float | None  # `right` over `documents`.
    f1: float  # Their harmonic mean.


class ChangedAnswer(TypedDict):
    """A document that two models answer differently."""

    where: str  # Its file and line.
    text: str  # The start of it.
    before: NodePath  # The other model's answer.
    after: NodePath  # This model's.
    mended: bool  # Whether this model's is the right one.


class ClassChange(TypedDict):
    """A class on which two models differ."""

    path: NodePath  # The class.
    documents: int  # Those that truly have it.
    right_before: int  # How many the other model has right.
    right_after: int  # How many this one has.
    examples: list[ChangedAnswer]  # Up to three.


class Comparison(TypedDict):
    """This model against another."""

    model_id: str  # The other model's.
    model_version: int  # The other model's.
    accuracy: float  # The other model's.
    mended: int  # The documents that only this model has right.
    broken: int  # Those that only the other has.
    p_value: float  # Of a two-sided sign test on those.
    gained: list[ClassChange]  # The ten classes that gained most.
    lost: list[ClassChange]  # The ten that lost most.


class RequirementResult(TypedDict):
    """The outcome of a `--require`."""

    requirement: str  # As it was given.
    value: float | None  # The figure, on the texts that the model has not learned.
    met: bool  # It is false if there are no such texts.


class Evaluation(TypedDict):
    """The result of `evaluate`. A class that training never saw counts as an error."""

    documents: int  # Those that were measured.
    accuracy: float  # The share whose best answer is a true class.
    learned_documents: int | None  # How many of the texts the model has learned. An export cannot tell.
    unlearned_accuracy: float | None  # The accuracy without those, which is the fair test.
    top_k: int  # As it was given.
    top_k_accuracy: float  # The share with a true class among the best so many.
    precision_at_k: list[float]  # For k from 1, each the mean over documents.
    recall_at_k: list[float]  # The same.
    f1_at_k: list[float]  # The same. It is the mean of the documents' own, as in Annif.
    ndcg_at_k: list[float]  # The same.
    micro_f1: float  # With several labels, of all the answers that reach the `threshold`.
    macro_f1: float  # The same, as a mean over the classes that are true or answered.
    # Of the nodes on the best answer's path against those on the true paths, summed over documents.
    hierarchical_precision: float
    hierarchical_recall: float  # The same.
    hierarchical_f1: float  # The same.
    tree_distance: float  # The mean number of edges from the answer to the nearest true class.
    accuracy_by_level: list[float]  # Among the documents whose class is that deep.
    calibration_error: float  # The expected gap between score and accuracy, in 15 bins.
    unseen_classes: int  # The true classes that the model lacks.
    unseen_documents: int  # The documents that have one.
    unseen_examples: list[str]  # A few of those classes.
    no_evidence: int  # The documents with no known feature.
    model_version: int  # As in a record.
    model_id: str  # As in a record.
    threshold: NotRequired[float]  # With several labels: `--threshold`, or else the fitted one.
    precision: NotRequired[float | None]  # With `--precision`: the share of the given answers that are right.
    coverage: NotRequired[float]  # The share of the documents that got an answer.
    exact_coverage: NotRequired[float]  # The share that got a whole one.
    mean_depth: NotRequired[float]  # Of the answers.
    accepted: NotRequired[int]  # The documents that got this decision.
    backed_off: NotRequired[int]  # The same.
    abstained: NotRequired[int]  # The same.
    rules: NotRequired[list[RuleResult]]  # If the model has any.
    against: NotRequired[Comparison]  # With `--against`.
    classes: NotRequired[list[ClassResult]]  # With `--per-class`.
    requirements: NotRequired[list[RequirementResult]]  # With `--require`.
