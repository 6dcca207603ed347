"""Beam search over a batch, reading nodes from the store as documents come to need them."""

from typing import NamedTuple

import numpy as np

from streamhier.features.weighting import Weighted
from streamhier.learning.blocks import LINK
from streamhier.learning.cascade import Cascade
from streamhier.prediction import beam
from streamhier.prediction.beam import CLUES, FINISHED, QUOTA, TAKEN, VISITS, WAITING
from streamhier.prediction.cache import BlockCache
from streamhier.taxonomy.tree import Taxonomy
from streamhier.workers import checkpoint

RERANKED = 10
_STATE_BYTES = 16 << 20
_MARGINS_AT_ONCE = 1 << 20
_ROWS_A_CALL = 8192
_NO_MARGINS = np.empty((0, 0), np.float32)


class Found(NamedTuple):
    leaves: np.ndarray  # int32, (documents, K): routing nodes, best first; -1 where there are no more
    classes: np.ndarray  # the same, as taxonomy nodes
    scores: np.ndarray  # float32: log-scores
    clues: np.ndarray  # float32, (documents, taxonomy levels, CLUES): about the best path
    visits: np.ndarray  # the nodes scored for each document
    evidence: np.ndarray  # bool: the document has a feature that the model knows


class Searcher:
    """Safe to share among threads."""

    def __init__(self, cascade: Cascade, taxonomy: Taxonomy, cache_bytes: int) -> None:
        self.cascade, self.cache = cascade, BlockCache(cascade, cache_bytes)
        routing = cascade.routing
        self._levels = int(taxonomy.depths[routing.nodes].max())
        self._tree = routing.first_child, routing.nodes, cascade.first_block, taxonomy.parents, taxonomy.depths
        self._widest = int(routing.widths.max())
        self._classes = np.append(routing.nodes, np.int32(-1))
        self._leaves = len(routing) - len(routing.inner)
        self._level_sizes = np.concatenate([[0], np.diff(routing.level_starts)])

    def search(self, documents: Weighted, width: int, top_k: int) -> Found:
        reranked = min(width, RERANKED, self._leaves) if self.cascade.reranks and width > 1 else 0
        count, given = len(documents.squares), min(top_k, self._leaves)
        top_k = max(given, reranked)
        # One slot more than can be taken, so that even the narrowest beam sees the runner-up.
        slot_starts = np.minimum(self._level_sizes, min(max(width, top_k), self._leaves) + 1).cumsum()
        leaves, scores = np.full((count, top_k), -1, np.int32), np.full((count, top_k), -np.inf, np.float32)
        clues = np.zeros((count, self._levels, CLUES), np.float32)
        state = np.zeros((count, TAKEN + len(slot_starts)), np.int32)
        state[:, QUOTA] = min(width, self._leaves)
        step = max(1, _STATE_BYTES // (12 * int(slot_starts[-1])))
        for start in range(0, count, step):
            rows = slice(start, start + step)
            part = documents.offsets[start : start + step + 1], documents.features, documents.values
            self._search(
                part,
                state[rows],
                (leaves[rows], scores[rows], np.empty_like(scores[rows]), clues[rows]),
                slot_starts,
                reranked,
            )
        evidence = documents.offsets[1:] > documents.offsets[:-1]
        leaves = leaves[:, :given]
        return Found(
            leaves, self._classes[leaves], np.ascontiguousarray(scores[:, :given]), clues, state[:, VISITS], evidence
        )

    def margins(self, node: int, documents: tuple[np.ndarray, ...], rows: np.ndarray) -> tuple[np.ndarray, int]:
        """The margins of a node's children for some documents, and their link."""
        margins, link = self._with_bonuses(node, documents, rows)
        return margins[:, : margins.shape[1] // 2], link

    def _with_bonuses(self, node: int, documents: tuple[np.ndarray, ...], rows: np.ndarray) -> tuple[np.ndarray, int]:
        margins, link = np.zeros((len(rows), 2 * self.cascade.routing.widths[node]), np.float32), 0
        for block in self.cache.blocks_of(node):
            checkpoint()
            beam.add_margins(block, rows, *documents[:3], margins)
            link = max(link, int(block[LINK]))  # That of centroids is 0.
        return margins, link

    def _search(
        self,
        documents: tuple[np.ndarray, ...],
        state: np.ndarray,
        out: tuple[np.ndarray, ...],
        slot_starts: np.ndarray,
        reranked: int,
    ) -> None:
        nodes = np.zeros((len(state), slot_starts[-1]), np.int32)
        scores = np.full(nodes.shape, -np.inf, np.float32)
        scores[:, 0] = 0
        cache, waiting = self.cache, state[:, WAITING]
        slots, store = (nodes, scores, np.empty_like(scores)), (cache.words, cache.places, cache.ready)
        scratch = beam.scratch(self._widest, self._levels)
        arguments = *documents, state, *slots, *out, slot_starts, *self._tree, *store, reranked, *scratch
        rows = np.arange(len(state))
        while True:
            for start in range(0, len(rows), _ROWS_A_CALL):
                checkpoint()
                beam.advance(rows[start : start + _ROWS_A_CALL], _NO_MARGINS, 0, *arguments)
            rows = np.flatnonzero(waiting != FINISHED)
            if not len(rows):
                return
            rows = rows[np.argsort(waiting[rows], kind="stable")]
            absent = rows[~cache.ready[waiting[rows]]]
            for group in np.split(absent, np.flatnonzero(np.diff(waiting[absent])) + 1) if len(absent) else ():
                node = int(waiting[group[0]])
                if not cache.admit(node):
                    step = max(1, _MARGINS_AT_ONCE // int(self.cascade.routing.widths[node]))
                    for part in (group[at : at + step] for at in range(0, len(group), step)):
                        beam.advance(part, *self._with_bonuses(node, documents, part), *arguments)
