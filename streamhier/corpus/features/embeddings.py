"""The dense channel: an embedding as further terms of a document, one for each dimension.

Such a term has the family DENSE, and in place of a count the dimension's value as a signed byte. A document's dense
terms come last and in order. So shards, updates, pruning and exports treat them as they treat any other term.
"""

import numpy as np

from streamhier.corpus.features.terms import DENSE, FAMILY_SHIFT, FEATURE_SHIFT, FEATURES

_STEP = 0x1E3779  # odd, so that the dimensions are spread over all the buckets of a block and never collide


def dense_features(dimensions: int) -> np.ndarray:
    return (np.arange(1, dimensions + 1) * _STEP % FEATURES).astype(np.uint32)


def quantised(vectors: np.ndarray) -> np.ndarray:
    """int8: each row with 127 as its largest size. Only its direction is used, so the scale need not be kept."""
    largest = np.abs(vectors).max(1, keepdims=True, initial=0)
    return np.asarray(np.rint(127 * (vectors / np.where(largest > 0, largest, 1))), np.int8)


def dense_terms(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and terms of quantised vectors. A row of zeros has no terms."""
    present, dimensions = vectors.any(1), vectors.shape[1]
    terms = dense_features(dimensions) << FEATURE_SHIFT | DENSE << FAMILY_SHIFT | vectors[present].view(np.uint8)
    return np.concatenate([[0], np.cumsum(present)]) * dimensions, terms.ravel()


def directions(terms: np.ndarray, stops: np.ndarray, dimensions: int) -> np.ndarray:
    """float64, (documents, dimensions), at unit length: of the documents with dense terms that end at `stops`."""
    values = terms[stops[:, None] + np.arange(-dimensions, 0)].astype(np.uint8).view(np.int8).astype(np.float64)
    return np.asarray(values / np.maximum(np.sqrt(np.square(values).sum(1, keepdims=True)), 1))
