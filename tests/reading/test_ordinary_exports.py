"""Tables as banks, shops and ticket systems export them are read with no flags."""

import json

import openpyxl
import pytest

import streamhier
from streamhier.core.errors import InputError

CELLS = {
    "date": lambda at: f"2026-03-{at + 1:02}",
    "number": lambda at: f"{at * 37 % 500}.50",
    "code": lambda at: f"TK-{at:04}",
    "mail": lambda at: f"user{at}@example.org",
    "words": lambda at: f"some words on thing {'abcdefghijkl'[at]}{'xy'[at % 2]}",
    "payee": lambda at: ("Brightgas", "Freshmart", "Hilltop Homes", "Telnet")[at % 4],
    "class": lambda at: ("Energy", "Food", "Rent")[at % 3],
    "status": lambda at: ("open", "closed")[at % 2],
    "same": lambda at: "EUR",
    "empty": lambda at: "",
}


def table(columns):
    return [list(columns), *([CELLS[kind](at) for kind in columns.values()] for at in range(12))]


def as_csv(rows):
    return "\n".join(map(";".join, rows))


@pytest.mark.parametrize(
    ("columns", "text", "label"),
    [
        (
            {"Date": "date", "Payee": "payee", "Description": "words", "Amount": "number", "Category": "class"},
            '"Payee", "Description"',
            "Category",
        ),
        ({"Title": "words", "Supplier": "payee", "Price": "number", "Category": "class"}, '"Title"', "Category"),
        (
            {"Tag": "date", "Zweck": "words", "Empfänger": "payee", "Währung": "same", "Kategorie": "class"},
            '"Zweck", "Empfänger"',
            "Kategorie",
        ),
        (
            {"Key": "code", "Subject": "words", "Status": "status", "Type": "class", "Tags": "empty"},
            '"Subject"',
            "Type",
        ),
        (
            {"Time": "date", "From": "mail", "Question": "words", "Replied": "status", "Topic": "class"},
            '"Question"',
            "Topic",
        ),
        ({"Title": "words", "Author": "payee", "Subject": "class"}, '"Title", "Author"', "Subject"),
        ({"Memo/Description": "words", "Account": "same", "Split": "class"}, '"Memo/Description"', "Split"),
        ({"Item": "words", "Group": "class"}, '"Item"', "Group"),
    ],
)
def test_the_columns_that_matter_are_found(write, columns, text, label):
    (reading,) = streamhier.check(write("a.csv", as_csv(table(columns))))["readings"]
    assert f'text from {text}; label from "{label}"' in reading


@pytest.mark.parametrize(
    "columns",
    [
        {"Title": "words", "Aisle": "class", "Shelf": "status"},
        {"Title": "words", "Group": "class", "Team": "status"},
        {"Total": "number", "Category": "class"},
    ],
)
def test_where_neither_names_nor_cells_tell_it_asks(write, columns):
    with pytest.raises(InputError, match="cannot tell which column"):
        streamhier.check(write("a.csv", as_csv(table(columns))))


def test_a_row_with_neither_text_nor_label_is_passed_over_in_learning_only(write, read):
    path = write("a.csv", "sku,title,category,size\n1,kite,Toys,S\n2,,,M\n,Total,,\n")
    assert (read(path).contents, read(path).rejects) == (["kite"], {})
    assert read(path, labelled=False).contents == ["kite", "", "Total"]


def test_the_documents_are_found_beside_a_summary_and_a_list_of_classes(write):
    book = openpyxl.Workbook()
    sheets = {
        "Summary": [("Category", "Total"), ("Energy", 12.5), ("Food", 99)],
        "Classes": [("Category", "Description"), ("Energy", "gas and power"), ("Food", "what we eat")],
        "Spent": table({"Details": "words", "Money out": "number", "Category": "class"}),
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := write("a.xlsx", ""))
    assert streamhier.check(path)["documents"] == 12


@pytest.mark.parametrize("indent", [None, 2])
def test_the_records_of_an_api_are_read_from_their_wrapper(write, read, indent):
    records = [{"title": f"thé {at}", "category": {"id": 4, "name": "Drinks"}} for at in range(9000)]
    page = {"shop": {"name": "é"}, "products": records, "total": 9000}
    result = read(write("a.json", json.dumps(page, indent=indent, ensure_ascii=False)), block_bytes=1 << 16)
    assert result.contents == [record["title"] for record in records] and result.paths[-1] == ["Drinks"]
    with pytest.raises(InputError, match="not a whole object"):
        read(write("a.json", json.dumps(page | {"more": records[:1]}, indent=indent)))
