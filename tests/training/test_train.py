import bz2
import gzip
import lzma
import random

import pytest

import streamhier
from streamhier import InputError, ModelError, OptionError
from tests.corpora import (
    PATHS,
    answers,
    best,
    contents,
    documents,
    finds,
    texts,
    tree,
    typical,
    write_jsonl,
    write_table,
)

FEW = documents(36)
SHAPES = {
    "one class": [["only"]],
    "one class at the end of a chain": [["a", "b", "c"]],
    "one level": tree(4),
    "uneven depth": [["a"], ["b", "c"], ["b", "d", "e"], ["b", "d", "f", "g"]],
    "documents on inner nodes": [["a"], ["a", "b"], ["a", "b", "c"], ["a", "d"], ["e"]],
    "chains": [["a", "b", "c", "d"], ["a", "b", "c", "e", "f"], ["a", "g", "h"]],
    "repeated names": [["a", "a", "a"], ["a", "a", "b"], ["a", "b"], ["b", "a"], ["b", "b"]],
    "names that need care": [["a/b", "é"], ["a/b", "e"], ["x > y", '"'], ["日本", "."], ["日本", ".."]],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_class_of_any_shape_of_taxonomy_can_be_the_answer(tmp_path, shape):
    paths = SHAPES[shape]
    model = streamhier.train(documents(7 * len(paths), paths), tmp_path / "model", features="words")
    assert finds(model, paths)
    record = model.predict([typical(paths[0])], top_k=50)[0]
    assert sorted(one["path"] for one in [record, *record["alternatives"]]) == sorted(paths)
    assert len(record["level_scores"]) == len(paths[0])
    assert model.inspect()["classes"] == len(paths)
    assert model.evaluate([(typical(path), path) for path in paths], beam=1)["accuracy"] == 1
    assert model.verify()["versions"] == [1]


def test_a_single_document_makes_a_model_that_can_grow(tmp_path):
    model = streamhier.train(FEW[:1], tmp_path / "model")
    assert best(model, ["anything"]) == [PATHS[0]]
    assert model.explain(FEW[0]["text"]) == []
    model.update(FEW[1:])
    assert finds(model, PATHS)


def test_a_label_with_a_nul_is_never_split(tmp_path):
    try:
        model = streamhier.train([("one", "x\0y"), ("two", "z")], tmp_path / "model")
    except InputError as error:
        assert ":1: " in str(error)
    else:
        assert best(model, ["one"]) == [["x\0y"]]


def test_a_hundred_levels(tmp_path):
    spine = [f"level {depth}" for depth in range(100)]
    paths = [spine, *([*spine[:depth], "side"] for depth in range(100))]
    rows = [(f"token{number} sign{number}", path) for number, path in enumerate(paths)]
    model = streamhier.train(rows, tmp_path / "model", features="words")
    model.update([("deepest of all", [*spine[:99], "late"])])
    assert best(model, [rows[0][0], rows[50][0], "deepest of all"]) == [spine, paths[50], [*spine[:99], "late"]]
    assert len(model.evaluate(rows)["accuracy_by_level"]) == model.inspect()["depth"] == 100


def test_a_document_of_ten_megabytes_is_learned_and_labelled(tmp_path):
    long = " ".join(f"long{number % 200_000}" for number in range(1_050_000))
    assert len(long) > 10 << 20
    data = write_jsonl(tmp_path / "data.jsonl", [*FEW, {"id": "long", "text": long, "path": ["long"]}])
    model = streamhier.train(data, tmp_path / "model", features="words", memory="384MB")
    assert best(model, data) == [row["path"] for row in FEW] + [["long"]]


@pytest.mark.parametrize("options", [{"solver": "adagrad"}, {"learner": "logistic"}, {"learner": "bayes"}], ids=str)
def test_each_learner_trains_and_updates(tmp_path, options):
    model = streamhier.train(documents(36, PATHS[:6]), tmp_path / "model", features="words", **options)
    model.update(documents(90, seed=1))
    model.update(documents(4, seed=2))
    assert finds(model, PATHS)
    assert options.items() <= model.inspect().items()


def _shuffled(rows):
    return random.Random(1).sample(rows, len(rows))


def _compressed(folder, rows):
    """Three files, each compressed in its own way, named by a glob."""
    for part, (suffix, module) in enumerate({"gz": gzip, "bz2": bz2, "xz": lzma}.items()):
        data = write_jsonl(folder / "plain", rows[part::3]).read_bytes()
        (folder / f"part{part}.jsonl.{suffix}").write_bytes(module.compress(data))
    return str(folder / "part*")


def _a_column_a_level(folder, rows):
    levels = [{"text": row["text"]} | dict(zip("xyz", row["path"], strict=True)) for row in rows]
    return write_table(folder / "levels.csv", levels)


VARIANTS = {
    "one worker, least memory, a generator": (lambda _, rows: iter(rows), {"workers": 1, "memory": "384MB"}),
    "three workers, shuffled, CSV": (lambda at, rows: write_table(at / "a.csv", _shuffled(rows)), {"workers": 3}),
    "compressed files": (_compressed, {}),
    "a column a level, no ids": (_a_column_a_level, {"label": ["x", "y", "z"]}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_model_does_not_depend_on(tmp_path, stock, stock_documents, variant):
    write, options = VARIANTS[variant]
    model = streamhier.train(write(tmp_path, stock_documents), tmp_path / "model", features="words", **options)
    assert answers(model) == answers(stock)


def test_the_held_out_estimate_is_honest_and_the_held_out_documents_are_then_learned(stock, stock_documents):
    fresh = stock.evaluate(documents(3000, seed=1, noise=0.3))["accuracy"]
    assert stock.inspect()["held_out"]["accuracy"] == pytest.approx(fresh, abs=0.04)
    assert stock.evaluate(stock_documents)["accuracy"] > fresh + 0.04
    assert stock.inspect()["documents"] == len(stock_documents)


def test_copies_of_a_text_are_held_out_together(tmp_path):
    chance = random.Random(0)
    rows = [(text, chance.choice("abcd")) for text in texts(documents(200))]
    assert streamhier.train(rows * 4, tmp_path / "model", features="words").inspect()["held_out"]["accuracy"] < 0.45


def test_validation_documents_are_measured_and_never_learned(tmp_path):
    validation = documents(150, [*PATHS, ["never"]], seed=1)
    model = streamhier.train(FEW, tmp_path / "model", validation=validation, features="words")
    info = model.inspect()
    assert (info["documents"], info["classes"], info["calibrated_on"]) == (len(FEW), len(PATHS), 150)
    assert info["held_out"]["accuracy"] == pytest.approx(model.evaluate(validation)["accuracy"])


def test_inspect_gives_each_nodes_documents(stock):
    rows = stock.inspect(depth=None)["tree"]
    assert [row["path"] for row in rows if row["own_documents"]] == PATHS
    assert {(len(row["path"]), row["documents"], row["children"]) for row in rows} == {
        (1, 600, 3),
        (2, 200, 2),
        (3, 100, 0),
    }
    assert [row["path"] for row in stock.inspect(depth=1)["tree"]] == tree(3)


def test_a_model_is_replaced_only_by_force_and_can_be_brought_back(model):
    before, old = contents(model.path), answers(model)
    with pytest.raises(ModelError, match="force=True"):
        streamhier.train(FEW, model.path)
    assert contents(model.path) == before
    new = streamhier.train(documents(8, tree(2)), model.path, force=True)
    assert (new.version, new.inspect()["classes"]) == (2, 2)
    assert (new.rollback(), answers(new)) == (1, old)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "segments/mine.h5", "work/a/b.json", "versions/1.json"])
def test_a_folder_that_is_not_a_model_is_never_touched(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = sorted(tmp_path.rglob("*"))
    for folder in (tmp_path, tmp_path / name):
        with pytest.raises(ModelError, match=r"not a model|not a folder"):
            streamhier.train(FEW, folder, force=True)
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == (before, {name: b"{}"})


def test_a_users_own_file_in_a_model_folder_outlives_a_forced_training(model):
    for name in ("NOTES.md", "segments/mine.h5"):
        (model.path / name).write_text("mine")
    streamhier.train(FEW, model.path, force=True)
    assert (model.path / "NOTES.md").read_text() == (model.path / "segments/mine.h5").read_text() == "mine"


def test_a_training_that_fails_leaves_the_old_model_or_no_trace(tmp_path, model):
    before, bad = contents(model.path), [*FEW, {"text": "no label"}]
    (tmp_path / "empty").mkdir()
    for folder in (model.path, tmp_path / "new", tmp_path / "empty"):
        with pytest.raises(InputError, match="no label"):
            streamhier.train(bad, folder, force=True)
    assert contents(model.path) == before
    assert not (tmp_path / "new").exists()
    assert not any((tmp_path / "empty").iterdir())


def test_an_error_in_the_users_generator_comes_through_as_it_is(tmp_path):
    def failing():
        yield from FEW
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        streamhier.train(failing(), tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "no option epoch"),
        ({"memory": "100MB"}, "384MB"),
        ({"memory": "plenty"}, "512MB"),
        ({"features": "letters"}, "chars:N"),
        ({"features": 4}, "chars:N"),
        ({"learner": "logistic", "solver": "sdca"}, "leave it out"),
        ({"C": 0}, "C=0"),
        ({"workers": 0}, "workers=0"),
        ({"prune": "everything"}, "margin"),
        ({"prune": True}, "margin"),
        ({"ignore_feature": 0}, "for vectors"),
        ({"scheduler": 8786}, "scheduler=8786"),
    ],
    ids=str,
)
def test_an_option_that_cannot_work_is_refused_with_the_remedy(tmp_path, options, message):
    with pytest.raises(OptionError, match=message):
        streamhier.train(FEW, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_no_documents_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="no documents"):
        streamhier.train([], tmp_path / "model")


@pytest.mark.parametrize("count", [1, 60])
def test_documents_with_no_features_at_all_give_the_commonest_class(tmp_path, caplog, count):
    model = streamhier.train([("", "common")] * 2 * count + [("", "rare")] * count, tmp_path / "model")
    assert f"No features in {3 * count} documents" in caplog.text
    record = model.predict(["anything"])[0]
    assert (record["path"], record["no_evidence"]) == (["common"], True)


def test_a_run_with_other_options_or_data_does_not_resume(tmp_path, stock, stock_documents, interrupt):
    for rows, options in [(stock_documents, {"C": 0.1}), (stock_documents[1:], {})]:
        interrupt(2)
        with pytest.raises(KeyboardInterrupt):
            streamhier.train(rows, tmp_path / "model", features="words", **options)
    with pytest.raises(ModelError, match="has not finished"):
        streamhier.load(tmp_path / "model")
    interrupt(None)
    model = streamhier.train(stock_documents, tmp_path / "model", features="words")
    assert answers(model) == answers(stock)
    assert len(list(model.path.glob("segments/*"))) == model.verify()["files"]


@pytest.mark.parametrize("taxonomy", [None, PATHS], ids=["from labels", "given"])
@pytest.mark.parametrize(("node", "cause"), [(10 << 20, "a taxonomy of 31 nodes"), (600, "its largest node")])
def test_a_budget_that_is_too_small_is_refused_once_with_one_that_works(tmp_path, monkeypatch, taxonomy, node, cause):
    monkeypatch.setattr("streamhier.core.runtime.workers.NODE_BYTES", node)
    monkeypatch.setattr("streamhier.classifier.learning.memory.WORKING_BYTES", 300 << 20)
    with pytest.raises(OptionError, match=rf"{cause}; the least that works is memory=.\d+MB") as refusal:
        streamhier.train(documents(36), tmp_path / "model", taxonomy=taxonomy, memory="384MB")
    named = str(refusal.value).split('"')[-2]
    assert streamhier.train(documents(36), tmp_path / "model", taxonomy=taxonomy, memory=named).version == 1
