"""Files that are a document each: by themselves, or in a tree whose folders are the classes.

As Annif has it, `x.txt` or `x.pdf` may instead have its subjects in `x.tsv` or `x.key` beside it.
"""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_ROW_BYTES
from streamhier.core.options.reading import Encodings
from streamhier.reading.batch import Batch, InputBlock, Label
from streamhier.reading.builder import BatchBuilder, Contents, Row
from streamhier.reading.detection import SUFFIXES
from streamhier.reading.formats.documents import document_text, is_document
from streamhier.reading.labels import Labels, LabelSyntax, bare_uri, checked_path
from streamhier.reading.lines import whole_text
from streamhier.reading.request import Partition, Reading, Request
from streamhier.reading.streams import open_stream, plain_suffix
from streamhier.reading.values import BadLabel, BadRow, OverLimit
from streamhier_store.versions import is_store

_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
_SUBJECT_SUFFIXES = (".tsv", ".key")
_FILES_A_BLOCK = 500  # Opening a file costs as much as reading many rows, so this keeps all the workers busy.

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
    return _blocks(name, Path(name).resolve(), _walk(Path(name).resolve(), request.passed_over), request)


def document_blocks(names: Sequence[str], request: Request) -> Iterator[InputBlock]:
    """Of files that were named one by one. Their ids are those names."""
    if request.options.keeping:
        raise InputError(f"{names[0]}: a document has no columns to keep; leave out {request.options.keeping}")
    request.report(Reading(names[0], "a document" if len(names) == 1 else f"the first of {len(names):,} documents"))

    def file(name: str) -> tuple[_File, int]:
        beside = (Path(name).with_suffix(suffix) for suffix in _SUBJECT_SUFFIXES)
        return _File((name,), next((path.name for path in beside if path.is_file()), "")), os.path.getsize(name)

    return _blocks(names[0], None, map(file, names), request)


def _blocks(name: str, root: Path | None, found: Iterator[tuple[_File, int]], request: Request) -> Iterator[InputBlock]:
    block = partial(_TreeBlock, name, root, Path.cwd(), request.labelled, request.options.encodings)
    files: list[_File] = []
    first, size = 1, 0
    for file, file_size in found:
        if files and (size >= request.block_bytes or len(files) >= min(request.block_rows, _FILES_A_BLOCK)):
            yield block(files, first, size)
            files, first, size = [], first + len(files), 0
        files.append(file)
        size += file_size
    if files:
        yield block(files, first, size)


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
    texts = {os.path.splitext(name)[0]: name for name in sorted(names) if is_document(name)}
    texts |= {name.removesuffix(".txt"): name for name in names if name.endswith(".txt")}
    for entry in entries:
        stem = os.path.splitext(entry.name)[0]
        subjects = next((stem + end for end in _SUBJECT_SUFFIXES if stem + end in names), "") if stem in texts else ""
        if os.path.isdir(entry):
            yield from _walk(Path(entry), passed_over, (*parts, entry.name), (*above, real))
        elif not subjects or entry.name == texts[stem]:  # The others of that name are its subjects and its original.
            yield _File((*parts, entry.name), subjects), entry.stat().st_size if os.path.isfile(entry) else 0


@dataclass(frozen=True)
class _TreeBlock:
    """A document's id is its path within the tree, and its line is its number among the files."""

    source: str
    root: Path | None  # None if the files were named one by one
    folder: Path  # the working one, which a cluster's worker does not share
    labelled: bool
    encoding: Encodings
    files: list[_File]
    first: int
    size: int

    def parse(self) -> Batch:
        builder = BatchBuilder(self.source, Contents(self.labelled), self._fill)
        places = [os.path.join(self.source, str(file)) if self.root else str(file) for file in self.files]
        for number, (file, place) in enumerate(zip(self.files, places, strict=True), self.first):
            builder.add(number, file, place)
        return replace(builder.finish(), files=places)

    def _fill(self, row: Row, file: _File) -> None:
        row.id, path = str(file), (self.root or self.folder).joinpath(*file.parts)
        if plain_suffix(path.name) in (".jsonl", ".ndjson", ".csv", ".tsv", ".svm", ".parquet"):
            raise BadRow("this looks like many documents, not one; name such files themselves, not their folder")
        row.content = (
            document_text(str(path), _bytes(path, MAX_FILE_BYTES)) if is_document(path.name) else self._text(path)
        )
        if self.labelled and file.subjects:
            row.labels = _subjects(self._text(path.with_name(file.subjects)))
        elif self.labelled:
            row.labels = LabelSyntax().from_levels(file.parts[:-1])
        if self.labelled and not row.labels:
            raise BadLabel(
                "the file has no label; give a folder that has it in a folder for its class, or list its subjects in a "
                ".tsv of the same name"
            )

    def _text(self, path: Path) -> str:
        with _as_bad_row(path):
            return whole_text("", _bytes(path, MAX_ROW_BYTES), self.encoding)


def _bytes(path: Path, most: int) -> bytes:
    if not os.path.isfile(path):
        raise BadRow("this is not a regular file; remove it")
    with _as_bad_row(path), open_stream(str(path)) as stream:
        data = stream.head if stream.head_is_all else stream.read(most + 1)
    if len(data) > most:
        raise OverLimit(f"this document is over the limit of {most >> 20} MB; shorten or split it")
    return data


@contextmanager
def _as_bad_row(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadRow(str(error).removeprefix(str(path)).partition(": ")[2]) from None


def _subjects(text: str) -> Labels:
    """A subject a line: its name, or its URI and then a tab."""
    names = (bare_uri(line.strip().partition("\t")[0].strip()) for line in text.splitlines())
    return tuple(dict.fromkeys(Label(checked_path([name]), bare=True) for name in names if name))
