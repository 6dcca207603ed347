"""Finding a feature that gives the label away, such as the row number in a file sorted by class."""

from collections.abc import Sequence

import numpy as np

from streamhier.core.options.naming import option
from streamhier.reading.batch import Batch, Vectors

_LEAST_CLASSES = 5
_MOST_CANDIDATES = 200


def leaking_features(sample: Sequence[Batch], ignored: Sequence[int]) -> list[str]:
    """A feature is suspect if nearly every document has it, and sorting by it brings each class together."""
    batch = max(sample, key=len, default=None)
    if batch is None or not isinstance(batch.content, Vectors) or len(batch.labels) < _LEAST_CLASSES:
        return []
    offsets, indices, values = batch.content
    rows = np.repeat(np.arange(len(batch)), np.diff(offsets))
    labels = np.append(batch.label_codes, -1)[batch.label_offsets[:-1]]
    features, counts = np.unique(indices, return_counts=True)
    shuffled = np.random.RandomState(0).permutation(len(indices))  # so that ties do not keep the file's order
    suspects = []
    for feature in np.setdiff1d(features[counts >= 0.9 * len(batch)], ignored)[:_MOST_CANDIDATES].tolist():
        entries = np.flatnonzero(indices == feature)
        ordered = labels[rows[entries[np.lexsort((shuffled[entries], values[entries]))]]]
        sizes = np.unique(ordered, return_counts=True)[1]
        possible, by_chance = len(ordered) - len(sizes), (sizes * (sizes - 1)).sum() / len(ordered)
        if possible - by_chance >= 20 and (np.diff(ordered) == 0).sum() - by_chance > 0.9 * (possible - by_chance):
            suspects.append(feature)
    return [
        f"{batch.source}: feature {feature} alone gives the label away; if it is a row number or an id, leave it out "
        f"with {option.ignore_feature(feature)}"
        for feature in suspects
    ]
