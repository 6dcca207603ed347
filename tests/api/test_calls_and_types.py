"""The Python interface as a type checker and a caller see it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamhier
from streamhier import OptionError, StreamhierError
from streamhier.core.options import machine
from streamhier.core.options.resources import Resources

ROOT = Path(__file__).parents[2]
PROGRAM = """
import streamhier

model = streamhier.train("train.csv", "model", memory="1GB", learner="logistic", text=["name", "brand"])
path: list[str] = model.predict(["a text"], top_k=3)[0]["path"]
accuracy: float = model.evaluate("test.csv", precision=0.9)["accuracy"]
added: int = model.update("more.csv", refit=True, C=2)["added"]
rows: int = streamhier.check("train.csv", code_levels=[2, 4])["rows"]
streamhier.train("train.csv", "model", memroy="1GB")  # wrong
streamhier.train("train.csv", "model", learner="forest")  # wrong
streamhier.lode("model")  # wrong
model.predict(["a text"], top_k="3")  # wrong
model.predict(["a text"])[0]["pth"]  # wrong
model.prune("auto", buget=3)  # wrong
name: str = model.inspect()["documents"]  # wrong
"""


def test_mypy_finds_just_the_mistakes_in_a_users_program(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    result = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", result.stdout)}
    assert found == {at for at, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}, result.stdout


def test_an_error_names_the_argument_in_python_and_the_flag_on_the_command_line(stock, cli):
    with pytest.raises(OptionError, match=r"^top_k=0: give a whole number"):
        stock.predict(["a text"], top_k=0)
    assert "--top-k 0: give a whole number" in cli("predict", "-", "--model", stock.path, "--top-k", 0, status=2).output


def test_a_pruning_method_is_named_as_train_takes_it(tmp_path):
    with pytest.raises(OptionError, match=r'^prune="best": choose one of'):
        streamhier.train([("a text", "A")], tmp_path / "model", prune="best")


def test_the_users_text_is_never_taken_for_an_option(tmp_path):
    with pytest.raises(StreamhierError, match="a --force b"):
        streamhier.train(tmp_path / "a --force b.csv", tmp_path / "model")


def test_a_warning_names_arguments_in_python(stock, caplog):
    stock.predict([{"text": "a text", "kind": "A"}], label="kind")
    assert 'within="COL"' in caplog.text and "--" not in caplog.text


def test_the_store_names_arguments_in_python(stock):
    with pytest.raises(StreamhierError, match="use force=True to replace it"):
        streamhier.train([("a text", "A")], stock.path)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("train", {"method": "flat"}, "train has no option method"),
        ("train", {"keep": "text"}, "train has no option keep"),
        ("train", {"budget": 3}, '`budget` has no effect without prune="auto" or prune="validation"'),
        ("train", {"prune": "flat", "gap_scale": 2}, "`gap_scale` has no effect"),
        ("train", {"learner": "bayes", "C": 2}, "`C` has no effect"),
        ("train", {"rejects": "r.jsonl"}, 'without on_error="skip"'),
        ("compare", {"method": "flat", "baseline_trials": 2}, 'without method="lomtree"'),
        ("evaluate", {"explain": True}, "evaluate has no option explain"),
        ("evaluate", {"max_labels": 2}, "without `threshold`"),
        ("predict", {"max_labels": 2}, "without `threshold`"),
        ("predict", {"review_size": 2}, "without `review`"),
        ("predict", {"force": True}, "without `output` or `review`"),
        ("update", {"vanished": "drop"}, "without `taxonomy`"),
        ("update", {"keep": "text"}, "without `review`"),
        ("prune", {"seed": 1}, 'without method="random"'),
        ("inspect", {"tau": 0.2}, "without `validation`"),
        ("inspect", {"text": "name"}, "without `validation`"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(stock, tmp_path, verb, options, message):
    rows = [("a text", "A")]
    first = {"train": (rows, tmp_path / "new"), "compare": (rows, rows), "prune": (), "inspect": ()}.get(verb, (rows,))
    with pytest.raises(OptionError, match=message):
        (getattr(stock, verb, None) or getattr(streamhier, verb))(*first, **options)


def test_a_switch_that_is_off_needs_nothing(stock):
    assert len(stock.predict(["a text"], force=False, review_size=None)) == 1


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "1073741824", "memory.high": "max", "cpu.max": "150000 100000"},
        {"pod/memory.max": "1073741824", "pod/box/memory.max": "max", "pod/box/cpu.max": "200000 100000"},
        {
            "own": "7:memory:/slurm/job\n4:cpu,cpuacct:/slurm/job\n0::/",
            "memory/slurm/job/memory.limit_in_bytes": "1073741824",
            "cpu,cpuacct/slurm/cpu.cfs_quota_us": "200000",
            "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
        },
        {
            "own": "7:memory:/docker/box\n4:cpu,cpuacct:/docker/box",
            "memory/memory.limit_in_bytes": "1073741824",
            "cpu/cpu.cfs_quota_us": "200000",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "1000000",
        },
    ],
)
def test_the_default_memory_and_workers_follow_a_containers_limits(tmp_path, monkeypatch, files):
    for name, text in ({"own": "0::/pod/box"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUP", tmp_path / "own")
    for name in ("memory", "cores"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    assert (Resources().bytes, Resources().cores) == (512 << 20, 2)
