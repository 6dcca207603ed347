"""Numbers and paths, for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.1f} MB"


def path_text(path: Sequence[str]) -> str:
    return " > ".join(path) or "(root)"


def with_margin(estimate: Mapping[str, Any]) -> str:
    if estimate["accuracy"] is None:
        return "not measured"
    return f"{percent(estimate['accuracy'])} ± {100 * estimate['margin']:.1f}"


def compared(against: Mapping[str, Any]) -> str:
    return (
        f"Against version {against['model_version']} ({against['model_id']}), which has "
        f"{percent(against['accuracy'])} right: "
        f"{against['mended']:,} mended and {against['broken']:,} broken (sign test: p = {against['p_value']:.2g})"
    )
