"""Weak labels teach, and do nothing else."""

import pytest

import streamhier
from tests import corpora
from tests.corpora import PATHS

TRUSTED = corpora.documents(450, noise=0.55)
MANY = corpora.documents(3000, seed=1, noise=0.55)
TEST = corpora.documents(1500, seed=2, noise=0.55)
HABITS = {tuple(PATHS[at]): PATHS[at + 1] for at in range(0, 18, 3)}


def with_habits(rows):
    return [
        row | {"path": HABITS.get(tuple(row["path"]), row["path"])} if at // 18 % 5 else row
        for at, row in enumerate(rows)
    ]


def train(folder, rows=TRUSTED, **options):
    return streamhier.train(rows, folder, features="words", **options)


def accuracy(model):
    return model.evaluate(TEST)["accuracy"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return accuracy(train(tmp_path_factory.mktemp("alone") / "model"))


def test_a_source_with_habits_is_mended_and_its_habits_are_told(tmp_path, alone):
    model = train(tmp_path / "model", weak={"sellers": with_habits(MANY)})
    (source,) = model.inspect()["sources"]
    assert (source["name"], source["use"], source["rows"]) == ("sellers", "mended", 3000)
    assert source["seems_right"] == pytest.approx(1 - 0.8 / 3, abs=0.08)
    assert source["habits"] and all(HABITS[tuple(one["path"])] == one["labelled"] for one in source["habits"])
    assert accuracy(model) > max(alone, accuracy(train(tmp_path / "pooled", TRUSTED + with_habits(MANY))) + 0.05)
    assert model.inspect()["documents"] == 450 and model.verify()


def test_each_source_is_judged_apart_and_only_trusted_rows_measure(tmp_path, alone):
    wrong = corpora.mislabelled(corpora.documents(2000, seed=3, noise=0.55), 1.0)
    model = train(tmp_path / "model", weak={"good": MANY, "useless": wrong})
    info = model.inspect()
    assert [(one["name"], one["use"]) for one in info["sources"]] == [("good", "pooled"), ("useless", "left out")]
    assert info["calibrated_on"] <= 450 and accuracy(model) > alone + 0.02
    assert abs(info["held_out"]["accuracy"] - accuracy(model)) < 0.07


def test_an_answer_that_is_no_class_is_counted_and_adds_none(tmp_path):
    answers = [None, "I cannot tell", ["a", "aa", "new"], "a > > aaa", "a"]
    weak = MANY[:100] + [{"text": f"unheard of {at}", "path": answer} for at, answer in enumerate(answers)]
    info = train(tmp_path / "model", weak=corpora.write_jsonl(tmp_path / "llm.jsonl", weak)).inspect()
    assert info["classes"] == 18
    assert [(one["name"], one["rows"], one["no_class"]) for one in info["sources"]] == [("llm.jsonl", 100, 5)]
    with pytest.raises(streamhier.InputError, match="none of its 2 labels is a class"):
        train(tmp_path / "other", weak=[("one text", "zebra"), ("another", "yak")])


@pytest.mark.parametrize("weak_first", [True, False])
def test_a_trusted_label_wins_whichever_came_first(tmp_path, weak_first):
    text, model = "quux frobnitz", train(tmp_path / "model", weak={"llm": MANY})
    steps = [{"weak": {"llm": [(text, PATHS[17])]}}, {"source": [(text, PATHS[0])]}]
    for step in steps if weak_first else reversed(steps):
        model.update(**step)
    assert corpora.best(model, [text]) == [PATHS[0]] and model.verify()
    assert model.inspect()["sources"][0]["learned"] == 3000


def test_a_text_is_not_accepted_on_a_weak_sources_word(tmp_path):
    weak = corpora.mislabelled(MANY, 0.3)
    model = train(tmp_path / "model", weak=weak)
    (source,) = model.inspect()["sources"]
    records = model.predict(corpora.texts(weak))
    assert source["use"] != "left out" and {one.get("source", "model") for one in records} == {"model"}
    assert max(one["score"] for one in records) <= source["seems_right"] + 0.001 < 0.85


def test_weak_labels_alone_are_learned_until_trusted_rows_can_judge_them(tmp_path, cli):
    corpora.write_table(tmp_path / "sellers.csv", with_habits(MANY))
    said = cli("train", "--weak", "sellers.csv", "--model", "model", "--features", "words").output
    model = streamhier.load(tmp_path / "model")
    info, before = model.inspect(diagnostics=True), accuracy(model)
    assert "not calibrated" in said and "--review" in said and before > 0.4
    assert (info["documents"], info["calibrated"], info["sources"][0]["use"]) == (0, False, "pooled")
    assert model.update(TRUSTED)["sources"][0]["use"] == "mended"
    assert accuracy(model) > before + 0.05 and model.inspect()["calibrated"]


def test_weak_rows_follow_removals_editions_pruning_and_exports(tmp_path):
    secret = {"id": "secret", "text": "quux frobnitz", "path": PATHS[5]}
    model = train(tmp_path / "model", weak=[*MANY, secret])
    assert corpora.best(model, [secret["text"]]) == [PATHS[5]]
    assert model.update(remove=["secret"])["removed"] == 1
    assert model.vectors([secret["text"]]).nnz == 0 and model.inspect()["sources"][0]["rows"] == 3000
    (tmp_path / "new.txt").write_text("".join(" > ".join(path) + "\n" for path in PATHS[1:]))
    (tmp_path / "map.csv").write_text("old,new\naaa,aab\n")
    model.update(taxonomy=tmp_path / "new.txt", mapping=tmp_path / "map.csv")
    model.prune("flat")
    model.export(tmp_path / "model.h5")
    for one in model, streamhier.load(tmp_path / "model.h5"):
        assert corpora.finds(one, PATHS[1:]) and corpora.best(one, [corpora.typical(PATHS[0])]) == [PATHS[1]]
    assert model.verify()


def test_unlabelled_rows_are_learned_only_if_they_help(tmp_path):
    few, texts = corpora.documents(108, noise=0.4), corpora.texts(corpora.documents(4000, seed=1, noise=0.4))
    helped, unhelped = (
        train(tmp_path / "a", few, unlabelled=texts),
        train(tmp_path / "b", few, unlabelled=["zebra", "yak"]),
    )
    assert [one.inspect()["sources"][0]["use"] for one in (helped, unhelped)] == ["answered", "left out"]
    assert accuracy(helped) > accuracy(unhelped) + 0.02


@pytest.mark.slow
def test_the_model_does_not_depend_on_the_workers(tmp_path):
    options = {"weak": with_habits(MANY[:900]), "unlabelled": corpora.texts(MANY[900:1500])}
    assert train(tmp_path / "a", workers=1, **options).id == train(tmp_path / "b", workers=4, **options).id
