"""What `predict` says of unlabelled batches, against their true labels: drift, accuracy, and the classes' shares."""

import logging
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson

import streamhier
from streamhier.api.results import Summary

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
Rows = list[dict[str, Any]]
SPOILERS: dict[str, Callable[[dict[str, Any]], str]] = {
    "cut to 15 characters": lambda row: row["text"][:15],
    "swapped with the ids": lambda row: row["id"],
    "blank": lambda row: "",
}


def labelled(model: streamhier.Model, rows: Rows) -> tuple[Summary, np.ndarray]:
    """The summary, and whether each row that is accepted at 90% is right."""
    found: list[Summary] = []
    records = model.predict(rows, summary=found.append, precision=0.9, level="full")
    return found[0], np.array(
        [one["path"] == row["path"] for one, row in zip(records, rows, strict=True) if one["path"]]
    )


def alarms(name: str, model: streamhier.Model, batches: list[Rows]) -> None:
    summaries, outcomes = zip(*(labelled(model, rows) for rows in batches), strict=True)
    accepted, accuracies = np.concatenate(outcomes), [model.evaluate(rows, top_k=1)["accuracy"] for rows in batches]
    estimates = np.array([one["estimated_accuracy"] for one in summaries], float)
    errors = 100 * (estimates - accuracies)[~np.isnan(estimates)]
    off = f"estimates are off by {errors.min():+.1f} to {errors.max():+.1f} points" if len(errors) else "no estimates"
    click.echo(
        f"{name}: {sum(one['drifted'] for one in summaries)} of {len(batches)} drifted; {off}; "
        f"{len(accepted) / sum(map(len, batches)):.1%} accepted at "
        f"90%, of which {accepted.sum() / max(len(accepted), 1):.1%} are right"
    )


def margins(name: str, model: streamhier.Model, batches: list[Rows]) -> None:
    """Of the nodes that have a row, at the top level and at all."""
    found = []
    for rows in batches:
        truth = Counter(tuple(row["path"][:depth]) for row in rows for depth in range(1, len(row["path"]) + 1))
        for one in labelled(model, rows)[0]["shares"]:
            if share := truth[tuple(one["path"])] / len(rows):
                errors = abs(one["share"] - share), abs(one["rows"] / len(rows) - share)
                found.append((len(one["path"]), errors[0] <= (one["margin"] or 0), one["margin"], *errors))
    table = np.array(found, float)
    for part, chosen in ("top level", table[table[:, 0] == 1]), ("all levels", table):
        _, held, margin, error, counting = chosen.mean(0)
        click.echo(
            f"{name}, {part}: {held:.1%} within their margin, of {100 * margin:.2f} points on average; they are off by "
            f"{100 * error:.2f}, and plain counts by {100 * counting:.2f}"
        )


@click.command(context_settings={"show_default": True})
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--draws", default=20)
@click.option("--size", default=2000, help="Of a batch.")
@click.option("--seed", default=0)
def main(train: Path, test: Path, draws: int, size: int, seed: int) -> None:
    """TRAIN and TEST are JSON Lines with id, text and path. The batches are drawn from TEST."""
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    learned, rows = (list(map(orjson.loads, file.read_bytes().splitlines())) for file in (train, test))
    chance, classes = random.Random(seed), sorted({tuple(row["path"]) for row in learned})
    unseen = set(chance.sample(classes, len(classes) // 6))
    ordinary = [chance.sample(rows, size) for _ in range(draws)]

    def shifted() -> Rows:
        weights = {top: chance.choice((0.3, 1, 3)) for top in sorted({row["path"][0] for row in rows})}
        return chance.choices(rows, [weights[row["path"][0]] for row in rows], k=size)

    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        model = streamhier.train(train, Path(folder, "all"), quiet=True)
        alarms("Ordinary", model, ordinary)
        alarms("The whole test file", model, [rows])
        for name, spoilt in SPOILERS.items():
            for part, count in ("All", size), ("A fifth", size // 5):
                batches = [[row | {"text": spoilt(row)} for row in one[:count]] + one[count:] for one in ordinary]
                alarms(f"{part} {name}", model, batches)
        small = streamhier.train(chance.sample(learned, 1000), Path(folder, "small"), quiet=True)
        for name, one in ("All the labels", model), ("1,000 labels", small):
            margins(name, one, ordinary)
            margins(f"{name}, another mix", one, [shifted() for _ in range(draws)])
        known, new = ([row for row in rows if (tuple(row["path"]) in unseen) == side] for side in (False, True))
        kept = (row for row in learned if tuple(row["path"]) not in unseen)
        model = streamhier.train(kept, Path(folder, "most"), quiet=True)
        alarms(
            "Ordinary, with a sixth of the classes left out", model, [chance.sample(known, size) for _ in range(draws)]
        )
        mixed = [chance.sample(known, size - size // 5) + chance.choices(new, k=size // 5) for _ in range(draws)]
        alarms("A fifth from those", model, mixed)
        for name, batch in ("among the others", rows), ("alone", new):
            records = zip(model.predict(batch, precision=0.9), batch, strict=True)
            taken = sum(one["decision"] == "accepted" for one, row in records if tuple(row["path"]) in unseen)
            click.echo(f"Their texts that are accepted at 90%, {name}: {taken / len(new):.1%}")


if __name__ == "__main__":
    main()
