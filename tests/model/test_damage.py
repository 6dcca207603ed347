import json
import os
import shutil

import h5py
import pytest

import streamhier
from streamhier import ModelError
from streamhier_store.sealing import read_sealed, write_sealed
from tests.corpora import answers, documents

PARTS = ["manifest.json", "versions/*", "segments/tree-*", "segments/vocabulary-*", "segments/weights-*"]
BATCH = documents(18, seed=1)


def part(model, pattern):
    return min(model.path.glob(pattern))


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


@pytest.mark.parametrize("pattern", [*PARTS, "segments/shard-*"])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: os.truncate(path, path.stat().st_size // 2), "truncated"),
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: flip(path, path.stat().st_size // 2), "damaged"),
        (os.remove, "missing"),
    ],
    ids=["cut", "emptied", "flipped", "removed"],
)
def test_the_error_names_the_file_and_the_harm(closed, stock, pattern, harm, cause):
    path = part(closed, pattern)
    harm(path)
    with pytest.raises(ModelError, match=f"{path.name}: .*{cause}"):
        streamhier.load(closed.path).verify()
    try:
        assert answers(streamhier.load(closed.path)) == answers(stock)
    except ModelError as error:
        assert path.name in str(error)


def test_damaged_documents_stop_an_update_but_not_labelling(model, stock):
    path = part(model, "segments/shard-*")
    flip(path, path.stat().st_size // 2)
    with pytest.raises(ModelError, match="damaged"):
        model.update(refit=True)
    assert answers(streamhier.load(model.path)) == answers(stock)


def test_a_hand_edited_version_is_refused_but_a_reformatted_one_is_not(model, stock):
    path = part(model, "versions/*")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    assert answers(streamhier.load(model.path)) == answers(stock)
    path.write_text(path.read_text().replace('"words"', '"pairs"'))
    with pytest.raises(ModelError, match="edited"):
        streamhier.load(model.path)


def test_weights_edited_with_an_hdf5_tool_are_refused(model):
    with h5py.File(part(model, "segments/weights-*"), "r+") as file:
        file["weights"][100] += 1
    with pytest.raises(ModelError, match="edited"):
        answers(streamhier.load(model.path))


def test_a_sound_segment_of_another_model_is_refused(model, tmp_path):
    other = streamhier.train(BATCH, tmp_path / "other")
    shutil.copy(part(other, "segments/tree-*"), part(model, "segments/tree-*"))
    with pytest.raises(ModelError, match="replaced"):
        answers(streamhier.load(model.path))


@pytest.mark.parametrize("pattern", PARTS[:2])
def test_a_newer_format_asks_for_an_upgrade(model, pattern):
    path = part(model, pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(ModelError, match=r"newer format 99.*upgrade"):
        streamhier.load(model.path)


def test_an_export_of_a_newer_format_asks_for_an_upgrade(stock, tmp_path):
    stock.export(tmp_path / "model.h5")
    flip(tmp_path / "model.h5", 16)
    with pytest.raises(ModelError, match=r"newer format.*upgrade"):
        streamhier.load(tmp_path / "model.h5")


@pytest.mark.parametrize(
    "change",
    [
        {"tree": "tree-0000000000000000.h5"},
        {"weights": []},
        {"recipe": {"features": "chars:x", "ignored": []}},
        {"recipe": {"features": "chars:0", "ignored": []}},
        {"vocabulary": None},
        {"history": []},
        {"corpus": {}},
    ],
    ids=str,
)
def test_a_version_with_a_right_checksum_and_wrong_content_is_refused(closed, change):
    path = part(closed, "versions/*")
    document = read_sealed(path)
    write_sealed(path, document | {"state": document["state"] | change})
    with pytest.raises(ModelError, match="damaged"):
        opened = streamhier.load(closed.path)
        answers(opened)
        opened.verify()


def test_rollback_recovers_from_a_damaged_version(cli, model, stock):
    model.update(BATCH)
    (model.path / "versions" / "000002.json").write_text("")
    assert "roll it back" in cli("verify", "--model", model.path, status=2).stderr
    assert "version 1" in cli("rollback", "--model", model.path).stdout
    assert answers(streamhier.load(model.path)) == answers(stock)


def test_rollback_never_goes_to_a_damaged_version_and_verify_says_which_one_it_is(model):
    old_tree = part(model, "segments/tree-*")
    model.update(BATCH)
    flip(old_tree, 2000)
    with pytest.raises(ModelError, match="damaged"):
        model.rollback()
    assert streamhier.load(model.path).version == 2
    with pytest.raises(ModelError, match="kept for rollback"):
        model.verify()


@pytest.mark.parametrize("pattern", PARTS[:3])
def test_training_by_force_mends_any_damage(model, pattern):
    part(model, pattern).write_text("rubbish")
    with pytest.raises(ModelError, match="force=True"):
        streamhier.train(BATCH, model.path)
    assert streamhier.train(BATCH, model.path, force=True).verify()["versions"][0] == 2


def test_what_is_not_a_model_is_named_for_what_it_is(model, tmp_path):
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["data"] = [1, 2, 3]
    (tmp_path / "short.txt").write_text("hello")
    messages = {
        tmp_path / "nowhere": "no such model",
        tmp_path: "not a model",
        tmp_path / "foreign.h5": "not a model",
        part(model, "segments/tree-*"): "one part of a model",
        tmp_path / "short.txt": "not a model",
    }
    for path, message in messages.items():
        with pytest.raises(ModelError, match=message):
            streamhier.load(path)
