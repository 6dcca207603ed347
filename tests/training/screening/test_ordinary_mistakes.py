"""Ordinary mistakes that are not errors must still show."""

import logging

import pytest

import streamhier
from tests.corpora import documents


def test_training_names_the_columns_that_it_left_out(tmp_path, caplog):
    caplog.set_level(logging.INFO, "streamhier")
    (tmp_path / "a.csv").write_text("Title,Category,Category 2\noak table,Home,Tables\nrag doll,Toys,Dolls\n")
    streamhier.train(tmp_path / "a.csv", tmp_path / "model")
    assert 'not using "Category 2"' in caplog.text


def test_ids_taken_for_labels_are_pointed_out(tmp_path, caplog):
    streamhier.train(documents(60), tmp_path / "model", label="id")
    assert "check that `label` names the right column" in caplog.text


def test_texts_and_labels_as_in_scikit_learn_get_the_way_out():
    with pytest.raises(streamhier.OptionError, match=r"zip\(texts, labels\)"):
        streamhier.train(["oak table", "rag doll"], ["Home", "Toys"])


def test_an_update_lists_the_classes_that_it_creates(model, cli, tmp_path):
    (tmp_path / "a.csv").write_text("text,path\noak table,a > aa > aaz\n")
    assert "New classes: 1\n  a > aa > aaz" in cli("update", "a.csv", "--model", model.path, "--dry-run").stdout


def test_a_replaced_document_counts_once_towards_a_refit(model, stock_documents):
    assert model.update([row | {"path": ["a"]} for row in stock_documents[:200]])["action"] == "update"


def test_an_update_that_changes_nothing_has_the_usual_fields(model, stock_documents):
    idle, busy = model.update(stock_documents[:1]), model.update([("oak table", ["a"])])
    assert not idle["changed"]
    assert busy.keys() - idle.keys() == {"scored", "accuracy_before", "in_new_classes"}


@pytest.mark.parametrize("method", ["none", "levels:9"])
def test_a_pruning_that_changes_nothing_keeps_the_rollback(method, model):
    model.update([("oak table", ["a"])])
    assert not model.prune(method)["changed"]
    assert len(list(model.path.glob("segments/*"))) == model.verify()["files"]
    assert model.rollback() == 1


def test_polish_text_is_not_taken_for_western_in_silence(tmp_path):
    file = tmp_path / "a.csv"
    file.write_bytes("text,path\nstół dębowy,Stoły\nkrzesło,Krzesła\n".encode("cp1250"))
    with pytest.raises(streamhier.InputError, match="cp1250"):
        streamhier.check(file)
    assert streamhier.train(file, tmp_path / "model", encoding="cp1250").predict(["stół"])[0]["path"] == ["Stoły"]
