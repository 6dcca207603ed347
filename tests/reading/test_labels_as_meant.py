"""Labels and columns that could be read in another way than their makers meant."""

import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from streamhier.core.errors import InputError

pytestmark = pytest.mark.usefixtures("flags")


def test_a_list_whose_items_hold_the_separator_is_several_paths(write, read):
    lines = [{"text": "a", "kind": ["x--y", "z--w"]}, {"text": "b", "kind": ["x", "y"]}]
    result = read(write("a.jsonl", "\n".join(map(json.dumps, lines))), label="kind", separator="--")
    assert result.paths == [["x > y", "z > w"], ["x > y"]]


def test_numbered_classes_with_ticks_are_no_levels(write, read):
    assert read(write("a.csv", "text,class_1,class_2,class_3\na,0,1,0\nb,0,0,1\n")).paths == [["class_2"], ["class_3"]]
    assert read(write("b.csv", "text,class_1,class_2\na,x,y\n")).paths == [["x > y"]]


def test_class_names_that_are_numerals(write, read):
    features = {"info": {"features": {"label": {"names": ["1", "2", "3"], "_type": "ClassLabel"}}}}
    table = pyarrow.table({"text": list("abc"), "label": [0, 2, -1]}, metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, path := write("a.parquet", ""))
    assert read(path).paths == [["1"], ["3"], []]


@pytest.mark.parametrize(
    ("value", "format_", "label"),
    [(10.1, "0.00", "10.10"), (111, "00\\.00", "01.11"), (12345, '0"-"00', "123-45"), (1.234, "0.00", "1.234")],
)
def test_a_code_in_a_workbook_is_as_it_is_shown_and_a_price_stays_a_number(write, read, value, format_, label):
    book = openpyxl.Workbook()
    book.active.append(["text", "label", "price"])
    book.active.append(["a", value, 2.5])
    book.active["B2"].number_format, book.active["C2"].number_format = format_, "0.00"
    book.save(path := write("a.xlsx", ""))
    result = read(path, keep="price")
    assert (result.paths, result.kept["price"]) == ([[label]], [2.5])


def test_labels_of_fasttext_that_run_together(write, read):
    assert read(write("a.txt", "__label__tea__label__jam a note\n")).paths == [["tea", "jam"]]


def test_single_quotes_have_a_flag_that_the_error_names(write, read):
    path = write("a.csv", "label;text\nSport;a goal\nWeather;'rain; then sun'\n")
    assert "--quote" in read(path).rejects[3].reason
    assert read(path, quote="'").contents == ["a goal", "rain; then sun"]


@pytest.mark.parametrize(("form", "hint"), [("{0}\t{1}", "--text 1 --label 2"), ("{1}\t{0}", "--text 2 --label 1")])
def test_the_hint_for_a_table_without_a_header_follows_its_cells(write, read, form, hint):
    with pytest.raises(InputError, match=hint):
        read(write("a.tsv", "\n".join(form.format(f"the match of day {at}", at % 2) for at in range(9))))
