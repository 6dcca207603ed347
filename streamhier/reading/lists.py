"""A list of documents' ids."""

import os
from typing import Any

from streamhier.reading.lines import whole_text
from streamhier.reading.streams import open_stream


def read_ids(source: Any) -> list[str]:
    """One a line, perhaps as a spreadsheet saves a column: quoted, and under the heading `id`."""
    if not isinstance(source, str | os.PathLike):
        return [str(id_) for id_ in source]
    with open_stream(os.fsdecode(source)) as stream:
        lines = whole_text(stream.name, stream.read(), None).replace("\r", "\n").split("\n")
    ids = [unquoted(line.strip()) for line in lines if line.strip()]
    return ids[1:] if ids and ids[0].lower() == "id" else ids


def unquoted(text: str) -> str:
    """A spreadsheet quotes a line that has a comma."""
    inner = text[1:-1]
    return inner.replace('""', '"') if inner and text[0] == text[-1] == '"' not in inner.replace('""', "") else text
