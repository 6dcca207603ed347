"""What the tests of pruning share: a spec to work on, small vector corpora, and a meter on the store."""

from collections import Counter
from contextlib import contextmanager

import numpy as np

from streamhier.api.arguments import Keywords
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Workers
from streamhier.model.session import WriteSession
from streamhier.training.pruning.meta_classifier import LEAF, MetaClassifier, scaled
from streamhier.training.request import Request
from streamhier.training.revising.revising import first_revision
from streamhier_store.segment import Segment
from streamhier_store.writer import Writer


@contextmanager
def prepared(source, folder, **options):
    keywords = Keywords("check", options).training()
    with Writer(folder, create=True) as writer, Workers(Resources(workers=1)) as workers:
        session = WriteSession(writer, workers)
        yield first_revision(Request.to_train(source, keywords), session).spec, session


def bytes_read(monkeypatch):
    """A counter, by the name of the array, of all that is read from segments from now on."""
    counter, read = Counter(), Segment.read

    def metered(self, array, *arguments):
        found = read(self, array, *arguments)
        counter[array] += found.nbytes
        return found

    monkeypatch.setattr(Segment, "read", metered)
    return counter


def unit_vectors(paths, count, seed=0, features=12, spread=0.8):
    """Dense rows of unit length, which the library takes as they are, around a centre for each node of their path."""
    labels = [paths[row % len(paths)] for row in range(count)]
    nodes = sorted({node for path in paths for node in path})
    centres = dict(zip(nodes, np.random.default_rng(0).normal(size=(len(nodes), features)), strict=True))
    rows = np.array([sum(centres[node] for node in path) for path in labels])
    rows += np.random.default_rng(seed + 1).normal(0, 2 * spread, rows.shape)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32), labels


def write_svmlight(path, rows, labels):
    """Returns the options that read it: the leaves are numbered, and the taxonomy is a file of numbered paths."""
    numbers = {node: at for at, node in enumerate(sorted({node for label in labels for node in label}), 1)}
    with open(path, "w") as file:
        for row, label in zip(rows, labels, strict=True):
            print(numbers[label[-1]], *(f"{at + 1}:{row[at]:.9g}" for at in np.flatnonzero(row)), file=file)
    lines = sorted({" > ".join(str(numbers[node]) for node in label) for label in labels})
    path.with_suffix(".txt").write_text("\n".join(lines) + "\n")
    return {"taxonomy": path.with_suffix(".txt"), "titles": False}, {str(at): node for node, at in numbers.items()}


def exact_svm(rows, positive, cost, bias):
    """The weights, bias last, and the least value of ½‖w‖² + C Σ max(0, 1 - y w·x)², by Newton's method."""
    x, y = np.column_stack([rows, np.full(len(rows), bias)]).astype(float), np.where(positive, 1.0, -1.0)
    w = np.zeros(x.shape[1])
    for _ in range(100):
        active = y * (x @ w) < 1
        w = (w + np.linalg.solve(np.eye(len(w)) / (2 * cost) + x[active].T @ x[active], x[active].T @ y[active])) / 2
    return w, w @ w / 2 + cost * np.square(np.maximum(0, 1 - y * (x @ w))).sum()


def exact_cascade(rows, labels, cost, bias):
    """For each node's path: its weights and its objective."""
    found = {}
    for path in sorted({tuple(label[: depth + 1]) for label in labels for depth in range(len(label))}):
        under = np.array([tuple(label[: len(path) - 1]) == path[:-1] for label in labels])
        own = np.array([tuple(label[: len(path)]) == path for label in labels])
        found[path] = exact_svm(rows[under], own[under], cost, bias)
    return found


def stump(feature, above):
    """A meta-classifier that would prune just the nodes whose feature is above this."""
    wholes = [0, 1], [0], [1, LEAF, LEAF], [2, LEAF, LEAF], [feature, 0, 0]
    threshold = np.full(3, scaled(np.array(float(above))), float)
    return MetaClassifier(np.ones(1), *(np.array(a, np.int32) for a in wholes), threshold, np.array([0, -1.0, 1.0]))
