"""Models of each released format keep opening, and give the answers that were recorded when they were made.

`format-1/` is a folder model of two versions, with titles, a second parent and a pruned node;
`format-1.h5` is its export, and `format-1-vectors.h5` that of a logistic model of vectors. Never make them again: add
new ones for a new format.
"""

import json
import shutil
from pathlib import Path

import pytest

import streamhier

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "format-1.json").read_text(encoding="utf-8"))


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
