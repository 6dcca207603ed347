"""A stored weighting: small enough for a task to carry, and loaded once in each process."""

from dataclasses import dataclass, replace

import numpy as np

from streamhier.features.weighting import Weighting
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
        arrays = {"vocabulary": weighting.pack()} | (
            {"dense_mean": weighting.dense_mean} if weighting.dense_share else {}
        )
        return cls(outbox.write("vocabulary", arrays), weighting.mode, weighting.scale, weighting.dense_share)

    def arrays(self) -> dict[str, np.ndarray]:
        mean = {"dense_mean": self.segment.read("dense_mean", np.float32)} if self.dense_share else {}
        return {"vocabulary": self.segment.read("vocabulary", np.uint32), **mean}

    @property
    def size(self) -> int:
        return self.segment.size("vocabulary", np.uint32)

    @property
    def weighting(self) -> Weighting:
        key = self.segment.checksum, self.mode, self.scale, self.dense_share
        if (weighting := _last_loaded.get(key)) is None:
            arrays = self.arrays()
            weighting = Weighting.unpack(self.mode, arrays["vocabulary"], self.scale)
            mean = arrays.get("dense_mean", weighting.dense_mean)
            weighting = replace(weighting, dense_mean=mean, dense_share=self.dense_share)
            for old in list(_last_loaded)[:-1]:  # Two are kept, for two trials at once.
                _last_loaded.pop(old, None)
            _last_loaded[key] = weighting
        return weighting


_last_loaded: dict[tuple[str, int, float, float], Weighting] = {}  # Keyed on a segment, it would keep that file open.
