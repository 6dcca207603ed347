"""Labels for the compiled parsers: Python sees each distinct spelling once a block."""

from itertools import chain

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.kernels.runs import run_positions
from streamhier.reading.batch import Label
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.memo import Interpreter, shared_memo


@kernel
def _gather_distinct(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, table: np.ndarray, codes: np.ndarray, joined: np.ndarray
) -> int:
    """Number the distinct spans data[starts[r]:ends[r]] into codes[r], and write each to `joined` with a line feed.

    table: zeros, a power of two above the number of spans; it comes to hold 1 + the first row of each spelling.
    Returns the bytes written.
    """
    mask = len(table) - 1
    written = distinct = 0
    for row in range(len(starts)):
        start, length = starts[row], ends[row] - starts[row]
        mixed = length
        for at in range(start, start + length):
            mixed = (mixed ^ data[at]) * 0x100000001B3
        slot = (mixed ^ (mixed >> 29)) & mask
        while table[slot]:
            other = table[slot] - 1
            same = 0
            if ends[other] - starts[other] == length:
                while same < length and data[start + same] == data[starts[other] + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & mask
        if table[slot]:
            codes[row] = codes[table[slot] - 1]
            continue
        table[slot], codes[row] = row + 1, distinct
        distinct += 1
        for at in range(length):
            joined[written + at] = data[start + at]
        joined[written + length] = 10
        written += length + 1
    return written


class SpelledLabels:
    """The labels of each row of a block, from the spans of `data` that spell them. No span holds a line feed."""

    def __init__(
        self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray, interpret: Interpreter, syntax: LabelSyntax
    ) -> None:
        table = np.zeros(2 << len(starts).bit_length(), np.int64)
        joined = np.empty(len(data) + len(starts), np.uint8)
        self._codes = np.empty(len(starts), np.int64)
        written = _gather_distinct(data, starts, ends, table, self._codes, joined)
        spellings = joined[:written].tobytes().split(b"\n")[:-1]
        memo = shared_memo(interpret, syntax)
        self._meanings = list(map(memo.__getitem__, spellings))
        self._one_to_one = memo.one_to_one and all(self._meanings)

    def unlabelled(self) -> np.ndarray:
        """For each row, whether its spelling is empty or at fault."""
        if self._one_to_one:
            return np.zeros(len(self._codes), bool)
        return np.array([not labels for labels in self._meanings], bool)[self._codes]

    def replace(self, rows: list[int], labels: list[Labels]) -> None:
        """Give these rows other labels. Spellings that no row has any more must not bring theirs to the batch."""
        meanings, self._one_to_one = self._meanings + labels, False
        self._codes[rows] = np.arange(len(self._meanings), len(meanings))
        used, self._codes = np.unique(self._codes, return_inverse=True)
        self._meanings = [meanings[code] for code in used.tolist()]

    def arrays(self) -> tuple[list[Label], np.ndarray, np.ndarray]:
        """A batch's labels, label_offsets and label_codes."""
        flat = list(chain.from_iterable(self._meanings))
        if self._one_to_one:
            return flat, np.arange(len(self._codes) + 1, dtype=np.int64), self._codes.astype(np.int32)
        distinct: dict[Label, int] = {}
        flat_codes = np.array([distinct.setdefault(label, len(distinct)) for label in flat], np.int32)
        sizes = np.fromiter(map(len, self._meanings), np.int64, len(self._meanings))
        counts = sizes[self._codes]
        offsets = np.append(0, counts.cumsum())
        return list(distinct), offsets, flat_codes[run_positions((sizes.cumsum() - sizes)[self._codes], counts)]
