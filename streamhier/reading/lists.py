"""A list of documents' ids."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamhier.reading.batch import MAX_BLOCK_ROWS, USUAL_BLOCK_BYTES
from streamhier.reading.lines import TextStream, whole_text
from streamhier.reading.streams import open_stream


def read_ids(source: Any) -> Iterator[list[str]]:
    """A few at a time. A file has one a line, perhaps as a spreadsheet saves a column: quoted, and headed `id`."""
    if not isinstance(source, str | os.PathLike):
        given = map(str, source)
        while ids := list(islice(given, MAX_BLOCK_ROWS)):
            yield ids
        return
    with open_stream(os.fsdecode(source)) as stream:
        first = True
        for chunk in TextStream(stream, None).chunks(USUAL_BLOCK_BYTES, MAX_BLOCK_ROWS):
            lines = whole_text(stream.name, chunk.data().tobytes(), "utf-8").replace("\r", "\n").split("\n")
            if ids := [unquoted(line.strip()) for line in lines if line.strip()]:
                yield ids[1:] if first and ids[0].lower() == "id" else ids
                first = False


def unquoted(text: str) -> str:
    """A spreadsheet quotes a line that has a comma."""
    inner = text[1:-1]
    return inner.replace('""', '"') if inner and text[0] == text[-1] == '"' not in inner.replace('""', "") else text
