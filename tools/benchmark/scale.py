"""The memory bound on millions of synthetic documents: a training, and an update that chooses every setting again."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from streamhier.core.options.resources import Resources
from tools.benchmark.measure import MEGABYTE, Measurement, measure
from tools.corpora.synthetic import Directory

_TIME_LIMIT = 24 * 3600
_BATCH = 1000  # documents of the update
_WARM_UP = 20_000  # documents, of a first run that compiles the kernels


def measured_jobs(folder: Path, memory: str, workers: int) -> Iterator[tuple[str, Measurement]]:
    jobs = {
        "Train": ["train", str(folder / "train.jsonl")],
        "Update, choosing again": ["update", str(folder / "batch.jsonl"), "--refit"],
    }
    flags = ["--model", str(folder / "model"), "--memory", memory, "--workers", str(workers)]
    for name, arguments in jobs.items():
        with (folder / "log").open("wb") as log:
            result = measure([sys.executable, "-m", "streamhier", *arguments, *flags], _TIME_LIMIT, log, {**os.environ})
        if result.status:
            raise click.ClickException((folder / "log").read_text("utf-8", "replace"))
        yield name, result
    shutil.rmtree(folder / "model")


def write_corpus(folder: Path, documents: int) -> None:
    directory = Directory()
    for seed, (name, count) in enumerate([("train", documents), ("batch", _BATCH)]):
        with (folder / f"{name}.jsonl").open("wb") as stream:
            directory.write(stream, count, seed)


@click.command(context_settings={"show_default": True})
@click.option("--documents", type=click.IntRange(min=1), multiple=True, default=(2_000_000, 10_000_000))
@click.option("--workers", type=click.IntRange(min=1), multiple=True, default=(2, 16))
@click.option("--memory", default="512MB")
def main(documents: tuple[int, ...], workers: tuple[int, ...], memory: str) -> None:
    """Exit with status 1 if any job's peak resident size is over --memory.

    The files go in the temporary folder, and take about 2 GB for each million documents.
    """
    budget, over = Resources(memory=memory).bytes, 0
    click.echo("| Job | Documents | Workers | Seconds | Peak resident, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        folder = Path(name)
        write_corpus(folder, min(_WARM_UP, *documents))
        list(measured_jobs(folder, memory, workers[0]))
        for size in documents:
            write_corpus(folder, size)
            for count in workers:
                for job, result in measured_jobs(folder, memory, count):
                    peak = result.peak_bytes / MEGABYTE
                    click.echo(f"| {job} | {size:,} | {count} | {result.seconds:.0f} | {peak:.0f} |")
                    over += result.peak_bytes > budget
    if over:
        raise click.ClickException(f"{over} of the jobs took more than {memory}")


if __name__ == "__main__":
    main()
