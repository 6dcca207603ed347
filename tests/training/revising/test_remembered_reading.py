"""A model reads later files as it read its training file, and its own tables as it wrote them."""

import csv

import pytest

import streamhier
from tests.corpora import PATHS, documents, read_table, typical


def table(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def catalogue(tmp_path):
    """The description is a decoy, which the usual rules would take for text."""
    rows = [(row["id"], row["text"], typical(PATHS[0]), "/".join(row["path"])) for row in documents(180)]
    file = table(tmp_path / "catalogue.csv", ["Art.-Nr.", "title", "description", "Gruppe"], rows)
    model = streamhier.train(file, tmp_path / "model", text="title", label="Gruppe", id="Art.-Nr.", separator="/")
    return model, file, rows


def test_every_verb_follows_the_columns_and_separator_of_training(catalogue, tmp_path):
    model, file, rows = catalogue
    model.export(tmp_path / "model.h5")
    for opened in (model, streamhier.load(tmp_path / "model.h5")):
        assert opened.evaluate(file)["accuracy"] == 1
        assert [record["id"] for record in opened.predict(file)] == [row[0] for row in rows]
    assert model.inspect(validation=file)["diagnostics"]["confusion"]
    fix = table(tmp_path / "fix.csv", ["Gruppe", "Art.-Nr.", "title"], [("a/ab/aba", *rows[0][:2])])
    done = model.update(fix)
    assert (done["added"], done["replaced"], done["new_classes"]) == (0, 1, [])


def test_a_flag_wins_and_other_columns_are_found_as_usual(catalogue, tmp_path):
    model, file, _ = catalogue
    assert {tuple(record["path"]) for record in model.predict(file, text="description")} == {tuple(PATHS[0])}
    plain = table(tmp_path / "plain.csv", ["text", "label"], [(typical(PATHS[5]), "|".join(PATHS[5]))])
    assert model.evaluate(plain, separator="|")["accuracy"] == 1


def test_code_levels_and_the_label_separator_are_remembered(tmp_path):
    rows = [("oak table", "0101;0201"), ("rag doll", "0102")]
    model = streamhier.train(rows, tmp_path / "model", code_levels="2,4", label_separator=";")
    assert model.update([("desk lamp", "0301;0102")])["new_classes"] == [["03", "0301"]]
    with pytest.raises(streamhier.InputError, match="leading zero"):
        model.update([("wool socks", "101")])


@pytest.mark.parametrize("name", ["review", "output"])
def test_our_own_tables_come_back_whatever_the_users_separator(name, catalogue, tmp_path):
    model, file, _ = catalogue
    model.predict(file, keep="title", output=tmp_path / "output.csv", review=tmp_path / "review.csv")
    done = model.update(tmp_path / f"{name}.csv", all_checked=True)
    assert done["unchanged"] == 180 and not done["nodes_retrained"] + done["nodes_adjusted"]


@pytest.mark.parametrize("sale", ["Sale", "Sale; 50%", "Sale > 50%"])
def test_a_review_keeps_all_of_a_documents_labels(sale, tmp_path):
    rows = [
        {"id": row["id"], "text": row["text"] + " bargain" * 3 * (at % 2), "paths": [row["path"], *[[sale]] * (at % 2)]}
        for at, row in enumerate(documents(600, PATHS[:5]))
    ]
    model = streamhier.train(rows, tmp_path / "model", features="words")
    model.predict(rows, review=tmp_path / "review.csv", review_size=600)
    assert sum(sale in row["paths"] for row in read_table(tmp_path / "review.csv")) == 300
    assert model.update(tmp_path / "review.csv", all_checked=True)["unchanged"] == 600


def test_an_earlier_review_is_set_aside_unless_it_is_the_same(stock, tmp_path):
    review = tmp_path / "review.csv"
    review.write_text("text,checked")
    for _ in range(2):
        stock.predict([typical(PATHS[0])], review=review)
    assert [file.read_text() for file in tmp_path.glob("review-*")] == ["text,checked"]
    assert len(read_table(review)) == 1
