import re

import orjson
import pytest
from click.testing import CliRunner

from tests import corpora
from tools.benchmark import growth, updates

ROWS = corpora.documents(200)


@pytest.mark.parametrize("schedule", growth.SCHEDULES)
def test_a_schedule_has_each_document_once(schedule):
    rows = list(map(orjson.dumps, ROWS))
    batches = growth.SCHEDULES[schedule](rows)
    assert len(batches) > 2
    assert sorted(row for batch in batches for row in batch) == sorted(rows)


def test_growth_gives_the_gap_and_the_cost(tmp_path):
    file = str(corpora.write_jsonl(tmp_path / "train.jsonl", corpora.documents(560)))
    output = CliRunner().invoke(growth.main, [file, file, "--schedule", "branches"], catch_exceptions=False).output
    assert re.search(r"branches, 2 updates: 100.00% \(\+0.00 points\), [\d.]+ times", output)


@pytest.mark.slow
def test_updates_gives_a_row_for_a_kind(tmp_path):
    file = str(corpora.write_jsonl(tmp_path / "train.jsonl", ROWS))
    arguments = [file, "--documents", "100", "--rounds", "1", "--kind", "100"]
    assert re.search(r"^\| 100 \| [\d.]+ \| [\d.]+% ", CliRunner().invoke(updates.main, arguments).output, re.MULTILINE)
