"""From a wanted precision to cut-offs on the scores, by Learn then Test (Angelopoulos et al., 2021).

Cut-offs are tested in a fixed order, from a strict one downwards, until one fails. One passes if the outcomes of the
samples above it prove the precision: their Clopper-Pearson bound, at 90% confidence, reaches it. As the order is fixed,
the chance that any which passes is too low is at most 10%.

The very strictest cut-offs have too few samples to prove anything. So the order starts at the one that is likeliest to
pass, going by the scores. The scores decide nothing else.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from streamhier.core.options.labelling import FULL
from streamhier.model.scores.samples import ALTERNATIVE, CLASS, LEVEL

LEAST_SAMPLES = 100  # With fewer, the scores are mostly their prior.
NEVER = 2.0
DECIMALS = 5  # of a score, as it is shown and as it is held against a cut-off
RISK = 0.1  # that a bound is wrong
_PRECISIONS = np.append(np.arange(1, 200) / 200, [0.998, 0.999])
PRECISIONS = len(_PRECISIONS)
_STEP = 0.005  # Each cut-off that is tested accepts about this share more than the one before.
_CUTS = np.append([0.998, 0.995], np.arange(99, -1, -1) / 100)  # for the levels above an answer
# Easy samples could carry any number of guesses, which on harder input would break the promise. So no answer is
# accepted whose own probability is this far under the precision.
_MOST_BELOW = 0.4


def lower_bound(right: np.ndarray | float, count: np.ndarray | float, risk: float = RISK) -> np.ndarray:
    """Clopper and Pearson's, on the share that is right."""
    from scipy.special import betaincinv  # Labelling seldom needs it, and it takes long to import.

    return np.where(right > 0, betaincinv(np.maximum(right, 1e-9), count - right + 1, risk), 0)


def _are_proven(precisions: np.ndarray, right: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Whether `lower_bound` reaches each precision. Where all differ, that is ten times as quick to tell directly."""
    from scipy.special import betainc

    if right.ndim == 1:
        return np.asarray(lower_bound(right, counts) >= precisions)
    return np.asarray((right > 0) & (betainc(np.maximum(right, 1e-9), counts - right + 1, precisions) <= RISK))


@dataclass(frozen=True, eq=False)
class Promises:
    """Each array has a place for each precision, or is empty if the model is not calibrated."""

    cutoffs: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # for the answer, and for a level above it
    # For whole answers alone, and then for answers held at each level.
    level_cutoffs: np.ndarray = field(default_factory=lambda: np.empty((0, PRECISIONS)))
    lacking: np.ndarray = field(default_factory=lambda: np.empty(0))  # the fair documents that a cut-off still needs
    set_cutoffs: np.ndarray = field(default_factory=lambda: np.empty(0))  # for each label of a set

    @classmethod
    def fit(cls, claims: np.ndarray, chances: np.ndarray) -> "Promises":
        floor, chances = _PRECISIONS - _MOST_BELOW, chances.round(DECIMALS)
        return cls(
            np.maximum(_cutoffs(claims, chances), floor[:, None]),
            np.maximum(_level_cutoffs(claims, chances), floor),
            _lacking(chances[claims["kind"] == CLASS]),
            np.maximum(_set_cutoffs(claims, chances), floor),
        )

    def with_variants(self, of_all: "Promises", claims: np.ndarray, chances: np.ndarray) -> "Promises":
        """These are the promises for new texts, whose claims are given. Variants of learned texts, such as a ledger's
        recurring payees, score higher. So what is proven `of_all` holds too, above every mistake on a new text."""
        is_wrong = claims["right"] == 0
        answer, level = (
            chances[is_wrong & (claims["kind"] == kind)].max(initial=0).round(DECIMALS) + 10**-DECIMALS
            for kind in (CLASS, LEVEL)
        )
        cutoffs = np.maximum(of_all.cutoffs, [answer, max(answer, level)])
        levels = np.maximum(of_all.level_cutoffs, max(answer, level))
        levels[0] = np.maximum(of_all.level_cutoffs[0], answer)
        levels[: len(self.level_cutoffs)] = np.minimum(levels[: len(self.level_cutoffs)], self.level_cutoffs)
        return replace(
            self, cutoffs=np.where(cutoffs[:, :1] < self.cutoffs[:, :1], cutoffs, self.cutoffs), level_cutoffs=levels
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

    def set_cutoff(self, precision: float) -> float:
        """The least score of a label in a set."""
        return float(self.set_cutoffs[_position_of(precision)]) if len(self.set_cutoffs) else NEVER

    def documents_lacking(self, precision: float, documents: int) -> int:
        """About how many more fair documents it takes to accept any answer, where there are so many."""
        if len(self.lacking):
            return max(1, int(self.lacking[_position_of(precision)]))
        return max(1, max(LEAST_SAMPLES, math.ceil(_fewest(precision))) - documents)


def _position_of(precision: float) -> int:
    return min(int(np.searchsorted(_PRECISIONS, precision - 1e-9)), PRECISIONS - 1)


def _fewest(precision: np.ndarray | float) -> np.ndarray:
    """The answers that it takes to prove a precision, if all are right."""
    return np.asarray(np.log(RISK) / np.log(precision))


def _lacking(chances: np.ndarray) -> np.ndarray:
    """By how many the samples must grow for their scores to promise a proof. Where even the surest answers fall short,
    the model has more to learn, and as many documents again is the guess."""
    count, growths = len(chances), np.linspace(1.1, 2, 10)
    sizes = np.unique(np.geomspace(1, count, 50).astype(int))
    expected = np.cumsum(np.sort(chances)[::-1])[sizes - 1]
    provable = lower_bound(np.outer(growths, expected), np.outer(growths, sizes)).max(1)
    growth = growths[np.minimum(provable.searchsorted(_PRECISIONS), len(growths) - 1)]
    return np.ceil(np.maximum(count * (growth - 1), _fewest(_PRECISIONS) - count))


def _passed(counts: np.ndarray, right: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """bool, (precisions, cut-offs): those that pass in the fixed order.

    For falling cut-offs: how many answers each accepts, how many of them are right, and how many the scores expect to
    be. Each array is the same for all precisions, or has a row for each.
    """
    wanted = _PRECISIONS[:, None]
    # The standard errors by which the count is expected to pass, up to a factor, with a correction for continuity.
    margins = np.where(counts >= _fewest(wanted), (expected - 0.5 - wanted * counts) / np.sqrt(counts + 1e-9), -np.inf)
    started = np.arange(counts.shape[-1]) >= margins.argmax(1)[:, None]
    return np.asarray(started & np.logical_and.accumulate(~started | _are_proven(wanted, right, counts), axis=1))


def _tested_ends(scores: np.ndarray) -> np.ndarray:
    """Of falling scores, the last that each cut-off accepts. None can part equal scores."""
    ends = np.flatnonzero(np.append(scores[:-1] > scores[1:], True))
    return np.asarray(ends[np.append(np.diff(np.floor(np.log(ends + 1) / _STEP)) > 0, True)])


def _accepted(chances: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The answers in falling order; and for each precision, how many of them are accepted, and the cut-off."""
    order = np.argsort(-chances, kind="stable")
    scores = chances[order]
    ends = _tested_ends(scores)
    passed = _passed(ends + 1, np.cumsum(right[order], dtype=float)[ends], np.cumsum(scores)[ends])
    # To ask for more never accepts more.
    accepted = np.minimum.accumulate((passed * (ends + 1)).max(1))
    # The samples say little of scores under all of theirs, so such an answer must be surer by half than is asked.
    lowest = np.minimum(scores[-1], (1 + _PRECISIONS) / 2)
    return order, accepted, np.where(accepted == len(order), lowest, np.append(NEVER, scores)[accepted])


def _cutoffs(claims: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The precision is proven for the whole answers, and again with the shortened ones, so that backing off never
    costs a whole answer. Nor are the shortened ones carried by the others: by themselves they must have reached it."""
    kinds, covers = claims["kind"], claims["covers"]
    rows, answers, levels = np.cumsum(kinds == CLASS) - 1, kinds == CLASS, np.flatnonzero(kinds == LEVEL)
    order, accepted, whole_cutoffs = _accepted(chances[answers], covers[answers])
    # These sums are of the answers given, those that are right, and their scores.
    each = np.array([np.ones(len(order)), covers[answers][order], chances[answers][order]])
    whole = np.cumsum(np.pad(each, ((0, 0), (1, 0))), axis=1)[:, accepted]
    shortened = np.zeros((3, PRECISIONS, len(_CUTS)))
    ranks = np.argsort(order)[rows[levels]]  # of each level's answer, in falling order
    stops, places = np.unique(accepted, return_inverse=True)
    for at, cut in enumerate(_CUTS):
        passing = np.flatnonzero(chances[levels] >= cut)
        deepest = passing[np.diff(ranks[passing], prepend=-1) != 0]  # Levels are listed from the answer upwards.
        bins = stops.searchsorted(ranks[deepest], "right")  # It is shortened wherever fewer than so many are accepted.
        for sums, values in zip(shortened, (None, covers[levels[deepest]], chances[levels[deepest]]), strict=True):
            sums[:, at] = np.cumsum(np.bincount(bins, values, len(stops) + 1)[::-1])[::-1][places + 1]
    reached = shortened[1] >= _PRECISIONS[:, None] * np.maximum(shortened[0], 1)
    passed = _passed(*(whole[:, :, None] + shortened)) & reached
    cuts = np.maximum(_CUTS, chances[levels].min(initial=1))
    return np.column_stack([whole_cutoffs, np.where(passed, cuts, NEVER).min(1)])


def set_scores(claims: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the answers and alternatives: their documents, their scores as they are given, and whether they are right."""
    are_labels = claims["kind"] != LEVEL
    rows = np.cumsum(claims["kind"][are_labels] == CLASS) - 1
    return rows, np.minimum.accumulate(chances[are_labels] - 2 * rows) + 2 * rows, claims["right"][are_labels]


def _set_cutoffs(claims: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The labels of one document may be right or wrong together. At worst, n of them are one outcome that counts n
    times; so all the counts are divided by Σ n² / Σ n, the design effect of that (Kish, 1965)."""
    rows, scores, right = set_scores(claims, chances)
    ranks, scores = np.arange(len(rows)) - rows.searchsorted(rows), scores.round(DECIMALS)
    order = np.argsort(-scores, kind="stable")
    ends = _tested_ends(scores[order])
    squares, hits, expected = (np.cumsum(one[order], dtype=float)[ends] for one in (2 * ranks + 1, right, scores))
    effects = squares / (ends + 1)
    passed = _passed((ends + 1) / effects, hits / effects, expected / effects)
    return np.asarray(np.append(NEVER, scores[order])[np.minimum.accumulate((passed * (ends + 1)).max(1))])


def _level_cutoffs(claims: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A whole answer, and one that ends above the level, is right only if it is the true class itself."""
    firsts = np.flatnonzero(claims["kind"] == CLASS)
    lengths = np.add.reduceat(claims["kind"] != ALTERNATIVE, firsts, dtype=np.int64)
    cutoffs = []
    for level in [lengths.max() + 1, *range(1, lengths.max() + 1)]:
        given = firsts + np.maximum(lengths - level, 0)
        right = np.where(lengths < level, claims["right"][given], claims["covers"][given])
        cutoffs.append(_accepted(chances[given], right)[2])
    return np.array(cutoffs)
