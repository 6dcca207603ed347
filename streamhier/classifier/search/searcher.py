"""The first stage: a beam search over a batch, which reads nodes from the store as documents come to need them."""

from collections.abc import Iterator

import numpy as np

from streamhier.classifier.blocks import FIRST, LINK
from streamhier.classifier.search import beam
from streamhier.classifier.search.beam import EMPTY, FINISHED, QUOTA, TAKEN, WAITING, CachedTree, Documents, Frontier
from streamhier.classifier.search.cache import BlockCache
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.runtime.workers import checkpoint
from streamhier.taxonomy.tree import Taxonomy

_FRONTIER_BYTES = 16 << 20
_MARGINS_AT_ONCE = 1 << 20
_ROWS_A_CALL = 8192
_NO_MARGINS = np.empty((0, 0), np.float32)


class Searcher:
    """A tree model with a cache of its weights. Safe to share among threads."""

    def __init__(self, tree_model: TreeModel, taxonomy: Taxonomy, cache_bytes: int) -> None:
        self.tree_model, self.taxonomy = tree_model, taxonomy
        self.routing = routing = tree_model.routing
        self.leaves = int(np.count_nonzero(routing.nodes[routing.widths == 0]))
        self.levels = int(taxonomy.depths[routing.nodes].max())
        self.classes = np.append(routing.nodes, np.int32(-1))  # by routing node, and -1 for -1
        self._cache = cache = BlockCache(tree_model, cache_bytes)
        self._tree = CachedTree(routing.first_child, routing.nodes, cache.bounds, cache.ready, cache.places, cache.data)
        self._widest = int(routing.widths.max())
        self._level_sizes = np.concatenate([[0], np.diff(routing.level_starts)])

    def rows_at_once(self, width: int) -> int:
        """The documents that one frontier may hold."""
        return max(1, _FRONTIER_BYTES // (12 * int(self._slot_starts(width)[-1])))

    def start(
        self, starts: np.ndarray, bonuses: np.ndarray, last_step: float, beam: int, width: int, top_k: int
    ) -> Frontier:
        """A frontier in which document i is about to take the routing node starts[i].

        It has room for `top_k` leaves, and for the beam to grow to `width`.
        """
        count, slot_starts = len(starts), self._slot_starts(width)
        state = np.zeros((count, TAKEN + len(slot_starts)), np.int32)
        state[:, QUOTA] = min(beam, self.leaves)
        nodes, scores = np.zeros((count, slot_starts[-1]), np.int32), np.full((count, slot_starts[-1]), EMPTY)
        rows, depths = np.arange(count), np.searchsorted(self.routing.level_starts, starts, "right") - 1
        tops, slots = np.full((count, len(slot_starts) - 1), EMPTY), (rows, slot_starts[depths])
        nodes[slots], scores[slots], tops[rows, depths] = starts, bonuses[starts], bonuses[starts]
        leaves = np.full((count, top_k), -1, np.int32)
        leaf_scores = np.full(leaves.shape, EMPTY)
        factor = np.float32(1 + last_step)
        return Frontier(state, nodes, scores, slot_starts, tops, leaves, leaf_scores, bonuses, factor)

    def advance(self, documents: Documents, frontier: Frontier, wanted: int, paths_a_leaf: int = 0) -> None:
        """Search on until each document has so many leaves, or there are no more."""
        waiting, rows = frontier.state[:, WAITING], np.arange(len(frontier.state))
        waiting[:] = 0
        arguments = documents, self._tree, frontier, wanted, paths_a_leaf, beam.Scratch.of(self._widest)
        while True:
            for start in range(0, len(rows), _ROWS_A_CALL):
                checkpoint()
                beam.advance(rows[start : start + _ROWS_A_CALL], _NO_MARGINS, 0, *arguments)
            rows = np.flatnonzero(waiting != FINISHED)
            if not len(rows):
                return
            rows = rows[np.argsort(waiting[rows], kind="stable")]
            self._cache.admit_all(2 * waiting[rows])
            absent = rows[~self._cache.ready[2 * waiting[rows]]]
            for node, group in _runs(absent, waiting[absent]):
                for part in self.parts(node, group):
                    beam.advance(part, *self.margins(node, documents, part), *arguments)

    def margins(self, node: int, documents: Documents, rows: np.ndarray) -> tuple[np.ndarray, int]:
        """The margins of a node's children for some documents, and their link."""
        return self._products(node, documents, rows, centroids=False)

    def log_scores(self, documents: Documents, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Of the path of document rows[i] to the routing node nodes[i], by the classifiers alone."""
        totals, nodes, routing = np.zeros(len(rows)), nodes.copy(), self.routing
        for start in routing.level_starts[-2:0:-1]:
            places = np.flatnonzero(nodes >= start)
            places = places[np.argsort(nodes[places], kind="stable")]
            for parent, group in _runs(places, routing.parents[nodes[places]]):
                for part in self.parts(parent, group):
                    margins, link = self.margins(parent, documents, rows[part])
                    beam.to_log_scores(margins, link)
                    totals[part] += margins[np.arange(len(part)), nodes[part] - routing.first_child[parent]]
            nodes[places] = routing.parents[nodes[places]]
        return totals

    def centroid_margins(self, documents: Documents, leaves: np.ndarray) -> np.ndarray:
        """For leaves[i, k], the product of document i with the leaf's stored centroid; 0 if it has none, or is -1."""
        return self._at_parents(documents, leaves, centroids=True)

    def last_steps(self, documents: Documents, leaves: np.ndarray) -> np.ndarray:
        """For leaves[i, k], document i's log-score for the step from the leaf's parent; 0 if it is -1."""
        return self._at_parents(documents, leaves, centroids=False)

    def _at_parents(self, documents: Documents, leaves: np.ndarray, *, centroids: bool) -> np.ndarray:
        found, places = np.zeros(leaves.size, np.float32), np.flatnonzero(leaves.ravel() >= 0)
        parents = self.routing.parents[leaves.ravel()[places]]
        order = np.argsort(parents, kind="stable")
        places, parents = places[order], parents[order]
        self._cache.admit_all(2 * parents + centroids)
        cached = self._cache.ready[2 * parents + centroids]  # Most nodes have too few documents for a call each.
        pairs = places[cached] // leaves.shape[1], leaves.ravel()[places[cached]].astype(np.int32), parents[cached]
        sums = np.empty(len(pairs[0]), np.float32)
        beam.at_parents(*pairs, int(centroids), documents, self._tree, beam.Scratch.of(self._widest), sums)
        found[places[cached]] = sums
        for node, group in _runs(places[~cached], parents[~cached]):
            for part in self.parts(node, group):
                rows, copies = np.unique(part // leaves.shape[1], return_inverse=True)
                products, link = self._products(node, documents, rows, centroids=centroids)
                if not centroids:
                    beam.to_log_scores(products, link)
                found[part] = products[copies, leaves.ravel()[part] - self.routing.first_child[node]]
        return found.reshape(leaves.shape)

    def _products(
        self, node: int, documents: Documents, rows: np.ndarray, *, centroids: bool
    ) -> tuple[np.ndarray, int]:
        width = int(self.routing.widths[node])
        products, link = np.zeros((len(rows), width), np.float32), 0
        for block in self._cache.blocks_of(2 * node + centroids):
            checkpoint()
            beam.add_margins(block, rows, documents, products, int(block[FIRST]) - width * centroids)
            link = int(block[LINK])
        return products, link

    def parts(self, node: int, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows, as many at a time as may have their margins at this node in memory."""
        step = max(1, _MARGINS_AT_ONCE // int(self.routing.widths[node]))
        return (rows[at : at + step] for at in range(0, len(rows), step))

    def _slot_starts(self, width: int) -> np.ndarray:
        """One slot more than can be taken, so that even the narrowest beam sees the runner-up."""
        return np.asarray(np.minimum(self._level_sizes, min(width, self.leaves) + 1).cumsum())


def _runs(items: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each key with its items. The keys are sorted, and not negative."""
    if len(items):
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        yield from zip(keys[starts].tolist(), np.split(items, starts[1:]), strict=True)
