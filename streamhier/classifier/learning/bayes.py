"""Multinomial naive Bayes with Laplace smoothing over the model's V features.

    log p(c) + Σ x_f log((n_fc + 1) / (n_c + V))  =  log p(c) + Σ x_f log(n_fc + 1) - (Σ x_f) log(n_c + V)

The right-hand form is sparse: weights log(n_fc + 1), a bias and a slope. Priors are left unnormalised, since the
softmax over siblings does that.
"""

import numpy as np

from streamhier.classifier.learning.examples import ExampleChunk, Examples
from streamhier.classifier.learning.panel import Panel
from streamhier.core.kernels.compiling import kernel


def fit(examples: Examples, panels: list[Panel], vocabulary: int) -> None:
    for index in range(len(examples)):
        chunk = examples[index]
        for panel in panels:
            add_by_child(chunk, panel.weights, panel.first, panel.count)
    for panel in panels:
        counts = panel.weights
        panel.slopes[:] = -np.log(counts[1:, : panel.count].sum(0, dtype=np.float64) + max(vocabulary, 1))
        counts[0] = np.log(np.maximum(counts[0], 1))
        np.log1p(counts[1:], out=counts[1:])
        panel.objectives[:], panel.epochs = np.nan, 1


def add_by_child(chunk: ExampleChunk, sums: np.ndarray, first: int, count: int) -> None:
    _count(*chunk[:3], *chunk[4:6], sums, first, count)


@kernel
def _count(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    target_offsets: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    first: int,
    count: int,
) -> None:
    """counts[f, c] += x_f for each document of child first + c. The bias feature counts the documents."""
    for row in range(len(offsets) - 1):
        for target in range(target_offsets[row], target_offsets[row + 1]):
            if first <= targets[target] < first + count:
                for k in range(offsets[row], offsets[row + 1]):
                    counts[features[k], targets[target] - first] += values[k]
