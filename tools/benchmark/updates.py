"""What an update costs beside the training, as whole commands."""

import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import orjson

from tools.benchmark.measure import measure

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TIME_LIMIT = 24 * 3600
_MB = 1 << 20


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident MB of a command."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder) / "log", "w+b") as log:
        done = measure(
            [sys.executable, "-m", "streamhier", *map(str, arguments), "--quiet"], _TIME_LIMIT, log, dict(os.environ)
        )
        if done.status:
            log.seek(0)
            raise click.ClickException(log.read().decode(errors="replace"))
    return done.seconds, done.peak_bytes / _MB


def files(model: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in model.rglob("*") if path.is_file()}


def series(model: Path, batches: Iterator[list[bytes]], flags: list[str]) -> list[tuple[float, float, float, float]]:
    """For each batch: the seconds, the peak MB, the MB of new files, and the time over that of labelling it."""
    costs, file = [], model.with_name("batch.jsonl")
    for batch in batches:
        file.write_bytes(b"".join(batch))
        before, (labelling, _) = files(model), run("predict", file, "--model", model, *flags)
        seconds, peak = run("update", file, "--model", model, *flags)
        written = sum(size for path, size in files(model).items() if path not in before) / _MB
        costs.append((seconds, peak, written, seconds / labelling))
    return costs


def corrections(rows: list[bytes], count: int, chance: random.Random) -> list[bytes]:
    """Stored rows, each with the label of another."""
    documents = [orjson.loads(row) for row in chance.sample(rows, 2 * count)]
    pairs = zip(documents[:count], documents[count:], strict=True)
    return [orjson.dumps(other | {"id": one["id"], "text": one["text"]}) + b"\n" for one, other in pairs]


@click.command(context_settings={"show_default": True})
@click.argument("data", type=FILE)
@click.option("--documents", default=1_000_000, help="To train on. The rows after them are the updates.")
@click.option("--rounds", default=20, help="Updates of each kind, in a row.")
@click.option("--kind", "kinds", type=click.Choice(["100", "1%", "corrections"]), multiple=True, help="[default: all]")
@click.option("--memory", default="2GB")
def main(data: Path, documents: int, rounds: int, kinds: list[str], memory: str) -> None:
    """DATA is uncompressed JSON Lines with ids. Compile the kernels beforehand."""
    flags, chance = ["--memory", memory], random.Random(0)
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name, data.open("rb") as stream:
        first, trained, model = (Path(name) / part for part in ("train.jsonl", "trained", "model"))
        with first.open("wb") as file:
            file.writelines(islice(stream, documents))
        with first.open("rb") as file:
            stored, more = list(islice(file, 100_000)), list(islice(stream, rounds * max(100, documents // 100)))
        training, peak = run("train", first, "--model", trained, *flags)
        sizes = files(trained)
        click.echo(
            f"Training: {training:.1f} s, peak {peak:.0f} MB; {len(sizes)} files, {sum(sizes.values()) / _MB:.0f} MB"
        )
        click.echo(
            "| Update | Median, s | Share | Mean, s | Share | Over labelling "
            "| Last 5, s | Written, MB | Peak, MB | Files | Folder, MB |"
        )
        for kind in kinds or ("100", "1%", "corrections"):
            shutil.rmtree(model, ignore_errors=True)
            shutil.copytree(trained, model)
            size = documents // 100 if kind == "1%" else 100
            batches = (
                corrections(stored, size, chance) if kind == "corrections" else more[at * size : (at + 1) * size]
                for at in range(rounds)
            )
            seconds, peaks, written, ratios = zip(*series(model, batches, flags), strict=True)
            middle, mean, sizes = statistics.median(seconds), statistics.mean(seconds), files(model)
            times = f"{middle:.2f} | {middle / training:.1%} | {mean:.2f} | {mean / training:.1%}"
            times += f" | {statistics.median(ratios):.2f}"
            disk = f"{max(peaks):.0f} | {len(sizes)} | {sum(sizes.values()) / _MB:.0f}"
            output = f"{statistics.median(written):.0f}, mean {statistics.mean(written):.0f}"
            click.echo(f"| {kind} | {times} | {statistics.median(seconds[-5:]):.2f} | {output} | {disk} |")


if __name__ == "__main__":
    main()
