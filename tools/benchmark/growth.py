"""Models that grow by updates, against one training on the same documents."""

import logging
import math
import random
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import click
import orjson

import streamhier

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
Rows = list[bytes]


def from_ten(rows: Rows) -> list[Rows]:
    """Each batch adds 30%."""
    ends = [0, 10]
    while ends[-1] < len(rows):
        ends.append(math.ceil(ends[-1] * 1.3))
    return [rows[start:stop] for start, stop in pairwise(ends)]


def from_half(rows: Rows) -> list[Rows]:
    """Then 20 updates."""
    return [rows[start:stop] for start, stop in pairwise([0, *(len(rows) * step // 40 for step in range(20, 41))])]


def by_branch(rows: Rows) -> list[Rows]:
    """A top-level node at a time. Documents without a path go by their first label, in 20 groups."""
    branches: dict[object, Rows] = {}
    for row in rows:
        document = orjson.loads(row)
        branch = document["path"][0] if "path" in document else sum(document["labels"][0].encode()) % 20
        branches.setdefault(branch, []).append(row)
    return list(branches.values())


SCHEDULES: dict[str, Callable[[Rows], list[Rows]]] = {"ten": from_ten, "half": from_half, "branches": by_branch}


def grown(batches: list[Rows], test: Path) -> tuple[float, float]:
    """The accuracy at the end, and the processor seconds of learning."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        file, seconds, model = Path(name) / "batch.jsonl", 0.0, None
        for batch in batches:
            file.write_bytes(b"".join(batch))
            started = time.process_time()
            if model is None:
                model = streamhier.train(file, Path(name) / "model", quiet=True)
            else:
                model.update(file)
            seconds += time.process_time() - started
        assert model is not None
        return model.evaluate(test, top_k=1)["accuracy"], seconds


@click.command(context_settings={"show_default": True})
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--schedule", "schedules", type=click.Choice(list(SCHEDULES)), multiple=True, default=list(SCHEDULES))
@click.option("--documents", type=click.IntRange(min=40), help="A random sample of so many (all, if not given).")
@click.option("--seed", default=0, help="Of the sample, and of the order in which documents come.")
def main(train: Path, test: Path, schedules: list[str], documents: int | None, seed: int) -> None:
    """Grow models on TRAIN, and measure them on TEST. Both are uncompressed JSON Lines."""
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    rows = train.read_bytes().splitlines(keepends=True)
    random.Random(seed).shuffle(rows)
    rows = rows[:documents]
    grown([rows[:500], rows[500:550]], test)  # This loads the kernels.
    accuracy, seconds = grown([rows], test)
    click.echo(f"One training on {len(rows):,} documents: {accuracy:.2%} in {seconds:.1f} processor seconds")
    for name in schedules:
        batches = SCHEDULES[name](rows)
        reached, spent = grown(batches, test)
        gap = f"{100 * (reached - accuracy):+.2f} points"
        click.echo(f"{name}, {len(batches) - 1} updates: {reached:.2%} ({gap}), {spent / seconds:.1f} times the time")


if __name__ == "__main__":
    main()
