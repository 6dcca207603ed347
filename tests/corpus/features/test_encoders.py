"""Sentence encoders and users' own vectors, through every verb."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamhier
from streamhier import InputError, ModelError, OptionError
from tests import corpora
from tests.corpora import PATHS, PROBES, answers, best, documents, typical

word_vectors = pytest.importorskip("tools.word_vectors")
pytest.importorskip("onnxruntime")

ROWS = documents(900, noise=0.2)
WORDS = sorted({word for path in PATHS for word in typical(path).split()})
SYNONYMS = {f"w{at}": word for at, word in enumerate(WORDS)}  # No document has them.
REAL = "Xenova/all-MiniLM-L6-v2"


@pytest.mark.parametrize(("given", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "true"}, "true")])
def test_telemetry_is_off_before_onnx_runtime_is_imported(tmp_path, given, seen):
    (tmp_path / "onnxruntime.py").write_text("import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'))")
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"} | given
    command = [sys.executable, "-c", "import streamhier.corpus.features.encoders.onnx_models"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() == seen


def reworded(text):
    return " ".join(f"w{WORDS.index(word)}" for word in text.split())


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return word_vectors.write(tmp_path_factory.mktemp("encoder") / "words", [*corpora.texts(ROWS), *WORDS], SYNONYMS)


@pytest.fixture(scope="module")
def encoded(encoder, tmp_path_factory):
    return streamhier.train(ROWS, tmp_path_factory.mktemp("encoded") / "model", encoder=encoder, tune=False)


def knows_synonyms(model, paths=PATHS):
    return best(model, [reworded(typical(path)) for path in paths]) == paths


def test_it_knows_words_that_no_document_taught_it(encoded, stock):
    assert knows_synonyms(encoded)
    assert not knows_synonyms(stock)


def test_an_answer_does_not_depend_on_its_batch(encoded):
    assert answers(encoded, PROBES[:20]) == [
        answers(encoded, [text])[0] | {"id": str(at)} for at, text in enumerate(PROBES[:20], 1)
    ]


def test_every_verb_keeps_the_encoder(encoded, encoder, tmp_path):
    model = streamhier.load(shutil.copytree(encoded.path, tmp_path / "model"))
    model.update(documents(40, seed=3), remove=[ROWS[0]["id"]])
    model.prune("levels:1")
    model.update(refit=True)
    model.export(tmp_path / "model.h5")
    exported = pickle.loads(pickle.dumps(streamhier.load(tmp_path / "model.h5", encoder=encoder)))
    assert knows_synonyms(exported)
    assert corpora.finds(exported, PATHS)
    assert model.evaluate(documents(300, seed=4, noise=0.2), precision=0.9)["precision"] > 0.85


def test_explanations_show_the_embeddings_share(encoded):
    for step in encoded.explain(f"{reworded(typical(PATHS[0]))} {WORDS[0]}"):
        words = sum(word["weight"] for word in step["words"]) + step["other_words"]
        assert step["bias"] + words + step["embedding"] == pytest.approx(step["margin"], abs=1e-4)
        assert step["embedding"] > 0


def test_another_encoder_is_refused_and_a_moved_one_can_be_named(encoder, tmp_path):
    own = shutil.copytree(encoder, tmp_path / "own")
    before = answers(streamhier.train(ROWS[:90], tmp_path / "model", encoder=own))
    moved, other = own.rename(tmp_path / "moved"), word_vectors.write(tmp_path / "other", WORDS, seed=1)
    with pytest.raises(OptionError, match="no such folder"):
        streamhier.load(tmp_path / "model").predict(PROBES)
    with pytest.raises(ModelError, match="differs from the one that the model was trained with"):
        streamhier.load(tmp_path / "model", encoder=other).predict(PROBES)
    assert answers(streamhier.load(tmp_path / "model", encoder=moved)) == before


def letters(texts):
    return np.array([[text.count(letter) for letter in corpora.LETTERS] for text in texts], float)


def test_each_text_is_encoded_once_even_if_the_training_is_interrupted(tmp_path, interrupt):
    seen = []

    def counting(texts):
        seen.extend(texts)
        return letters(texts)

    file = corpora.write_jsonl(tmp_path / "train.jsonl", ROWS)
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        streamhier.train(file, tmp_path / "model", encoder=counting, tune=False)
    interrupt(None)
    streamhier.train(file, tmp_path / "model", encoder=counting, tune=False).update(refit=True)
    assert sorted(text for text in seen if text.islower()) == sorted(corpora.texts(ROWS))
    with pytest.raises(ModelError, match="pass that again"):
        streamhier.load(tmp_path / "model").predict(PROBES)
    with pytest.raises(ModelError, match="differs"):
        streamhier.load(tmp_path / "model", encoder=lambda texts: letters(texts)[:, ::-1]).predict(PROBES)


def test_the_classifier_takes_an_encoder(encoder):
    classifier = streamhier.HierarchicalClassifier(encoder=str(encoder), tune=False)
    classifier.fit(corpora.texts(ROWS), [" > ".join(row["path"]) for row in ROWS])
    assert pickle.loads(pickle.dumps(classifier)).predict([reworded(typical(PATHS[4]))]).tolist() == [
        " > ".join(PATHS[4])
    ]


def with_vectors(count, seed):
    chance, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(len(PATHS), 12))
    rows = documents(count, seed=seed, noise=0.9)
    return [row | {"v": (centres[PATHS.index(row["path"])] + 0.3 * chance.normal(size=12)).tolist()} for row in rows]


@pytest.mark.parametrize("text", [True, False])
def test_vectors_give_one_model_from_every_kind_of_source(tmp_path, text):
    rows = [{name: cell for name, cell in row.items() if text or name != "text"} for row in with_vectors(360, 1)]
    frame, test = pd.DataFrame(rows), with_vectors(180, 2)
    frame.to_parquet(tmp_path / "train.parquet")
    test = [{name: row[name] for name in rows[0]} for row in test]
    sources = [rows, frame, corpora.write_jsonl(tmp_path / "train.jsonl", rows), tmp_path / "train.parquet"]
    models = [streamhier.train(source, tmp_path / str(at), vector="v") for at, source in enumerate(sources)]
    assert models[0].evaluate(test)["accuracy"] > 0.9
    assert all(answers(model, test) == answers(models[0], test) for model in models[1:])


def test_arrays_are_vectors(tmp_path):
    rows = with_vectors(360, 1)
    matrix = np.array([row["v"] for row in rows])
    model = streamhier.train(zip(matrix, (row["path"] for row in rows), strict=True), tmp_path / "model")
    assert best(model, matrix[:18]) == PATHS


@pytest.mark.parametrize(("vector", "cause"), [([0.5] * 11, "11 numbers"), ([float("nan")] * 12, "NaN|finite")])
def test_a_wrong_length_or_a_nan_is_a_bad_row(tmp_path, vector, cause):
    rows = with_vectors(36, 1)
    rows[20]["v"] = vector
    with pytest.raises(InputError, match=f":21: .*({cause})"):
        streamhier.train(rows, tmp_path / "model", vector="v")
    model = streamhier.train(rows, tmp_path / "model", vector="v", on_error="skip", rejects=tmp_path / "bad.jsonl")
    assert model.inspect()["documents"] == 35


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)


def test_without_an_encoder_none_of_its_libraries_is_imported(stock):
    code = f"import sys, streamhier; streamhier.load({str(stock.path)!r}).predict(['a']); print(*sys.modules)"
    modules = set(python(code).stdout.split())
    assert "streamhier.model.labelling.run" in modules and not modules & {
        "onnxruntime",
        "tokenizers",
        "huggingface_hub",
    }


@pytest.mark.parametrize(
    ("setup", "message"),
    [("sys.modules['huggingface_hub'] = None", "streamhier[embeddings]"), ("pass", "check the name and the network")],
)
def test_a_missing_extra_or_network_gets_a_clear_message(tmp_path, setup, message):
    train = f"streamhier.train([('a', 'b')], {str(tmp_path / 'model')!r}, encoder={REAL!r})"
    done = python(f"import sys, streamhier; {setup}; {train}", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "hub"))
    assert message in done.stderr.splitlines()[-1]
