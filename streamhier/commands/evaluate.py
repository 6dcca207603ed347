"""`evaluate`: accuracy and the other figures, on labelled documents."""

from collections import deque
from typing import Any

from streamhier.evaluation.measurement import Measurement
from streamhier.labelling import Labelling


def evaluate(labelling: Labelling) -> dict[str, Any]:
    measurement = Measurement(labelling)
    deque(measurement.blocks(), 0)
    return measurement.figures()
