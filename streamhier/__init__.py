"""Sort documents into a large taxonomy: out of core, updatable, at compiled speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamhier.errors import InputError, ModelError, OptionError, StreamhierError

if TYPE_CHECKING:
    from streamhier.model import Model, load, train

__version__ = "0.1.0"
__all__ = ["InputError", "Model", "ModelError", "OptionError", "StreamhierError", "load", "train"]

# Imported on first use, so that `streamhier --help` loads no numba, and `train` no scikit-learn.
_HOMES = {"Model": "model", "load": "model", "train": "model"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamhier' has no attribute {name!r}")
    return getattr(import_module(f"streamhier.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
