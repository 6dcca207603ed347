import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamhier
from streamhier import InputError, metrics
from tests import corpora

TRUE = [["a", "b", "c"], ["a", "Other"], ["d"], ["d", "e"]]
PREDICTED = [["a", "b", "c"], ["d", "Other"], ["d", "e"], []]


def test_figures_worked_out_by_hand():
    assert metrics.accuracy(TRUE, PREDICTED) == 1 / 4
    assert metrics.hierarchical_precision(TRUE, PREDICTED) == 4 / 7
    assert metrics.hierarchical_recall(TRUE, PREDICTED) == 4 / 8
    assert metrics.hierarchical_f1(TRUE, PREDICTED) == 8 / 15
    assert metrics.tree_distance(TRUE, PREDICTED) == (0 + 4 + 1 + 2) / 4
    assert metrics.accuracy_by_level(TRUE, PREDICTED) == [2 / 4, 1 / 3, 1]
    assert metrics.macro_f1(TRUE, PREDICTED) == 1 / 5


@pytest.mark.parametrize(
    "form",
    [
        lambda paths: [" > ".join(path) for path in paths],
        lambda paths: np.array([path + [""] * (3 - len(path)) for path in paths]),
        lambda paths: pd.DataFrame([path + [None] * (3 - len(path)) for path in paths]),
        lambda paths: map(tuple, paths),
    ],
    ids=["strings", "columns", "frame", "iterator"],
)
def test_the_form_of_paths_does_not_matter(form):
    assert metrics.hierarchical_f1(form(TRUE), PREDICTED) == metrics.hierarchical_f1(TRUE, form(PREDICTED)) == 8 / 15


@pytest.mark.parametrize("several", [False, True])
def test_they_agree_with_evaluate(tmp_path, several):
    paths = [*corpora.tree(2, 2, 2), ["a"], ["c", "Other"], ["b", "Other"]]
    model = streamhier.train(corpora.documents(300, paths, noise=0.3), tmp_path / "model")
    rows = corpora.documents(200, [*paths, ["a", "never", "seen"]], seed=1, noise=0.5)
    true = [[row["path"], paths[number % 5]] if several else [row["path"]] for number, row in enumerate(rows)]
    figures = model.evaluate([{"text": row["text"], "paths": own} for row, own in zip(rows, true, strict=True)])
    predicted = [record["path"] for record in model.predict(corpora.texts(rows))]
    assert 0.2 < figures["accuracy"] < 0.9
    for name in metrics.__all__:
        assert getattr(metrics, name)(true, predicted) == pytest.approx(figures[name]), name


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        (TRUE, PREDICTED[:3], "4 rows and y_pred 3"),
        ([], [], "0 rows"),
        (PREDICTED, TRUE, r"y_true\[3\] is empty"),
        ([["a", "", "c"]], ["a"], r"y_true\[0\]: level 2"),
        (["a"], [[["a"], ["b"]]], "several paths"),
        ("a > b", "a > b", "one string"),
    ],
)
def test_bad_input_is_refused(true, predicted, message):
    with pytest.raises(InputError, match=message):
        metrics.accuracy(true, predicted)


def test_they_need_no_heavy_library():
    code = "import sys, streamhier.metrics; sys.exit(len({'numba', 'sklearn', 'h5py'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
