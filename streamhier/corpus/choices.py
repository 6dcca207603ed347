"""Another class for each stored document of some classes, and putting those into its records."""

from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.runs import run_positions
from streamhier.corpus.records import CLASS, HEADER, KEY, KEY_LOW, LABELS, find_starts

LISTED_SUCCESSORS = 3
CHOICE = np.dtype(
    [
        ("mark", "<u8"),
        ("key", "<u8"),
        ("old", "<i4"),
        ("new", "<i4", LISTED_SUCCESSORS),
        ("scores", "<f4", LISTED_SUCCESSORS),
    ]
)
_SURE = 0.8  # A document whose best successor scores less is offered for review.


class Choices(NamedTuple):
    table: np.ndarray  # CHOICE, in order of `mark`: for a document and its old class, the best new ones
    classes: np.ndarray  # what each class that is not split becomes

    @classmethod
    def of(cls, table: np.ndarray, classes: np.ndarray) -> "Choices":
        table["mark"] = _marks(table["key"], table["old"])
        return cls(table[np.argsort(table["mark"], kind="stable")], classes)

    @property
    def unsure(self) -> np.ndarray:
        return np.asarray(self.table["scores"][:, 0] < _SURE)

    def documents(self, *, unsure: bool = False) -> int:
        return int(np.count_nonzero(self.unsure)) if unsure else len(self.table)

    def apply(self, data: np.ndarray, offset: int) -> None:
        """In shard records, replace each old class by `offset` plus the best new one."""
        starts = find_starts(data)
        counts = data[starts + LABELS].astype(np.int64)
        labels = run_positions(starts + HEADER, counts)
        places, keys = np.concatenate([starts + CLASS, labels]), keys_at(data, starts)
        marks = _marks(np.concatenate([keys, np.repeat(keys, counts)]), data[places])
        found = self.table[np.minimum(self.table["mark"].searchsorted(marks), len(self.table) - 1)]
        chosen = found["mark"] == marks
        data[places[chosen]] = offset + found["new"][chosen, 0]


def keys_at(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return data[starts + KEY].astype(np.uint64) << np.uint64(32) | data[starts + KEY_LOW]


def _marks(keys: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return keys + classes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
