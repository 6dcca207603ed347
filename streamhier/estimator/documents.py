"""scikit-learn's X as the engine's batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.encoders.encoder import BLOCK_BYTES
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch, Label, Vectors
from streamhier.reading.builder import no_ids
from streamhier.reading.values import as_text, is_missing, joined_texts

_BATCH_BYTES = 2 << 20
_BYTES_A_VALUE = 12


def as_texts(X: Any) -> list[str] | None:
    """The texts, if X is a sequence or a table of them; a row's cells are joined. None if it may be a matrix."""
    if isinstance(X, str | bytes):
        raise InputError("X is one string; give a list of texts")
    if sparse.issparse(X):
        return None
    cells = np.asarray(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if cells.dtype.kind not in "OUT" or cells.ndim not in (1, 2):
        return None
    if not all(isinstance(cell, str) or is_missing(cell) for cell in cells.flat) or not cells.size:
        return None
    rows = cells.reshape(len(cells), -1).tolist()
    return [as_text(row[0]) if len(row) == 1 else joined_texts(row) for row in rows]


def batches(X: Any, labels: Sequence[Label] = (), *, encoded: bool = False) -> Iterator[Batch]:
    """X is a list of texts, an array or a CSR matrix. Only one batch of it is copied at a time."""
    ends, start = np.cumsum(_row_bytes(X)), 0
    while start < len(ends):
        full = int(np.searchsorted(ends, ends[start] + (BLOCK_BYTES if encoded else _BATCH_BYTES), "right"))
        stop = min(full, start + MAX_BLOCK_ROWS)
        yield _batch(X[start:stop], labels[start:stop], start, stop)
        start = stop


def _row_bytes(X: Any) -> np.ndarray:
    if isinstance(X, list):
        return np.fromiter(map(len, X), np.int64, len(X))
    values = np.diff(X.indptr).astype(np.int64) if sparse.issparse(X) else np.full(len(X), X.shape[1])
    return _BYTES_A_VALUE * values


def _batch(rows: Any, labels: Sequence[Label], start: int, stop: int) -> Batch:
    codes: dict[Label, int] = {}
    label_codes = np.array([codes.setdefault(label, len(codes)) for label in labels], np.int32)
    offsets = np.arange(stop - start + 1, dtype=np.int64) if labels else np.zeros(stop - start + 1, np.int64)
    content = Strings.of(rows) if isinstance(rows, list) else _vectors(rows)
    lines = np.arange(start + 1, stop + 1, dtype=np.int64)
    # Without an id, a row would be known by its text, and would replace the same text from an earlier `partial_fit`.
    ids = Strings.of(map(str, lines.tolist())) if labels else no_ids(stop - start)
    return Batch("X", lines, content, ids, list(codes), offsets, label_codes)


def _vectors(rows: Any) -> Vectors:
    matrix = sparse.csr_array(rows, copy=True)
    matrix.sum_duplicates()  # It also sorts each row, so that equal matrices give equal models.
    if np.abs(matrix.data).max(initial=0) > np.finfo(np.float32).max:
        raise InputError("X has a value too large for a 32-bit number; scale the features")
    return Vectors(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.float32))
