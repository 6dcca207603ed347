"""Floors under the accuracy of the defaults, on the demo's real texts: as they are, and with wrong labels."""

import pytest

import streamhier
from tests import corpora
from tools.corpora import icd10cm


@pytest.fixture(scope="module")
def diagnoses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("icd10cm")
    icd10cm.build(folder)
    return corpora.read_jsonl(folder / "train.jsonl")[:12_000], folder / "test.jsonl"


def test_on_real_texts(diagnoses, tmp_path):
    figures = streamhier.train(diagnoses[0], tmp_path / "model").evaluate(diagnoses[1])
    assert figures["accuracy"] > 0.805
    assert figures["macro_f1"] > 0.575  # The fixed settings reach 0.585.


def test_with_a_fifth_of_the_labels_wrong_and_some_in_updates(diagnoses, tmp_path):
    rows, test = corpora.mislabelled(diagnoses[0], 0.2), diagnoses[1]
    model = streamhier.train(rows[:10_800], tmp_path / "model")
    for start in (10_800, 11_200, 11_600):
        model.update(rows[start : start + 400])
    assert model.evaluate(test)["accuracy"] > 0.76  # The fixed settings reach 0.72.
