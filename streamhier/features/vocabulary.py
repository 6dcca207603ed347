"""A stored weighting: small enough for a task to carry, and loaded once in each process."""

from dataclasses import dataclass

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
        key = self.segment.checksum, self.mode, self.scale
        if (weighting := _last_loaded.get(key)) is None:
            weighting = Weighting.unpack(self.mode, self.segment.read("vocabulary", np.uint32), self.scale)
            _last_loaded.clear()
            _last_loaded[key] = weighting
        return weighting


_last_loaded: dict[tuple[str, int, float], Weighting] = {}  # Keyed on a segment, it would keep that file open.
