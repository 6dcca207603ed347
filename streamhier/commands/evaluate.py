"""`evaluate`: accuracy and the other figures, on labelled documents."""

from collections import deque

from streamhier.evaluation.measurement import Measurement
from streamhier.labelling.run import Labelling
from streamhier.results import Evaluation
from streamhier.state.snapshot import Snapshot


def evaluate(snapshot: Snapshot, labelling: Labelling) -> Evaluation:
    measurement = Measurement(labelling, snapshot.spec.corpus)
    deque(measurement.blocks(), 0)
    return measurement.figures()
