"""Where documents come from: paths, pipes, compressed files, folders and Python objects."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas
import pytest
import zstandard

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_DEPTH, MAX_ROW_BYTES
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import MAX_BLOCK_ROWS, Label
from streamhier.reading.source import Source

pytestmark = pytest.mark.usefixtures("flags")

TEXTS = [f"word{number}" for number in range(300)]
DATA = "".join(f'{{"text": "{text}", "label": "a"}}\n' for text in TEXTS).encode()
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


def blocks(data, **settings):
    return list(Source(data, ReadOptions(), labelled=True, **settings).blocks())


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_every_member_of_a_compressed_file_is_read(compress, write, read):
    path = write("a.jsonl.x", compress(DATA) + compress(DATA))
    assert read(path, block_bytes=len(DATA)).contents == TEXTS * 2
    assert sum(block.size for block in blocks(path, block_bytes=len(DATA))) == path.stat().st_size


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_truncated_file_is_refused(compress, write, read):
    with pytest.raises(InputError, match=r"a\.z:\d+: .* cut short"):
        read(write("a.z", compress(DATA)[:-9]))


def test_globs_lists_and_folders_of_parts_go_in_order_of_name(tmp_path, read):
    for name in ("b", "a[1]"):
        (tmp_path / f"{name}.csv").write_text(f"text,label\n{name},x\n")
    (tmp_path / "_SUCCESS").touch()
    files = sorted(tmp_path.glob("*.csv"))
    for data in (str(tmp_path / "*.csv"), str(tmp_path / "**/*.csv"), list(map(str, files)), iter(files), tmp_path):
        assert read(data).contents == ["a[1]", "b"]
    assert Source(tmp_path, ReadOptions(), labelled=True).files == files


@pytest.mark.parametrize(("name", "cause"), [("gone.csv", "no such file"), ("*.gone", "no file matches")])
def test_a_missing_file_fails_before_anything_is_read(name, cause, write, tmp_path):
    with pytest.raises(InputError, match=cause):
        Source([write("a.jsonl", DATA), tmp_path / name], ReadOptions(), labelled=True)


def test_standard_input(monkeypatch, read):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(DATA))))
    assert Source("-", ReadOptions(), labelled=True).size is None
    assert read("-").contents == TEXTS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_blocks_of_a_named_pipe_carry_their_bytes(tmp_path, gather):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(DATA,), daemon=True).start()
    sent = pickle.dumps(blocks(pipe, block_bytes=1000))
    assert gather(block.parse() for block in pickle.loads(sent)).contents == TEXTS


def test_a_block_of_a_plain_file_travels_as_its_place(write, monkeypatch):
    path = write("a.jsonl", DATA)
    monkeypatch.chdir(path.parent)
    sent = pickle.dumps(blocks(path.name)[0])
    monkeypatch.chdir(path.parent.parent)
    assert len(sent) < len(DATA) / 5
    assert pickle.loads(sent).parse().content.tolist() == TEXTS
    path.write_bytes(DATA[:100])
    with pytest.raises(InputError, match="changed"):
        pickle.loads(sent).parse()


@pytest.mark.parametrize("count", [0, 1, MAX_BLOCK_ROWS - 1, MAX_BLOCK_ROWS, MAX_BLOCK_ROWS + 1])
def test_blocks_are_capped_in_rows(count, write):
    for data in (write("a.svm", "1 2:3\n" * count), [("a", "b")] * count):
        lines = [block.parse().lines for block in blocks(data)]
        assert all(len(own) <= MAX_BLOCK_ROWS for own in lines)
        assert [line for own in lines for line in own] == list(range(1, count + 1))


@pytest.mark.parametrize("form", ['{{"text": "{}", "label": "a"}}\n', 'text,label\n"{}",a\n'])
def test_a_large_document_works_and_one_over_the_limit_is_refused(form, write):
    assert blocks(write("a", form.format("x" * 10_000_000)))[-1].parse().content.offsets[-1] == 10_000_000
    with pytest.raises(InputError, match=r"a\.\w+:[12]: .*limit of 16 MB"):
        blocks(write("a.csv" if "," in form[:5] else "a.jsonl", form.format("x" * MAX_ROW_BYTES)))


def test_a_path_over_the_depth_limit_stops_the_run(write, read):
    line = '{{"text": "", "path": {}}}\n'.format
    assert len(read(write("a.jsonl", line([1] * MAX_DEPTH))).labels[0][0].parts) == MAX_DEPTH
    with pytest.raises(InputError, match=r"a\.jsonl:2: .*limit"):
        read(write("a.jsonl", line([1]) + line([1] * (MAX_DEPTH + 1))), on_error="skip")


def test_cp1252_is_noticed_however_late_it_shows(write, read):
    result = read(write("a.csv", ("text,label\n" + f"{'a' * 999},b\n" * 300 + "café €5,b").encode("cp1252")))
    assert result.contents[-1] == "café €5" and "cp1252" in result.reading


def test_another_code_page_is_asked_for_and_not_guessed(write, read):
    path = write("a.csv", "text,label\nпривет мир,b\n".encode("cp1251"))
    with pytest.raises(InputError, match=r"a\.csv:2: .*--encoding"):
        read(path)
    assert read(path, encoding="cp1251").contents == ["привет мир"]


@pytest.mark.parametrize("form", [b"%b,b\n", b'{"text": "%b", "label": "b"}\n', b"__label__b %b\n"])
def test_a_damaged_byte_in_stated_utf8_spoils_only_its_row(form, write, read):
    header = b"text,label\n" * form.startswith(b"%")
    result = read(write("a", header + form % "été".encode() + form % b"\xff"), encoding="utf-8")
    assert result.contents == ["été", ""]
    assert [reject.reason.count("UTF-8") for reject in result.rejects.values()] == [1]


def test_what_is_not_documents_is_refused(write, read):
    for data, cause in [(bytes(range(256)) * 9, "not text"), (b"PK\x03\x04", "workbook"), (b"Dear all\n", "--format")]:
        with pytest.raises(InputError, match=cause):
            read(write("a", data))


def test_a_folder_tree(tmp_path, read):
    (tmp_path / "Arts/Music").mkdir(parents=True)
    (tmp_path / "Arts/.DS_Store").write_bytes(b"\0")
    (tmp_path / "Arts/a.png").write_bytes(bytes(9))
    (tmp_path / "Arts/b.txt").write_bytes("une crème brûlée à Noël".encode("cp1252"))
    (tmp_path / "Arts/Music/c.txt").write_bytes("jazz".encode("utf-16"))
    result = read(tmp_path)
    assert result.ids == ["Arts/Music/c.txt", "Arts/a.png", "Arts/b.txt"]
    assert result.contents == ["jazz", "", "une crème brûlée à Noël"] and result.paths == [
        ["Arts > Music"],
        [],
        ["Arts"],
    ]
    assert result.places[2].endswith("a.png") and "not text" in result.rejects[2].reason


def test_strings_are_texts_when_labels_are_not_wanted(write, read):
    path = write("a.jsonl", DATA)
    texts = [str(path), "", "é"]
    assert read(texts, labelled=False).contents == texts
    assert read(texts, labelled=False) == read(iter(texts), labelled=False) == read(np.array(texts), labelled=False)
    assert read([path], labelled=False).contents == TEXTS


def test_pairs_take_names_numbers_and_paths(read):
    result = read([("a", 7), ("b", "7"), ("c", np.float64(7)), ("d", ["A", 7]), ("e", "A>7"), 5])
    assert result.labels == [[Label(("7",), bare=True)]] * 3 + [[Label(("A", "7"))]] * 2 + [[]]
    assert "int is not a document" in result.rejects[6].reason


def test_a_generator_is_read_lazily_and_may_reuse_its_dict():
    def documents(record):
        for number in range(1000):
            record["text"] = f"{number:05}"
            yield record
        raise AssertionError("read too far")

    first = next(Source(documents({"label": "a"}), ReadOptions(), labelled=True, block_bytes=10).blocks())
    assert first.parse().content.tolist() == ["00000", "00001"]


def test_batches_pass_through_in_their_place():
    batch = blocks([("b", "x")])[0].parse()
    first, second, third = (block.parse() for block in blocks([("a", "x"), batch, ("c", "x")]))
    assert second is batch and first.content.tolist() + third.content.tolist() == ["a", "c"]


@pytest.mark.parametrize("vector", [{1: float("nan")}, {1: 1e39}, {-1: 1}, {"x": 1}, {1.5: 1}, [1, 2]])
def test_a_bad_vector_is_rejected(vector, read):
    result = read([{"vector": {"3": 1}, "label": "a"}, {"vector": vector, "label": "a"}])
    assert result.contents == [{3: 1}, {}] and list(result.rejects) == [2]


def test_a_data_frame_with_gaps_and_a_named_index(read):
    columns = {"id": [4, 9], "text": ["a", None], "level 1": [7, 8], "level 2": [71, None], "price": [1.5, None]}
    result = read(pandas.DataFrame(columns).set_index("id"), keep="price")
    assert (result.ids, result.contents, result.paths) == (["4", "9"], ["a", ""], [["7 > 71"], ["8"]])
    assert result.kept == {"price": [1.5, None]}


def test_a_missing_extra_names_its_command(write, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pip install 'streamhier\[parquet\]'"):
        read(write("a.parquet", b"PAR1\x15"))


def test_imports_are_light():
    script = """
import sys, streamhier.core.options.reading, streamhier.taxonomy.files
assert "numpy" not in sys.modules
import streamhier.reading.source
assert not {"numba", "pandas", "pyarrow", "python_calamine", "rdflib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
