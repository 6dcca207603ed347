"""Where a result may be written, and writing it so that it appears whole or not at all."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamhier.errors import OptionError
from streamhier.labelling import Labelling
from streamhier.reading.rejects import Rejects
from streamhier_store import disk


def check_target(flag: str, path: Path, inputs: Iterable[Path], model: Path) -> None:
    if path.is_file() and any(_holds(place, path) for place in [*inputs, *[model] * model.is_file()]):
        raise OptionError(f"{flag} {path} is also an input, and would be lost; give another name")
    target = destination(path)
    if model.resolve() in target.parents:
        raise OptionError(f"{flag} {path} is inside the model's folder; give a name outside it")
    if path.is_dir() or not target.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise OptionError(f"{flag} {path} {cause}; give the name of a file")
    if (path.exists() or target.is_symlink()) and not path.is_file():
        raise OptionError(f"{flag} {path} is a device, a pipe or a loop of links; give the name of a file")


def check_result_target(flag: str, path: Path, labelling: Labelling) -> None:
    check_target(flag, path, labelling.source.places, labelling.model)
    if labelling.reading.on_error == "skip" and path.resolve() == Rejects(labelling.reading).path.resolve():
        raise OptionError(f"--rejects and {flag} name the same file; give each its own")


def _holds(place: Path, file: Path) -> bool:
    return place.resolve() in file.resolve().parents if place.is_dir() else place.exists() and file.samefile(place)


def destination(path: Path) -> Path:
    """The file that a result replaces: a symbolic link stays, and its target is written."""
    return Path(os.path.realpath(path))


def copy_access(earlier: Path, draft: Path, *, writable: bool = False) -> None:
    """Give a draft the mode and, where that is allowed, the owner and group of the file that it will replace."""
    try:
        status = earlier.stat()
    except FileNotFoundError:
        return
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
        with contextlib.suppress(PermissionError):  # FAT and some shares have one mode for all their files.
            draft.chmod(stat.S_IMODE(status.st_mode) | writable * (stat.S_IRUSR | stat.S_IWUSR))


def put_in_place(draft: Path, target: Path) -> None:
    disk.sync_file(draft)
    copy_access(target, draft)
    disk.replace(draft, target)


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` if all goes well. No one else can read it until then."""
    target = destination(path)
    folder = target.with_name(f".{target.name}.{os.getpid()}.new")
    # On Windows, a file would take a private folder's permissions with it.
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700, exist_ok=True)
    draft = folder / "draft"
    try:
        draft.unlink(missing_ok=True)
        yield draft
        put_in_place(draft, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
