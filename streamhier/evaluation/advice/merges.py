"""Pairs of classes that the documents cannot tell apart.

Each class is tried against its nearest. Every sampled document of the two goes to the nearer of their centroids, having
been left out of its own. If the classes are one, half go wrong.
"""

from collections.abc import Callable, Iterator

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.results.advice import MergeAdvice
from streamhier.evaluation.advice.classes import MOST_DOCUMENTS, ClassSample
from streamhier.evaluation.advice.neighbours import BY_CHANCE, Neighbours
from streamhier.model.scores.promises import lower_bound
from streamhier.taxonomy.tree import Taxonomy

_TRIED = 2  # neighbours of each kind
_SUSPECTS = 200  # pairs. Where classes are many, the sample has few documents of each, so these are sampled again.
_LEAST_DOCUMENTS = 3  # of each class
_LEAST_CONFUSION = 0.2  # that must be proven


def merges(
    taxonomy: Taxonomy, sample: ClassSample, sample_of: Callable[[np.ndarray], ClassSample], *neighbours: Neighbours
) -> Iterator[MergeAdvice]:
    """The surest first. `sample_of` samples just some classes."""
    sizes, others = np.diff(sample.offsets), np.hstack([one.rows[:, :_TRIED] for one in neighbours])
    pairs = np.column_stack([np.repeat(np.arange(len(sizes)), others.shape[1]), others.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 1] >= 0], axis=1), axis=0)
    pairs = pairs[sizes[pairs].min(1) >= _LEAST_DOCUMENTS]
    weights, available = np.sqrt(_closeness(pairs, neighbours)), np.minimum(sample.sizes, MOST_DOCUMENTS)
    provable = _proven(_confused(pairs, sample) / sizes[pairs], available[pairs])
    suspects = np.argsort(-provable * weights, kind="stable")[:_SUSPECTS]
    pairs, weights = pairs[suspects], weights[suspects]
    if (sizes[pairs] < available[pairs]).any():
        classes = sample.classes[pairs]
        sample = sample_of(np.unique(classes))
        pairs, sizes = sample.classes.searchsorted(classes), np.diff(sample.offsets)
    confused = _confused(pairs, sample)
    proven = _proven(confused / sizes[pairs], sizes[pairs])
    found = np.flatnonzero(proven >= _LEAST_CONFUSION)
    for at in found[np.argsort(-(proven * weights)[found], kind="stable")]:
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


def _proven(shares: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """A lower bound on each pair's confusion. Both classes count alike, or a small one that a large one swallows would
    hardly show. The smaller sets the noise."""
    counts = 4 / (1 / documents).sum(1)
    return lower_bound(np.minimum(shares.mean(1), 0.5) * counts, counts)


def _closeness(pairs: np.ndarray, neighbours: tuple[Neighbours, ...]) -> np.ndarray:
    """The cosine of the two, over that of each to its next nearest. A mixed class is confused with many alike."""
    rows = np.hstack([one.rows[:, :_TRIED] for one in neighbours])[pairs]
    cosines = np.hstack([one.cosines[:, :_TRIED] for one in neighbours])[pairs]
    is_other = rows == pairs[:, ::-1, None]
    between, next_nearest = (cosines * is_other).max((1, 2)), (cosines * ~is_other).max(2).mean(1)
    return np.asarray(between / (next_nearest + BY_CHANCE))


def _confused(pairs: np.ndarray, sample: ClassSample) -> np.ndarray:
    """For each class of each pair: its documents that are nearer to the other."""
    matrix, confused = sample.documents, np.zeros(pairs.shape, np.int64)
    arrays = np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32), matrix.data
    sums = np.zeros((matrix.shape[1], 2), np.float32)
    _count_confused(np.ascontiguousarray(pairs), sample.offsets, *arrays, sums, confused)
    return confused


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
