"""A real scheduler in a process of its own, and workers in this one, all on loopback."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import streamhier
from streamhier import ClusterError
from streamhier.core.options.resources import MB, Resources
from streamhier.core.runtime import cluster
from streamhier.core.runtime.workers import Task, Workers
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox, Writer
from tests.corpora import answers, documents, write_jsonl
from tests.systems import posix_only

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.skipif("WINEPREFIX" in os.environ, reason="Dask waits for ever for Wine's clock to tick")

PATIENCE = 120
SCHEDULER = """
import asyncio, distributed
async def serve():
    async with distributed.Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as s:
        print(s.address, flush=True)
        await s.finished()
asyncio.run(serve())
"""


@contextlib.contextmanager
def scheduler():
    with subprocess.Popen([sys.executable, "-c", SCHEDULER], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as one:
        try:
            one.address = one.stdout.readline().decode().strip()
            yield one
        finally:
            one.kill()


@contextlib.contextmanager
def worker(address, memory_limit=0, paused=False):
    started, stop = threading.Event(), threading.Event()

    async def work():
        local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        async with distributed.Worker(address, nthreads=1, memory_limit=memory_limit, **local) as running:
            if paused:
                running.status = distributed.Status.paused
            started.set()
            await asyncio.to_thread(stop.wait)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, work())
        try:
            assert started.wait(PATIENCE)
            yield
        finally:
            stop.set()


@pytest.fixture(scope="module")
def address():
    with scheduler() as running:
        yield running.address


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "LINE_SECONDS", 0.2)


def on_line(caplog, words, action):
    """Do something once, as soon as these words are logged."""
    waiting = [action]

    def watch(record):
        if words in record.getMessage() and waiting:
            waiting.pop()()
        return True

    caplog.set_level("INFO", "streamhier")
    caplog.handler.filters = [watch]
    return waiting


def test_it_says_that_it_waits_for_a_worker_and_goes_on_when_one_joins(address, caplog):
    with contextlib.ExitStack() as stack, Workers(Resources(scheduler=address)) as workers:
        waiting = on_line(caplog, f"`dask worker {address}`", lambda: stack.enter_context(worker(address)))
        assert (list(workers.map(abs, [-1, -2])), waiting) == ([1, 2], [])


def test_it_says_that_it_waits_for_a_long_task(address, caplog, tmp_path):
    def long(flag):
        while not flag.exists():
            threading.Event().wait(0.01)

    waiting = on_line(caplog, "Waiting for 1 task on 1 worker", (tmp_path / "flag").touch)
    with worker(address), Workers(Resources(scheduler=address)) as workers:
        workers.run([Task(partial(long, tmp_path / "flag"))], lambda *_: None)
    assert not waiting


def test_small_workers_lower_the_budget_or_are_refused(address, tmp_path):
    with worker(address, 300 * MB), pytest.raises(ClusterError, match=r"limit of 300 MB .* --memory-limit 480MiB"):
        streamhier.train(documents(30), tmp_path / "model", scheduler=address)
    assert not (tmp_path / "model").exists()
    with worker(address, 500 * MB), Workers(Resources(scheduler=address, memory="2GB")) as workers:
        assert workers.spare <= 150 * MB
        with pytest.raises(ClusterError, match=r"too little for a large tree; .* --memory-limit 580MiB"):
            workers.require(200 * MB, "a large tree")


def test_workers_that_stay_paused_are_an_error(address, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1)
    with (
        worker(address, paused=True),
        Workers(Resources(scheduler=address)) as workers,
        pytest.raises(ClusterError, match="every worker is paused"),
    ):
        list(workers.map(abs, [1]))
    assert "Dask has paused" in caplog.text


class Unreadable:
    def __reduce__(self):
        return __import__, ("a_module_that_workers_lack",)


def test_what_cannot_travel_or_be_seen_is_one_error(address, tmp_path, monkeypatch):
    def elsewhere(step):
        """As on a machine that has not mounted the folder."""
        os.rename(tmp_path / "model", tmp_path / "away")
        try:
            step()
        finally:
            os.rename(tmp_path / "away", tmp_path / "model")

    (tmp_path / "model" / "segments").mkdir(parents=True)
    outbox = Outbox(tmp_path / "model")
    segment = outbox.write("part", {})
    cases = [
        ("cannot be pickled", id, threading.Lock()),
        ("cannot unpickle its task .*a_module_that_workers_lack", id, Unreadable()),
        ("cannot pickle its result", lambda _: threading.Lock(), 0),
        ("cannot see .*segments", elsewhere, partial(outbox.write, "part", {})),
        ("cannot see .*model", elsewhere, partial(Segment.verify, segment)),
    ]
    with worker(address), Workers(Resources(scheduler=address)) as workers:
        for message, function, item in cases:
            with pytest.raises(ClusterError, match=message):
                list(workers.map(function, [item]))
            with pytest.raises(ClusterError, match=message):
                workers.run([Task(partial(function, item))], print)
        assert list(workers.map(abs, [-1])) == [1]


def test_a_worker_with_another_version_is_named():
    assert "a worker has streamhier" in cluster._envelope()("0.0.0", b"")[0]


@posix_only
def test_a_scheduler_that_hangs_is_waited_for_aloud_and_then_given_up(monkeypatch, caplog):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1)
    with scheduler() as running, Workers(Resources(scheduler=running.address)) as workers:
        running.send_signal(signal.SIGSTOP)
        with pytest.raises(ClusterError, match="ceased to answer"):
            list(workers.map(abs, [1, 2]))
    assert "Waiting for the scheduler" in caplog.text


def test_a_scheduler_that_dies_ends_the_command_with_one_line(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", documents(30))
    with scheduler() as running:
        command = [sys.executable, "-m", "streamhier", "train", data, "--model", tmp_path / "m", "--quiet"]
        with subprocess.Popen([*command, "--scheduler", running.address], stderr=subprocess.PIPE) as process:
            assert b"Waiting for a worker" in process.stderr.readline()
            running.kill()
            said = process.communicate(timeout=PATIENCE)[1].decode().splitlines()
    assert (process.returncode, len(said)) == (2, 1), said
    assert "the scheduler has stopped" in said[0]


def test_a_rerun_goes_on_from_the_tasks_that_a_failed_cluster_finished(
    address, stock, stock_documents, tmp_path, monkeypatch
):
    remember, recall, recalled = Writer.remember, Writer.recall, []
    train = partial(streamhier.train, stock_documents, tmp_path / "model", features="words")
    with worker(address), distributed.Client(address, set_as_default=False) as client, monkeypatch.context() as patch:
        patch.setattr(Writer, "remember", lambda *arguments: (remember(*arguments), client.close()))
        with pytest.raises(ClusterError, match="run the same command again"):
            train(scheduler=client)
    monkeypatch.setattr(Writer, "recall", lambda *arguments: recalled.append(recall(*arguments)) or recalled[-1])
    assert answers(train()) == answers(stock)
    assert any(recalled)
