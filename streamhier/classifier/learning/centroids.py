"""Each leaf's centroid, at unit length, for the second stage of prediction.

A path's score comes from classifiers that never saw each other's documents. How close a document is to a class's
centroid means the same everywhere, which helps most when classes have few documents. A node keeps its leaves' centroids
in blocks of their own, which only the second stage reads.
"""

import numpy as np

from streamhier.classifier import blocks
from streamhier.classifier.learning.bayes import add_by_child
from streamhier.classifier.learning.examples import Examples
from streamhier.classifier.learning.panel import padded, zero_rows

_CUTOFF = 0.01  # of a centroid's length. Smaller entries are most of its size, and little of any cosine.


def block_of(examples: Examples, first: int, leaves: np.ndarray, width: int, lanes: int, length: float) -> np.ndarray:
    """For the children from `first`, of which `leaves` (bool) are leaves. A margin is then length × the cosine."""
    entries = []
    for start in range(0, len(leaves), lanes):
        wanted = leaves[start : start + lanes]
        sums = zero_rows(examples.numbering.size, padded(len(wanted)))
        for index in range(len(examples) if wanted.any() else 0):
            add_by_child(examples[index], sums, first + start, len(wanted))
        lengths = np.sqrt(np.einsum("fc,fc->c", sums[1:], sums[1:])) + np.float32(1e-20)
        cutoffs = np.full(len(lengths), np.inf, np.float32)
        cutoffs[: len(wanted)][wanted] = _CUTOFF * lengths[: len(wanted)][wanted]
        entries.append(blocks.harvest(sums, examples.numbering.met, width + first + start, cutoffs, 2 * lengths))
    constants = np.zeros((3, len(leaves)), np.float32)
    constants[0] = 2 * length
    return blocks.pack(np.concatenate(entries), width + first, 0, constants)
