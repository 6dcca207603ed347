"""Run a command and report its wall time, CPU time and peak resident size. For Linux and macOS."""

import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import click
import psutil

SAMPLING_SECONDS = 0.2
TIMED_OUT_STATUS = 124  # As timeout(1) has it.
MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Measurement:
    status: int
    timed_out: bool
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    peak_folder_bytes: int | None

    def __str__(self) -> str:
        parts = [
            f"wall {self.seconds:.2f} s",
            f"CPU {self.cpu_seconds:.2f} s",
            f"peak resident {self.peak_bytes / MEGABYTE:,.0f} MB",
        ]
        if self.peak_folder_bytes is not None:
            parts.append(f"peak folder {self.peak_folder_bytes / MEGABYTE:,.1f} MB")
        return ", ".join([*parts, "stopped at the time limit" if self.timed_out else f"exit status {self.status}"])


def measure(command: Sequence[str], time_limit: float, log: IO[bytes], environment: dict[str, str]) -> Measurement:
    """Measure from a new, small process: a child's ru_maxrss starts at the size of whatever started it."""
    report = Path(log.name).with_suffix(".measured")
    launcher = [sys.executable, __file__, "--time-limit", str(time_limit), "--json", str(report), "--"]
    report.unlink(missing_ok=True)
    subprocess.run([*launcher, *command], stdout=log, stderr=log, env=environment, check=False)
    if not report.exists():
        raise click.ClickException(f"could not start {command[0]}; see {log.name}")
    return Measurement(**json.loads(report.read_text()))


def size_on_disk(path: Path) -> int:
    """The bytes in a file or under a folder. A running command may delete files meanwhile."""
    total = 0
    for file in [path] if path.is_file() else [Path(top, name) for top, _, names in os.walk(path) for name in names]:
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


class _Watcher(threading.Thread):
    """Samples what the kernel keeps no peak of: the resident size of several processes together, and a folder."""

    def __init__(self, pid: int, folder: Path | None) -> None:
        super().__init__(daemon=True)
        self._process, self._folder = psutil.Process(pid), folder
        self._finished = threading.Event()
        self.peak_bytes = self.peak_folder_bytes = 0
        self.killed = False

    def run(self) -> None:
        while not self._finished.wait(SAMPLING_SECONDS):
            self._sample()
        self._sample()

    def finish(self) -> None:
        self._finished.set()
        self.join()

    def kill(self) -> None:
        self.killed = True
        for process in self._family():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _family(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.Error:
            return []

    def _sample(self) -> None:
        sizes = []
        for process in self._family():
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info())
        # Between vfork and exec a child shows its parent's very figures; the set counts that memory once.
        self.peak_bytes = max(self.peak_bytes, sum(size.rss for size in set(sizes)))
        if self._folder:
            self.peak_folder_bytes = max(self.peak_folder_bytes, size_on_disk(self._folder))


def _start(command: Sequence[str], heap_cap: int | None) -> subprocess.Popen[bytes]:
    def cap_heap() -> None:
        if heap_cap and sys.platform != "win32":
            resource.setrlimit(resource.RLIMIT_DATA, (heap_cap, heap_cap))

    try:
        return subprocess.Popen(command, preexec_fn=cap_heap)
    except OSError as error:
        raise click.UsageError(f"cannot run {command[0]}: {error.strerror}") from None


def _run(command: Sequence[str], folder: Path | None, heap_cap: int | None, time_limit: float | None) -> Measurement:
    if sys.platform == "win32":
        raise click.UsageError("the benchmark needs Linux or macOS")
    started = time.perf_counter()
    child = _start(command, heap_cap)
    watcher = _Watcher(child.pid, folder)
    watcher.start()
    alarm = threading.Timer(time_limit or threading.TIMEOUT_MAX, watcher.kill)
    alarm.start()
    try:
        _, status, usage = os.wait4(child.pid, 0)
    except KeyboardInterrupt:
        watcher.kill()
        raise
    finally:
        alarm.cancel()
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    watcher.finish()
    largest_process = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measurement(
        status=child.returncode if child.returncode >= 0 else 128 - child.returncode,
        timed_out=watcher.killed,
        seconds=seconds,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_bytes=max(largest_process, watcher.peak_bytes),
        peak_folder_bytes=watcher.peak_folder_bytes if folder else None,
    )


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MG])B?", text.upper())
    if not match:
        raise ValueError(f'"{text}" is not a size such as 512MB or 2GB')
    return int(float(match[1]) * MEGABYTE * (1024 if match[2] == "G" else 1))


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--watch", type=click.Path(path_type=Path), help="Also report this folder's peak size.")
@click.option("--heap-cap", type=_parse_size, metavar="SIZE", help="Set RLIMIT_DATA, such as 512MB.")
@click.option("--time-limit", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Then kill the command.")
@click.option("--json", "report", type=click.Path(dir_okay=False, path_type=Path), help="Also write the figures here.")
def main(
    command: tuple[str, ...], watch: Path | None, heap_cap: int | None, time_limit: float | None, report: Path | None
) -> None:
    """Run COMMAND, print its costs on standard error, and exit with its status. A MB is 2**20 bytes.

    The peak resident size is the kernel's exact figure for the largest process, or the sum over all the command's
    processes if that is more. The sum and the folder are sampled five times a second.
    """
    measurement = _run(command, watch, heap_cap, time_limit)
    click.echo(measurement, err=True)
    if report:
        report.write_text(json.dumps(asdict(measurement)))
    raise SystemExit(TIMED_OUT_STATUS if measurement.timed_out else measurement.status)


if __name__ == "__main__":
    main()
