"""Two spellings of one label are one class; where we cannot tell, we ask."""

import json
import unicodedata

import pytest

import streamhier
from streamhier import InputError
from streamhier.reading.batch import Label
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import ROOT, Taxonomy
from tests.corpora import best

pytestmark = pytest.mark.usefixtures("flags")


def trained(folder, labels, **options):
    return streamhier.train([(f"word{at}", label) for at, label in enumerate(labels)], folder / "model", **options)


def sizes(model):
    return {" > ".join(row["path"]): row["own_documents"] for row in model.inspect(depth=None)["tree"] if row["path"]}


@pytest.mark.parametrize("given", [False, True])
def test_other_spellings_go_to_the_known_class(tmp_path, given):
    known = [["1"], ["0111"], ["Toys", "Rag dolls"], ["Tarım"]]
    others = [["1.0"], ["111"], ["toys", "RAG  DOLLS"], ["TARIM"]]
    model = trained(tmp_path, known, **({"taxonomy": known} if given else {}))
    rows = [(f"word{at} again", label) for at, label in enumerate(others)]
    assert model.evaluate(rows)["accuracy"] == 1
    assert model.update(rows)["new_classes"] == []
    assert sizes(model) == {"1": 2, "0111": 2, "Toys": 0, "Toys > Rag dolls": 2, "Tarım": 2}


def test_a_stored_name_is_found_in_either_unicode_form():
    taxonomy, (node,) = Taxonomy.empty().grown([(ROOT, [unicodedata.normalize("NFD", "Gemüse"), "é"])])
    assert Lookup(taxonomy).find(Label(("Gem\u00fcse", "e\u0301"))).node == node


@pytest.mark.parametrize(
    ("known", "label"),
    [
        (["011", "0011"], "11"),
        (["011", "11"], "11.0"),
        (["1.10", "2"], "1.1"),
        (["0117", "117", "0118"], "118"),
        (["a", "b"], "A"),
    ],
)
def test_a_doubtful_spelling_is_refused(tmp_path, known, label):
    model = trained(tmp_path, known)
    for verb in model.update, model.evaluate:
        with pytest.raises(InputError, match=f':1: category "{label}" may be a spelling of .*taxonomy'):
            verb([("more", label)])


def test_a_code_that_lost_its_zero_does_not_start_a_branch(tmp_path):
    model = trained(tmp_path, ["0111", "2222"], code_levels="2,3,4")
    with pytest.raises(InputError, match='may be a spelling of "01 > 011 > 0111"'):
        model.update([("more", "111")])


def test_names_that_may_be_two_things_stay_apart(tmp_path):
    labels = ["0117", "117", "117.0", "1.1", "a", "A", "1 11", "11 1"]
    with pytest.raises(InputError, match="one number, but separate classes"):
        trained(tmp_path, labels)
    model = trained(tmp_path, labels, as_is=True)
    assert model.update([("more", "1.10")])["new_classes"] == [["1.10"]]
    assert sizes(model) == dict.fromkeys([*labels, "1.10"], 1)


def test_a_taxonomy_keeps_apart_what_it_lists(tmp_path):
    model = trained(tmp_path, ["Polish", "polish"], taxonomy=["Polish", "polish"])
    assert best(model, ["word0", "word1"]) == [["Polish"], ["polish"]]
    with pytest.raises(InputError, match='"Polish" or "polish"'):
        model.update([("more", "POLISH")])


@pytest.mark.parametrize("step", [1, -1])
def test_training_takes_the_commonest_spelling_in_any_order(tmp_path, step):
    labels = [["TOYS", "Lego"], ["toys", "lego"], ["toys", "lego"], ["Books", "Lego"], ["+1"], ["1.0"], ["1"], ["1"]]
    model = trained(tmp_path, labels[::step])
    assert sizes(model) == {"toys": 0, "toys > lego": 3, "Books": 0, "Books > Lego": 1, "1": 4}


def test_skipping_says_that_a_row_kept_its_known_labels(tmp_path, caplog):
    rows = [{"text": f"word{at}", "labels": own} for at, own in enumerate([["A1", "X9", "Y9"], ["B1"], ["X9"]])]
    file = tmp_path / "rejects.jsonl"
    model = streamhier.train(rows, tmp_path / "model", taxonomy=["A1", "B1"], on_error="skip", rejects=file)
    assert model.inspect()["documents"] == model.inspect()["history"][0]["added"] == 2
    assert "Skipped 1 bad row" in caplog.text and "just the unknown labels of 1 row" in caplog.text
    rejects = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(one["content"], "row is kept" in one["reason"]) for one in rejects] == [("X9; Y9", True), ("X9", False)]
