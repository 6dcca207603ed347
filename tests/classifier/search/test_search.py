import numpy as np
import pytest

import streamhier
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from tests import corpora, engine

PATHS = [*corpora.tree(4, 3, 3), ["a"], ["b", "ba"], ["e"], *(["f", f"f{number}"] for number in range(140))]
PROBES = corpora.texts(corpora.documents(120, PATHS, seed=5, noise=0.7))


@pytest.fixture(scope="module", params=["svm", "logistic", "bayes"])
def trained(request, tmp_path_factory):
    rows = corpora.documents(1500, PATHS, noise=0.4)
    model = streamhier.train(
        rows, tmp_path_factory.mktemp("search") / "model", features="words", tune=False, learner=request.param
    )
    return model, engine.path_scores(model, engine.matrix(model, PROBES))


def search(model, beam, top_k, cache=1 << 30, probes=PROBES, starts=None):
    searcher = Searcher(model._snapshot.tree_model, model._snapshot.spec.taxonomy, cache)
    return Ranker(searcher).candidates(engine.weighed(model, probes), beam, top_k, starts)


def level_by_level(routing, scores, beam):
    level, leaves = [0], []
    while level:
        level = sorted((child for node in level for child in routing.children(node)), key=lambda n: -scores[n])[:beam]
        leaves += [node for node in level if not routing.widths[node]]
    return sorted(scores[leaves], reverse=True)


def test_an_unbounded_beam_scores_every_leaf(trained):
    model, scores = trained
    leaves = scores[:, model._snapshot.tree_model.routing.widths == 0]
    found = search(model, 10**9, 10**9)
    assert found.scores == pytest.approx(-np.sort(-leaves), abs=1e-3)
    assert found.scores == pytest.approx(np.take_along_axis(scores, found.leaves, 1), abs=1e-3)


@pytest.mark.parametrize("beam", [1, 2, 5])
def test_best_first_finds_what_a_beam_finds_level_by_level(trained, beam):
    model, scores = trained
    expected = [level_by_level(model._snapshot.tree_model.routing, row, beam)[:beam] for row in scores]
    assert search(model, beam, beam).scores == pytest.approx(np.array(expected), abs=1e-3)


def test_a_beam_of_one_follows_the_greatest_margin_whatever_k(trained):
    model, _ = trained
    routing, vectors = model._snapshot.tree_model.routing, engine.matrix(model, PROBES)
    margins = {node: engine.margins(model, node, vectors)[0] for node in routing.inner}
    for row, leaves in enumerate(search(model, 1, 3).leaves):
        node = leaves[0]
        while node:
            among = margins[routing.parents[node]][row]
            assert among[node - routing.first_child[routing.parents[node]]] == pytest.approx(among.max(), abs=1e-3)
            node = routing.parents[node]
        assert len(set(leaves)) == 3


@pytest.mark.parametrize("cache", [0, 20_000])
def test_neither_the_cache_nor_the_batch_matters(trained, cache):
    model, _ = trained
    whole = search(model, 10, 3)
    assert all(map(np.array_equal, search(model, 10, 3, cache), whole))
    assert all(
        np.array_equal(few, many[7:9])
        for few, many in zip(search(model, 10, 3, cache, PROBES[7:9]), whole, strict=True)
    )


def test_a_search_from_a_node_finds_its_best_leaf_by_the_scores_below_it(trained):
    model, scores = trained
    routing = model._snapshot.tree_model.routing
    starts = np.resize(np.arange(len(routing))[::7], len(PROBES))
    found = search(model, 10**9, 1, starts=starts)
    for row, start in enumerate(starts):
        below = np.isin(routing.nodes, routing.classes_of(start)) & (routing.widths == 0)
        assert below[found.leaves[row, 0]]
        assert found.scores[row, 0] == pytest.approx(scores[row, below].max() - scores[row, start], abs=2e-3)


def test_the_public_weights_and_vectors_give_the_margins(trained):
    model, _ = trained
    routing, taxonomy = model._snapshot.tree_model.routing, model._snapshot.spec.taxonomy
    vectors = model.vectors(PROBES)
    for node in (0, int(routing.widths.argmax()), routing.inner[-1]):
        found = model.weights(taxonomy.path(routing.nodes[node]))
        margins = (vectors @ found["weights"].T).toarray() + found["biases"] + vectors.sum(1)[:, None] * found["slopes"]
        assert margins == pytest.approx(engine.margins(model, node, engine.matrix(model, PROBES))[0], abs=1e-3)
        assert found["children"] == [taxonomy.path(routing.nodes[child]) for child in routing.children(node)]
    with pytest.raises(streamhier.OptionError, match="has no classifiers"):
        model.weights(["e"])
