"""Whether a batch is like the samples on which a model's scores and cut-offs were fitted.

A run has one verdict, on the distinct texts with the least hashes. So neither the order of the rows nor their repeats
can change it. A sign must be beyond chance, counting the noise of the samples as well as the batch's; and it must be
large enough to matter, or else any batch would show it once it was large enough.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.core.wording import percent
from streamhier.model.scores.promises import LEAST_SAMPLES
from streamhier.taxonomy.tree import Taxonomy

LEAST_ROWS = 20  # Fewer are not judged unasked.
SAMPLED_TEXTS = 4000  # about as many as the fair rows that they are held against
TEXT = np.dtype([("key", "<u8"), ("score", "<f4"), ("known", "<f4"), ("terms", "<u4"), ("answer", "<i4")])
# What is measured. The first three are means over the sampled texts, and the last is a share of all the rows.
_SCORE, _KNOWN, _LENGTH, _EMPTY = range(4)
_LEAST_CHANGES = np.array([0.01, 0.015, 0.1, 0.02])
# In standard errors. Most drift shows in the scores, so they get most of the risk.
_ERRORS = np.array([2.3, 3.5, 3.5, 3.5])
_LEAST_SPREADS = np.array([0.05, 0.05, 0.1, 0.1])
_MIX_ERRORS, _LEAST_MIX = 3.5, 0.01
_FAR = 0.5  # Texts that are shorter or longer by this logarithm are of another kind, and their scores say little.


class BatchSample(NamedTuple):
    """Of some rows, as the model alone answers them. Those of several blocks can be added, in any order."""

    rows: int = 0
    empty: int = 0
    texts: np.ndarray = np.empty(0, TEXT)  # in order of key

    @classmethod
    def of(cls, rows: int, empty: int, texts: np.ndarray) -> "BatchSample":
        texts = texts[np.lexsort([texts["answer"], texts["score"], texts["key"]])]
        return cls(rows, empty, texts[np.unique(texts["key"], return_index=True)[1][:SAMPLED_TEXTS]])

    @property
    def last_key(self) -> int:
        """No text with a greater one can join the sample."""
        return int(self.texts["key"][-1]) if len(self.texts) == SAMPLED_TEXTS else np.iinfo(np.uint64).max

    def plus(self, other: "BatchSample") -> "BatchSample":
        texts = np.append(self.texts, other.texts[other.texts["key"] <= self.last_key])
        return BatchSample.of(self.rows + other.rows, self.empty + other.empty, texts)


class Verdict(NamedTuple):
    reasons: tuple[str, ...] = ()  # in plain words; none if the batch has not drifted
    odds: float = 1.0  # The odds of being right are lower by this factor at every score. 0 if they are unknown.

    def precision_for(self, wanted: float) -> float:
        """What the cut-offs must promise of the samples, to give the wanted precision in this batch; 1 to decline."""
        return wanted / (wanted + self.odds * (1 - wanted)) if self.odds < 1 else wanted


@dataclass(frozen=True, eq=False)
class Profile:
    tested: np.ndarray  # TESTED, of the typical samples, with those that do not count
    taxonomy: Taxonomy
    gain: float  # by which the model's scores are likely to have risen, since it has learned more

    @cached_property
    def counted(self) -> "Reference":
        return Reference(self.tested[~self.tested["uncounted"]], self.taxonomy, self.gain)

    @cached_property
    def understatement(self) -> float:
        """By how much the samples' scores fall short of their accuracy, since short texts are doubted."""
        answered = self.tested[self.tested["known"] != 0]
        return float(answered["right"].mean() - answered["score"].mean()) if len(answered) else 0.0

    def verdict(self, sample: BatchSample, *, by_class: bool) -> Verdict:
        """`by_class`: the rows were free to be of any class.

        Where only new texts count, a batch that has variants of learned ones, as the corpus has, is ordinary too.
        """
        verdict = self.counted.verdict(sample, by_class)
        if verdict.reasons and self.tested["uncounted"].any():
            with_variants = Reference(self.tested, self.taxonomy, self.gain).verdict(sample, by_class)
            return verdict if with_variants.reasons else with_variants
        return verdict


@dataclass(frozen=True, eq=False)
class Reference:
    """Samples that a batch is held against."""

    tested: np.ndarray
    taxonomy: Taxonomy
    gain: float

    @property
    def can_compare(self) -> bool:
        return len(self.tested) >= LEAST_SAMPLES

    @cached_property
    def recorded(self) -> np.ndarray:
        """The samples whose classes are known, and are still in the taxonomy."""
        live = self.taxonomy.parents >= 0
        return self.tested[(self.tested["learned"] > 0) & live[self.tested["answer"]] & live[self.tested["truth"]]]

    def verdict(self, sample: BatchSample, by_class: bool) -> Verdict:
        usual, spreads, counts = self._usual
        sizes = np.array([len(sample.texts)] * _EMPTY + [sample.rows])
        now = np.append(_measures(sample.texts).sum(1), sample.empty) / np.maximum(sizes, 1)
        noise = spreads * np.sqrt(1 / np.maximum(sizes, 1) + 1 / np.maximum(counts, 1))
        worse = usual - now  # Higher scores and more known words are no cause for alarm.
        worse[_LENGTH], worse[_EMPTY] = abs(worse[_LENGTH]), -worse[_EMPTY]
        is_measured = (2 * counts >= LEAST_SAMPLES) & (sizes > 0)
        changed = is_measured & (worse > np.maximum(_LEAST_CHANGES, _ERRORS * noise))
        mix = self._mix(sample.texts["answer"][sample.texts["known"] > 0]) if by_class else []
        reasons = (*(_worded(now, usual)[at] for at in np.flatnonzero(changed)), *mix)
        if sample.rows < LEAST_ROWS or not (changed[:_EMPTY].any() or mix):
            return Verdict(reasons)
        if changed[_LENGTH] and worse[_LENGTH] > _FAR:
            return Verdict(reasons, 0.0)
        return Verdict(reasons, self._odds(sample.texts, noise[_SCORE]))

    def _odds(self, texts: np.ndarray, noise: float) -> float:
        """The texts' scores flatter them: those that the model cannot get right do not score 0, but as its wrong
        answers do. So they are taken as a mixture of right and wrong samples. Texts with no known word are no part of
        that, and are never accepted."""
        tested, scores = self.tested[self.tested["known"] != 0], texts["score"][texts["known"] > 0]
        right, mean = tested["right"], max(0.0, float(scores.sum() / max(len(scores), 1) - noise))
        before, reached = (right.sum() + 0.5) / (len(right) + 1), mean
        if right.any() and not right.all():
            high, low = tested["score"][right].mean(), tested["score"][~right].mean()
            reached = float(np.clip((mean - low) / max(high - low, 1e-3), 0, mean))
        return float(min(1.0, reached * (1 - before) / max(before * (1 - reached), 1e-9)))

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each measure's mean, its spread, and the samples that have it. Any model expects its texts to be there."""
        tested = self.tested if self.can_compare else self.tested[:0]
        is_empty = (tested["terms"] == 0) & (tested["known"] == 0)
        measures = np.vstack([np.where(is_empty, np.nan, _measures(tested)), is_empty])
        measures[_KNOWN:, tested["learned"] == 0] = np.nan
        counts = np.count_nonzero(~np.isnan(measures), axis=1)
        means = np.nansum(measures, axis=1) / np.maximum(counts, 1)
        spreads = np.sqrt(np.nansum((measures - means[:, None]) ** 2, axis=1) / np.maximum(counts, 1))
        means[_SCORE] += min(self.gain, _LEAST_CHANGES[_SCORE])
        counts[_EMPTY] = max(counts[_EMPTY], LEAST_SAMPLES)
        return means, np.maximum(spreads, _LEAST_SPREADS), counts

    def _mix(self, answers: np.ndarray) -> list[str]:
        """A chi-square test at each level, by its normal approximation: labelling does not wait for SciPy to load.

        The samples were answered by models that had learned other documents. How often a model gives a class varies
        with the documents that it has of it, which adds as much noise as a third sample of that size.
        """
        taxonomy, tested = self.taxonomy, self.recorded[self.recorded["known"] > 0]
        if len(tested) < LEAST_SAMPLES or not len(answers):
            return []
        sizes, answers = np.array([len(answers), len(tested)]), np.append(answers, tested["answer"])
        found, scale = [], (1 / sizes).sum() + 1 / max(tested["learned"].mean(), len(tested))
        for level in range(int(taxonomy.depths[answers].max()), 0, -1):
            answers = np.where(taxonomy.depths[answers] > level, taxonomy.parents[answers], answers)
            nodes, places = np.unique(answers, return_inverse=True)
            now, usual = (np.bincount(side, minlength=len(nodes)) / len(side) for side in np.split(places, sizes[:1]))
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


def _measures(texts: np.ndarray) -> np.ndarray:
    """The score, the share of known terms and the length of each, from TEXT or TESTED."""
    return np.array([np.where(texts["known"] != 0, texts["score"], 0), texts["known"], np.log1p(texts["terms"])], float)


def _worded(now: np.ndarray, usual: np.ndarray) -> list[str]:
    return [
        f"The scores are lower: {now[_SCORE]:.2f} on average, where {usual[_SCORE]:.2f} is usual",
        f"More words are unknown: {percent(1 - now[_KNOWN])} of a text's terms, where "
        f"{percent(1 - usual[_KNOWN])} is usual",
        f"The texts are {'shorter' if now[_LENGTH] < usual[_LENGTH] else 'longer'}: "
        f"{math.expm1(now[_LENGTH]):,.0f} terms each, where {math.expm1(usual[_LENGTH]):,.0f} is usual",
        f"{percent(now[_EMPTY])} of the texts are empty, where {percent(usual[_EMPTY])} is usual",
    ]
