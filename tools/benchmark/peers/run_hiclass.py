"""HiClass, with a LinearSVC at each parent of the given taxonomy."""

import joblib
import numpy as np
from hiclass import LocalClassifierPerParentNode
from sklearn.svm import LinearSVC

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve
from tools.benchmark.peers.vectors import vectors


def train(job: Job, documents: Documents) -> None:
    model = LocalClassifierPerParentNode(LinearSVC(C=job.setting["C"], random_state=0), n_jobs=job.threads)
    # With its usual processes, each node's task copies the whole corpus. LIBLINEAR releases the GIL.
    with joblib.parallel_config(backend="threading"):
        model.fit(vectors(job, documents), _routes(documents.classes)[documents.labels])
    # A node's weights are zero for the features that it never saw; saved dense, they would take gigabytes.
    for _, classifier in model.hierarchy_.nodes(data="classifier"):
        if isinstance(classifier, LinearSVC):
            classifier.coef_ = classifier.sparsify().coef_.astype(np.float32)  # The type of the vectors.
    job.save("hiclass", model)


def label(job: Job, documents: Documents) -> list[list[int]]:
    numbers = {tuple(route): number for number, route in enumerate(_routes(job.load("classes")).tolist())}
    routes = job.load("hiclass").predict(vectors(job, documents)).reshape(len(documents.ids), -1)
    return [[numbers.get(tuple(route), -1)] for route in routes.tolist()]


def _routes(classes: list[tuple[str, ...]]) -> np.ndarray:
    """Each class's nodes, padded with "". HiClass joins names into fixed-width strings, so they are kept short.

    It always descends to a leaf, so a class on an inner node gets a leaf of its own.
    """
    parents = {path[:depth] for path in classes for depth in range(len(path))}
    paths = [(*path, "") if path in parents else path for path in classes]
    height = max(map(len, paths))
    names: dict[tuple[str, ...], str] = {}
    return np.array(
        [
            [names.setdefault(path[: depth + 1], f"{len(names):x}") for depth in range(len(path))]
            + [""] * (height - len(path))
            for path in paths
        ]
    )


if __name__ == "__main__":
    serve(train, label)
