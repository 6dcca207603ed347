"""What every reader promises."""

import csv
import gzip
import io
import json
import pickle
from typing import NamedTuple

import openpyxl
import pandas
import pytest

from streamhier.core.options.reading import ReadOptions
from streamhier.reading.source import Source


class Document(NamedTuple):
    id: str
    text: str
    vector: dict
    label: str


LABELS = ["0117", "117", "NA", "null"]
DOCUMENTS = [
    Document(f"{row:03}", f"café 日本 {row}" if row != 5 else "", {row + 7: 0.5, row % 2: -2.0}, LABELS[row // 10])
    for row in range(40)
]
COLUMNS = ["id", "text", "label"]


def rows(documents):
    return [[document.id, document.text, document.label] for document in documents]


def table(documents, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([COLUMNS, *rows(documents)])
    return text.getvalue().encode()


def workbook(documents):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [COLUMNS, *rows(documents)]:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def lines(line):
    return lambda documents: "".join(line(document) + "\n" for document in documents).encode()


def features(document):
    return " ".join(f"{index}:{value}" for index, value in document.vector.items())


def frame(documents):
    return pandas.DataFrame(rows(documents), columns=COLUMNS)


FILES = {
    "a.jsonl": lines(lambda d: json.dumps({"id": d.id, "text": d.text, "label": d.label})),
    "vectors.jsonl": lines(lambda d: json.dumps({"id": d.id, "vector": d.vector, "label": d.label})),
    "a.csv": lambda documents: table(documents, ","),
    "a.tsv": lambda documents: table(documents, "\t"),
    "a.xlsx": workbook,
    "a.parquet": lambda documents: frame(documents).to_parquet(),
    "vectors.svm": lines(lambda d: f"{d.label} {features(d)}"),
    "fasttext.txt": lines(lambda d: f"{'__label__' * bool(d.label)}{d.label} {d.text}"),
    "a.vw": lines(lambda d: f"{d.label} '{d.id}| {d.text}"),
    "vectors.vw": lines(lambda d: f"{d.label} '{d.id}|f {features(d)}"),
}
OBJECTS = {
    "frame": frame,
    "dicts": lambda documents: (dict(zip(COLUMNS, row, strict=True)) for row in rows(documents)),
    "vectors as dicts": lambda documents: [{"id": d.id, "vector": d.vector, "label": d.label} for d in documents],
    "pairs": lambda documents: [(d.text, d.label) for d in documents],
}
WITHOUT_IDS = ("vectors.svm", "fasttext.txt", "pairs", "folder")


@pytest.fixture(params=[*FILES, *OBJECTS, "folder"])
def kind(request):
    return request.param


@pytest.fixture
def make(kind, write, tmp_path):
    def make(documents=DOCUMENTS):
        if kind in FILES:
            return write(kind, FILES[kind](documents))
        if kind in OBJECTS:
            return OBJECTS[kind](documents)
        for document in documents:
            (tmp_path / document.label).mkdir(exist_ok=True)
            (tmp_path / document.label / f"{document.id}.txt").write_bytes(document.text.encode())
        return tmp_path

    return make


def contents(kind):
    return [document.vector if "vectors" in kind else document.text for document in DOCUMENTS]


def test_documents_come_in_order_with_labels_and_ids_as_typed(kind, make, read):
    result = read(make())
    assert result.contents == contents(kind)
    assert result.paths == [[document.label] for document in DOCUMENTS]
    assert kind in WITHOUT_IDS or result.ids == [document.id for document in DOCUMENTS]
    assert result.lines == sorted(set(result.lines)) and not result.rejects and result.reading


def test_small_blocks_pickle_add_up_and_give_the_same_rows(make, read, gather):
    source = Source(make(), ReadOptions(), labelled=True, block_bytes=100)
    blocks = pickle.loads(pickle.dumps(list(source.blocks())))
    assert len(blocks) > 2
    assert sum(block.size for block in blocks) == (source.size or 0)
    assert gather(block.parse() for block in blocks) == read(make())


def test_labels_stay_out_when_they_are_not_wanted(kind, make, read):
    result = read(make(), labelled=False)
    assert result.contents == contents(kind)
    assert not any(result.labels) and not result.rejects


def test_a_row_without_a_label_is_rejected_but_keeps_its_place(make, read):
    documents = [DOCUMENTS[0]._replace(label=""), *DOCUMENTS[1:]]
    result = read(make(documents))
    assert list(result.rejects) == result.lines[:1]
    assert "no label" in result.rejects[result.lines[0]].reason
    assert result.paths == [[], *([document.label] for document in DOCUMENTS[1:])]
    assert not read(make(documents), labelled=False).rejects


@pytest.mark.parametrize("name", FILES)
def test_the_content_tells_the_format_and_the_compression(name, write, read):
    data = FILES[name](DOCUMENTS)
    assert read(write("nameless", gzip.compress(data))) == read(write(name, data))


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(("xlsx", "parquet"))])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(lambda text: text.replace("\n", "\r").encode(), id="cr"),
        pytest.param(lambda text: text[:-1].encode(), id="no last newline"),
        pytest.param(lambda text: (text + "\n \n").encode("utf-8-sig"), id="bom"),
        pytest.param(lambda text: text.encode("utf-16"), id="utf-16"),
        pytest.param(lambda text: text.encode("utf-16-be"), id="utf-16 without a mark"),
    ],
)
def test_line_ends_and_encodings_do_not_matter(name, save, write, read):
    data = FILES[name](DOCUMENTS)
    assert read(write(name, save(data.decode().replace("\r", ""))), block_bytes=333) == read(write(name, data))
