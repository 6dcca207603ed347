"""Confidence features: what the other nodes that a search has scored say about each level of its answer."""

import numpy as np

from streamhier.classifier.search.beam import EMPTY, WORST
from streamhier.classifier.search.searcher import Searcher
from streamhier.core.kernels.compiling import allocating_kernel

# For one taxonomy level of the answer: the answer's log-score; that of its path down to the level; the best log-score
# outside the level's subtree; and Σ exp(log-score - the answer's) over the nodes inside that subtree, and outside it.
ANSWER, PREFIX, RIVAL, INSIDE, OUTSIDE, CONFIDENCE_FEATURES = range(6)
_HIGHEST = np.array(
    [0, 0, 0, np.inf, np.inf], np.float32
)  # Rounding of the bonuses must not make a log-score positive.


def confidence_features(
    searcher: Searcher, answers: np.ndarray, answer_scores: np.ndarray, nodes: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """float32, (documents, taxonomy levels, CONFIDENCE_FEATURES). `nodes` and `scores` are as in a frontier."""
    routing, taxonomy = searcher.routing, searcher.taxonomy
    features = np.zeros((len(answers), searcher.levels, CONFIDENCE_FEATURES), np.float32)
    arrays = map(np.ascontiguousarray, (answers, answer_scores, nodes, scores))
    _describe(*arrays, routing.first_child, routing.nodes, taxonomy.parents, taxonomy.depths, features)
    return np.minimum(features, _HIGHEST, out=features)


@allocating_kernel
def _describe(
    answers: np.ndarray,
    answer_scores: np.ndarray,
    nodes: np.ndarray,
    scores: np.ndarray,
    first_child: np.ndarray,
    classes: np.ndarray,
    parents: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> None:
    """first_child, classes: by routing node. parents, levels: by taxonomy node."""
    lineage = np.empty(out.shape[1] + 1, np.int64)
    for row in range(len(answers)):
        answer, score = classes[answers[row]], answer_scores[row]
        node, length = answer, levels[answer]
        for level in range(length, 0, -1):
            lineage[level] = node
            node = parents[node]
            out[row, level - 1, ANSWER], out[row, level - 1, PREFIX], out[row, level - 1, RIVAL] = score, score, WORST
        parent = fork = -1  # Neighbouring slots are often siblings, which leave the answer's path at the same node.
        for slot in range(nodes.shape[1]):
            if scores[row, slot] == EMPTY:
                continue
            taken = nodes[row, slot] < 0
            other = ~nodes[row, slot] if taken else nodes[row, slot]
            own = classes[other]
            if own == answer and first_child[other] == first_child[other + 1]:
                continue  # The answer itself, by this route or another.
            on_path = own == 0 or (levels[own] <= length and lineage[levels[own]] == own)
            if taken:
                for level in range(levels[own] if on_path else 0):
                    out[row, level, PREFIX] = max(out[row, level, PREFIX], scores[row, slot])
                continue
            if not on_path and parents[own] != parent:
                parent = fork = parents[own]
                while levels[fork] > length or (fork and lineage[levels[fork]] != fork):
                    fork = parents[fork]
            shared = min(levels[own if on_path else fork], length - 1)  # The last level is the class, not its subtree.
            out[row, shared, OUTSIDE] += np.exp(np.float32(min(scores[row, slot] - score, 20.0)))
            out[row, shared, RIVAL] = max(out[row, shared, RIVAL], scores[row, slot])
        # What leaves the path at one level is inside all those above it, and outside all those below.
        out[row, length - 1, INSIDE] = 1
        for level in range(length - 1, 0, -1):
            out[row, level - 1, INSIDE] = out[row, level, INSIDE] + out[row, level, OUTSIDE]
        for level in range(1, length):
            out[row, level, OUTSIDE] += out[row, level - 1, OUTSIDE]
            out[row, level, RIVAL] = max(out[row, level, RIVAL], out[row, level - 1, RIVAL])
