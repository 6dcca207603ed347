"""Documents and centroids as rows of a sparse matrix, and each row's nearest others by cosine."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamhier.core.kernels.compiling import kernel
from streamhier.core.runtime.workers import Workers

BY_CHANCE = 0.01  # is added to a cosine in a ratio, so that the ratio of two tiny ones says nothing
_MOST_PRODUCTS = 6e8  # About two seconds. The commonest features, which say least, are left out to keep to it.
_ROWS_A_TASK = 500


class Neighbours(NamedTuple):
    """Each array is (rows, neighbours), the nearest first."""

    rows: np.ndarray  # -1 where there are no more
    cosines: np.ndarray


def strongest(matrix: sparse.csr_array, terms: int) -> sparse.csr_array:
    """Each row cut to so many terms, and brought to unit length. The matrix is overwritten."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > terms).tolist():
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(np.abs(values), -terms)[:-terms]] = 0
    matrix.eliminate_zeros()
    lengths = np.sqrt(sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape).sum(1))
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return matrix


def compact(matrix: sparse.csr_array) -> sparse.csr_array:
    """Without its empty columns."""
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices] = True
    columns = (np.cumsum(is_used, dtype=np.int32) - 1)[matrix.indices]
    shape = matrix.shape[0], max(1, np.count_nonzero(is_used))
    return sparse.csr_array((matrix.data, columns, matrix.indptr.astype(np.int32)), shape)


def nearest(
    matrix: sparse.csr_array, count: int, families: np.ndarray, workers: Workers, rows: int | None = None
) -> tuple[Neighbours, Neighbours]:
    """For the first so many `rows`, or for all: the nearest of their own family, and the nearest of the others."""
    rows, index = matrix.shape[0] if rows is None else rows, matrix.T.tocsr()
    frequencies = np.diff(index.indptr)
    order = np.argsort(frequencies, kind="stable")
    is_used = np.zeros(len(order), bool)
    is_used[order] = np.cumsum(frequencies[order].astype(float) ** 2) * rows / matrix.shape[0] <= _MOST_PRODUCTS
    found, cosines = np.full((rows, 2, count), -1, np.int32), np.zeros((rows, 2, count), np.float32)
    arrays = (*_arrays(matrix), *_arrays(index), is_used, families.astype(np.int32))

    def search(start: int) -> None:
        room = np.zeros(matrix.shape[0], np.float32), np.empty(matrix.shape[0] + 1, np.int32)
        _search(start, min(start + _ROWS_A_TASK, rows), *arrays, *room, found, cosines)

    list(workers.map(search, range(0, rows, _ROWS_A_TASK), here=True))
    return Neighbours(found[:, 0], cosines[:, 0]), Neighbours(found[:, 1], cosines[:, 1])


def _arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        np.asarray(matrix.indptr, np.int32),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )


@kernel
def _search(
    start: int,
    stop: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    column_offsets: np.ndarray,
    owners: np.ndarray,
    column_values: np.ndarray,
    is_used: np.ndarray,
    families: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    found: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """The matrix is given by rows and by columns. `sums` (zeros) and `touched` are room to work in."""
    for row in range(start, stop):
        size = 0
        for k in range(offsets[row], offsets[row + 1]):
            if is_used[columns[k]]:
                for at in range(column_offsets[columns[k]], column_offsets[columns[k] + 1]):
                    touched[size] = owners[at]
                    size += (sums[owners[at]] == 0) & (size < len(sums))
                    sums[owners[at]] += values[k] * column_values[at]
        for at in range(size):
            other, rank = touched[at], found.shape[2]
            cosine, side, sums[other] = sums[other], int(families[other] != families[row]), 0
            while other != row and rank and cosine > cosines[row, side, rank - 1]:
                rank -= 1
                if rank + 1 < found.shape[2]:
                    found[row, side, rank + 1], cosines[row, side, rank + 1] = (
                        found[row, side, rank],
                        cosines[row, side, rank],
                    )
                found[row, side, rank], cosines[row, side, rank] = other, cosine
