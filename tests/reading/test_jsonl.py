import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamhier.core.errors import InputError
from streamhier.core.options.reading import ReadOptions
from streamhier.reading import memo
from streamhier.reading.batch import Label
from streamhier.reading.formats import jsonl
from streamhier.reading.source import Source

FIRST = b'{"id": 1, "text": "a", "path": ["A"]}\n'


@pytest.mark.parametrize(
    ("members", "labels"),
    [
        ('"path": ["A", 7]', [Label(("A", "7"))]),
        ('"path": "A"', [Label(("A",))]),
        ('"path": ["A > B", null]', [Label(("A > B",))]),
        ('"label": 7.0', [Label(("7",), bare=True)]),
        ('"label": "A > B"', [Label(("A", "B"))]),
        ('"labels": [7, "7", "07"]', [Label(("7",), bare=True), Label(("07",), bare=True)]),
        ('"paths": [["A", "B"], "C"]', [Label(("A", "B")), Label(("C",))]),
        ('"label": "x", "path": ["A"]', [Label(("A",))]),
        ('"label": "x", "path": null', [Label(("x",), bare=True)]),
        ('"label": ["A", "B"]', []),
        ('"label": NaN', []),
        ('"label": 123456789012345678901234567890', []),
        ('"path": ["A", "", "C"]', []),
        ('"path": {"A": 1}', []),
    ],
)
def test_labels(members, labels, write, read):
    result = read(write("a.jsonl", FIRST + f'{{"id": "k", "text": "b", {members}}}'.encode()))
    assert result.labels[1] == labels and bool(result.rejects) == (not labels) and result.ids[1] == "k"


def test_a_bad_line_deep_in_a_file_has_its_number(write, read):
    result = read(write("a.jsonl", FIRST * 999 + b'\n{"text": "b\n' + FIRST), block_bytes=4096)
    assert list(result.rejects) == [1001] and result.rejects[1001].content == '{"text": "b'
    assert result.lines[-1] == 1002


def test_other_keys_are_found_or_named(write, read):
    path = write("a.jsonl", '{"sku": 1, "Title": "a", "category": "X", "n": [1]}\n{"body": "b", "category": "Y"}\n')
    result = read(path, keep="n")
    assert (result.ids, result.contents, result.paths) == (["1", ""], ["a", "\nb"], [["X"], ["Y"]])
    assert result.kept == {"n": [[1], None]}
    assert 'no "body"' in read(path, text="body").rejects[1].reason


def test_what_pythons_json_writes_is_read(write, read):
    records = [{"text": float("nan"), "label": "a"}, {"text": "cut \ud83d", "label": "a"}]
    assert read(write("a.jsonl", "\n".join(map(json.dumps, records)))).contents == ["", "cut ?"]


@pytest.mark.parametrize("block_bytes", [7, 100, 1 << 20])
@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (1, "utf-8-sig"), (2, "utf-16")])
def test_an_array_of_objects_is_documents(indent, encoding, block_bytes, write, read):
    records = [{"text": f'é }},{{ "{at}"\n', "path": ["a", f"b{at}"]} for at in range(9)]
    text = json.dumps(records, indent=indent, ensure_ascii=False)
    result = read(write("a.json", text.encode(encoding)), block_bytes=block_bytes)
    assert result.contents == [one["text"] for one in records] and result.paths[8] == ["a > b8"]
    assert result.lines == (list(range(2, 65, 7)) if indent else list(range(1, 10)))


def test_indented_objects_are_documents_and_a_broken_one_has_its_line(write, read):
    assert read(write("a.json", '{\n "text": "a"\n}\n' * 2), labelled=False).lines == [1, 4]
    with pytest.raises(InputError, match=r"a\.json:5: .*not a whole object"):
        read(write("a.json", '[\n{\n "text": "a"\n},\n{"text": "b",,},\n{"text": "c"}]'), labelled=False)


def test_ordinary_lines_never_leave_the_scanner(write, read, monkeypatch):
    record = {"x": [{"y": [-1.5, None, {}]}, True], "id": 0, "text": 'é\n"😀\\ \x01日', "path": ["A"]}
    path = write("a.jsonl", json.dumps(record) + "\r\n" + json.dumps(record, ensure_ascii=False))
    monkeypatch.delattr(jsonl.BatchBuilder, "add")
    assert read(path).contents == [record["text"]] * 2


def test_the_memo_of_labels_is_bounded_and_stays_right(write, read, monkeypatch):
    monkeypatch.setattr(memo, "MEMO_BYTES", 2000)
    memo.shared_memo.cache_clear()
    lines = [f'{{"text": "", "label": {quote}{number}{quote}}}\n' for quote in ("", '"') for number in range(99)]
    assert read(write("a.jsonl", "".join(lines))).paths == [[str(number)] for number in range(99)] * 2
    assert 0 < len(memo.shared_memo(jsonl._interpret_label, jsonl.LabelSyntax())) < 10


texts = st.text(max_size=5) | st.text('a >"\\\n\xa0é😀', max_size=5)
values = st.recursive(
    texts | st.integers() | st.floats() | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "a"]), inner),
    max_leaves=4,
)
members = st.lists(
    st.tuples(st.sampled_from(["id", "text", "path", "paths", "label", "labels", "x"]), values), max_size=3
)
SPLINTERS = [b"", *(bytes([byte]) for byte in b'",:[]{}\\ 0.-e\t\x00\xc3\xff'), b"\\u", b"\\ud800", b"\xed\xa0\x80"]


@st.composite
def lines(draw):
    escaped = draw(st.booleans())
    pairs = draw(st.permutations([("text", draw(texts)), *draw(members)]))
    line = ", ".join(f'"{key}":{json.dumps(value, ensure_ascii=escaped)}' for key, value in pairs)
    data = b"{%b}" % line.encode()
    if draw(st.booleans()):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.sampled_from(SPLINTERS)) + data[at + draw(st.integers(0, 1)) :]
    return data


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(lines(), min_size=1, max_size=4), st.booleans())
def test_the_scanner_agrees_with_orjson(write, gather, drawn, labelled):
    path = write("a.jsonl", FIRST * 1000 + b"\n".join(drawn))
    source = Source(path, ReadOptions(encoding="utf-8"), labelled=labelled, block_bytes=len(FIRST) * 1000)
    for block in list(source.blocks())[1:]:
        assert gather([block.parse()]) == gather([block.parser.parse_in_python(block.chunk)])


@pytest.mark.parametrize(
    "last",
    [["x"], ["a", "a"], ["a", " a "], ["0", "1", "0"], ["1"], [], [""], ["é\\", "b"], [["a", "b"]], ["a > b", 7], "a"],
    ids=str,
)
def test_lists_of_labels_and_kept_columns_are_scanned_as_python_reads_them(tmp_path, last):
    lists = [["a", "b > c"], ["b > c"], ["d", "a", "e"], last]
    rows = [{"text": f"t{at}", "labels": labels, "shop": f"é\t{at}", "n": "1"} for at, labels in enumerate(lists)]
    rows[-1] |= {"n": 5} if last == ["1"] else {}
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (block,) = Source(tmp_path / "a.jsonl", ReadOptions(keep=("shop", "text", "n")), labelled=True).blocks()

    def read(batch):
        labels = [[batch.labels[code] for code in codes] for codes in np.split(batch.label_codes, batch.label_offsets)]
        return labels, batch.kept, batch.rejects

    assert read(block.parse()) == read(block.parser.parse_in_python(block.chunk))
