"""From a wanted precision to cut-offs on the scores.

A cut-off is the lowest score at which a 90% lower confidence bound on the precision reaches the one wanted, as in Learn
then Test (Angelopoulos et al., 2021). A count of the few samples above a high score is too noisy for that: it is slow
to accept, and jumps from one update to the next. So the estimate leans on the fitted probabilities, which draw on all
the samples. Lest those mislead, the samples above the cut-off must also have reached the precision themselves.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from streamhier.options.labelling import FULL
from streamhier.prediction.samples import ALTERNATIVE, CLASS, LEVEL

LEAST_DOCUMENTS = 100
NEVER = 2.0
DECIMALS = 5  # of a score, as it is shown and as it is held against a cut-off
_PRECISIONS = np.append(np.arange(1, 200) / 200, [0.998, 0.999])
PRECISIONS = len(_PRECISIONS)
_CUTS = np.append(np.arange(100) / 100, [0.995, 0.998])
_ERRORS = 1.28  # standard errors, for a confidence of 90% on one side
_LEAST_ACCEPTED = 30  # samples. Of so many cut-offs among the first few, one would pass by luck too often.
_OUTCOME = 0.25  # the weight of the samples' outcomes in an estimate; their probabilities have the rest
# Easy samples could carry any number of guesses, which on harder input would break the promise. So no answer is
# accepted whose own probability is this far under the precision.
_MOST_BELOW = 0.4


@dataclass(frozen=True, eq=False)
class Promises:
    """Each array has a place for each precision, or is empty if the model is not calibrated."""

    cutoffs: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # for the answer, and for a level above it
    # For whole answers alone, and then for answers held at each level.
    level_cutoffs: np.ndarray = field(default_factory=lambda: np.empty((0, PRECISIONS)))
    lacking: np.ndarray = field(default_factory=lambda: np.empty(0))  # the fair documents that a cut-off still needs

    @classmethod
    def fit(cls, claims: np.ndarray, chances: np.ndarray) -> "Promises":
        answers, floor, chances = claims["kind"] == CLASS, _PRECISIONS - _MOST_BELOW, chances.round(DECIMALS)
        return cls(
            np.maximum(_cutoffs(claims, chances), floor[:, None]),
            np.maximum(_level_cutoffs(claims, chances), floor),
            _lacking(chances[answers], claims["right"][answers]),
        )

    def depths(self, scores: np.ndarray, levels: np.ndarray, lengths: np.ndarray, precision: float) -> np.ndarray:
        """How much of each best path to give, so that the answers reach this precision. 0 abstains."""
        whole, partial = (
            self.cutoffs[_position_of(precision)]
            if len(self.cutoffs) and precision <= _PRECISIONS[-1]
            else (NEVER, NEVER)
        )
        above = (levels >= partial) & (np.arange(levels.shape[1]) < lengths[:, None] - 1)
        return np.where(scores >= whole, lengths, above.sum(1))

    def cutoff(self, precision: float, level: int | str | None) -> float:
        """The least score at which an answer is accepted, if answers are held at this level."""
        if not len(self.cutoffs) or precision > _PRECISIONS[-1]:
            return NEVER
        if level is None:
            return float(self.cutoffs[_position_of(precision), 0])
        if not len(self.level_cutoffs):
            return precision  # Each answer then reaches it by itself.
        row = 0 if level == FULL or int(level) >= len(self.level_cutoffs) else int(level)
        return float(self.level_cutoffs[row, _position_of(precision)])

    def documents_lacking(self, precision: float, documents: int) -> int:
        """About how many more fair documents it takes to accept any answer, where there are so many."""
        if len(self.lacking):
            return max(1, int(self.lacking[_position_of(precision)]))
        return max(1, max(LEAST_DOCUMENTS, math.ceil(_needed(1.0, precision))) - documents)


def _position_of(precision: float) -> int:
    return min(int(np.searchsorted(_PRECISIONS, precision - 1e-9)), PRECISIONS - 1)


def _proven(reached: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Wilson's lower bound on a share of right answers, from an estimate as steady as one from so many."""
    spread = _ERRORS**2 / np.maximum(count, 1e-3)
    share = np.clip(reached - 0.5 / np.maximum(count, 1), 0, 1)  # This brings it close to Clopper and Pearson's.
    return np.asarray((share + spread / 2 - np.sqrt(spread * share * (1 - share) + spread**2 / 4)) / (1 + spread))


def _steadiness(scores: np.ndarray) -> np.ndarray:
    """For the first k of these falling scores: by what factor their estimate has less variance than a count would.

    The probabilities come from a line through all the samples, and by the delta method have a part ρ of the count's
    variance. A mean in which the outcomes weigh w then has w² + (1 - w²)ρ of it.
    """
    scores = np.clip(scores, 0.01, 0.99)
    weights, logits = scores * (1 - scores), np.log(scores / (1 - scores))
    logits -= np.average(logits, weights=weights)
    slope = np.cumsum(weights * logits) ** 2 / max((weights * logits**2).sum(), 1e-9) / np.cumsum(weights)
    return 1 / (_OUTCOME**2 + (1 - _OUTCOME**2) * (np.cumsum(weights) / weights.sum() + slope))


def _needed(reached: np.ndarray | float, precision: np.ndarray | float) -> np.ndarray:
    """How many answers must have reached one precision, to prove a lower one."""
    gap = np.maximum(reached - precision, 1e-6)
    return np.maximum(_ERRORS**2 * precision * (1 - precision) / gap**2 + 1 / gap, _LEAST_ACCEPTED)


def _lacking(chances: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Where even the surest answers fall short, the model has more to learn: as many documents again is the guess."""
    order, count = np.argsort(-chances, kind="stable"), len(chances)
    sizes = np.unique(np.geomspace(1, count, 100).astype(int))
    reached = np.cumsum((right + chances)[order])[sizes - 1] / (2 * sizes)
    growth = (_needed(reached, _PRECISIONS[:, None]) / sizes).min(1)
    return np.ceil(np.maximum(count * np.clip(growth - 1, 0.1, 1), _needed(1.0, _PRECISIONS) - count))


def _cutoffs(claims: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The precision is proven for the whole answers, and again with the shortened ones, so that backing off never
    costs a whole answer. Nor are the shortened ones carried by the others: by themselves they must seem to reach it."""
    kinds = claims["kind"]
    rows, answers, levels = np.cumsum(kinds == CLASS) - 1, kinds == CLASS, np.flatnonzero(kinds == LEVEL)
    cutoffs = np.full((PRECISIONS, 2), NEVER)
    order, accepted, cutoffs[:, 0] = _accepted(chances[answers], claims["covers"][answers], claims["right"][answers])
    covers, hoped = claims["covers"][answers], chances[answers] + claims["covers"][answers] - claims["right"][answers]
    whole = np.cumsum(np.pad([covers[order], hoped[order], np.ones(len(order))], ((0, 0), (1, 0))), axis=1)[:, accepted]
    for cut in _CUTS[::-1]:
        passing = levels[chances[levels] >= cut]
        deepest = passing[np.diff(rows[passing], prepend=-1) > 0]  # Levels are listed from the answer upwards.
        sums = np.zeros((3, len(order) + 1))
        sums[:, rows[deepest]] = claims["covers"][deepest], chances[deepest], np.ones(len(deepest))
        rest = np.cumsum(sums[:, [len(order), *order[::-1]]], axis=1)[:, len(order) - accepted]
        both = whole + rest
        seems = (rest[0] + rest[1]) / 2 >= _PRECISIONS * np.maximum(rest[2], 1)
        cutoffs[seems & (_proven((both[0] + both[1]) / 2 / np.maximum(both[2], 1), both[2]) >= _PRECISIONS), 1] = max(
            cut, chances[levels].min(initial=1)
        )
    return cutoffs


def _level_cutoffs(claims: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A whole answer, and one that ends above the level, is right only if it is the true class itself."""
    firsts = np.flatnonzero(claims["kind"] == CLASS)
    lengths = np.add.reduceat(claims["kind"] != ALTERNATIVE, firsts, dtype=np.int64)
    cutoffs = []
    for level in [lengths.max() + 1, *range(1, lengths.max() + 1)]:
        given = firsts + np.maximum(lengths - level, 0)
        right = np.where(lengths < level, claims["right"][given], claims["covers"][given])
        cutoffs.append(_accepted(chances[given], right, claims["right"][given])[2])
    return np.array(cutoffs)


def _accepted(chances: np.ndarray, right: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The answers in falling order; and for each precision, how many of them reach it, and the score of the last.

    `chances` are those of being `exact`, which is not the only way to be `right`.
    """
    order = np.argsort(-chances, kind="stable")
    scores, expected = chances[order], (chances + right - exact)[order]
    counts = np.arange(1, len(order) + 1)
    seen, expected = np.cumsum(right[order]) / counts, np.cumsum(expected) / counts
    proven = np.minimum(seen, _proven(_OUTCOME * seen + (1 - _OUTCOME) * expected, counts * _steadiness(scores)))
    proven[: _LEAST_ACCEPTED - 1] = 0
    proven[:-1] *= scores[:-1] > scores[1:]  # No cut-off can part equal scores.
    accepted = np.searchsorted(-np.maximum.accumulate(proven[::-1])[::-1], -_PRECISIONS, "right")
    # The samples say little of scores under all of theirs, so such an answer must be surer by half than is asked.
    lowest = np.minimum(scores[-1], (1 + _PRECISIONS) / 2)
    return order, accepted, np.where(accepted == len(order), lowest, np.append(NEVER, scores)[accepted])
