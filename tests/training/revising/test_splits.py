"""A new edition that splits a class."""

import openpyxl
import pytest

import streamhier
from streamhier import InputError, OptionError
from tests.corpora import best, read_table, write_jsonl, write_table

OLD = "code,title\n1,Food\n11,Bread and cheese\n12,Milk\n2,Tools\n"
NEW = "code,title\n1,Food\n13,Bread\n14,Dairy\n2,Tools\n"
TEXTS = {
    "11": ["rye bread", "bread rolls", "goat milk cheese", "crackers"],
    "12": ["goat milk", "skimmed milk"],
    "2": ["saw"],
}
ROWS = [{"id": text, "text": text, "label": code} for code, texts in TEXTS.items() for text in texts]


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "old.csv").write_text(OLD)
    (tmp_path / "new.csv").write_text(NEW)
    (tmp_path / "changes.txt").write_text("11 -> 13\n11 -> 14\n12 -> 14\n")
    file = write_jsonl(tmp_path / "train.jsonl", ROWS)
    return streamhier.train(file, tmp_path / "model", taxonomy=tmp_path / "old.csv", code_levels="1,2")


def test_documents_go_by_titles_and_merged_classes_and_the_unsure_go_to_review(shop, cli, tmp_path):
    command = "update", "--taxonomy", "new.csv", "--mapping", "changes.txt", "--model", "model"
    said = cli(*command, "--review", "review.csv", "--originals", "train.jsonl").output
    assert "1 > 11  ->  1 > 13; 1 > 14" in said and "4 stored documents" in said and "1 unsure" in said
    (row,) = read_table(tmp_path / "review.csv")
    assert (row["id"], row["text"], row["candidate_1"], row["candidate_2"]) == (
        "crackers",
        "crackers",
        "1 > 13",
        "1 > 14",
    )
    model = streamhier.load(shop.path)
    codes = ["13", "13", "14", "13", "14", "14", "2"]
    expected = [one | {"label": code} for one, code in zip(ROWS, codes, strict=True)]
    assert model.update(expected, dry_run=True)["unchanged"] == len(ROWS) == model.inspect()["documents"]
    assert model.update(write_table(tmp_path / "review.csv", [row | {"path": ["1", "14"]}]))["replaced"] == 1
    assert best(model, ["crackers", "rye", "cheese"]) == [["1", "14"], ["1", "13"], ["1", "14"]]


def test_the_batch_teaches_the_successors_too(shop, tmp_path):
    batch = [{"id": "new", "text": "cream crackers", "label": "14"}]
    report = shop.update(batch, taxonomy=tmp_path / "new.csv", mapping=tmp_path / "changes.txt")
    assert (report["split_documents"], report["unsure_documents"], report["removed"]) == (4, 0, 0)
    assert shop.update([ROWS[3] | {"label": "14"}], dry_run=True)["unchanged"] == 1


def test_a_class_may_be_one_of_its_own_successors_and_documents_may_have_several_labels(tmp_path):
    rows = [
        {"id": "1", "text": "rye bread", "labels": ["Food", "Sale"]},
        {"id": "2", "text": "cheese", "labels": ["Food"]},
    ]
    model = streamhier.train(rows, tmp_path / "model")
    model.update(taxonomy=["Food", "Bread", "Sale"], mapping=[("Food", "Bread"), ("Food", "Food")])
    assert model.update([rows[0] | {"labels": ["Bread", "Sale"]}, rows[1]], dry_run=True)["unchanged"] == 2


def test_an_official_table_is_read_as_it_is(shop, tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in [
        ["First edition matched to the second"],
        ["(Codes in bold are split.)"],
        ["Old code", "Old title", "New code", "New title"],
        [11, "Bread and cheese - bread", 13, "Bread"],
        [11, "Bread and cheese - cheese", 14, "Dairy"],
        [12, "Milk", 14, "Dairy"],
        [31, "Not in this model", 32, "Nor in its next edition"],
        ["Source: the statistical office"],
    ]:
        book.active.append(row)
    book.save(tmp_path / "crosswalk.xlsx")
    report = shop.update(taxonomy=tmp_path / "new.csv", mapping=tmp_path / "crosswalk.xlsx")
    assert report["taxonomy"]["split"] == [{"from": ["1", "11"], "into": [["1", "13"], ["1", "14"]]}]
    assert 'crosswalk.xlsx:7: the model has no class "31", so the row is passed over (2 such rows' in caplog.text


def test_a_review_needs_the_originals(shop, tmp_path):
    with pytest.raises(OptionError, match="only hashes"):
        shop.update(taxonomy=tmp_path / "new.csv", mapping=tmp_path / "changes.txt", review=tmp_path / "review.csv")


def test_originals_that_are_other_documents_are_refused(shop, tmp_path):
    edition = {"taxonomy": tmp_path / "new.csv", "mapping": tmp_path / "changes.txt"}
    with pytest.raises(InputError, match="none of the 1 unsure"):
        shop.update(**edition, review=tmp_path / "review.csv", originals=ROWS[:2])


def test_a_review_keeps_a_documents_other_labels(tmp_path):
    rows = [
        {"id": "1", "text": "oats", "labels": ["Food", "Sale"]},
        {"id": "2", "text": "oats", "labels": ["Sale"]},
        {"id": "3", "text": "bread", "labels": ["Food"]},
    ]
    model, review = streamhier.train(rows, tmp_path / "model"), tmp_path / "review.csv"
    mapping = [("Food", "Bread"), ("Food", "Cheese"), ("Sale", "Offers")]
    model.update(taxonomy=["Bread", "Cheese", "Offers"], mapping=mapping, review=review, originals=rows)
    (row,) = read_table(review)
    assert row["id"] == "1" and "Bread" in row["paths"] and "Offers" in row["paths"]
    model.update(write_table(review, [row | {"paths": row["paths"].replace("Bread", "Cheese"), "checked": "x"}]))
    assert model.update([rows[0] | {"labels": ["Cheese", "Offers"]}], dry_run=True)["unchanged"] == 1


@pytest.mark.parametrize("titles", [("", ""), ("Bread", ""), ("Qqqq", "Zzzz"), ("Bread", "Bread")])
def test_successors_that_nothing_tells_apart_are_refused(shop, tmp_path, titles):
    (tmp_path / "new.csv").write_text("code,title\n1,Food\n12,Milk\n13,{}\n14,{}\n2,Tools\n".format(*titles))
    with pytest.raises(InputError, match=r'no title or document shows .*"1 > 14"'):
        shop.update(taxonomy=tmp_path / "new.csv", mapping=[("11", "13"), ("11", "14")])
