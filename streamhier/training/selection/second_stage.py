"""Fitting the second stage: a softmax over the best leaves of held-out documents.

    P(leaf k is right) ∝ exp(t × (log-score_k + bonus_k))

The bonus is linear in its terms, so the log-likelihood is concave, and Newton's method finds its maximum. Documents
with no right leaf among their candidates say nothing, and one with several shares its weight among them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamhier.classifier.search.second_stage import SecondStage
from streamhier.core.newton import minimise
from streamhier.training.selection.choice import choose

_SCORE, _LOG_SIZE, _INVERSE_SIZE, _CENTROID, _LAST_STEP, _HEAD = range(6)
# The terms are tried in this order. Centroids favour large classes, so sometimes neither they nor the sizes pay alone.
_TRIED = [_HEAD], [_LOG_SIZE, _INVERSE_SIZE], [_CENTROID], [_LOG_SIZE, _INVERSE_SIZE, _CENTROID], [_LAST_STEP]
_LOWEST = -30.0  # log-score; far less would only upset the fit
_LEAST_DOCUMENTS = 100  # twenty for each weight
# The prior is on the weights of terms that are scaled to unit spread, but by no more than this. Sizes that hardly
# differ must not get a huge weight, which would then meet sizes that do.
_LEAST_SPREADS = np.array([0.05, 0.5, 0.05, 0.05, 0.05, 0.05])
_LEAST_EVIDENCE = 4.0  # the log-likelihood that terms must add; by chance, two add this much one time in fifty
# Centroids make labelling two or three times as slow, and weighing the last step makes the search open more nodes. So
# those must also add this much for each document.
_LEAST_GAINS = {_CENTROID: 0.015, _LAST_STEP: 0.01}


class Shortlist(NamedTuple):
    """The best leaves of held-out documents by log-score alone. Each array is (documents, candidates)."""

    classes: np.ndarray  # -1 where there are no more
    right: np.ndarray
    scores: np.ndarray
    sizes: np.ndarray  # see `unrevealing_sizes`
    centroids: np.ndarray  # the document's product with the class's centroid; 0 if none are kept
    last_steps: np.ndarray  # the part of the score that is the leaf's own; 0 if it was not asked for
    heads: np.ndarray  # the cosine to the class's direction in a fine-tuning's head; 0 if there is none

    @classmethod
    def joined(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        width = max(part.classes.shape[1] for part in parts)

        def padded(array: np.ndarray, filler: int) -> np.ndarray:
            return np.pad(array, ((0, 0), (0, width - array.shape[1])), constant_values=filler)

        columns = zip(zip(*parts, strict=True), (-1, 0, 0, 1, 0, 0, 0), strict=True)
        return cls(*(np.concatenate([padded(array, filler) for array in arrays]) for arrays, filler in columns))

    def order(self, stage: SecondStage) -> np.ndarray:
        totals = self.scores + stage.size_bonuses(self.sizes) + stage.centroid * self.centroids
        totals += stage.last_step * self.last_steps + stage.head * self.heads
        return np.argsort(np.where(self.classes >= 0, -totals, np.inf), axis=1, kind="stable")

    def reciprocal_ranks(self, stage: SecondStage) -> np.ndarray:
        """Of each document's first right leaf, or 0. Their mean follows accuracy, and is less noisy."""
        right = np.take_along_axis(self.right, self.order(stage), 1)
        return np.asarray((right / np.arange(1, right.shape[1] + 1)).max(1))


def unrevealing_sizes(learned: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """By class: the documents that were learned of it; but one size for all whose sizes show what was held out.

    In a natural sample, larger classes have more held-out documents. Where classes were made equal or were capped, the
    one that has lost documents is the smaller for it, which means nothing for later documents. So neighbouring sizes
    are pooled until no larger size has lost fewer (the pooling of adjacent violators). Chance makes only small pools,
    and one that has most of the documents is merged.
    """
    is_learned, merged = learned > 0, np.maximum(learned, 1).astype(float)
    sizes, places, counts = np.unique(learned[is_learned], return_inverse=True, return_counts=True)
    losses = np.bincount(places, whole[is_learned].astype(float) - learned[is_learned], len(sizes))
    pools: list[tuple[int, int, float]] = []  # the position of the first size, the classes, and what they have lost
    for first, (classes, lost) in enumerate(zip(counts.tolist(), losses.tolist(), strict=True)):
        while pools and pools[-1][2] / pools[-1][1] > lost / classes:
            first, more_classes, more_lost = pools.pop()
            classes, lost = classes + more_classes, lost + more_lost
        pools.append((first, classes, lost))
    pool = np.searchsorted([first for first, _, _ in pools], places, "right") - 1
    documents = np.bincount(pool, learned[is_learned])
    if 2 * documents.max() > documents.sum():
        members = np.flatnonzero(is_learned)[pool == documents.argmax()]
        merged[members] = merged[members].mean()
    return merged


class _Fit(NamedTuple):
    stage: SecondStage
    used: list[int]  # its terms
    likelihood: float
    reciprocal_ranks: np.ndarray


def fit_second_stage(shortlist: Shortlist, unfitted: SecondStage | None = None) -> SecondStage:
    """With just the terms that pay; or `unfitted`, if the documents are too few to tell."""
    rows = shortlist.right.any(1)
    if np.count_nonzero(rows) < _LEAST_DOCUMENTS:
        return unfitted or SecondStage()
    present, right = shortlist.classes[rows] >= 0, shortlist.right[rows]
    least_size = max(1.0, float(np.quantile(shortlist.sizes[rows][right], 0.002)))
    sizes = np.maximum(shortlist.sizes[rows], least_size)
    scores, last_steps = (np.maximum(values[rows], _LOWEST) for values in (shortlist.scores, shortlist.last_steps))
    terms = np.stack(
        [scores, np.log(sizes), 1 / sizes, shortlist.centroids[rows], last_steps, shortlist.heads[rows]], 2
    )
    likelihood = _softmax_fit(terms, [_SCORE], right, present)[1]
    best = _Fit(SecondStage(), [_SCORE], likelihood, shortlist.reciprocal_ranks(SecondStage()))
    for tried in _TRIED:
        more = [term for term in tried if term not in best.used]
        if not more or not all(terms[:, :, term].any() for term in more):  # A term that is not kept is all zero.
            continue
        weights, used = np.zeros(terms.shape[2]), best.used + more
        weights[used], likelihood = _softmax_fit(terms, used, right, present)
        least_gain = max(_LEAST_EVIDENCE, len(shortlist.right) * sum(_LEAST_GAINS.get(term, 0) for term in more))
        if likelihood - best.likelihood >= least_gain and weights[_SCORE] > 0 and weights[_LAST_STEP] >= 0:
            stage = _stage_of(weights, least_size)
            # The likelihood has shown that the gain is no noise.
            best = choose(best, [_Fit(stage, used, likelihood, shortlist.reciprocal_ranks(stage))], beyond_noise=False)
    return best.stage


def _stage_of(weights: np.ndarray, least_size: float) -> SecondStage:
    _, log_size, inverse_size, centroid, step, head = (float(f"{weight:.3g}") for weight in weights / weights[_SCORE])
    return SecondStage(log_size, inverse_size, least_size, centroid, step, head=head)


def _softmax_fit(
    terms: np.ndarray, used: list[int], right: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and their log-likelihood, under a standard normal prior on the weights of terms of unit spread.

    terms: (documents, candidates, terms). The sums use no BLAS, whose results would depend on its threads.
    """
    terms = terms[:, :, used]
    spread = np.maximum(terms[present].std(0), _LEAST_SPREADS[used])
    terms = np.where(present[:, :, None], terms / spread, 0)
    wanted = np.einsum("ik,ikt->t", right / right.sum(1, keepdims=True), terms)

    def odds_of(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Relative to each document's greatest logit, which comes second."""
        logits = np.where(present, np.einsum("ikt,t->ik", terms, weights), -np.inf)
        top = logits.max(1, keepdims=True)
        return np.exp(logits - top), top

    def loss(weights: np.ndarray) -> float:
        odds, top = odds_of(weights)
        return float(top.sum() + np.log(odds.sum(1)).sum() - wanted @ weights + weights @ weights / 2)

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds, _ = odds_of(weights)
        weighted = terms * (odds / odds.sum(1, keepdims=True))[:, :, None]
        means = weighted.sum(1)
        hessian = np.einsum("ikt,iku->tu", weighted, terms) - np.einsum("it,iu->tu", means, means)
        return means.sum(0) - wanted + weights, hessian + np.eye(len(weights))

    weights, least = minimise(loss, derivatives, np.zeros(len(used)))
    return weights / spread, -least
