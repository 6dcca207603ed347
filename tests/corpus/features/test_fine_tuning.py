"""Encoders with PyTorch weights, and tuning them."""

import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import streamhier
from streamhier import InputError, OptionError
from streamhier.corpus.features.encoders.encoder import Encoder
from streamhier.corpus.features.encoders.head import Head
from tests import corpora
from tests.corpora import PROBES, answers, best, documents

pytestmark = pytest.mark.skipif(not find_spec("sentence_transformers"), reason="It needs the torch extra")
word_vectors = pytest.importorskip("tools.word_vectors")

ROWS, TEST = documents(1500, noise=0.3), documents(600, seed=5, noise=0.3)
# A model that was never trained needs far larger steps than a real one. The words are left out so that it matters.
SETUP = "import streamhier.classifier.learning.transformer as module; module._RATE = 0.01; module._SAVING_SECONDS = 0"
OPTIONS = {"fine_tune": True, "features": "none", "workers": 1}


@pytest.fixture(scope="module")
def library():
    """It takes long to import, so that is left to the one process that runs these tests."""
    return pytest.importorskip("sentence_transformers")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return word_vectors.write_transformer(tmp_path_factory.mktemp("encoder") / "tiny", corpora.texts(ROWS))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return corpora.write_jsonl(tmp_path_factory.mktemp("documents") / "train.jsonl", ROWS)


@pytest.fixture(scope="module")
def large_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamhier.classifier.learning.transformer._RATE", 0.01)
        yield


@pytest.fixture(scope="module")
def tuned(encoder, file, large_steps, tmp_path_factory):
    return streamhier.train(file, tmp_path_factory.mktemp("tuned") / "model", encoder=encoder, **OPTIONS)


def test_the_vectors_are_the_librarys_own_with_its_prompt_and_modules(library, tmp_path):
    texts = [*corpora.texts(ROWS)[:40], " ".join(corpora.texts(ROWS))]
    folder = word_vectors.write_transformer(tmp_path / "tiny", texts, dense=True, prompt=f"{texts[0]} ")
    expected = library.SentenceTransformer(str(folder)).encode(texts)
    assert Encoder.named(folder).encode(texts) == pytest.approx(expected, abs=1e-5) and expected.shape[1] == 24


def test_an_encoders_own_code_is_never_run(library, encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "own")
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pooling: pass")
    modules = (folder / "modules.json").read_text()
    (folder / "modules.json").write_text(
        modules.replace(library.sentence_transformer.modules.Pooling.__module__, "mine")
    )
    with pytest.raises(OptionError, match="not a sentence encoder"):
        Encoder.named(folder)
    assert not (tmp_path / "ran").exists()


def test_tuning_beats_the_frozen_encoder_and_stays_calibrated(tuned, encoder, file, tmp_path):
    frozen = streamhier.train(file, tmp_path / "model", encoder=encoder, features="none")
    figures = tuned.evaluate(TEST)
    assert figures["accuracy"] > frozen.evaluate(TEST)["accuracy"] + 0.03 and figures["calibration_error"] < 0.08
    assert tuned.inspect()["embedding"]["fine_tuned"] and tuned.verify()


@pytest.mark.slow
def test_a_tuning_that_does_not_help_is_not_kept(encoder, file, tmp_path, monkeypatch):
    monkeypatch.setattr("streamhier.classifier.learning.transformer._RATE", 10.0)
    model = streamhier.train(file, tmp_path / "model", encoder=encoder, **OPTIONS)
    frozen = streamhier.train(file, tmp_path / "frozen", encoder=encoder, features="none", workers=1)
    assert not model.inspect()["embedding"]["fine_tuned"] and answers(model) == answers(frozen)


def test_an_export_needs_neither_pytorch_nor_the_first_encoder(tuned, encoder, tmp_path):
    tuned.export(tmp_path / "model.h5")
    assert os.fsencode(encoder.parent) not in (stored := (tmp_path / "model.h5").read_bytes())
    assert b"site-packages" not in stored
    code = "import sys; sys.modules['torch'] = None; import streamhier; "
    code += f"print([one['path'] for one in streamhier.load(sys.argv[1]).predict({PROBES[:30]!r})])"
    moved = encoder.rename(encoder.with_name("away"))
    try:
        printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.h5"], text=True)
    finally:
        moved.rename(encoder)
    assert printed.strip() == str(best(tuned, PROBES[:30]))


@pytest.mark.slow
def test_updates_keep_the_weights_and_one_flag_tunes_again(tuned, file, large_steps, tmp_path):
    model = streamhier.load(shutil.copytree(tuned.path, tmp_path / "model"))
    text = " ".join(corpora.typical(path).split()[-1] for path in corpora.PATHS[::5])
    later = [{"id": f"new {at}", "text": f"{text} {text.split()[0] * (at % 2)}", "path": ["new"]} for at in range(30)]
    model.update(later)
    assert best(model, [text]) == [["new"]] and model.inspect()["embedding"] == tuned.inspect()["embedding"]
    with pytest.raises(InputError, match="lack the texts of 30 documents"):
        model.update(fine_tune=True, originals=[file])
    model.update(fine_tune=True, originals=[file, corpora.write_jsonl(tmp_path / "later.jsonl", later)])
    assert (
        best(model, [text]) == [["new"]] and model.evaluate(TEST)["accuracy"] > tuned.evaluate(TEST)["accuracy"] - 0.03
    )


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL")
@pytest.mark.slow
def test_a_killed_tuning_goes_on_from_where_it_was(tuned, encoder, file, tmp_path, monkeypatch):
    from streamhier.classifier.learning.transformer import Tuner

    kill = "save = module.Tuner._save; "
    kill += "module.Tuner._save = lambda *given: (save(*given), given[2] == 70 and os.kill(os.getpid(), 9))"
    train = f"streamhier.train({str(file)!r}, {str(tmp_path / 'model')!r}, encoder={str(encoder)!r}, **{OPTIONS!r})"
    assert (
        subprocess.run([sys.executable, "-c", f"import os, streamhier; {SETUP}; {kill}; {train}"]).returncode
        == -signal.SIGKILL
    )
    steps, add = [], Tuner._add_gradient
    monkeypatch.setattr(Tuner, "_add_gradient", lambda *given: steps.append(add(*given)))
    model = streamhier.train(file, tmp_path / "model", encoder=encoder, **OPTIONS)
    assert 0 < len(steps) < 70 and answers(model) == answers(tuned)


def test_a_class_that_came_later_neither_gains_nor_loses_by_the_head():
    head = Head.of(np.array([3, 7]), np.eye(2))
    cosines = head.cosines(np.array([[0.6, 0.8]], np.float32), np.array([[9, 7, 3]]))
    assert cosines[0] == pytest.approx([0.8, 0.8, 0.6])


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [(20, {}, "needs at least"), (200, {"memory": "400MB"}, "least"), (200, {"encoder": None}, "encoder")],
)
def test_what_cannot_be_tuned_is_refused(count, options, message, encoder, tmp_path):
    with pytest.raises((InputError, OptionError), match=message):
        streamhier.train(ROWS[:count], tmp_path / "model", **{"encoder": encoder, "fine_tune": True} | options)


def in_half_precision(library, encoder, folder):
    library.SentenceTransformer(str(encoder)).half().save(str(folder), create_model_card=False)


def static(library, encoder, folder):
    from tokenizers import Tokenizer

    words = library.sentence_transformer.modules.StaticEmbedding(
        Tokenizer.from_file(str(encoder / "tokenizer.json")), embedding_dim=32
    )
    library.SentenceTransformer(modules=[words]).save(str(folder), create_model_card=False)


@pytest.mark.parametrize("write", [in_half_precision, static])
@pytest.mark.slow
def test_other_kinds_of_encoder_can_be_tuned(write, library, encoder, large_steps, tmp_path):
    write(library, encoder, tmp_path / "other")
    model = streamhier.train(ROWS[:600], tmp_path / "model", encoder=tmp_path / "other", **OPTIONS)
    tuning = model.inspect()["history"][-1]["fine_tuning"]
    assert tuning["accuracy_after"] > max(0.3, tuning["accuracy_before"] - 0.1)


def test_a_device_that_is_reported_and_fails_gives_way_to_the_processor(encoder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("streamhier.corpus.features.encoders.torch_models.get_device_name", lambda: "xpu")
    folder = shutil.copytree(encoder, tmp_path / "copy")
    for device in "cpu", None:
        assert "does not work" not in caplog.text
        model = streamhier.train(ROWS[:18], tmp_path / "model", encoder=folder, device=device, force=True)
    assert "runs on the processor" in caplog.text and model.evaluate(ROWS[:18])["accuracy"] == 1
    with pytest.raises(OptionError, match='device="xpu" does not work'):
        model.predict(["a text"], device="xpu")
