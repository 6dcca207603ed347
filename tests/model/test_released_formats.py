"""Models of each released format keep opening, and give the answers that were recorded when they were made.

`format-1/` is a folder model of two versions, with titles, a second parent and a pruned node; `format-1.h5` is its
export, and `format-1-vectors.h5` that of a logistic model of vectors. `format-1-kinds/` has a model of two versions for
each other learner and solver, one with several labels, and one that `prune` chose to re-rank. `format-2/` has
a model with a second stage and its export, one with several labels, and one with dense vectors. `format-3/` has one
with checked rows and rules, its export, and the export of a fine-tuned one. `format-4/` has one with weak labels, and
exports with a second opinion and with names to find. All were made by the release that wrote that format.
Never make them again: add new ones for a new format.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import streamhier
from streamhier.model.migrations import SCHEMA_VERSION
from streamhier_store.sealing import read_sealed, write_sealed
from tests import corpora

HERE = Path(__file__).parents[1] / "formats"
RECORDED = json.loads((HERE / "format-1.json").read_text(encoding="utf-8"))
KINDS = json.loads((HERE / "format-1-kinds" / "answers.json").read_text(encoding="utf-8"))
LATER = {
    f"{folder}/{name}": recorded
    for folder in ("format-2", "format-3", "format-4")
    for name, recorded in json.loads((HERE / folder / "answers.json").read_text(encoding="utf-8")).items()
}


def assert_answers(model, recorded, documents=RECORDED["texts"]):
    for record, before in zip(model.predict(documents, top_k=2), recorded, strict=True):
        assert (record["path"], record.get("titles")) == (before["path"], before.get("titles"))
        assert record["level_scores"] == pytest.approx(before["level_scores"], abs=1e-4)
        assert record["alternatives"][0]["path"] == before["alternatives"][0]["path"]


@pytest.mark.parametrize("name", ["format-1", "format-1.h5"])
def test_it_gives_its_recorded_answers(name):
    model = streamhier.load(HERE / name)
    assert model.verify()["versions"][0] == 2
    assert_answers(model, RECORDED["answers"])


def test_a_model_of_vectors_gives_its_recorded_answers():
    assert_answers(streamhier.load(HERE / "format-1-vectors.h5"), RECORDED["vector_answers"], RECORDED["vectors"])


def test_it_can_be_rolled_back_updated_and_refitted(tmp_path):
    model = streamhier.load(shutil.copytree(HERE / "format-1", tmp_path / "model"))
    model.rollback()
    assert_answers(model, RECORDED["answers_before"])
    report = model.update([RECORDED["document"], {"text": "zither", "label": "22"}])
    assert (report["added"], report["unchanged"]) == (1, 1)
    model.update(refit=True)
    assert model.predict(["zither"])[0]["path"] == ["2", "22"]


def approximately(value):
    if isinstance(value, dict):
        return {name: approximately(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [approximately(inner) for inner in value]
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


def assert_records(model, recorded):
    for name, options in KINDS["calls"].items():
        records = model.predict(KINDS["texts"], **options)
        released = [
            {field: one[field] for field in one.keys() - {"decision", "candidates", "model_id"}} for one in records
        ]
        assert released == approximately(recorded[name]), name


@pytest.mark.parametrize("kind", KINDS["models"])
def test_each_kind_answers_as_it_did_takes_an_update_and_rolls_back(kind, tmp_path):
    recorded, folder = KINDS["models"][kind], HERE / "format-1-kinds" / kind
    model = streamhier.load(shutil.copytree(folder, tmp_path / "model"))
    assert_records(model, recorded["after"])
    model.export(tmp_path / "model.h5")
    assert_records(streamhier.load(tmp_path / "model.h5"), recorded["after"])
    model.update(corpora.documents(60, [["a", "aa"], ["b", "new"], ["e"]], seed=77))
    assert model.inspect()["format"] == SCHEMA_VERSION
    assert corpora.finds(model, [["b", "new"], ["b", "bb"]])
    model.verify()
    model.rollback()
    assert model.inspect()["format"] == 1
    manifest = read_sealed(model.path / "manifest.json")  # The first release refuses any other format.
    assert (manifest["format"], manifest["current"], manifest["previous"]) == (1, 2, None)
    assert_records(model, recorded["after"])
    first = streamhier.load(shutil.copytree(folder, tmp_path / "first"))
    first.rollback()
    assert_records(first, recorded["before"])


@pytest.mark.parametrize("name", LATER)
def test_a_later_format_answers_as_it_did_takes_an_update_and_rolls_back(name, tmp_path):
    def assert_as_recorded(model):
        records = model.predict(recorded["documents"], **recorded["options"])
        for record, before in zip(records, recorded["answers"], strict=True):
            assert {field: record[field] for field in before} == approximately(before)

    recorded, path = LATER[name], HERE / name
    assert_as_recorded(streamhier.load(path))
    if path.is_dir():
        model = streamhier.load(shutil.copytree(path, tmp_path / "model"))
        assert model.update([one | {"path": ["new"]} for one in recorded["documents"][:3]])["added"] == 3
        model.verify()
        model.rollback()
        assert_as_recorded(model)


def test_a_reranked_export_answers_as_it_did():
    assert_records(streamhier.load(HERE / "format-1-kinds" / "reranked.h5"), KINDS["models"]["reranked"]["after"])


def test_a_model_pickled_by_the_first_release_loads():
    path = str(HERE / "format-1").encode("raw-unicode-escape").replace(b"\\", b"\\u005c")
    assert_answers(pickle.loads(b"cstreamhier.model\nModel\n(V" + path + b"\nI2\ntR."), RECORDED["answers"])


@pytest.mark.parametrize("part", ["schema", "tokeniser"])
def test_a_newer_schema_or_tokeniser_asks_for_an_upgrade(closed, part):
    path = closed.path / "versions" / "000001.json"
    document = read_sealed(path)
    (document["state"] if part == "schema" else document["state"]["recipe"])[part] = 99
    write_sealed(path, document)
    with pytest.raises(streamhier.ModelError, match=r"newer \w+ 99.*upgrade streamhier"):
        streamhier.load(closed.path)
