"""Whether a batch is like the samples on which a model's scores and cut-offs were fitted.

A sign must be beyond chance, counting the noise of the samples as well as the batch's; and it must be large enough to
matter, or else any batch would show it once it was large enough.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.prediction.promises import LEAST_DOCUMENTS
from streamhier.taxonomy.tree import Taxonomy
from streamhier.wording import percent

LEAST_ROWS = 20  # Fewer are not judged unasked.
# What is measured of each row. The first three are of the rows that have a text.
SCORE, KNOWN, LENGTH, EMPTY, MEASURES = range(5)
_LEAST_CHANGES = np.array([0.01, 0.015, 0.1, 0.02])
_ERRORS = np.array(
    [2.3, 3.5, 3.5, 3.5]
)  # standard errors. Most drift shows in the scores, so they get most of the risk.
_LEAST_SPREADS = np.array([0.05, 0.05, 0.1, 0.1])
_MIX_ERRORS, _LEAST_MIX = 3.5, 0.01
_BINS, _LOWEST = 100, 0.02  # of scores; and the share of the samples whose scores are too low to go by
_FAR = 0.5  # Texts that are shorter or longer by this logarithm are of another kind, and their scores say little.


class Sums(NamedTuple):
    """Over some rows. Those of several blocks can be added."""

    rows: int
    measures: np.ndarray  # (MEASURES)
    by_score: np.ndarray  # (2, _BINS): the rows that have a text, and the sum of their scores
    answers: np.ndarray  # the classes of the rows that have a text
    counts: np.ndarray  # and how often each was the answer

    @classmethod
    def of(cls, scores: np.ndarray, known: np.ndarray, terms: np.ndarray, answers: np.ndarray) -> "Sums":
        measures, filled = _measures(scores, known, terms), (terms > 0) | (known > 0)
        by_score = _binned(measures[SCORE, filled])
        return cls(len(scores), np.nansum(measures, axis=1), by_score, *np.unique(answers[filled], return_counts=True))

    @classmethod
    def none(cls) -> "Sums":
        return cls(0, np.zeros(MEASURES), np.zeros((2, _BINS)), np.empty(0, np.int32), np.empty(0, np.int64))

    def plus(self, other: "Sums") -> "Sums":
        answers, places = np.unique(np.append(self.answers, other.answers), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts), len(answers)).astype(np.int64)
        return Sums(
            self.rows + other.rows, self.measures + other.measures, self.by_score + other.by_score, answers, counts
        )

    @property
    def sizes(self) -> np.ndarray:
        """The rows that each measure is of."""
        return np.maximum([*[self.counts.sum()] * EMPTY, self.rows], 1)


@dataclass(frozen=True, eq=False)
class Profile:
    tested: np.ndarray  # TESTED, of the typical samples
    taxonomy: Taxonomy
    gain: float  # by which the model's scores are likely to have risen, since it has learned more

    @property
    def can_compare(self) -> bool:
        return len(self.tested) >= LEAST_DOCUMENTS

    @cached_property
    def recorded(self) -> np.ndarray:
        """The samples whose classes are known, and are still in the taxonomy."""
        live = self.taxonomy.parents >= 0
        return self.tested[(self.tested["learned"] > 0) & live[self.tested["answer"]] & live[self.tested["truth"]]]

    def signs(self, sums: Sums, *, by_class: bool = True) -> list[str]:
        """Each in plain words. `by_class`: the rows were free to be of any class."""
        (now, usual), changed = self._means(sums), self._changed(sums)
        words = {
            SCORE: f"The scores are lower: {now[SCORE]:.2f} on average, where {usual[SCORE]:.2f} is usual",
            KNOWN: f"More words are unknown: {percent(1 - now[KNOWN])} of a text's terms, where "
            f"{percent(1 - usual[KNOWN])} is usual",
            LENGTH: f"The texts are {'shorter' if now[LENGTH] < usual[LENGTH] else 'longer'}: "
            f"{math.expm1(now[LENGTH]):,.0f} terms each, where {math.expm1(usual[LENGTH]):,.0f} is usual",
            EMPTY: f"{percent(now[EMPTY])} of the texts are empty, where {percent(usual[EMPTY])} is usual",
        }
        return [words[at] for at in np.flatnonzero(changed).tolist()] + (self._mix(sums) if by_class else [])

    def right_answers(self, sums: Sums) -> float:
        """How many to expect in a batch that has drifted."""
        if not self.can_compare:
            return float(sums.measures[SCORE])
        rows, scores = sums.by_score[:, self._first_bin :].sum(1)
        return float(sums.measures[SCORE] - scores + rows * self._accuracy(scores / max(rows, 1)))

    def precision_for(self, wanted: float, sums: Sums, *, by_class: bool) -> float:
        """What the cut-offs must promise of the samples, to give the `wanted` precision in a batch; 1 to decline.

        Where it has drifted, the odds of being right are lower by one factor at every score.
        """
        if sums.rows < LEAST_ROWS or not (self._changed(sums)[:EMPTY].any() or (by_class and self._mix(sums))):
            return wanted
        now, usual = self._means(sums)
        if self._changed(sums)[LENGTH] and abs(now[LENGTH] - usual[LENGTH]) > _FAR:
            return 1.0
        (rows, scores), right = sums.by_score[:, self._first_bin :].sum(1), self._usual_samples["right"]
        before = (right.sum() + 0.5) / (len(right) + 1)
        reached = self._accuracy(scores / max(rows, 1) - self._noise(sums)[SCORE])
        factor = min(1.0, reached * (1 - before) / max(before * (1 - reached), 1e-9))
        return float(wanted / (wanted + factor * (1 - wanted)))

    def _accuracy(self, score: float) -> float:
        """Of rows with this mean score, which flatters them: those that the model cannot get right do not score 0, but
        as its wrong answers do. So they are taken as a mixture of right and wrong samples."""
        right, scores = self._usual_samples["right"], self._usual_samples["score"]
        if right.all() or not right.any():
            return max(score, 0.0)
        high, low = scores[right].mean(), scores[~right].mean()
        return float(np.clip((score - low) / max(high - low, 1e-3), 0, max(score, 0)))

    @cached_property
    def _first_bin(self) -> int:
        """Rows that score under nearly all the samples are no part of that mixture, and are never accepted."""
        return int(np.clip(_BINS * np.quantile(self.tested["score"], _LOWEST), 1, _BINS // 4))

    @cached_property
    def _usual_samples(self) -> np.ndarray:
        return self.tested[self.tested["score"] * _BINS >= self._first_bin]

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each measure's mean, its spread, and the samples that have it. Any model expects its texts to be there."""
        tested = self.tested[: None if self.can_compare else 0]
        measures = _measures(tested["score"], tested["known"], tested["terms"])
        measures[KNOWN:, tested["learned"] == 0] = np.nan
        counts = np.count_nonzero(~np.isnan(measures), axis=1)
        means = np.nansum(measures, axis=1) / np.maximum(counts, 1)
        spreads = np.sqrt(np.nansum((measures - means[:, None]) ** 2, axis=1) / np.maximum(counts, 1))
        means[SCORE] += min(self.gain, _LEAST_CHANGES[SCORE])
        counts[EMPTY] = max(counts[EMPTY], LEAST_DOCUMENTS)
        return means, np.maximum(spreads, _LEAST_SPREADS), counts

    def _means(self, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        return sums.measures / sums.sizes, self._usual[0]

    def _noise(self, sums: Sums) -> np.ndarray:
        return np.asarray(self._usual[1] * np.sqrt(1 / sums.sizes + 1 / np.maximum(self._usual[2], 1)))

    def _changed(self, sums: Sums) -> np.ndarray:
        """bool, by measure. Higher scores and more known words are no cause for alarm."""
        changes = np.subtract(*self._means(sums))
        worse = np.array([-changes[SCORE], -changes[KNOWN], abs(changes[LENGTH]), changes[EMPTY]])
        measured = (2 * self._usual[2] >= LEAST_DOCUMENTS) & np.array([*[sums.counts.any()] * EMPTY, True])
        return np.asarray(measured & (worse > np.maximum(_LEAST_CHANGES, _ERRORS * self._noise(sums))))

    def _mix(self, sums: Sums) -> list[str]:
        """A chi-square test at each level. A model that has learned more gives its rare classes a little more often,
        which the least distance allows for."""
        taxonomy, tested = self.taxonomy, self.recorded[self.recorded["known"] > 0]
        if len(tested) < LEAST_DOCUMENTS or not sums.counts.any():
            return []
        answers, counts = np.append(sums.answers, tested["answer"]), np.append(sums.counts, np.ones(len(tested)))
        sizes, is_batch = np.array([sums.counts.sum(), len(tested)]), np.arange(len(answers)) < len(sums.answers)
        found, scale = [], (1 / sizes).sum()
        for level in range(int(taxonomy.depths[answers].max()), 0, -1):
            answers = np.where(taxonomy.depths[answers] > level, taxonomy.parents[answers], answers)
            nodes, places = np.unique(answers, return_inverse=True)
            now, usual = (
                np.bincount(places, counts * side) / size
                for side, size in zip((is_batch, ~is_batch), sizes, strict=True)
            )
            pooled = (now * sizes[0] + usual * sizes[1]) / sizes.sum()
            common = pooled / scale >= 1  # The others are too rare for the test.
            terms = (now - usual)[common] ** 2 / pooled[common] / scale
            excess = terms.sum() - len(terms)
            if len(terms) and excess > max(_MIX_ERRORS * math.sqrt(2 * len(terms)) + 8, _LEAST_MIX / scale):
                at = np.flatnonzero(common)[terms.argmax()]
                found = [
                    f'The mix of classes has changed: "{taxonomy.describe(nodes[at])}" is {percent(now[at])} of the '
                    f"answers, where {percent(usual[at])} is usual"
                ]
        return found


def _binned(scores: np.ndarray) -> np.ndarray:
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, _BINS) for weights in (None, scores)])


def _measures(scores: np.ndarray, known: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(MEASURES, rows); NaN where a row has none."""
    empty = (terms == 0) & (known == 0)
    measures = np.array([scores * (known != 0), known, np.log1p(terms), empty], float)
    measures[:EMPTY, empty] = np.nan
    return measures
