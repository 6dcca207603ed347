"""The second stage: a bonus that is added to each leaf's log-score.

    bonus = log_size × ln n  +  inverse_size / n  +  centroid × (the document's product with the class's centroid)
            +  last_step × (the log-score of the leaf's own classifier)  +  head × (a fine-tuning's cosine)
            +  opinion × (the second opinion's score)

n is the number of the class's documents. Classifiers that learn one child against the rest undervalue a small class,
and a path's score comes from classifiers that never saw each other's documents; these terms make up for both. Where
inner nodes are loose groups, the last step says more than the others. The weights are those of a softmax over the best
leaves of held-out documents: see `training/selection/second_stage.py`.

The search adds the terms of size and the last step as it goes. The others need a product for each leaf, so they
reorder the best few once the search has found those.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streamhier.taxonomy.routing import Routing

RERANKED_LEAVES = 10  # as many as the usual beam holds
_LEAVES_FOR_AN_OPINION = 4  # It seldom lifts one from further down, and finding ten doubles the search.
# The terms that reorder those leaves. Each is a weight of `SecondStage`, and `Ranker.values` gives what it multiplies.
RERANKING_TERMS = ("centroid", "head", "opinion")


@dataclass(frozen=True)
class SecondStage:
    log_size: float = 0.0
    inverse_size: float = 0.0
    least_size: float = 1.0  # A smaller class counts as this large, because the fit saw none like it.
    centroid: float = 0.0
    last_step: float = 0.0
    allowance: float = 0.0  # see `expected_bonuses`
    head: float = 0.0
    opinion: float = 0.0

    def __post_init__(self) -> None:
        finite = all(abs(number) < math.inf for number in vars(self).values())
        if not finite or self.least_size < 1 or self.last_step < 0:
            raise ValueError("the second stage is not valid")

    @property
    def shapes_search(self) -> bool:
        return bool(self.log_size or self.inverse_size or self.last_step)

    @property
    def reranking(self) -> dict[str, float]:
        """Those of the RERANKING_TERMS that have a weight."""
        return {name: weight for name in RERANKING_TERMS if (weight := getattr(self, name))}

    @property
    def leaves(self) -> int:
        """How many the search must find for this stage to choose among."""
        if self.centroid or self.head:
            return RERANKED_LEAVES
        return _LEAVES_FOR_AN_OPINION if self.opinion else 1

    def without_reranking(self) -> "SecondStage":
        return replace(self, **dict.fromkeys(RERANKING_TERMS, 0.0))

    def size_bonuses(self, sizes: np.ndarray) -> np.ndarray:
        sizes = np.maximum(sizes, self.least_size)
        return np.asarray(self.log_size * np.log(sizes) + self.inverse_size / sizes)

    def expected_bonuses(self, routing: Routing, records: np.ndarray) -> np.ndarray:
        """float32, by routing node: a leaf's bonus for size, or what the search expects below a node. None is positive.

        With the greatest such bonus the search would be exact, but would open many nodes for the sake of one tiny
        class. So an inner node gets the mean over its documents plus `allowance`, if that is less. A negative one
        allows for the last step.
        """
        leaves = routing.widths == 0
        weights = np.where(leaves, np.maximum(records, 1), 0)
        bonuses = self.size_bonuses(records)
        greatest = np.where(leaves, bonuses, -np.inf)
        sums = np.column_stack([bonuses * weights, weights])
        for start, stop in reversed(list(pairwise(routing.level_starts))[1:]):
            np.maximum.at(greatest, routing.parents[start:stop], greatest[start:stop])
            np.add.at(sums, routing.parents[start:stop], sums[start:stop])
        expected = np.minimum(greatest, sums[:, 0] / sums[:, 1] + np.where(leaves, 0, self.allowance))
        return np.asarray(np.minimum(expected - greatest[0], 0), np.float32)


def reranked(leaves: np.ndarray, scores: np.ndarray, bonuses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaves in order of log-score plus bonus, with those sums, which are lowered so as to stay negative."""
    bonuses = np.where(leaves >= 0, bonuses, -np.inf)
    scores = scores + (bonuses - bonuses.max(1, keepdims=True))
    order = np.argsort(-scores, axis=1, kind="stable")
    return np.take_along_axis(leaves, order, 1), np.take_along_axis(scores, order, 1)
