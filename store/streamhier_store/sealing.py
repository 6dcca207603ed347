"""JSON documents that carry their format and a checksum."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from streamhier_store.disk import patiently, replace, sync, sync_folder
from streamhier_store.errors import MISSING, Damaged, newer_format

# Of the files' layout, whatever they hold. Versions 1 and 2 are laid out alike: 2 says that the state names a schema of
# its own, and so turns away the first release, which would not look for one.
CONTAINER_VERSION = 2
MAX_DOCUMENT_BYTES = 256 << 20


def checksum(document: Any) -> str:
    return xxh3_64_hexdigest(json.dumps(document, sort_keys=True, separators=(",", ":")).encode())


def check_format(path: Path, found: object) -> None:
    if isinstance(found, int) and found > CONTAINER_VERSION:
        raise newer_format(path, "format", found, CONTAINER_VERSION)
    if found not in range(1, CONTAINER_VERSION + 1):
        raise Damaged(path, f"the file is damaged: {found!r} is not a format number")


def read_sealed(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise ValueError
        document = json.loads(patiently(path.read_bytes))
    except FileNotFoundError:
        raise Damaged(path, MISSING) from None
    except (ValueError, RecursionError):
        raise Damaged(path, "the file is damaged or truncated: it is not JSON") from None
    if not isinstance(document, dict):
        raise Damaged(path, "the file is damaged: it is not a JSON object")
    check_format(path, document.get("format"))
    if document.pop("checksum", None) != checksum(document):
        raise Damaged(path, "the file was edited or damaged: its checksum does not match")
    return document


def write_sealed(
    path: Path, document: dict[str, Any], *, durable: bool = True, opener: Callable[[str, int], int] | None = None
) -> None:
    """Replace `path` in one step."""
    # The round trip makes keys strings, so that they sort as the reader will see them.
    document = json.loads(json.dumps({"format": CONTAINER_VERSION, **document}))
    draft = path.with_name(path.name + ".tmp")
    with open(draft, "w", encoding="ascii", opener=opener) as file:
        file.write(json.dumps({**document, "checksum": checksum(document)}))
        if durable:
            file.flush()
            sync(file.fileno())
    replace(draft, path)
    if durable:
        sync_folder(path.parent)
