"""A stored weighting: small enough for a task to carry, and loaded once in each process."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamhier.features.weighting import Weighting
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox


@dataclass(frozen=True)
class Vocabulary:
    segment: Segment
    mode: int
    scale: float

    @classmethod
    def write(cls, weighting: Weighting, outbox: Outbox) -> "Vocabulary":
        return cls(outbox.write("vocabulary", {"vocabulary": weighting.pack()}), weighting.mode, weighting.scale)

    @property
    def size(self) -> int:
        return self.segment.size("vocabulary", np.uint32)

    @property
    def weighting(self) -> Weighting:
        return _load(self)


@lru_cache(1)
def _load(vocabulary: Vocabulary) -> Weighting:
    return Weighting.unpack(vocabulary.mode, vocabulary.segment.read("vocabulary", np.uint32), vocabulary.scale)
