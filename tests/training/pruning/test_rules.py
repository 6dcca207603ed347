import numpy as np
import pytest

import streamhier
from streamhier.model.encoding import open_snapshot
from streamhier.training.pruning.rules import gap_rule
from tests.corpora import tree
from tests.training.pruning.support import exact_cascade, unit_vectors, write_svmlight


@pytest.mark.parametrize(
    ("values", "scale", "expected"),
    [
        ([], 1, []),
        ([5], 1, [0]),
        ([1, 9], 1, [1, 0]),
        ([10, 9, 5, 4.9], 1, [0, 1]),  # steps 1, 4
        ([1, 10, 6, 4, 3.5], 1, [1, 2, 3, 4]),  # steps 4, 2, 0.5, 2.5
        ([10, 8, 6, 5], 1, [0, 1]),  # an equal step is not a smaller one
        ([10, 8, 5, 0], 1.6, [0, 1, 2]),
        ([3, 3, 3], 1, [0, 1]),  # ties go by order
    ],
)
def test_the_gap_rule(values, scale, expected):
    assert gap_rule(values, scale) == expected


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    """A model, the names of its nodes, and each node's exact f*, ‖w‖ and C(v)."""
    folder = tmp_path_factory.mktemp("solved")
    rows, labels = unit_vectors(tree(6, 4, 2, 2), 960)
    options, names = write_svmlight(folder / "train.svm", rows, labels)
    model = streamhier.train(folder / "train.svm", folder / "model", C=0.5, epochs=200, **options)
    exact = exact_cascade(rows, labels, 0.5, open_snapshot(model.path).spec.settings.bias)
    statistics = {
        path: {
            "objective": objective,
            "norm": np.linalg.norm(w),
            "distance": sum(np.linalg.norm(w - v) for other, (v, _) in exact.items() if other[:-1] == path[:-1]),
        }
        for path, (w, objective) in exact.items()
    }
    return model, names, statistics


@pytest.mark.parametrize("statistic", ["objective", "norm", "distance"])
def test_stored_statistics_equal_a_dense_solution(solved, statistic):
    model, names, exact = solved
    found = {tuple(map(names.get, node["path"])): node[statistic] for node in model.inspect(depth=None)["tree"]}
    assert found == pytest.approx({path: node[statistic] for path, node in exact.items()}, rel=1e-3)


@pytest.mark.parametrize(("method", "statistic", "levels"), [("bound", "distance", 2), ("margin", "objective", 3)])
@pytest.mark.parametrize("scale", [1, 3])
def test_bound_and_margin_prune_what_the_dense_solution_says(solved, method, statistic, levels, scale):
    model, names, exact = solved
    expected = set()
    for parent in {path[:-1] for path in exact if len(path) <= levels}:
        ranked = sorted((path for path in exact if path[:-1] == parent), key=lambda path: -exact[path][statistic])
        steps = -np.diff([exact[path][statistic] for path in ranked])
        expected.update(ranked[: 2 + np.cumprod(steps[1:] < scale * steps[:-1]).sum()])
    report = model.prune(method, dry_run=True, gap_scale=scale)
    assert {tuple(map(names.get, node["path"])) for node in report["pruned"]} == expected
