import gzip
import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

import streamhier
from streamhier import InputError, OptionError
from streamhier.model.writing.output import OutputFile
from streamhier.model.writing.tables import json_lines
from streamhier_store.segment import Segment
from tests.corpora import (
    PATHS,
    PROBES,
    answers,
    documents,
    read_jsonl,
    read_table,
    tree,
    typical,
    write_jsonl,
    write_table,
)
from tests.systems import files_in

ROWS = documents(20, seed=1)


@pytest.fixture
def parts(tmp_path):
    """Four files, so four blocks, whose rows have no ids."""
    folder = tmp_path / "in"
    folder.mkdir()
    return [write_jsonl(folder / f"{at}.jsonl", documents(30, seed=at, ids=False)) for at in range(4)]


@pytest.fixture
def stop_after(monkeypatch):
    """stop_after(n) stops labelling once n blocks are written, and returns a list of the blocks' sizes."""
    write = OutputFile.write

    def after(count):
        written = []

        def stopping(self, records):
            if len(written) == count:
                raise KeyboardInterrupt
            write(self, records)
            written.append(records.rows)

        monkeypatch.setattr(OutputFile, "write", stopping)
        return written

    return after


def test_many_files_keep_their_order_and_ids_and_other_rows_get_their_number(stock, tmp_path, parts):
    named = write_table(tmp_path / "named.csv", [{"id": "007", "text": typical(PATHS[3])}, {"id": "", "text": "x"}])
    records = stock.predict([parts[0], named, *parts[1:]], workers=2)
    assert [one["id"] for one in records] == [*map(str, range(1, 31)), "007", *map(str, range(32, 123))]
    texts = [row["text"] for part in parts for row in read_jsonl(part)]
    assert [one["score"] for one in records[:30] + records[32:]] == [one["score"] for one in stock.predict(texts)]
    assert {one["model_version"] for one in records} == {1}


def test_a_text_a_dict_a_list_and_a_file_are_all_sources(stock, tmp_path):
    text = typical(PATHS[4])
    (tmp_path / "lines.txt").write_text(text)
    sources = [text, {"text": text}, [text], iter([text]), [{"text": text}], str(tmp_path / "lines.txt")]
    assert [stock.predict(source) for source in sources] == [stock.predict([text])] * len(sources)
    with pytest.raises(InputError, match="no such file"):
        stock.predict("missing.csv")


def test_a_word_that_names_a_folder_is_still_a_text(stock, tmp_path, monkeypatch, parts):
    monkeypatch.chdir(tmp_path)
    assert stock.predict(parts[0].parent.name) == stock.predict([parts[0].parent.name])


def test_a_lone_text_never_reads_a_file_that_has_no_data_ending(stock, tmp_path):
    (pay := tmp_path / "pay").write_text("secret words\nmore of them\n")
    for name in (pay, tmp_path):
        with pytest.raises(OptionError, match=r"give a pathlib\.Path"):
            stock.predict(str(name), explain=True)
    assert (len(stock.predict(pay)), len(stock.predict([str(pay)]))) == (2, 1)


def test_alternatives_are_other_classes_in_falling_order(stock):
    for record, alone in zip(stock.predict(PROBES, top_k=4), stock.predict(PROBES), strict=True):
        choices = [record, *record.pop("alternatives")]
        scores = [one["score"] for one in choices]
        assert len({tuple(one["path"]) for one in choices}) == 4
        assert scores == sorted(scores, reverse=True)
        assert sum(scores) < 1.001
        assert record == alone


def test_records_are_the_callers_to_change(stock):
    record = stock.predict(PROBES[:1], top_k=2)[0]
    before = json.dumps(record)
    record["path"].clear()
    record["alternatives"][0]["path"].clear()
    assert json.dumps(stock.predict(PROBES[:1], top_k=2)[0]) == before


def test_threads_can_share_a_model(stock):
    shared = streamhier.load(stock.path)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda text: shared.predict([text])[0]["score"], PROBES))
    assert scores == [one["score"] for one in stock.predict(PROBES)]


def test_streaming_gives_answers_before_the_source_has_ended(stock):
    taken = 0

    def long():
        nonlocal taken
        for taken in range(1, 10_000_000):  # noqa: B007
            yield "x" * 1000

    records = stock.stream(long(), workers=1)
    assert next(records)["id"] == "1"
    records.close()
    assert taken < 100_000


def test_one_text_reads_only_the_nodes_that_it_visits(tmp_path, monkeypatch):
    paths = tree(4, 4, 4, 4)
    path = streamhier.train(documents(4 * len(paths), paths), tmp_path / "model", validation=ROWS[:0]).path
    read, fetch = [], Segment._bytes
    monkeypatch.setattr(
        Segment, "_bytes", lambda self, at, size: read.append((self.name, size)) or fetch(self, at, size)
    )
    model = streamhier.load(path)
    assert not [name for name, _ in read if name.startswith(("weights", "shard"))]
    assert model.predict([typical(paths[77])], beam=1)[0]["path"] == paths[77]
    assert not [name for name, _ in read if name.startswith("shard")]
    weights = sum(size for name, size in read if name.startswith("weights"))
    read.clear()
    model.predict([typical(paths[77])], beam=1)
    assert not read
    # Four nodes of 85, but the root is the largest by far.
    assert 0 < weights < 0.4 * model.inspect()["weight_bytes"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "out.csv", "OUT.TSV", "out.parquet"])
def test_every_format_holds_the_same_answers(stock, tmp_path, name):
    data = write_table(tmp_path / "in.csv", [row | {"price": "0.50", "score": "ü\n,"} for row in ROWS])
    options, path = {"top_k": 2, "keep": ["price", "score"]}, tmp_path / name
    expected = stock.predict(data, **options)
    assert (expected[0]["price"], expected[0]["input_score"]) == ("0.50", "ü\n,")
    assert stock.predict(data, output=path, **options) == []
    assert files_in(tmp_path) == sorted(["in.csv", name])
    if name.endswith("parquet"):
        rows = pytest.importorskip("pyarrow.parquet").read_table(path).to_pylist()
        assert all(row["alternatives"][0].pop("titles") is None for row in rows)
        assert [{name: row[name] for name in expected[0]} for row in rows] == expected
    elif "jsonl" in name:
        lines = (gzip.decompress if name.endswith("gz") else bytes)(path.read_bytes()).splitlines()
        assert list(map(json.loads, lines)) == expected
    else:
        rows = read_table(path, "," if name.endswith("csv") else "\t")
        assert [(row["id"], row["path"], float(row["score"]), row["path_2"], row["input_score"]) for row in rows] == [
            (one["id"], " > ".join(one["path"]), one["score"], " > ".join(one["alternatives"][0]["path"]), "ü\n,")
            for one in expected
        ]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
@pytest.mark.parametrize("options", [{}, {"top_k": 2, "explain": True}, {"threshold": 0.1}], ids=str)
def test_a_skipped_row_is_marked_and_not_missing(stock, tmp_path, name, options):
    good = json.dumps({"text": typical(PATHS[0]), "shop": "x"})
    (data := tmp_path / "in.jsonl").write_text(f"{{broken\n{good}\n[1]\n{good}\n")
    with pytest.raises(InputError, match=r"in.jsonl:1: "):
        stock.predict(data, output=tmp_path / name, **options)
    assert os.listdir(tmp_path) == ["in.jsonl"]
    stock.predict(data, output=tmp_path / name, on_error="skip", rejects=tmp_path / "bad", keep="shop", **options)
    if name.endswith("parquet"):
        rows = pytest.importorskip("pyarrow.parquet").read_table(tmp_path / name).to_pylist()
    else:
        rows = (read_table if name.endswith("csv") else read_jsonl)(tmp_path / name)
    marks = [(row["id"], bool(row["path"]), bool(row.get("skipped") or row.get("note"))) for row in rows]
    assert marks == [("1", False, True), ("2", True, False), ("3", False, True), ("4", True, False)]
    assert [row["line"] for row in read_jsonl(tmp_path / "bad")] == [1, 3]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_no_rows_in_gives_a_file_with_no_rows(stock, tmp_path, name):
    stock.predict([], output=tmp_path / name)
    read = {"l": read_jsonl, "v": read_table}.get(name[-1]) or pytest.importorskip("pyarrow.parquet").read_table
    assert len(read(tmp_path / name)) == 0


def test_no_cell_can_become_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1"]
    model = streamhier.train([("one", "=cmd"), ("two", "@home")], tmp_path / "model")
    rows = [{"id": text, "text": "one", "=note": text} for text in [*formulas, "-5"]]
    model.predict(rows, output=tmp_path / "out.csv", keep="=note", top_k=2, review=tmp_path / "review.csv")
    table = read_table(tmp_path / "out.csv")
    cells = [cell for row in table + read_table(tmp_path / "review.csv") for pair in row.items() for cell in pair]
    assert {cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))} == {"-5"}
    assert [row["'=note"] for row in table] == [*("'" + text for text in formulas), "-5"]


def test_the_output_never_replaces_an_input_or_goes_into_the_model(model, tmp_path, parts):
    os.link(parts[1], tmp_path / "linked.jsonl")
    before = parts[1].read_bytes()
    for target in (parts[1], parts[1].parent / ".." / "in" / parts[1].name, tmp_path / "linked.jsonl"):
        with pytest.raises(OptionError, match="also an input"):
            model.predict(parts[1].parent / "*.jsonl", output=target)
    refusals = {"model/manifest.json": "model's folder", "no/out.csv": "does not exist", "out.docx": "end the name"}
    for name, message in refusals.items():
        with pytest.raises(OptionError, match=message):
            model.predict(parts, output=tmp_path / name)
    assert parts[1].read_bytes() == before


def test_the_output_never_replaces_a_document_of_a_folder_tree(stock, tmp_path):
    (tmp_path / "tree" / "a").mkdir(parents=True)
    for name in ("one.txt", "two.json"):
        (tmp_path / "tree" / "a" / name).write_text("some words")
    assert len(stock.predict(tmp_path / "tree")) == 2
    with pytest.raises(OptionError, match="input"):
        stock.predict(tmp_path / "tree", output=tmp_path / "tree" / "a" / "two.json")


def test_the_rejects_are_not_lost_under_the_output(stock, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{broken\n')
    with pytest.raises(OptionError, match="`rejects`"):
        stock.predict(tmp_path / "in.jsonl", output=tmp_path / "o.jsonl", on_error="skip", rejects=tmp_path / "o.jsonl")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv.gz", "out.parquet"])
def test_a_stopped_run_shows_nothing_and_then_resumes_to_the_same_file(stock, tmp_path, parts, stop_after, name):
    path, whole = tmp_path / name, tmp_path / f"whole-{name}"
    stock.predict(parts, output=whole)
    stock.predict(PROBES[:1], output=path)
    earlier = path.read_bytes()
    stop_after(3)
    with pytest.raises(KeyboardInterrupt):
        stock.predict(parts, output=path)
    assert path.read_bytes() == earlier
    with open(tmp_path / f".{name}.partial", "ab") as partial:
        partial.write(b"half a row, as a kill leaves it")
    written = stop_after(None)
    stock.predict(parts, output=path)
    assert (written, path.read_bytes()) == ([30], whole.read_bytes())
    assert files_in(tmp_path) == ["in", name, whole.name]


@pytest.mark.parametrize("changed", ["input", "options", "model", "partial file"])
def test_it_starts_afresh_if_anything_has_changed(model, tmp_path, parts, stop_after, changed):
    path, options = tmp_path / "out.jsonl", {"top_k": 2} if changed == "options" else {}
    stop_after(2)
    with pytest.raises(KeyboardInterrupt):
        model.predict(parts, output=path)
    if changed == "input":
        write_jsonl(parts[0], ROWS)
    elif changed == "model":
        model.update(ROWS)
    elif changed == "partial file":
        os.truncate(tmp_path / ".out.jsonl.partial", 100)
    stop_after(None)
    model.predict(parts, output=path, **options)
    assert read_jsonl(path) == model.predict(parts, **options)


def test_two_runs_cannot_write_one_output(stock, tmp_path):
    def rows():
        with pytest.raises(OptionError, match="another process"):
            stock.predict(PROBES, output=tmp_path / "out.jsonl")
        yield from ROWS

    stock.predict(rows(), output=tmp_path / "out.jsonl")
    assert len(read_jsonl(tmp_path / "out.jsonl")) == len(ROWS)


def test_a_pickled_model_keeps_its_version_or_says_that_it_has_gone(model, stock):
    pickled = pickle.dumps(model)
    model.update(ROWS)
    assert answers(pickle.loads(pickled)) == answers(stock)
    model.update(remove=["0-0"])
    with pytest.raises(streamhier.ModelError, match="no longer kept"):
        pickle.loads(pickled)


@pytest.mark.parametrize("titled", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"top_k": 30}, {"threshold": 0.02, "max_labels": 2}, {"threshold": 1}], ids=str
)
def test_json_lines_are_the_bytes_of_the_records(stock, tmp_path, titled, options):
    model, odd = stock, ['a"b', "c\\d", "é\x01", "plain"]
    if titled:
        nodes = [{"id": "top", "parent": "", "title": ""}] + [{"id": n, "parent": "top", "title": f"{n}!"} for n in odd]
        taxonomy = write_table(tmp_path / "taxonomy.csv", nodes)
        model = streamhier.train(list(zip(PROBES, odd, strict=False)), tmp_path / "model", taxonomy=taxonomy)
    rows = [{"id": id_, "text": text} for text in [*PROBES, ""] for id_ in ["", *odd[titled * 3 :]]]
    model.predict(rows, output=tmp_path / "out.jsonl", **options)
    assert (tmp_path / "out.jsonl").read_bytes() == json_lines(model.predict(rows, **options))


def test_kept_columns_have_their_types_in_parquet(stock, tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    same = {"text": "x", "count": 7, "day": date(2024, 2, 29), "raw": b"\0\xff", "price": Decimal("0.50"), "new": True}
    first, second = same | {"late": None, "size": 1, "mixed": 1}, same | {"late": 2, "size": 2.5, "mixed": "a"}
    files = [tmp_path / "1.parquet", tmp_path / "2.parquet"]
    for row, file in zip((first, second), files, strict=True):
        pq.write_table(pa.Table.from_pylist([row]), file)
    stock.predict(files, output=tmp_path / "out.parquet", keep_all=True)
    written = pq.read_table(tmp_path / "out.parquet").select(list(first))
    assert written.to_pylist() == [first | {"mixed": "1"}, second]
    assert written.schema.field("count").type == pa.int64()


def test_the_answer_of_a_model_with_one_class_and_centroids_is_explained(tmp_path):
    model = streamhier.train(
        [("one", "a"), ("two", "a")], tmp_path / "model", encoder=lambda texts: [[1, len(t)] for t in texts]
    )
    assert model.predict(["one"], explain=True)[0]["path"] == ["a"]
