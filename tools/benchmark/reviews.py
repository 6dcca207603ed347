"""The loop of reviews, with true labels in place of a person: do the model's promises and estimates hold?"""

import csv
import logging
import random
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import orjson
from sklearn.metrics import roc_auc_score

import streamhier

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SIZES = (50, 100, 200, 300, 500)
PRECISIONS = (0.8, 0.9)
_LEAST_ACCEPTED = 30  # test rows, for a round's precision to count
Rows = list[dict[str, Any]]


class Round(NamedTuple):
    checked: int
    accuracy: float
    is_within_margin: bool | None  # None while there is no estimate
    estimated: float | None
    margin: float | None
    auroc: float
    coverage: list[float]  # for each of PRECISIONS
    reached: list[float | None]
    best_coverage: float  # of any cut-off that reaches the first of PRECISIONS, in hindsight


def measured(model: streamhier.Model, test: Rows) -> Round:
    records, estimate = model.predict(test), model.inspect()["estimate"]
    assert estimate is not None
    right = np.array([record["path"] == row["path"] for record, row in zip(records, test, strict=True)])
    scores, accepted = np.array([record["score"] for record in records]), np.zeros((len(PRECISIONS), len(test)), bool)
    for row, precision in zip(accepted, PRECISIONS, strict=True):
        with suppress(streamhier.OptionError):
            row[:] = [one["decision"] == "accepted" for one in model.predict(test, precision=precision)]
    running = np.cumsum(right[np.argsort(-scores, kind="stable")]) / np.arange(1, len(test) + 1)
    margin, estimated = estimate["margin"], estimate["accuracy"]
    return Round(
        estimate["checked"],
        float(right.mean()),
        None if margin is None or estimated is None else bool(abs(estimated - right.mean()) <= margin),
        estimated,
        margin,
        float(roc_auc_score(right, scores)),
        accepted.mean(1).tolist(),
        [float(right[row].mean()) if row.sum() >= _LEAST_ACCEPTED else None for row in accepted],
        float(np.flatnonzero(running >= PRECISIONS[0]).max(initial=-1) + 1) / len(test),
    )


def reviewed(model: streamhier.Model, rows: Rows, until: int, chance: random.Random, folder: Path) -> Iterator[None]:
    """Yields after each review. A row that comes a second time, or loses its label, stops the run."""
    truth, file, checked = {row["id"]: row["path"] for row in rows}, folder / "review.csv", set[str]()
    while len(checked) < until:
        file.unlink(missing_ok=True)
        records = model.predict(rows, review=file, review_size=min(chance.choice(SIZES), until - len(checked)))
        table = list(csv.DictReader(file.read_text("utf-8-sig").splitlines(keepends=True)))
        overruled = [one for one in records if one["id"] in checked and one["path"] != truth[one["id"]]]
        if overruled or not checked.isdisjoint(row["id"] for row in table):
            raise click.ClickException("a checked row was overruled, or asked again")
        with open(file, "w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, list(table[0]))
            writer.writeheader()
            writer.writerows(row | {"path": " > ".join(truth[row["id"]]), "checked": "x"} for row in table)
        checked.update(row["id"] for row in table)
        model.update(file)
        yield


def summary(runs: list[list[Round]]) -> list[str]:
    rounds = [one for run in runs for one in run]
    misses = [wanted - got for one in rounds for wanted, got in zip(PRECISIONS, one.reached, strict=True) if got]
    held = [one.is_within_margin for one in rounds if one.is_within_margin is not None]
    falls = [-np.diff([one.coverage for one in run], axis=0).min() for run in runs]
    return [
        f"Promises: {len(misses)}; missed by over 2 points: {sum(miss > 0.02 for miss in misses)}; "
        f"by over 5: {sum(miss > 0.05 for miss in misses)}",
        "Accepted at 80% in the end, of the best in hindsight: "
        + ", ".join(f"{run[-1].coverage[0]:.0%} of {run[-1].best_coverage:.0%}" for run in runs),
        f"The largest fall in coverage, in each run: {', '.join(f'{100 * fall:.1f}' for fall in falls)}",
        f"The lowest AUROC: {min(one.auroc for one in rounds):.3f}",
        f"Estimates within their margin: {sum(held)} of {len(held)}; the last margin: {runs[-1][-1].margin or 0:.3f}",
    ]


@click.command(context_settings={"show_default": True})
@click.argument("data", type=FILE)
@click.argument("taxonomy", type=FILE)
@click.option("--start", default=0, help="The documents that are learned first; 0 starts from the titles.")
@click.option("--rows", "size", default=10_000, help="Of the input that is reviewed, at most.")
@click.option("--test", "tested", default=4000, help="The rows that measure each round.")
@click.option("--until", default=2000, help="The rows to check.")
@click.option("--seeds", default=5)
@click.option("--workers", default=2)
def main(data: Path, taxonomy: Path, start: int, size: int, tested: int, until: int, seeds: int, workers: int) -> None:
    """DATA is JSON Lines with id, text and path. Each seed splits it anew."""
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    documents, runs, gains = list(map(orjson.loads, data.read_bytes().splitlines())), [], []
    for seed in range(seeds):
        chance = random.Random(seed)
        sample = chance.sample(documents, min(start + size + tested, len(documents)))
        first, rows, test = sample[:start], sample[start:-tested], sample[-tested:]
        with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
            model, rival = (
                streamhier.train(first or None, Path(folder, name), taxonomy=taxonomy, quiet=True, workers=workers)
                for name in ("model", "rival")
            )
            run = [measured(model, test)]
            run += [measured(model, test) for _ in reviewed(model, rows, until, chance, Path(folder))]
            rival.update(rows[:until], refit=True)
            gains.append(run[-1].accuracy - rival.evaluate(test)["accuracy"])
        runs.append(run)
        click.echo("\n".join(f"{seed}: {orjson.dumps(one._asdict()).decode()}" for one in run), err=True)
    click.echo("\n".join(summary(runs)))
    click.echo(f"Points ahead of as many random rows: {', '.join(f'{100 * gain:+.1f}' for gain in gains)}")


if __name__ == "__main__":
    main()
