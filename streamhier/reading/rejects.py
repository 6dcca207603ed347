"""What becomes of bad rows: the run stops, or they are counted and written to a file."""

import itertools
import json
import logging
from pathlib import Path
from typing import Self, TextIO

from streamhier.core.errors import InputError, MostlySkipped, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import USUAL_REJECTS, ReadOptions
from streamhier.core.wording import counted
from streamhier.reading.batch import Placed, Reject, place_of
from streamhier.reading.streams import STDIN
from streamhier_store.access import Access

log = logging.getLogger("streamhier")
_FEW = 3  # So many bad rows may be skipped even if there are no others, as when texts are labelled one by one.


class Rejects:
    """Takes the rejects of each batch, in order, from one thread."""

    def __init__(self, options: ReadOptions) -> None:
        self.count = self._rows = 0
        self.path = Path(options.rejects or USUAL_REJECTS)  # numbered, if the name turns out to be taken
        self._skip = options.on_error == "skip"
        self._file: TextIO | None = None
        self._first = ""
        self._source = ""  # of the last row that was written

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
        if kind is None and self.count > max(self._rows / 2, _FEW):
            raise MostlySkipped(
                f"{self.count:,} of the {self._rows:,} rows are bad, too many to skip; they are in {self.path}. The "
                f"first: {self._first}"
            )
        if self.count:
            log.warning(
                "Skipped %s, written to %s. The first: %s", counted(self.count, "bad row"), self.path, self._first
            )

    def take(self, rows: Placed, rejects: list[Reject]) -> None:
        self._rows += len(rows.lines)
        for row, reason, content, _ in rejects:
            self._first = self._first or f"{place_of(rows, row)}: {reason}"
            if not self._skip:
                raise InputError(f"{self._first} ({option.on_error('skip')} sets such rows aside and goes on)")
            file, line = (rows.files[row], 1) if rows.files else (rows.source, int(rows.lines[row]))
            self._write(rows.source, {"file": file, "line": line, "reason": reason, "content": content})
            self.count += 1

    def _write(self, source: str, record: dict[str, object]) -> None:
        try:
            if self._file is None or source != self._source:
                access = Access.of([Path("/dev/stdin" if source == STDIN else source)], self.path)
                self._file, self._source = self._file or self._create(access), source
                access.restrict(self.path)
            self._file.write(json.dumps(record, ensure_ascii=False) + "\n")
        except OSError as error:
            raise OptionError(f"{self.path}: {error.strerror}; name another file with {option.rejects}") from None

    def _create(self, access: Access) -> TextIO:
        """A file that holds something may be an input or an earlier run's rejects, so it is never written to."""
        wanted = self.path
        numbers = itertools.count(2)
        while self.path.is_file() and self.path.stat().st_size:
            self.path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
        return open(self.path, "a", encoding="utf-8", errors="replace", newline="\n", opener=access.opener)
