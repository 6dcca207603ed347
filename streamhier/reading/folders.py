"""A folder tree of text files, a document each, whose folders are the classes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from streamhier.errors import InputError
from streamhier.limits import MAX_DEPTH, MAX_ROW_BYTES
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch, Block
from streamhier.reading.builder import TOO_LONG, BatchBuilder, Row, Shape
from streamhier.reading.detection import SUFFIXES
from streamhier.reading.encodings import declared_encoding, guessed_encoding, is_binary
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.request import Reading, Request
from streamhier.reading.streams import open_stream, plain_suffix
from streamhier.reading.values import BadRow, OverLimit

_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "_SUCCESS")

Parts = tuple[str, ...]


def corpus_files(name: str) -> list[str]:
    """The files of a folder that holds only files of many documents, such as part-0.parquet; otherwise none."""
    if name == "-" or not os.path.isdir(name):
        return []
    entries = _entries(Path(name))
    if all(entry.is_file() and plain_suffix(entry.name) in SUFFIXES for entry in entries):
        return [entry.path for entry in entries]
    return []


def tree_size(root: Path) -> int:
    return sum(size for _, size in _walk(root))


def tree_blocks(name: str, request: Request) -> Iterator[Block]:
    if request.options.keep:
        raise InputError(f"{name}: a folder of texts has no columns to keep; leave out --keep")
    request.readings.append(Reading(name, "a folder tree; each file is a document, and its folders are its path"))
    root, encoding = Path(name).resolve(), request.options.encoding
    files: list[Parts] = []
    first, size = 1, 0
    for parts, file_size in _walk(root):
        if files and (size >= request.block_bytes or len(files) >= MAX_BLOCK_ROWS):
            yield _TreeBlock(name, root, files, first, size, request.labelled, encoding)
            files, first, size = [], first + len(files), 0
        files.append(parts)
        size += file_size
    if files:
        yield _TreeBlock(name, root, files, first, size, request.labelled, encoding)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _CLUTTER]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; check the folder and its permissions") from None
    return sorted(visible, key=lambda entry: entry.name)


def _walk(folder: Path, parts: Parts = (), above: tuple[Path, ...] = ()) -> Iterator[tuple[Parts, int]]:
    real = folder.resolve()
    if real in above:
        raise InputError(f"{folder}: this link leads back to a folder above it; remove the link")
    if len(parts) > MAX_DEPTH:
        raise InputError(f"{folder}: the folders nest deeper than the limit of {MAX_DEPTH}; flatten them")
    for entry in _entries(folder):
        if os.path.isdir(entry):
            yield from _walk(Path(entry), (*parts, entry.name), (*above, real))
        else:
            yield (*parts, entry.name), entry.stat().st_size if os.path.isfile(entry) else 0


@dataclass(frozen=True)
class _TreeBlock:
    """A document's id is its path within the tree, and its line is its number among the files."""

    source: str
    root: Path
    files: list[Parts]
    first: int
    size: int
    labelled: bool
    encoding: str | None

    def parse(self) -> Batch:
        builder = BatchBuilder(self.source, Shape(self.labelled), self._fill, "/".join)
        for number, parts in enumerate(self.files, self.first):
            builder.add(number, parts)
        return builder.finish()

    def _fill(self, row: Row, parts: Parts) -> None:
        row.id = "/".join(parts)
        try:
            row.content = self._text(self.root.joinpath(*parts))
            if self.labelled:
                row.labels = LabelSyntax().from_levels(parts[:-1])
                if not row.labels:
                    raise BadRow("the file has no label; move it into the folder of its class")
        except (BadRow, OverLimit) as fault:
            raise type(fault)(f"{row.id}: {fault}") from None

    def _text(self, path: Path) -> str:
        if not os.path.isfile(path):
            raise BadRow("this is not a regular file; remove it")
        if plain_suffix(path.name) in (".jsonl", ".ndjson", ".csv", ".tsv", ".svm", ".parquet"):
            raise BadRow("this looks like many documents, not one; name such files themselves, not their folder")
        try:
            with open_stream(str(path)) as stream:
                data = stream.head if stream.head_is_all else stream.read(MAX_ROW_BYTES + 1)
        except InputError as error:
            raise BadRow(str(error).removeprefix(str(path)).removeprefix(":1").removeprefix(": ")) from None
        if len(data) > MAX_ROW_BYTES:
            raise OverLimit(TOO_LONG)
        encoding, mark = declared_encoding(data, self.encoding)
        if encoding is None and not (is_binary(data) or data.startswith(b"%PDF-")):
            encoding = "utf-8" if data.isascii() else guessed_encoding(data)
        try:
            if encoding is not None:
                return data[mark:].decode(encoding)
        except UnicodeError:
            pass
        raise BadRow("the file is not text in a known encoding; convert it, or give --encoding")
