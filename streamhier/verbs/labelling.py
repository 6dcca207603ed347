"""Labelling a source: blocks go to the workers, and their answers come back in order."""

import logging
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamhier.errors import InputError, OptionError
from streamhier.evaluation.marking import Examiner, Marks, Truth, mark
from streamhier.evaluation.tally import Tally
from streamhier.learning.cascade import Cascade
from streamhier.options import MB, USUAL_THRESHOLD, OutputOptions, SearchOptions
from streamhier.prediction.answers import Answers, Predictor, Record
from streamhier.prediction.explanation import WORDS_SHOWN, explain
from streamhier.prediction.output import OutputFile, check_target
from streamhier.prediction.review import Review
from streamhier.prediction.tables import Columns
from streamhier.reading.batch import Batch, Block
from streamhier.reading.options import ReadOptions
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier.strings import Strings
from streamhier.verbs.snapshot import open_snapshot
from streamhier.wording import counted
from streamhier.workers import Workers
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_FIELDS = {"id", "path", "score", "titles", "level_scores", "alternatives", "labels", "label_scores", "explanation"}
_FIELDS |= {"model_version", "no_evidence", "skipped", "note"}
_WORKER_BYTES = 40 * MB  # a block as read, tokenised, weighed and searched
_DRIVER_BYTES = 20 * MB
_NODE_BYTES = 320  # the trees, and finding the labels of a labelled source in them
_NO_TEXTS = Strings.of([])


class Labelled(NamedTuple):
    batch: Batch  # without its content, unless that was asked for
    size: int
    answers: Answers
    explanations: list[Any]
    keys: np.ndarray  # with the content: equal for documents with the same features


@dataclass(frozen=True)
class Labelling:
    """One run of a model over one source."""

    predictor: Predictor
    model: Path
    source: Source
    reading: ReadOptions
    options: SearchOptions
    workers: Workers
    words_shown: int | None = WORDS_SHOWN

    def __post_init__(self) -> None:
        if not self.predictor.calibration.calibrated and (self.options.precision or self.options.threshold):
            log.warning("The model had too few documents to calibrate its scores, so this cut-off is only a guess")

    def blocks(self, *, skip: int = 0, content: bool = False) -> Iterator[Labelled]:
        blocks = self.source.blocks()
        passed = sum(block.size for block in islice(blocks, skip))
        first = list(islice(blocks, 2))
        predictor = _Stored.of(self.model, self.predictor) if self.workers.remote else self.predictor
        label = partial(_label, predictor, self.options, self.words_shown, content)
        # One block needs no threads, and no progress bar.
        results = (
            self.workers.map(label, chain(first, blocks))
            if len(first) > 1 or self.workers.remote
            else map(label, first)
        )
        with (
            Rejects(self.reading) as rejects,
            self.workers.stage("Labelling", self.source.size, "B", quiet=len(first) < 2) as advance,
        ):
            advance(passed)
            for labelled in results:
                rejects.take(labelled.batch.source, labelled.batch.lines, labelled.batch.rejects)
                yield labelled
                advance(labelled.size)

    def records(self, *, skip: int = 0, rows: int = 0, review: Review | None = None) -> Iterator[list[Record]]:
        """A list for each block after the first `skip`, which held so many `rows`."""
        searching = self
        if review and self.options.threshold is None and self.options.top_k < review.candidates:
            searching = replace(self, options=replace(self.options, top_k=review.candidates))
        for batch, _, answers, explanations, keys in searching.blocks(skip=skip, content=review is not None):
            ids = [id_ or str(row) for row, id_ in enumerate(batch.ids.tolist(), rows + 1)]
            if review and isinstance(batch.content, Strings):
                review.add(batch.content, batch.ids, keys, answers)
            if searching is not self:
                answers = answers._replace(
                    classes=answers.classes[:, : self.options.top_k], scores=answers.scores[:, : self.options.top_k]
                )
            records = self.predictor.records(answers, ids, self.options)
            for record, explanation in zip(records, explanations, strict=False):
                record["explanation"] = explanation
            for row, reason, _ in batch.rejects:
                blank: Record = {name: [] if isinstance(value, list) else value for name, value in records[row].items()}
                blank.pop("no_evidence", None)
                records[row] = blank | {"score": None, "skipped": reason}
            for name, values in batch.kept.items():
                for record, value in zip(records, values, strict=True):
                    record[kept_name(name)] = value
            rows += len(records)
            yield records

    def check_target(self, flag: str, path: Path) -> None:
        check_target(flag, path, self.source.places, self.model)
        if self.reading.on_error == "skip" and path.resolve() == Rejects(self.reading).path.resolve():
            raise OptionError(f"--rejects and {flag} name the same file; give each its own")

    def review(self, options: OutputOptions) -> Review | None:
        if options.review is None:
            return None
        if self.predictor.recipe.vectors or Path(options.review).suffix.lower() not in (".csv", ".tsv"):
            raise OptionError(
                "--review writes texts as a table: it needs a model of text, and a name that ends in .csv"
            )
        if options.output is not None and Path(options.output).resolve() == Path(options.review).resolve():
            raise OptionError("--review and --output name the same file; give each its own")
        self.check_target("--review", Path(options.review))
        threshold = USUAL_THRESHOLD if self.options.threshold is None else self.options.threshold
        return Review(options.review_size, threshold if self.predictor.several_labels else None)

    def write(self, path: Path, review: Review | None) -> int:
        """Returns the number of rows."""
        self.check_target("--output", path)
        columns = Columns(
            replace(self.options, top_k=min(self.options.top_k, max(len(self.predictor.taxonomy), 100))),
            self.predictor.taxonomy.has_titles,
            [kept_name(name) for name in self.reading.keep],
        )
        with OutputFile(path, columns, None if review else self._job()) as output:
            if output.blocks:
                log.info("Resuming after %s rows", f"{output.rows:,}")
            for records in self.records(skip=output.blocks, rows=output.rows, review=review):
                output.write(records)
        return output.rows

    def marked(
        self, examiner: Examiner, *, content: bool = False
    ) -> Iterator[tuple[Batch, np.ndarray, Answers, Truth, Marks]]:
        """For each block of a labelled source: its rows that have labels, and how the model did on those."""
        for labelled in self.blocks(content=content):
            rows, truth = examiner.truth(labelled.batch)
            if len(rows):
                answers = Answers(*(array[rows] for array in labelled.answers))
                yield labelled.batch, rows, answers, truth, mark(examiner.taxonomy, answers.classes, truth)

    def tally(self) -> tuple[Examiner, Tally]:
        predictor, routing = self.predictor, self.predictor.cascade.routing
        known = np.zeros(len(predictor.taxonomy), bool)
        known[routing.classes] = True
        examiner = Examiner(predictor.taxonomy, codes=bool(self.reading.code_levels))
        return examiner, Tally(predictor.taxonomy, known, self.options)

    def evaluate(self) -> dict[str, Any]:
        examiner, tally = self.tally()
        for _, _, answers, truth, marks in self.marked(examiner):
            tally.add(answers, truth, marks)
        return self.figures(examiner, tally)

    def figures(self, examiner: Examiner, tally: Tally) -> dict[str, Any]:
        if not tally.documents:
            raise InputError(f"{self.source.name}: there are no labelled documents")
        examples = [examiner.describe(class_) for class_, _ in tally.unseen.most_common(5)]
        if examples:
            counts = counted(len(tally.unseen), "class", "classes"), counted(tally.unseen.total(), "document")
            log.warning(
                'Training never saw %s here, such as "%s"; that makes errors of %s', counts[0], examples[0], counts[1]
            )
        return tally.figures() | {"unseen_examples": examples, "model_version": self.predictor.version}

    def _job(self) -> str | None:
        """What must be the same for an interrupted run to go on; None if the input cannot be read again."""
        files = [
            (str(path.resolve()), (status := path.stat()).st_size, status.st_mtime_ns) for path in self.source.files
        ]
        if not files or self.source.size != sum(size for _, size, _ in files):
            return None
        model = _Stored.of(self.model, self.predictor)
        return fingerprint(files, model.contents, model.version, asdict(self.reading), asdict(self.options))


def kept_name(column: str) -> str:
    return (
        f"input_{column}"
        if column in _FIELDS or column.rstrip("0123456789") in ("path_", "score_", "titles_")
        else column
    )


def cache_bytes(workers: Workers, cascade: Cascade) -> int:
    """What is left for weights. A node takes some memory even if it is never visited."""
    needed = _DRIVER_BYTES + _NODE_BYTES * len(cascade.routing) + workers.threads * _WORKER_BYTES
    return max(0, workers.spare - needed)


@dataclass(frozen=True)
class _Stored:
    """What another process needs to open the driver's predictor for itself."""

    path: Path
    version: int
    cache_bytes: int
    contents: str  # A path and a version do not name a model: it may have been deleted and trained again.

    @classmethod
    def of(cls, path: Path, predictor: Predictor) -> "_Stored":
        parts = [segment.checksum for segment in (predictor.vocabulary.segment, *predictor.cascade.segments)]
        return cls(path, predictor.version, predictor.cache_bytes, fingerprint(parts, predictor.taxonomy.digest))


_opening = threading.Lock()


@lru_cache(1)
def _reopen(stored: _Stored) -> Predictor:
    """The driver's pin keeps the version on the disk; the worker's own ends here."""
    return open_snapshot(stored.path, stored.version).predictor(stored.cache_bytes)


def _label(
    predictor: Predictor | _Stored, options: SearchOptions, words: int | None, content: bool, block: Block
) -> Labelled:
    if isinstance(predictor, _Stored):
        with _opening:
            predictor = _reopen(predictor)
    batch = block.parse()
    terms = predictor.recipe.terms(batch)
    documents = predictor.weighting.weigh(terms)
    found = predictor.search(documents, options)
    leaves = found.leaves[:, 0].tolist() if options.explain else []
    explanations = [explain(predictor, batch, documents, row, leaf, words) for row, leaf in enumerate(leaves)]
    keys = terms.keys() if content else terms.offsets[:0]
    batch = batch if content else replace(batch, content=_NO_TEXTS)
    return Labelled(batch, block.size, predictor.answer(found, options), explanations, keys)
