"""The peers' vectors: scikit-learn's sublinear tf-idf at unit length, and the text formats that hold them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job

_DECIMALS = 5
_ROWS_AT_ONCE = 2000


def vectors(job: Job, documents: Documents) -> sparse.csr_matrix:
    """The job's vectors. Training saves the vectoriser with the model, and labelling loads it."""
    if prepared := job.prepared(".npz"):
        return sparse.load_npz(prepared)
    raw = documents.texts or documents.counts
    if job.output is None:
        vectoriser = new_vectoriser(job.features)
        matrix = vectoriser.fit_transform(raw)
        job.save("vectoriser", vectoriser)
    else:
        matrix = job.load("vectoriser").transform(raw)
    documents.release()
    return canonical(matrix)


def ngram_ranges(features: Sequence[str]) -> list[tuple[str, tuple[int, int]]]:
    """streamhier's feature names as (analyzer, ngram_range), the terms of both scikit-learn and PECOS."""
    orders = [order for order, name in enumerate(["words", "pairs"], 1) if name in features]
    widths = [int(name.removeprefix("chars:")) for name in features if name.startswith("chars:")]
    words = [("word", (min(orders), max(orders)))] if orders else []
    return words + [("char_wb", (width, width)) for width in widths]


def new_vectoriser(features: Sequence[str]) -> Any:
    """No features means that the documents are counts already."""
    # Late, so that a peer which starts from prepared vectors does not pay a second for the import.
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.preprocessing import Normalizer

    if not features:
        return make_pipeline(DictVectorizer(dtype=np.float32), TfidfTransformer(sublinear_tf=True))
    parts = [
        TfidfVectorizer(
            analyzer=analyzer,
            ngram_range=orders,
            token_pattern=r"\w+" if analyzer == "word" else None,
            sublinear_tf=True,
            dtype=np.float32,
        )
        for analyzer, orders in ngram_ranges(features)
    ]
    return parts[0] if len(parts) == 1 else make_pipeline(make_union(*parts), Normalizer(copy=False))


def canonical(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """32-bit values and sorted 32-bit indices, which the peers' native code takes for granted."""
    matrix = sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape, np.float32)
    matrix.sort_indices()
    return matrix


def round_as_written(matrix: sparse.csr_matrix) -> None:
    """Make the matrix equal to what `write_rows` writes for it."""
    matrix.data = matrix.data.round(_DECIMALS)
    matrix.eliminate_zeros()


def write_rows(
    file: Path, matrix: sparse.csr_matrix, heads: Sequence[bytes], order: Sequence[int], header: bytes = b""
) -> None:
    """Write `HEAD 7:0.5 9:0.25` for each row in `order`. Values are from 0 to 1.

    Numbers are spelled by look-up, because formatting each in Python would take longer than some peers train.
    """
    scale = 10**_DECIMALS
    features = _table(b" %d:" % feature for feature in range(matrix.shape[1]))
    values = _table(b"%.*f" % (_DECIMALS, step / scale) for step in range(scale + 1))
    with file.open("wb") as stream:
        stream.write(header)
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[first : first + _ROWS_AT_ONCE]
            block = matrix[rows]
            entries = np.rec.fromarrays([features[block.indices], values[np.rint(block.data * scale).astype(int)]])
            padded, bounds = entries.tobytes(), (block.indptr.astype(np.int64) * entries.itemsize).tolist()
            for place, row in enumerate(rows):
                stream.write(heads[row] + padded[bounds[place] : bounds[place + 1]].translate(None, b"\0") + b"\n")


def write_for_omikuji(file: Path, matrix: sparse.csr_matrix, documents: Documents) -> None:
    header = b"%d %d %d\n" % (*matrix.shape, len(documents.classes))
    heads = [",".join(map(str, numbers)).encode() for numbers in documents.label_sets]
    write_rows(file, matrix, heads, range(matrix.shape[0]), header)


def write_for_vw(file: Path, matrix: sparse.csr_matrix, documents: Documents, training: bool) -> None:
    if training:
        write_rows(file, matrix, [b"%d |" % (label + 1) for label in documents.labels], documents.shuffled_rows())
    else:
        write_rows(file, matrix, [b"|"] * matrix.shape[0], range(matrix.shape[0]))


def _table(spellings: Iterable[bytes]) -> np.ndarray:
    return np.array(list(spellings), dtype=bytes)
