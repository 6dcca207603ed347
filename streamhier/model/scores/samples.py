"""How a model did on fair documents that it had not learned. Its scores, promises and estimates all rest on these."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamhier.classifier.search.candidates import Candidates
from streamhier.classifier.search.confidence import ANSWER, CONFIDENCE_FEATURES, INSIDE, OUTSIDE, PREFIX, RIVAL
from streamhier.core.kernels.compiling import allocating_kernel

CLASS, LEVEL, ALTERNATIVE, KINDS = range(4)
# A claim is an answer, a level of its path or an alternative, with whether it was right. Each document's CLASS claim
# comes first, and `steps` counts from it. `covers`: it is the true class or one of its ancestors.
CLAIM = np.dtype(
    [("features", "<f4", CONFIDENCE_FEATURES), ("kind", "u1"), ("steps", "u1"), ("right", "u1"), ("covers", "u1")]
)
TESTED = np.dtype(
    [
        ("known", "<f4"),  # as in `Candidates`; NaN if it was not recorded
        ("score", "<f4"),  # only in a profile
        ("terms", "<u4"),
        ("learned", "<u4"),  # 1 + the documents' labels that the model had learned; 0 if it was not recorded
        ("answer", "<i4"),
        ("truth", "<i4"),  # of several labels, the nearest to the answer
        ("right", "?"),
        ("drawn", "?"),  # by a review, from the user's own input
        ("uncounted", "?"),  # It was given away by a learned document, so it fits the scores and measures nothing.
        ("key", "<u8"),  # of its text; 0 if it is not recorded
        ("group", "<u4"),  # 1 + the hash of its group; 0 if it has none
        ("rule", "<u4"),  # 1 + the position of the rule that answers it; 0 if none does
        ("rule_right", "?"),
    ]
)
_MOST_CLAIMS = 150_000
_GAIN = 0.12  # of accuracy, in its standard deviations, when a model learns e times as much; give or take as much again
_CLEAR_DIFFERENCE = 2.8  # standard errors. It is tested at every update, so chance must seldom reach it.


class Samples(NamedTuple):
    documents: np.ndarray  # TESTED, the oldest first
    claims: np.ndarray  # CLAIM, of those documents that have a known feature

    @classmethod
    def of(cls, found: Candidates, levels: np.ndarray, right: np.ndarray, shared: np.ndarray) -> "Samples":
        """right: (documents, K). shared: the levels of the best path that are on a true path."""
        features, kinds, steps = claims_of(found.confidence, found.classes, found.scores, levels)
        rows = np.cumsum(kinds == CLASS) - 1
        claims, documents = np.zeros(len(kinds), CLAIM), np.zeros(len(right), TESTED)
        claims["features"], claims["kind"], claims["steps"] = features, kinds, np.minimum(steps, 255)
        claims["covers"] = levels[found.classes[rows, 0]] - steps <= shared[rows]
        claims["right"] = np.where(
            kinds == LEVEL, claims["covers"], right[rows, np.where(kinds == ALTERNATIVE, steps, 0)]
        )
        documents["known"], documents["answer"], documents["right"] = found.known, found.classes[:, 0], right[:, 0]
        documents["terms"] = found.terms
        return cls(documents, claims[found.evidence[rows]])

    @classmethod
    def of_claims(cls, claims: np.ndarray) -> "Samples":
        documents = np.zeros(np.count_nonzero(claims["kind"] == CLASS), TESTED)
        documents["known"], documents["right"] = np.nan, claims["right"][claims["kind"] == CLASS]
        return cls(documents, claims)

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls(*map(np.concatenate, zip(cls.of_claims(np.empty(0, CLAIM)), *parts, strict=True)))

    @property
    def owners(self) -> np.ndarray:
        """The document of each claim."""
        return np.flatnonzero(self.documents["known"] != 0)[np.cumsum(self.claims["kind"] == CLASS) - 1]

    def subset(self, chosen: np.ndarray) -> "Samples":
        return Samples(self.documents[chosen], self.claims[chosen[self.owners]])

    def latest(self, count: int) -> "Samples":
        """So many documents that count, and so many that do not; or fewer, if each has very many claims. Those that
        were drawn are the last to go."""
        order = np.lexsort((np.arange(len(self.documents)), self.documents["drawn"]))[::-1]
        uncounted = self.documents["uncounted"][order]
        order = np.append(order[~uncounted][:count], order[uncounted][:count])
        sizes = np.bincount(self.owners, minlength=len(self.documents))[order]
        return self.subset(np.isin(np.arange(len(self.documents)), order[np.cumsum(sizes) - sizes < _MOST_CLAIMS]))

    def counted(self) -> "Samples":
        return self.subset(~self.documents["uncounted"]) if self.documents["uncounted"].any() else self

    def typical(self) -> "Samples":
        """Of the user's input: all that count, unless those drawn from it clearly fare otherwise than the rest."""
        counted = self.counted()
        drawn, right = counted.documents["drawn"], counted.documents["right"]
        if drawn.all() or not drawn.any() or not len(self.claims):
            return counted
        error = math.sqrt(right.var() * (1 / drawn.sum() + 1 / (~drawn).sum()))
        difference = abs(right[drawn].mean() - right[~drawn].mean()) - 1 / drawn.sum()  # One error proves nothing.
        return counted.subset(drawn) if difference > _CLEAR_DIFFERENCE * error else counted


def likely_gains(tested: np.ndarray, learned: int) -> np.ndarray:
    """How much likelier each of these would be right now, since the models that answered them had learned less."""
    spread = tested["right"].std() if len(tested) else 0
    return np.asarray(
        _GAIN * spread * np.log((learned + 10) / (np.where(tested["learned"], tested["learned"], learned) + 10))
    )


@allocating_kernel
def claims_of(
    by_level: np.ndarray, classes: np.ndarray, scores: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, kinds and steps of each document's claims: the answer, its levels upwards, and the alternatives."""
    most = len(classes) * (by_level.shape[1] + classes.shape[1])
    features, kinds, steps = (
        np.empty((most, CONFIDENCE_FEATURES), np.float32),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    size = 0
    for row in range(len(classes)):
        length, top = levels[classes[row, 0]], size
        for step in range(length):
            for feature in range(CONFIDENCE_FEATURES):
                features[size, feature] = by_level[row, length - 1 - step, feature]
            kinds[size], steps[size] = LEVEL if step else CLASS, step
            size += 1
        for rank in range(1, classes.shape[1]):
            if classes[row, rank] >= 0:
                mass = np.exp(min(scores[row, rank] - scores[row, 0], 20.0))
                features[size, ANSWER], features[size, PREFIX], features[size, RIVAL] = (
                    scores[row, rank],
                    scores[row, 0],
                    features[top, RIVAL],
                )
                features[size, INSIDE], features[size, OUTSIDE] = mass, 1 + max(features[top, OUTSIDE] - mass, 0)
                kinds[size], steps[size] = ALTERNATIVE, rank
                size += 1
    return features[:size], kinds[:size], steps[:size]
