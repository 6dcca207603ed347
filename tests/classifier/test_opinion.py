"""The second opinion: its scores against their definition, and its life in a model."""

import numpy as np
import pytest

import streamhier
from streamhier.classifier.opinion import DIMENSIONS
from streamhier.corpus.features.weighting import Weighted
from streamhier.model.encoding import open_snapshot
from tests import corpora

PATHS = corpora.tree(3, 3, 3, 3)  # It pays where a search has many steps at which to go astray.
ROWS = corpora.documents(3000, PATHS, noise=0.7)


@pytest.fixture(scope="module")
def opinionated(tmp_path_factory):
    model = streamhier.train(ROWS, tmp_path_factory.mktemp("opinion") / "model", features="words")
    assert model.inspect()["second_stage"]["opinion"] > 0
    return model


def test_a_score_is_the_product_of_the_classs_vector_and_the_sum_of_the_features(opinionated):
    opinion, texts = open_snapshot(opinionated.path).opinion, corpora.texts(ROWS[:20])
    features, vectors, scales, classes, head, lengths = opinion.arrays().values()
    matrix, head = opinionated.vectors(texts), head.reshape(-1, DIMENSIONS).astype(float)
    sums = matrix[:, features] @ (vectors.reshape(-1, DIMENSIONS) * scales[:, None])
    expected = sums @ (head / np.linalg.norm(head, axis=1, keepdims=True) * lengths[:, None]).T
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(np.float32)
    documents = Weighted(*arrays, *[None] * (len(Weighted._fields) - 3))
    assert opinion.scores(documents, np.tile(classes, (20, 1))) == pytest.approx(expected, abs=1e-3)


def test_an_export_keeps_it_and_explanations_show_it(opinionated, tmp_path):
    opinionated.export(tmp_path / "model.h5", keep_rare=True)
    probes = corpora.texts(corpora.documents(200, PATHS, seed=1, noise=0.7))
    assert corpora.answers(streamhier.load(tmp_path / "model.h5"), probes) == corpora.answers(opinionated, probes)
    assert any(
        step["second_stage"].get("opinion")
        for text in probes[:20]
        for step in opinionated.explain(text)
        if "second_stage" in step
    )


def test_it_learns_new_classes_and_forgets_removed_words(tmp_path):
    secrets = [{"id": f"s{at}", "text": f"quux frobnitz {at}", "path": PATHS[0]} for at in range(3)]
    model = streamhier.train(ROWS + secrets, tmp_path / "model", features="words")
    words = model.vectors(["quux frobnitz"]).indices
    assert np.isin(words, open_snapshot(model.path).opinion.loaded.rows.features).all()
    model.update(corpora.documents(30, [["a", "aa", "new"]], seed=4))
    assert corpora.finds(model, [["a", "aa", "new"]])
    model.update(remove=[row["id"] for row in secrets])
    assert not np.isin(words, open_snapshot(model.path).opinion.loaded.rows.features).any()
