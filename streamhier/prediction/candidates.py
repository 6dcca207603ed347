"""The best classes of each document: the search finds them, and the second stage may reorder the first few."""

from typing import NamedTuple

import numpy as np

from streamhier.features.weighting import Weighted
from streamhier.prediction import second_stage
from streamhier.prediction.beam import VISITS, Documents
from streamhier.prediction.confidence import confidence_features
from streamhier.prediction.search import Searcher


class Candidates(NamedTuple):
    leaves: np.ndarray  # int32, (documents, K): routing nodes, best first; -1 where there are no more
    classes: np.ndarray  # the same, as taxonomy nodes
    scores: np.ndarray  # float32: log-scores
    confidence: np.ndarray  # the confidence features of the best path
    visits: np.ndarray  # the nodes scored for each document
    evidence: np.ndarray  # bool: the document has a feature that the model knows


def find_candidates(
    searcher: Searcher, documents: Weighted, beam: int, top_k: int, starts: np.ndarray | None = None
) -> Candidates:
    """starts: the routing node under which each document is searched; by default the root."""
    count, top_k = len(documents.squares), min(top_k, searcher.leaves)
    starts = np.zeros(count, np.int32) if starts is None else starts
    step, parts = searcher.rows_at_once(beam, top_k), []
    for at in range(0, max(count, 1), step):
        part = Documents(documents.offsets[at : at + step + 1], documents.features, documents.values)
        parts.append(_find(searcher, part, starts[at : at + step], beam, top_k))
    return parts[0] if len(parts) == 1 else Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def _find(searcher: Searcher, documents: Documents, starts: np.ndarray, beam: int, top_k: int) -> Candidates:
    reranked = min(beam, second_stage.CANDIDATES, searcher.leaves) if searcher.tree_model.has_centroids else 1
    frontier = searcher.start(starts, beam, max(top_k, reranked))
    searcher.advance(documents, frontier, reranked)
    leaves, scores = frontier.leaves, frontier.leaf_scores
    rivals = frontier.nodes, frontier.scores
    if reranked > 1:
        rivals = second_stage.rerank(searcher, documents, leaves[:, :reranked], scores[:, :reranked])
        leaves[:, :reranked], scores[:, :reranked] = rivals
    confidence = confidence_features(searcher, leaves[:, 0], scores[:, 0], *rivals)
    if top_k > reranked:
        searcher.advance(documents, frontier, top_k)
    leaves, scores = np.ascontiguousarray(leaves[:, :top_k]), np.ascontiguousarray(scores[:, :top_k])
    if reranked > 1:
        np.minimum.accumulate(scores, axis=1, out=scores)
    evidence = documents.offsets[1:] > documents.offsets[:-1]
    return Candidates(leaves, searcher.classes[leaves], scores, confidence, frontier.state[:, VISITS], evidence)
