"""Documents as hashed terms, the form that the tokeniser gives and shards keep."""

from typing import NamedTuple

import numpy as np

FEATURE_BITS = 22
FEATURES = 1 << FEATURE_BITS
FEATURE_SHIFT = 32 - FEATURE_BITS
FAMILY_SHIFT = 8
MAX_COUNT = 255
WORD, PAIR, GRAM, DENSE = range(4)
KINDS = 1 << FEATURE_SHIFT  # of a term: its low bits, which are its family and count
GROUP = GRAM << FAMILY_SHIFT  # the kind of the term that names a stored document's group, since no n-gram counts 0
NAMED = WORD << FAMILY_SHIFT  # that of the terms which record the names of classes in its text


class Terms(NamedTuple):
    """A term is feature << 10 | family << 8 | count; a document has each feature once."""

    offsets: np.ndarray  # int64, (documents + 1)
    terms: np.ndarray  # uint32
    values: np.ndarray  # float32: for vector input, a value for each term, in place of its count; otherwise empty

    def followed_by(self, offsets: np.ndarray, terms: np.ndarray) -> "Terms":
        """Each text with more terms after its own."""
        lengths = np.column_stack([np.diff(self.offsets), np.diff(offsets)]).ravel()
        are_added = np.repeat(np.resize([False, True], len(lengths)), lengths)
        joined = np.empty(len(are_added), np.uint32)
        joined[~are_added], joined[are_added] = self.terms, terms
        return Terms(self.offsets + offsets, joined, self.values)
