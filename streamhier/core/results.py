"""The types of the results. They are plain dicts, and what `--json` prints; the manual says what each field means."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse

NodePath = list[str]


class ScoredPath(TypedDict):
    path: NodePath
    score: float
    titles: NotRequired[list[str]]


class WordWeight(TypedDict):
    word: str
    weight: float


class SecondStageShares(TypedDict):
    against: NodePath
    classifiers: float
    class_size: float
    centroid: float
    last_step: float
    head: NotRequired[float]


class ExplanationStep(TypedDict):
    path: NodePath
    against: NodePath
    margin: float
    bias: float
    words: list[WordWeight]
    other_words: float
    embedding: NotRequired[float]
    second_stage: NotRequired[SecondStageShares]


class Prediction(TypedDict):
    """It also has the columns that are kept, and the `code_column`. The score of a row that was `skipped` is None."""

    id: str
    path: NodePath
    score: float
    level_scores: list[float]
    model_version: int
    model_id: str
    titles: NotRequired[list[str]]
    alternatives: NotRequired[list[ScoredPath]]
    labels: NotRequired[list[ScoredPath]]
    decision: NotRequired[Literal["accepted", "backed off", "abstained"] | None]
    candidates: NotRequired[list[ScoredPath]]
    explanation: NotRequired[list[ExplanationStep]]
    source: NotRequired[Literal["model", "checked", "rule"]]
    rule: NotRequired[str]
    model_mark: NotRequired[str]
    no_evidence: NotRequired[bool]
    skipped: NotRequired[str]


class RuleResult(TypedDict):
    phrase: str
    path: NodePath
    hits: int
    errors: int


class ClassResult(TypedDict):
    path: NodePath
    documents: int
    answered: int
    right: int
    precision: float | None
    recall: float | None
    f1: float


class ChangedAnswer(TypedDict):
    where: str
    text: str
    before: NodePath
    after: NodePath
    mended: bool


class ClassChange(TypedDict):
    path: NodePath
    documents: int
    right_before: int
    right_after: int
    examples: list[ChangedAnswer]


class Comparison(TypedDict):
    model_id: str
    model_version: int
    accuracy: float
    mended: int
    broken: int
    p_value: float
    gained: list[ClassChange]
    lost: list[ClassChange]


class RequirementResult(TypedDict):
    requirement: str
    value: float | None
    met: bool


class ClassShare(TypedDict):
    path: NodePath
    rows: int
    share: float
    margin: float | None


class Summary(TypedDict):
    model_id: str
    model_version: int
    rows: int
    skipped: int
    empty: int
    checked: int
    by_rules: int
    accepted: NotRequired[int]
    backed_off: NotRequired[int]
    abstained: NotRequired[int]
    precision_used: NotRequired[float]
    estimated_accuracy: float | None
    drifted: bool
    reasons: list[str]
    compared_with: int
    shares: list[ClassShare]


class Evaluation(TypedDict):
    documents: int
    accuracy: float
    learned_documents: int | None
    unlearned_accuracy: float | None
    top_k: int
    top_k_accuracy: float
    precision_at_k: list[float]
    recall_at_k: list[float]
    ndcg_at_k: list[float]
    micro_f1: float
    macro_f1: float
    hierarchical_precision: float
    hierarchical_recall: float
    hierarchical_f1: float
    tree_distance: float
    accuracy_by_level: list[float]
    calibration_error: float
    unseen_classes: int
    unseen_documents: int
    unseen_examples: list[str]
    no_evidence: int
    model_version: int
    model_id: str
    threshold: NotRequired[float]
    precision: NotRequired[float | None]
    coverage: NotRequired[float]
    exact_coverage: NotRequired[float]
    mean_depth: NotRequired[float]
    accepted: NotRequired[int]
    backed_off: NotRequired[int]
    abstained: NotRequired[int]
    rules: NotRequired[list[RuleResult]]
    against: NotRequired[Comparison]
    classes: NotRequired[list[ClassResult]]
    requirements: NotRequired[list[RequirementResult]]


class Estimate(TypedDict):
    checked: int
    documents: int
    accuracy: float | None
    margin: float | None
    coverage: float
    rows_needed: int
    contradicted_by: NotRequired["HeldOutEstimate"]


class HeldOutVariants(TypedDict):
    share: float
    accuracy: float
    accuracy_without: float
    left_out: bool


class HeldOutEstimate(TypedDict):
    documents: int
    accuracy: float
    variants: NotRequired[HeldOutVariants]


class TuningTrial(TypedDict):
    features: str
    C: float
    tree: str
    dense_share: NotRequired[float]
    documents: int
    held_out_documents: int
    accuracy: float
    reciprocal_rank: float


class Tuning(TypedDict):
    documents: int
    chosen: list[str]
    tree: str
    trials: list[TuningTrial]


class EditionReport(TypedDict, total=False):
    taxonomy: dict[str, list[Any]]
    edition: dict[str, int]
    vanished_documents: int
    split_documents: int
    unsure_documents: int


class RevisionReport(EditionReport):
    added: int
    replaced: int
    unchanged: int
    removed: int
    new_classes: list[NodePath]
    rules: NotRequired[int]
    rules_removed: NotRequired[int]


class BatchScore(TypedDict, total=False):
    scored: int
    accuracy_before: float | None
    in_new_classes: float


class FineTuning(TypedDict):
    kept: bool
    accuracy_before: float | None
    accuracy_after: float | None
    held_out_documents: int


class UpdateReport(RevisionReport, BatchScore):
    action: Literal["update", "refit"]
    reason: str | None
    chose_again: bool
    classifiers: int
    nodes_retrained: int
    nodes_adjusted: int
    version: int
    changed: bool
    refit_due: bool
    model_id: str
    estimate: Estimate
    validation: NotRequired[Evaluation]
    fine_tuning: NotRequired[FineTuning]
    removed_in_rollback: NotRequired[bool]
    held_out: NotRequired[HeldOutEstimate | None]
    C: NotRequired[float]
    features: NotRequired[str]
    nodes_pruned: NotRequired[int]


class PrunedNode(TypedDict):
    path: NodePath
    reason: str


class TreeTrial(TypedDict):
    method: str
    C: float
    reranking: float
    nodes_pruned: int
    accuracy: float | None


class Pruning(TypedDict):
    action: Literal["prune"]
    method: str
    chosen: str
    C: float
    reranking: float
    pruned: list[PrunedNode]
    nodes_pruned: int
    nodes_restored: int
    nodes_retrained: int
    nodes_capped: int
    classifiers_before: int
    classifiers_after: int
    held_out_documents: int
    accuracy_before: float | None
    accuracy_after: float | None
    beam: int
    trials: list[TreeTrial]
    squared_norms_before: NotRequired[float]
    squared_norms_after: NotRequired[float]


class PruneReport(Pruning):
    version: int
    changed: bool


class TreeNode(TypedDict):
    path: NodePath
    title: str
    state: Literal["trained", "pruned", "single child", "untrained"]
    documents: int
    own_documents: int
    children: int
    objective: float | None
    norm: float | None
    distance: float | None
    epochs: int | None


class BoundTerms(TypedDict):
    complexity: int
    complexity_ratio: float | None
    squared_norms: float | None
    radius: float | None
    bound_complexity: float | None
    bound_confidence: float


class Diagnostics(BoundTerms):
    given_complexity: int
    given_complexity_ratio: float | None
    distance_by_level: list[dict[str, float]]
    class_sizes: list[dict[str, int]]
    prunings: list[dict[str, Any]]
    confusion: dict[str, Any] | None


class Embedding(TypedDict):
    dimensions: int
    share: float
    encoder: str | None
    revision: str | None
    checksum: str | None
    fine_tuned: bool


class Inspection(TypedDict):
    version: int
    model_id: str
    format: int
    exported: bool
    documents: int
    classes: int
    nodes: int
    nodes_untrained: int
    depth: int
    classifiers: int
    widest: int
    flat: bool
    nodes_pruned: int
    several_labels: bool
    features: str
    embedding: Embedding | None
    weighting: str
    vocabulary: int
    learner: str
    solver: str
    C: float
    C_exponent: float
    second_stage: dict[str, float] | None
    threshold: float | None
    tuning: Tuning | None
    seed: int
    held_out: HeldOutEstimate | None
    estimate: Estimate | None
    curve: list[Estimate]
    rules: int
    calibrated: bool
    calibrated_on: int
    refit_due: bool
    weight_bytes: int
    bytes: int
    history: list[dict[str, Any]]
    tree: list[TreeNode]
    diagnostics: NotRequired[Diagnostics]


class Verification(TypedDict):
    versions: list[int]
    files: int
    bytes: int


class NodeWeights(TypedDict):
    """For document vectors x, the margins are x @ weights.T + biases + x.sum(1) × slopes."""

    children: list[NodePath]
    weights: "sparse.csr_array"
    biases: "np.ndarray"
    slopes: "np.ndarray"
    link: Literal["hinge", "softmax", "sigmoid"]


class Problem(TypedDict):
    kind: str
    count: int
    stops_training: bool
    examples: list[str]
    labels: NotRequired[int]


class SampleDocument(TypedDict):
    where: str
    id: str
    text: str
    labels: list[list[str]]


class SampleNode(TypedDict):
    path: list[str]
    title: str


class CheckReport(TypedDict):
    readings: list[str]
    first_documents: list[SampleDocument]
    first_nodes: list[SampleNode]
    rows: int
    documents: int
    with_ids: int
    with_several_labels: int
    duplicates: int
    features: str
    vocabulary: int
    features_a_document: float
    taxonomy: dict[str, Any]
    classes: dict[str, Any] | None
    problems: list[Problem]
    needs: dict[str, int] | None


class ComparisonRow(TypedDict):
    """A figure that does not apply is None, and `note` says why a row is empty."""

    learner: str
    method: str
    C: float | None
    beam: int | None
    accuracy: float | None
    macro_f1: float | None
    p_value: float | None
    macro_p_value: float | None
    top_down_accuracy: float | None
    top_down_macro_f1: float | None
    top_down_p_value: float | None
    top_down_macro_p_value: float | None
    best_accuracy: float | None
    best_top_down_accuracy: float | None
    nodes_pruned: float | None
    choosing_seconds: float | None
    training_seconds: float | None
    documents_a_second: float | None
    top_down_documents_a_second: float | None
    model_bytes: float | None
    training_error: float | None
    error_ratio: float | None
    complexity: float | None
    complexity_ratio: float | None
    squared_norms: float | None
    radius: float | None
    bound_empirical: float | None
    bound_complexity: float | None
    bound_confidence: float | None
    note: str | None


class Suspect(TypedDict):
    """It also has the columns that are kept. `paths` holds all the labels of a document that may have several."""

    id: str
    text: str
    source: str
    given_path: NodePath
    given_score: float
    suggested_path: NodePath
    suggested_score: float
    given_titles: NotRequired[list[str]]
    suggested_titles: NotRequired[list[str]]
    paths: NotRequired[list[NodePath]]


class ConfusedClasses(TypedDict):
    paths: list[NodePath]
    documents: int
    confused: int


class AuditReport(TypedDict):
    documents: int
    accuracy: float
    in_unlearned_classes: int
    suspects: list[Suspect]
    confused_classes: list[ConfusedClasses]
