"""Files that are a document each."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import streamhier
from tests import corpora, documents

pytest.importorskip("kreuzberg", exc_type=ImportError)
TEXTS = [f"Café {text} {text}" for text in corpora.PROBES[:12]]


def without_ids(records):
    return [(record["path"], record["score"]) for record in records]


@pytest.mark.parametrize("suffix", documents.WRITERS)
def test_a_text_gets_the_same_answer_in_any_kind_of_file(stock, tmp_path, suffix):
    files = [tmp_path / f"{at:02}{suffix.upper() if at % 2 else suffix}" for at in range(len(TEXTS))]
    for file, text in zip(files, TEXTS, strict=True):
        file.write_bytes(documents.WRITERS[suffix](text))
    expected = without_ids(stock.predict(TEXTS))
    assert without_ids(stock.predict(tmp_path)) == without_ids(stock.predict(files)) == expected
    assert stock.predict(str(files[0]))[0]["id"] == str(files[0])


def test_they_are_labelled_by_their_folders_or_by_files_of_subjects(tmp_path):
    for at, (suffix, write) in enumerate(documents.WRITERS.items()):
        (folder := tmp_path / "train" / f"class {at}").mkdir(parents=True)
        (folder / f"a{suffix}").write_bytes(write(f"about word{at}"))
    model = streamhier.train(tmp_path / "train", tmp_path / "model", features="words")
    (tmp_path / "17.pdf").write_bytes(documents.pdf("word3"))
    (tmp_path / "17.key").write_text("class 3\n")
    assert model.inspect()["classes"] == 6 and model.evaluate(tmp_path / "17.pdf")["accuracy"] == 1


def test_a_scan_and_a_damaged_file_are_bad_rows_with_their_names(stock, tmp_path):
    (folder := tmp_path / "new").mkdir()
    files = {"a.docx": documents.docx("text")[:99], "b.pdf": documents.pdf(""), "c.pdf": documents.pdf(TEXTS[0])}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    with pytest.raises(streamhier.InputError, match=r"new.a\.docx: the file is damaged"):
        stock.predict(folder)
    records = stock.predict(folder, on_error="skip", rejects=tmp_path / "rejects.jsonl")
    assert "OCR" in records[1]["skipped"] and records[2]["path"]
    assert [one["file"] for one in corpora.read_jsonl(tmp_path / "rejects.jsonl")] == [
        str(folder / name) for name in list(files)[:2]
    ]


def test_an_unknown_label_names_its_file(tmp_path):
    for name in "a", "b", "zebra":
        (tmp_path / "train" / name).mkdir(parents=True)
        (tmp_path / "train" / name / "1.txt").write_text(name)
    with pytest.raises(streamhier.InputError, match=r"train.zebra.1\.txt: category"):
        streamhier.train(tmp_path / "train", tmp_path / "model", taxonomy=["a", "b"])


def test_nothing_is_fetched_from_a_link(stock, tmp_path):
    asked = []

    class Watcher(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Watcher) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "a.html").write_bytes(documents.page(TEXTS[0], f"http://127.0.0.1:{server.server_port}/x"))
        assert stock.predict(tmp_path / "a.html")[0]["path"]
        server.shutdown()
    assert not asked


def test_without_the_extra_the_error_names_it_even_if_rows_are_skipped(stock, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kreuzberg", None)
    (tmp_path / "a.pdf").write_bytes(documents.pdf("text"))
    with pytest.raises(streamhier.InputError, match=r"a\.pdf: .*streamhier\[documents\]"):
        stock.predict(tmp_path, on_error="skip")


def test_lines_of_a_pdf_that_look_like_a_table_are_read_once(tmp_path, read):
    text = (
        "the play dress rag small blue in doll for children garden small doll play who rag at noon in garden "
        "doll play garden to for bricks dress who at noon for garden rag in children red"
    )
    (tmp_path / "a.pdf").write_bytes(documents.pdf(text))
    assert read(tmp_path, labelled=False).contents[0].split() == text.split()
