"""A model that grows by updates chooses its settings again, apart from those that the user has fixed."""

import random

import pytest

import streamhier
from streamhier.classifier.learning import tasks
from streamhier.core.sizes import Sizes
from tests import corpora, engine
from tests.corpora import PATHS, answers, best, documents

# The first have every class, so that the nodes are numbered as in one training.
NOISY = documents(18, seed=1) + corpora.mislabelled(documents(1182, noise=0.4), 0.3)
ORDERS = ("dog bites man", "man bites dog", "bites man dog")


def long_texts(count, telling=lambda class_, chance: ORDERS[class_]):
    chance, filler = random.Random(0), corpora.jargon(["filler"], 0)
    return [(" ".join([*chance.choices(filler, k=42), telling(n % 3, chance)]), "abc"[n % 3]) for n in range(count)]


def grown(rows, folder, first=18, **options):
    model, done = streamhier.train(rows[:first], folder, **options), first
    while done < len(rows):
        more = len(rows) if 2 * done > len(rows) / 2 else 2 * done
        model.update(rows[done:more])
        done = more
    return model


@pytest.mark.parametrize("rows", [NOISY, long_texts(900)], ids=["noisy", "long"])
def test_it_ends_as_the_model_of_one_training(tmp_path, rows):
    model, fresh = grown(rows, tmp_path / "grown"), streamhier.train(rows, tmp_path / "fresh")
    assert model.inspect()["tuning"] == fresh.inspect()["tuning"]
    assert engine.all_weights(model) == engine.all_weights(fresh)
    assert answers(model) == answers(fresh)


@pytest.mark.slow
def test_on_adjusted_nodes_it_ends_as_accurate_as_one_training(tmp_path):
    """Nodes as small as these would be retrained, since that is cheap."""
    rows, test = documents(4600, noise=0.45), documents(6000, seed=1, noise=0.45)
    model = grown(rows[:4000], tmp_path / "grown", features="words")
    before = model.evaluate(test)
    reports = [model.update(rows[at : at + 150], sizes=Sizes(cheap_corpus=1)) for at in range(4000, len(rows), 150)]
    assert all(one["nodes_adjusted"] == one["classifiers"] for one in reports)
    fresh = streamhier.train(rows, tmp_path / "fresh", features="words")
    assert model.evaluate(test)["accuracy"] > max(before["accuracy"], fresh.evaluate(test)["accuracy"] - 0.005)


def test_the_command_says_what_it_did_and_why(cli, tmp_path):
    streamhier.train(NOISY[:100], tmp_path / "model")
    corpora.write_jsonl(tmp_path / "more.jsonl", NOISY[100:])
    assert (
        "Would refit, because 1,100 documents came"
        in cli("update", "more.jsonl", "--model", "model", "--dry-run").stdout
    )
    assert "A refit is due" in cli("update", "more.jsonl", "--model", "model", "--defer").stdout
    said = cli("update", "--model", "model").stdout
    assert "Refitted, because" in said and "words,pairs,chars:4; C = 0." in said


@pytest.mark.slow
def test_what_the_user_fixed_stays_fixed_until_it_is_given_back(cli, tmp_path):
    model = grown(NOISY, tmp_path / "model", C=3, features="words", prune="levels:1")
    info = model.inspect()
    assert (info["C"], info["features"], info["nodes_pruned"]) == (3, "words", 3)
    assert model.update(refit=True, tune=True)["C"] == 3
    cli("update", "--model", "model", "-C", "auto")
    assert streamhier.load(model.path).inspect()["C"] < 2
    assert streamhier.load(model.path).inspect()["tuning"]["tree"] == "pruned"


def test_features_can_be_fixed_among_those_that_are_stored_and_given_back(tmp_path):
    model = streamhier.train(long_texts(900), tmp_path / "model")
    assert model.update(features="words")["features"] == "words" == model.update(refit=True)["features"]
    assert model.update(features="auto")["features"] == "words,pairs"
    with pytest.raises(streamhier.OptionError, match="keeps no texts"):
        model.update(features="chars:6")


def test_a_family_that_has_grown_large_without_paying_is_no_longer_stored(tmp_path):
    rows = long_texts(1000, lambda class_, _: ("red", "green", "blue")[class_])
    model = grown(rows[:900], tmp_path / "model", sizes=Sizes(spare_features=40_000))
    assert (model.inspect()["features"], model._snapshot.spec.recipe.kept) == ("words", "words,pairs")
    assert model.update(rows)["added"] == 100
    assert model.verify()


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        (
            [
                ("".join(random.Random(n).choices("红色积木布娃娃侦探小说"[n % 3 :], k=12)), "abc"[n % 3])
                for n in range(60)
            ],
            "words,pairs,chars:3",
        ),
        (long_texts(60), "words"),
    ],
    ids=["Chinese", "long"],
)
def test_a_start_from_a_taxonomy_gets_the_features_of_its_first_documents(tmp_path, rows, wanted):
    model = streamhier.train(None, tmp_path / "model", taxonomy=["a", "b", "c", "other things"])
    assert model.update(rows)["features"] == wanted == streamhier.train(rows, tmp_path / "fresh").inspect()["features"]
    assert model.verify()


def test_a_correction_adjusts_a_large_root_as_retraining_would(stock_documents, tmp_path):
    model = streamhier.train(stock_documents, tmp_path / "model", features="words", C=1, tune=False)
    model = streamhier.load(
        model.path, sizes=Sizes(shard=8 * model._snapshot.spec.corpus.size)
    )  # The root is not small.
    odd = {"id": "odd", "text": "zqxj vkwp", "path": PATHS[0]}
    model.update([odd])
    report = model.update([odd | {"path": PATHS[-1]}])
    assert (report["nodes_retrained"], report["nodes_adjusted"]) == (2, 3)
    assert best(model, [odd["text"]]) == [PATHS[-1]]
    adjusted = model.explain(odd["text"])[0]["margin"]
    model.update(refit=True)
    assert adjusted == pytest.approx(model.explain(odd["text"])[0]["margin"], rel=0.25)


def test_a_removal_undoes_what_its_document_taught_under_an_earlier_label(closed):
    model = streamhier.load(closed.path, sizes=Sizes(shard=30_000))  # No node is small.
    odd = {"id": "odd", "text": "zqxj vkwp", "path": PATHS[0]}
    model.update([odd])
    assert model.update([odd | {"path": PATHS[-1]}])["nodes_retrained"] == 0
    words = model.vectors([odd["text"]]).indices
    assert model.weights(PATHS[0][:2])["weights"][:, words].nnz
    model.update(remove=["odd"])
    for path in [], PATHS[0][:1], PATHS[0][:2], PATHS[-1][:2]:
        assert not model.weights(path)["weights"][:, words].nnz
    assert model.verify()


def test_held_out_documents_are_learned_within_a_budget_that_the_training_passed(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "OLD_INT_BYTES", 1 << 30)
    assert streamhier.train(NOISY, tmp_path / "model", memory="384MB", tune=False, sizes=Sizes(cheap_corpus=1)).verify()
