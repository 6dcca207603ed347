import os
import pickle
import re
import shutil

import numpy as np
import pytest

import streamhier
from streamhier import ModelError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.records import hash_ids
from tests.corpora import PROBES, answers, best, contents, documents, texts, tree
from tests.systems import WINDOWS


@pytest.fixture
def exported(stock, tmp_path):
    stock.export(tmp_path / "model.h5")
    return streamhier.load(tmp_path / "model.h5")


def test_an_export_stands_alone_and_answers_as_its_model_does(model, tmp_path):
    model.update(documents(20, [["new", "class"]], seed=1))
    model.export(tmp_path / "model.h5")
    test = documents(100, seed=2, noise=0.3)

    def behaviour(one):
        tree = one.inspect(depth=None)["tree"]
        figures = one.evaluate(test) | {"learned_documents": None, "unlearned_accuracy": None}
        return one.predict(PROBES, top_k=3, precision=0.9), one.explain(PROBES[0]), figures, tree

    expected = behaviour(model)
    (tmp_path / "alone").mkdir()
    shutil.rmtree(model.path, ignore_errors=WINDOWS)  # It keeps the files of a loaded model.
    exported = streamhier.load((tmp_path / "model.h5").rename(tmp_path / "alone" / "model.h5"))
    assert behaviour(exported) == expected
    assert (exported.version, exported.inspect()["exported"], exported.verify()["files"]) == (2, True, 1)
    assert answers(pickle.loads(pickle.dumps(exported))) == answers(exported)
    assert os.listdir(tmp_path / "alone") == ["model.h5"]


def test_it_holds_no_documents_or_ids_where_the_folder_does(stock, exported, stock_documents):
    ids = [row["id"] for row in stock_documents[:50]]
    marks = [mark.tobytes() for mark in hash_ids(*Strings.of(ids), Strings.of([""]).data)]
    folder, file = b"".join(contents(stock.path).values()), exported.path.read_bytes()
    assert all(mark in folder and mark not in file for mark in marks)
    assert len(file) < len(folder) / 2


def test_its_weights_are_packed(stock, exported):
    assert exported.inspect()["weight_bytes"] < 0.8 * stock.inspect()["weight_bytes"]


def test_it_is_for_prediction_only(exported, tmp_path):
    before = contents(tmp_path)
    for change in (lambda: exported.update(documents(3)), exported.prune, exported.rollback):
        with pytest.raises(ModelError, match="prediction only"):
            change()
    assert contents(tmp_path) == before


def test_it_can_be_exported_again_but_not_over_itself(exported, tmp_path):
    exported.export(tmp_path / "again.h5")
    assert answers(streamhier.load(tmp_path / "again.h5")) == answers(exported)
    with pytest.raises(OptionError, match="would be lost"):
        exported.export(exported.path)


@pytest.mark.parametrize("name", ["data.jsonl", "model/inside.h5", "missing/model.h5"])
def test_a_name_that_cannot_be_right_is_refused(model, tmp_path, name):
    with pytest.raises(OptionError, match="output"):
        model.export(tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_vocabulary_of_over_a_million_is_stored_as_a_table_and_survives_an_update(tmp_path):
    rare = [" ".join(f"w{word}" for word in range(at * 700, (at + 1) * 700)) for at in range(2000)]
    rows = [{"text": f"{words} kind{at % 2}", "path": [f"class {at % 2}"]} for at, words in enumerate(rare)]
    model = streamhier.train(rows[:1000], tmp_path / "model", features="words", tune=False)
    assert "idf" not in model._snapshot.spec.vocabulary.segment
    listed = model._snapshot.spec.vocabulary.weighting.idf
    model.update(rows[1000:], defer=True)
    vocabulary = streamhier.load(tmp_path / "model")._snapshot.spec.vocabulary
    assert "idf" in vocabulary.segment
    assert (vocabulary.weighting.idf == listed)[listed > 0].all()
    assert 1_150_000 < model.inspect()["vocabulary"] < 1_400_000
    assert best(model, ["kind0", "kind1"]) == [["class 0"], ["class 1"]]


def test_the_words_of_one_document_are_left_out_even_in_a_class_of_its_own(tmp_path):
    secret, paths = "zqxj owes vkwp nine pounds", tree(2)
    model = streamhier.train([*documents(2000, paths), {"text": secret, "path": ["alone"]}], tmp_path / "model")
    model.export(tmp_path / "model.h5")
    exported = streamhier.load(tmp_path / "model.h5")
    own = np.setdiff1d(model.vectors([secret]).indices, model.vectors(documents(2000, paths)).indices)
    assert model.weights()["weights"][:, own].nnz and not exported.weights()["weights"][:, own].nnz
    assert not exported.vectors([secret])[:, own].nnz
    probes = texts(documents(300, paths, seed=1))
    assert best(exported, probes) == best(model, probes)


def test_it_says_what_that_costs_and_keeps_them_if_asked(cli, tmp_path):
    """Each name comes twice, so a held-out one is known by a single document."""
    rows = [(f"name{number // 2} visit{number % 2} own{number}", "ab"[number // 2 % 2]) for number in range(1200)]
    streamhier.train([*rows, ("loner", "a")], tmp_path / "model", features="words", taxonomy=["a", "b"])
    said = cli("export", "--model", "model", "--output", "less.h5").stderr
    before, after = map(float, re.search(r"accuracy from ([\d.]+)% to ([\d.]+)%; --keep-rare", said).groups())
    assert before > after + 20
    cli("export", "--model", "model", "--output", "all.h5", "--keep-rare")
    assert [streamhier.load(name).vectors(["loner"]).nnz for name in ("less.h5", "all.h5")] == [0, 1]


def test_the_name_of_a_class_goes_with_its_only_document(model):
    model.update([{"id": "one", "text": "zqxj vkwp", "path": ["a", "Rare Condition"]}])
    assert b"Rare Condition" in b"".join(contents(model.path).values())
    model.update(remove=["one"], erase=True)
    assert b"Rare Condition" not in b"".join(contents(model.path).values())
    assert model.update([("back again", "a > Rare Condition")])["new_classes"] == [["a", "Rare Condition"]]
    assert model.verify()
