"""How many documents are held out. They are a range of keys, which is a fair sample that keeps duplicates together."""

import numpy as np

from streamhier.corpus.records import KEYS

MOST_HELD_OUT = 10_000  # They tell an accuracy to within half a point.
USUAL_HELD_OUT = 3000  # enough to fit the scores, and to prove a cut-off
AMPLE_HELD_OUT = 5000  # all that a calibration keeps
# Of the documents. Holding out the least costs next to nothing; past the most, what is learned is unlike the whole.
_LEAST_SHARE, MOST_SHARE = 0.05, 0.25
_USUAL_SHARE = 0.1  # A small corpus gets more folds of this size, rather than larger ones.
_LEAST_DOCUMENTS = 40  # With fewer, each is needed for learning.
_INTS_A_DOCUMENT = 1400  # The folds together may train on this much for each held-out document that is wanted.
_MOST_FOLDS = 5  # Each is a training.


def held_out_share(documents: float, wanted: float, most: float) -> float:
    """The one rule, for every choice and measurement: the `wanted` number, within the shares above and up to `most`."""
    return min(float(np.clip(wanted / documents, _LEAST_SHARE, MOST_SHARE)), most / documents)


def fold_ranges(
    documents: int, size: int, wanted: int = USUAL_HELD_OUT, most: int = MOST_HELD_OUT
) -> list[tuple[int, int]]:
    """One range of keys, with about `most` documents at most; or, while that is cheap, as many as give `wanted`."""
    if documents < _LEAST_DOCUMENTS:
        return []
    needed, affordable = np.ceil(wanted / (_USUAL_SHARE * documents)), _INTS_A_DOCUMENT * wanted // size
    count = int(np.clip(min(needed, affordable), 1, _MOST_FOLDS))
    each = max(wanted / count, min(AMPLE_HELD_OUT / count, _USUAL_SHARE * documents))
    keys = int(KEYS * held_out_share(documents, each, min(most, documents / count)))
    return [(keys * fold, keys * (fold + 1)) for fold in range(count)]
