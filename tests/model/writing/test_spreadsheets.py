"""Output and reviews as a person meets them in a spreadsheet."""

from collections import Counter

import openpyxl
import pytest

import streamhier
from streamhier import OptionError
from streamhier.model.writing import workbooks
from tests.corpora import PATHS, PROBES, documents, read_table, write_table


def cells(path):
    header, *rows = openpyxl.load_workbook(path).active.iter_rows()
    return [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows]


def test_codes_and_formulas_stay_text_and_every_column_can_come_along(tmp_path):
    model = streamhier.train([("wheat", "0111"), ("coal", "0510")], tmp_path / "model", code_levels="2,4")
    rows = [{"id": "007", "text": "=wheat()", "note": "@home"}, {"id": "008", "text": "coal", "note": "1E5"}]
    model.predict(
        write_table(tmp_path / "new.csv", rows), output=tmp_path / "out.xlsx", keep_all=True, code_column="code"
    )
    found = [[row[name] for name in ("id", "code", "text", "input_note")] for row in cells(tmp_path / "out.xlsx")]
    assert [[cell.value for cell in row] for row in found] == [
        ["007", "0111", "=wheat()", "@home"],
        ["008", "0510", "coal", "1E5"],
    ]
    assert {cell.data_type for row in found for cell in row} == {"s"}


def test_more_rows_than_a_sheet_holds_are_refused(stock, tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_ROWS", 100)
    with pytest.raises(OptionError, match="rows"):
        stock.predict(PROBES, output=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_only_the_checked_rows_of_a_workbook_are_learned(model, tmp_path):
    rows = [row | {"shop": "north"} for row in documents(60, seed=8, noise=0.6)]
    model.predict(rows, review=(file := tmp_path / "review.xlsx"), review_size=20, keep="shop")
    assert {row["shop"].value for row in cells(file)} == {"north"}
    book = openpyxl.load_workbook(file)
    column = {cell.value: cell.column for cell in book.active[1]}
    for line, mark in [(2, "x"), (21, True), (5, "no"), (6, None)]:
        book.active.cell(line, column["path"], "new > class")
        book.active.cell(line, column["checked"], mark)
    book.save(file)
    report = model.update(file)
    assert (report["added"], report["new_classes"]) == (3, [["new", "class"]])


def test_a_review_is_spread_over_the_classes(stock, tmp_path):
    crowd = [f"unheard{number} {PROBES[0]}" for number in range(200)]
    stock.predict([*crowd, *PROBES], review=tmp_path / "review.csv", review_size=36)
    assert len(Counter(row["path"] for row in read_table(tmp_path / "review.csv"))) > len(PATHS) * 2 / 3
