"""Pairs of classes that the documents cannot tell apart.

Each class is tried against its nearest. Every sampled document of the two goes to the nearer of their centroids, having
been left out of its own. If the classes are one, half go wrong.
"""

from collections.abc import Iterator

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.results.advice import MergeAdvice
from streamhier.evaluation.advice.classes import ClassSample
from streamhier.evaluation.advice.neighbours import BY_CHANCE, Neighbours
from streamhier.model.scores.promises import lower_bound
from streamhier.taxonomy.tree import Taxonomy

_TRIED = 2  # neighbours of each kind
_LEAST_DOCUMENTS = 3  # of each class
_LEAST_CONFUSION = 0.2  # that must be proven


def merges(taxonomy: Taxonomy, sample: ClassSample, *neighbours: Neighbours) -> Iterator[MergeAdvice]:
    """The surest first."""
    sizes, others = np.diff(sample.offsets), np.hstack([one.rows[:, :_TRIED] for one in neighbours])
    pairs = np.column_stack([np.repeat(np.arange(len(sizes)), others.shape[1]), others.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 1] >= 0], axis=1), axis=0)
    pairs = np.ascontiguousarray(pairs[sizes[pairs].min(1) >= _LEAST_DOCUMENTS])
    matrix, confused = sample.documents, np.zeros(pairs.shape, np.int64)
    arrays = np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32), matrix.data
    _count_confused(pairs, sample.offsets, *arrays, np.zeros((matrix.shape[1], 2), np.float32), confused)
    # Both classes count alike, or a small one that a large one swallows would hardly show. The smaller sets the noise.
    shares, counts = (confused / sizes[pairs]).mean(1), 4 / (1 / sizes[pairs]).sum(1)
    proven = lower_bound(np.minimum(shares, 0.5) * counts, counts)
    found = np.flatnonzero(proven >= _LEAST_CONFUSION)
    strengths = proven[found] * np.sqrt([_closeness(pair, neighbours) for pair in pairs[found]])
    for at in found[np.argsort(-strengths, kind="stable")]:
        order = np.argsort(sample.sizes[pairs[at]])
        pair, wrong = pairs[at, order], confused[at, order]
        yield {
            "paths": [taxonomy.path(int(node)) for node in sample.classes[pair]],
            "documents": int(sizes[pair].sum()),
            "confused": int(wrong.sum()),
            "evidence": f"{wrong[0]:,} of {sizes[pair[0]]:,} documents of the first, and {wrong[1]:,} of "
            f"{sizes[pair[1]]:,} of the second, are more like the other class than their own. If they were one class, "
            "about half would be",
        }


def _closeness(pair: np.ndarray, neighbours: tuple[Neighbours, ...]) -> float:
    """The cosine of the two, over that of each to its next nearest. A mixed class is confused with many alike."""
    rows = np.hstack([one.rows[pair] for one in neighbours])
    cosines = np.hstack([one.cosines[pair] for one in neighbours])
    is_other = rows == pair[::-1, None]
    return float(cosines[is_other].max() / (np.where(is_other, 0, cosines).max(1).mean() + BY_CHANCE))


@kernel
def _count_confused(
    pairs: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    confused: np.ndarray,
) -> None:
    """Class c has the documents from bounds[c] to bounds[c + 1], which have unit length or none. sums: zeros."""
    for pair in range(len(pairs)):
        first_square = second_square = 0.0
        for side in range(2):
            for k in range(offsets[bounds[pairs[pair, side]]], offsets[bounds[pairs[pair, side] + 1]]):
                growth = values[k] * (2 * sums[columns[k], side] + values[k])
                first_square, second_square = first_square + growth * (1 - side), second_square + growth * side
                sums[columns[k], side] += values[k]
        for side in range(2):
            own_square, other_square = (second_square, first_square) if side else (first_square, second_square)
            for document in range(bounds[pairs[pair, side]], bounds[pairs[pair, side] + 1]):
                own = other = square = 0.0
                for k in range(offsets[document], offsets[document + 1]):
                    own += values[k] * sums[columns[k], side]
                    other += values[k] * sums[columns[k], 1 - side]
                    square += values[k] * values[k]
                to_own = (own - square) / np.sqrt(max(own_square - 2 * own + square, 1e-6))
                confused[pair, side] += other / np.sqrt(max(other_square, 1e-6)) > to_own + 1e-5
        for side in range(2):
            for k in range(offsets[bounds[pairs[pair, side]]], offsets[bounds[pairs[pair, side] + 1]]):
                sums[columns[k], side] = 0
