"""The blocks of weights that stay in memory.

The first to be needed stay for good: those are the nodes near the root, which every document visits. Nothing is ever
evicted, so threads can search the cache while another adds to it; and when a model outgrows the cache, batches sweep
through it, for which evicting the least recently used block would be the worst rule.
"""

import threading
from collections.abc import Iterator

import numpy as np

from streamhier.classifier.tree_model import TreeModel

_LOCKS = 61


class BlockCache:
    """Blocks are loaded by group: group 2n holds the classifiers of node n, and 2n + 1 the centroids of its leaves."""

    def __init__(self, tree_model: TreeModel, capacity: int) -> None:
        """`capacity` is in bytes. Pages that are never filled are never resident."""
        self.tree_model = tree_model
        self.bounds = tree_model.group_bounds
        self.ready = np.zeros(2 * len(tree_model.routing), np.bool_)  # all of the group's blocks are here
        self.places = np.zeros(len(tree_model.blocks), np.int64)  # where each block starts in `data`
        self.data = np.empty(min(int(tree_model.block_sizes.sum()), max(capacity, 0) // 4), np.uint32)
        self._ends = np.concatenate([[0], np.cumsum(tree_model.block_sizes)])
        self._used = 0
        self._placing = threading.Lock()
        self._loading = [threading.Lock() for _ in range(_LOCKS)]  # by group, so that several can load at once

    def blocks_of(self, group: int) -> Iterator[np.ndarray]:
        """From the cache if they fit there, and otherwise one at a time from the store."""
        cached = self.admit(group)
        for index in range(*self.bounds[group : group + 2]):
            start = self.places[index]
            yield (
                self.data[start : start + self.tree_model.block_sizes[index]]
                if cached
                else self.tree_model.block(index).read()
            )

    def admit_all(self, groups: np.ndarray) -> None:
        for group in dict.fromkeys(groups[~self.ready[groups]].tolist()):
            self.admit(group)

    def admit(self, group: int) -> bool:
        """Load a group's blocks, unless there is no room."""
        first, stop = self.bounds[group : group + 2].tolist()
        with self._loading[group % _LOCKS]:
            if self.ready[group]:
                return True
            with self._placing:
                start, end = self._used, self._used + self._ends[stop] - self._ends[first]
                if end > len(self.data):
                    return False
                self._used = end
            for index in range(first, stop):
                block = self.tree_model.block(index).read()
                self.data[start : start + len(block)] = block
                self.places[index], start = start, start + len(block)
            self.ready[group] = True
            return True
