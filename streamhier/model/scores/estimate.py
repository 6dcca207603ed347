"""How good a model is on rows like the user's, so that they can tell when to stop checking."""

from collections.abc import Sequence

import numpy as np

from streamhier.core.options.labelling import FULL
from streamhier.core.results.training import Estimate
from streamhier.model.labelling.overrides import Rule, proven_precisions
from streamhier.model.scores.calibration import USUAL_PRECISION, Calibration
from streamhier.model.scores.promises import DECIMALS, NEVER
from streamhier.model.scores.samples import Samples, likely_gains

_ERRORS = 1.96  # standard errors, for a confidence of 95%
_LEAST_SAMPLES = 10  # With fewer, the margin would span most of the scale.


def estimated(
    samples: Samples, calibration: Calibration, rules: Sequence[Rule], learned: int, checked: int
) -> Estimate:
    """`learned` is as in TESTED, and `checked` counts the model's checked documents."""
    samples, cutoff = samples.typical(), calibration.promises.cutoff(USUAL_PRECISION, FULL)
    lacking = calibration.promises.documents_lacking(USUAL_PRECISION, calibration.documents) if cutoff == NEVER else 0
    needed = calibration.drawn_one_in * lacking
    estimate = Estimate(checked=checked, documents=0, accuracy=None, margin=None, coverage=0.0, rows_needed=needed)
    # Where each class has one text, none that is held out can be right.
    if len(samples.documents) < _LEAST_SAMPLES or not (samples.documents["right"] | samples.documents["drawn"]).any():
        return estimate
    tested, accepted = samples.documents.copy(), calibration.scores(samples).round(DECIMALS) >= cutoff
    if (ruled := (tested["rule"] > 0) & (tested["rule"] <= len(rules))).any():
        places = tested["rule"][ruled] - 1
        agrees = np.array([rule.node for rule in rules])[places] == tested["answer"][ruled]
        is_proven = proven_precisions(rules, exactly=True)[places] >= USUAL_PRECISION
        accepted[ruled] = is_proven | (accepted[ruled] & agrees)
        tested["right"][ruled] = tested["rule_right"][ruled]
    tested = tested[np.argsort(-tested["learned"].astype(np.int64), kind="stable")]
    errors, counts = (np.count_nonzero(~tested["right"]) + 2) / (len(tested) + 4), np.arange(1, len(tested) + 1)
    gains = np.cumsum(likely_gains(tested, learned)) / counts
    doubt = 2 if checked else 1  # A row that a review has picked may teach several times what another does.
    variances = errors * (1 - errors) / counts * _design_effect(tested)
    margins = np.sqrt(_ERRORS**2 * variances + (doubt * gains) ** 2)
    used = int(margins.argmin()) + 1  # Older samples are left out where they would widen the margin.
    estimate["documents"], estimate["coverage"] = used, float(accepted.mean())
    estimate["accuracy"] = float(np.clip(tested["right"][:used].mean() + gains[used - 1], 0, 1))
    estimate["margin"] = min(1.0, float(margins.min()))
    return estimate


def _design_effect(tested: np.ndarray) -> float:
    """By what factor the user's groups add to the variance, since the documents of one tend to fare alike."""
    if not tested["group"].any():
        return 1.0
    groups = np.where(tested["group"], tested["group"], -np.arange(len(tested)))
    places, right = np.unique(groups, return_inverse=True)[1], tested["right"]
    sums = np.bincount(places, right - right.mean())
    if len(sums) == 1:
        return float(len(tested))
    # With few groups their spread is itself unsure, for which Student's t allows.
    from scipy.special import stdtrit

    unsure = (stdtrit(len(sums) - 1, 0.975) / _ERRORS) ** 2 * len(sums) / (len(sums) - 1)
    return max(1.0, float(unsure * (sums**2).sum() / max(len(right) * right.var(), 1e-9)))
