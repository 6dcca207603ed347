"""Sort documents into a large taxonomy: out of core, updatable, at compiled speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamhier.core.errors import ClusterError, InputError, ModelError, OptionError, RequirementError, StreamhierError

if TYPE_CHECKING:
    from streamhier import metrics
    from streamhier.api.model import Model, load, train
    from streamhier.api.surveys import audit, check, compare
    from streamhier.estimator import HierarchicalClassifier

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "HierarchicalClassifier",
    "InputError",
    "Model",
    "ModelError",
    "OptionError",
    "RequirementError",
    "StreamhierError",
    "audit",
    "check",
    "compare",
    "load",
    "metrics",
    "train",
]

# Imported on first use, so that `streamhier --help` loads no numba, and `train` no scikit-learn.
_HOMES = {
    "Model": "api.model",
    "load": "api.model",
    "train": "api.model",
    "HierarchicalClassifier": "estimator",
    "audit": "api.surveys",
    "check": "api.surveys",
    "compare": "api.surveys",
}


def _on_first_use(name: str) -> Any:
    if name == "metrics":
        return import_module("streamhier.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'streamhier' has no attribute {name!r}")
    return getattr(import_module(f"streamhier.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return __all__
