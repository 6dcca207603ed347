"""The types of what `inspect`, `verify` and `Model.weights` give."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from streamhier.core.results.labelling import NodePath
from streamhier.core.results.training import Estimate, HeldOutEstimate, Source, Tuning

if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse


class TreeNode(TypedDict):
    """A node of the taxonomy."""

    path: NodePath  # Through its first parent.
    title: str  # It is empty if there is none.
    # A single child needs no weights of its own. An untrained node has no documents.
    state: Literal["trained", "pruned", "single child", "untrained"]
    documents: int  # At or below it.
    own_documents: int  # At it.
    children: int  # How many.
    objective: float | None  # f*, the least value of its classifier's training objective.
    norm: float | None  # The length of its weights.
    distance: float | None  # C(v), the sum of the distances from its weights to each sibling's.
    epochs: int | None  # The passes that it took to learn.


class BoundTerms(TypedDict):
    """The terms of the error bound of Babbar et al. (2016)."""

    complexity: int  # The sum of k (k - 1) over the inner nodes of the routing tree, k being the number of children.
    complexity_ratio: float | None  # CR: that over its value for a flat model.
    squared_norms: float | None  # D', the sum of the squared lengths of the weights.
    radius: float | None  # R, the greatest length of a document.
    bound_complexity: float | None  # The bound's term for the tree.
    bound_confidence: float  # Its term for the number of documents.


class Diagnostics(BoundTerms):
    """The figures of the papers."""

    given_complexity: int  # That of the tree as it was given.
    given_complexity_ratio: float | None  # The same.
    distance_by_level: list[dict[str, float]]  # The mean C(v) at each level.
    class_sizes: list[dict[str, int]]  # The classes and their documents, in bins that double.
    prunings: list[dict[str, Any]]  # Held-out accuracy against nodes pruned, for each pruning in the history.
    confusion: dict[str, Any] | None  # With validation documents: G(τ) at each node.


class Embedding(TypedDict):
    """The dense vectors that join the words."""

    dimensions: int  # Their length.
    share: float  # Their part of a document's squared length.
    encoder: str | None  # Its name. It is null for vectors of your own.
    revision: str | None  # Its revision on the hub.
    checksum: str | None  # Of its files.
    fine_tuned: bool  # Whether the model holds a tuned copy.


class Inspection(TypedDict):
    """The result of `inspect`, and what `train --json` prints."""

    version: int  # Its number.
    model_id: str  # A hash of what it has learned.
    format: int  # That of its files.
    exported: bool  # Whether it is an export.
    documents: int  # Those that it has learned.
    classes: int  # The nodes that can be answers.
    nodes: int  # Those of the taxonomy.
    nodes_untrained: int  # Those with no documents at or below them.
    depth: int  # The taxonomy's levels.
    classifiers: int  # The inner nodes of the routing tree.
    widest: int  # The most children that one of them has.
    flat: bool  # Whether every inner node is pruned.
    nodes_pruned: int  # How many are.
    several_labels: bool  # Whether it gives sets of labels.
    features: str  # The families in use.
    embedding: Embedding | None  # If it has one.
    weighting: str  # How counts become values.
    vocabulary: int  # The features that it has seen.
    learner: str  # As for `train`.
    solver: str  # As for `train`.
    C: float  # At a node of 1,000 documents.
    C_exponent: float  # C falls with this power of a node's documents.
    second_stage: dict[str, float] | None  # The weight of each term.
    threshold: float | None  # The fitted one, for sets of labels.
    tuning: Tuning | None  # If anything was chosen.
    seed: int  # As for `train`.
    held_out: HeldOutEstimate | None  # From the last time that documents were held out.
    estimate: Estimate | None  # Where it stands now.
    curve: list[Estimate]  # Where it has stood, as rows were checked.
    names_in_text: bool  # Whether the names of classes are looked for in texts.
    rules: int  # How many it has.
    sources: list[Source]  # Of `--weak` and `--unlabelled`. An export lists none.
    calibrated: bool  # Whether its scores are probabilities.
    calibrated_on: int  # The fair rows that they rest on.
    refit_due: bool  # Whether a refit was put off.
    weight_bytes: int  # The size of its weights.
    bytes: int  # The size of all its files.
    history: list[dict[str, Any]]  # Its trainings, updates and prunings.
    tree: list[TreeNode]  # Its nodes, down to `--depth`.
    diagnostics: NotRequired[Diagnostics]  # With `--json` or `--diagnostics`.


class Verification(TypedDict):
    """The result of `verify`."""

    versions: list[int]  # Those that were checked.
    files: int  # How many they have.
    bytes: int  # Their size.


class NodeWeights(TypedDict):
    """The result of `Model.weights`. The margins of vectors x are x @ weights.T + biases + x.sum(1) × slopes."""

    children: list[NodePath]  # In the routing tree.
    weights: "sparse.csr_array"  # A row for each child, and a column for each hashed feature.
    biases: "np.ndarray"  # By child.
    slopes: "np.ndarray"  # By child.
    link: Literal["hinge", "softmax", "sigmoid"]  # How a margin becomes a log-score.
