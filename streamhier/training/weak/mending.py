"""Mending a source's labels by its habits, after Gold Loss Correction (Hendrycks et al., 2018).

A model of the source's rows answers the trusted ones much as the source would have, which gives
P(true class | the source's label). Each weak row then takes the class with the greatest

    P(class | its label) × (a trusted model's score for the class) / √(the class's size)

Both factors have the class's size in them. Dividing by all of it would trust the rare classes' few rows too far.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamhier.corpus.records import RECORDS
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.training.weak.teachers import Teacher, relabelled

# Beside the trusted rows, so many are imagined for each label: of the label's own class, and of any other.
_OWN_ROWS, _OTHER_ROWS = 1.0, 0.01
_LEAST_SCORE = 0.01  # of a class that is not among the trusted model's best


def mended(rows: ShardSet, imitated: np.ndarray, teacher: Teacher) -> Sequence[Shard]:
    """imitated: ANSWER, by the model of the source's rows, for trusted ones that the teacher has learned."""
    pairs, counts = np.unique(_pairs(imitated["answer"], imitated["label"]), return_counts=True)
    return relabelled(
        rows, partial(_best_classes, np.append(pairs, 1 << 62), np.append(counts, 0), teacher), teacher.session
    )


def _best_classes(pairs: np.ndarray, counts: np.ndarray, teacher: Teacher, rows: Records) -> np.ndarray:
    found, labels = teacher.choices(rows), rows.classes[:, None]
    classes = np.column_stack([labels, found.classes])
    scores = np.column_stack([np.zeros(len(labels)), found.scores]) + _LEAST_SCORE
    wanted = _pairs(labels, np.maximum(classes, 0))
    places = pairs.searchsorted(wanted)
    seen = np.where(pairs[places] == wanted, counts[places], 0) + np.where(classes == labels, _OWN_ROWS, _OTHER_ROWS)
    merits = np.where(classes >= 0, seen * scores / np.sqrt(1.0 + teacher.census[classes, RECORDS]), 0)
    return np.asarray(classes[np.arange(len(classes)), merits.argmax(1)])


def _pairs(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.asarray(labels.astype(np.int64) << 32 | classes)
