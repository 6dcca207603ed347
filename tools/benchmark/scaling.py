"""One worker against several, in training and labelling; and the measured tasks replayed for many more."""

import heapq
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import click

from tools.benchmark.measure import Measurement, measure
from tools.benchmark.timing import PROJECT

FILE = click.Path(exists=True, dir_okay=False)
JOBS = ("Training", "Labelling")
SIMULATED_WORKERS = (8, 16, 100)
_TIME_LIMIT = 24 * 3600


def timed(arguments: list[str], folder: Path) -> tuple[Measurement, list[tuple[str, float]]]:
    """The costs of a whole command, and the seconds of its stages and tasks in the order in which they ended."""
    command = [sys.executable, "-m", "tools.benchmark.stages", str(folder / "parts"), *arguments]
    with (folder / "log").open("wb") as log:
        whole = measure(
            command,
            _TIME_LIMIT,
            log,
            {**os.environ, "PYTHONPATH": os.pathsep.join([str(PROJECT), str(PROJECT / "store")])},
        )
    if whole.status:
        raise click.ClickException((folder / "log").read_text("utf-8", "replace"))
    parts = [line.rsplit(": ", 1) for line in (folder / "parts").read_text().splitlines()]
    return whole, [(name, float(seconds)) for name, seconds in parts]


def replayed(parts: list[tuple[str, float]], total: float, workers: int) -> float:
    """The seconds that so many workers would take, if each were as fast as one alone.

    Each task goes to the first worker that is free, and a round ends with its last task; one that waits for others
    is taken to wait for all. Two jobs at once take as long as the longer, or as sharing out all their tasks would.
    Whatever of the `total` processor time was in no task is sequential.
    """
    busy, elapsed, work = [0.0] * workers, 0.0, 0.0
    later: list[float] = []
    starts: list[tuple[float, float]] = []
    for name, seconds in parts:
        if name == "task":
            heapq.heapreplace(busy, busy[0] + seconds)
        elif name == "later task":
            later.append(seconds)
        elif name == "end of tasks":
            longest = max(busy) + max([sum(later) / workers, *later])
            elapsed, work, busy, later = elapsed + longest, work + sum(busy) + sum(later), [0.0] * workers, []
        elif name in ("first of two", "second of two"):
            starts.append((elapsed, work))
        elif name == "end of two":
            (second, _), (first, before) = starts.pop(), starts.pop()
            elapsed = first + max(second - first, elapsed - second, (work - before) / workers)
    return elapsed + total - work


def run_once(train: str, test: str, flags: list[str], workers: int) -> dict[str | int, float]:
    """The seconds of each job; and for some numbers of workers, the replayed training's share of its work."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        folder = Path(name)
        common = ["--model", str(folder / "model"), "--workers", str(workers)]
        training, parts = timed(["train", train, *common, *flags], folder)
        labelling, _ = timed(["predict", test, *common, "--output", str(folder / "labels.jsonl")], folder)
    work, figures = (
        training.cpu_seconds,
        dict[str | int, float](zip(JOBS, (training.seconds, labelling.seconds), strict=True)),
    )
    figures["path"] = replayed(parts, work, len(parts)) / work
    return figures | {count: replayed(parts, work, count) / work for count in SIMULATED_WORKERS}


@click.command(context_settings={"show_default": True})
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--workers", type=click.IntRange(min=2), default=2)
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="Pairs of runs; the figures are their medians.")
@click.option("--streamhier-flags", default="", help="Further flags for `streamhier train`.")
def main(train: str, test: str, workers: int, rounds: int, streamhier_flags: str) -> None:
    """Train on TRAIN and label TEST, with one worker and with several in turn. Compile the kernels beforehand."""
    flags = shlex.split(streamhier_flags)
    pairs = [[run_once(train, test, flags, count) for count in (1, workers)] for _ in range(rounds)]
    click.echo(f"| Job | One worker, s | {workers}, s | Ratio | Its range |\n|---|---|---|---|---|")
    for job in JOBS:
        times = [statistics.median(pair[side][job] for pair in pairs) for side in (0, 1)]
        ratios = [one[job] / several[job] for one, several in pairs]
        ratio = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        click.echo(f"| {job} | {times[0]:.1f} | {times[1]:.1f} | {ratio} |")
    path, *shares = (statistics.median(one[key] for one, _ in pairs) for key in ("path", *SIMULATED_WORKERS))
    gains = ", ".join(
        f"{count} workers {1 / share:.1f}" for count, share in zip(SIMULATED_WORKERS, shares, strict=True)
    )
    click.echo(f"\nThe critical path is {path:.0%} of the training's work. Simulated gains: {gains}.")


if __name__ == "__main__":
    main()
