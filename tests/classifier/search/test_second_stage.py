import shutil
from dataclasses import replace

import numpy as np
import pytest

import streamhier
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import RERANKED_LEAVES, SecondStage
from streamhier.training.selection.allowance import with_allowance
from streamhier.training.selection.second_stage import Shortlist, fit_second_stage, unrevealing_sizes
from tests import corpora, engine

PATHS = corpora.tree(3, 4, 3)
ROWS = corpora.documents(1500, corpora.uneven(PATHS), noise=0.55)
PROBES = corpora.texts(corpora.documents(300, PATHS, seed=5, noise=0.7))


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """A small C undervalues the small classes, which the second stage then makes up for."""
    model = streamhier.train(ROWS, tmp_path_factory.mktemp("staged") / "model", features="words", C=0.1)
    assert model.inspect()["second_stage"]["log_size"]
    return model


def shortlist(stage, sizes, documents=3000):
    """Ten candidates for each document, of which the right one is drawn as the stage says."""
    random, shape = np.random.default_rng(0), (documents, 10)
    scores, sizes, cosines = -random.exponential(2, shape), random.choice(sizes, shape), random.random(shape)
    steps = scores * random.random(shape)
    totals = scores + stage.size_bonuses(sizes) + stage.centroid * cosines + stage.last_step * steps
    totals += random.gumbel(size=shape)
    return Shortlist(
        np.zeros(shape, int),
        totals == totals.max(1, keepdims=True),
        scores,
        sizes,
        {"centroid": cosines, "last_step": steps},
    )


def test_the_fit_finds_the_weights_that_made_the_answers():
    found = fit_second_stage(shortlist(SecondStage(-0.5, 2.0, centroid=3.0, last_step=1.0), 2.0 ** np.arange(8)))
    weights = found.log_size, found.inverse_size, found.centroid, found.last_step
    assert weights == pytest.approx((-0.5, 2.0, 3.0, 1.0), rel=0.2)


def test_terms_that_do_not_pay_are_left_out():
    assert fit_second_stage(shortlist(SecondStage(), 2.0 ** np.arange(8))) == SecondStage()
    assert fit_second_stage(shortlist(SecondStage(-20.0), np.array([84.0, 85]))) == SecondStage()


@pytest.mark.parametrize("last_step", [0.0, 0.7])
def test_with_a_full_allowance_the_search_ranks_every_leaf_by_log_score_plus_bonus(staged, last_step):
    snapshot, tree_model = staged._snapshot, staged._snapshot.tree_model
    stage = replace(snapshot.second_stage, centroid=0.0, last_step=last_step, allowance=1e6)
    leaves = np.flatnonzero(tree_model.routing.widths == 0)
    scores = engine.path_scores(staged, engine.matrix(staged, PROBES))
    plain, steps = scores[:, leaves], scores[:, leaves] - scores[:, tree_model.routing.parents[leaves]]
    expected = -np.sort(-plain - last_step * steps - stage.size_bonuses(tree_model.statistics["records"][leaves]))
    ranker = Ranker(Searcher(tree_model, snapshot.spec.taxonomy, 1 << 30), stage)
    found = ranker.candidates(engine.weighed(staged, PROBES), 1000, 1000)
    assert found.scores - found.scores[:, :1] == pytest.approx(expected - expected[:, :1], abs=2e-3)
    assert np.mean(found.leaves[:, 0] != leaves[plain.argmax(1)]) > 0.05


@pytest.mark.parametrize("each", [2, 12])
def test_sizes_that_differ_only_by_what_was_held_out_get_no_weight(tmp_path, each):
    paths = corpora.tree(7, 6, 6)
    model = streamhier.train(
        corpora.documents(each * len(paths), paths, noise=0.3), tmp_path / "model", features="words"
    )
    stage = model._snapshot.second_stage
    assert stage.log_size == stage.inverse_size == 0


def test_sizes_are_merged_at_a_cap_and_kept_below_it():
    random = np.random.default_rng(0)
    natural = random.poisson(random.pareto(1.2, 20_000))
    for whole, distinct in (natural, [1, 2, 3, 4, 5]), (np.minimum(natural, 5), [1, 2]):
        learned = random.binomial(whole, 0.8)
        sizes = unrevealing_sizes(learned, whole)
        assert [size for size in range(1, 6) if sizes[learned == size][0] == size] == distinct


def test_the_bound_on_visits_is_for_the_search_that_finds_all_the_leaves_to_reorder(staged):
    searcher = Searcher(staged._snapshot.tree_model, staged._snapshot.spec.taxonomy, 1 << 30)
    probes = engine.weighed(staged, PROBES)
    stage = with_allowance(SecondStage(centroid=5.0, last_step=1.0), searcher, probes, 1.05)
    staged_visits, plain_visits = (
        Ranker(searcher, one).candidates(probes, 10, RERANKED_LEAVES).visits.sum()
        for one in (replace(stage, centroid=0.0), SecondStage())
    )
    assert staged_visits <= 1.05 * plain_visits


def test_it_raises_accuracy_and_leaves_a_beam_of_one_alone(staged, tmp_path):
    plain = streamhier.train(ROWS, tmp_path / "plain", features="words", C=0.1, tune=False)
    test = corpora.documents(1500, corpora.uneven(PATHS), seed=9, noise=0.55)
    assert staged.evaluate(test)["accuracy"] > plain.evaluate(test)["accuracy"] + 0.01
    assert corpora.best(staged, PROBES, beam=1) == corpora.best(plain, PROBES, beam=1)


@pytest.mark.parametrize("last_step", [0.0, 2.0])
def test_explanations_account_for_it(staged, last_step):
    model, overturned = streamhier.load(staged.path), 0
    stage = replace(model._snapshot.second_stage, last_step=last_step, allowance=1e6)
    model._runner.snapshot = replace(model._snapshot, second_stage=stage)
    for record in model.predict(PROBES[:60], explain=True):
        shares = record["explanation"][-1]["second_stage"]
        assert shares["against"] != record["path"]
        overturned += shares["classifiers"] < 0
        assert bool(shares["last_step"]) == bool(last_step)
        assert sum(share for name, share in shares.items() if name != "against") > -1e-4
    assert overturned


def test_it_survives_updates_pruning_and_export(staged, tmp_path):
    model = streamhier.load(shutil.copytree(staged.path, tmp_path / "model"))
    model.update([*corpora.documents(30, PATHS, seed=1), *corpora.documents(1, [["a", "aa", "new"]], seed=2)])
    assert model.inspect()["second_stage"] == staged.inspect()["second_stage"]
    assert corpora.best(model, PROBES).count(["a", "aa", "new"]) < 5
    for method in ("levels:1", "none"):
        model.prune(method)
        assert model.inspect()["second_stage"]["log_size"]
    model.export(tmp_path / "model.h5", keep_rare=True)
    exported = streamhier.load(tmp_path / "model.h5")
    # An export may drop rare features that have no weight, and a text with one of those is then less familiar.
    whole = [text for text in corpora.PROBES if exported.vectors([text]).nnz == model.vectors([text]).nnz]
    assert len(whole) > 0.95 * len(corpora.PROBES) and corpora.answers(exported, whole) == corpora.answers(model, whole)


def test_a_term_that_only_shows_what_was_held_out_gets_no_weight():
    """With one document a class, the true class is the one whose document the opinion has not learned."""
    chance, shape = np.random.default_rng(0), (500, 4)
    right = np.arange(4) == chance.integers(0, 4, (500, 1))
    scores, noise = right + chance.normal(size=shape) - 5, chance.normal(size=shape)
    classes, sizes = np.tile(np.arange(4), (500, 1)), np.ones(shape)
    for sign in (1, -1):
        stage = fit_second_stage(Shortlist(classes, right, scores, sizes, {"opinion": 2 * sign * right + noise}))
        assert stage.opinion > 0 if sign > 0 else stage.opinion == 0
