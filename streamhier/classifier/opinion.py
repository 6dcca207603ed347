"""The second opinion: a small dense model, whose score for a class is a term of the second stage.

    score(x, class) = class_vector · Σ_f x_f × feature_vector_f

The tree's classifiers each see one node's documents, and every class has weights of its own. Here all classes share the
features' vectors, so it errs in other places. `learning/opinion.py` learns it. The sum stands where an encoder's
embedding would, and the classes' vectors are a `Head`, as a fine-tuning's are.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.terms import FEATURE_BITS, FEATURES
from streamhier.corpus.features.weighting import Weighted
from streamhier_store.segment import Segment

DIMENSIONS = 64
_BUCKET_SHIFT = FEATURE_BITS - 18  # so that a bucket has about one feature, or none
_ARRAYS = {
    "opinion_features": np.uint32,
    "opinion_vectors": np.int8,
    "opinion_scales": np.float32,
    "opinion_classes": np.int32,
    "opinion_head": np.int8,
    "opinion_lengths": np.float32,
}


class FeatureRows(NamedTuple):
    """The place of each feature among those that have a vector."""

    features: np.ndarray  # uint32, sorted
    buckets: np.ndarray  # where those with the same high bits start

    @classmethod
    def of(cls, features: np.ndarray) -> "FeatureRows":
        counts = np.bincount(features >> _BUCKET_SHIFT, minlength=FEATURES >> _BUCKET_SHIFT)
        return cls(features, np.append(0, np.cumsum(counts)).astype(np.int32))

    def find(self, features: np.ndarray) -> np.ndarray:
        """int32; -1 for a feature that has none."""
        rows = np.empty(len(features), np.int32)
        _find_rows(features, *self, rows)
        return rows


class _Loaded(NamedTuple):
    rows: FeatureRows
    vectors: np.ndarray  # int8, (features, DIMENSIONS)
    scales: np.ndarray  # by feature: the value of a unit of its vector
    head: Head
    lengths: np.ndarray  # of the classes' vectors, of which the head has the directions


@dataclass(frozen=True, eq=False)
class Opinion:
    segment: Segment

    @staticmethod
    def arrays_of(
        features: np.ndarray, vectors: np.ndarray, classes: np.ndarray, class_vectors: np.ndarray
    ) -> dict[str, np.ndarray]:
        """As they are stored, a byte for each number. `vectors` is overwritten."""
        scales = np.maximum(np.maximum(vectors.max(1), -vectors.min(1)), 1e-12) / 127
        vectors /= scales[:, None]
        head, lengths = Head.of(classes, class_vectors), np.linalg.norm(class_vectors, axis=1)
        arrays = features, np.rint(vectors, out=vectors), scales, *head, lengths
        return {name: one.astype(kind).ravel() for (name, kind), one in zip(_ARRAYS.items(), arrays, strict=True)}

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: self.segment.read(name, kind) for name, kind in _ARRAYS.items()}

    @property
    def size(self) -> int:
        """In bytes, once it is loaded."""
        return sum(self.segment.size(name, np.uint8) for name in _ARRAYS)

    def scores(self, documents: Weighted, candidates: np.ndarray) -> np.ndarray:
        """float32, for each document's candidates, which are classes, best first."""
        rows, vectors, scales, head, lengths = self.loaded
        start, stop = documents.offsets[0], documents.offsets[-1]
        sums = np.zeros((len(candidates), DIMENSIONS), np.float32)
        places, values = rows.find(documents.features[start:stop]), documents.values[start:stop]
        _add_vectors(documents.offsets - start, places, values, vectors, scales, sums)
        return head.cosines(sums, candidates, lengths)

    @cached_property
    def loaded(self) -> _Loaded:
        """Its shapes are checked here, since the kernels check nothing."""
        features, vectors, scales, classes, head, lengths = self.arrays().values()
        if len(scales) != len(features) or len(lengths) != len(classes) or features.max(initial=0) >= FEATURES:
            raise ValueError("the second opinion is not valid")
        vectors, head = vectors.reshape(len(features), DIMENSIONS), head.reshape(len(classes), DIMENSIONS)
        return _Loaded(FeatureRows.of(features), vectors, scales, Head(classes, head), lengths)


@kernel
def _find_rows(wanted: np.ndarray, features: np.ndarray, buckets: np.ndarray, rows: np.ndarray) -> None:
    for at in range(len(wanted)):
        bucket, rows[at] = wanted[at] >> _BUCKET_SHIFT, -1
        for row in range(buckets[bucket], buckets[bucket + 1]):
            if features[row] == wanted[at]:
                rows[at] = row


@kernel
def _add_vectors(
    offsets: np.ndarray, rows: np.ndarray, values: np.ndarray, vectors: np.ndarray, scales: np.ndarray, sums: np.ndarray
) -> None:
    """sums[i] += Σ_k values[k] × scales[rows[k]] × vectors[rows[k]], over document i's features that have a row."""
    for document in range(len(sums)):
        for k in range(offsets[document], offsets[document + 1]):
            if rows[k] >= 0:
                row, value = np.uint64(rows[k]), values[k] * scales[rows[k]]
                for at in range(np.uint64(DIMENSIONS)):
                    sums[np.uint64(document), at] += value * np.float32(vectors[row, at])
