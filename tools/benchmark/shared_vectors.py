"""Identical vectors for all: tf-idf computed once, and written beforehand in the format that each system reads best.

streamhier gets svmlight text. Omikuji and Vowpal Wabbit get their own text formats. The other peers get SciPy's binary
format, which spares them any parsing.
"""

from collections.abc import Collection
from pathlib import Path

import orjson
from scipy import sparse

from tools.benchmark.corpora import Inputs
from tools.benchmark.peers import vectors
from tools.benchmark.peers.documents import Documents, read_documents


def prepare(raw: Inputs, systems: Collection[str], folder: Path) -> Inputs:
    """Write the vectors in the formats that `systems` need."""
    folder.mkdir(parents=True, exist_ok=True)
    vectoriser = vectors.new_vectoriser(raw.features)
    nodes: dict[tuple[str, ...], str] = {}
    for file, vectorise in [(raw.train, vectoriser.fit_transform), (raw.test, vectoriser.transform)]:
        documents = read_documents(file, raw.ignored_features)
        matrix = vectors.canonical(vectorise(documents.texts or documents.counts))
        vectors.round_as_written(matrix)
        documents = Documents(documents.ids, [_number(path, nodes) for path in documents.paths])
        _write(folder / file.stem, matrix, documents, systems)
    (folder / "features").write_text(str(matrix.shape[1]))
    taxonomy = folder / "taxonomy.csv"
    taxonomy.write_text("id,parent\n" + "".join(f"{node},{nodes.get(path[:-1], '')}\n" for path, node in nodes.items()))
    return Inputs(raw.corpus, "vectors", folder / "train.vectors", folder / "test.vectors", [], [], taxonomy)


def _number(path: tuple[str, ...], nodes: dict[tuple[str, ...], str]) -> tuple[str, ...]:
    """The path as node numbers, since an svmlight label is a number."""
    return tuple(nodes.setdefault(path[: depth + 1], str(len(nodes) + 1)) for depth in range(len(path)))


def _write(stem: Path, matrix: sparse.csr_matrix, documents: Documents, systems: Collection[str]) -> None:
    training = stem.name == "train"
    stem.with_suffix(".vectors").write_bytes(orjson.dumps([documents.ids, documents.paths]))
    sparse.save_npz(stem.with_suffix(".npz"), matrix, compressed=False)
    if "streamhier" in systems:
        labels = [path[-1].encode() for path in documents.paths]
        vectors.write_rows(stem.with_suffix(".svm"), matrix, labels, range(len(labels)))
    if "omikuji" in systems and training:
        vectors.write_for_omikuji(stem.with_suffix(".omikuji"), matrix, documents)
    if "vw" in systems:
        vectors.write_for_vw(stem.with_suffix(".vw"), matrix, documents, training)
