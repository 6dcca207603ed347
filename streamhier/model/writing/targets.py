"""Where a result may be written, and writing it so that it appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.naming import Option, option
from streamhier.core.options.reading import ReadOptions
from streamhier.model.labelling.run import Labelling
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier_store import disk
from streamhier_store.access import Access
from streamhier_store.scratch import Scratch


def places(*inputs: Any) -> list[Path]:
    """The files and folders that these name. One that is missing is left for its reader to report."""
    found = []
    for given in inputs:
        if isinstance(given, str | os.PathLike | list | tuple):
            with contextlib.suppress(InputError):
                found += Source(given, ReadOptions(), labelled=True).places
    return found


def check_target(flag: Option, path: Path, inputs: Iterable[Path], model: Path) -> None:
    if path.is_file() and any(_holds(place, path) for place in [*inputs, *([model] if model.is_file() else [])]):
        raise OptionError(f"{flag(path)} is also an input, and would be lost; give another name")
    target = destination(path)
    if model.resolve() in target.parents:
        raise OptionError(f"{flag(path)} is inside the model's folder; give a name outside it")
    if path.is_dir() or not target.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise OptionError(f"{flag(path)} {cause}; give the name of a file")
    if (path.exists() or target.is_symlink()) and not path.is_file():
        raise OptionError(f"{flag(path)} is a device, a pipe or a loop of links; give the name of a file")


def check_result_target(flag: Option, path: Path, labelling: Labelling) -> None:
    source = labelling.source
    check_target(
        flag, path, source.files if destination(path) in source.passed_over else source.places, labelling.model
    )
    if labelling.reading.on_error == "skip" and path.resolve() == Rejects(labelling.reading).path.resolve():
        raise OptionError(f"{option.rejects} and {flag} name the same file; give each its own")


def _holds(place: Path, file: Path) -> bool:
    return place.resolve() in file.resolve().parents if place.is_dir() else place.exists() and file.samefile(place)


def destination(path: Path) -> Path:
    """The file that a result replaces: a symbolic link stays, and its target is written."""
    return Path(os.path.realpath(path))


def access_for(path: Path, sources: Iterable[Path]) -> Access:
    return Access.of(sources, path, earlier=path)


def put_in_place(draft: Path, target: Path, access: Access) -> None:
    disk.sync_file(draft)
    access.give(draft, writable=False)
    disk.replace(draft, target)


@contextlib.contextmanager
def drafted(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """A name to write to, which becomes `path` if all goes well. No one else can read it until then, and afterwards
    only those who can read its `sources`."""
    target = destination(path)
    access = access_for(target, sources)
    with Scratch(target.parent) as folder:
        yield folder / "draft"
        put_in_place(folder / "draft", target, access)
