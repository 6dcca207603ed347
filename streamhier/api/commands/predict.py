"""`predict`: a record for each document, to the caller or to a file, and perhaps a review beside them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import orjson

from streamhier.core.errors import OptionError
from streamhier.core.options.labelling import OutputOptions
from streamhier.core.options.naming import option
from streamhier.core.results.labelling import Summary
from streamhier.core.wording import counted, percent
from streamhier.evaluation.summary import BatchTally
from streamhier.model.labelling.records import DECISIONS, SHOWN_CANDIDATES, OutputBlock, OutputRecord
from streamhier.model.labelling.run import Labelled, Labelling
from streamhier.model.scores.drift import LEAST_ROWS, Verdict
from streamhier.model.writing.earlier import (
    check_replaceable,
    earlier_results,
    is_corrections,
    is_predictions,
    is_summary,
)
from streamhier.model.writing.frames import frame_kind, frame_like
from streamhier.model.writing.output import OutputFile
from streamhier.model.writing.quick_lines import QuickLines
from streamhier.model.writing.tables import OutputColumns, is_field, json_lines, kept_names, mark_of
from streamhier.model.writing.targets import check_result_target, destination, drafted
from streamhier.reading.formats.own_tables import MARK
from streamhier.review.corrections import check_name
from streamhier.review.pool import ReviewPool

log = logging.getLogger("streamhier")
Value = TypeVar("Value")


def predict(labelling: Labelling, outputs: OutputOptions) -> Iterator[list[OutputRecord]]:
    """The records of each block. With an output file they go there, and with a function for an output their JSON Lines
    go to that; none are then yielded."""
    if labelling.reading.label:
        log.warning(
            f"{option.label} does not guide the answers. To keep each under the node in a column, give "
            f"{option.within('COL')}"
        )
    if outputs.code_column and _is_taken(labelling, None, outputs.code_column):
        raise OptionError(
            f"{option.code_column(outputs.code_column)}: the output has that column already; give another name"
        )
    _check_targets(labelling, outputs)
    run, decisions = _Run(labelling, outputs), Counter[str]()
    if outputs.output is not None and not callable(outputs.output):
        output = run.write(Path(outputs.output), outputs.force)
        log.info("Labelled %s rows into %s", f"{output.rows:,}", outputs.output)
        decisions = output.decisions
    else:
        for block in run.blocks(as_lines=outputs.output is not None):
            decisions += block.decisions
            if isinstance(block.records, bytes):
                outputs.output(block.records)
            else:
                yield block.records
    if total := decisions.total():
        shares = [f"{decisions[name]:,} {name} ({percent(decisions[name] / total)})" for name in DECISIONS]
        log.info("Of %s: %s", counted(total, "row"), ", ".join(shares))
    if run.review:
        run.review.write(Path(outputs.review), labelling.sources())
    if outputs.summary is not None:
        _summarise(run.tally.summary(), outputs.summary, labelling)
    sample = (run.has_resumed and labelling.sample) or run.tally.sample
    if sample.rows >= LEAST_ROWS or outputs.summary is not None:
        _warn_of_drift(labelling, labelling.verdict_on(sample))


def _warn_of_drift(labelling: Labelling, verdict: Verdict) -> None:
    if not verdict.reasons:
        return
    sentences, wanted = list(verdict.reasons), labelling.options.precision
    if wanted is not None and labelling.sample is None:
        sentences.append(f"A stream cannot be judged beforehand, so {option.precision} could not allow for that")
    elif wanted is not None and (used := labelling.verdict.precision_for(wanted)) > wanted:
        sentences.append(
            "No answer is accepted" if used == 1 else f"The cut-offs are those for a precision of {used:.3f}"
        )
    log.warning("This batch has drifted from what the model was measured on. %s.", ". ".join(sentences))


def predict_frame(frame: Any, labelling: Labelling, outputs: OutputOptions) -> Any:
    frame_kind(frame)
    if outputs.output is not None:
        raise OptionError(f"{option.output} takes the records to a file, and not to a frame; use `predict` for that")
    records = [record for block in predict(labelling, outputs) for record in block]
    read, carried = labelling.source.readings[0].columns if labelling.source.readings else None, {}
    if read:
        places = dict(zip(read.kept, read.keep, strict=True))
        names = kept_names(_shown(places, labelling), partial(_is_taken, labelling, outputs.code_column))
        carried = {name: places[column] for column, name in names.items()}
    columns, kept = _columns(labelling, outputs.code_column), list(carried)
    carried |= {"id": read.id} if read and read.id is not None else {}
    return frame_like(frame, columns.header(kept), (columns.row(record, kept) for record in records), carried)


def _columns(labelling: Labelling, code: str | None) -> OutputColumns:
    options, predictor = labelling.options, labelling.predictor
    options = replace(options, top_k=min(options.top_k, max(len(predictor.taxonomy), 100)))
    return OutputColumns(options, predictor.taxonomy.has_titles, code, bool(predictor.overrides))


def _is_taken(labelling: Labelling, code: str | None, name: str) -> bool:
    return name == code or is_field(name, labelling.options, bool(labelling.predictor.overrides))


def _shown(kept: Mapping[str, Value], labelling: Labelling) -> dict[str, Value]:
    """The column of `within` is read as a kept one, and is in the output only if that was asked for too."""
    within, reading = labelling.options.within, labelling.reading
    return {name: value for name, value in kept.items() if name != within or name in reading.keep or reading.keep_all}


def _summarise(summary: Summary, target: Any, labelling: Labelling) -> None:
    if summary["estimated_accuracy"] is not None:
        log.info("Estimated accuracy: %s", percent(summary["estimated_accuracy"]))
    if callable(target):
        target(summary)
        return
    with drafted(Path(target), labelling.sources()) as draft:
        draft.write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def own_results(outputs: OutputOptions) -> frozenset[Path]:
    """What earlier runs have left under the names that this one writes. In a folder of input, they are no documents."""
    targets = (outputs.output, is_predictions), (outputs.review, is_corrections), (outputs.summary, is_summary)
    return frozenset(
        path
        for name, is_earlier in targets
        if isinstance(name, str | PathLike)
        for path in earlier_results(destination(Path(name)), is_earlier)
    )


def _check_targets(labelling: Labelling, outputs: OutputOptions) -> None:
    named = {option.output: outputs.output, option.review: outputs.review, option.summary: outputs.summary}
    paths = {flag: Path(name) for flag, name in named.items() if isinstance(name, str | PathLike)}
    for (first, path), (second, other) in combinations(paths.items(), 2):
        if path.resolve() == other.resolve():
            raise OptionError(f"{second} and {first} name the same file; give each its own")
    if option.summary in paths:
        check_result_target(option.summary, paths[option.summary], labelling)
        check_replaceable(option.summary, paths[option.summary], is_summary, outputs.force)


class _Run:
    def __init__(self, labelling: Labelling, outputs: OutputOptions) -> None:
        self._labelling, self._code, self.review = labelling, outputs.code_column, _review(labelling, outputs)
        self.tally, self._has = BatchTally(labelling), partial(_is_taken, labelling, outputs.code_column)
        self.has_resumed = False
        self._can_resume = outputs.review is None and outputs.summary is None  # Those need all the rows.

    def write(self, path: Path, force: bool) -> OutputFile:
        labelling = self._labelling
        check_result_target(option.output, path, labelling)
        columns, kept = _columns(labelling, self._code), kept_names(labelling.reading.keep, self._has)
        job = labelling.fingerprint(self._code) if self._can_resume else None
        output = OutputFile(path, columns, job, list(kept.values()), labelling.sources)
        check_replaceable(option.output, path, is_predictions, force)
        with output:
            if output.blocks:
                self.has_resumed = True
                log.info("Resuming after %s rows", f"{output.rows:,}")
            for block in self.blocks(output.blocks, output.rows, as_lines=output.takes_lines):
                output.write(block)
        return output

    def blocks(self, skip: int = 0, rows: int = 0, *, as_lines: bool) -> Iterator[OutputBlock]:
        """For each block after the first `skip`, which held so many `rows`."""
        searching, options = self._labelling, self._labelling.options
        if self.review and options.threshold is None:
            wider = replace(options, top_k=max(options.top_k, SHOWN_CANDIDATES), search_down_to=self.review.threshold)
            searching = replace(searching, options=wider)
        for labelled in searching.blocks(skip=skip, content=self.review is not None):
            yield self._block(labelled, rows, as_lines)
            rows += len(labelled.batch)

    def _block(self, labelled: Labelled, rows: int, as_lines: bool) -> OutputBlock:
        batch, options = labelled.batch, self._labelling.options
        kept = _shown(batch.kept, self._labelling)
        self.tally.add(labelled)
        if self.review and len(batch):
            self.review.add(batch, kept, labelled.keys, labelled.answers)
        rerouted = labelled.answers.within.any() and len(self._labelling.predictor.taxonomy.other_parents)
        if as_lines and not (kept or batch.rejects or rerouted or self._code or options.precision or options.explain):
            lines = self._quick.lines(labelled.answers, batch.ids, rows)
            return OutputBlock(lines, len(batch), batch.source, [], Counter())
        ids = [id_ or str(row) for row, id_ in enumerate(batch.ids.tolist(), rows + 1)]
        records = self._labelling.predictor.record_maker.records(labelled.answers, ids, options)
        for record, explanation in zip(records, labelled.explanations, strict=False):
            record["explanation"] = explanation
        for row, reason, _ in batch.rejects:
            blank: OutputRecord = {
                name: [] if isinstance(value, list) else value for name, value in records[row].items()
            }
            blank.pop("no_evidence", None)
            records[row] = blank | {"score": None, "skipped": reason} | dict.fromkeys(blank.keys() & {"decision"})
        decisions = Counter(filter(None, (record["decision"] for record in records if options.precision)))
        if self._code:
            for record in records:
                record[str(self._code)] = "; ".join(
                    code for one in record.get("labels", [record]) for code in one["path"][-1:]
                )
        if kept:  # Such records may come back to `update`.
            for record in records:
                record[MARK] = mark_of(record)
        names = kept_names(kept, self._has)
        for column, name in names.items():
            for record, value in zip(records, kept[column], strict=True):
                record[name] = value
        made = json_lines(records) if as_lines else records
        return OutputBlock(made, len(batch), batch.source, list(names.values()), decisions)

    @cached_property
    def _quick(self) -> QuickLines:
        predictor = self._labelling.predictor
        return QuickLines(predictor.taxonomy, predictor.stamps, self._labelling.options)


def _review(labelling: Labelling, outputs: OutputOptions) -> ReviewPool | None:
    if outputs.review is None:
        return None
    predictor, path = labelling.predictor, Path(outputs.review)
    if predictor.recipe.vectors or labelling.reading.vector_length:
        raise OptionError(f"{option.review} writes texts as a table, so it needs a model of text alone; leave it out")
    check_name(option.review, path, outputs.review_size)
    check_result_target(option.review, path, labelling)
    check_replaceable(option.review, path, is_corrections, outputs.force)
    options, usual = labelling.options, predictor.calibration.set_threshold
    threshold = (usual if options.threshold is None else options.threshold) if predictor.several_labels else None
    return ReviewPool(predictor, outputs.review_size, threshold, options.max_labels)
