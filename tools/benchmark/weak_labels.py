"""What weak labels and unlabelled rows gain. True labels are spoiled on purpose, in three ways."""

import json
import logging
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import streamhier

Row = dict[str, Any]
ClassPath = tuple[str, ...]
PRECISION = 0.8


def with_habits(rows: list[Row], classes: list[ClassPath], chance: random.Random) -> list[Row]:
    """A third of the classes go to one other of their top-level branch 70% of the time; 8% of other rows anywhere."""
    branches = defaultdict(list)
    for path in classes:
        branches[path[0]].append(path)
    habits = {
        path: chance.choice([other for other in branches[path[0]] if other != path] or [path])
        for path in chance.sample(classes, len(classes) // 3)
    }

    def label(path: ClassPath) -> ClassPath:
        if path in habits and chance.random() < 0.7:
            return habits[path]
        return chance.choice(classes) if chance.random() < 0.08 else path

    return [row | {"path": list(label(tuple(row["path"])))} for row in rows]


def at_random(share: float) -> Callable[[list[Row], list[ClassPath], random.Random], list[Row]]:
    def spoil(rows: list[Row], classes: list[ClassPath], chance: random.Random) -> list[Row]:
        return [row | {"path": list(chance.choice(classes))} if chance.random() < share else row for row in rows]

    return spoil


SPOILERS = {"habits": with_habits, "random": at_random(0.3), "wrong": at_random(1.0)}


def measured(test: Path, rows: list[Row], **options: Any) -> str:
    """Its accuracy; what became of the source; and what it accepts at PRECISION, and how much of that is right."""
    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        model = streamhier.train(rows, Path(folder, "model"), quiet=True, **options)
        accuracy, uses = model.evaluate(test)["accuracy"], [one["use"] for one in model.inspect()["sources"]]
        if not uses:
            return f"{100 * accuracy:.1f}"
        records, truths = (
            model.predict(test, precision=PRECISION, level="full"),
            map(json.loads, test.read_bytes().splitlines()),
        )
    pairs = zip(records, truths, strict=True)
    right = [record["path"] == truth["path"] for record, truth in pairs if record["decision"] == "accepted"]
    return f"{100 * accuracy:.1f}, {uses[0]}; {sum(right):,} of {len(right):,}"


@click.command(help=__doc__)
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("test", type=click.Path(exists=True, path_type=Path))
@click.option("--trusted", default=1500, show_default=True)
@click.option("--others", default=20_000, show_default=True, help="The weak or unlabelled rows.")
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice([*SPOILERS, "unlabelled"]), default=[*SPOILERS, "unlabelled"]
)
@click.option("--seed", "seeds", multiple=True, type=int, default=[0, 1, 2])
@click.option("--pool/--no-pool", default=True, help="Also train on all the rows as if they were trusted.")
def main(train: Path, test: Path, trusted: int, others: int, kinds: list[str], seeds: list[int], pool: bool) -> None:
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    rows = list(map(json.loads, train.read_bytes().splitlines()))
    classes = sorted({tuple(row["path"]) for row in rows})
    click.echo(f"| Seed | Kind | Trusted alone | Pooled | Given apart; right of those accepted at {PRECISION} |")
    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        taxonomy = Path(folder, "taxonomy.txt")
        taxonomy.write_text("".join(" > ".join(path) + "\n" for path in classes), "utf-8")
        for seed in seeds:
            chance = random.Random(seed)
            sample, common = chance.sample(rows, trusted + others), {"taxonomy": taxonomy, "titles": False}
            good, rest = sample[:trusted], sample[trusted:]
            alone = measured(test, good, **common)
            for kind in kinds:
                if kind == "unlabelled":
                    pooled, apart = "", measured(test, good, unlabelled=[row["text"] for row in rest], **common)
                else:
                    weak = SPOILERS[kind](rest, classes, random.Random(f"{kind} {seed}"))
                    pooled = measured(test, good + weak, **common) if pool and kind != "wrong" else ""
                    apart = measured(test, good, weak=weak, **common)
                click.echo(f"| {seed} | {kind} | {alone} | {pooled} | {apart} |")


if __name__ == "__main__":
    main()
