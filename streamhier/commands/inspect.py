"""`inspect`: what a model is, its tree, and perhaps the diagnostics of the papers."""

from typing import Any

from streamhier.inspection.summary import summary, tree
from streamhier.options.reading import ReadOptions
from streamhier.options.resources import Resources
from streamhier.state.snapshot import Snapshot


def inspect(snapshot: Snapshot, depth: int | None) -> dict[str, Any]:
    return summary(snapshot) | {"tree": list(tree(snapshot, depth))}


def diagnose(
    snapshot: Snapshot, validation: Any, tau: float, reading: ReadOptions, resources: Resources
) -> dict[str, Any]:
    from streamhier.inspection.diagnostics import confusion, diagnostics  # SciPy takes long to import.

    return diagnostics(snapshot) | {"confusion": confusion(snapshot, validation, tau, reading, resources)}
