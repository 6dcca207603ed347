"""What an ONNX encoder's files say is followed, or refused; and the hub is used with care."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import streamhier
from streamhier import ModelError, OptionError
from streamhier.corpus.features.encoders.encoder import Encoder
from tests import corpora
from tests.systems import posix_only

word_vectors = pytest.importorskip("tools.word_vectors")
onnx = pytest.importorskip("onnx")
WORDS = ["query", ":", "oak", "elm", "ash", "fir"]


@pytest.fixture
def folder(tmp_path):
    return word_vectors.write(tmp_path / "words", WORDS)


def with_settings(folder, files):
    changed = shutil.copytree(folder, folder.with_name("changed"))
    (changed / "1_Pooling").mkdir()
    for name, settings in files.items():
        (changed / name).write_text(json.dumps(settings))
    return changed


MEAN = {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}


@pytest.mark.parametrize(
    ("files", "read"),
    [
        ({"1_Pooling/config.json": {"pooling_mode_cls_token": True}}, "oak"),
        ({"sentence_bert_config.json": {"max_seq_length": 3}}, "oak elm ash"),
        ({"config.json": {"model_type": "roberta", "max_position_embeddings": 4}}, "oak elm"),
        ({"config_sentence_transformers.json": {"prompts": {"q": "fir "}, "default_prompt_name": "q"}}, "fir {}"),
        (MEAN | {"config.json": {"_name_or_path": "intfloat/e5-small-v2"}}, "query : {}"),
    ],
)
def test_its_own_pooling_length_and_prompt_hold(files, read, folder):
    text = "oak elm ash fir"
    found = Encoder.named(with_settings(folder, files)).encode([text])
    assert found == pytest.approx(Encoder.named(folder).encode([read.format(text)]))


def test_a_conversion_of_the_recommended_encoder_reads_as_far_as_its_original(folder):
    changed = with_settings(folder, {"config.json": {"_name_or_path": "sentence-transformers/all-MiniLM-L6-v2"}})
    assert Encoder.named(changed).encode.settings.tokens == 256


def test_a_dense_module_and_a_classifier_are_refused(folder):
    with pytest.raises(OptionError, match="lack its Dense module"):
        Encoder.named(with_settings(folder, {"modules.json": [{"type": "sentence_transformers.models.Dense"}]}))
    graph = onnx.load(folder / "model.onnx")
    graph.graph.output[0].name = graph.graph.node[0].output[0] = "logits"
    onnx.save(graph, folder / "model.onnx")
    with pytest.raises(OptionError, match="a classifier's scores"):
        Encoder.named(folder)


@posix_only
def test_weights_in_a_file_that_the_graph_names_are_in_the_checksum(folder):
    graph = onnx.load(folder / "model.onnx")
    onnx.save(graph, folder / "model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    record = Encoder.named(folder).record
    (folder / "config.json").write_text("{}")  # A file that comes later is not one of its own.
    assert "w.data" in record.files and Encoder.recorded(record, None).encode(["oak"]).any()
    (folder / "w.data").write_bytes((folder / "w.data").read_bytes()[::-1])
    with pytest.raises(ModelError, match="differs"):
        Encoder.recorded(record, None)


def test_a_long_limit_is_capped_to_fit_the_memory_and_recorded(folder, tmp_path):
    changed = with_settings(folder, {"sentence_bert_config.json": {"max_seq_length": 8192}})
    for memory, tokens in ("512MB", 512), ("2GB", 2048):
        streamhier.train([("oak", "a"), ("elm", "b")], tmp_path / memory, encoder=changed, memory=memory)
        assert streamhier.load(tmp_path / memory)._runner.recipe().encoder.encode.length == tokens


def test_texts_are_put_in_lower_case_if_its_settings_say_so(folder):
    tokeniser = json.loads((folder / "tokenizer.json").read_text()) | {"normalizer": None}
    changed = with_settings(folder, {"sentence_bert_config.json": {"do_lower_case": True}, "tokenizer.json": tokeniser})
    small, capital, other = Encoder.named(changed).encode(["oak", "OAK", "unknown"])
    assert small.tolist() == capital.tolist() != other.tolist()


def test_an_encoder_that_was_downloaded_by_its_commit_is_found_offline(folder, tmp_path):
    snapshot = shutil.copytree(folder, tmp_path / "hub/models--some--words/snapshots" / ("a" * 40))
    code = "from streamhier.corpus.features.encoders.encoder import Encoder; "
    code += "print(Encoder.named('some/words').record.revision)"
    settings = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings, text=True).strip()
        == snapshot.name
    )


def test_an_export_names_its_encoder_but_not_its_place(folder, tmp_path):
    streamhier.train([("oak", "a"), ("elm", "b")], tmp_path / "model", encoder=folder).export(tmp_path / "model.h5")
    assert os.fsencode(tmp_path) not in (tmp_path / "model.h5").read_bytes()
    with pytest.raises(OptionError, match='needs the encoder "words"'):
        streamhier.load(tmp_path / "model.h5").predict(["oak"])
    assert corpora.best(streamhier.load(tmp_path / "model.h5", encoder=folder), ["elm"]) == [["b"]]


def test_each_of_two_encoders_is_opened_once(folder, tmp_path, monkeypatch):
    import onnxruntime

    folders, opened, real = (
        [folder, word_vectors.write(tmp_path / "other", WORDS, seed=1)],
        [],
        onnxruntime.InferenceSession,
    )
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *given: opened.append(given) or real(*given))
    models = [streamhier.train([("oak", "a"), ("elm", "b")], tmp_path / f"m{one.name}", encoder=one) for one in folders]
    assert [corpora.best(model, ["oak"]) for model in models * 3] == [[["a"]]] * 6 and len(opened) == 2


def test_an_encoder_that_adds_nothing_is_turned_down(folder, tmp_path, caplog):
    caplog.set_level("INFO", "streamhier")
    model = streamhier.train(corpora.documents(900), tmp_path / "model", encoder=folder)
    shutil.rmtree(folder)
    model.update(corpora.documents(20, seed=9))
    assert "The encoder is turned down" in caplog.text and corpora.finds(streamhier.load(model.path), corpora.PATHS)


@pytest.mark.parametrize(("name", "message"), [("some/gated", "it is gated"), ("some/silent", "timed out")])
def test_a_gated_model_and_a_silent_hub_get_their_causes(name, message, tmp_path):
    done = threading.Event()

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if "silent" in self.path:
                done.wait(30)
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        code = "from streamhier.corpus.features.encoders import files; files._HUB_SECONDS = 1; "
        code += f"files.Files.listed({name!r}, None, download=True)"
        run = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True)
        done.set()
        server.shutdown()
    assert message in run.stderr.splitlines()[-1]
