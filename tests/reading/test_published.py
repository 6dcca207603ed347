"""Corpora in the shapes that their publishers and other programs give them."""

import bz2
import json
import lzma
from decimal import Decimal

import numpy as np
import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from streamhier.core.errors import InputError
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import MAX_BLOCK_ROWS
from streamhier.reading.source import Source

pytestmark = pytest.mark.usefixtures("flags")

A, B = "http://x.org/a", "http://x.org/b"
RECORD = {"text": "tea", "subjects": [{"uri": A, "label": "Tea"}, {"uri": B}]}
ANNIF = {
    "a.tsv": f"tea\t<{A}> <{B}>\n",
    "tabs.tsv": f"tea\t<{A}>\t{B}\r\n",
    "a.csv": f"document_id,text,subject_uris\n1,tea,<{A}> <{B}>\n",
    "a.jsonl": json.dumps(RECORD),
    "a.json": json.dumps(RECORD, indent=2),
}


@pytest.mark.parametrize("name", ANNIF)
def test_subjects_as_uris(name, write, read):
    result = read(write(name, ANNIF[name]))
    assert (result.contents, result.paths) == (["tea"], [[A, B]]) and all(label.bare for label in result.labels[0])
    assert read(write(name, ANNIF[name]), labelled=False).contents == ["tea"]


def test_a_folder_of_texts_with_files_of_subjects(tmp_path, read):
    files = {"1.txt": "tea", "1.tsv": f"<{A}>\tTea\n<{B}>\tJam\n", "1.key": "Tea", "1.pdf": "%PDF-"}
    for name, text in (files | {"2.txt": "jam", "2.key": "fruit > jam\n", "3.txt": "lost"}).items():
        (tmp_path / name).write_text(text)
    result = read(tmp_path)
    assert (result.contents, result.paths) == (["tea", "jam", ""], [[A, B], ["fruit > jam"], []])
    assert result.places[3].endswith("3.txt") and "the file has no label" in result.rejects[3].reason


@pytest.mark.parametrize(
    ("cell", "options", "paths"),
    [
        ("k__A; p__B; c__; o__", {"separator": ";"}, ["k__A > p__B"]),
        ("k__A; p__; c__C", {"separator": ";"}, ["k__A > c__C"]),
        ("A;;C", {"separator": ";"}, []),
        ("A;;C", {"separator": ";", "skip_empty_levels": True}, ["A > C"]),
        (r"Food > Salt\, coarse, Sale", {"label_separator": ","}, ["Food > Salt, coarse", "Sale"]),
        (f"<{A}>,<{B}>", {}, []),
        (f"<{A}>, <{B}>", {"label_separator": ","}, [A, B]),
        ("B1.20.7", {"code_separator": "."}, ["B1 > B1.20 > B1.20.7"]),
        ("11-1010", {"code_levels": "2,4,6,7", "padded_codes": True}, ["11-0000 > 11-1000 > 11-1010"]),
        ("110", {"code_levels": "2,3,4", "padded_codes": True}, []),
        ("48-49", {"code_levels": "2,3"}, ["48-49"]),
    ],
)
def test_a_label(cell, options, paths, read):
    assert read([("text", cell)], **options).paths == [paths]


@pytest.mark.parametrize("line", [2, 322])
def test_a_stray_cell_in_a_table_without_a_header_is_a_bad_row_wherever_it_is(line, write, read):
    rows = ["a,salt, coarse" if at == line else "a,tea" for at in range(1, 400)]
    assert list(read(write("a.csv", "\n".join(rows)), text="2", label="1").rejects) == [line]


def test_the_header_can_be_named_by_its_line(write, read):
    path = write("a.csv", "text,label\ntitle,class\ntea,a\n")
    assert read(path, header=2).contents == ["tea"]
    assert read(write("b.csv", "1,2\n2,1\n"), header=0, text="1", label="2").contents == ["1", "2"]


@pytest.mark.parametrize("first", [{"title": "a"}, {"title": "a", "body": "b"}], ids=["compiled", "in Python"])
def test_a_key_that_first_appears_late_is_a_bad_row_or_read_by_name(first, write, read):
    late = [first | {"label": "x", key: "z"} for key in ("brand", "summary", "summary", "subcategory")]
    path = write("a.jsonl", "\n".join(map(json.dumps, [first | {"label": "x", "n": 1}] * 1500 + late)))
    rejects = read(path).rejects
    assert list(rejects) == [1502, 1503] and '"summary"' in rejects[1502].reason
    assert read(path, text=["title", "brand"]).contents[1499:1501] == ["a", "a\nz"]
    with pytest.raises(InputError, match='no record has the key "brnd"'):
        read(path, text=["title", "brnd"])


@pytest.mark.parametrize("form", ["jsonl", "parquet", "frame"])
def test_an_embedding_is_never_text(form, write, read):
    frame = pandas.DataFrame({"embedding": [np.array([0.5, -1], np.float32)], "label": ["a"]})
    data = {"jsonl": frame.to_json(orient="records", lines=True), "parquet": frame.to_parquet()}
    result = read(write("a", data[form]) if form in data else frame)
    assert result.contents == [""] and "list of numbers" in result.rejects[1].reason


COLUMNS = {"text": ["a", "b", None], "label": ["x", "y", "x"]}


def tables():
    import dask.dataframe

    yield COLUMNS
    yield dask.dataframe.from_pandas(pandas.DataFrame(COLUMNS), npartitions=2)
    yield pyarrow.table(COLUMNS)
    yield pyarrow.table(COLUMNS).to_reader(2)


def test_dicts_of_columns_dask_frames_and_arrow_streams_give_a_record_a_row(read):
    for table in tables():
        result = read(table)
        assert (result.contents, result.paths, result.lines) == (["a", "b", ""], [["x"], ["y"], ["x"]], [1, 2, 3])


def test_polars_and_duckdb(read):
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    frame = polars.DataFrame(COLUMNS)
    assert read(frame) == read(frame.lazy()) == read(duckdb.from_arrow(pyarrow.table(COLUMNS))) == read(COLUMNS)
    assert read(frame["label"], labelled=False).contents == COLUMNS["label"]


def test_an_arrow_stream_is_read_lazily_and_in_small_blocks():
    def batches():
        yield pyarrow.record_batch({"text": ["a"] * (MAX_BLOCK_ROWS + 1)})
        raise AssertionError("read too far")

    reader = pyarrow.RecordBatchReader.from_batches(pyarrow.schema({"text": "string"}), batches())
    assert len(next(Source(reader, ReadOptions(), labelled=False).blocks()).parse()) == MAX_BLOCK_ROWS


LINE = b'{"text": "a", "label": "b"}\n'


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress, zstandard.compress])
def test_a_second_stream_that_is_damaged_at_its_start_is_an_error(compress, write, read):
    with pytest.raises(InputError, match="damaged"):
        read(write("a", compress(LINE) + b"?" + compress(LINE)[1:]))


def test_xz_streams_may_be_padded(write, read):
    assert read(write("a", (lzma.compress(LINE) + bytes(8)) * 2)).contents == ["a", "a"]


def test_a_zstd_window_that_is_too_large_is_not_called_damage(write, read):
    frame = b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + (len(LINE) << 3 | 1).to_bytes(3, "little") + LINE
    with pytest.raises(InputError, match=r"window .*--long=31"):
        read(write("a", frame))


def test_vowpal_wabbit_features_do_not_depend_on_what_else_a_file_has(write, read):
    both, one = write("a.vw", "1 |f 3:1 |g 4:1\n1 |f 3:1\n"), write("b.vw", "1 |f 3:1\n")
    for files in ([both, one], [one, both]):
        assert len({str(vector) for vector in read(files).contents if len(vector) == 1}) == 1


def test_vowpal_wabbit_features_with_no_name_or_a_word_for_a_value(write, read):
    unnamed, paris, rome = read(write("a.vw", "1 | :1 :2 :3\n1 | city:paris\n1 | city:rome\n")).contents
    assert unnamed == {0: 1, 1: 2, 2: 3} and list(paris.values()) == [1] and paris != rome


def test_only_ascii_white_space_ends_a_fasttext_label(write, read):
    assert read(write("a.txt", "__label__New\xa0York so big\n")).paths == [["New\xa0York"]]


def test_merged_cells_repeat_errors_are_bad_rows_and_column_numbers_are_the_sheets(tmp_path, read):
    book = openpyxl.Workbook()
    for row in (["a", "Toys", "Kites"], ["b", None, "Dolls"], ["c", "Books", "#N/A"], ["d", "Books", "=A1"]):
        book.active.append([None, *row])
    book.active.append([None, "#REF!", "#REF!", "#REF!"])
    book.active.merge_cells("C1:C2")
    book.save(tmp_path / "a.xlsx")
    result = read(tmp_path / "a.xlsx", text="2", label=["3", "4"])
    assert result.paths == [["Toys > Kites"], ["Toys > Dolls"], [], [], []]
    assert "D3 is #N/A" in result.rejects[3].reason and "D4 is a formula" in result.rejects[4].reason


@pytest.mark.parametrize(
    ("labels", "kind"), [([Decimal(10), Decimal("0.1")], pyarrow.decimal128(20, 9)), ([10, 0.1], "float32")]
)
def test_numbers_in_parquet_are_labels_as_the_user_sees_them(labels, kind, tmp_path, read):
    table = pyarrow.table({"text": ["a", "b"], "label": pyarrow.array(labels, kind)})
    pyarrow.parquet.write_table(table, tmp_path / "part-0.parquet")
    pyarrow.parquet.write_metadata(table.schema, tmp_path / "_common_metadata")
    assert read(tmp_path).paths == read(table.to_pandas()).paths == [["10"], ["0.1"]]


@pytest.mark.parametrize("value", ["1" * 21, '"\\ud800"', "[" * 300 + "]" * 300])
def test_a_kept_value_that_cannot_be_carried_through_is_a_bad_row(value, write, read):
    lines = [f'{{"text": "a", "n": {own}}}\n' for own in ("1" * 20, '"\\ud83d\\ude00"', value)]
    result = read(write("a.jsonl", "".join(lines)), keep="n", labelled=False)
    assert result.kept["n"] == [int("1" * 20), "😀", None] and "--keep" in result.rejects[3].reason


@pytest.mark.parametrize("kind", ["timestamp[ns]", "time64[ns]"])
def test_a_kept_time_has_its_nanoseconds(kind, read):
    table = pyarrow.table({"text": ["a"], "at": pyarrow.array([123456789], kind)})
    assert str(read(table, keep="at", labelled=False).kept["at"][0]).endswith("00:00:00.123456789")
