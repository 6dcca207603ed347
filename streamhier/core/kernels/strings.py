"""Many strings as one UTF-8 array with offsets: the form that kernels and the store take."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Strings(NamedTuple):
    """String i is data[offsets[i]:offsets[i + 1]]. Both arrays are writable and contiguous."""

    data: np.ndarray  # uint8, valid UTF-8
    offsets: np.ndarray  # int64

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        return cls.of_bytes([string.encode("utf-8", "replace") for string in strings])

    @classmethod
    def of_bytes(cls, strings: Iterable[bytes]) -> "Strings":
        encoded = list(strings)
        offsets = np.zeros(len(encoded) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), offsets)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def get(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode("utf-8", "replace")

    def tolist(self) -> list[str]:
        data, ends = self.data.tobytes(), self.offsets.tolist()
        return [data[start:end].decode("utf-8", "replace") for start, end in pairwise(ends)]
