"""Fitting the second stage: a softmax over the best leaves of held-out documents.

    P(leaf k is right) ∝ exp(t × (log-score_k + bonus_k))

The bonus is linear in its terms, so the log-likelihood is concave, and Newton's method finds its maximum. Documents
with no right leaf among their candidates say nothing, and one with several shares its weight among them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamhier.classifier.search.second_stage import SecondStage
from streamhier.core.newton import minimise
from streamhier.training.selection.choice import SLOWER, choose

# The terms are named as their weights in `SecondStage` are, and are tried in this order. Centroids and the last
# step favour large classes, so the sizes may pay only beside those.
_SIZES = "log_size", "inverse_size"
_TRIED = [("head",), ("opinion",), _SIZES, ("centroid",), (*_SIZES, "centroid"), ("last_step",), _SIZES]
_LOWEST = -30.0  # log-score; far less would only upset the fit
_LEAST_DOCUMENTS = 100  # twenty for each weight
# The prior is on the weights of terms that are scaled to unit spread, but by no more than this. Sizes that hardly
# differ must not get a huge weight, which would then meet sizes that do.
_LEAST_SPREAD, _LEAST_SPREAD_OF_LOG_SIZE = 0.05, 0.5
_LEAST_EVIDENCE = 4.0  # the log-likelihood that terms must add; by chance, two add this much one time in fifty
# Each of these makes the search open more nodes, so each must also add this much for every document.
_COSTLY, _LEAST_GAIN = {"centroid", "opinion", "last_step"}, 0.01


class Shortlist(NamedTuple):
    """The best leaves of held-out documents by log-score alone. Each array is (documents, candidates)."""

    classes: np.ndarray  # -1 where there are no more
    right: np.ndarray
    scores: np.ndarray
    sizes: np.ndarray  # see `unrevealing_sizes`
    values: dict[str, np.ndarray]  # of the other terms, as far as the model has them
    given_away: int = 0  # the documents that have a learned variant, and so are right with any second stage

    @classmethod
    def joined(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        width = max(part.classes.shape[1] for part in parts)

        def joined(arrays: Iterable[np.ndarray], filler: int = 0) -> np.ndarray:
            padded = [np.pad(one, ((0, 0), (0, width - one.shape[1])), constant_values=filler) for one in arrays]
            return np.concatenate(padded)

        classes, right, scores, sizes, values, given_away = zip(*parts, strict=True)
        names = dict.fromkeys(name for some in values for name in some)
        by_name = {name: joined(part.values.get(name, np.zeros_like(part.scores)) for part in parts) for name in names}
        return cls(joined(classes, -1), joined(right), joined(scores), joined(sizes, 1), by_name, sum(given_away))

    def order(self, stage: SecondStage) -> np.ndarray:
        totals = self.scores + stage.size_bonuses(self.sizes)
        totals += sum(getattr(stage, name) * values for name, values in self.values.items())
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
    used: list[str]  # its terms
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
    terms = {name: values[rows] for name, values in shortlist.values.items()}
    terms |= {"score": shortlist.scores[rows], "log_size": np.log(sizes), "inverse_size": 1 / sizes}
    terms |= {name: np.maximum(terms[name], _LOWEST) for name in terms.keys() & {"score", "last_step"}}
    likelihood = _softmax_fit(terms, ["score"], right, present)[1]
    best = _Fit(SecondStage(), ["score"], likelihood, shortlist.reciprocal_ranks(SecondStage()))
    documents = len(shortlist.right) - shortlist.given_away  # on which a term has to pay
    seen: list[list[str]] = []
    for tried in _TRIED:
        more = [name for name in tried if name not in best.used]
        used = best.used + more
        if not more or not terms.keys() >= set(more) or used in seen:
            continue
        seen.append(used)
        fitted, likelihood = _softmax_fit(terms, used, right, present)
        least_gain = max(_LEAST_EVIDENCE, documents * _LEAST_GAIN * len(_COSTLY.intersection(more)))
        if likelihood - best.likelihood < least_gain or fitted[0] <= 0:
            continue
        weights = {name: float(f"{weight / fitted[0]:.3g}") for name, weight in zip(used[1:], fitted[1:], strict=True)}
        # Evidence for a class cannot count against it. Where it seems to, it shows which classes lost their only
        # document to the fold. The search also needs scores that only fall along a path.
        if all(weight >= 0 for name, weight in weights.items() if name not in _SIZES):
            stage = SecondStage(least_size=least_size, **weights)
            # The likelihood has shown that the terms are no noise, but a few wild errors can raise it while the order
            # gets worse. So the first terms, which make the search slower, must also show in the ranks.
            other = _Fit(stage, used, likelihood, shortlist.reciprocal_ranks(stage))
            margin = SLOWER * documents / len(shortlist.right) if best.stage == SecondStage() else 0.0
            best = choose(best, [other], margin, beyond_noise=False)
    return best.stage


def _softmax_fit(
    values: dict[str, np.ndarray], used: list[str], right: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and their log-likelihood, under a standard normal prior on the weights of terms of unit spread.

    Each array is (documents, candidates). The sums use no BLAS, whose results would depend on its threads.
    """
    terms = np.stack([values[name] for name in used], 2, dtype=float)
    least = [_LEAST_SPREAD_OF_LOG_SIZE if name == "log_size" else _LEAST_SPREAD for name in used]
    spread = np.maximum(terms[present].std(0), least)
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

    weights, lowest = minimise(loss, derivatives, np.zeros(len(used)))
    return weights / spread, -lowest
