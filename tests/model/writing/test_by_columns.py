"""Output that is built by columns has the bytes that the records, one by one, would give."""

import csv
import gzip
import json

import pytest

import streamhier
from streamhier.model.writing.rendering import Renderer
from streamhier.model.writing.tables import delimited, json_lines
from tests import corpora

ODD = {"aaa": 'say "hi", twice', "aab": "=SUM(A1)", "ab": "salt; coarse", "bab": "a > b", "b": "[x] é\\"}
CELLS = ["plain", "a,b", 'a "b"', "=1+1", " +x", "-5", "'quoted", "two\nlines\r", "\u3000＝x", "", "\x01é"]


@pytest.fixture(scope="module", params=["names", "titles"])
def odd(request, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("odd"), corpora.documents(900, corpora.uneven(corpora.PATHS), noise=0.6)
    rules = {"zzz": rows[0]["path"]}
    if request.param == "names":
        rows = [row | {"path": [ODD.get(name, name) for name in row["path"]]} for row in rows]
        return streamhier.train(rows, folder / "model", features="words")
    nodes = {name: path[at - 1] if at else "" for path in corpora.PATHS for at, name in enumerate(path)}
    with open(folder / "taxonomy.csv", "w", newline="", encoding="utf-8") as file:
        titled = ([name, parent, ODD.get(name, f"{name} title" * (name != "ba"))] for name, parent in nodes.items())
        csv.writer(file).writerows([["id", "parent", "title"], *titled])
    return streamhier.train(rows, folder / "model", taxonomy=folder / "taxonomy.csv", features="words", rules=rules)


@pytest.mark.parametrize("ending", ["jsonl", "csv", "tsv.gz"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top_k": 3, "code_column": "code", "keep": ["note", "mixed"]},
        {"top_k": 4, "precision": 0.97, "keep": ["text", "note"], "code_column": "code"},
        {"precision": 0.9, "level": "full"},
        {"threshold": 0.01, "max_labels": 3},
    ],
    ids=str,
)
def test_the_bytes_are_those_of_the_records(odd, tmp_path, monkeypatch, ending, options):
    rows = [{"text": row["text"]} for row in corpora.documents(200, seed=1, noise=0.8)]
    rows += [{"text": ""}, {"text": "unheard"}, {"text": "zzz"}, {"text": ["a list"]}]
    for at, row in enumerate(rows):
        row |= {"note": CELLS[at % len(CELLS)], "mixed": [None, 1.5, True, [1], "=x", 3e-5][at % 6]}
        row |= {"id": CELLS[at % 8]} if at % 3 else {}
    file = tmp_path / "in.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def written(name):
        path = tmp_path / f"{name}.{ending}"
        odd.predict(file, output=path, on_error="skip", rejects=tmp_path / f"{name}.bad", **options)
        return gzip.decompress(path.read_bytes()) if ending.endswith("gz") else path.read_bytes()

    def table(self, rows, kept, delimiter):
        return delimited([self.columns.row(record, kept) for record in self.records(rows)], delimiter)

    by_columns = written("quick")
    monkeypatch.setattr(Renderer, "json_lines", lambda self, rows: json_lines(self.records(rows)))
    monkeypatch.setattr(Renderer, "table", table)
    assert by_columns == written("slow")
    assert by_columns.count(b"\n") >= len(rows)
