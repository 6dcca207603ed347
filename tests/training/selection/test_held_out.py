"""Only independent texts that the model has not learned can measure it."""

import random

import numpy as np
import pytest

import streamhier
from streamhier import InputError, RequirementError
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Workers
from streamhier.core.sizes import Sizes
from streamhier.corpus.records import KEY
from streamhier.corpus.variants import find_variants
from tests import engine
from tests.corpora import PATHS, documents, texts, tree, write_jsonl, write_table

NEW = documents(2000, seed=1, noise=0.5)
ENDINGS = {"sizes": lambda number, copy: f"size {'SML'[copy]}", "numbers": lambda number, copy: f"no{number}x{copy}"}


def in_sets(rows, ending=ENDINGS["sizes"]):
    return [
        {"text": f"{row['text']} {ending(number, copy)}", "path": row["path"]}
        for number, row in enumerate(rows)
        for copy in range(3)
    ]


def of_sellers(count, seed):
    """A seller has one class and signs its texts, so the signature tells the class of the seller's other texts."""
    rows = documents(count, random.Random(seed).choices(PATHS, k=180), seed=seed, noise=0.6)
    sellers = [f"s{seed}x{number % 180}" for number in range(count)]
    return [row | {"text": f"{row['text']} {one}", "seller": one} for row, one in zip(rows, sellers, strict=True)]


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=list(ENDINGS))
@pytest.mark.slow
def test_a_catalogue_of_variants_is_measured_on_new_products(tmp_path, ending):
    model = streamhier.train(in_sets(documents(1200, noise=0.5), ending), tmp_path / "model")
    info, new = model.inspect(), in_sets(NEW, ending)[::3]
    truth = model.evaluate(new)["accuracy"]
    assert truth < 0.8 and info["estimate"]["accuracy"] == pytest.approx(truth, abs=0.05)
    assert info["held_out"]["documents"] <= 1200 and info["held_out"]["variants"]["accuracy"] > 0.97
    assert model.evaluate(iter(new), precision=0.8, level="full")["precision"] > 0.78
    assert np.mean([one["score"] for one in model.predict(in_sets(documents(200, noise=0.5), ending))]) > 0.85


def test_both_figures_are_printed(cli, tmp_path):
    write_jsonl(tmp_path / "sets.jsonl", in_sets(documents(300, noise=0.5)))
    said = cli("train", "sets.jsonl", "--model", "model").stdout
    assert "100.0% of the documents are variants" in said and "on new texts, and" in said


def test_validation_documents_that_are_variants_of_learned_ones_give_no_figure(tmp_path):
    rows = in_sets(documents(300, noise=0.5))
    info = streamhier.train(rows[::3] + rows[1::3], tmp_path / "model", validation=rows[2::3]).inspect()
    assert info["held_out"] is None and not info["calibrated"]


def test_the_search_finds_what_comparing_every_pair_finds(tmp_path):
    rows = documents(300, noise=0.5)
    rows += [row | {"id": f"cut {row['id']}", "text": row["text"][8:]} for row in rows[:100]]
    model = streamhier.train(rows, tmp_path / "model", features="words", tune=False)
    spec = model._snapshot.spec
    stored, weighting = spec.corpus.shard_set.read(), spec.vocabulary.weighting
    with Workers(Resources()) as workers:
        found = find_variants([stored], spec.corpus.shard_set, weighting, len(rows), 0.8, workers)
    vectors, hashes = (
        stored.weighed(weighting.without_singletons(len(rows))).matrix(),
        stored.pair(KEY).astype(np.uint32),
    )
    related = ((vectors @ vectors.T).toarray() >= 0.8) & ~np.eye(len(rows), dtype=bool)
    assert related.sum() >= 190 and found.has_variant.tolist() == related.any(1).tolist()
    assert found.follows.tolist() == (related & (hashes < hashes[:, None])).any(1).tolist()
    assert len(found.pairs) == related[~found.follows].sum()


@pytest.mark.parametrize("options", [{}, {"group": "seller"}], ids=["variants", "groups"])
def test_withheld_documents_are_learned_afterwards_by_adjusting(tmp_path, options):
    rows = of_sellers(3600, 0) if options else in_sets(documents(1200, noise=0.5))
    model = streamhier.train(rows, tmp_path / "model", tune=False, sizes=Sizes(cheap_corpus=1), **options)
    root = model._snapshot.tree_model.statistics[1:4]
    assert root["fitted"].sum() < root["records"].sum() == len(rows)
    assert model.evaluate(rows)["accuracy"] > 0.99 and model.verify()


@pytest.mark.slow
def test_a_group_is_held_out_whole_and_is_no_feature(tmp_path):
    file, new = write_table(tmp_path / "rows.csv", of_sellers(2700, 0)), of_sellers(1800, 1)
    plain, grouped = (streamhier.train(file, tmp_path / str(group), group=group) for group in (None, "seller"))
    truth, estimate = grouped.evaluate(new)["accuracy"], grouped.inspect()["estimate"]
    assert plain.inspect()["estimate"]["accuracy"] > truth + 0.3
    assert estimate["accuracy"] == pytest.approx(truth, abs=estimate["margin"]) and estimate["margin"] < 0.08
    assert grouped.predict(texts(new[:3]))[0]["path"]
    same = (streamhier.train(file, tmp_path / f"same {one}", group=one, tune=False) for one in (None, "seller"))
    assert engine.all_weights(next(same)) == engine.all_weights(next(same))


def test_a_batch_counts_only_for_its_new_groups(tmp_path):
    rows = of_sellers(3000, 0)
    model = streamhier.train(rows[:2700], tmp_path / "model", group="seller")
    assert model.update(rows[2700:] + of_sellers(90, 1))["scored"] == 90
    assert model.update(documents(20, seed=2, noise=0.6))["scored"] == 20
    with pytest.raises(InputError, match=r'no column "brand".*group'):
        streamhier.train(write_table(tmp_path / "rows.csv", rows), tmp_path / "other", group="brand")


def test_of_an_update_with_edited_copies_just_the_new_texts_count(tmp_path):
    rows = documents(4000, noise=0.5)
    model = streamhier.train(rows, tmp_path / "model")
    edited = [{"text": f"{row['text']} revised", "path": row["path"]} for row in rows[:450]]
    report = model.update(edited + NEW[:150])
    assert report["scored"] == 150
    assert report["estimate"]["accuracy"] == pytest.approx(model.evaluate(NEW[150:])["accuracy"], abs=0.04)


def test_a_repeated_text_counts_once(tmp_path):
    model = streamhier.train(documents(60, PATHS[:4], noise=0.5, ids=False) * 30, tmp_path / "model")
    assert model.inspect()["estimate"]["documents"] == 60
    assert model.update(documents(5, PATHS[:4], seed=1, ids=False) * 10)["scored"] == 5


def test_a_requirement_is_judged_on_the_unlearned_texts(tmp_path):
    rows = documents(900, noise=0.5)
    model = streamhier.train(rows, tmp_path / "model")
    with pytest.raises(RequirementError) as refusal:
        model.evaluate(rows + NEW[:300], require="accuracy=0.85")
    figures = refusal.value.result
    assert figures["accuracy"] > 0.85 > figures["requirements"][0]["value"] == figures["unlearned_accuracy"]
    with pytest.raises(RequirementError, match="not measured"):
        model.evaluate(rows, require="accuracy_by_level.1=0.5")


@pytest.mark.parametrize("each", [1, 2])
def test_a_few_documents_for_each_class_give_no_estimate(tmp_path, each):
    paths = tree(6, 6, 6)
    info = streamhier.train(documents(each * len(paths), paths), tmp_path / "equal").inspect()
    assert info["estimate"]["accuracy"] is info["held_out"] is None and not info["calibrated"]
    natural = random.Random(0).sample(documents(100 * len(paths), paths), each * len(paths))
    assert streamhier.train(natural, tmp_path / "natural").inspect()["estimate"]["accuracy"] is not None


def test_an_estimate_says_that_a_later_batch_contradicts_it(cli, tmp_path):
    model = streamhier.train(documents(900), tmp_path / "model")
    write_jsonl(tmp_path / "odd.jsonl", [row | {"path": PATHS[0]} for row in documents(15, PATHS[-1:], seed=1)])
    assert "contradicts it: 0.0% right of 15" in cli("update", "odd.jsonl", "--model", "model", "--force").stdout
    assert model.update(documents(3, seed=2))["estimate"]["contradicted_by"] == {"documents": 15, "accuracy": 0}
    assert "contradicted_by" not in model.update(documents(17, PATHS[1:-1], seed=3))["estimate"]
