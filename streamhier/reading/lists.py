"""Small files with an item on each line."""

import os
from typing import Any

from streamhier.errors import InputError
from streamhier.reading.encodings import declared_encoding, guessed_encoding
from streamhier.reading.streams import open_stream


def read_ids(source: Any) -> list[str]:
    """One a line, perhaps as a spreadsheet saves a column: quoted, and under the heading `id`."""
    if not isinstance(source, str | os.PathLike):
        return [str(id_) for id_ in source]
    ids = [line.strip() for line in read_lines(source) if line.strip()]
    ids = [id_[1:-1].replace('""', '"') if len(id_) > 2 and id_[0] == id_[-1] == '"' else id_ for id_ in ids]
    return ids[1:] if ids and ids[0].lower() == "id" else ids


def read_lines(source: Any) -> list[str]:
    name = os.fsdecode(source)
    if name != "-" and not os.path.exists(name):
        raise InputError(f"{name}: no such file; check the path")
    with open_stream(name) as stream:
        data = stream.read()
    encoding, start = declared_encoding(data[:4096], None)
    try:
        text = data[start:].decode(encoding or guessed_encoding(data) or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{name}: the encoding cannot be told; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
