"""A sample of the input's rows, each with its place and the labels around it. Shards keep neither."""

from collections.abc import Mapping

import numpy as np

from streamhier.corpus.spool import Spooled

REACH = 3  # rows above and below
# `around` has the first label of each row from REACH above to REACH below: as a hash, and later as a class; or 0.
ROW = np.dtype([("key", "<u8"), ("file", "<u4"), ("line", "<u4"), ("around", "<u8", 2 * REACH + 1)])
_MOST_ROWS = 50_000


class RowOrder:
    """It holds the rows with the lowest keys, which are a fair sample, in the order of the input."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}
        self._parts = [np.empty(0, ROW)]
        self._count = 0
        self._last_key = (1 << 64) - 1

    def add(self, block: Spooled) -> None:
        is_labelled = np.diff(block.label_offsets) > 0
        labels = np.zeros(len(block.lines), np.uint64)
        labels[is_labelled] = block.hashes[block.label_codes[block.label_offsets[:-1][is_labelled]]]
        taken = np.flatnonzero(is_labelled & (block.keys <= self._last_key))
        rows = np.zeros(len(taken), ROW)
        rows["key"], rows["line"] = block.keys[taken], block.lines[taken]
        rows["file"] = self._files.setdefault(block.source, len(self._files))
        rows["around"] = np.pad(labels, REACH)[taken[:, None] + np.arange(2 * REACH + 1)]
        self._parts.append(rows)
        self._count += len(rows)
        if self._count > _MOST_ROWS:
            rows = self.rows
            self._last_key = int(np.sort(rows["key"])[len(rows) // 2])
            self._keep(rows[rows["key"] <= self._last_key])

    def settle(self, classes: Mapping[int, int]) -> None:
        """Replace the hashes of labels by their classes."""
        rows = self.rows
        hashes, places = np.unique(rows["around"], return_inverse=True)
        nodes = np.array([max(classes.get(one, 0), 0) for one in hashes.tolist()], np.uint64)
        rows["around"] = nodes[places].reshape(rows["around"].shape)
        self._keep(rows)

    @property
    def rows(self) -> np.ndarray:
        """ROW, for the first row of each text. Its repeats would be no further evidence."""
        rows = np.concatenate(self._parts)
        return np.asarray(rows[np.sort(np.unique(rows["key"], return_index=True)[1])])

    def where(self, row: np.void) -> str:
        return f"{list(self._files)[row['file']]}:{row['line']}"

    def _keep(self, rows: np.ndarray) -> None:
        self._parts, self._count = [rows], len(rows)
