"""Opening a store: the manifest names the current version, and a version names its segments."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamhier_store.errors import MISSING, Absent, Damaged, StoreError, as_previous
from streamhier_store.holding import Hold
from streamhier_store.pins import pin
from streamhier_store.sealing import checksum, read_sealed
from streamhier_store.segment import Segment

MANIFEST = "manifest.json"
LOCK = "streamhier.lock"
SEGMENT_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}\.h5")


@dataclass(frozen=True)
class Manifest:
    current: int | None = None
    previous: int | None = None
    latest: int = 0  # version numbers are never used twice, even after a rollback
    undone: int | None = None  # the version that a rollback left, until the next change


@dataclass
class Version:
    """One committed state. Its files stay on the disk for as long as this object lives."""

    path: Path  # the store's folder, or the one file of an export, with links resolved
    number: int
    state: dict[str, Any]
    segments: dict[str, Segment]
    hold: Hold | None = None

    @property
    def identity(self) -> str:
        """A path and a number do not name a version: another model may have taken the path."""
        return fingerprint(self.number, {name: segment.checksum for name, segment in self.segments.items()})

    def keep_open(self, names: Iterable[str]) -> None:
        """Have these segments outlast even the deletion of the store, as far as the limit on open files allows."""
        if self.hold:
            self.hold.keep(names)

    def segment(self, name: str) -> Segment:
        if name not in self.segments:
            raise Damaged(self.path, f"the model is damaged: version {self.number} does not list {name}")
        return self.segments[name]


def version_path(folder: Path, number: int) -> Path:
    return folder / "versions" / f"{number:06d}.json"


def is_store(folder: Path) -> bool:
    """Whether the folder is ours, however damaged."""
    if (folder / LOCK).exists():
        return True
    segments = folder / "segments"
    return segments.is_dir() and any(SEGMENT_NAME.fullmatch(path.name) for path in segments.iterdir())


def read_manifest(folder: Path) -> Manifest:
    if not folder.exists():
        raise Absent(folder, "there is no such model; check the path, or train one there")
    if not is_store(folder):
        raise StoreError(f"{folder}: this is not a model; give the folder that `train` wrote, or an exported file")
    if not (folder / MANIFEST).exists() and not any((folder / "versions").glob("*.json")):
        return Manifest()
    document = read_sealed(folder / MANIFEST)
    numbers = [document.get(field) for field in ("current", "previous", "latest", "undone")]
    if not all(number is None or isinstance(number, int) for number in numbers):
        raise Damaged(folder / MANIFEST, "the file is damaged: its version numbers are not valid")
    return Manifest(numbers[0], numbers[1], numbers[2] or 0, numbers[3])


def open_version(path: Path, number: int | None = None, identity: str | None = None) -> Version:
    """Open and pin a version of a store, by default the current one; or open an exported file.

    With an `identity`, any other version is refused.
    """
    version = _open(Path(os.path.realpath(path)), number)
    if identity not in (None, version.identity):
        raise StoreError(f"{path}: another model has replaced the one that was loaded from here; load it again")
    return version


def open_previous(folder: Path) -> Version | None:
    """Open and pin the version that is kept for rollback, however quickly writers move on."""
    while (number := read_manifest(folder).previous) is not None:
        try:
            with as_previous(number):
                return open_version(folder, number)
        except StoreError:
            if read_manifest(folder).previous == number:
                raise
    return None


def _open(path: Path, number: int | None) -> Version:
    if path.is_file():
        segment = Segment.held(path)
        attributes = segment.attributes
        if not {"version", "state"} <= attributes.keys():
            raise StoreError(f"{path}: this is one part of a model; give the model's folder, or an exported file")
        return Version(path, attributes["version"], attributes["state"], {"": segment})
    while True:
        manifest = read_manifest(path)
        wanted = number or manifest.current
        if wanted is None:
            raise StoreError(f"{path}: training has not finished here; run `train` again to resume it")
        try:
            held = pin(version_path(path, wanted))
            break
        except FileNotFoundError:
            if number is not None and number not in (manifest.current, manifest.previous):
                raise StoreError(f"{path}: version {number} is no longer kept; load the model again") from None
            if read_manifest(path) == manifest:  # Otherwise a writer got in between: try its version.
                raise Damaged(version_path(path, wanted), MISSING) from None
    try:
        version = read_version(path, wanted)
    except BaseException:
        held.close()
        raise
    version.hold = Hold(path / "segments", held)
    for segment in version.segments.values():
        segment.read_through(version.hold)
    return version


def read_version(folder: Path, number: int) -> Version:
    path = version_path(folder, number)
    document = read_sealed(path)
    if document.get("version") != number or not isinstance(document.get("state"), dict):
        raise Damaged(path, f"the file was damaged or replaced: it is not version {number}")
    return Version(folder, number, document["state"], listed_segments(path, folder, document))


def listed_segments(path: Path, folder: Path, document: dict[str, Any]) -> dict[str, Segment]:
    listed = document.get("segments")
    if not isinstance(listed, dict) or not all(SEGMENT_NAME.fullmatch(name) for name in listed):
        raise Damaged(path, "the file is damaged: it does not list its segments by their bare names")
    return {name: Segment(folder / "segments" / name, str(digest)) for name, digest in listed.items()}


def fingerprint(*parts: Any) -> str:
    """A short name for anything that JSON can hold."""
    return checksum(parts)
