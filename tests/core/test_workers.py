"""The admission of tasks: the threads are real, and each task runs until the test lets it end."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Task, Workers, _MemoryLimit

PATIENCE = 30
PAUSE = 0.05  # for a task that should be waiting to show that it is not


class Running:
    def __init__(self, capacity):
        self.gate, self.pool = _MemoryLimit(capacity), ThreadPoolExecutor(8)
        self.started, self.ends, self.futures = [], {}, {}

    def offer(self, name, memory, fails=False):
        def run():
            self.started.append(name)
            assert self.ends[name].wait(PATIENCE)
            if fails:
                raise ValueError(name)

        self.ends[name] = threading.Event()
        self.futures[name] = self.pool.submit(self.gate.admit, Task(run, memory))
        time.sleep(PAUSE)

    def expect(self, names):
        deadline = time.monotonic() + PATIENCE
        while len(self.started) < len(names) and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(PAUSE)
        assert "".join(sorted(self.started)) == names


@pytest.fixture
def tasks():
    running = Running(100)
    yield running
    for end in running.ends.values():
        end.set()


def test_tasks_run_together_while_they_fit_and_a_failure_frees_its_room(tasks):
    tasks.offer("a", 60, fails=True)
    tasks.offer("b", 40)
    tasks.expect("ab")
    tasks.offer("c", 1)
    tasks.expect("ab")
    tasks.ends["a"].set()
    tasks.expect("abc")
    assert isinstance(tasks.futures["a"].exception(PATIENCE), ValueError)


def test_a_task_larger_than_the_budget_runs_alone_and_is_not_overtaken(tasks):
    tasks.offer("a", 10)
    tasks.expect("a")
    tasks.offer("b", 500)
    while not tasks.gate._turn.locked():
        time.sleep(0.001)
    tasks.offer("c", 10)
    tasks.expect("a")
    tasks.ends["a"].set()
    tasks.expect("ab")
    tasks.ends["b"].set()
    tasks.expect("abc")


@pytest.mark.parametrize(("memory", "at_once"), [("2GB", True), ("512MB", False)])
def test_two_jobs_share_the_memory_or_take_turns(memory, at_once):
    meeting = threading.Barrier(1 + at_once)

    def job(name, workers):
        meeting.wait(PATIENCE)
        return list(workers.map(str.upper, name)), workers.spare

    with Workers(Resources(memory=memory, workers=2)) as workers:
        (first, one), (second, other) = workers.both(partial(job, "ab"), partial(job, "cd"))
        assert (first, second) == (["A", "B"], ["C", "D"])
        assert one == other == pytest.approx(workers.spare / (1 + at_once), abs=1)


@pytest.mark.parametrize("divisors", [(0, 1), (1, 0)])
def test_a_failure_of_either_of_two_jobs_is_raised(divisors):
    def job(divisor, workers):
        return list(workers.map(lambda number: 1 / number, [divisor]))

    with Workers(Resources(memory="2GB", workers=2)) as workers, pytest.raises(ZeroDivisionError):
        workers.both(*(partial(job, divisor) for divisor in divisors))


def test_a_graph_never_holds_more_than_is_spare():
    running, most, finished = [], [], []

    def run():
        running.append(None)
        time.sleep(0.01)
        most.append(len(running))
        running.pop()

    with Workers(Resources(memory="2GB", workers=6)) as workers:
        workers.run([Task(run, workers.spare * 2 // 5)] * 12, lambda position, _: finished.append(position))
    assert (workers.threads, max(most) <= 2, sorted(finished)) == (6, True, list(range(12)))
