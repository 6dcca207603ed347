import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("resource")

from tools import faults


def test_the_store_survives_a_few_rounds_of_each_fault():
    counts = "--kills", "8", "--failed-writes", "2", "--flips", "5", "--documents", "100"
    command, root = [sys.executable, "-m", "tools.faults", *counts], Path(faults.__file__).parents[1]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    totals = [line.partition(";")[0] for line in done.stdout.splitlines()]
    assert totals == [
        "Kills: 8 rounds, 0 faults",
        "Failed writes: 2 rounds, 0 faults",
        "Byte flips: 5 rounds, 0 faults",
    ]


def test_a_model_that_is_neither_old_nor_new_or_does_not_open_is_a_fault(model, capsys):
    rig = faults.Rig.__new__(faults.Rig)
    rig.model, rig._texts = model.path, ["some text"]
    old = rig.state(model.path)._replace(answers=[])
    job = faults.Job([], old, 0, 0, model.path, old)
    assert faults.campaign("Kills", 1, lambda _: rig.recover(job)) == 1
    shutil.rmtree(model.path / "versions")
    assert faults.campaign("Kills", 2, lambda _: rig.recover(job)) == 2
    complaints = capsys.readouterr().err
    assert "neither the old model nor the new one" in complaints
    assert "does not open" in complaints


@pytest.mark.parametrize(("status", "output"), [(-11, ""), (1, "Traceback: damaged"), (2, "no such model")])
def test_a_crash_or_a_vague_error_is_a_fault(status, output):
    with pytest.raises(faults.Broken, match=f"status {status}"):
        faults._refused(faults.Outcome(status, output, 0))
