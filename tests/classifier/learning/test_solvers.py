"""Each learner against its scikit-learn counterpart, on the same vectors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import streamhier
from streamhier.classifier.settings import Settings
from tests import corpora, engine


@pytest.fixture(autouse=True)
def _every_weight_kept(monkeypatch):
    choose = Settings.choose
    monkeypatch.setattr(Settings, "choose", lambda *given, **more: replace(choose(*given, **more), cutoff=0.0))


def one_node(tmp_path, width, **options):
    """A model, its documents' vectors over the features in use with the bias last, and their children."""
    rows = corpora.documents(24 * width, corpora.tree(width), noise=0.5)
    model = streamhier.train(rows, tmp_path / "model", features="words", **options)
    vectors = engine.matrix(model, rows)
    used, bias = np.unique(vectors.indices), model._snapshot.spec.settings.bias
    weights, biases, _, _ = engine.stored_weights(model, 0)
    ours = np.vstack([weights.tocsr()[used].toarray(), biases / bias])
    dense = np.column_stack([vectors[:, used].toarray(), np.full(len(rows), bias)])
    return model, ours, dense, np.arange(len(rows)) % width


def hinge_objectives(weights, vectors, children, cost):
    signs = np.where(children[:, None] == np.arange(weights.shape[1]), 1, -1)
    return 0.5 * (weights**2).sum(0) + cost * (np.maximum(0, 1 - signs * (vectors @ weights)) ** 2).sum(0)


@pytest.mark.parametrize(("solver", "epochs"), [("sdca", 200), ("adagrad", 1500)])
@pytest.mark.parametrize("width", [3, 21])
def test_the_svm_reaches_liblinears_objective(tmp_path, solver, epochs, width):
    model, ours, vectors, children = one_node(tmp_path, width, solver=solver, epochs=epochs, C=2)
    theirs = LinearSVC(C=2, fit_intercept=False, tol=1e-8, max_iter=10_000).fit(vectors, children).coef_.T
    best = hinge_objectives(theirs, vectors, children, 2)
    assert hinge_objectives(ours, vectors, children, 2) == pytest.approx(best, rel=0.01)
    assert model._snapshot.tree_model.statistics["objective"][1:] == pytest.approx(best, rel=0.01)


def test_the_default_stopping_rule_comes_close(tmp_path):
    model, _, vectors, children = one_node(tmp_path, 21, C=2)
    theirs = LinearSVC(C=2, fit_intercept=False, tol=1e-8, max_iter=10_000).fit(vectors, children).coef_.T
    statistics, best = model._snapshot.tree_model.statistics[1:], hinge_objectives(theirs, vectors, children, 2)
    assert np.all((0.9 * best < statistics["objective"]) & (statistics["objective"] < 1.001 * best))
    assert statistics["epochs"].max() < 10


def test_logistic_regression_reaches_scikit_learns_objective(tmp_path):
    _, ours, vectors, children = one_node(tmp_path, 11, learner="logistic", epochs=1000, C=5)
    theirs = LogisticRegression(C=5, fit_intercept=False, tol=1e-9, max_iter=5000).fit(vectors, children).coef_.T

    def objective(weights):
        found = vectors @ weights
        losses = np.logaddexp.reduce(found, axis=1) - found[np.arange(len(children)), children]
        return 0.5 * (weights**2).sum() + 5 * losses.sum()

    assert objective(ours) == pytest.approx(objective(theirs), rel=0.01)


def test_a_wide_logistic_node_is_one_against_the_rest(tmp_path):
    paths = [[f"class {number:03d}"] for number in range(130)]
    rows = corpora.documents(520, paths)
    model = streamhier.train(rows, tmp_path / "model", features="words", learner="logistic", epochs=300, C=5)
    vectors = engine.matrix(model, rows)
    dense = sparse.hstack([vectors[:, np.unique(vectors.indices)], np.full((520, 1), 0.2)]).toarray()
    theirs = LogisticRegression(C=5, fit_intercept=False, tol=1e-9).fit(dense, np.arange(520) % 130 == 129)
    assert engine.log_scores(model, 0, vectors)[:, 129] == pytest.approx(theirs.predict_log_proba(dense)[:, 1], abs=0.1)


def test_bayes_gives_scikit_learns_probabilities(tmp_path):
    rows = corpora.documents(400, corpora.tree(19), noise=0.5) + corpora.documents(60, corpora.tree(3), seed=1)
    model = streamhier.train(rows, tmp_path / "model", features="words", learner="bayes")
    vectors = engine.matrix(model, rows)
    counts = vectors[:, np.unique(vectors.indices)]
    assert counts.sum() == sum(len(row["text"].split()) for row in rows)
    theirs = MultinomialNB().fit(counts, [row["path"][0] for row in rows])
    assert engine.log_scores(model, 0, vectors) == pytest.approx(theirs.predict_log_proba(counts), abs=0.05)


@pytest.mark.parametrize("options", [{}, {"solver": "adagrad"}, {"learner": "logistic"}], ids=str)
def test_adjusting_a_node_moves_it_towards_the_full_fit(tmp_path, options):
    rows, options = corpora.documents(1060, corpora.tree(5), noise=0.7), options | {"tune": False}
    model = streamhier.train(rows[:1000], tmp_path / "updated", features="words", **options)
    fresh, children = engine.matrix(model, rows[1000:]), np.arange(60) % 5

    def own_margin(model):
        return engine.margins(model, 0, fresh)[0][np.arange(60), children].mean()

    before = own_margin(model)
    assert model.update(rows[1000:], defer=True)["nodes_adjusted"] == 1
    gain = own_margin(streamhier.train(rows, tmp_path / "full", features="words", **options)) - before
    assert 0.4 * gain < own_margin(model) - before < 2.5 * gain
