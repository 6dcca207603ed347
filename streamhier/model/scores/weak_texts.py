"""The texts that a model has learned with weak labels.

It is sure of such a text because it has learned it, whether the label was right or not. So there its score is held to
how often that source seems right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamhier.corpus.weak import WeakSource
from streamhier.model.scores.promises import DECIMALS

_IF_UNKNOWN = 0.5  # of a source that no trusted rows have measured


class WeakTexts(NamedTuple):
    """Of one source."""

    keys: np.ndarray  # uint32, sorted: the low halves
    seems_right: float

    @classmethod
    def of(cls, sources: Sequence[WeakSource]) -> list["WeakTexts"]:
        """Unlabelled rows need none: the scores were fitted on held-out rows that had been among them."""
        found = []
        for source in sources:
            if source.has_labels and source.learned:
                keys = np.concatenate([shard.entries()["key"].astype(np.uint32) for shard in source.learned])
                keys.sort()
                found.append(cls(keys, round(source.findings.get("seems_right", _IF_UNKNOWN), DECIMALS)))
        return found


def greatest_scores(sources: Sequence[WeakTexts], keys: np.ndarray) -> np.ndarray | None:
    """For texts with these keys; None if there are no sources."""
    most, keys = np.ones(len(keys)), keys.astype(np.uint32)
    for known, seems_right in sources:
        is_known = known[np.minimum(known.searchsorted(keys), len(known) - 1)] == keys
        most[is_known] = np.minimum(most[is_known], seems_right)
    return most if sources else None
