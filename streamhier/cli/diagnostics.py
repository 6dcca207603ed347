"""The diagnostics of `inspect`, for people."""

from collections.abc import Mapping
from typing import Any

from streamhier.cli.console import say, say_table
from streamhier.core.wording import counted, path_text, percent

Result = Mapping[str, Any]
_LISTED = 10


def show(diagnostics: Result) -> None:
    say("", "Diagnostics")
    say_table(_terms(diagnostics), left=2)
    levels = [(row["level"], f"{row['nodes']:,}", figure(row["distance"])) for row in diagnostics["distance_by_level"]]
    _table(("Level", "Nodes", "Mean C(v)"), levels)
    _table(("Class size", "Classes", "Documents"), [_size(row) for row in diagnostics["class_sizes"]])
    prunings = [row for pruning in diagnostics["prunings"][-_LISTED:] for row in _pruning(pruning)]
    _table(("Pruning", "Nodes pruned", "Held-out accuracy", "D'"), prunings)
    if diagnostics.get("confusion"):
        show_confusion(diagnostics["confusion"])


def show_confusion(confusion: Result) -> None:
    nodes = sorted(confusion["nodes"], key=lambda node: -node["confusion"] * node["documents"])
    say(
        "",
        f"Confusion G({confusion['tau']:g}) on {counted(confusion['documents'], 'document')}: "
        f"the share whose two best scores are within {2 * confusion['tau']:g}",
    )
    say_table([("Node", "Children", "Documents", "Confused"), *map(_confused, nodes[:_LISTED])])
    if len(nodes) > _LISTED:
        say(f"These confuse the most documents; --json lists all {len(nodes):,} nodes.")


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _terms(found: Result) -> list[tuple[str, str]]:
    rows = [
        (name, f"{found[f'{prefix}complexity']:,} pairs of siblings; CR {figure(found[f'{prefix}complexity_ratio'])}")
        for name, prefix in (("  Given tree", "given_"), ("  Routing tree", ""))
    ]
    if found["squared_norms"] is not None:
        terms = (
            f"complexity term {figure(found['bound_complexity'])}, " if found["bound_complexity"] is not None else ""
        )
        rows.append(("  D'", f"{figure(found['squared_norms'])}, the sum of |w|^2"))
        rows.append(("  Error bound", f"{terms}confidence term {figure(found['bound_confidence'])}"))
    return rows


def _table(heads: tuple[str, ...], rows: list[Any]) -> None:
    if rows:
        say("")
        say_table([heads, *rows])


def _size(row: Result) -> tuple[str, ...]:
    span = f"{row['least']:,}" + (f" to {row['most']:,}" if row["most"] > row["least"] else "")
    return span, f"{row['classes']:,}", f"{row['documents']:,}"


def _pruning(pruning: Result) -> list[tuple[str, ...]]:
    before, after = (
        (percent(pruning[f"accuracy_{side}"]), figure(pruning[f"squared_norms_{side}"])) for side in ("before", "after")
    )
    tried = [
        (f"  tried {trial['method']}, C = {trial['C']:g}", f"{trial['nodes_pruned']:,}", percent(trial["accuracy"]), "")
        for trial in pruning["trials"][-_LISTED:]
    ]
    version = pruning["version"]
    return [
        (f"Before version {version}", "", *before),
        *tried,
        (f"Version {version}: {pruning['chosen']}", f"{pruning['nodes_pruned']:,}", *after),
    ]


def _confused(node: Result) -> tuple[str, ...]:
    name = path_text(node["path"])[-70:]
    return name, f"{node['children']:,}", f"{node['documents']:,}", percent(node["confusion"])
