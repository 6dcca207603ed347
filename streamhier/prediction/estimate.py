"""How good a model is on rows like the user's, so that they can tell when to stop checking."""

import numpy as np

from streamhier.options.labelling import DRAWN_ONE_IN, FULL
from streamhier.prediction.calibration import Calibration
from streamhier.prediction.promises import DECIMALS, NEVER
from streamhier.prediction.samples import Samples
from streamhier.results import Estimate

PRECISION = 0.9  # at which the coverage is given
_ERRORS = 1.96  # standard errors, for a confidence of 95%
_LEAST_SAMPLES = 10
# A model's errors fall about as this power of what it has learned, or more slowly. The samples were answered by models
# that had learned less, and the margin allows for that.
_LEARNING_RATE = 0.3


def estimated(samples: Samples, calibration: Calibration, learned: int, checked: int) -> Estimate:
    """`learned` counts the model's records, and `checked` its checked documents."""
    samples, cutoff = samples.typical(), calibration.promises.cutoff(PRECISION, FULL)
    lacking = calibration.promises.documents_lacking(PRECISION, calibration.documents) * (cutoff == NEVER)
    estimate = Estimate(
        checked=checked, documents=0, accuracy=None, margin=None, coverage=0.0, rows_needed=DRAWN_ONE_IN * lacking
    )
    if len(samples.documents) < _LEAST_SAMPLES:
        return estimate
    tested = samples.documents[np.argsort(-samples.documents["learned"].astype(np.int64), kind="stable")]
    errors, counts = (np.count_nonzero(~tested["right"]) + 2) / (len(tested) + 4), np.arange(1, len(tested) + 1)
    growth = np.abs(np.log(learned / np.where(tested["learned"], tested["learned"], learned)))
    margins = _ERRORS * np.sqrt(errors * (1 - errors) / counts) + _LEARNING_RATE * errors * np.cumsum(growth) / counts
    used = int(margins.argmin()) + 1  # Older samples are left out where they would widen the margin.
    estimate["documents"], estimate["accuracy"] = used, float(tested["right"][:used].mean())
    estimate["margin"], estimate["coverage"] = (
        float(margins.min()),
        float(np.mean(calibration.scores(samples).round(DECIMALS) >= cutoff)),
    )
    return estimate
