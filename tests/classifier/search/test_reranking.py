import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import streamhier
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.settings import Settings
from tests import corpora, engine

WEIGHT = 18.0
PATHS = [*corpora.tree(2, 3), ["a"], ["e"]]
ROWS = corpora.documents(160, PATHS, noise=0.6)
PROBES = corpora.texts(corpora.documents(200, PATHS, seed=5, noise=0.8))


@pytest.fixture(scope="module")
def reranked(tmp_path_factory):
    choose = Settings.choose
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Settings, "choose", lambda *given, **more: replace(choose(*given, **more), centroid_length=WEIGHT)
        )
        return streamhier.train(ROWS, tmp_path_factory.mktemp("reranked") / "model", features="words", tune=False)


def search(model, beam=10, top_k=len(PATHS), cache=1 << 30):  # noqa: B008
    searcher = Searcher(model._snapshot.tree_model, model._snapshot.spec.taxonomy, cache)
    return Ranker(searcher, model._snapshot.second_stage).candidates(engine.weighed(model, PROBES), beam, top_k)


def test_leaves_are_ordered_by_log_score_plus_the_cosine_to_their_centroid(reranked):
    routing, taxonomy = reranked._snapshot.tree_model.routing, reranked._snapshot.spec.taxonomy
    leaves, probes = np.flatnonzero(routing.widths == 0), engine.matrix(reranked, PROBES)
    members = sparse.csr_array(
        [[float(row["path"] == taxonomy.path(routing.nodes[leaf])) for row in ROWS] for leaf in leaves]
    )
    centroids = members @ engine.matrix(reranked, ROWS)
    bonuses = WEIGHT * (probes @ centroids.T).toarray() / np.sqrt((centroids * centroids).sum(1))
    plain = engine.path_scores(reranked, probes)[:, leaves]
    expected, found = plain + bonuses - bonuses.max(1, keepdims=True), search(reranked)
    assert found.scores == pytest.approx(-np.sort(-expected), abs=0.05)
    assert np.mean(found.leaves[:, 0] == leaves[expected.argmax(1)]) > 0.98
    assert np.mean(found.leaves[:, 0] != leaves[plain.argmax(1)]) > 0.02


def test_neither_k_nor_the_cache_changes_the_answer(reranked):
    whole, one = search(reranked), search(reranked, top_k=1, cache=0)
    assert np.array_equal(one.leaves, whole.leaves[:, :1])
    assert np.array_equal(one.confidence, whole.confidence)


def test_a_beam_of_one_stays_top_down(reranked, tmp_path):
    plain = streamhier.train(ROWS, tmp_path / "plain", features="words", tune=False)
    assert corpora.best(reranked, PROBES, beam=1) == corpora.best(plain, PROBES, beam=1)


def test_it_survives_updates_and_export_until_the_tree_is_reset(reranked, tmp_path):
    model = streamhier.load(shutil.copytree(reranked.path, tmp_path / "model"))
    assert model.update(corpora.documents(2, [["e"], ["b", "ba"]], seed=1))["nodes_adjusted"]
    model.update(corpora.documents(5, [["b", "new"]], seed=2))
    model.update(refit=True)
    model.verify()
    model.export(tmp_path / "model.h5")
    assert model._snapshot.tree_model.has_centroids
    assert corpora.finds(model, [*PATHS, ["b", "new"]])
    assert corpora.answers(streamhier.load(tmp_path / "model.h5")) == corpora.answers(model)
    model.prune("none")
    assert not model._snapshot.tree_model.has_centroids
