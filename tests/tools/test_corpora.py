import csv
import io
import json
from collections import Counter

import pytest
from click.testing import CliRunner

from tools.corpora import icd10cm, synthetic


def sample(documents, seed):
    stream = io.BytesIO()
    synthetic.Directory(classes=200, words=5000, mean_length=30).write(stream, documents, seed)
    return [json.loads(line) for line in stream.getvalue().splitlines()]


def test_a_seed_fixes_the_synthetic_sample_whatever_its_size():
    assert sample(5000, 0)[:10] == sample(10, 0)
    assert sample(1, 0)[0]["text"] != sample(1, 1)[0]["text"]


def test_synthetic_samples_share_one_tree_with_uneven_classes():
    documents = sample(5000, 0) + sample(5000, 1)
    edges = {edge for document in documents for edge in zip(document["path"][1:], document["path"], strict=False)}
    sizes = sorted(Counter(document["path"][-1] for document in documents).values())
    assert len({document["id"] for document in documents}) == 10_000
    assert len(edges) == len(dict(edges))
    assert len(sizes) == 200
    assert sizes[-1] > 10 * sizes[100]
    assert sum(len(document["text"].split(" ")) for document in documents) / 10_000 == pytest.approx(30, rel=0.05)


def test_synthetic_command_with_one_class():
    output = CliRunner().invoke(synthetic.main, ["3", "--classes", "1", "--words", "2"]).stdout
    assert [len(json.loads(line)["path"]) for line in output.splitlines()] == [5, 5, 5]


@pytest.mark.slow
def test_icd10cm_paths_follow_its_taxonomy_and_no_code_is_on_both_sides(tmp_path):
    pytest.importorskip("simple_icd_10_cm")
    icd10cm.build(tmp_path)
    rows = list(csv.DictReader((tmp_path / "taxonomy.csv").read_text("utf-8").splitlines()))
    parents = {row["id"]: row["parent"] for row in rows}
    train, test = (
        [json.loads(line) for line in (tmp_path / name).read_bytes().splitlines()]
        for name in ("train.jsonl", "test.jsonl")
    )
    assert len(parents) == len(rows)
    assert (parents["B20"], parents["block B20"]) == ("block B20", "chapter 1")
    assert {"id": "A00", "parent": "block A00-A09", "title": "Cholera"} in rows
    assert all([parents[node] for node in each["path"]] == ["", *each["path"][:2]] for each in train + test)
    assert 0.15 < len(test) / len(train + test) < 0.25
    assert not {each["id"].split("/")[0] for each in train} & {each["id"].split("/")[0] for each in test}
    assert {each["path"][-1] for each in test} <= {each["path"][-1] for each in train}
