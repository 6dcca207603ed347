"""The verb `compare`, and its tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

import streamhier
from streamhier.cli import console, flags
from streamhier.cli.diagnostics import figure
from streamhier.core.options.training import LEARNERS, METHODS, LearningOptions
from streamhier.core.wording import percent, size

Row = Mapping[str, Any]
Column = tuple[str, str, Callable[[Any], str]]  # heading, key, spelling


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _seconds(value: float) -> str:
    return f"{value:,.1f} s"


_QUALITY: list[Column] = [
    ("Accuracy", "accuracy", percent),
    ("p", "p_value", _p_value),
    ("Macro-F1", "macro_f1", percent),
    ("p", "macro_p_value", _p_value),
    ("Documents/s", "documents_a_second", _whole),
]
_COSTS: list[Column] = [
    ("C", "C", figure),
    ("Nodes pruned", "nodes_pruned", _whole),
    ("Choosing", "choosing_seconds", _seconds),
    ("Training", "training_seconds", _seconds),
    ("Weights", "model_bytes", size),
]
_THEORY: list[Column] = [
    ("CR", "complexity_ratio", figure),
    ("Training error", "training_error", lambda share: f"{100 * share:.2f}%"),
    ("Error ratio", "error_ratio", figure),
    ("D'", "squared_norms", figure),
    ("Empirical", "bound_empirical", figure),
    ("Complexity", "bound_complexity", figure),
    ("Confidence", "bound_confidence", figure),
]


@flags.verb("train.csv test.csv --method flat --method margin")
@click.argument("train")
@click.argument("test")
@flags.flag("learner", "NAME", f"Repeatable: {', '.join(LEARNERS)} or all.", shown=LearningOptions.learner, many=True)
@flags.flag(
    "method",
    "METHOD",
    f"Repeatable: {', '.join(METHODS)}, lomtree, filtertree or all. The given tree, none, is always there.",
    shown="those that need no held-out trials",
    many=True,
)
@flags.of_verb("compare", but=("learner",))
@flags.as_json
def compare(train: str, test: str, as_json: bool, **options: Any) -> None:
    """Train each learner with each pruning method on TRAIN, and measure them all on TEST."""
    (console.say_json if as_json else show)(streamhier.compare(train, test, **flags.given(options)))


def show(rows: Sequence[Row]) -> None:
    beam = next((row["beam"] for row in rows if row["beam"]), 1)
    with_best = [one for row in rows for one in (row, *_best(row))]
    if beam > 1:
        _table(f"With a beam of {beam}", with_best, _QUALITY)
    _table("Top-down", with_best, [(head, f"top_down_{key}", spell) for head, key, spell in _QUALITY])
    _table("Costs", rows, _COSTS)
    _table("Theory (the last three are the terms of the error bound)", rows, _THEORY)
    console.say("p: the sign test and the macro t-test, against the learner's given tree (none).")
    console.say(*(f"{row['learner']}, {row['method']}: {row['note']}" for row in rows if row["note"]))


def _best(row: Row) -> list[Row]:
    if row["best_accuracy"] is None:
        return []
    best = {name: row[f"best_{name}"] for name in ("accuracy", "top_down_accuracy")}
    return [best | {"learner": row["learner"], "method": f"{row['method']}, best"}]


def _table(title: str, rows: Sequence[Row], columns: list[Column]) -> None:
    lines = [
        [
            row["learner"],
            row["method"],
            *("-" if row.get(key) is None else spell(row[key]) for _, key, spell in columns),
        ]
        for row in rows
        if any(row.get(key) is not None for _, key, _ in columns)
    ]
    console.say(title)
    console.say_table([["Learner", "Method", *(head for head, _, _ in columns)], *lines], left=2)
    console.say("")
