"""A folder tree of text files, a document each, whose folders are the classes.

As Annif has it, `x.txt` may instead have its subjects in `x.tsv` or `x.key` beside it.
"""

import os
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_DEPTH, MAX_ROW_BYTES
from streamhier.core.options.reading import Encodings
from streamhier.reading.batch import Batch, InputBlock, Label
from streamhier.reading.builder import TOO_LONG, BatchBuilder, Contents, Row
from streamhier.reading.detection import SUFFIXES
from streamhier.reading.labels import Labels, LabelSyntax, bare_uri, checked_path
from streamhier.reading.lines import whole_text
from streamhier.reading.request import Partition, Reading, Request
from streamhier.reading.streams import open_stream, plain_suffix
from streamhier.reading.values import BadRow, OverLimit
from streamhier_store.versions import is_store

_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
_SUBJECT_SUFFIXES = (".tsv", ".key")

Parts = tuple[str, ...]


class _File(NamedTuple):
    parts: Parts  # its path within the tree
    subjects: str = ""  # the name of the file beside it that has its labels

    def __str__(self) -> str:
        return "/".join(self.parts)


def corpus_files(name: str, passed_over: Set[Path]) -> list[tuple[str, Partition]]:
    """The files of a folder that holds only files of many documents, such as part-0.parquet; otherwise none."""
    if name == "-" or not os.path.isdir(name):
        return []
    entries = _entries(Path(name), passed_over)
    if all(entry.is_file() and plain_suffix(entry.name) in SUFFIXES for entry in entries):
        return [(entry.path, {}) for entry in entries]
    if not all(entry.is_dir() and "=" in entry.name for entry in entries):
        return []
    files = [file.parts for file, _ in _walk(Path(name), passed_over)]
    if not all(SUFFIXES.get(plain_suffix(parts[-1])) == "parquet" for parts in files):
        return []
    return [(os.path.join(name, *parts), _partition(parts[:-1])) for parts in files]


def _partition(folders: Parts) -> Partition:
    """As Hive, Spark, DuckDB and pyarrow name the folders of a partitioned table."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def tree_size(root: Path, passed_over: Set[Path]) -> int:
    return sum(size for _, size in _walk(root, passed_over))


def tree_blocks(name: str, request: Request) -> Iterator[InputBlock]:
    if request.options.keeping:
        raise InputError(f"{name}: a folder of texts has no columns to keep; leave out {request.options.keeping}")
    request.report(
        Reading(name, "a folder tree; each file is a document, labelled by its folders or its file of subjects")
    )
    root, encoding = Path(name).resolve(), request.options.encodings
    files: list[_File] = []
    first, size = 1, 0
    for file, file_size in _walk(root, request.passed_over):
        if files and (size >= request.block_bytes or len(files) >= request.block_rows):
            yield _TreeBlock(name, root, files, first, size, request.labelled, encoding)
            files, first, size = [], first + len(files), 0
        files.append(file)
        size += file_size
    if files:
        yield _TreeBlock(name, root, files, first, size, request.labelled, encoding)


def _entries(folder: Path, passed_over: Set[Path]) -> list[os.DirEntry[str]]:
    names = {path.name for path in passed_over if path.parent == folder.resolve()}
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not _is_clutter(entry) and entry.name not in names]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; check the folder and its permissions") from None
    return sorted(visible, key=lambda entry: entry.name)


def _is_clutter(entry: os.DirEntry[str]) -> bool:
    """What systems, Excel and we ourselves leave in a folder: a model, rejects and scratch files among them."""
    if entry.name.startswith((".", "~$", "streamhier-")) or entry.name in _CLUTTER:
        return True
    return os.path.isdir(entry) and is_store(Path(entry))


def _walk(
    folder: Path, passed_over: Set[Path], parts: Parts = (), above: tuple[Path, ...] = ()
) -> Iterator[tuple[_File, int]]:
    real = folder.resolve()
    if real in above:
        raise InputError(f"{folder}: this link leads back to a folder above it; remove the link")
    if len(parts) > MAX_DEPTH:
        raise InputError(f"{folder}: the folders nest deeper than the limit of {MAX_DEPTH}; flatten them")
    entries = _entries(folder, passed_over)
    names = {entry.name for entry in entries}
    for entry in entries:
        stem, suffix = os.path.splitext(entry.name)
        subjects = (
            next((stem + end for end in _SUBJECT_SUFFIXES if stem + end in names), "") if f"{stem}.txt" in names else ""
        )
        if os.path.isdir(entry):
            yield from _walk(Path(entry), passed_over, (*parts, entry.name), (*above, real))
        elif suffix == ".txt" or not subjects:  # The others of that name are its subjects and its original.
            yield _File((*parts, entry.name), subjects), entry.stat().st_size if os.path.isfile(entry) else 0


@dataclass(frozen=True)
class _TreeBlock:
    """A document's id is its path within the tree, and its line is its number among the files."""

    source: str
    root: Path
    files: list[_File]
    first: int
    size: int
    labelled: bool
    encoding: Encodings

    def parse(self) -> Batch:
        builder = BatchBuilder(self.source, Contents(self.labelled), self._fill)
        for number, file in enumerate(self.files, self.first):
            builder.add(number, file)
        return builder.finish()

    def _fill(self, row: Row, file: _File) -> None:
        row.id, path = str(file), self.root.joinpath(*file.parts)
        try:
            if plain_suffix(path.name) in (".jsonl", ".ndjson", ".csv", ".tsv", ".svm", ".parquet"):
                raise BadRow("this looks like many documents, not one; name such files themselves, not their folder")
            row.content = self._text(path)
            if self.labelled and file.subjects:
                row.labels = _subjects(self._text(path.with_name(file.subjects)))
            elif self.labelled:
                row.labels = LabelSyntax().from_levels(file.parts[:-1])
            if self.labelled and not row.labels:
                raise BadRow("the file has no label; move it into the folder of its class, or list its subjects")
        except (BadRow, OverLimit) as fault:
            raise type(fault)(f"{row.id}: {fault}") from None

    def _text(self, path: Path) -> str:
        if not os.path.isfile(path):
            raise BadRow("this is not a regular file; remove it")
        try:
            with open_stream(str(path)) as stream:
                data = stream.head if stream.head_is_all else stream.read(MAX_ROW_BYTES + 1)
            if len(data) > MAX_ROW_BYTES:
                raise OverLimit(TOO_LONG)
            return whole_text("", data, self.encoding)
        except InputError as error:
            raise BadRow(str(error).removeprefix(str(path)).partition(": ")[2]) from None


def _subjects(text: str) -> Labels:
    """A subject a line: its name, or its URI and then a tab."""
    names = (bare_uri(line.strip().partition("\t")[0].strip()) for line in text.splitlines())
    return tuple(dict.fromkeys(Label(checked_path([name]), bare=True) for name in names if name))
