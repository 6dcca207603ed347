"""How good a model is on rows like the user's, so that they can tell when to stop checking."""

import numpy as np

from streamhier.options.labelling import DRAWN_ONE_IN, FULL
from streamhier.prediction.calibration import Calibration
from streamhier.prediction.promises import DECIMALS, NEVER
from streamhier.prediction.samples import Samples, likely_gains
from streamhier.results import Estimate

PRECISION = 0.9  # at which the coverage is given
_ERRORS = 1.96  # standard errors, for a confidence of 95%
_LEAST_SAMPLES = 10


def estimated(samples: Samples, calibration: Calibration, learned: int, checked: int) -> Estimate:
    """`learned` is as in TESTED, and `checked` counts the model's checked documents."""
    samples, cutoff = samples.typical(), calibration.promises.cutoff(PRECISION, FULL)
    lacking = calibration.promises.documents_lacking(PRECISION, calibration.documents) * (cutoff == NEVER)
    estimate = Estimate(
        checked=checked, documents=0, accuracy=None, margin=None, coverage=0.0, rows_needed=DRAWN_ONE_IN * lacking
    )
    if len(samples.documents) < _LEAST_SAMPLES:
        return estimate
    tested = samples.documents[np.argsort(-samples.documents["learned"].astype(np.int64), kind="stable")]
    errors, counts = (np.count_nonzero(~tested["right"]) + 2) / (len(tested) + 4), np.arange(1, len(tested) + 1)
    gains = np.cumsum(likely_gains(tested, learned)) / counts
    doubt = 2 if checked else 1  # A row that a review has picked may teach several times what another does.
    margins = np.sqrt(_ERRORS**2 * errors * (1 - errors) / counts + (doubt * gains) ** 2)
    used = int(margins.argmin()) + 1  # Older samples are left out where they would widen the margin.
    estimate["documents"] = used
    estimate["accuracy"] = float(np.clip(tested["right"][:used].mean() + gains[used - 1], 0, 1))
    estimate["margin"], estimate["coverage"] = (
        float(margins.min()),
        float(np.mean(calibration.scores(samples).round(DECIMALS) >= cutoff)),
    )
    return estimate
