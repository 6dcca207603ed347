"""A real scheduler with worker processes, listening on loopback only."""

import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

import streamhier
from streamhier import ClusterError, InputError, OptionError
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Workers
from tests.corpora import answers, documents, write_jsonl

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the deadline needs signals")

PATIENCE = 120  # Seconds: enough for the workers to compile every kernel.
BATCH = documents(40, [["a", "aa", "aaa"], ["new"]], seed=1, noise=0.3)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def deadline():
    """A task that the cluster loses would be waited for without end."""
    timer = threading.Timer(PATIENCE, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, lambda *_: pytest.fail("the cluster never answered"))
    timer.start()
    yield
    timer.cancel()
    signal.signal(signal.SIGUSR1, previous)


@pytest.fixture
def files(tmp_path, stock_documents, monkeypatch):
    """By names relative to a folder that is not the workers' own."""
    monkeypatch.chdir(tmp_path)
    return [Path(write_jsonl(tmp_path / f"{at}.jsonl", stock_documents[at::3]).name) for at in range(3)]


def tasks_run(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def test_training_by_address_gives_the_model_of_threads(client, cli, files, stock):
    before = tasks_run(client)
    cli("train", *files, "--model", "m", "--features", "words", "--scheduler", client.scheduler.address)
    assert tasks_run(client) >= before + 9
    assert answers(streamhier.load("m")) == answers(stock)


def test_updating_and_pruning_give_the_models_of_threads(client, model, tmp_path):
    remote = streamhier.load(shutil.copytree(model.path, tmp_path / "remote"), scheduler=client)
    changes = [
        lambda one: one.update(BATCH, remove=["0-1"]),
        lambda one: one.update(taxonomy=[["a"], ["b"], ["c", "ca"], ["c", "cb"], ["new"]], vanished="parent"),
        lambda one: one.prune("margin", gap_scale=10),
    ]
    for change in changes:
        before = tasks_run(client)
        assert change(remote) == change(model)
        assert tasks_run(client) > before
        assert answers(streamhier.load(remote.path)) == answers(model)
    assert client.status == "running"


def test_labelling_gives_the_answers_of_threads_and_follows_the_version(client, model, files):
    before = tasks_run(client)
    for options in ({"top_k": 3}, {"precision": 0.9}):
        assert model.predict(files, scheduler=client, **options) == model.predict(files, **options)
        model.update(BATCH)
    assert model.evaluate(files, scheduler=client) == model.evaluate(files)
    assert tasks_run(client) >= before + 9


def test_a_bad_row_or_a_damaged_file_on_a_worker_is_our_own_error(client, model, files):
    files[2].write_text(files[2].read_text() + "{broken\n")
    with pytest.raises(InputError, match=r"2.jsonl:601: "):
        model.update(files, scheduler=client)
    os.truncate(next(model.path.glob("segments/weights-*")), 1000)
    with pytest.raises(streamhier.ModelError, match="truncated"):
        model.predict(files[:2], scheduler=client)


@pytest.mark.parametrize("kind", ["shard", "weights"])
def test_a_worker_that_dies_in_mid_task_changes_nothing(client, files, stock, tmp_path, kind):
    def arm(fuse):
        """The first worker to finish writing a segment of this kind dies before it can say so."""
        from streamhier_store.writer import Outbox

        write = Outbox.write

        def fatal(self, name, *more):
            segment = write(self, name, *more)
            try:
                if name == kind:
                    os.remove(fuse)
                    os._exit(1)
            except FileNotFoundError:
                pass
            return segment

        Outbox.write = fatal

    client.wait_for_workers(2, timeout=PATIENCE)
    (tmp_path / "fuse").touch()
    client.run(arm, str(tmp_path / "fuse"))
    model = streamhier.train(files, "m", features="words", scheduler=client)
    assert not (tmp_path / "fuse").exists()
    assert answers(streamhier.load("m")) == answers(stock)
    assert len(list(model.path.glob("segments/*"))) == model.verify()["files"]
    client.wait_for_workers(2, timeout=PATIENCE)


def test_an_address_that_is_not_one_is_refused(tmp_path):
    with pytest.raises(OptionError, match="scheduler"):
        streamhier.train(BATCH, tmp_path / "model", scheduler="nonsense://127.0.0.1:0")
    assert not (tmp_path / "model").exists()


def test_a_task_that_kills_every_worker_is_one_error(client):
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with Workers(Resources(scheduler=client)) as workers, pytest.raises(ClusterError, match="keep dying"):
        list(workers.map(os._exit, [1]))
