import json
import tempfile

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import streamhier
from streamhier import InputError, OptionError
from streamhier.evaluation import baselines
from streamhier.model.encoding import open_snapshot
from tests import corpora
from tests.training.pruning.support import exact_cascade, unit_vectors, write_svmlight

TRAIN = corpora.documents(396, noise=0.5)  # With more, `train` would try centroids, which `compare` leaves out.
TEST = corpora.documents(400, seed=1, noise=0.5) + corpora.documents(5, [["a", "unseen"]], seed=2)


@pytest.fixture(scope="module")
def table():
    methods = ["flat", "random", "margin", "auto"]
    rows = streamhier.compare(
        iter(TRAIN), iter(TEST), learner=["bayes", "svm"], method=methods, features="words", budget=8
    )
    return {(row["learner"], row["method"]): row for row in rows}


def test_each_learner_has_the_given_tree_and_each_method(table):
    assert list(table) == [
        (one, two) for one in ("bayes", "svm") for two in ("none", "flat", "random", "margin", "auto")
    ]
    assert len({tuple(row) for row in table.values()}) == 1
    assert len({row["C"] for (learner, _), row in table.items() if learner == "svm"}) == 1
    assert table["bayes", "margin"]["accuracy"] is None
    assert "bayes lacks" in table["bayes", "margin"]["note"]
    assert table["svm", "none"]["training_seconds"] > 0


@pytest.mark.parametrize(("learner", "method"), [("svm", "margin"), ("bayes", "flat")])
def test_a_row_is_what_training_and_pruning_would_give(table, tmp_path, learner, method):
    model, row = streamhier.train(TRAIN, tmp_path / "model", learner=learner, features="words"), table[learner, method]
    truth = np.array([document["path"][-1] for document in TEST])

    def answers():
        return [np.array([path[-1] for path in corpora.best(model, corpora.texts(TEST), beam=b)]) for b in (10, 1)]

    given, report, found = answers(), model.prune(method), answers()
    for prefix, before, after in zip(("", "top_down_"), given, found, strict=True):
        assert row[f"{prefix}accuracy"] == np.mean(after == truth)
        assert row[f"{prefix}macro_f1"] == pytest.approx(f1_score(truth, after, average="macro"))
        differing = (after == truth)[(after == truth) != (before == truth)]
        assert row[f"{prefix}p_value"] == pytest.approx(stats.binomtest(differing.sum(), len(differing)).pvalue)
        gaps = f1_score(truth, after, average=None) - f1_score(truth, before, average=None)
        assert row[f"{prefix}macro_p_value"] == pytest.approx(stats.ttest_1samp(gaps[gaps != 0], 0).pvalue)
    assert (row["nodes_pruned"], row["model_bytes"]) == (report["nodes_pruned"], model.inspect()["weight_bytes"])


def test_random_is_the_mean_and_the_best_of_five_seeds(table, tmp_path):
    model, found = streamhier.train(TRAIN, tmp_path / "model", features="words"), []
    for seed in range(5):
        model.prune("random", seed=seed)
        found.append(model.evaluate(TEST, beam=1)["accuracy"])
    row = table["svm", "random"]
    assert (row["top_down_accuracy"], row["best_top_down_accuracy"]) == pytest.approx((np.mean(found), max(found)))


def test_the_terms_of_the_bound_equal_a_dense_computation(tmp_path):
    rows, labels = unit_vectors(corpora.tree(3, 3), 450)
    options = write_svmlight(tmp_path / "train.svm", rows, labels)[0] | {"C": 1, "epochs": 200}
    given, flat = streamhier.compare(tmp_path / "train.svm", tmp_path / "train.svm", method="flat", **options)
    bias = open_snapshot(streamhier.train(tmp_path / "train.svm", tmp_path / "m", **options).path).spec.settings.bias
    exact = {path: w for path, (w, _) in exact_cascade(rows, labels, 1, bias).items()}

    def lead(x, path):
        return x @ exact[path] - max(x @ w for other, w in exact.items() if other[:-1] == path[:-1] and other != path)

    vectors = np.column_stack([rows, np.full(450, bias)])
    g = np.array([min(lead(x, (top,)), lead(x, (top, leaf))) for x, (top, leaf) in zip(vectors, labels, strict=True)])
    squares = sum(w @ w for w in exact.values())
    assert given["bound_empirical"] == pytest.approx(np.clip(1 - g, 0, 1).mean(), abs=0.003)
    assert given["training_error"] == pytest.approx(np.mean(g <= 0), abs=0.005)
    assert given["bound_complexity"] == pytest.approx(8 * np.sqrt(squares * (1 + bias**2) / 450) * 24, rel=1e-3)
    assert (given["complexity_ratio"], flat["complexity_ratio"]) == (24 / 72, 1)
    assert given["error_ratio"] == pytest.approx((1 - given["top_down_accuracy"]) / (1 - flat["accuracy"]))


@pytest.mark.skipif(not baselines.available(), reason="needs the baselines extra")
def test_vowpal_wabbit_really_runs():
    train, test = corpora.documents(900), corpora.documents(180, seed=1)
    rows = streamhier.compare(train, test, method=["lomtree", "filtertree"], features="words", baseline_trials=1)
    assert [row["method"] for row in rows] == ["none", "lomtree", "filtertree"]
    for row in rows[1:]:
        assert row["accuracy"] == row["top_down_accuracy"] > 0.5  # Chance is 1 in 18.
        assert row["model_bytes"] > 0


def test_the_command_prints_tables_and_says_how_to_get_the_baselines(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "available", lambda: False)
    files = corpora.write_jsonl(tmp_path / "train.jsonl", TRAIN), corpora.write_jsonl(tmp_path / "test.jsonl", TEST)
    shown = cli("compare", *files, "--features", "words").stdout
    for part in ("With a beam of 10", "Top-down", "random, best", "meta", "Error ratio", "streamhier[baselines]"):
        assert part in shown
    rows = json.loads(cli("compare", *files, "--learner", "logistic", "--method", "lomtree", "--json").stdout)
    assert [(row["learner"], row["p_value"]) for row in rows] == [("logistic", 1), ("vowpalwabbit", None)]


def test_nothing_is_left_behind_even_by_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    streamhier.compare(TRAIN[:50], TEST[:5], method="none")
    with pytest.raises(InputError):
        streamhier.compare(TRAIN[:50], [], method="none")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"method": "best"}, {"learner": ["svm", "tree"]}, {"beam": 0}, {"top_k": 3}])
def test_bad_options_are_refused_before_any_reading(options):
    with pytest.raises(OptionError):
        streamhier.compare("missing.jsonl", "missing.jsonl", **options)
