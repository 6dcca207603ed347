"""A `Model` that was pickled by the first release names this module."""

from streamhier.api.model import Model, load, train

__all__ = ["Model", "load", "train"]
