"""Changing a store: one writer at a time, new files only, and one atomic step that makes them current."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamhier_store import scratch
from streamhier_store.access import Access
from streamhier_store.disk import sync_file, sync_folder
from streamhier_store.errors import Damaged, StoreError, as_previous
from streamhier_store.pins import retire
from streamhier_store.sealing import read_sealed, write_sealed
from streamhier_store.segment import Pieces, Segment, write_segment
from streamhier_store.versions import (
    LOCK,
    MANIFEST,
    SEGMENT_NAME,
    Manifest,
    is_store,
    listed_segments,
    read_manifest,
    read_version,
    version_path,
)


@dataclass(frozen=True)
class Outbox:
    """Where tasks write. Every file gets a new name, so a task may run twice."""

    folder: Path
    access: Access = field(default_factory=Access)

    def write(
        self, kind: str, arrays: Mapping[str, np.ndarray | Pieces], attributes: Mapping[str, Any] | None = None
    ) -> Segment:
        path = self.folder / "segments" / f"{kind}-{secrets.token_hex(8)}.h5"
        return write_segment(path, arrays, attributes, self.access.opener)

    @property
    def kept(self) -> Path:
        """A folder for what is costly to make again. It lasts until a change has been committed."""
        return self.folder / "work" / "kept"

    def scratch(self) -> Path:
        """A name for a file that lasts no longer than the writer."""
        return self.folder / "work" / "scratch" / secrets.token_hex(8)


class Writer:
    """Holds a store's write lock, as a context manager. The operating system frees the lock of a dead process."""

    def __init__(self, folder: Path, *, create: bool = False, replace: bool = False) -> None:
        self.folder = Path(os.path.realpath(folder))  # A link may be pointed at another model meanwhile.
        self.outbox = Outbox(self.folder, Access.of([self.folder], self.folder, self.folder / MANIFEST))
        self._sources_access = Access()
        self.manifest = Manifest()
        self._create, self._replace = create, replace
        self._existed = self.folder.exists()
        self._work = self.folder / "work"
        self._receipts: Path | None = None
        # Finished tasks' files go to the disk while the workers get on with the next.
        self._flusher = ThreadPoolExecutor(1, "streamhier-flush")
        self._flushes: dict[str, Future[None]] = {}

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        self._check_folder()
        self._lock = FileLock(self.folder / LOCK, thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise StoreError(f"{self.folder}: another process is changing this model; wait for it to finish") from None
        try:
            for part in ("segments", "versions"):
                (self.folder / part).mkdir(exist_ok=True)
            self._read_manifest()
            shutil.rmtree(self._work / "scratch", ignore_errors=True)
            (self._work / "scratch").mkdir(parents=True, exist_ok=True)
            scratch.in_use.add(self._work / "scratch")
            self._restrict_work()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._flusher.shutdown(cancel_futures=True)
            shutil.rmtree(self._work / "scratch", ignore_errors=True)
            if kind is None and self._receipts:
                shutil.rmtree(self._work, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._work.rmdir()  # If it is empty, its mode need not outlast this change's sources.
            self._collect()
        finally:
            scratch.in_use.discard(self._work / "scratch")
            self._lock.release()
        if (
            self.manifest.latest == 0
            and not any((self.folder / "segments").iterdir())
            and not any(self.outbox.kept.glob("*"))
        ):
            self._withdraw()

    def made_from(self, sources: Sequence[Path]) -> None:
        """From now on new files are as private as these files and folders, and with the commit the whole store is."""
        self.outbox = Outbox(self.folder, Access.of([self.folder, *sources], self.folder, self.folder / MANIFEST))
        self._sources_access = Access.of(sources, self.folder)
        self._restrict_work()
        if self.manifest.current is None:
            self._restrict()

    def begin(self, job: str) -> None:
        """Keep the finished tasks of an interrupted run of this job, and drop those of any other."""
        self._receipts = self._work / job
        for other in self._work.iterdir():
            if other.name not in ("scratch", "kept", job):
                shutil.rmtree(other, ignore_errors=True)
        self._receipts.mkdir(exist_ok=True)

    def abandon(self) -> None:
        """This job will not be run again, so its finished tasks need not be kept."""
        if self._receipts:
            shutil.rmtree(self._receipts, ignore_errors=True)

    def remember(self, task: str, segments: Sequence[Segment]) -> None:
        if self._receipts:
            self._flush(segments)
            receipt = {"segments": _listing(segments)}
            write_sealed(self._receipts / f"{task}.json", receipt, durable=False, opener=self.outbox.access.opener)

    def recall(self, task: str) -> list[Segment] | None:
        """What a task wrote, if it finished and its files are whole."""
        if not self._receipts or not (path := self._receipts / f"{task}.json").exists():
            return None
        try:
            segments = list(listed_segments(path, self.folder, read_sealed(path)).values())
            for segment in segments:
                segment.verify()
        except StoreError:
            return None
        return segments

    def discard(self, segments: Iterable[Segment]) -> None:
        """Delete segments that this writer made and no longer needs.

        Windows refuses while one is open, as for flushing or a virus scan. It is then collected with other leftovers.
        """
        for segment in segments:
            if flush := self._flushes.pop(segment.name, None):
                flush.cancel()
            with contextlib.suppress(PermissionError):
                segment.path.unlink(missing_ok=True)

    def commit(self, state: dict[str, Any], segments: Sequence[Segment]) -> int:
        number = self.manifest.latest + 1
        for flush in self._flush(segments):
            flush.result()
        sync_folder(self.folder / "segments")
        document = {"version": number, "segments": _listing(segments), "state": state}
        write_sealed(version_path(self.folder, number), document, opener=self.outbox.access.opener)
        self._restrict()
        self._swap(Manifest(number, self.manifest.current if not self._replace or self._is_sound() else None, number))
        return number

    def rollback(self) -> int:
        if self.manifest.previous is None:
            cause = "there is no earlier version; only the one before the last change is kept"
            if self.manifest.undone:
                cause += ". That change was rolled back already, and "
                then = f" brings back version {self.manifest.undone}"
                raise StoreError(f"{self.folder}: {cause}", switch="undo", then=then)
            raise StoreError(f"{self.folder}: {cause}")
        return self._return_to(self.manifest.previous, undone=self.manifest.current)

    def undo_rollback(self) -> int:
        if self.manifest.undone is None:
            raise StoreError(f"{self.folder}: there has been no rollback since the last change, so none can be undone")
        return self._return_to(self.manifest.undone, previous=self.manifest.current)

    def erase(self) -> None:
        """Delete every other version, even one that is pinned. Its reader keeps the files that it has open."""
        self._swap(Manifest(self.manifest.current, None, self.manifest.latest))
        shutil.rmtree(self._work)
        kept = read_version(self.folder, self.manifest.current or 0)
        needed = {version_path(self.folder, kept.number).name, *kept.segments}
        for path in [*self.folder.glob("versions/*.json*"), *self.folder.glob("segments/*.h5")]:
            if path.name not in needed:
                path.unlink()

    def _return_to(self, number: int, *, previous: int | None = None, undone: int | None = None) -> int:
        with as_previous(number):
            self._verify(number)
        # With the version's own format number, so that the release that wrote it opens the store again.
        written = read_sealed(version_path(self.folder, number))["format"]
        self._swap(Manifest(number, previous, self.manifest.latest, undone), format=written)
        return number

    def _flush(self, segments: Sequence[Segment]) -> list[Future[None]]:
        for segment in segments:
            if segment.name not in self._flushes:
                self._flushes[segment.name] = self._flusher.submit(sync_file, segment.path)
        return [self._flushes[segment.name] for segment in segments]

    def _restrict_work(self) -> None:
        for path in (self._work, self._work / "scratch"):
            self.outbox.access.restrict(path)

    def _restrict(self) -> None:
        """The whole store becomes as private as the sources."""
        for path in [self.folder, *self.folder.rglob("*")] if self._sources_access.groups is not None else ():
            with contextlib.suppress(FileNotFoundError):  # A task has finished with its scratch file.
                self._sources_access.restrict(path)

    def _verify(self, number: int) -> None:
        for segment in read_version(self.folder, number).segments.values():
            segment.verify()

    def _is_sound(self) -> bool:
        """Whether the version being replaced is worth keeping for rollback."""
        try:
            self._verify(self.manifest.current or 0)
        except StoreError:
            return False
        return True

    def _swap(self, manifest: Manifest, **more: int) -> None:
        write_sealed(self.folder / MANIFEST, asdict(manifest) | more, opener=self.outbox.access.opener)
        self.manifest = manifest

    def _check_folder(self) -> None:
        if self.folder.is_file():
            cause = "is a file, not a folder" if self._create else "is a file; an export is for prediction only"
            raise StoreError(f"{self.folder}: this {cause}; give a model folder")
        if not self._create:
            read_manifest(self.folder)
        elif not is_store(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()):
                raise StoreError(f"{self.folder}: this folder holds files and is not a model; give a new or empty one")

    def _read_manifest(self) -> None:
        try:
            self.manifest = read_manifest(self.folder)
        except Damaged:
            if not self._replace:
                raise
            self.manifest = Manifest(latest=max(self._numbers(), default=0))
            return
        if self._create and not self._replace and self.manifest.current is not None:
            raise StoreError(
                f"{self.folder}: a model is already here; use ", switch="force", then=" to replace it, or `update`"
            )
        if not (self.folder / MANIFEST).exists():
            self._swap(self.manifest)

    def _numbers(self) -> list[int]:
        return [int(path.stem) for path in (self.folder / "versions").glob("*.json") if path.stem.isdecimal()]

    def _collect(self) -> None:
        """Delete what no kept version, pinned version or finished task needs. In doubt, delete nothing."""
        needed: set[str] = set()
        with contextlib.suppress(StoreError, OSError):
            manifest = read_manifest(self.folder)
            for number in self._numbers():
                if number in (manifest.current, manifest.previous, manifest.undone) or not retire(
                    version_path(self.folder, number)
                ):
                    needed.update(read_version(self.folder, number).segments)
            for receipt in self._work.glob("*/*.json"):
                with contextlib.suppress(StoreError):
                    needed.update(listed_segments(receipt, self.folder, read_sealed(receipt)))
            if manifest.current and not version_path(self.folder, manifest.current).exists():
                return
            for path in (self.folder / "segments").iterdir():
                if path.name not in needed and SEGMENT_NAME.fullmatch(path.name):
                    path.unlink()

    def _withdraw(self) -> None:
        """Leave no trace of a first training that got nowhere."""
        with contextlib.suppress(OSError):
            for part in ("work", "versions", "segments"):
                shutil.rmtree(self.folder / part, ignore_errors=True)
            for part in (MANIFEST, MANIFEST + ".tmp", LOCK):
                (self.folder / part).unlink(missing_ok=True)
            if not self._existed:
                self.folder.rmdir()


def _listing(segments: Iterable[Segment]) -> dict[str, str]:
    return {segment.name: segment.checksum for segment in segments}
