"""`predict`: a record for each document, to the caller or to a file, and perhaps a review beside them."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.labelling import OutputOptions
from streamhier.core.options.naming import option
from streamhier.core.results.labelling import Summary
from streamhier.core.runtime.workers import Pending
from streamhier.core.wording import counted, percent
from streamhier.evaluation.summary import BatchTally
from streamhier.model.labelling.records import DECISIONS, SHOWN_CANDIDATES, OutputBlock, OutputRecord
from streamhier.model.labelling.run import Labelling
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
from streamhier.model.writing.rendering import Renderer, Rows
from streamhier.model.writing.targets import check_result_target, destination, drafted
from streamhier.review.corrections import check_name
from streamhier.review.pool import ReviewPool
from streamhier.review.questions import drawn_rows_of, is_for_a_program

log = logging.getLogger("streamhier")
Render = Callable[[], list[OutputRecord] | bytes]


def predict(labelling: Labelling, outputs: OutputOptions) -> Iterator[list[OutputRecord]]:
    """The records of each block. With an output file they go there, and with a function for an output their JSON Lines
    go to that; none are then yielded."""
    if labelling.reading.label:
        log.warning(
            f"{option.label} does not guide the answers. To keep each under the node in a column, give "
            f"{option.within('COL')}"
        )
    renderer = Renderer(labelling, outputs)
    if outputs.code_column and renderer.is_field(outputs.code_column):
        raise OptionError(
            f"{option.code_column(outputs.code_column)}: the output has that column already; give another name"
        )
    _check_targets(labelling, outputs)
    run, decisions = _Run(labelling, outputs, renderer), Counter[str]()
    if outputs.output is not None and not callable(outputs.output):
        output = run.write(Path(outputs.output), outputs.force)
        log.info("Labelled %s rows into %s", f"{output.rows:,}", outputs.output)
        decisions = output.decisions
    else:
        render = renderer.records if outputs.output is None else renderer.json_lines
        for block in run.blocks(lambda rows: partial(render, rows), are_objects=outputs.output is None):
            decisions += block.decisions
            if isinstance(block.records, bytes):
                outputs.output(block.records)
            else:
                yield block.records
    if total := decisions.total():
        shares = [f"{decisions[name]:,} {name} ({percent(decisions[name] / total)})" for name in DECISIONS]
        log.info("Of %s: %s", counted(total, "row"), ", ".join(shares))
    if run.review:
        run.review.write(Path(outputs.review), renderer.taxonomy, labelling.sources())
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
    read = labelling.source.readings[0].columns if labelling.source.readings else None
    renderer = Renderer(labelling, outputs)
    carried = renderer.renamed(dict(zip(read.kept, read.keep, strict=True))) if read else {}
    columns, kept = renderer.columns, list(carried)
    carried |= {"id": read.id} if read and read.id is not None else {}
    return frame_like(frame, columns.header(kept), (columns.row(record, kept) for record in records), carried)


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
    targets = [(outputs.output, is_predictions), (outputs.review, is_corrections), (outputs.summary, is_summary)]
    if outputs.review is not None and is_for_a_program(Path(outputs.review)):
        targets.append((drawn_rows_of(Path(outputs.review)), is_corrections))
    return frozenset(
        path
        for name, is_earlier in targets
        if isinstance(name, str | PathLike)
        for path in earlier_results(destination(Path(name)), is_earlier)
    )


def _check_targets(labelling: Labelling, outputs: OutputOptions) -> None:
    named = {option.output: outputs.output, option.review: outputs.review, option.summary: outputs.summary}
    paths = {flag: Path(name) for flag, name in named.items() if isinstance(name, str | PathLike)}
    files = list(paths.items())
    if option.review in paths and is_for_a_program(paths[option.review]):
        files.append((option.review, drawn_rows_of(paths[option.review])))
    for (first, path), (second, other) in combinations(files, 2):
        if path.resolve() == other.resolve():
            raise OptionError(f"{second} and {first} name the same file; give each its own")
    if option.summary in paths:
        check_result_target(option.summary, paths[option.summary], labelling)
        check_replaceable(option.summary, paths[option.summary], is_summary, outputs.force)


class _Run:
    def __init__(self, labelling: Labelling, outputs: OutputOptions, renderer: Renderer) -> None:
        self._labelling, self._outputs, self._renderer = labelling, outputs, renderer
        self.review, self.tally, self.has_resumed = _review(labelling, outputs), BatchTally(labelling), False
        self._can_resume = outputs.review is None and outputs.summary is None  # Those need all the rows.

    def write(self, path: Path, force: bool) -> OutputFile:
        labelling, renderer = self._labelling, self._renderer
        check_result_target(option.output, path, labelling)
        kept = list(renderer.renamed(dict.fromkeys(labelling.reading.keep)))
        shown = self._outputs.code_column, self._outputs.uris, self._outputs.language
        job = labelling.fingerprint(*shown) if self._can_resume else None
        output = OutputFile(path, renderer.columns, job, kept, labelling.sources)
        check_replaceable(option.output, path, is_predictions, force)
        with output:
            if output.blocks:
                self.has_resumed = True
                log.info("Resuming after %s rows", f"{output.rows:,}")
            with closing(self.blocks(partial(output.encoder, renderer), output.blocks, output.rows)) as blocks:
                for block in blocks:
                    output.write(block)
        return output

    def blocks(
        self, task_for: Callable[[Rows], Render], skip: int = 0, before: int = 0, *, are_objects: bool = False
    ) -> Generator[OutputBlock, None, None]:
        """For each block after the first `skip`, which held so many rows. The workers render it.

        Objects are made here, since making them holds the GIL, and several blocks of them would take much memory.
        """
        workers, waiting = self._labelling.workers, deque[Pending[OutputBlock]]()
        try:
            for rows in self._rows(skip, before):
                render = partial(self._block, task_for(rows), rows)
                is_for_here = are_objects or rows.labelled.is_awaited or workers.threads == 1
                while waiting and (is_for_here or len(waiting) > workers.threads or waiting[0].done()):
                    yield waiting.popleft().result()
                if is_for_here:
                    yield render()
                else:
                    waiting.append(workers.submit(render, here=True))
        except InputError:  # The rows before a bad one are still given.
            yield from (one.result() for one in waiting)
            raise
        yield from (one.result() for one in waiting)

    def _rows(self, skip: int, before: int) -> Iterator[Rows]:
        searching, options = self._labelling, self._labelling.options
        if self.review and options.threshold is None:
            wider = replace(options, top_k=max(options.top_k, SHOWN_CANDIDATES), search_down_to=self.review.threshold)
            searching = replace(searching, options=wider)
        for labelled in searching.blocks(skip=skip, content=self.review is not None):
            batch = labelled.batch
            self.tally.add(labelled)
            if self.review and len(batch):
                self.review.add(batch, self._renderer.shown(batch.kept), labelled.keys, labelled.answers)
            yield Rows(labelled, before, self._renderer.renamed(batch.kept))
            before += len(batch)

    def _block(self, render: Render, rows: Rows) -> OutputBlock:
        return OutputBlock(render(), rows.size, self._renderer.decisions(rows.labelled))


def _review(labelling: Labelling, outputs: OutputOptions) -> ReviewPool | None:
    if outputs.review is None:
        return None
    predictor, path = labelling.predictor, Path(outputs.review)
    if predictor.recipe.vectors or labelling.reading.vector_length:
        raise OptionError(f"{option.review} writes texts as a table, so it needs a model of text alone; leave it out")
    table = drawn_rows_of(path) if is_for_a_program(path) else path
    check_name(option.review, table, outputs.review_size)
    for target in path, table:
        check_result_target(option.review, target, labelling)
        check_replaceable(option.review, target, is_corrections, outputs.force)
    options, usual = labelling.options, predictor.calibration.set_threshold
    threshold = (usual if options.threshold is None else options.threshold) if predictor.several_labels else None
    return ReviewPool(predictor, outputs.review_size, threshold, options.max_labels)
