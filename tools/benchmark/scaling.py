"""One worker against several, in training and labelling; and a traced training replayed on many more."""

import os
import shlex
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click

from tools.benchmark import replay
from tools.benchmark.measure import measure
from tools.benchmark.timing import PROJECT

FILE = click.Path(exists=True, dir_okay=False)
JOBS = ("Training", "Labelling to JSON Lines", "Labelling to CSV, with --keep and --precision")
_TIME_LIMIT = 24 * 3600


def seconds_of(module: str, arguments: list[str], folder: Path) -> float:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(PROJECT), str(PROJECT / "store")])}
    with (folder / "log").open("wb") as log:
        whole = measure([sys.executable, "-m", module, *arguments], _TIME_LIMIT, log, environment)
    if whole.status:
        raise click.ClickException((folder / "log").read_text("utf-8", "replace"))
    return whole.seconds


def measured(train: list[str], test: str, workers: int) -> list[float]:
    """The seconds of each of the JOBS."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        folder = Path(name)
        commands = [
            train,
            ["predict", test, "--output", str(folder / "labels.jsonl")],
            ["predict", test, "--output", str(folder / "labels.csv"), "--keep", "text", "--precision", "0.9"],
        ]
        common = ["--model", str(folder / "model"), "--workers", str(workers)]
        return [seconds_of("streamhier", [*command, *common], folder) for command in commands]


def simulated_gain(train: list[str], workers: int) -> float:
    """Of a training that is divided for so many workers: its time on one core, over that on as many."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        folder = Path(name)
        arguments = [str(folder / "trace"), *train, "--model", str(folder / "model"), "--workers", str(workers)]
        seconds_of("tools.benchmark.stages", arguments, folder)
        events = replay.read(folder / "trace")
    return replay.replay(events, 1)[0] / replay.replay(events, workers)[0]


@click.command(context_settings={"show_default": True})
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option(
    "--workers", type=click.IntRange(min=2), default=2, help="To measure; they are simulated too, as a check."
)
@click.option("--simulate", type=click.IntRange(min=2), multiple=True, default=(8, 16), help="Workers to simulate.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="The figures are the medians of so many.")
@click.option("--streamhier-flags", default="", help="Further flags for `streamhier train`.")
def main(train: str, test: str, workers: int, simulate: tuple[int, ...], rounds: int, streamhier_flags: str) -> None:
    """Train on TRAIN and label TEST, with one worker and with several in turn. Compile the kernels beforehand."""
    command = ["train", train, *shlex.split(streamhier_flags)]
    pairs, gains = [], defaultdict(list)
    for _ in range(rounds):
        pairs.append([measured(command, test, count) for count in (1, workers)])
        for count in dict.fromkeys((workers, *simulate)):
            gains[count].append(simulated_gain(command, count))
    click.echo(f"| Job | One worker, s | {workers}, s | Ratio | Its range |\n|---|---|---|---|---|")
    for at, job in enumerate(JOBS):
        times = [statistics.median(pair[side][at] for pair in pairs) for side in (0, 1)]
        ratios = [one[at] / several[at] for one, several in pairs]
        ratio = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        click.echo(f"| {job} | {times[0]:.1f} | {times[1]:.1f} | {ratio} |")
    said = ", ".join(f"{count} workers {statistics.median(some):.2f}" for count, some in gains.items())
    click.echo(f"\nSimulated gains of the training: {said}.")


if __name__ == "__main__":
    main()
