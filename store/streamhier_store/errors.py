"""What can be wrong with a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MISSING = "the file is missing"


class StoreError(Exception):
    """The store is missing, in use, damaged, or of a newer format; the message says which."""

    def __init__(self, *args: object, switch: str = "", then: str = "") -> None:
        """The message may go on with the name of a switch, which a front end spells in its own way, and `then` more."""
        super().__init__(*args)
        self.switch, self.then = switch, then

    def __str__(self) -> str:
        return self.worded(f"--{self.switch}")

    def worded(self, switch: str) -> str:
        return f"{self.args[0]}{switch if self.switch else ''}{self.then}"


class Damaged(StoreError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause, switch="force")
        self.path, self.cause = path, cause

    def worded(self, switch: str) -> str:
        if self.path.suffix in (".h5", ".hdf5") and self.path.parent.name != "segments":
            return f"{self.path}: {self.cause}; copy or export the model again"
        rollback = "" if self.path.name == "manifest.json" else "roll it back, "
        return f"{self.path}: {self.cause}; restore the model from a backup, {rollback}or train it again with {switch}"


class Absent(StoreError):
    """The whole model is not there, which is not damage."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def worded(self, switch: str) -> str:
        return f"{self.path}: {self.cause}"


def newer_format(path: Path, part: str, found: int, known: int) -> StoreError:
    return StoreError(
        f"{path}: the model has the newer {part} {found}, and this streamhier reads up to {known}; upgrade streamhier"
    )


@contextmanager
def as_previous(number: int) -> Iterator[None]:
    """Damage found here is to the version kept for rollback, which needs another remedy."""
    try:
        yield
    except Damaged as error:
        raise StoreError(
            f"{error.path}: {error.cause}. It is part of version {number}, kept for rollback, which the next change "
            "will drop; to go back to it, restore the model from a backup"
        ) from None
