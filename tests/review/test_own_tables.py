"""Our own outputs coming back, or being written again; and the user's tables, which only look like ours."""

import os

import openpyxl
import pytest

import streamhier
from streamhier import InputError, OptionError
from tests.corpora import PATHS, PROBES, best, documents, read_jsonl, read_table, write_jsonl, write_table

NEW = documents(300, seed=31, noise=0.5)
UNLABELLED = [{"id": row["id"], "text": row["text"]} for row in NEW]


@pytest.mark.parametrize("marks", [("true", "false"), ("2026-01-05", "")])
def test_a_users_own_column_named_checked_is_like_any_other(tmp_path, marks):
    rows = [row | {"checked": marks[at % 10 > 0]} for at, row in enumerate(NEW)]
    assert streamhier.train(write_table(tmp_path / "a.csv", rows), tmp_path / "model").inspect()["documents"] == 300


def corrected(answers):
    """With twenty of the wrong ones put right."""
    wrong = [at for at, row in enumerate(NEW) if answers[at]["path"] != row["path"]][:20]
    return [one | {"path": NEW[at]["path"]} if at in wrong else one for at, one in enumerate(answers)]


@pytest.mark.parametrize("form", ["csv", "jsonl", "records"])
def test_of_an_output_only_the_corrections_are_learned(model, tmp_path, form):
    file = tmp_path / f"out.{form}"
    if form == "records":
        back = corrected(model.predict(UNLABELLED, keep="text"))
    elif form == "jsonl":
        model.predict(UNLABELLED, keep="text", output=file)
        back = write_jsonl(file, corrected(read_jsonl(file)))
    else:
        model.predict(UNLABELLED, keep="text", output=file)
        back = write_table(file, corrected([row | {"path": row["path"].split(" > ")} for row in read_table(file)]))
    model.update(documents(200, seed=32))  # The answers are now those of an earlier version.
    assert model.update(back, all_checked=True, dry_run=True)["added"] == 300
    report = model.update(back)
    assert (report["added"], report["accuracy_before"]) == (20, None)


@pytest.mark.parametrize("options", [{}, {"precision": 0.97}, {"threshold": 0.2}], ids=str)
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl", "out.parquet"])
def test_an_untouched_output_has_nothing_to_learn(model, tmp_path, name, options):
    model.predict(UNLABELLED, keep="text", output=tmp_path / name, **options)
    with pytest.raises(InputError, match="just the model's own"):
        model.update(tmp_path / name)


def test_a_code_that_a_spreadsheet_has_shortened_is_no_correction(tmp_path):
    model = streamhier.train([("wheat", "0111"), ("coal", "0510")], tmp_path / "model")
    model.predict([{"text": "red wheat"}, {"text": "coal tar"}], keep="text", output=tmp_path / "out.csv")
    rows = [row | {"path": ["111"]} for row in read_table(tmp_path / "out.csv")]
    assert model.update(write_table(tmp_path / "out.csv", rows))["added"] == 1


def test_the_users_labels_that_an_output_carries_are_used_if_they_are_named(tmp_path):
    rows = [{"text": row["text"], "category": row["path"][0]} for row in NEW]
    model = streamhier.train(rows[:100], tmp_path / "model")
    model.predict(rows[100:], keep_all=True, output=tmp_path / "out.csv")
    assert model.update(tmp_path / "out.csv", label="category", dry_run=True)["added"] == 200
    table = [row | {"category": "", "path": [row["path"]]} for row in read_table(tmp_path / "out.csv")]
    table[0]["path"] = ["other"]
    assert model.update(write_table(tmp_path / "out.csv", table))["added"] == 1


def test_ids_that_start_with_a_sign_come_back_and_formulas_are_text(model, tmp_path):
    ids = ["-7a", "+44", "+44 20 7946", "-1+2", "=A1", "-A1"]
    rows = [row | {"id": id_} for row, id_ in zip(NEW, ids, strict=False)]
    model.update(rows)
    model.predict(rows, output=tmp_path / "out.csv")
    assert [row["id"] for row in read_table(tmp_path / "out.csv")] == [*ids[:3], "'-1+2", "'=A1", "'-A1"]
    assert model.update(remove=tmp_path / "out.csv")["removed"] == 6


def test_a_model_has_several_labels_only_while_a_document_has(model, caplog):
    twice = [NEW[0], NEW[0] | {"path": PATHS[5]}]
    assert "now have several labels" in model.update(twice)["reason"] and "several labels" in caplog.text
    assert model.inspect()["several_labels"]
    assert "no longer" in model.update(remove=[NEW[0]["id"]])["reason"]
    assert not model.inspect()["several_labels"]


def add_a_sheet(path):
    book = openpyxl.load_workbook(path)
    book.create_sheet("Notes", 0).append(["to do"])
    book.save(path)


EDITS = {
    "out.csv": lambda path: path.write_bytes(path.read_bytes().replace(b"a > aa", b"a > ab", 1)),
    "out.tsv": lambda path: path.write_bytes(path.read_bytes().replace(b"\r\n", b"\tnote\r\n")),
    "out.xlsx": add_a_sheet,
}


@pytest.mark.parametrize("has_attributes", [True, False])
@pytest.mark.parametrize("name", EDITS)
def test_an_edited_output_is_kept_and_an_untouched_one_replaced(stock, tmp_path, monkeypatch, name, has_attributes):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    path = tmp_path / name
    for count in 50, 60:
        stock.predict(PROBES[:count], output=path)
    assert not list(tmp_path.glob("*-old-*"))
    EDITS[name](path)
    edited = path.read_bytes()
    stock.predict(PROBES[:60], output=path)
    assert path.with_stem("out-old-1").read_bytes() == edited != path.read_bytes()


@pytest.mark.parametrize("document", ["mail.txt", "mail.csv"])
def test_a_folder_is_labelled_into_itself_again(stock, tmp_path, document):
    (tmp_path / document).write_text(f"text\n{PROBES[0]}\n")
    for _ in range(3):
        stock.predict(tmp_path, output=tmp_path / "labelled.csv", review=tmp_path / "review.csv")
        assert [row["path"].split(" > ") for row in read_table(tmp_path / "labelled.csv")] == best(stock, PROBES[:1])
        (tmp_path / "labelled.csv").write_bytes((tmp_path / "labelled.csv").read_bytes() + b"\r\n")
    if document.endswith("csv"):
        with pytest.raises(OptionError, match="also an input"):
            stock.predict(tmp_path, output=tmp_path / document, force=True)
