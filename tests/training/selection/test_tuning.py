import random

import pytest

import streamhier
from streamhier.core.sizes import Sizes
from tests import corpora, engine

NOISY = corpora.mislabelled(corpora.documents(1500, noise=0.4), 0.3)


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    return streamhier.train(NOISY, tmp_path_factory.mktemp("chosen") / "model", features="words")


def long_texts(telling, count=900):
    """Texts of over 40 words, of which telling(class, chance) gives the only ones that differ among three classes."""
    chance, filler = random.Random(0), corpora.jargon(["filler"], 0)
    return [(" ".join([*chance.choices(filler, k=42), telling(n % 3, chance)]), "abc"[n % 3]) for n in range(count)]


def test_wrong_labels_get_a_small_c_and_the_model_says_what_was_chosen(chosen, cli):
    info = chosen.inspect()
    assert info["C"] < 2
    assert "C" in info["tuning"]["chosen"]
    best = max((t for t in info["tuning"]["trials"] if t["tree"] == "given"), key=lambda t: t["reciprocal_rank"])
    assert best["C"] / 2 < info["C"] < best["C"] * 2
    assert f"C = {info['C']:g} at a node of 1,000 documents" in cli("inspect", "--model", chosen.path).output


def test_the_choice_does_not_depend_on_workers_memory_or_order(chosen, tmp_path):
    other = streamhier.train(NOISY[::-1], tmp_path / "model", features="words", workers=1, memory="384MB")
    assert other.inspect()["tuning"] == chosen.inspect()["tuning"]
    assert engine.all_weights(other) == engine.all_weights(chosen)


def test_a_small_corpus_with_several_labels_has_pilots_that_rank_all_that_the_second_stage_reorders(tmp_path):
    """The texts say nothing, so a class's reciprocal rank is 0.29 on average among all ten, and 0.21 among four."""
    chance = random.Random(0)
    rows = [
        {"text": row["text"], "labels": chance.sample("abcdefghij", 1 + (number % 50 == 0))}
        for number, row in enumerate(corpora.documents(1500))
    ]
    trials = streamhier.train(rows, tmp_path / "model", features="words", force=True).inspect()["tuning"]["trials"]
    assert trials[0]["reciprocal_rank"] == pytest.approx(0.29, abs=0.03)


def test_given_options_are_obeyed(tmp_path):
    info = streamhier.train(NOISY, tmp_path / "model", C=7, features="pairs", prune="none").inspect()
    assert (info["C"], info["C_exponent"], info["features"], info["nodes_pruned"]) == (7, 0, "pairs", 0)
    assert info["tuning"]["chosen"] == info["tuning"]["trials"] == []


def test_no_tune_gives_the_fixed_settings(cli, tmp_path):
    cli("train", corpora.write_jsonl(tmp_path / "train.jsonl", NOISY), "--model", "model", "--no-tune")
    info = streamhier.load(tmp_path / "model").inspect()
    assert (info["C"], info["C_exponent"], info["second_stage"], info["tuning"]) == (6, 0, None, None)


@pytest.mark.parametrize(
    ("telling", "family"),
    [
        (lambda class_, _: ("red", "green", "blue")[class_], None),
        (lambda class_, _: ("dog bites man", "man bites dog", "bites man dog")[class_], "pairs"),
        (
            lambda class_, chance: ("talo", "koira", "metsä")[class_] + "".join(chance.choices("aeiouklmn", k=6)),
            "chars:4",
        ),
    ],
)
def test_a_family_of_features_is_added_just_where_it_pays(tmp_path, telling, family):
    rows = long_texts(telling)
    model = streamhier.train(rows, tmp_path / "model", C=3)
    features = model.inspect()["features"]
    assert family in features.split(",") if family else features == "words"
    assert model.evaluate(long_texts(telling, 1200)[900:])["accuracy"] > 0.95
    given = streamhier.train(rows, tmp_path / "given", C=3, features=features)
    assert engine.all_weights(model) == engine.all_weights(given)
    assert not model.update(rows)["changed"]  # The batch is known by the features that were chosen.


def test_an_embedding_plays_no_part_in_the_choice_of_features(tmp_path):
    def encode(texts):
        return [[len(text) % size for size in range(2, 66)] for text in texts]

    def trials(name, **options):
        rows = long_texts(
            lambda class_, chance: " ".join(["red", "green", "blue"][class_:] + ["red", "green"][:class_])
        )
        info = streamhier.train(rows, tmp_path / name, C=1, prune="none", **options).inspect()
        return info["features"], [trial for trial in info["tuning"]["trials"] if "dense_share" not in trial][:3]

    plain = trials("plain")
    assert "pairs" in plain[0]
    assert trials("encoded", encoder=encode) == plain


def test_a_tree_that_hides_the_classes_is_flattened_unless_it_is_to_be_kept(tmp_path):
    """No line parts the two branches, while each class is easily told from the other three."""
    corners = {"same > low": "a c", "same > high": "b d", "other > left": "a d", "other > right": "b c"}
    rows = [(f"{text} n{number}", path) for number in range(150) for path, text in corners.items()]
    model = streamhier.train(rows, tmp_path / "model", features="words")
    assert model.evaluate([(text, path) for path, text in corners.items()])["accuracy"] == 1
    assert "tree" in model.inspect()["tuning"]["chosen"]
    assert streamhier.train(rows, tmp_path / "kept", prune="none").inspect()["nodes_pruned"] == 0


def test_an_interrupted_training_does_not_repeat_its_trials(chosen, tmp_path, interrupt):
    whole = interrupt(None)
    streamhier.train(NOISY, tmp_path / "whole", features="words")
    interrupt(len(whole) * 2 // 3)
    with pytest.raises(KeyboardInterrupt):
        streamhier.train(NOISY, tmp_path / "model", features="words")
    rest = interrupt(None)
    assert engine.all_weights(streamhier.train(NOISY, tmp_path / "model", features="words")) == engine.all_weights(
        chosen
    )
    assert len(rest) < len(whole) * 0.6


def test_tuning_gains_on_a_noisy_corpus(chosen, tmp_path):
    test = corpora.documents(1500, seed=1, noise=0.4)
    fixed = streamhier.train(NOISY, tmp_path / "model", features="words", tune=False)
    assert chosen.evaluate(test)["accuracy"] > fixed.evaluate(test)["accuracy"] + 0.03


def test_the_choice_of_features_goes_by_the_validation_documents(tmp_path):
    rows = long_texts(lambda class_, _: ("dog bites man", "man bites dog", "bites man dog")[class_], 990)
    trials = streamhier.train(rows[90:], tmp_path / "model", validation=rows[:90]).inspect()["tuning"]["trials"]
    assert {trial["held_out_documents"] for trial in trials} == {90}
    assert {"words", "words,pairs"} <= {trial["features"] for trial in trials}


def test_a_large_input_of_long_texts_is_chosen_for_by_a_sample(tmp_path):
    rows = long_texts(lambda class_, _: ("dog bites man", "man bites dog", "bites man dog")[class_], 2400)
    model = streamhier.train(rows, tmp_path / "model", C=3, sizes=Sizes(spare_features=0, feature_sample=30_000))
    assert model.inspect()["features"] == model._snapshot.spec.recipe.kept == "words,pairs"
    assert model.inspect()["tuning"]["trials"][0]["documents"] < 1000
    assert not model.update(rows)["changed"]


@pytest.mark.parametrize("verb", ["train", "audit", "refit"])
def test_one_class_of_many_documents_needs_no_choosing(tmp_path, verb):
    rows = corpora.documents(450, [["only"]])
    if verb == "audit":
        assert streamhier.audit(rows)["accuracy"] == 1
    else:
        model = streamhier.train(rows, tmp_path / "model")
        assert verb == "train" or model.update(refit=True)["changed"]
        assert corpora.best(model, ["anything"]) == [["only"]]


def test_an_untuned_model_is_tuned_by_a_refit_that_asks_for_it(tmp_path):
    model = streamhier.train(NOISY, tmp_path / "model", features="words", tune=False)
    assert model.update(refit=True)["C"] == 6
    assert model.update(refit=True, tune=True)["C"] < 2


def test_compare_gives_every_row_the_same_chosen_c():
    rows = streamhier.compare(NOISY[:700], corpora.documents(90, seed=3), method="flat", features="words")
    assert rows[0]["C"] == rows[1]["C"] != 6
