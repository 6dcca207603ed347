import logging
from types import SimpleNamespace

from streamhier.core.runtime import progress


def test_the_time_left_does_not_count_resumed_work_as_done_in_no_time(monkeypatch, caplog):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, perf_counter=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with caplog.at_level(logging.INFO, "streamhier"), progress.stage("Work", 1000, "rows", quiet=False) as advance:
        advance(600)
        for _ in range(20):
            clock.now += 1
            advance(2)
    assert caplog.messages == ["Work: 63%, about 185 s left"]
