"""What can be wrong with a store."""

from pathlib import Path


class StoreError(Exception):
    """The store is missing, in use, damaged, or of a newer format; the message says which."""


class Damaged(StoreError):
    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {cause}; restore the model from a backup, roll it back, or train it again with --force"
