"""The best classes of each document: the search finds them, and the second stage adjusts their order."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamhier.classifier.opinion import Opinion
from streamhier.classifier.search.beam import EMPTY, VISITS, Documents, Frontier
from streamhier.classifier.search.confidence import confidence_features
from streamhier.classifier.search.naming import Namer, Naming, Pool
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import RERANKED_LEAVES, SecondStage, reranked
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.weighting import Weighted
from streamhier.taxonomy.tree import ROOT

_NO_SECOND_STAGE = SecondStage()
_NAMED_AT_ONCE = 2048  # documents, each of which may have a hundred candidates


class Candidates(NamedTuple):
    leaves: np.ndarray  # int32, (documents, K): routing nodes, best first; -1 where there are no more
    classes: np.ndarray  # the same, as taxonomy nodes
    scores: np.ndarray  # float32: log-scores, which differ as they do with the second stage's bonuses
    confidence: np.ndarray  # the confidence features of the best path
    visits: np.ndarray  # the nodes scored for each document
    known: np.ndarray  # as in `Weighted`
    terms: np.ndarray

    @property
    def evidence(self) -> np.ndarray:
        """Whether each document has a feature that the model knows."""
        return self.known > 0

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Ranker:
    """Safe to share among threads. Neither the first candidates nor their scores depend on how many are asked for."""

    _namer: Namer  # with a `naming`

    def __init__(
        self,
        searcher: Searcher,
        second_stage: SecondStage = _NO_SECOND_STAGE,
        *,
        several_labels: bool = False,
        head: Head | None = None,
        opinion: Opinion | None = None,
    ) -> None:
        self.opinion = opinion
        self.naming: Naming | None = None
        self.searcher, self.second_stage, self.head = searcher, second_stage, head
        self._no_bonuses = self._bonuses = np.zeros(len(searcher.routing), np.float32)
        if second_stage.shapes_search:
            self._bonuses = second_stage.expected_bonuses(searcher.routing, searcher.tree_model.statistics["records"])
        for bonuses in self._bonuses, self._no_bonuses:  # The leaf of documents without labels only teaches the others.
            bonuses[(searcher.routing.nodes == ROOT) & (searcher.routing.widths == 0)] = EMPTY
        # The labels of one document may lie on more paths than the beam has.
        self._paths_a_leaf = 2 if several_labels else 0

    def naming_by(self, naming: Naming | None, sizes: np.ndarray | None = None) -> "Ranker":
        """A copy that weighs the names in texts. sizes: by class, if they are not to be the tree's own."""
        if naming is None:
            return self
        searcher, other = self.searcher, copy(self)
        is_leaf = searcher.routing.widths == 0
        if sizes is None:
            sizes = np.zeros(len(searcher.taxonomy))
            sizes[searcher.routing.nodes[is_leaf]] = searcher.tree_model.statistics["records"][is_leaf]
        other.naming, other._namer = naming, Namer(naming.counts, searcher.classes, is_leaf, sizes)
        return other

    def candidates(
        self,
        documents: Weighted,
        beam: int,
        top_k: int,
        starts: np.ndarray | None = None,
        allowed: np.ndarray | None = None,
    ) -> Candidates:
        """starts: the routing node under which each document is searched; by default the root.

        allowed: the only routing nodes that may be taken; by default all.
        """
        count, top_k = len(documents.squares), min(top_k, self.searcher.leaves)
        starts = np.zeros(count, np.int32) if starts is None else starts
        step, find = self.searcher.rows_at_once(self._width(beam, top_k)), self._find
        if self.naming and beam > 1:
            step, find = min(step, _NAMED_AT_ONCE), self._find_named
        parts = [
            find(documents.rows(at, at + step), starts[at : at + step], beam, top_k, allowed)
            for at in range(0, max(count, 1), step)
        ]
        known = documents.known
        if find == self._find_named:  # A name is evidence, though its form may be a word that the model has never met.
            known = np.maximum(known, documents.matches.any(1) / (documents.terms + 1), dtype=np.float32)
        return Candidates.joined(parts)._replace(known=known, terms=documents.terms)

    def pool(self, documents: Weighted, beam: int) -> Pool:
        """What the names' weights are fitted on."""
        found = self._find(documents, np.zeros(len(documents.squares), np.int32), beam, self._pooled(beam), None)
        return self._namer.pool(found.leaves, found.scores, documents.matches, adding=True)

    def _pooled(self, beam: int) -> int:
        return min(beam, RERANKED_LEAVES, self.searcher.leaves)

    def _find_named(
        self, weighted: Weighted, starts: np.ndarray, beam: int, top_k: int, allowed: np.ndarray | None
    ) -> Candidates:
        """Within a part of the tree no class is added, since it may lie outside. Further leaves follow the pool."""
        assert self.naming is not None
        first, is_whole = self._pooled(beam), allowed is None and not starts.any()
        found = self._find(weighted, starts, beam, max(top_k, first), allowed)
        pool = self._namer.pool(found.leaves[:, :first], found.scores[:, :first], weighted.matches, adding=is_whole)
        scores = pool.log_scores(self.naming.weights)
        leaves, scores = _in_order(-scores, pool.leaves, scores)
        confidence = confidence_features(self.searcher, leaves[:, 0], scores[:, 0], np.maximum(leaves, 0), scores)
        if top_k > first:
            further, classes = found.leaves[:, first:].copy(), found.classes[:, first:]
            for added in self.searcher.classes[pool.leaves[:, first:]].T:
                further[classes == added[:, None]] = -1
            leaves, scores = np.hstack([leaves, further]), np.hstack([scores, found.scores[:, first:]])
            leaves, scores = _in_order(leaves < 0, leaves, scores)
            scores = np.minimum.accumulate(np.where(leaves < 0, EMPTY, scores), axis=1)
        leaves, scores = np.ascontiguousarray(leaves[:, :top_k]), np.ascontiguousarray(scores[:, :top_k])
        return found._replace(
            leaves=leaves, classes=self.searcher.classes[leaves], scores=scores, confidence=confidence
        )

    def _find(
        self,
        weighted: Weighted,
        starts: np.ndarray,
        beam: int,
        top_k: int,
        allowed: np.ndarray | None,
    ) -> Candidates:
        """A beam of 1 is the top-down rule of the papers, which has no second stage."""
        searcher, stage = self.searcher, self.second_stage if beam > 1 else _NO_SECOND_STAGE
        documents, first = Documents(*weighted[:3]), min(beam, stage.leaves, searcher.leaves)
        bonuses = self._bonuses if stage.shapes_search else self._no_bonuses
        if allowed is not None:
            bonuses, own = np.full_like(bonuses, EMPTY), bonuses[allowed]
            bonuses[allowed] = own
        frontier = searcher.start(starts, bonuses, stage.last_step, beam, self._width(beam, top_k), max(top_k, first))
        searcher.advance(documents, frontier, first)
        leaves, scores = frontier.leaves, frontier.leaf_scores
        if first > 1:
            nothing = np.zeros((len(leaves), first), np.float32)
            products = sum(self.products(weighted, leaves[:, :first]).values(), nothing)
            rivals = reranked(leaves[:, :first], scores[:, :first], products)
            leaves[:, :first], scores[:, :first] = rivals
        else:
            rivals = frontier.nodes, _within_beam(frontier, beam)
        # With one label, calibration is surest from the answer's score by the classifiers alone, and its leads.
        shift = np.float32(0) if self._paths_a_leaf or not stage.shapes_search else bonuses[leaves[:, :1]]
        best = (scores[:, :1] - shift)[:, 0]
        confidence = confidence_features(
            searcher, leaves[:, 0], best, rivals[0], rivals[1] - shift if stage.shapes_search else rivals[1]
        )
        if top_k > first:
            searcher.advance(documents, frontier, top_k, self._paths_a_leaf)
        leaves, scores = np.ascontiguousarray(leaves[:, :top_k]), np.ascontiguousarray(scores[:, :top_k])
        if stage != _NO_SECOND_STAGE:
            np.minimum.accumulate(np.minimum(scores - shift, 0), axis=1, out=scores)
        return Candidates(
            leaves, searcher.classes[leaves], scores, confidence, frontier.state[:, VISITS], best[:0], best[:0]
        )

    def products(self, documents: Weighted, leaves: np.ndarray) -> dict[str, np.ndarray]:
        """What each of the second stage's reranking terms adds to the log-scores of these leaves."""
        weights = self.second_stage.reranking
        values = {name: self.values(name, documents, leaves) for name in weights}
        return {name: np.float32(weights[name]) * one for name, one in values.items() if one is not None}

    def values(self, term: str, documents: Weighted, leaves: np.ndarray) -> np.ndarray | None:
        """float32, (documents, leaves): of one of the RERANKING_TERMS. None if the model lacks what it takes."""
        if term == "centroid" and self.searcher.tree_model.has_centroids:
            return self.searcher.centroid_margins(Documents(*documents[:3]), leaves)
        if term == "head" and self.head:
            return self.head.cosines(documents.embeddings, self.searcher.classes[leaves])
        if term == "opinion" and self.opinion:
            return self.opinion.scores(documents, self.searcher.classes[leaves])
        return None

    def _width(self, beam: int, top_k: int) -> int:
        """The most nodes that the search may take from one depth."""
        return max(beam, top_k, self._paths_a_leaf * (top_k - 1))


def _in_order(keys: np.ndarray, leaves: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(keys, axis=1, kind="stable")
    return np.take_along_axis(leaves, order, 1), np.take_along_axis(scores, order, 1)


def _within_beam(frontier: Frontier, beam: int) -> np.ndarray:
    """The frontier's scores, without those that it holds only because more leaves than the beam were asked for."""
    crowded = [(start, stop) for start, stop in pairwise(frontier.slot_starts.tolist()) if stop - start > beam + 1]
    scores = frontier.scores.copy() if crowded else frontier.scores
    for start, stop in crowded:
        level, spare = scores[:, start:stop], stop - start - beam - 1
        nodes = frontier.nodes[:, start:stop]
        np.put_along_axis(level, np.lexsort((np.minimum(nodes, ~nodes), level))[:, :spare], EMPTY, 1)
    return scores
