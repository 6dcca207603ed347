import re

import pytest
from click.testing import CliRunner

pytest.importorskip("resource")

from tests import corpora
from tools.benchmark import scaling


@pytest.mark.parametrize(("workers", "seconds"), [(1, 12), (2, 3 + 5 + 1), (100, 3 + 4 + 1)])
def test_a_replay_shares_out_each_round_of_tasks_and_keeps_the_rest_sequential(workers, seconds):
    rounds = [("task", 3), ("task", 1), ("task", 4), ("end of tasks", 0), ("Training", 8), ("task", 1)]
    assert scaling.replayed([*rounds, ("end of tasks", 0)], 12, workers) == seconds


@pytest.mark.parametrize(("workers", "seconds"), [(1, 12), (2, 3 + 4.5), (100, 3 + 4)])
def test_two_jobs_at_once_take_as_long_as_the_longer_or_as_their_shared_work(workers, seconds):
    first = [("first of two", 0), ("task", 2), ("task", 3), ("end of tasks", 0)]
    second = [("second of two", 0), ("task", 1), ("end of tasks", 0), ("task", 3), ("end of tasks", 0)]
    assert scaling.replayed([*first, *second, ("end of two", 0)], 12, workers) == seconds


def test_it_gives_a_row_for_each_job(tmp_path):
    file = str(corpora.write_jsonl(tmp_path / "train.jsonl", corpora.documents(36)))
    output = CliRunner().invoke(scaling.main, [file, file, "--rounds", "1"], catch_exceptions=False).output
    assert re.findall(r"^\| (\w+)[^|]*\| [\d.]+ \| [\d.]+ \| [\d.]+ \|", output, re.MULTILINE) == [
        "Training",
        "Labelling",
    ]
    assert re.search(r"critical path is \d+% of the training's work.*100 workers \d", output)
