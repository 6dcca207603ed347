"""`evaluate`: accuracy and the other figures, on labelled documents."""

from collections import deque
from typing import Any

from streamhier.evaluation.measurement import Measurement
from streamhier.labelling.run import Labelling
from streamhier.state.snapshot import Snapshot


def evaluate(snapshot: Snapshot, labelling: Labelling) -> dict[str, Any]:
    measurement = Measurement(labelling, snapshot.spec.corpus)
    deque(measurement.blocks(), 0)
    return measurement.figures()
