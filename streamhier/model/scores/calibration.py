"""From confidence features to probabilities.

Three small logistic regressions, fitted on fair documents that the model had not learned, give the probability that the
answer is right, that each level above it is, and that each alternative is. Each weight keeps the sign by which more
evidence gives a higher score, and stays near a prior as far as the documents say nothing of it. So the scores are in
order however few those are, and fall outside their range even if all of them were easy.

A very short text may be a longer one that was cut, which no fair document shows. So that doubt is taken off the
log-odds after the fit. Within the fit, the scores of all the other texts would rise to make up for it.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamhier.classifier.search.candidates import Candidates
from streamhier.classifier.search.confidence import ANSWER, INSIDE, OUTSIDE, PREFIX, RIVAL
from streamhier.core.kernels.compiling import allocating_kernel
from streamhier.core.newton import minimise
from streamhier.core.options.labelling import FULL, USUAL_THRESHOLD
from streamhier.corpus.held_out import AMPLE_HELD_OUT
from streamhier.model.scores.promises import LEAST_SAMPLES, NEVER, Promises, set_scores
from streamhier.model.scores.samples import ALTERNATIVE, CLASS, KINDS, LEVEL, Samples, claims_of

_AMPLE_DOCUMENTS = 1000  # If so many samples prove no cut-off, it is the model that falls short.
USUAL_PRECISION = 0.9  # by which a model's progress is told
MOST_SAMPLES = AMPLE_HELD_OUT
TERMS = 12
_SHARE = 1  # the term that is the log-odds of the claim's share of the frontier
_SHORTFALL, _PREFIX = 2, 3  # how far the answer's margins fall short of 1, and those of its path down to the claim
_KNOWN, _STRANGE = 10, 11  # the logarithm of the share of known terms; and how far the document is from the familiar
_SIGNS = np.array([0, 1, -1, -1, 1, 1, 1, -1, 0, 1, 1, -1])
_PRIOR = np.array([1, 0.25, -1.5, 0, 1, 0, 0.4, -0.3, 0, 0, 1, -5])
_PRIOR_FOR_SETS = np.array([4, 0, -4, 0, 0, 0, 0, 0, 0, 0, 1, -5])
_FIRMNESS = np.array([0.05, 2, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 20])  # 1 / the prior's variance
_UNFAMILIAR = 0.01  # the share of the samples that lie beyond each of the familiar limits
# A sample of a few words is short because it needs no more, while such a text in use may be a longer one that was cut.
# So among texts of under so many terms, a larger share of the shortest count as unfamiliar.
_FEW_TERMS, _SHORTEST = 30, 0.1
_CUT_POWER = 3  # A text of half the familiar length keeps an eighth of its odds.
_MOST_CUT = 3  # One of under a third loses no more, so that a clear answer to a single word still stands.


class Probabilities(NamedTuple):
    answers: np.ndarray  # (documents, K), 0 where there is no answer
    levels: np.ndarray  # (documents, taxonomy levels): along the best path, ending with the answer's; then 0


@dataclass(frozen=True, eq=False)
class Calibration:
    coefficients: np.ndarray  # (KINDS, TERMS)
    # The least share of known terms, the greatest shortfall, and the fewest terms.
    familiar: tuple[float, ...] = (0.0, 10.0, 0.0)
    documents: int = 0
    threshold: float | None = None  # The labels that score this much are the sets with the best F1.
    promises: Promises = field(default_factory=Promises)
    known_scale: float = 1.0  # of the terms that were known when it was fitted, the share that an export still knows
    waiting: int = 0  # the samples that have come since it was fitted

    @classmethod
    def fit(cls, samples: Samples, exclusive: bool, labels_a_document: float) -> "Calibration":
        """`exclusive`: a document has one label, so the classes compete."""
        fitted = cls(np.tile(_PRIOR if exclusive else _PRIOR_FOR_SETS, (KINDS, 1)).astype(float))._refitted(samples)
        typical = samples.typical()
        if len(typical.documents) < len(samples.counted().documents):
            fitted = fitted._refitted(typical)
        fitted = replace(fitted, documents=_answers_in(typical))
        has_variants = samples.documents["uncounted"].any() and fitted.documents > 0
        if (_answers_in(samples) if has_variants else fitted.documents) < LEAST_SAMPLES:
            return fitted
        chances = fitted.chances(typical)
        promises = Promises.fit(typical.claims, chances)
        if has_variants:
            promises = promises.with_variants(
                Promises.fit(samples.claims, fitted.chances(samples)), typical.claims, chances
            )
        return replace(fitted, threshold=_threshold(typical.claims, chances, labels_a_document), promises=promises)

    @property
    def calibrated(self) -> bool:
        return len(self.promises.cutoffs) > 0

    @property
    def drawn_one_in(self) -> int:
        """So many of a review's rows are drawn at random: more while few samples prove no cut-off."""
        is_unproven = self.promises.cutoff(USUAL_PRECISION, FULL) == NEVER
        return 2 if is_unproven and self.documents < _AMPLE_DOCUMENTS else 3

    @property
    def set_threshold(self) -> float:
        return USUAL_THRESHOLD if self.threshold is None else self.threshold

    def chances(self, samples: Samples) -> np.ndarray:
        """Of each claim."""
        return self.chances_of(samples.claims, _known(samples), _lengths(samples))

    def chances_of(self, claims: np.ndarray, known: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        logits = np.einsum("it,it->i", self._terms(claims, known), self.coefficients[claims["kind"]])
        return _sigmoid(logits - self._doubts(lengths))

    def scores(self, samples: Samples) -> np.ndarray:
        """Of each document's answer; 0 if it has no known feature."""
        scores = np.zeros(len(samples.documents))
        scores[samples.documents["known"] != 0] = self.chances(samples)[samples.claims["kind"] == CLASS]
        return scores

    def probabilities(self, found: Candidates, tree: tuple[np.ndarray, ...], exclusive: bool) -> Probabilities:
        """tree: each taxonomy node's parent, level and number of classes."""
        features, kinds, steps = claims_of(found.confidence, found.classes, found.scores, tree[1])
        known, rows = np.minimum(found.known.astype(float) / self.known_scale, 1), np.cumsum(kinds == CLASS) - 1
        terms = _terms(features, steps, known[rows], *self.familiar[:2])
        claims = terms, kinds, self.coefficients, self._doubts(found.terms)[rows]
        return Probabilities(*_combine(*claims, found.classes, *tree, found.confidence.shape[1], exclusive))

    def _doubts(self, lengths: np.ndarray) -> np.ndarray:
        """In log-odds, for texts that may have been cut. A length of 0 was not recorded."""
        times_shorter = np.where(lengths > 0, self.familiar[2] / np.maximum(lengths.astype(float), 1), 1)
        return _CUT_POWER * np.log(np.clip(times_shorter, 1, _MOST_CUT))

    def _refitted(self, samples: Samples) -> "Calibration":
        """With these coefficients as the prior."""
        known, kinds = samples.documents["known"], samples.claims["kind"]
        known, fitted = known[known > 0], self
        if len(known) >= LEAST_SAMPLES:
            shortfalls = np.cbrt(-samples.claims["features"][kinds == CLASS, ANSWER])
            limits = np.quantile(known, _UNFAMILIAR), np.quantile(shortfalls, 1 - _UNFAMILIAR)
            fewest, few = np.quantile(samples.documents["terms"], [_UNFAMILIAR, _SHORTEST])
            short = max(fewest, min(few, _FEW_TERMS))
            fitted = replace(fitted, familiar=tuple(map(float, (*limits, short))))
        terms, coefficients = fitted._terms(samples.claims, _known(samples)), self.coefficients.copy()
        for kind in range(KINDS):
            signs, rows = _SIGNS.copy(), kinds == kind
            if kind == ALTERNATIVE:  # There the path is the answer's, so it may count either way.
                signs[_PREFIX] = 0
            prior = coefficients[kind if rows.any() else CLASS]
            coefficients[kind] = _logistic_fit(terms[rows], samples.claims["right"][rows], prior, signs)
        return replace(fitted, coefficients=coefficients)

    def _terms(self, claims: np.ndarray, known: np.ndarray) -> np.ndarray:
        steps = claims["steps"].astype(np.int64)
        return _terms(claims["features"].copy(), steps, known.astype(float), *self.familiar[:2])


def _answers_in(samples: Samples) -> int:
    return int(np.count_nonzero(samples.claims["kind"] == CLASS))


def _lengths(samples: Samples) -> np.ndarray:
    """By claim: the terms of its document, or 0 if that is not recorded."""
    return np.asarray(samples.documents["terms"][samples.owners])


def _known(samples: Samples) -> np.ndarray:
    """By claim. Where it was not recorded, it is taken to be usual."""
    known = samples.documents["known"]
    return np.nan_to_num(known, nan=known[known > 0].mean() if (known > 0).any() else 1)[samples.owners]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def _logistic_fit(terms: np.ndarray, right: np.ndarray, prior: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Under a normal prior, and with the weights keeping their signs."""

    def loss(weights: np.ndarray) -> float:
        logits = np.einsum("it,t->i", terms, weights)
        return float((np.logaddexp(0, logits) - right * logits).sum() + _FIRMNESS @ (weights - prior) ** 2 / 2)

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = _sigmoid(np.einsum("it,t->i", terms, weights))
        gradient = np.einsum("it,i->t", terms, chances - right) + _FIRMNESS * (weights - prior)
        hessian = np.einsum("it,iu->tu", terms * (chances * (1 - chances))[:, None], terms) + np.diag(_FIRMNESS)
        return gradient, hessian

    return minimise(loss, derivatives, prior, signs)[0]


def _threshold(claims: np.ndarray, chances: np.ndarray, labels_a_document: float) -> float:
    """The one with the best micro-F1.

    F1 is nearly flat around its top, so the outcomes alone would move the threshold far at each update. They are
    averaged with the probabilities, which estimate the same count of right labels smoothly.
    """
    rows, falling, right = set_scores(claims, chances)
    order = np.argsort(-falling, kind="stable")
    hits = np.cumsum((right + falling)[order]) / 2
    best = np.argmax(hits / (np.arange(1, len(hits) + 1) + labels_a_document * (rows[-1] + 1)))
    # For calibrated scores the best threshold is half the F1 that it gives, and so never more than one half.
    return float(np.clip(np.floor(1000 * falling[order[best]]) / 1000, 0.001, 0.5))


@allocating_kernel
def _terms(
    features: np.ndarray, steps: np.ndarray, known: np.ndarray, least_known: float, most_short: float
) -> np.ndarray:
    """Cube roots turn the SVM's log-scores back into margins, and tame those of the other learners."""
    terms = np.empty((len(features), TERMS))
    for claim in range(len(features)):
        answer = min(-np.float64(features[claim, ANSWER]), 1000.0) ** (1 / 3)
        prefix = min(-np.float64(features[claim, PREFIX]), 1000.0) ** (1 / 3)
        rival = min(-np.float64(features[claim, RIVAL]), answer**3 + 200.0) ** (1 / 3)
        share = np.log((features[claim, INSIDE] + 1e-6) / (features[claim, OUTSIDE] + 1e-6))
        lead = rival - answer
        terms[claim, 0], terms[claim, _SHARE], terms[claim, _SHORTFALL] = 1, share, answer
        terms[claim, _PREFIX], terms[claim, _KNOWN] = prefix, np.log(max(known[claim], 0.01))
        terms[claim, _STRANGE] = max(0.0, np.log(max(least_known, 0.01)) - terms[claim, _KNOWN])
        terms[claim, _STRANGE] += min(max(0.0, prefix - most_short), 1.0)
        terms[claim, 4], terms[claim, 5], terms[claim, 6] = lead, lead / (0.2 + abs(lead)), share / (2 + abs(share))
        terms[claim, 7], terms[claim, 8], terms[claim, 9] = (
            min(answer, 1.0),
            1 / (1 + steps[claim]),
            min(rival, 1.5),
        )
    return terms


@allocating_kernel
def _combine(
    terms: np.ndarray,
    kinds: np.ndarray,
    coefficients: np.ndarray,
    doubts: np.ndarray,
    classes: np.ndarray,
    parents: np.ndarray,
    levels: np.ndarray,
    class_counts: np.ndarray,
    deepest: int,
    exclusive: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities that agree with each other: a level is at least as likely as the one below, and just as likely if
    it has no other class; alternatives fall; and exclusive answers add up to no more than 1."""
    answers, along = np.zeros(classes.shape), np.zeros((len(classes), deepest))
    row, node, rank, left = -1, 0, 0, 1.0
    for claim in range(len(terms)):
        logit = -doubts[claim]
        for term in range(TERMS):
            logit += terms[claim, term] * coefficients[kinds[claim], term]
        chance = 1 / (1 + np.exp(-min(max(logit, -30.0), 30.0)))
        if kinds[claim] == CLASS:
            row, node, rank, left = row + 1, classes[row + 1, 0], 0, 1 - chance
            answers[row, 0] = along[row, levels[node] - 1] = chance
        elif kinds[claim] == LEVEL:
            below, alone = along[row, levels[node] - 1], class_counts[parents[node]] == class_counts[node]
            node = parents[node]
            along[row, levels[node] - 1] = below if alone else max(chance, below)
        else:
            rank += 1
            answers[row, rank] = min(chance, answers[row, rank - 1], max(left, 0.0) if exclusive else 1.0)
            left -= answers[row, rank]
    return answers, along
