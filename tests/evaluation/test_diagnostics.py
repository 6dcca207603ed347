import json
import math

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import streamhier
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.evaluation.inspection.diagnostics import confusion
from streamhier.model.encoding import open_snapshot
from tests import corpora
from tests.training.pruning.support import bytes_read, exact_cascade, unit_vectors, write_svmlight

PATHS = corpora.tree(3, 3)


def diagnostics(model):
    return model.inspect(diagnostics=True)["diagnostics"]


def test_the_complexity_and_the_class_sizes_of_an_uneven_tree(tmp_path):
    # The root has 3 children; a has 2 and its own documents; the chain under b counts for nothing.
    sizes = {("a",): 1, ("a", "x"): 2, ("a", "y"): 3, ("b", "c", "d"): 4, ("e", "f"): 9, ("e", "g"): 15}
    rows = [row for path, size in sizes.items() for row in corpora.documents(size, [path], ids=False)]
    found = diagnostics(streamhier.train(rows, tmp_path / "model"))
    assert (found["complexity"], found["complexity_ratio"]) == (6 + 6 + 2, 14 / 30)
    assert [tuple(row.values()) for row in found["class_sizes"]] == [
        (1, 1, 1, 1),
        (2, 3, 2, 5),
        (4, 7, 1, 4),
        (8, 15, 2, 24),
    ]


def test_the_bound_follows_from_the_nodes(stock):
    snapshot, tree = open_snapshot(stock.path), stock.inspect(depth=None)["tree"]
    found, squares = diagnostics(stock), sum(node["norm"] ** 2 for node in tree)
    radius = math.sqrt(1 + snapshot.spec.settings.bias**2)
    assert found["squared_norms"] == pytest.approx(squares, rel=1e-4)
    assert found["bound_complexity"] == pytest.approx(8 * (squares / 1800) ** 0.5 * radius * (4 * 6 + 9 * 2), rel=1e-4)
    assert found["bound_confidence"] == pytest.approx(3 * math.sqrt(math.log(40) / 3600))
    means = [np.mean([node["distance"] for node in tree if len(node["path"]) == level]) for level in (1, 2, 3)]
    assert [row["distance"] for row in found["distance_by_level"]] == pytest.approx(means, rel=1e-4)


def test_pruning_shows_and_an_export_says_the_same(model, tmp_path, monkeypatch):
    before, report = diagnostics(streamhier.load(model.path)), model.prune("flat")
    model.export(tmp_path / "model.h5")
    read = bytes_read(monkeypatch)
    found = diagnostics(streamhier.load(model.path))
    assert not read.keys() & {"weights", "records"}
    assert (found["complexity_ratio"], found["given_complexity_ratio"]) == (1, before["complexity_ratio"])
    assert [(row["nodes_pruned"], row["accuracy_after"]) for row in found["prunings"]] == [
        (12, report["accuracy_after"])
    ]
    assert diagnostics(streamhier.load(tmp_path / "model.h5")) == found


def vector_model(folder, paths, **learning):
    (rows, labels), (held_rows, held_labels) = unit_vectors(paths, 450), unit_vectors(paths, 900, seed=1)
    options, names = write_svmlight(folder / "train.svm", rows, labels)
    write_svmlight(folder / "held.svm", held_rows, held_labels)
    model = streamhier.train(folder / "train.svm", folder / "m", validation=folder / "held.svm", **options, **learning)
    return open_snapshot(model.path), names, (rows, labels), (held_rows, held_labels)


def close(scores, tau):
    ranked = np.sort(scores, axis=1)
    return np.mean(ranked[:, -1] - ranked[:, -2] < 2 * tau)


def test_confusion_equals_a_dense_computation(tmp_path):
    snapshot, names, training, (rows, labels) = vector_model(tmp_path, PATHS, C=1, epochs=200)
    bias = snapshot.spec.settings.bias
    exact, rows, expected = exact_cascade(*training, 1, bias), np.column_stack([rows, np.full(900, bias)]), {}
    for parent in [(), ("a",), ("b",), ("c",)]:
        under = rows[[tuple(label[: len(parent)]) == parent for label in labels]]
        expected[parent] = close(under @ np.array([w for path, (w, _) in exact.items() if path[:-1] == parent]).T, 0.3)
    found = confusion(snapshot, tmp_path / "held.svm", 0.3, ReadOptions(), Resources())
    assert found == confusion(snapshot, None, 0.3, ReadOptions(), Resources())
    assert [node["documents"] for node in found["nodes"]] == [900, 300, 300, 300]
    shares = {tuple(map(names.get, node["path"])): node["confusion"] for node in found["nodes"]}
    assert shares == pytest.approx(expected, abs=0.015)
    assert min(expected.values()) > 0.05


def test_the_confusion_of_logistic_regression_is_of_probabilities(tmp_path):
    snapshot, _, (rows, labels), (held, _) = vector_model(
        tmp_path, corpora.tree(5), learner="logistic", C=1, epochs=200
    )
    rows, held = (np.column_stack([x, np.full(len(x), snapshot.spec.settings.bias)]) for x in (rows, held))
    scores = LogisticRegression(fit_intercept=False).fit(rows, np.ravel(labels)).decision_function(held)
    found = confusion(snapshot, None, 0.2, ReadOptions(), Resources())["nodes"][0]["confusion"]
    assert found == pytest.approx(close(softmax(scores, axis=1), 0.2), abs=0.03)
    assert found > close(scores, 0.2) + 0.1


def test_inspect_shows_them(model, cli, tmp_path):
    model.prune("levels:1")
    model.prune("auto", budget=10)
    rows = corpora.documents(90, seed=5, noise=0.5) + corpora.documents(3, [["unknown"]], seed=6)
    corpora.write_jsonl(tmp_path / "held.jsonl", rows)
    shown = cli("inspect", "--model", model.path, "--validation", "held.jsonl").stdout
    for part in ("CR 0.137", "Mean C(v)", "64 to 127", "Version 2: ", "Confusion G(0.1) on 90 documents", "(root)"):
        assert part in shown
    assert json.loads(cli("inspect", "--model", model.path, "--json").stdout)["diagnostics"]["confusion"] is None
    cli("inspect", "--model", model.path, "--validation", "held.jsonl", "--tau", "0", status=2)
