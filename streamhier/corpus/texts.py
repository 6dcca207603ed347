"""Labelled texts in scratch files, kept beside the spool for as long as other features may yet be chosen."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamhier.corpus.records import hash_ids
from streamhier.strings import Strings

_NO_PREFIX = Strings.of([]).data


class Texts(NamedTuple):
    data: np.ndarray  # UTF-8
    offsets: np.ndarray
    ids: np.ndarray  # hashes
    label_offsets: np.ndarray
    labels: np.ndarray  # hashes
    embeddings: np.ndarray  # int8, (texts, dimensions)

    @property
    def strings(self) -> Strings:
        return Strings(self.data, self.offsets)

    def places(self) -> np.ndarray:
        """A number from 0 to 1 for each text, by its hash: a range of them is a fair sample, whatever the features."""
        return np.asarray(hash_ids(self.data, self.offsets, _NO_PREFIX) / 2.0**64)

    def subset(self, rows: np.ndarray) -> "Texts":
        """rows: bool."""
        (data, offsets), (labels, label_offsets) = (
            (items[np.repeat(rows, np.diff(ends))], _offsets(np.diff(ends)[rows]))
            for items, ends in ((self.data, self.offsets), (self.labels, self.label_offsets))
        )
        return Texts(data, offsets, self.ids[rows], label_offsets, labels, self.embeddings[rows])

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> "Texts":
        data, offsets, ids, label_offsets, labels, embeddings = zip(*parts, strict=True)
        ends = [_offsets(np.concatenate([np.diff(one) for one in many])) for many in (offsets, label_offsets)]
        return cls(
            np.concatenate(data),
            ends[0],
            np.concatenate(ids),
            ends[1],
            np.concatenate(labels),
            np.concatenate(embeddings),
        )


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


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths)])
