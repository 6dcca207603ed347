"""Holding the figures of an evaluation against what the user requires of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamhier.core.errors import RequirementError
from streamhier.core.options.requirements import Requirement
from streamhier.core.results.evaluation import Evaluation, RequirementResult


def judged(figures: Mapping[str, Any], requirements: Sequence[Requirement]) -> list[RequirementResult]:
    """A figure that could not be measured meets nothing."""
    results = list[RequirementResult]()
    for one in requirements:
        source = figures if one.figure in figures else figures.get("against", {})
        value = source.get(one.figure)
        if one.place and value is not None:
            value = value[one.place - 1] if one.place <= len(value) else None
        is_met = value is not None and (value <= one.bound if one.is_most else value >= one.bound)
        results.append({"requirement": str(one), "value": value, "met": is_met})
    return results


def insist(figures: Evaluation, result: Any, outcome: str = "") -> None:
    """`result` is what the verb would have returned."""
    unmet = [one for one in figures.get("requirements", ()) if not one["met"]]
    values = ["not measured" if one["value"] is None else f"{one['value']:.4g}" for one in unmet]
    if unmet:
        listed = "; ".join(f"{one['requirement']} (it is {value})" for one, value in zip(unmet, values, strict=True))
        raise RequirementError(f"not met: {listed}{outcome}", result)
