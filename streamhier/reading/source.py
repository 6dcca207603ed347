"""Any source of documents, as blocks."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.reading import ColumnSchema, ReadOptions
from streamhier.reading.batch import MAX_BLOCK_ROWS, USUAL_BLOCK_BYTES, InputBlock
from streamhier.reading.columns import LABEL_KEYS
from streamhier.reading.formats.frames import frame_blocks, items_of
from streamhier.reading.formats.objects import few_texts, object_blocks
from streamhier.reading.formats.own_tables import checked_rows, is_ours
from streamhier.reading.request import Partition, Reading, Request

_FILES_NAMED = 5


class Source:
    """Paths, globs, folders, "-" for standard input, a table, or an iterable of documents.

    In a list, a str is a path when labels are wanted and a text when they are not; a PathLike is always a path.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        *,
        labelled: bool,
        block_bytes: int = USUAL_BLOCK_BYTES,
        block_rows: int = MAX_BLOCK_ROWS,
        passed_over: frozenset[Path] = frozenset(),
    ) -> None:
        """`passed_over` are the real paths of files that are not to be read with a folder that holds them."""
        self.passed_over = passed_over
        self.size: int | None = None  # stored bytes, if known; the sizes of the blocks add up to it
        self.files: list[Path] = []  # the regular files, apart from those of a folder tree, which may be millions
        self.places: list[Path] = []  # all that is read: files, folders, and whatever standard input is
        self.readings: list[Reading] = []
        self._request = Request(options, labelled, block_bytes, self.readings, block_rows, passed_over)
        self._data = data
        self._names: list[str] | None = None
        self._partitions: dict[str, Partition] = {}
        iterable = isinstance(data, Iterable) or hasattr(data, "__getitem__")
        self._table = None if isinstance(data, str | list | tuple) else frame_blocks(data, self._request)
        if isinstance(data, str | os.PathLike):
            self._locate([data])
        elif isinstance(data, list | tuple):
            if data and isinstance(data[0], (str, os.PathLike) if labelled else os.PathLike):
                self._locate(data)
        elif not self._table and (isinstance(data, Mapping | bytes) or not iterable):
            raise InputError(f"{type(data).__name__} is not a source; give a path, or a list of documents")

    @property
    def name(self) -> str:
        """For messages."""
        named = ", ".join(map(str, self.files[:_FILES_NAMED])) or "the input"
        return named if len(self.files) <= _FILES_NAMED else f"{named} and {len(self.files) - _FILES_NAMED:,} more"

    def blocks(self) -> Iterator[InputBlock]:
        if self._names is not None:
            return self._stored_blocks(self._names)
        if block := few_texts(self._data, self._request):
            return iter((block,))
        return self._sifted(self._table) if self._table else self._iterated_blocks()

    def again(self) -> "Source | None":
        """For another reading of the same documents; None if they are a stream, which can be read only once."""
        is_stored = isinstance(self._data, Sized) if self._names is None else self.size is not None
        if isinstance(self._data, Iterator) or not is_stored:
            return None
        options, labelled, block_bytes, _, block_rows, passed_over, _ = self._request
        return Source(
            self._data,
            options,
            labelled=labelled,
            block_bytes=block_bytes,
            block_rows=block_rows,
            passed_over=passed_over,
        )

    def schema(self, options: ReadOptions) -> ColumnSchema:
        """With the columns that were guessed, as if they had been named. Our own names for labels are always found."""
        schema = ColumnSchema.of(options)
        tables = (one.columns for one in self.readings if one.columns and not one.columns.vectors)
        if (columns := next((one for one in tables if not is_ours(one.names)), None)) is None:
            return schema
        label = () if set(columns.label_names) <= set(LABEL_KEYS) else columns.label_names
        schema = replace(schema, class_names=columns.class_names, one_hot=columns.one_hot)
        return replace(schema, text=options.text or columns.text_names, label=options.label or label)

    def _sifted(self, blocks: Iterator[InputBlock]) -> Iterator[InputBlock]:
        return checked_rows(blocks, self._request)

    def _iterated_blocks(self) -> Iterator[InputBlock]:
        items = items_of(self._data)
        first = list(islice(items, 1))
        if first and isinstance(first[0], os.PathLike):  # such as Path.glob gives
            yield from self._stored_blocks(self._locate([*first, *items]))
        else:
            yield from self._sifted(object_blocks(chain(first, items), self._request))

    def _locate(self, paths: Iterable[Any]) -> list[str]:
        from streamhier.reading.formats.folders import corpus_files, tree_size

        matches = [match for path in paths for match in _matches(path)]
        found = [file for match in matches for file in corpus_files(match, self.passed_over) or [(match, {})]]
        self._names, self._partitions = [name for name, _ in found], dict(found)
        if self._names.count("-") > 1:
            raise InputError("standard input can be read only once; give - once")
        stored = [Path(name) for name in self._names if name != "-"]
        self.files = [path for path in stored if path.is_file()]
        self.places = stored + ([Path("/dev/stdin")] if "-" in self._names else [])
        trees = [path for path in stored if path.is_dir()]
        if len(self.files) + len(trees) == len(self._names):
            self.size = sum(path.stat().st_size for path in self.files) + sum(
                tree_size(tree, self.passed_over) for tree in trees
            )
        return self._names

    def _stored_blocks(self, names: list[str]) -> Iterator[InputBlock]:
        from streamhier.reading.files import file_blocks
        from streamhier.reading.formats.documents import is_document
        from streamhier.reading.formats.folders import document_blocks, tree_blocks

        has_format = self._request.options.format is not None
        for are_documents, run in groupby(
            names, lambda name: is_document(name) and os.path.isfile(name) and not has_format
        ):
            if are_documents:
                yield from document_blocks(list(run), self._request)
                continue
            for name in run:
                read = tree_blocks if name != "-" and os.path.isdir(name) else file_blocks
                yield from self._sifted(read(name, self._request._replace(partition=self._partitions[name])))


def _matches(path: Any) -> list[str]:
    """A name that exists is never taken for a glob, whatever brackets it has."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a list of paths also holds a {type(path).__name__}; give paths or documents, not both")
    name = os.fsdecode(path)
    if name == "-" or os.path.exists(name):
        return [name]
    expanded = os.path.expanduser(name)
    found = [] if "\0" in name else sorted(glob.glob(expanded, recursive=True))
    if "**" in name:  # It matches each folder as well as the files in it.
        found = [match for match in found if not os.path.isdir(match)]
    if not found:
        cause = "no file matches this pattern" if re.search(r"[*?\[]", name) else "no such file"
        raise InputError(f"{name[:300]}: {cause}; check the path")
    return found
