"""The second stage: reordering the best leaves of a search by how close the document is to each one's centroid."""

import numpy as np

from streamhier.prediction.beam import Documents
from streamhier.prediction.search import Searcher

CANDIDATES = 10


def rerank(
    searcher: Searcher, documents: Documents, leaves: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The leaves in order of log-score plus bonus, with those sums, which are lowered so as to stay negative."""
    bonuses = np.where(leaves >= 0, searcher.centroid_margins(documents, leaves), -np.inf)
    scores = scores + (bonuses - bonuses.max(1, keepdims=True))
    order = np.argsort(-scores, axis=1, kind="stable")
    return np.take_along_axis(leaves, order, 1), np.take_along_axis(scores, order, 1)
