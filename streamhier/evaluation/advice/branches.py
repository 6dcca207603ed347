"""Which top-level branch a class would be put in by a classifier that has learned from all the other classes.

The classifier is a ridge regression on the centroids. Unlike a cosine, it learns which words say nothing of a branch.
With H = (K + λI)⁻¹ for the cosines K, and Y the branches, its scores for class i when that is left out are
Y[i] - (HY)[i] / H[i, i], so one solve serves every class.
"""

import numpy as np
from scipy import linalg, sparse

from streamhier.evaluation.advice.neighbours import compact
from streamhier.taxonomy.tree import Taxonomy

MOST_CLASSES = 2000  # that it learns from, since K is dense
_RIDGE = 0.3
_ROWS_A_PRODUCT = 200


def top_branches(taxonomy: Taxonomy) -> np.ndarray:
    """Each node's ancestor at the first level that has several nodes."""
    level = int(np.argmax(np.bincount(taxonomy.depths[taxonomy.nodes]) > 1))
    branches = np.arange(len(taxonomy))
    while len(deep := np.flatnonzero(taxonomy.depths[branches] > max(level, 1))):
        branches[deep] = taxonomy.parents[branches[deep]]
    return branches


def branch_scores(centroids: sparse.csr_array, branches: np.ndarray, asked: int) -> list[dict[int, float]]:
    """For the first so many rows: each branch's score, which is near 1 for a sure one and near 0 for the others."""
    centroids, count = compact(centroids), len(branches)
    cosines, columns = np.empty((count, count), np.float32), centroids.T.tocsr()
    for start in range(0, count, _ROWS_A_PRODUCT):
        rows = slice(start, start + _ROWS_A_PRODUCT)
        cosines[rows] = (centroids[rows] @ columns).toarray()
    cosines[np.diag_indices(count)] += _RIDGE
    factor = linalg.cho_factor(cosines.T, overwrite_a=True)
    inverse = linalg.cho_solve(factor, np.eye(count, asked, dtype=np.float32))
    names, places = np.unique(branches, return_inverse=True)
    scores = np.zeros((len(names), asked))
    np.subtract.at(scores, places, inverse / inverse.diagonal())
    scores[places[:asked], np.arange(asked)] += 1
    return [dict(zip(names.tolist(), own.tolist(), strict=True)) for own in scores.T]
