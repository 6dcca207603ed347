"""The last layer of a fine-tuning: a direction for each class, whose cosine to an embedding joins the second stage."""

from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.corpus.features.embeddings import quantised
from streamhier_store.segment import Segment

ARRAYS = ("head_classes", "head")


class Head(NamedTuple):
    classes: np.ndarray  # int32, sorted
    rows: np.ndarray  # int8, (classes, dimensions)

    @classmethod
    def of(cls, classes: np.ndarray, directions: np.ndarray) -> "Head":
        return cls(classes.astype(np.int32), quantised(directions))

    @classmethod
    def read(cls, segment: Segment) -> "Head":
        classes = segment.read(ARRAYS[0], np.int32)
        return cls(classes, segment.read(ARRAYS[1], np.int8).reshape(len(classes), -1))

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(ARRAYS, (self.classes, self.rows.ravel()), strict=True))

    def cosines(self, embeddings: np.ndarray, candidates: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """float32, for each document's candidates, which are classes, best first; times their `lengths`, if any.

        A class that came after the tuning has the cosine of the best one that did not, so that it neither gains nor
        loses against that.
        """
        places = np.minimum(self.classes.searchsorted(candidates), len(self.classes) - 1)
        known, cosines = self.classes[places] == candidates, np.empty(candidates.shape, np.float32)
        _cosines(embeddings, self.rows, places, cosines)
        if lengths is not None:
            cosines *= lengths[places]
        return np.where(known, cosines, np.take_along_axis(cosines * known, known.argmax(1)[:, None], 1))


@kernel
def _cosines(embeddings: np.ndarray, rows: np.ndarray, places: np.ndarray, cosines: np.ndarray) -> None:
    """cosines[i, k] = embeddings[i] · rows[places[i, k]] at unit length"""
    for document in range(len(places)):
        for rank in range(places.shape[1]):
            product, square, row = np.float32(0), 0, places[document, rank]
            for at in range(min(rows.shape[1], embeddings.shape[1])):
                product += embeddings[document, at] * np.float32(rows[row, at])
                square += int(rows[row, at]) ** 2
            cosines[document, rank] = product / max(np.sqrt(square), 1)
