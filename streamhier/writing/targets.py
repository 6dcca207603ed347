"""Where a result may be written, and writing it so that it appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamhier.errors import OptionError
from streamhier.labelling import Labelling
from streamhier.reading.rejects import Rejects


def check_target(flag: str, path: Path, inputs: Iterable[Path], model: Path) -> None:
    if path.is_file() and any(_holds(place, path) for place in [*inputs, *[model] * model.is_file()]):
        raise OptionError(f"{flag} {path} is also an input, and would be lost; give another name")
    if model.resolve() in path.resolve().parents:
        raise OptionError(f"{flag} {path} is inside the model's folder; give a name outside it")
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise OptionError(f"{flag} {path} {cause}; give the name of a file")


def check_result_target(flag: str, path: Path, labelling: Labelling) -> None:
    check_target(flag, path, labelling.source.places, labelling.model)
    if labelling.reading.on_error == "skip" and path.resolve() == Rejects(labelling.reading).path.resolve():
        raise OptionError(f"--rejects and {flag} name the same file; give each its own")


def _holds(place: Path, file: Path) -> bool:
    return place.resolve() in file.resolve().parents if place.is_dir() else place.exists() and file.samefile(place)


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` if all goes well."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
