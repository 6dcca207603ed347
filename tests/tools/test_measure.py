import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("resource")

from tools.benchmark import measure

MEGABYTE = 1 << 20


def run(tmp_path, code, *options):
    report = tmp_path / "report.json"
    command = [sys.executable, measure.__file__, "--json", report, *options, "--", sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return done, json.loads(report.read_text())


def test_the_peak_is_the_commands_own_however_brief_and_however_large_the_caller(tmp_path):
    ballast = b"x" * (200 * MEGABYTE)
    with (tmp_path / "log").open("wb") as log:
        result = measure.measure([sys.executable, "-c", "b'x' * (80 << 20)"], 60, log, dict(os.environ))
    assert 80 * MEGABYTE < result.peak_bytes < 120 * MEGABYTE < len(ballast)


def test_a_watched_folder_keeps_its_peak_and_the_status_passes_through(tmp_path):
    file = tmp_path / "watched" / "file"
    file.parent.mkdir()
    code = f"import os, time; f = {str(file)!r}; open(f, 'w').write('x' * 5000); time.sleep(0.7); os.remove(f); exit(3)"
    done, figures = run(tmp_path, code, "--watch", file.parent)
    assert (done.returncode, figures["peak_folder_bytes"]) == (3, 5000)
    assert figures["cpu_seconds"] < 0.7 < figures["seconds"]
    assert "peak resident" in done.stderr


def test_the_time_limit_ends_child_processes_too(tmp_path):
    # A surviving child would hold the captured output open until `run` gave up.
    code = "import subprocess; subprocess.run(['sleep', '100'])"
    done, figures = run(tmp_path, code, "--time-limit", "0.5")
    assert (done.returncode, figures["timed_out"]) == (124, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory in RLIMIT_DATA")
def test_the_heap_cap(tmp_path):
    assert run(tmp_path, "bytearray(10 << 20)", "--heap-cap", "64MB")[0].returncode == 0
    assert "MemoryError" in run(tmp_path, "bytearray(100 << 20)", "--heap-cap", "64MB")[0].stderr
