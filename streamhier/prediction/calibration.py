"""From confidence features to probabilities, and from a wanted precision to cut-offs.

Three small logistic regressions, fitted on documents that the model had not learned, give the probability that the
answer is right, that each level above it is, and that each alternative is.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamhier.kernels.compiling import allocating_kernel
from streamhier.options.labelling import FULL, USUAL_THRESHOLD
from streamhier.prediction.candidates import Candidates
from streamhier.prediction.confidence import ANSWER, CONFIDENCE_FEATURES, INSIDE, OUTSIDE, PREFIX, RIVAL

LEAST_DOCUMENTS = 100
MOST_DOCUMENTS = 5000
_MOST_SAMPLES = 150_000
CLASS, LEVEL, ALTERNATIVE, KINDS = range(4)
# A calibration sample is an answer, a level of its path or an alternative, with whether it was right. Each document's
# CLASS sample comes first, and `steps` counts from it. `covers`: it is the true class or one of its ancestors.
SAMPLE = np.dtype(
    [("features", "<f4", CONFIDENCE_FEATURES), ("kind", "u1"), ("steps", "u1"), ("right", "u1"), ("covers", "u1")]
)
TERMS = 10
_SHARE = 1  # the term that is the log-odds of the sample's share of the frontier
_SHORTFALL = 2  # the term that is how far the answer's margins fall short of 1
_PRECISIONS = np.append(np.arange(1, 200) / 200, [0.998, 0.999])
PRECISIONS = len(_PRECISIONS)
_CUTS = np.append(np.arange(100) / 100, [0.995, 0.998, 2.0])
_NEVER = 2.0
_MOST_BELOW = 0.4


class Probabilities(NamedTuple):
    answers: np.ndarray  # (documents, K), 0 where there is no answer
    levels: np.ndarray  # (documents, taxonomy levels): along the best path, ending with the answer's; then 0


@dataclass(frozen=True, eq=False)
class Calibration:
    coefficients: np.ndarray  # (KINDS, TERMS)
    cutoffs: np.ndarray  # (precisions, 2): for the answer itself, and for a level above it; empty if not calibrated
    documents: int = 0
    threshold: float | None = None  # The labels that score this much are the sets with the best F1.
    # (1 + levels, precisions): for whole answers alone, and then for answers held at each level
    level_cutoffs: np.ndarray = field(default_factory=lambda: np.empty((0, PRECISIONS)))

    @classmethod
    def fit(cls, samples: np.ndarray, exclusive: bool, labels_a_document: float) -> "Calibration":
        """With too few documents, a score is just the sample's share of the frontier; or, where labels are not
        `exclusive` and so do not compete, a sigmoid of its margin."""
        coefficients = np.zeros((KINDS, TERMS))
        coefficients[:, [0, _SHARE, _SHORTFALL]] = (0, 1, 0) if exclusive else (4, 0, -4)
        documents = int(np.count_nonzero(samples["kind"] == CLASS))
        if documents < LEAST_DOCUMENTS:
            return cls(coefficients, np.empty((0, 2)), documents)
        terms = _terms(samples["features"].copy(), samples["steps"].astype(np.int64))
        for kind in range(KINDS):
            rows = samples["kind"] == kind
            coefficients[kind] = (
                _logistic_fit(terms[rows], samples["right"][rows]) if rows.any() else coefficients[CLASS]
            )
        chances = _sigmoid(np.einsum("it,it->i", terms, coefficients[samples["kind"]]))
        threshold = _threshold(samples, chances, labels_a_document)
        return cls(coefficients, _cutoffs(samples, chances), documents, threshold, _level_cutoffs(samples, chances))

    @property
    def calibrated(self) -> bool:
        return len(self.cutoffs) > 0

    @property
    def set_threshold(self) -> float:
        return USUAL_THRESHOLD if self.threshold is None else self.threshold

    def chances(self, samples: np.ndarray) -> np.ndarray:
        terms = _terms(samples["features"].copy(), samples["steps"].astype(np.int64))
        return _sigmoid(np.einsum("it,it->i", terms, self.coefficients[samples["kind"]]))

    def probabilities(self, found: Candidates, tree: tuple[np.ndarray, ...], exclusive: bool) -> Probabilities:
        """tree: each taxonomy node's parent, level and number of classes. `exclusive`: a document has one label."""
        features, kinds, steps = _samples(found.confidence, found.classes, found.scores, tree[1])
        terms = _terms(features, steps)
        return Probabilities(
            *_combine(terms, kinds, self.coefficients, found.classes, *tree, found.confidence.shape[1], exclusive)
        )

    def depths(self, probabilities: Probabilities, lengths: np.ndarray, precision: float) -> np.ndarray:
        """How much of each best path to give, so that the answers reach this precision. 0 abstains."""
        exact, partial = precision, precision
        if self.calibrated:
            exact, partial = self.cutoffs[_position_of(precision)]
        above = (probabilities.levels >= partial) & (np.arange(probabilities.levels.shape[1]) < lengths[:, None] - 1)
        return np.where(probabilities.answers[:, 0] >= exact, lengths, above.sum(1))

    def level_cutoff(self, precision: float, level: int | str) -> float:
        """The least score at which answers that are held at this level reach the precision."""
        if not len(self.level_cutoffs):
            return precision  # Each answer then reaches it by itself.
        row = 0 if level == FULL or int(level) >= len(self.level_cutoffs) else int(level)
        return float(self.level_cutoffs[row, _position_of(precision)])


def _position_of(precision: float) -> int:
    return min(int(np.searchsorted(_PRECISIONS, precision - 1e-9)), PRECISIONS - 1)


def samples_of(found: Candidates, levels: np.ndarray, right: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """right: (documents, K). shared: the levels of the best path that are on a true path."""
    features, kinds, steps = _samples(found.confidence, found.classes, found.scores, levels)
    rows = np.cumsum(kinds == CLASS) - 1
    covers = levels[found.classes[rows, 0]] - steps <= shared[rows]
    samples = np.zeros(len(kinds), SAMPLE)
    samples["features"], samples["kind"], samples["steps"], samples["covers"] = (
        features,
        kinds,
        np.minimum(steps, 255),
        covers,
    )
    samples["right"] = np.where(kinds == LEVEL, covers, right[rows, steps * (kinds == ALTERNATIVE)])
    return samples[found.evidence[rows]]


def latest(samples: np.ndarray, documents: int) -> np.ndarray:
    """The samples of the last so many documents, or of fewer if each has very many."""
    starts = np.flatnonzero(samples["kind"] == CLASS)[-documents:]
    return samples[starts[starts >= len(samples) - _MOST_SAMPLES][0] :] if len(starts) else samples


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def _logistic_fit(terms: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Newton's method, with a ridge and Platt's softened targets, so that all-right or all-wrong data stays finite."""
    hits = int(right.sum())
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))
    mean, spread = terms.mean(0), np.maximum(terms.std(0), 0.05)
    mean[0], spread[0] = 0, 1
    scaled, ridge = (terms - mean) / spread, np.diag([1e-6] + [1.0] * (TERMS - 1))
    weights = np.zeros(TERMS)
    for _ in range(50):
        chances = _sigmoid(np.einsum("it,t->i", scaled, weights))
        hessian = np.einsum("it,iu->tu", scaled * (chances * (1 - chances))[:, None], scaled) + ridge
        step = np.linalg.solve(hessian, np.einsum("it,i->t", scaled, targets - chances) - ridge @ weights)
        weights += step / max(1.0, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-4:
            break
    weights /= spread
    weights[0] -= weights @ mean
    return weights


def _threshold(samples: np.ndarray, chances: np.ndarray, labels_a_document: float) -> float:
    """The one with the best micro-F1, a sample counting as half its outcome and half its probability."""
    answers = samples["kind"] != LEVEL
    rows = np.cumsum(samples["kind"][answers] == CLASS)
    falling = np.minimum.accumulate(chances[answers] - 2 * rows) + 2 * rows  # within each document, as scores are given
    order = np.argsort(-falling, kind="stable")
    hits = np.cumsum((samples["right"][answers] + falling)[order]) / 2
    best = np.argmax(hits / (np.arange(1, len(hits) + 1) + labels_a_document * rows[-1]))
    # For calibrated scores the best threshold is half the F1 that it gives, and so never more than one half.
    return float(np.clip(np.floor(1000 * falling[order[best]]) / 1000, 0.001, 0.5))


def _cutoffs(samples: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The whole answers and the shortened ones each reach the precision by themselves, so that backing off never
    costs a whole answer. A sample counts as half its outcome and half its probability, which steadies a small set."""
    kinds = samples["kind"]
    rows, answers, levels = np.cumsum(kinds == CLASS) - 1, kinds == CLASS, np.flatnonzero(kinds == LEVEL)
    worth = samples["covers"] + (chances - samples["right"]) / 2
    cutoffs, count = np.full((PRECISIONS, 2), _NEVER), np.count_nonzero(answers)
    order, accepted, cutoffs[:, 0] = _accepted(chances[answers], worth[answers])
    for cut in _CUTS[::-1]:
        passing = levels[chances[levels] >= cut]
        deepest = passing[np.diff(rows[passing], prepend=-1) > 0]  # Levels are listed from the answer upwards.
        given, total = np.zeros((2, count))
        given[rows[deepest]], total[rows[deepest]] = 1, worth[deepest]
        given, total = (np.append(np.cumsum(sums[order][::-1])[::-1], 0)[accepted] for sums in (given, total))
        cutoffs[(given > 0) & (total >= _PRECISIONS * given), 1] = cut
    # Easy held-out documents could carry any number of guesses, which on harder input would break the promise.
    return np.maximum(cutoffs, _PRECISIONS[:, None] - _MOST_BELOW)


def _level_cutoffs(samples: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A whole answer, and one that ends above the level, is right only if it is the true class itself."""
    firsts = np.flatnonzero(samples["kind"] == CLASS)
    lengths = np.add.reduceat(samples["kind"] != ALTERNATIVE, firsts, dtype=np.int64)
    cutoffs = []
    for level in [lengths.max() + 1, *range(1, lengths.max() + 1)]:
        given = firsts + np.maximum(lengths - level, 0)
        right = np.where(lengths < level, samples["right"][given], samples["covers"][given])
        worth = right + (chances[given] - samples["right"][given]) / 2
        cutoffs.append(_accepted(chances[given], worth)[2])
    return np.maximum(cutoffs, _PRECISIONS - _MOST_BELOW)


def _accepted(chances: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The answers in falling order; and for each precision, how many of them reach it, and the score of the last."""
    order, count = np.argsort(-chances, kind="stable"), len(chances)
    reached = np.maximum.accumulate((np.cumsum(worth[order]) / np.arange(1, count + 1))[::-1])[::-1]
    accepted = np.searchsorted(-reached, -_PRECISIONS, "right")
    return order, accepted, np.where(accepted == count, 0, np.append(_NEVER, chances[order])[accepted])


@allocating_kernel
def _samples(
    by_level: np.ndarray, classes: np.ndarray, scores: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each document's samples: the answer, its levels upwards, and the alternatives."""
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


@allocating_kernel
def _terms(features: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Cube roots turn the SVM's log-scores back into margins, and tame those of the other learners."""
    terms = np.empty((len(features), TERMS))
    for sample in range(len(features)):
        answer = min(-np.float64(features[sample, ANSWER]), 1000.0) ** (1 / 3)
        prefix = min(-np.float64(features[sample, PREFIX]), 1000.0) ** (1 / 3)
        rival = min(-np.float64(features[sample, RIVAL]), answer**3 + 200.0) ** (1 / 3)
        share = np.log((features[sample, INSIDE] + 1e-6) / (features[sample, OUTSIDE] + 1e-6))
        lead = rival - answer
        terms[sample, 0], terms[sample, _SHARE], terms[sample, _SHORTFALL] = 1, share, answer
        terms[sample, 3] = prefix
        terms[sample, 4], terms[sample, 5], terms[sample, 6] = lead, lead / (0.2 + abs(lead)), share / (2 + abs(share))
        terms[sample, 7], terms[sample, 8], terms[sample, 9] = (
            min(answer, 1.0),
            1 / (1 + steps[sample]),
            min(rival, 1.5),
        )
    return terms


@allocating_kernel
def _combine(
    terms: np.ndarray,
    kinds: np.ndarray,
    coefficients: np.ndarray,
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
    for sample in range(len(terms)):
        logit = 0.0
        for term in range(TERMS):
            logit += terms[sample, term] * coefficients[kinds[sample], term]
        chance = 1 / (1 + np.exp(-min(max(logit, -30.0), 30.0)))
        if kinds[sample] == CLASS:
            row, node, rank, left = row + 1, classes[row + 1, 0], 0, 1 - chance
            answers[row, 0] = along[row, levels[node] - 1] = chance
        elif kinds[sample] == LEVEL:
            below, alone = along[row, levels[node] - 1], class_counts[parents[node]] == class_counts[node]
            node = parents[node]
            along[row, levels[node] - 1] = below if alone else max(chance, below)
        else:
            rank += 1
            answers[row, rank] = min(chance, answers[row, rank - 1], max(left, 0.0) if exclusive else 1.0)
            left -= answers[row, rank]
    return answers, along
