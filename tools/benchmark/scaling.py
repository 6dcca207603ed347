"""One worker against several, in reading, training and labelling; and the share of the work that is sequential."""

import os
import shlex
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from tools.benchmark.measure import measure
from tools.benchmark.timing import PROJECT

FILE = click.Path(exists=True, dir_okay=False)
JOBS = ("Reading", "Learning the nodes", "Training, the whole command", "Labelling, the whole command")
_LEARNING_STAGES = ("Training", "Learning the held-out documents")
_TIME_LIMIT = 24 * 3600


def timed(arguments: list[str], folder: Path) -> tuple[float, list[tuple[str, float]]]:
    """The seconds of a whole command, and those of its stages and tasks in the order in which they ended."""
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
    return whole.seconds, [(name, float(seconds)) for name, seconds in parts]


def critical_path(parts: list[tuple[str, float]]) -> tuple[float, float]:
    """The seconds of the longest task of each stage, and of all tasks. The tasks of a stage are independent."""
    path, longest = 0.0, 0.0
    for name, seconds in parts:
        path, longest = (path, max(longest, seconds)) if name == "task" else (path + longest, 0.0)
    return path, sum(seconds for name, seconds in parts if name == "task")


def run_once(train: str, test: str, flags: list[str], workers: int) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        folder = Path(name)
        common = ["--model", str(folder / "model"), "--workers", str(workers)]
        training, parts = timed(["train", train, *common, *flags], folder)
        labelling, _ = timed(["predict", test, *common, "--output", str(folder / "labels.jsonl")], folder)
    learning = sum(seconds for name, seconds in parts if name in _LEARNING_STAGES)
    seconds = (dict(parts)["Reading"], learning, training, labelling, *critical_path(parts))
    return Counter(dict(zip((*JOBS, "path", "tasks"), seconds, strict=True)))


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
    path, tasks, whole = (sum(one[name] for one, _ in pairs) for name in ("path", "tasks", JOBS[2]))
    click.echo(f"\nThe critical path is {path / tasks:.0%} of the learning and {path / whole:.0%} of the command.")


if __name__ == "__main__":
    main()
