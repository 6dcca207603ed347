"""Tables as people save them."""

import csv
import datetime
import io

import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamhier.core.errors import InputError
from streamhier.reading.batch import Label

pytestmark = pytest.mark.usefixtures("flags")

SAVED = {
    "clean": 'id,text,category\n007,"Café, crème",A > B\n8,"27"" wide",C\n',
    "semicolons": 'id;text;category\n007;Café, crème;A > B\n8;"27"" wide";C\n',
    "bars": 'id|text|category\n007|Café, crème|A>B\n8|27" wide|C\n',
    "tabs": 'id\ttext\tcategory\n007\tCafé, crème\tA> B\n8\t27" wide\tC\n',
    "Excel's hint": 'sep=;\nid;text;category\n007;Café, crème;A > B\n8;27" wide;C\n',
    "a title": 'Products,,\nExported, today\n\nid,text,category\n007,"Café, crème",A > B\n8,27" wide,C\n',
    "empty rows": '\nid,text,category\n,,\n007,"Café, crème",A > B\n\n8,27" wide,C\n,,\n',
    "an untidy header": ' ID ,TEXT , Category\n007,"Café, crème",A > B\n8,27" wide,C\n',
    "spaces after commas": 'id, text, category\n007, "Café, crème", A > B\n8, 27" wide, C\n',
    "trailing commas": 'id,text,category\n007,"Café, crème",A > B,\n8,27" wide,C,,\n',
    "two files joined": 'id,text,category\n007,"Café, crème",A > B\n\ufeffid,text,category\n8,27" wide,C\n',
    "levels": 'id,text,Level 2,Level 1,Level 3\n007,"Café, crème",B,A,\n8,27" wide,,C\n',
    "subcategories": 'sku,description,category,sub_category\n007,"Café, crème",A,B\n8,27" wide,C,\n',
    "an index column": ',id,review,label\n0,007,"Café, crème",A > B\n1,8,27" wide,C\n',
}


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_result(form, name, write, read):
    result = read(write(name, SAVED[form]))
    assert (result.ids, result.contents) == (["007", "8"], ["Café, crème", '27" wide'])
    assert result.paths == [["A > B"], ["C"]] and not result.rejects


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_tsv_saved_on_windows(encoding, write, read):
    assert read(write("a.tsv", SAVED["tabs"].replace("\n", "\r\n").encode(encoding))) == read(write("a", SAVED["tabs"]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('a ,"\n\r\x0cé', max_size=8), min_size=1, max_size=6), st.integers(1, 40))
def test_whatever_the_csv_module_writes_is_read_back(write, read, texts, block_bytes):
    written = io.StringIO()
    csv.writer(written).writerows([["label", "text"], *(["x", "." + text] for text in texts)])
    result = read(write("a.csv", written.getvalue()), block_bytes=block_bytes)
    assert [text for text in result.contents if text] == [
        "." + text for text, line in zip(texts, result.lines, strict=True) if line not in result.rejects
    ]
    assert all("look like rows" in reject.reason for reject in result.rejects.values())


@pytest.mark.parametrize("block_bytes", [1, 20, 1000])
def test_an_inch_mark_does_not_upset_quoted_line_breaks(block_bytes, write, read):
    result = read(write("a.csv", 'text,label\n5" nail,a\n"one\n""two""\n",b\nlast,c\n'), block_bytes=block_bytes)
    assert (result.contents, result.lines) == (['5" nail', 'one\n"two"\n', "last"], [2, 3, 6])


@pytest.mark.parametrize("rest", ["", "3,c,x\n", '3,c,x\n4,"d, e",x\n'])
def test_an_unclosed_quote_stops_the_run_at_its_line(rest, write, read):
    with pytest.raises(InputError, match=r"a\.csv:3: a quote opens"):
        read(write("a.csv", 'id,text,label\n1,a,x\n2,"b,x\n' + rest), on_error="skip")


def test_a_stray_quote_that_an_inch_mark_closes_is_noticed(write, read):
    result = read(write("a.csv", 'id,text,label\n1,"b,x\n2,c,x\n3,nail 5",x\n4,"so, it\ngoes, on",x\n'))
    assert list(result.rejects) == [2] and result.contents[-1] == "so, it\ngoes, on"


def test_tsv_without_quoting_keeps_its_quotes(write, read):
    assert read(write("a.tsv", 'text\tlabel\n"Hi" she said\ta\n"open\tb\n')).contents == ['"Hi" she said', '"open']


@pytest.mark.parametrize(
    ("row", "cause"), [("2,a,b,x", "4 cells"), ("2", "only 1"), ("2,a,A >> B", "level 2"), ("2,a,", "no label")]
)
def test_a_bad_row_keeps_its_id_and_kept_columns(row, cause, write, read):
    result = read(write("a.csv", f"id,text,label\n1,a,x\n{row}\n3,c,x\n"), keep="ID")
    assert result.ids == result.kept["ID"] == ["1", "2", "3"] and list(result.rejects) == [3]
    assert cause in result.rejects[3].reason and result.rejects[3].content == row


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("foo,bar,baz", {}, 'found: "foo", "bar", "baz".*--text'),
        ("text,foo,bar", {}, "holds the label.*--label"),
        ("text,class,category", {}, '"class" or "category".*--label'),
        ("text,Text,label", {}, "two columns"),
        ("text,foo,label", {"text": "body"}, 'no column "body".*--text'),
        ("text,foo,label", {"keep": "price"}, 'no column "price".*--keep'),
        ("text,foo,label", {"text": "label", "label": "label"}, "both text and label"),
        ("id,category description,label", {}, "holds the text"),
    ],
)
def test_unclear_columns_are_listed_with_the_flag_to_give(header, options, message, write, read):
    with pytest.raises(InputError, match=rf"a\.csv:1: .*{message}"):
        read(write("a.csv", f"{header}\n1,2,3\n"), **options)


@pytest.mark.parametrize("labelled", [True, False])
def test_text_columns_are_joined_and_label_columns_never_among_them(labelled, write, read):
    path = write("a.csv", "Title,Category,Category Description,Description\nsock,Wear,All wear,of wool\n")
    result = read(path, labelled=labelled)
    assert result.contents == ["sock\nof wool"] and '"Category Description"' in result.reading.split("not using")[1]
    assert read(path, label="title", labelled=labelled).contents == ["of wool"]


def test_columns_by_number_mean_that_there_is_no_header(write, read):
    assert read(write("a.tsv", "x\tfirst\ny\tsecond\n"), text="2", label="1").contents == ["first", "second"]


def test_one_column_of_texts(write, read):
    result = read(write("a.csv", 'text\none; two\n""\n"a, b"\nc, d\n'), labelled=False)
    assert result.contents == ["one; two", "", "a, b", "c, d"]


@pytest.mark.parametrize(
    ("cell", "options", "labels"),
    [
        ("A", {}, [Label(("A",), bare=True)]),
        (">50K", {}, [Label((">50K",), bare=True)]),
        ("/A/B>C/", {"separator": "/"}, [Label(("A", "B>C"))]),
        ("A>B; C;C;", {"label_separator": ";"}, [Label(("A", "B")), Label(("C",), bare=True)]),
        ("0117", {"code_levels": "2,4,6"}, [Label(("01", "0117"))]),
        ("['A', 'B']", {"separator": ">"}, [Label(("A", "B"))]),
        ("['A', 'B']", {}, []),
        ("117", {"code_levels": "2,4,6"}, []),
        ("****", {"code_levels": "2,4,6"}, []),
    ],
)
def test_a_label_cell(cell, options, labels, write, read):
    result = read(write("a.csv", f'text,label\na,"{cell}"\n'), **options)
    assert result.labels == [labels] and bool(result.rejects) == (not labels)


def test_several_labels_in_a_cell_are_not_taken_for_one(write, read):
    assert "--label-separator '|'" in read(write("a.csv", "text,labels\na,x|y\n")).rejects[2].reason


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_notes_a_title_and_number_cells(tmp_path, read):
    rows = [[], [None, "An index"], [None, "SIC87", "ITEM DESCRIPTION"], [None, 1111, 2.5], []]
    rows += [[None, "****", "see above"], [None, datetime.date(2020, 1, 2), "oops"]]
    result = read(save_workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=rows), code_levels="2,4")
    assert (result.lines, result.contents[0], result.paths[0]) == ([4, 6, 7], "2.5", ["11 > 1111"])
    assert "--code-levels" in result.rejects[6].reason and "date" in result.rejects[7].reason


def test_two_sheets_of_documents_need_a_choice(tmp_path, read):
    path = save_workbook(tmp_path / "a.xlsx", one=[["text", "label"], ["a", 1]], two=[["text", "label"], ["b", 1]])
    assert read(path, sheet="Two").contents == ["b"]
    for options in ({}, {"sheet": "three"}):
        with pytest.raises(InputError, match=r'"one", "two".*--sheet'):
            read(path, **options)


def test_parquet_with_lists_and_damage(write, read):
    data = pandas.DataFrame({"n": [1, 2], "text": ["a", None], "paths": [[["A", "B"], ["C"]], [["C"]]]}).to_parquet()
    result = read(write("a.parquet", data), keep="n")
    assert (result.contents, result.paths, result.kept) == (["a", ""], [["A > B", "C"], ["C"]], {"n": [1, 2]})
    with pytest.raises(InputError, match="cut short"):
        read(write("a.parquet", data[:-20]))
