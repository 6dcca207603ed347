"""What only a real process shows: imports, signals, pipes and terminals."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamhier
from streamhier_store.scratch import sweep
from tests.corpora import PATHS, PROBES, answers, documents, typical, write_jsonl

pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")

PATIENCE = 300  # Seconds: enough to compile every kernel on a busy machine.


@contextlib.contextmanager
def started(*arguments, python=(), **streams):
    command = [sys.executable, *python, "-m", "streamhier", *map(str, arguments)]
    # A shell starts a job in the background with Ctrl-C ignored, as nohup does SIGHUP; the command would inherit that.
    streams["preexec_fn"] = lambda: [signal.signal(one, signal.SIG_DFL) for one in (signal.SIGINT, signal.SIGHUP)]
    with subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, "the command ended too soon"
        assert time.monotonic() < deadline
        time.sleep(0.002)


def imported_by(*arguments):
    with started(*arguments, python=["-X", "importtime"]) as process:
        lines = process.communicate(timeout=PATIENCE)[1].decode().splitlines()
    assert process.returncode == 0
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.fixture(scope="module")
def many_rows(tmp_path_factory):
    path = write_jsonl(tmp_path_factory.mktemp("rows") / "rows.jsonl", [{"text": text} for text in PROBES])
    path.write_bytes(path.read_bytes() * 400)
    return path


def test_help_imports_nothing_heavy():
    modules = imported_by("train", "--help")
    assert "click" in modules
    assert not modules & {"numba", "h5py", "dask", "scipy", "sklearn"}


def test_labelling_imports_neither_scikit_learn_nor_dask(stock, tmp_path):
    modules = imported_by("predict", write_jsonl(tmp_path / "a.jsonl", documents(3)), "--model", stock.path)
    assert "numba.core" in modules
    assert not modules & {"sklearn", "dask", "distributed", "pandas", "scipy.linalg"}


def test_ctrl_c_stops_training_at_once_and_damages_nothing(model, stock, tmp_path):
    data, before = write_jsonl(tmp_path / "a.jsonl", documents(3000, noise=0.5)), set(model.path.glob("segments/*"))
    with started("train", data, "--model", model.path, "--force", "--solver", "adagrad", "--epochs", 10**6) as process:
        wait_until(lambda: set(model.path.glob("segments/vocabulary-*")) - before, process)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=10)[1].decode()
    assert (process.returncode, said.count("Interrupted"), "Traceback" in said) == (130, 1, False)
    assert answers(streamhier.load(model.path)) == answers(stock)
    assert model.update(documents(3, seed=1))["version"] == 2


def test_a_killed_run_resumes_and_gives_the_same_file(cli, stock, tmp_path, many_rows):
    command = "predict", many_rows, "--model", stock.path, "--workers", 1, "--output"
    with started(*command, tmp_path / "out.csv") as process:
        wait_until((tmp_path / ".out.csv.progress").exists, process)
    assert not (tmp_path / "out.csv").exists()
    assert "Resuming after" in cli(*command, "out.csv").stderr
    cli(*command, "whole.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["out.csv", "whole.csv"]


@pytest.mark.parametrize(("verb", "ending"), [("audit", "SIGTERM"), ("compare", "SIGHUP"), ("audit", "SIGKILL")])
def test_no_scratch_files_outlast_a_signal_or_the_run_after_a_kill(tmp_path, monkeypatch, verb, ending):
    data, scratch = write_jsonl(tmp_path / "a.jsonl", documents(3000, noise=0.5)), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    more = ["--output", tmp_path / "audit.csv"] if verb == "audit" else [data]
    with started(verb, data, *more, "--solver", "adagrad", "--epochs", 10**6) as process:
        wait_until(lambda: any(scratch.glob("*/work/segments/vocabulary-*")), process)
        sweep()
        assert any(scratch.iterdir())
        process.send_signal(number := getattr(signal, ending))
        said = process.communicate(timeout=10)[1].decode()
    if ending == "SIGKILL":
        assert any(scratch.iterdir())
        streamhier.audit(documents(60), features="words")
    else:
        assert process.returncode == 128 + number, said
    assert not any(scratch.iterdir())


@pytest.mark.slow
def test_a_workbook_that_is_stopped_leaves_only_what_resumes_it(cli, stock, tmp_path, many_rows):
    command = "predict", many_rows, "--model", stock.path, "--output", tmp_path / "out.xlsx"
    with started(*command) as process:
        wait_until(lambda: any(tmp_path.glob(".streamhier-*/work/*")), process)
        process.terminate()
        process.communicate(timeout=10)
    assert sorted(os.listdir(tmp_path)) == [".out.xlsx.partial", ".out.xlsx.progress"]
    assert "Resuming after" in cli(*command).stderr
    assert os.listdir(tmp_path) == ["out.xlsx"]


def test_a_closed_pipe_ends_it_quietly(stock, many_rows):
    with started("predict", many_rows, "--model", stock.path, "--quiet") as process:
        assert json.loads(process.stdout.readline())["id"] == "1"
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("first", "line"),
    [([b"\n", b"\r\n"], "{}"), ([b"\n"], '{{"text": "{}"}}'), ([b"bad \xff\n", b"caf\xe9\n"], "{} é")],
)
def test_a_blank_or_undecodable_first_line_is_answered_at_once(stock, tmp_path, first, line):
    command = "predict", "-", "--model", stock.path, "--on-error", "skip"
    with ThreadPoolExecutor(1) as reader, started(*command, stdin=subprocess.PIPE, bufsize=0, cwd=tmp_path) as process:
        for number, sent in enumerate([*first, line.format(typical(PATHS[3])).encode() + b"\n"], 1):
            process.stdin.write(sent)
            record = json.loads(reader.submit(process.stdout.readline).result(PATIENCE))
            assert (record["id"], "skipped" in record) == (str(number), sent in first and not sent.isascii())
        assert record["path"] == PATHS[3]
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"", 0)


def test_the_output_never_replaces_the_file_on_standard_input(stock, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", documents(3))
    before = data.read_bytes()
    with data.open() as file, started("predict", "-", "--model", stock.path, "--output", data, stdin=file) as process:
        said = process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, b"Traceback" in said, data.read_bytes()) == (2, False, before)


def test_a_terminal_shows_a_bar_with_the_rate_and_the_time_left(stock, tmp_path, many_rows):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command, shown = (
        ["predict", *[many_rows] * 50, "--model", stock.path, "--output", tmp_path / "out.csv"],
        bytearray(),
    )

    def bar_is_shown():
        if select.select([ours], [], [], 0.1)[0]:
            shown.extend(os.read(ours, 4096))
        return b"B/s]" in shown

    with open(ours, "rb"), open(theirs, "wb") as terminal, started(*command, stderr=terminal) as process:
        wait_until(bar_is_shown, process)
    assert all(part in shown for part in (b"\rLabelling: ", b"%|", b"<"))


def test_a_cold_cache_is_explained_and_ctrl_c_stops_the_compiler(stock, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", documents(3))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with started("predict", data, "--model", stock.path, env=environment) as process:
        assert b"Compiling kernels" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=10)[1]
    assert (process.returncode, b"Traceback" in said) == (130, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_cap_on_the_heap_leaves_room_for_what_is_mapped_but_not_resident():
    script = (
        "import resource\n"
        "from streamhier.core.options.resources import Resources\n"
        "from streamhier.core.runtime.workers import Workers\n"
        "print(Workers(Resources(memory='512MB')).spare)\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))\n"
        "print(Workers(Resources(memory='512MB')).spare, Workers(Resources(memory='2GB')).spare)\n"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    free, capped, ample = map(int, printed.split())
    assert 0 < capped == ample < free
