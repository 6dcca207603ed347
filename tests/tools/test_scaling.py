import re

import pytest
from click.testing import CliRunner

pytest.importorskip("resource")

from tests import corpora
from tools.benchmark import scaling
from tools.benchmark.replay import replay


def event(kind, by, at, number=0, after=()):
    return {"event": kind, "by": by, "at": at, "number": number, "after": list(after)}


def tasks(by, at, seconds, after=()):
    """Given out at once, and waited for. `seconds` are by number."""
    given = [event("task", by, at, number, after) for number in seconds]
    return [*given, *(event("end", number, took) for number, took in seconds.items())]


@pytest.mark.parametrize(("cores", "seconds"), [(1, 12), (2, 2 + 5 + 1 + 1), (100, 2 + 4 + 1 + 1)])
def test_a_replay_shares_out_the_tasks_and_keeps_what_waits_for_them_sequential(cores, seconds):
    events = [*tasks(0, 2, {1: 3, 2: 1, 3: 4}), *tasks(0, 2, {4: 1}, after=[1, 2, 3])]
    assert replay([*events, event("wait", 0, 2, after=[4]), event("end", 0, 3)], cores)[0] == pytest.approx(seconds)


@pytest.mark.parametrize(("cores", "seconds"), [(1, 9), (100, 1 + 4)])
def test_two_drivers_take_as_long_as_the_longer_or_as_their_shared_work(cores, seconds):
    first = [event("driver", 0, 1, 9), *tasks(0, 1, {1: 2, 2: 2}), event("wait", 0, 1, after=[1, 2, 9])]
    second = [*tasks(9, 1, {3: 3}), event("wait", 9, 1, after=[3]), event("end", 9, 1)]
    assert replay([*first, *second, event("end", 0, 1)], cores)[0] == pytest.approx(seconds)


@pytest.mark.slow
def test_it_gives_a_row_for_each_job_and_replays_a_real_trace(tmp_path):
    file = str(corpora.write_jsonl(tmp_path / "train.jsonl", corpora.documents(300)))
    flags = ["--rounds", "1", "--simulate", "2"]
    output = CliRunner().invoke(scaling.main, [file, file, *flags], catch_exceptions=False).output
    assert re.findall(r"^\| ([^|]*) \| [\d.]+ \| [\d.]+ \| [\d.]+ \|", output, re.MULTILINE) == list(scaling.JOBS)
    assert 1 < float(re.search(r"2 workers (\d\.\d+)", output)[1]) <= 2
