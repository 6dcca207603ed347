"""The types of what `check`, `compare` and `audit` give. These verbs need no model."""

from typing import Any, NotRequired, TypedDict

from streamhier.core.results.labelling import NodePath


class Problem(TypedDict):
    """Something that looks wrong in the data."""

    kind: str  # One of those in the table of `check`.
    count: int  # How often it was found.
    stops_training: bool  # Whether `train` would refuse the data for it.
    examples: list[str]  # With their files and lines.
    labels: NotRequired[int]  # For unknown labels: how many different ones.


class SampleDocument(TypedDict):
    """One of the first documents, as it was read."""

    where: str  # Its file and line.
    id: str  # It is empty if there is none.
    text: str  # The start of it.
    labels: list[list[str]]  # Their paths.


class SampleNode(TypedDict):
    """One of the first nodes, as it was read."""

    path: list[str]  # From the top level down.
    title: str  # It is empty if there is none.


class CheckReport(TypedDict):
    """The result of `check`."""

    readings: list[str]  # How each file was understood.
    first_documents: list[SampleDocument]  # To look at.
    first_nodes: list[SampleNode]  # To look at.
    rows: int  # All that were read.
    documents: int  # Those that they make.
    with_ids: int  # Those that have an id.
    with_several_labels: int  # Those that have more than one label.
    duplicates: int  # Those that repeat another's text.
    features: str  # The families that training would start from.
    vocabulary: int  # The features that were seen.
    features_a_document: float  # The mean.
    taxonomy: dict[str, Any]  # Its shape.
    classes: dict[str, Any] | None  # Their sizes.
    problems: list[Problem]  # What looks wrong.
    needs: dict[str, int] | None  # The memory and disk that training will take, in bytes.


class ComparisonRow(TypedDict):
    """A row of `compare`. A figure that does not apply is null."""

    learner: str  # That of this row.
    method: str  # That of this row.
    C: float | None  # That of this row.
    beam: int | None  # The width of the search.
    accuracy: float | None  # With the beam. Of several true labels, any counts as right.
    macro_f1: float | None  # With the beam.
    p_value: float | None  # The sign test of Yang and Liu (1999), against the learner's given tree.
    macro_p_value: float | None  # Their macro t-test.
    top_down_accuracy: float | None  # With a beam of 1.
    top_down_macro_f1: float | None  # With a beam of 1.
    top_down_p_value: float | None  # With a beam of 1.
    top_down_macro_p_value: float | None  # With a beam of 1.
    # For `random`, the best of 5 seeds. Its p-values are medians, and its other figures means.
    best_accuracy: float | None
    best_top_down_accuracy: float | None  # The same, with a beam of 1.
    nodes_pruned: float | None  # The inner nodes that went.
    choosing_seconds: float | None  # Choosing those. `bound` and `margin` also need the given tree trained first.
    # Nodes shared with the given tree are not learned again, and are charged their share of its time.
    training_seconds: float | None
    documents_a_second: float | None  # Weighting and searching. Reading and tokenising are left out.
    top_down_documents_a_second: float | None  # With a beam of 1.
    model_bytes: float | None  # The size of the weights.
    training_error: float | None  # Top-down, on up to about 10,000 training documents.
    error_ratio: float | None  # That over the `flat` row's.
    complexity: float | None  # As in the diagnostics.
    complexity_ratio: float | None  # As in the diagnostics.
    squared_norms: float | None  # As in the diagnostics.
    radius: float | None  # As in the diagnostics.
    bound_empirical: float | None  # The mean ramp loss on those training documents.
    bound_complexity: float | None  # As in the diagnostics.
    bound_confidence: float | None  # As in the diagnostics.
    note: str | None  # Why the row is empty, or what was chosen.


class Suspect(TypedDict):
    """A row whose label looks wrong. It also has the columns that are kept."""

    id: str  # The row's.
    text: str  # The row's.
    source: str  # Its file and line.
    given_path: NodePath  # Its label. Of several, the least likely.
    given_score: float  # The probability of that.
    suggested_path: NodePath  # The best other class.
    suggested_score: float  # The probability of that.
    given_titles: NotRequired[list[str]]  # If the taxonomy has titles.
    suggested_titles: NotRequired[list[str]]  # If the taxonomy has titles.
    paths: NotRequired[list[NodePath]]  # All the labels of a document that may have several.


class ConfusedClasses(TypedDict):
    """Two classes whose documents go to either about equally often."""

    paths: list[NodePath]  # The two.
    documents: int  # Those that went to one or the other.
    confused: int  # Those that went to the wrong one.


class AuditReport(TypedDict):
    """The result of `audit`."""

    documents: int  # Those that were judged.
    accuracy: float  # That of the models that judged them.
    in_unlearned_classes: int  # The documents whose class the other folds lacked.
    suspects: list[Suspect]  # The most doubtful first.
    confused_classes: list[ConfusedClasses]  # They may need merging, or clearer rules.
