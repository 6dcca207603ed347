"""An encoder's files: in a folder, on the Hugging Face hub, or in the model itself. No code is among them."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from streamhier.core.errors import ModelError, OptionError
from streamhier.core.options.naming import option
from streamhier_store.scratch import Scratch
from streamhier_store.segment import Segment

log = logging.getLogger("streamhier")
_HUB_SECONDS = 15


def missing_extra(error: ImportError, extra: str) -> OptionError:
    return OptionError(f"this encoder needs an extra ({error}); run: pip install 'streamhier[{extra}]'")


@dataclass(frozen=True)
class Files:
    """It names them rather than holding them, so that it can be sent to another process."""

    name: str  # on the hub, or a folder
    revision: str | None  # the hub's commit; None for a folder
    names: tuple[str, ...]  # relative to its folder
    may_download: bool = False
    stored: Segment | None = None  # that holds them, as the arrays of `array_name`

    @classmethod
    def listed(cls, name: str, revision: str | None, *, download: bool) -> "Files":
        """All that there are. On the hub a commit is resolved once, here, so that they belong together."""
        if revision is None and (os.path.isdir(name) or os.path.isabs(name) or name.startswith(".")):
            return cls(str(Path(name).resolve()), None, _listing(Path(name).resolve()))
        commit, names = _hub_listing(name, revision, download)
        return cls(name, commit, names, download)

    def only(self, names: Iterable[str]) -> "Files":
        return replace(self, names=tuple(names))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """One that has them all, for as long as it takes to load them."""
        if any(Path(name).anchor or ".." in Path(name).parts for name in self.names):
            raise ModelError(f'the encoder "{self.name}" names a file outside its own folder; give another')
        if self.stored is None:
            yield Path(self.name) if self.revision is None else _from_hub(self, self.revision)
            return
        with Scratch() as folder:
            for number, name in enumerate(self.names):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.stored.read(array_name(number), np.uint8).tofile(folder / name)
            yield folder

    def sizes(self) -> list[int]:
        if self.stored is not None:
            return [self.stored.size(array_name(number), np.uint8) for number in range(len(self.names))]
        with self.folder() as folder:
            return [(folder / name).stat().st_size for name in self.names]

    def checksum(self, folder: Path) -> str:
        """SHA-256, of those of each file in turn. A file is read only once while it stays as it is."""
        paths = (folder / name for name in self.names)
        digests = (_digest(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
        return hashlib.sha256(b"".join(digests)).hexdigest()


def array_name(number: int) -> str:
    return f"encoder_{number}"


@lru_cache(256)
def _digest(path: Path, size: int, changed: int) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _listing(folder: Path) -> tuple[str, ...]:
    if not folder.is_dir():
        raise OptionError(
            f"{folder}: this is not an encoder: there is no such folder; give the right one with {option.encoder}"
        )
    paths = (*folder.glob("*"), *folder.glob("*/*"))
    return tuple(sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file()))


def _hub_listing(name: str, revision: str | None, download: bool) -> tuple[str, tuple[str, ...]]:
    """Where the hub cannot be reached, or may not be, what its cache holds."""
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise missing_extra(error, "embeddings") from None
    failure = _absent(name)
    if download:
        try:
            info = hub.model_info(name, revision=revision, timeout=_HUB_SECONDS)
            return str(info.sha), tuple(sorted(file.rfilename for file in info.siblings or ()))
        except Exception as error:  # The hub's errors, and those of its HTTP client, have no common base.
            failure = _refused(name, error)
    # Files that were downloaded by their commit leave no note of its branch, so the cache is searched for the newest.
    with suppress(hub.CacheNotFound):
        repositories = [one for one in hub.scan_cache_dir().repos if (one.repo_type, one.repo_id) == ("model", name)]
        cached = [one for repository in repositories for one in repository.revisions]
        cached = [one for one in cached if revision in (None, "main", one.commit_hash)]
        if cached:
            newest = max(cached, key=lambda one: one.last_modified)
            return newest.commit_hash, _listing(newest.snapshot_path)
    raise failure


def _from_hub(files: Files, commit: str) -> Path:
    """The folder in the hub's cache. The network is not used for what is already there."""
    import huggingface_hub as hub

    paths = {name: hub.try_to_load_from_cache(files.name, name, revision=commit) for name in files.names}
    if lacking := [name for name, path in paths.items() if not isinstance(path, str)]:
        if not files.may_download:
            raise _absent(files.name)
        log.info("Downloading %s of the encoder %s", ", ".join(lacking), files.name)
        try:
            paths |= {name: hub.hf_hub_download(files.name, name, revision=commit) for name in lacking}
        except Exception as error:
            raise _refused(files.name, error) from None
    return Path(str(paths[files.names[0]])).parents[files.names[0].count("/")]


def _absent(name: str) -> OptionError:
    return OptionError(
        f'the model needs the encoder "{name}", which is not on this machine; to download it, name it once with '
        f"{option.encoder}, or give that its folder"
    )


def _refused(name: str, error: Exception) -> OptionError:
    from huggingface_hub.errors import GatedRepoError

    cause, status = (
        str(error).strip().partition("\n")[0][:200],
        getattr(getattr(error, "response", None), "status_code", 0),
    )
    if isinstance(error, GatedRepoError):
        cause, remedy = "it is gated", "accept its terms on the hub, and log in with `hf auth login`"
    elif status in (401, 403, 404):
        cause = f"status {status}: there is no such model, or it is private or gated"
        remedy = "check the name, or log in with `hf auth login`"
    else:
        remedy = "check the name and the network"
    return OptionError(
        f"{option.encoder(name)}: this is not a folder, and the Hugging Face hub did not give it ({cause}); {remedy}"
    )
