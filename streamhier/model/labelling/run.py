"""Running a model over a source: blocks go to the workers, and their answers come back in order."""

import logging
import string
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamhier.classifier.tree_model import TreeModel
from streamhier.core.errors import ModelError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.kernels.text_columns import starting_with
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import MB
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.weighting import Weighted
from streamhier.model.encoding import open_snapshot
from streamhier.model.labelling.explanation import WORDS_SHOWN, explanations_of
from streamhier.model.labelling.predictor import Predictor
from streamhier.model.labelling.records import MODEL, Answers
from streamhier.model.labelling.within import KnownNodes, branch_node
from streamhier.model.scores.drift import LEAST_ROWS, SAMPLED_TEXTS, BatchSample, Verdict
from streamhier.model.scores.promises import NEVER
from streamhier.model.scores.weak_texts import greatest_scores
from streamhier.model.snapshot import Snapshot
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch, InputBlock
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.lines import ChunkBlock
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_WORKER_BYTES = 40 * MB  # a block as read, tokenised, weighed and searched
_DRIVER_BYTES = 20 * MB
_NODE_BYTES = 320  # the trees, and finding the labels of a labelled source in them
_RECORDS_BYTES = 12 * MB  # of one block, as Python objects and again as text
_ANSWER_BYTES, _LEVEL_BYTES, _STEP_BYTES = 450, 50, 12_000  # the last for an explanation, of which several blocks wait
# The first bytes in UTF-8 of ASCII's letters and digits, and of ranges that hold next to nothing but letters.
_LETTER_BYTES = (string.ascii_letters + string.digits).encode() + bytes(
    [*range(0xC3, 0xCB), *range(0xD0, 0xD5), *range(0xE4, 0xEE)]
)
_NO_TEXTS = Strings.of([])
Result = TypeVar("Result")


class Labelled(NamedTuple):
    batch: Batch  # without its content, unless that was asked for
    size: int
    answers: Answers
    explanations: list[Any]
    keys: np.ndarray  # see `Recipe.keys`
    empty: np.ndarray  # bool: the rows that have no text
    sample: BatchSample  # of the rows that were read
    is_awaited: bool = False  # It is the only block, or the next may not come until it has been answered.


@dataclass(frozen=True)
class Labelling:
    """One run of a model over one source."""

    predictor: Predictor
    model: Path
    source: Source
    reading: ReadOptions
    options: SearchOptions
    workers: Workers
    turns: threading.Semaphore  # shared by the runs of one model, which together label only so many blocks at once
    words_shown: int | None = WORDS_SHOWN
    _samples: list[BatchSample | None] = field(default_factory=list)  # `sample`, once it is taken

    def check_precision(self) -> None:
        calibration, precision = self.predictor.calibration, self.options.precision
        if precision is None:
            return
        promises, is_for_sets = calibration.promises, self.options.threshold is not None
        if (promises.set_cutoff(precision) if is_for_sets else promises.cutoff(precision, self.options.level)) < NEVER:
            return
        fair = calibration.promises.documents_lacking(precision, calibration.documents)
        reviewed = calibration.drawn_one_in * fair
        remedy = (
            f"It needs about {reviewed:,} more checked rows of reviews, or {fair:,} taken at random: pass them to "
            "`update`"
        )
        if not calibration.calibrated:
            raise OptionError(
                f"{option.precision(precision)} cannot be held, because this model's scores are not calibrated. "
                f"{remedy}, or leave the precision out"
            )
        log.warning(
            "%s is not proven for any score, so no answer of the model's is accepted. %s",
            option.precision(precision),
            remedy,
        )

    def with_threshold_raised(self) -> "Labelling":
        """To where the labels of sets have the precision, if both were asked for."""
        options = self.options
        if options.precision is None or options.threshold is None:
            return self
        cutoff = self.predictor.calibration.promises.set_cutoff(self.verdict.precision_for(options.precision))
        return replace(self, options=replace(options, threshold=min(max(options.threshold, cutoff), 1.0)))

    def sources(self) -> list[Path]:
        """All that a result is made from."""
        return [*self.source.places, self.model]

    @property
    def sample(self) -> BatchSample | None:
        """From a reading of its own, which labels just the texts that may be drawn. None if the input is a stream."""
        if not self._samples:
            self._samples.append(self._sampled())
        return self._samples[0]

    def _sampled(self) -> BatchSample | None:
        if (source := self.source.again()) is None:
            return None
        options = SearchOptions(beam=self.options.beam, within=self.options.within, branch=self.options.branch)
        sample, job = BatchSample(), self._job(options)
        blocks = source.blocks()
        first = list(islice(blocks, 2))
        tasks = (partial(job.sample, sample.last_key, block) for block in chain(first, blocks))
        with self.workers.stage("Sampling", source.size, "B", quiet=len(first) < 2) as advance:
            for size, part in self._results(call, tasks, is_small=len(first) < 2):
                sample = sample.plus(part)
                advance(size)
        return sample

    def verdict_on(self, sample: BatchSample | None) -> Verdict:
        if sample is None:
            return Verdict()
        return self.predictor.profile.verdict(sample, by_class=self.options.branch is None)

    @property
    def verdict(self) -> Verdict:
        """The one by which all the rows of this run are decided."""
        return self.verdict_on(self.sample if self.sample and self.sample.rows >= LEAST_ROWS else None)

    def blocks(self, *, skip: int = 0, content: bool = False, rehearsal: bool = False) -> Iterator[Labelled]:
        """In a `rehearsal`, bad rows are left for the next reading to report."""
        verdict = Verdict() if self.options.precision is None else self.verdict
        blocks = self.source.blocks()
        passed = sum(block.size for block in islice(blocks, skip))
        first = list(islice(blocks, 1))
        live = any(map(_is_before_pause, first))
        first += islice(blocks, 0 if live else 1)
        label = partial(self._job(self.options).label, verdict, self.words_shown, content)
        is_small = not live and len(first) < 2
        results = self._results(label, chain(first, blocks), is_small=is_small)
        with (
            Rejects(self.reading) as rejects,
            self.workers.stage("Labelling", self.source.size, "B", quiet=len(first) < 2) as advance,
        ):
            advance(passed)
            for labelled in results:
                rejects.take(labelled.batch, [] if rehearsal else labelled.batch.rejects)
                yield labelled._replace(is_awaited=True) if is_small else labelled
                advance(labelled.size)

    def _results(self, function: Callable[[Any], Result], items: Iterator[Any], *, is_small: bool) -> Iterator[Result]:
        def in_turn(item: Any) -> Result:
            with self.turns:
                return function(item)

        if self.workers.remote:
            return self.workers.map(function, items, urgent=_is_before_pause)
        if is_small:  # One block needs no threads.
            return map(in_turn, items)
        return self.workers.map(in_turn, items, urgent=_is_before_pause)

    def _job(self, options: SearchOptions) -> "_Job":
        predictor = _StoredPredictor.of(self.model, self.predictor) if self.workers.remote else self.predictor
        if options.within is None and options.branch is None:
            return _Job(predictor, options, None)
        syntax = LabelSyntax.of(self.reading)
        branch = branch_node(options.branch, syntax, self.predictor.lookup)
        return _Job(predictor, options, KnownNodes(options.within, branch, syntax))

    def fingerprint(self, *more: object) -> str | None:
        """What must be the same for an interrupted run to go on; None if the input cannot be read again."""
        files = [
            (str(path.resolve()), (status := path.stat()).st_size, status.st_mtime_ns) for path in self.source.files
        ]
        if not files or self.source.size != sum(size for _, size, _ in files):
            return None
        model = _StoredPredictor.of(self.model, self.predictor)
        return fingerprint(files, model.contents, model.version, asdict(self.reading), repr(self.options), *more)


def _is_before_pause(block: object) -> bool:
    return isinstance(block, ChunkBlock) and block.before_pause


def block_rows(options: SearchOptions, snapshot: Snapshot) -> int:
    """How many rows' records fit in the memory that a block may take."""
    taxonomy, answers = snapshot.spec.taxonomy, options.top_k + (3 if options.precision is not None else 0)
    if options.threshold is not None:  # Scores add up to about the usual number of labels, which the threshold shows.
        usual = snapshot.calibration.set_threshold
        expected = (50 if snapshot.spec.several_labels else 0) + usual / max(options.threshold, 1e-6)
        answers += min(options.max_labels, int(expected))
    levels = int(taxonomy.depths.max())
    each = _ANSWER_BYTES + levels * _LEVEL_BYTES * (1 + (2 if taxonomy.has_titles else 0))
    row = each * min(answers, len(taxonomy)) + options.explain * levels * _STEP_BYTES
    return int(np.clip(_RECORDS_BYTES // row, 1, MAX_BLOCK_ROWS))


def cache_bytes(workers: Workers, tree_model: TreeModel) -> int:
    """What is left for weights. A node takes some memory even if it is never visited."""
    needed = _DRIVER_BYTES + _NODE_BYTES * len(tree_model.routing) + workers.threads * _WORKER_BYTES
    return max(0, workers.spare - needed)


@dataclass(frozen=True)
class _StoredPredictor:
    """What another process needs to open the driver's predictor for itself."""

    path: Path
    version: int
    cache_bytes: int
    recipe: Recipe  # with its encoder
    contents: str  # A path and a version do not name a model: it may have been deleted and trained again.

    @classmethod
    def of(cls, path: Path, predictor: Predictor) -> "_StoredPredictor":
        parts = [segment.checksum for segment in (predictor.vocabulary.segment, *predictor.tree_model.segments)]
        return cls(
            path, predictor.version, predictor.cache_bytes, predictor.recipe, fingerprint(parts, predictor.identity)
        )


_opening = threading.Lock()


@lru_cache(1)
def _reopen(stored: _StoredPredictor) -> Predictor:
    """The driver's pin keeps the version on the disk; the worker's own ends here."""
    predictor = open_snapshot(stored.path, stored.version).predictor(stored.cache_bytes, stored.recipe)
    if _StoredPredictor.of(stored.path, predictor) != stored:
        raise ModelError(f"{stored.path}: the cluster's workers find another model here; load it again")
    return predictor


@dataclass(frozen=True)
class _Job:
    """What a worker does with a block."""

    model: Predictor | _StoredPredictor
    options: SearchOptions
    known_nodes: KnownNodes | None

    def label(self, verdict: Verdict, words: int | None, content: bool, block: InputBlock) -> Labelled:
        predictor, options, batch = self._predictor(), self.options, block.parse()
        within = self.known_nodes.nodes(batch, predictor.lookup) if self.known_nodes else None
        documents, keys, are_read = _weighed(predictor, batch)
        most = greatest_scores(predictor.weak_texts, keys)
        answers, explanations = predictor.answers(documents, options, within, verdict, most), []
        empty, texts = are_read & documents.are_empty, predictor.described(documents, answers, keys)
        sample = BatchSample(int(are_read.sum()), int(empty.sum()), texts[are_read & ~empty])
        if options.explain:
            explanations = explanations_of(predictor, batch, documents, answers, options.beam, words)
        if predictor.overrides:
            answers = predictor.overrides.applied(answers, batch, keys, options)
            pairs = zip(explanations, answers.sources.tolist(), strict=False)
            explanations = [steps if source == MODEL else [] for steps, source in pairs]
        batch = batch if content else replace(batch, content=_NO_TEXTS)
        return Labelled(batch, block.size, answers, explanations, keys, empty, sample, _is_before_pause(block))

    def sample(self, last_key: int, block: InputBlock) -> tuple[int, BatchSample]:
        """The block's size, and its texts with keys up to `last_key`."""
        predictor, batch = self._predictor(), block.parse()
        within = self.known_nodes.nodes(batch, predictor.lookup) if self.known_nodes else np.zeros(len(batch), np.int32)
        rows = len(batch) - len(batch.rejects)
        if isinstance(batch.content, Strings):  # Just those that may be drawn, or may have no terms, are tokenised.
            needed = (predictor.recipe.keys(batch) <= last_key) | ~_start_with_words(batch.content)
            batch, within = batch.subset(needed), within[needed]
        documents, keys, are_read = _weighed(predictor, batch)
        empty = are_read & documents.are_empty
        drawn = np.flatnonzero(are_read & ~empty & (keys <= last_key))
        drawn = drawn[keys[drawn] <= np.unique(keys[drawn])[:SAMPLED_TEXTS].max(initial=0)]
        documents = documents.subset(drawn)
        answers = predictor.answers(documents, self.options, within[drawn])
        return block.size, BatchSample(rows, int(empty.sum()), predictor.described(documents, answers, keys[drawn]))

    def _predictor(self) -> Predictor:
        if isinstance(self.model, Predictor):
            return self.model
        with _opening:
            return _reopen(self.model)


def _start_with_words(texts: Strings) -> np.ndarray:
    """bool. Most do, and those have a term. Some others may too."""
    return starting_with(texts, _LETTER_BYTES)


def _weighed(predictor: Predictor, batch: Batch) -> tuple[Weighted, np.ndarray, np.ndarray]:
    """The documents, their keys, and whether each row could be read."""
    terms, are_read = predictor.recipe.terms(batch), np.ones(len(batch), bool)
    are_read[[reject.row for reject in batch.rejects]] = False
    return predictor.weigh(batch, terms), predictor.recipe.keys(batch, terms), are_read
