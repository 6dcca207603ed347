"""Scores at every rank, and sets of labels."""

import random

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import streamhier
from tests import corpora

CLASSES, LABELS = 240, 24


def tagged(count, seed):
    """Each document names its many labels, which lie in 60 branches."""
    chance = random.Random(seed)
    sets = [chance.sample(range(CLASSES), LABELS) for _ in range(count)]
    return [{"text": " ".join(f"t{n}" for n in one), "paths": [[f"b{n % 60}", f"c{n}"] for n in one]} for one in sets]


TEST = tagged(40, 1)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    lines = [f"b{n},,Branch {n}" for n in range(60)] + [f"c{n},b{n % 60},Class {n}" for n in range(CLASSES)]
    (folder / "taxonomy.csv").write_text("\n".join(["id,parent,title", *lines]))
    return streamhier.train(tagged(1200, 0), folder / "model", features="words", taxonomy=folder / "taxonomy.csv")


def ranked(model, rows, top_k):
    records = model.predict(corpora.texts(rows), top_k=top_k)
    return [[(one["path"], one["score"]) for one in (record, *record["alternatives"])] for record in records]


def test_scores_are_calibrated_at_every_rank(many):
    lists = ranked(many, TEST, 3 * LABELS)
    scores = np.array([[score for _, score in one] for one in lists])
    right = np.array([[path in row["paths"] for path, _ in one] for row, one in zip(TEST, lists, strict=True)])
    assert right[:, : LABELS - 2].mean() > 0.95
    assert scores.mean(0) == pytest.approx(right.mean(0), abs=0.2)


@pytest.mark.parametrize("name", ["many", "stock"])
def test_no_score_depends_on_top_k(name, request):
    model = request.getfixturevalue(name)
    rows = TEST if name == "many" else corpora.documents(100, seed=4, noise=0.6)
    longest = ranked(model, rows, 50)
    for top_k in (2, 5, 14):
        assert ranked(model, rows, top_k) == [one[:top_k] for one in longest]


def test_the_fitted_threshold_gives_whole_sets_and_is_that_of_evaluate(many):
    records = many.predict(corpora.texts(TEST), threshold="auto")
    assert np.mean([len(record["labels"]) for record in records]) == pytest.approx(LABELS, abs=1)
    figures = many.evaluate(TEST)
    assert figures["threshold"] == many.inspect()["threshold"]
    assert figures["micro_f1"] > 0.95
    assert records == many.predict(corpora.texts(TEST), threshold=figures["threshold"])


def test_where_labels_are_unsure_the_fitted_threshold_is_about_the_best(tmp_path):
    def doubtful(count, seed):
        rows = corpora.documents(count, seed=seed, noise=0.8)
        return [{"text": a["text"], "paths": [a["path"], b["path"]]} for a, b in zip(rows, rows[::-1], strict=True)]

    model, test = streamhier.train(doubtful(1500, 0), tmp_path / "model", features="words"), doubtful(1500, 1)
    others = [model.evaluate(test, threshold=threshold)["micro_f1"] for threshold in (0.5, 0.1, 0.15, 0.2, 0.3)]
    assert model.evaluate(test)["micro_f1"] > max(others[0] + 0.05, max(others) - 0.015)


def test_sets_carry_titles_in_tables_and_reviews(many, cli, tmp_path):
    corpora.write_table(tmp_path / "new.csv", [{"text": "t1 t2"}])
    cli("predict", "new.csv", "--model", many.path, "--threshold", "auto", "--output", "out.csv", "--review", "r.csv")
    (row,), (review,) = corpora.read_table(tmp_path / "out.csv"), corpora.read_table(tmp_path / "r.csv")
    assert sorted(row["label_titles"].split("; ")) == ["Branch 1 > Class 1", "Branch 2 > Class 2"]
    assert sorted(review["meanings"].split("; ")) == ["Class 1", "Class 2"]
    assert "or auto" in cli("predict", "new.csv", "--model", many.path, "--threshold", "best", status=2).output


def test_ndcg_and_recall_at_k(many):
    rows = [row | {"paths": row["paths"][: 1 + at % 7]} for at, row in enumerate(TEST)]
    figures, lists = many.evaluate(rows, top_k=5), ranked(many, rows, CLASSES)
    right = np.array([[path in row["paths"] for path, _ in one] for row, one in zip(rows, lists, strict=True)])
    order = np.broadcast_to(-np.arange(CLASSES), right.shape)
    assert figures["ndcg_at_k"] == pytest.approx([ndcg_score(right, order, k=k) for k in range(1, 6)])
    assert figures["recall_at_k"] == pytest.approx([(right[:, :k].sum(1) / right.sum(1)).mean() for k in range(1, 6)])


def test_an_answer_that_is_cut_short_has_its_class_as_the_first_alternative(stock):
    unsure, best = stock.predict(corpora.PROBES, precision=0.999, top_k=2), corpora.best(stock, corpora.PROBES)
    short = [(record, path) for record, path in zip(unsure, best, strict=True) if record["path"] != path]
    assert any(not record["path"] for record, _ in short)
    assert all([one["path"] for one in record["alternatives"]] == [path] for record, path in short)
