"""Labelled texts in scratch files, where they wait for their features to be chosen."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.strings import Strings


class Texts(NamedTuple):
    data: np.ndarray  # UTF-8
    offsets: np.ndarray
    keys: np.ndarray
    ids: np.ndarray  # hashes
    label_offsets: np.ndarray
    labels: np.ndarray  # hashes
    embeddings: np.ndarray  # int8, (texts, dimensions)
    groups: np.ndarray  # see `group_terms`

    @property
    def strings(self) -> Strings:
        return Strings(self.data, self.offsets)

    def within(self, ranges: Sequence[tuple[int, int]], labels: np.ndarray) -> "Texts":
        """Those whose keys are in these ranges, and that have one of these labels."""
        high_halves = (self.keys >> np.uint64(32)).astype(np.int64)
        owners = np.repeat(np.arange(len(self.keys)), np.diff(self.label_offsets))
        rows = np.unique(owners[np.isin(self.labels, labels)])
        rows = rows[np.any([(low <= high_halves[rows]) & (high_halves[rows] < high) for low, high in ranges], axis=0)]
        texts, (kept, offsets) = _taken(self.data, self.offsets, rows), _taken(self.labels, self.label_offsets, rows)
        groups = self.groups[rows] if len(self.groups) else self.groups
        return Texts(*texts, self.keys[rows], self.ids[rows], offsets, kept, self.embeddings[rows], groups)


class TextFile(NamedTuple):
    path: str
    batch: int  # the number that its records get

    @classmethod
    def write(cls, path: Path, texts: Texts, batch: int) -> "TextFile":
        with open(path, "wb") as file:
            for array in texts:
                np.save(file, array)
        return cls(str(path), batch)

    def read(self) -> Texts:
        with open(self.path, "rb") as file:
            return Texts(*(np.load(file) for _ in Texts._fields))

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)


def _taken(items: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    runs = [items[start:stop] for start, stop in zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)]
    return np.concatenate([items[:0], *runs]), np.append(0, np.cumsum(np.diff(offsets)[rows]))
