import json
import logging
import random

import pytest

import streamhier
from streamhier import OptionError
from streamhier.model.encoding import open_snapshot
from streamhier.training.pruning import rules
from tests import corpora
from tests.corpora import PATHS, PROBES, answers, documents, finds
from tests.training.pruning.support import bytes_read


def gone(model):
    return [node["path"] for node in model.inspect(depth=None)["tree"] if node["state"] == "pruned"]


def weights(model):
    """Each classifier's weights, by the classes under each of its children. Centroids are the second stage's."""
    tree_model = open_snapshot(model.path).tree_model
    routing = tree_model.routing
    return {
        tuple(tuple(routing.classes_of(child).tolist()) for child in routing.children(node)): [
            block.read().tobytes() for block in tree_model.blocks_of(node) if block.first < routing.widths[node]
        ]
        for node in routing.inner
    }


@pytest.fixture(scope="module")
def misfiled(tmp_path_factory):
    """The top level is an exclusive or of two words, which no linear classifier can learn; the classes are easy."""
    words = {("x", "both"): "up left", ("x", "none"): "down right", ("y", "p"): "up right", ("y", "q"): "down left"}
    chance = random.Random(0)
    rows = [
        {"text": " ".join([text, *(f"filler{chance.randrange(300)}" for _ in range(3))]), "path": path}
        for path, text in words.items()
        for _ in range(99)  # too few for the training to try other trees itself
    ]
    return streamhier.train(rows, tmp_path_factory.mktemp("misfiled") / "model", features="words")


@pytest.mark.parametrize(
    ("method", "count"),
    [("none", 0), ("flat", 12), ("levels:1", 3), ("levels:2", 9), ("levels:1,2", 12), ("random", 4)],
)
def test_the_methods_that_go_by_shape(model, method, count):
    report = model.prune(method)
    assert report["nodes_pruned"] == len(gone(model)) == count
    assert model.inspect()["classifiers"] == report["classifiers_after"] == 13 - count
    assert finds(model, PATHS)


@pytest.mark.parametrize("method", ["bound", "margin", "validation", "meta", "auto"])
def test_the_methods_that_go_by_data(model, method):
    report = model.prune(method, budget=15 if method in ("validation", "auto") else None)
    assert sorted(node["path"] for node in report["pruned"]) == sorted(gone(model))
    assert all(node["reason"] for node in report["pruned"])
    assert report["changed"] or not report["pruned"]
    assert model.version == report["version"] == 1 + report["changed"]
    assert finds(model, PATHS)
    assert all(record["path"] in PATHS for record in model.predict(PROBES))


def test_random_follows_its_seed(stock):
    drawn = [stock.prune("random", seed=seed, dry_run=True)["pruned"] for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("method", ["random", "margin", "levels:2"])
def test_only_the_parents_whose_children_changed_are_retrained(model, method):
    before, report = weights(model), model.prune(method, max_width=None if method == "levels:2" else 8)
    after = weights(model)
    assert report["nodes_retrained"] == len(after.keys() - before.keys()) > 0
    assert after.keys() & before.keys()
    assert all(after[node] == before[node] for node in after.keys() & before.keys())


def test_pruning_later_equals_pruning_while_training(model, stock_documents, tmp_path):
    model.prune("levels:1")
    at_once = streamhier.train(stock_documents, tmp_path / "at-once", features="words", prune="levels:1")
    assert weights(at_once) == weights(model)


def test_pruning_is_rolled_back_or_undone(model):
    before = answers(model)
    model.prune("margin")
    assert answers(model) != before
    model.rollback()
    assert (answers(model), gone(model)) == (before, [])
    count = model.prune("margin")["nodes_pruned"]
    assert model.prune("none")["nodes_restored"] == count
    assert gone(model) == []


@pytest.mark.parametrize(("method", "width"), [("levels:1", 10), ("flat", 19)])
def test_pruning_survives_updates(model, method, width):
    model.prune(method)
    pruned, new = gone(model), ["a", "new"]
    model.update(documents(100, [*PATHS[:3], new], seed=1))
    model.update(refit=True)
    assert (gone(model), model.inspect()["widest"]) == (pruned, width)
    assert finds(model, [*PATHS, new])


def test_a_dry_run_reports_the_same_and_changes_nothing(model):
    before, dry = corpora.contents(model.path), model.prune("bound", dry_run=True)
    assert corpora.contents(model.path) == before
    real = model.prune("bound")
    assert dry["pruned"] == real["pruned"] != []
    assert (dry["changed"], dry["accuracy_after"]) == (False, real["accuracy_after"])


def test_accuracy_is_of_documents_that_neither_model_has_learned(tmp_path):
    """The labels are random, so only a model that had learned a document could know it."""
    rows = documents(600)
    for row, path in zip(rows, random.Random(0).choices(PATHS, k=600), strict=True):
        row["path"] = path
    model = streamhier.train(rows, tmp_path / "model")
    report = model.prune("levels:1")
    assert model.evaluate(rows)["accuracy"] > 0.9
    assert report["held_out_documents"] > 100
    assert max(report["accuracy_before"], report["accuracy_after"]) < 0.15


def test_the_adapted_tree_is_written(stock, cli, tmp_path):
    arguments = "--method", "levels:2", "--dry-run", "--output", "tree.txt", "--json"
    assert json.loads(cli("prune", "--model", stock.path, *arguments).stdout)["nodes_pruned"] == 9
    assert sorted((tmp_path / "tree.txt").read_text().splitlines()) == [f"{a} > {c}" for a, _, c in PATHS]


def test_the_width_cap_holds_and_is_announced(model, caplog):
    with caplog.at_level(logging.WARNING, "streamhier"):
        report = model.prune("margin", max_width=5)
    assert report["nodes_capped"] > 0
    assert model.inspect()["widest"] == 5
    assert "max_width=5" in caplog.text


@pytest.mark.parametrize("method", ["bound", "margin"])
def test_bayes_refuses_the_methods_that_need_weights(tmp_path, method):
    with pytest.raises(OptionError, match="bayes lacks"):
        streamhier.train(documents(50), tmp_path / "model", learner="bayes", prune=method)
    model = streamhier.train(documents(50), tmp_path / "model", learner="bayes")
    with pytest.raises(OptionError, match="bayes lacks"):
        model.prune(method)


@pytest.mark.parametrize("method", ["validation", "auto"])
def test_a_level_that_does_harm_is_found(misfiled, method):
    report = misfiled.prune(method, beam=1, dry_run=True)
    assert report["nodes_pruned"] > 0
    assert report["accuracy_before"] < 0.7 < 0.95 < report["accuracy_after"]


@pytest.mark.parametrize("method", ["validation", "auto"])
def test_the_given_tree_stays_unless_another_is_better(tmp_path, method):
    model = streamhier.train(documents(600, corpora.tree(2, 2)), tmp_path / "model", features="words")
    report = model.prune(method, dry_run=True)
    assert (report["accuracy_before"], report["nodes_pruned"]) == (1, 0)
    assert any(trial["nodes_pruned"] and trial["accuracy"] for trial in report["trials"])


@pytest.mark.parametrize("method", ["validation", "auto"])
def test_the_budget_limits_the_trials(misfiled, method):
    reports = [misfiled.prune(method, budget=budget, beam=1, dry_run=True) for budget in (0, 1e6)]
    tried = [[trial for trial in report["trials"] if trial["nodes_pruned"] and trial["accuracy"]] for report in reports]
    assert (tried[0], reports[0]["nodes_pruned"]) == ([], 0)
    assert tried[1]


def test_bound_and_margin_decide_from_the_statistics_alone(stock, monkeypatch):
    snapshot, read = open_snapshot(stock.path), bytes_read(monkeypatch)
    assert rules.by_bound(snapshot.tree_model, snapshot.spec.taxonomy, 1)
    assert rules.by_margin(snapshot.tree_model, 1)
    assert read == {"statistics": snapshot.tree_model.statistics.nbytes}


def test_thousands_of_children_are_grouped_unless_flat_is_asked_for(tmp_path):
    paths = [[f"class {number}"] for number in range(2001)]
    rows = [{"text": f"topic{number % 40} own{number}", "path": path} for number, path in enumerate(paths)]
    for method, widest in ((None, range(2, 129)), ("flat", [2001])):
        model = streamhier.train(rows, tmp_path / str(method), features="words", prune=method, validation=rows[:20])
        assert model.inspect()["widest"] in widest
        assert corpora.best(model, corpora.texts(rows)) == paths
