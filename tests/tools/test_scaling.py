import re

import pytest
from click.testing import CliRunner

pytest.importorskip("resource")

from tests import corpora
from tools.benchmark import scaling


def test_the_critical_path_is_the_longest_task_of_each_stage():
    parts = [("Reading", 9.0), ("task", 5.0), ("task", 2.0), ("Training", 7.0), ("task", 1.0), ("Learning", 1.0)]
    assert scaling.critical_path(parts) == (6, 8)


def test_it_gives_a_row_for_each_job(tmp_path):
    file = str(corpora.write_jsonl(tmp_path / "train.jsonl", corpora.documents(36)))
    output = CliRunner().invoke(scaling.main, [file, file, "--rounds", "1"], catch_exceptions=False).output
    assert re.findall(r"^\| (\w+)[^|]*\| [\d.]+ \| [\d.]+ \| [\d.]+ \|", output, re.MULTILINE) == [
        "Reading",
        "Learning",
        "Training",
        "Labelling",
    ]
    assert re.search(r"critical path is \d+% of the learning", output)
