"""`rollback`: return to the version before the last change."""

from pathlib import Path

from streamhier.state.encoding import store_errors
from streamhier_store.writer import Writer


def rollback(path: Path) -> int:
    """The current version is not opened, so that a damaged one can be left behind."""
    with store_errors(), Writer(path) as writer:
        return writer.rollback()
