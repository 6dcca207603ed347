"""Writing records to a file that appears under its name only when it is complete, and can be resumed until then."""

import contextlib
import gzip
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

import orjson
from xxhash import xxh3_64

from streamhier.core.errors import MostlySkipped, OptionError
from streamhier.core.options.naming import option
from streamhier.model.labelling.records import OutputBlock
from streamhier.model.writing.earlier import is_predictions, set_aside_if_edited
from streamhier.model.writing.rendering import Renderer, Rows
from streamhier.model.writing.tables import OutputColumns, delimited, json_lines
from streamhier.model.writing.targets import access_for, destination, drafted, put_in_place
from streamhier.model.writing.workbooks import check_fit, write_workbook
from streamhier.reading.values import shown
from streamhier_store import scratch
from streamhier_store.errors import StoreError
from streamhier_store.sealing import read_sealed, write_sealed

_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_TABLES = (*_DELIMITERS, "xlsx")


class OutputFile:
    """A context manager. `blocks`, `rows` and `decisions` say how far an interrupted run of the same `job` had come."""

    def __init__(
        self,
        path: Path,
        columns: OutputColumns,
        job: str | None,
        kept: Sequence[str],
        sources: Callable[[], list[Path]],
    ) -> None:
        """`kept` names the input's columns in a table that has no rows to name them. `sources` gives what is being
        read, which for paths that come one by one is known only with the first block."""
        self._sources = sources
        self.blocks = self.rows = 0
        self.decisions: Counter[str] = Counter()
        self._path, self._columns, self._job, self._kept = destination(path), columns, job, list(kept)
        self._zipped = path.suffix.lower() == ".gz"
        suffix = Path(path.stem).suffix if self._zipped else path.suffix
        self._format = _FORMATS.get(suffix.lower(), "")
        if not self._format or (self._zipped and self._format in ("parquet", "xlsx")):
            raise OptionError(
                f"{option.output(path)}: end the name in .jsonl, .csv or .tsv (then .gz if you like), .xlsx or .parquet"
            )
        self._convert = _convert_to_workbook if self._format == "xlsx" else None
        if self._format == "parquet":
            self._convert = _parquet().convert_to_parquet
        self._partial, self._mark = self._beside("partial"), self._beside("progress")
        self._digest = xxh3_64()

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        self._lock = FileLock(self._beside("lock"), thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise OptionError(
                f"{option.output(self._path)} is being written by another process; give another name"
            ) from None
        scratch.sweep(self._path.parent)
        self._transient = {self._beside("lock"), self._beside("progress.tmp")}
        self._transient |= set() if self._job else {self._partial, self._mark}
        scratch.in_use.update(self._transient)
        self._access = access_for(self._path, self._sources())
        self._file: BinaryIO = open(self._partial, "a+b", opener=self._access.opener)
        if not self._resume():
            self._file.truncate(0)
            self._digest.reset()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            with self._file:
                if kind is None and not self.rows and self._format in _TABLES:
                    self._append(self._compressed(self._table([self._columns.header(self._kept)])))
            if kind is None and self._convert:
                with drafted(self._path, self._sources()) as draft:
                    self._convert(self._partial, draft)
                    set_aside_if_edited(self._path, draft, is_predictions)
            elif kind is None:
                set_aside_if_edited(self._path, self._partial, is_predictions)
                put_in_place(self._partial, self._path, self._access)
            if kind in (None, OptionError, MostlySkipped) or not self.blocks:  # A refusal would only be repeated.
                self._transient |= {self._partial, self._mark}
        finally:
            for path in self._transient - {self._beside("lock")}:
                path.unlink(missing_ok=True)
            scratch.in_use.difference_update(self._transient)
            self._lock.release()
            with contextlib.suppress(OSError):
                os.unlink(self._lock.lock_file)

    def encoder(self, renderer: Renderer, rows: Rows) -> Callable[[], bytes]:
        """A task that gives these rows as they are to be written. It must be asked for in the order of the blocks."""
        if rows.size and not rows.before:
            self._kept, self._access = list(rows.kept), access_for(self._path, self._sources())
            self._access.give(self._partial)
        late = [name for name in rows.kept if name not in self._kept]
        if late and rows.size and self._format != "jsonl":
            raise OptionError(
                f"{rows.labelled.batch.source} has the column {shown(late[0])}, which the first file lacks; "
                f"label each file by itself, or end {option.output} in .jsonl"
            )
        return partial(self._encoded, renderer, rows, self._kept)

    def write(self, block: OutputBlock) -> None:
        assert isinstance(block.records, bytes)
        self._append(block.records)
        self.blocks, self.rows = self.blocks + 1, self.rows + block.rows
        self.decisions += block.decisions
        if self._job:
            self._file.flush()
            place = {"blocks": self.blocks, "rows": self.rows, "bytes": os.fstat(self._file.fileno()).st_size}
            so_far = {"digest": self._digest.hexdigest(), "kept": self._kept, "decisions": dict(self.decisions)}
            write_sealed(self._mark, {"job": self._job, **so_far, **place}, durable=False, opener=self._access.opener)

    def _beside(self, ending: str) -> Path:
        return self._path.with_name(f".{self._path.name}.{ending}")

    def _encoded(self, renderer: Renderer, rows: Rows, kept: list[str]) -> bytes:
        header = [self._columns.header(kept)] if rows.size and not rows.before else []
        if self._format == "jsonl":
            data = renderer.json_lines(rows)
        elif self._format == "parquet":
            data = _parquet().arrow_stream(renderer.records(rows), kept) if rows.size else b""
        elif self._format == "xlsx":
            data = self._table(header + [self._columns.row(one, kept) for one in renderer.records(rows)], rows.before)
        else:
            data = self._table(header) + renderer.table(rows, kept, _DELIMITERS[self._format])
        return self._compressed(data)

    def _table(self, rows: Sequence[Sequence[Any]], before: int = 0) -> bytes:
        if self._format == "xlsx":
            check_fit(f"{option.output(self._path)}", rows, before + 1 if before else 0)
            return json_lines(rows)
        return delimited(rows, _DELIMITERS[self._format])

    def _compressed(self, data: bytes) -> bytes:
        return gzip.compress(data, 3, mtime=0) if self._zipped else data

    def _append(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)

    def _resume(self) -> bool:
        try:
            mark = read_sealed(self._mark)
        except StoreError:
            return False
        if self._job is None or mark["job"] != self._job:
            return False
        self._file.truncate(mark["bytes"])
        self._file.seek(0)
        while data := self._file.read(1 << 20):
            self._digest.update(data)
        if self._digest.hexdigest() != mark["digest"]:
            return False
        self.blocks, self.rows = mark["blocks"], mark["rows"]
        self._kept, self.decisions = mark["kept"], Counter(mark["decisions"])
        return True


def _convert_to_workbook(source: Path, target: Path) -> None:
    """A workbook cannot be appended to, so it is made at the end from rows in JSON."""
    with open(source, "rb") as lines:
        write_workbook(target, map(orjson.loads, lines))


def _parquet() -> Any:
    try:
        from streamhier.model.writing import parquet
    except ImportError:
        raise OptionError("Parquet output needs pyarrow: install streamhier's `parquet` extra") from None
    return parquet
