"""How much `advise` finds of what was spoiled on purpose: classes that were moved, split in two, or left out."""

import json
import logging
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

import streamhier

Row = dict[str, Any]
ClassPath = tuple[str, ...]
MOVED, SPLIT, LEFT_OUT = 10, 5, 4
_LEAST_TO_MOVE, _LEAST_TO_SPLIT = 5, 20  # documents


def advised(rows: list[Row], new: list[Row] | None = None) -> tuple[Any, float]:
    """The advice, and its time over the training's."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        started = time.monotonic()
        model = streamhier.train(file, Path(folder, "model"), quiet=True)
        trained = time.monotonic()
        return model.advise(new), (time.monotonic() - trained) / (trained - started)


def spoiled(rows: list[Row], chance: random.Random) -> tuple[list[Row], dict[ClassPath, ClassPath], list[ClassPath]]:
    """The rows; the moved classes, by their new paths; and those that were split."""
    sizes = Counter(tuple(row["path"]) for row in rows)
    parents = sorted({path[:-1] for path in sizes if path[:-1]})
    moves = {}
    for path in chance.sample(sorted(one for one in sizes if sizes[one] >= _LEAST_TO_MOVE), MOVED):
        moves[path] = (*chance.choice([one for one in parents if one[0] != path[0]]), f"{path[-1]} moved")
    split = chance.sample(sorted(one for one in sizes if sizes[one] >= _LEAST_TO_SPLIT and one not in moves), SPLIT)

    def label(path: ClassPath) -> ClassPath:
        return twin(path) if path in split and chance.random() < 0.5 else moves.get(path, path)

    return [row | {"path": label(tuple(row["path"]))} for row in rows], {new: old for old, new in moves.items()}, split


def twin(path: ClassPath) -> ClassPath:
    return (*path[:-1], f"{path[-1]} twin")


def moves_and_merges(rows: list[Row], chance: random.Random) -> str:
    rows, moved, split = spoiled(rows, chance)
    advice, cost = advised(rows)
    found = [move for move in advice["moves"][:20] if tuple(move["path"]) in moved]
    branches = sum(move["to"][0] == moved[tuple(move["path"])][0] for move in found)
    pairs = [set(map(tuple, merge["paths"])) for merge in advice["merges"][:10]]
    return f"{len(found)} | {branches} | {sum({path, twin(path)} in pairs for path in split)} | {cost:.2f}"


def new_classes(rows: list[Row], new: list[Row], chance: random.Random) -> str:
    left_out = chance.sample(sorted({tuple(row["path"]) for row in rows}), LEFT_OUT)
    unlabelled = [{"id": str(at), "text": row["text"]} for at, row in enumerate(new)]
    advice, cost = advised([row for row in rows if tuple(row["path"]) not in left_out], unlabelled)
    found = []
    for group in advice["new_classes"][:5]:
        path, count = Counter(tuple(new[int(id_)]["path"]) for id_ in group["ids"]).most_common(1)[0]
        if path in left_out and 2 * count > len(group["ids"]):
            found.append(path)
    return f"{len(found)} | {len(set(found))} | {cost:.2f}"


@click.command(help=__doc__)
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.option("--new", type=click.Path(exists=True, path_type=Path), help="Labelled rows: measure new classes instead.")
@click.option("--seed", "seeds", multiple=True, type=int, default=range(5))
def main(train: Path, new: Path | None, seeds: list[int]) -> None:
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    rows, others = (list(map(json.loads, file.read_bytes().splitlines())) if file else [] for file in (train, new))
    if new:
        click.echo("| Seed | Of the first 5, mostly a class that was left out | Different ones | Time, in trainings |")
    else:
        click.echo(
            "| Seed | Moved, in the first 20 | To the right branch | Split, in the first 10 | Time, in trainings |"
        )
    for seed in seeds:
        chance = random.Random(seed)
        click.echo(f"| {seed} | {new_classes(rows, others, chance) if new else moves_and_merges(rows, chance)} |")


if __name__ == "__main__":
    main()
