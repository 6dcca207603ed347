"""The last part of the second stage: the classes whose names are in a text join its best leaves, and all are weighed.

    log-odds that a candidate is right  =  weights · its TERMS

A class needs no document to be named, so this finds classes that the classifiers hardly know. The log-odds become a
margin, and that a log-score, as an SVM's would. `training/selection/naming.py` fits the weights.
"""

from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.panel import HINGE
from streamhier.classifier.search.beam import EMPTY, to_log_scores
from streamhier.corpus.features.names import field_of

LOG_ODDS_A_MARGIN = 4.0
# Each term, with the weight that it has until documents say otherwise: about that of a fit on library titles. All but
# the first six are 0 without a match.
TERMS = {
    "constant": 0.0,
    "margin": LOG_ODDS_A_MARGIN,  # by the classifiers and the rest of the second stage
    "behind": 0.0,  # the best margin
    "is_first": 0.0,
    "log_size": 0.0,  # of the class, in documents
    "inverse_size": 0.0,
    "is_named": -0.3,
    "is_added": 0.0,  # The search did not find it, so its margin is taken to be that of the last that it did.
    "log_count": 0.6,
    "place": -0.1,
    "log_letters": 0.3,
    "share_differing": -2.0,
    "has_several_words": 0.8,
    "is_title": 0.2,
    "outdone": -0.7,
    "reliability": 1.5,  # the logarithm of how often this class's name was right, against how often any is
    "log_matches": -0.3,  # of the whole text
    "named_inverse_size": 0.6,
    "named_margin": -2.0,
}
_OF_ANY = 6
_IMAGINED_RIGHT = 1.0  # matches of each class, with as many wrong as is usual, beside those that were counted
_LOWEST = -3.0  # margin


class Pool(NamedTuple):
    leaves: np.ndarray  # int32, (documents, candidates): -1 for none
    terms: np.ndarray  # float32, (TERMS, those that are not -1)

    def log_scores(self, weights: np.ndarray) -> np.ndarray:
        margins = (np.einsum("t,ti->i", weights, self.terms) / LOG_ODDS_A_MARGIN).astype(np.float32)
        to_log_scores(margins[None], HINGE)
        scores = np.full(self.leaves.shape, EMPTY)
        scores[self.leaves >= 0] = margins
        return scores


class Naming(NamedTuple):
    weights: np.ndarray  # float64, one for each of the TERMS
    counts: np.ndarray  # as `name_counts` gives them

    @classmethod
    def unfitted(cls, counts: np.ndarray) -> "Naming":
        return cls(np.array(list(TERMS.values())), counts)


class Namer:
    """For one routing tree. classes: by routing node. sizes: by class."""

    def __init__(self, counts: np.ndarray, classes: np.ndarray, is_leaf: np.ndarray, sizes: np.ndarray) -> None:
        self._classes, self._sizes = classes, np.maximum(sizes, 1).astype(np.float32)
        leaves = np.flatnonzero(is_leaf)[::-1]
        self._leaves = np.full(
            len(sizes) + 1, -1, np.int32
        )  # by class; the last is for one that is newer than the tree
        self._leaves[classes[leaves]], self._leaves[0] = leaves, -1
        named, right = counts[: len(sizes)].T
        usual = (right.sum() + 1) / (named.sum() + 2)
        self._reliabilities = np.zeros(len(sizes), np.float32)
        self._reliabilities[: len(named)] = np.log((right + _IMAGINED_RIGHT) / (usual * named + _IMAGINED_RIGHT))

    def pool(self, leaves: np.ndarray, scores: np.ndarray, matches: np.ndarray, *, adding: bool) -> Pool:
        """These best leaves of each document, and if `adding`, the other classes that it names."""
        named, is_leaf = matches >> 32, leaves >= 0
        own, is_other = np.zeros(leaves.shape, np.int64), np.full(matches.shape, adding)
        for rank, classes in enumerate(self._classes[leaves].T):
            rows, columns = np.nonzero(named == classes[:, None])
            own[rows, rank], is_other[rows, columns] = matches[rows, columns], False
        added = np.where(is_other, self._leaves[np.minimum(named, len(self._leaves) - 1)], -1)
        margins = np.maximum(1 - np.cbrt(-scores), _LOWEST)
        last = np.where(is_leaf, margins, 1).min(1, keepdims=True)
        pooled = np.hstack([leaves, added])
        rows, ranks = np.nonzero(pooled >= 0)
        margin = np.hstack([margins, np.broadcast_to(last, added.shape)])[rows, ranks]
        classes, found = self._classes[pooled[rows, ranks]], np.hstack([own, matches])[rows, ranks]
        sizes, terms = self._sizes[classes], np.zeros((len(TERMS), len(rows)), np.float32)
        terms[0], terms[1:_OF_ANY] = 1, (margin, margin - margins[rows, 0], ranks == 0, np.log(sizes), 1 / sizes)
        at = np.flatnonzero(found)
        letters, differing = field_of(found[at], "letters"), field_of(found[at], "differing")
        terms[_OF_ANY:, at] = (
            np.ones(len(at)),
            ranks[at] >= leaves.shape[1],
            np.log(field_of(found[at], "count")),
            field_of(found[at], "place"),
            np.log(letters),
            differing / letters,
            field_of(found[at], "words") > 1,
            field_of(found[at], "is_title"),
            field_of(found[at], "outdone"),
            self._reliabilities[classes[at]],
            np.log(np.count_nonzero(matches, axis=1)[rows[at]]),
            1 / sizes[at],
            margin[at],
        )
        return Pool(pooled, terms)
