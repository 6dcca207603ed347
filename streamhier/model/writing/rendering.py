"""From a block's answers to its records, as objects or as the bytes of an output. Any worker may do it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamhier.core.errors import OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.kernels.text_columns import replaced
from streamhier.core.options.labelling import OutputOptions
from streamhier.core.options.naming import option
from streamhier.model.labelling.records import DECISIONS, Answers, OutputRecord, RecordMaker
from streamhier.model.labelling.run import Labelled, Labelling
from streamhier.model.writing.by_columns import ColumnWriter
from streamhier.model.writing.tables import OutputColumns, delimited, is_field, json_lines, kept_names, mark_of
from streamhier.reading.formats.own_tables import MARK
from streamhier.taxonomy.tree import Taxonomy, is_uri

Value = TypeVar("Value")


class Rows(NamedTuple):
    """A block that is ready to be written."""

    labelled: Labelled
    before: int  # the rows of the earlier blocks
    kept: dict[str, Sequence[Any]]  # the input's columns, by their names in the output

    @property
    def size(self) -> int:
        return len(self.labelled.batch)


class Renderer:
    def __init__(self, labelling: Labelling, outputs: OutputOptions) -> None:
        predictor, options, code = labelling.predictor, labelling.options, outputs.code_column
        self.taxonomy = _as_shown(predictor.taxonomy, outputs)
        is_usual = self.taxonomy is predictor.taxonomy
        self._maker = predictor.record_maker if is_usual else RecordMaker(self.taxonomy, predictor.stamps)
        self._predictor, self._options, self._reading, self._code = predictor, options, labelling.reading, code
        bounded = replace(options, top_k=min(options.top_k, max(len(predictor.taxonomy), 100)))
        self.columns = OutputColumns(bounded, predictor.taxonomy.has_titles, code, bool(predictor.overrides))
        self._writer: ColumnWriter | None = None

    def is_field(self, name: str) -> bool:
        return is_field(name, self._options, bool(self._predictor.overrides))

    def shown(self, kept: Mapping[str, Value]) -> dict[str, Value]:
        """The column of `within` is read as a kept one, and is in the output only if that was asked for too."""
        within, reading = self._options.within, self._reading
        return {name: one for name, one in kept.items() if name != within or name in reading.keep or reading.keep_all}

    def renamed(self, kept: Mapping[str, Value]) -> dict[str, Value]:
        """Those that are shown, by their names in the output."""
        names = kept_names(self.shown(kept), lambda name: name == self._code or self.is_field(name))
        return {name: kept[column] for column, name in names.items()}

    def decisions(self, labelled: Labelled) -> Counter[str]:
        if self._options.precision is None:
            return Counter()
        decisions = np.delete(labelled.answers.decisions, [reject.row for reject in labelled.batch.rejects])
        return Counter(dict(zip(DECISIONS, np.bincount(decisions).tolist(), strict=False)))

    def records(self, rows: Rows, only: np.ndarray | None = None) -> list[OutputRecord]:
        """Of all the rows, or of `only` these."""
        labelled, answers, ids = rows.labelled, rows.labelled.answers, _ids(rows)
        if only is None:
            places: Sequence[int] = range(rows.size)
            records = self._maker.records(answers, ids.tolist(), self._options)
        else:
            places, answers = only.tolist(), Answers(*(array[only] for array in answers))
            records = self._maker.records(answers, list(map(ids.get, places)), self._options)
        reasons = {reject.row: reject.reason for reject in labelled.batch.rejects}
        if not (labelled.explanations or reasons or self._code or rows.kept):
            return records
        return [
            self._completed(record, rows, row, reasons.get(row)) for row, record in zip(places, records, strict=True)
        ]

    def json_lines(self, rows: Rows) -> bytes:
        is_marked_set = self._options.threshold is not None and (rows.kept or self._code)
        if self._options.explain or is_marked_set or not rows.size:
            return json_lines(self.records(rows))
        lines = self._column_writer().json_lines(rows.labelled.answers, _ids(rows), rows.kept)
        return self._mended(lines, rows, self._are_unusual(rows.labelled), lambda record: json_lines([record]))

    def table(self, rows: Rows, kept: Sequence[str], delimiter: str) -> bytes:
        """`kept` are the table's own columns, which this block may lack."""
        if self._options.explain or self._options.threshold is not None or not rows.size:
            return delimited([self.columns.row(record, kept) for record in self.records(rows)], delimiter)
        answers, writer = rows.labelled.answers, self._column_writer()
        values = {name: rows.kept.get(name, [None] * rows.size) for name in kept}
        lines = writer.table(answers, _ids(rows), values, self.columns.header(kept), delimiter)
        unusual = self._are_unusual(rows.labelled) | writer.have_odd_names(answers)
        return self._mended(lines, rows, unusual, lambda record: delimited([self.columns.row(record, kept)], delimiter))

    def _completed(self, record: OutputRecord, rows: Rows, row: int, fault: str | None) -> OutputRecord:
        if rows.labelled.explanations:
            record["explanation"] = rows.labelled.explanations[row]
        if fault is not None:
            record = {name: [] if isinstance(value, list) else value for name, value in record.items()}
            record.pop("no_evidence", None)
            record |= {"score": None, "skipped": fault} | dict.fromkeys(record.keys() & {"decision"})
        if self._code:
            record[self._code] = "; ".join(code for one in record.get("labels", [record]) for code in one["path"][-1:])
        if rows.kept:  # Such a record may come back to `update`.
            record[MARK] = mark_of(record)
        for name, values in rows.kept.items():
            record[name] = values[row]
        return record

    def _are_unusual(self, labelled: Labelled) -> np.ndarray:
        """bool: the bad rows, and those whose path may lead through a further parent."""
        unusual = (labelled.answers.within != 0) & (len(self._predictor.taxonomy.other_parents) > 0)
        unusual[[reject.row for reject in labelled.batch.rejects]] = True
        return np.asarray(unusual)

    def _mended(
        self, lines: Strings, rows: Rows, unusual: np.ndarray, line_of: Callable[[OutputRecord], bytes]
    ) -> bytes:
        """With the unusual rows made from their records."""
        if len(places := np.flatnonzero(unusual)):
            lines = replaced(lines, places, Strings.of_bytes(map(line_of, self.records(rows, places))))
        return lines.data.tobytes()

    def _column_writer(self) -> ColumnWriter:
        """Made on first use. Two threads may each make one, which does no harm."""
        self._writer = self._writer or ColumnWriter(self.taxonomy, self._predictor.stamps, self._options, self._code)
        return self._writer


def _as_shown(taxonomy: Taxonomy, outputs: OutputOptions) -> Taxonomy:
    if outputs.language is not None:
        if outputs.language not in taxonomy.translations:
            known = ", ".join(taxonomy.translations) or "one language, which was not named"
            raise OptionError(
                f"{option.language(outputs.language)}: the model's taxonomy was read in {known}; give it to `update` "
                f"again, with {option.taxonomy} and each {option.language} that you want"
            )
        taxonomy = taxonomy.titled_in(outputs.language)
    if outputs.uris:
        taxonomy = taxonomy.named_by_uris()
        if not any(map(is_uri, taxonomy.names.tolist())):
            raise OptionError(f"{option.uris(True)}: the model's taxonomy has no URIs; leave it out")
    return taxonomy


def _ids(rows: Rows) -> Strings:
    """A row that has none gets its number."""
    ids = rows.labelled.batch.ids
    missing = np.flatnonzero(np.diff(ids.offsets) == 0)
    return replaced(ids, missing, Strings.of(map(str, (missing + rows.before + 1).tolist())))
