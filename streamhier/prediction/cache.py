"""The blocks of weights that stay in memory.

The first to be needed stay for good: those are the nodes near the root, which every document visits. Nothing is ever
evicted, so threads can search the cache while another adds to it; and when a model outgrows the cache, batches sweep
through it, for which evicting the least recently used block would be the worst rule.
"""

import threading
from collections.abc import Iterator

import numpy as np

from streamhier.learning.cascade import Cascade


class BlockCache:
    def __init__(self, cascade: Cascade, capacity: int) -> None:
        """`capacity` is in bytes. Pages that are never filled are never resident."""
        self.cascade = cascade
        self.words = np.empty(min(int(cascade.block_words.sum()), max(capacity, 0) // 4), np.uint32)
        self.places = np.zeros(len(cascade.blocks), np.int64)  # where each block starts in `words`
        self.ready = np.zeros(len(cascade.routing), np.bool_)  # all of the node's blocks are here
        self._ends = np.concatenate([[0], np.cumsum(cascade.block_words)])
        self._used = 0
        self._lock = threading.Lock()

    def blocks_of(self, node: int) -> Iterator[np.ndarray]:
        """From the cache if they fit there, and otherwise one at a time from the store."""
        cached = self.admit(node)
        for index in range(*self.cascade.first_block[node : node + 2]):
            start = self.places[index]
            yield (
                self.words[start : start + self.cascade.block_words[index]]
                if cached
                else self.cascade.block(index).read()
            )

    def admit(self, node: int) -> bool:
        """Load a node's blocks, unless there is no room."""
        first, stop = self.cascade.first_block[node : node + 2].tolist()
        with self._lock:
            if not self.ready[node] and self._used + self._ends[stop] - self._ends[first] <= len(self.words):
                for index in range(first, stop):
                    block = self.cascade.block(index).read()
                    self.words[self._used : self._used + len(block)] = block
                    self.places[index] = self._used
                    self._used += len(block)
                self.ready[node] = True
            return bool(self.ready[node])
