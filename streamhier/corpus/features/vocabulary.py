"""A stored weighting: small enough for a task to carry, and loaded once in each process."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamhier.corpus.features.terms import FEATURES
from streamhier.corpus.features.weighting import IDF_STEPS, Weighting
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox


@dataclass(frozen=True)
class Vocabulary:
    segment: Segment
    mode: int
    scale: float
    dense_share: float = 0.0

    @classmethod
    def write(cls, weighting: Weighting, outbox: Outbox) -> "Vocabulary":
        segment = outbox.write("vocabulary", arrays_of(weighting))
        written = cls(segment, weighting.mode, weighting.scale, weighting.dense_share)
        if weighting.dense_share or not len(weighting.dense_mean):  # It would be read back just as it is.
            written._keep(weighting)
        return written

    @cached_property
    def size(self) -> int:
        """The number of known features."""
        listed = "vocabulary" in self.segment
        return self.segment.size("vocabulary", np.uint32) if listed else int(np.count_nonzero(self.weighting.idf))

    def distinct_among(self, terms: int) -> int:
        """The most features to expect among so many terms of the corpus, going by how common the idf says each is."""
        counts = self._counts_by_idf
        frequencies = np.exp(-np.arange(len(counts)) / IDF_STEPS)  # up to a factor
        occurrences = terms * frequencies / max(counts @ frequencies, 1e-30)
        return int(counts @ np.minimum(occurrences, 1))

    @cached_property
    def _counts_by_idf(self) -> np.ndarray:
        """Going by a sixteenth of the features, which are hashed."""
        part = self.weighting.idf[::16]
        return np.asarray(16 * np.bincount(part[part > 0], minlength=256))

    @property
    def weighting(self) -> Weighting:
        return _last_loaded.get(self._key) or self._keep(self._read())

    @property
    def _key(self) -> tuple[str, int, float, float]:
        return self.segment.checksum, self.mode, self.scale, self.dense_share

    def _keep(self, weighting: Weighting) -> Weighting:
        for old in list(_last_loaded)[:-1]:  # Two are kept, for two trials at once.
            _last_loaded.pop(old, None)
        _last_loaded[self._key] = weighting
        return weighting

    def _read(self) -> Weighting:
        if "idf" in self.segment:
            weighting = Weighting(self.mode, self.segment.read("idf", np.uint8, 0, FEATURES), self.scale)
        else:
            weighting = Weighting.unpack(self.mode, self.segment.read("vocabulary", np.uint32), self.scale)
        mean = self.segment.read("dense_mean", np.float32) if self.dense_share else weighting.dense_mean
        return replace(weighting, dense_mean=mean, dense_share=self.dense_share)


def arrays_of(weighting: Weighting) -> dict[str, np.ndarray]:
    """The known features are listed, unless the whole table is smaller than that list."""
    many = np.count_nonzero(weighting.idf) > FEATURES // 4
    arrays = {"idf": weighting.idf} if many else {"vocabulary": weighting.pack()}
    return arrays | ({"dense_mean": weighting.dense_mean} if weighting.dense_share else {})


_last_loaded: dict[tuple[str, int, float, float], Weighting] = {}  # Keyed on a segment, it would keep that file open.
