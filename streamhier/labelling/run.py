"""Running a model over a source: blocks go to the workers, and their answers come back in order."""

import logging
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamhier.errors import ModelError, OptionError
from streamhier.features.recipe import Recipe
from streamhier.kernels.strings import Strings
from streamhier.learning.tree_model import TreeModel
from streamhier.options.labelling import DRAWN_ONE_IN, SearchOptions
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.resources import MB
from streamhier.prediction.drift import Sums
from streamhier.prediction.explanation import WORDS_SHOWN, explanations_of
from streamhier.prediction.predictor import Predictor
from streamhier.prediction.promises import NEVER
from streamhier.prediction.records import MODEL, Answers
from streamhier.prediction.within import Knowledge, branch_node
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch, Block
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.lines import ChunkBlock
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier.runtime.workers import Workers
from streamhier.state.encoding import open_snapshot
from streamhier.state.snapshot import Snapshot
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_WORKER_BYTES = 40 * MB  # a block as read, tokenised, weighed and searched
_DRIVER_BYTES = 20 * MB
_NODE_BYTES = 320  # the trees, and finding the labels of a labelled source in them
_RECORDS_BYTES = 12 * MB  # of one block, as Python objects and again as text
_ANSWER_BYTES, _LEVEL_BYTES, _STEP_BYTES = 450, 50, 12_000  # the last for an explanation, of which several blocks wait
_NO_TEXTS = Strings.of([])


class Labelled(NamedTuple):
    batch: Batch  # without its content, unless that was asked for
    size: int
    answers: Answers
    explanations: list[Any]
    keys: np.ndarray  # with the content or labels: see `Recipe.keys`
    sums: Sums  # of the model's own answers to the rows that were read
    settled: Sums  # the same, of those that a person or a rule has answered in its place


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

    def check_precision(self) -> None:
        calibration, precision = self.predictor.calibration, self.options.precision
        if precision is None or calibration.promises.cutoff(precision, self.options.level) < NEVER:
            return
        fair = calibration.promises.documents_lacking(precision, calibration.documents)
        remedy = (
            f"It needs about {DRAWN_ONE_IN * fair:,} more checked rows of reviews, or {fair:,} taken at random: pass "
            "them to `update`"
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

    def sources(self) -> list[Path]:
        """All that a result is made from."""
        return [*self.source.places, self.model]

    def blocks(self, *, skip: int = 0, content: bool = False, rehearsal: bool = False) -> Iterator[Labelled]:
        """In a `rehearsal`, bad rows are left for the next reading to report."""
        blocks = self.source.blocks()
        passed = sum(block.size for block in islice(blocks, skip))
        first = list(islice(blocks, 1))
        live = any(map(_is_before_pause, first))
        first += islice(blocks, 0 if live else 1)
        predictor = _StoredPredictor.of(self.model, self.predictor) if self.workers.remote else self.predictor
        label = partial(_label, predictor, self.options, self._knowledge(), self.words_shown, content)

        def in_turn(block: Block) -> Labelled:
            with self.turns:
                return label(block)

        if self.workers.remote or live or len(first) > 1:
            results = self.workers.map(
                label if self.workers.remote else in_turn, chain(first, blocks), urgent=_is_before_pause
            )
        else:  # One block needs no threads, and no progress bar.
            results = map(in_turn, first)
        with (
            Rejects(self.reading) as rejects,
            self.workers.stage("Labelling", self.source.size, "B", quiet=len(first) < 2) as advance,
        ):
            advance(passed)
            for labelled in results:
                rejects.take(labelled.batch.source, labelled.batch.lines, labelled.batch.rejects * (not rehearsal))
                yield labelled
                advance(labelled.size)

    def _knowledge(self) -> Knowledge | None:
        options, reading = self.options, self.reading
        if options.within is None and options.branch is None:
            return None
        syntax = LabelSyntax.of(reading)
        branch = branch_node(options.branch, syntax, self.predictor.lookup)
        return Knowledge(options.within, branch, syntax)

    def fingerprint(self, *more: object) -> str | None:
        """What must be the same for an interrupted run to go on; None if the input cannot be read again."""
        files = [
            (str(path.resolve()), (status := path.stat()).st_size, status.st_mtime_ns) for path in self.source.files
        ]
        if not files or self.source.size != sum(size for _, size, _ in files):
            return None
        model = _StoredPredictor.of(self.model, self.predictor)
        return fingerprint(files, model.contents, model.version, asdict(self.reading), repr(self.options), *more)


def _is_before_pause(block: Block) -> bool:
    return isinstance(block, ChunkBlock) and block.before_pause


def block_rows(options: SearchOptions, snapshot: Snapshot) -> int:
    """How many rows' records fit in the memory that a block may take."""
    taxonomy, answers = snapshot.spec.taxonomy, options.top_k + 3 * (options.precision is not None)
    if options.threshold is not None:  # Scores add up to about the usual number of labels, which the threshold shows.
        usual = snapshot.calibration.set_threshold
        expected = 50 * snapshot.spec.several_labels + usual / max(options.threshold, 1e-6)
        answers += min(options.max_labels, int(expected))
    levels = int(taxonomy.depths.max())
    each = _ANSWER_BYTES + levels * _LEVEL_BYTES * (1 + 2 * taxonomy.has_titles)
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


def _label(
    predictor: Predictor | _StoredPredictor,
    options: SearchOptions,
    knowledge: Knowledge | None,
    words: int | None,
    content: bool,
    block: Block,
) -> Labelled:
    if isinstance(predictor, _StoredPredictor):
        with _opening:
            predictor = _reopen(predictor)
    batch = block.parse()
    terms = predictor.recipe.terms(batch)
    documents = predictor.weighting.weigh(terms)
    within = knowledge.nodes(batch, predictor.lookup) if knowledge else None
    answers = own = predictor.answers(documents, options, within)
    read = np.delete(np.arange(len(batch)), [reject.row for reject in batch.rejects])
    explanations = explanations_of(predictor, batch, documents, answers, options.beam, words) if options.explain else []
    keys = predictor.recipe.keys(batch, terms) if content or batch.labels or predictor.overrides else terms.offsets[:0]
    if predictor.overrides:
        answers = predictor.overrides.applied(answers, batch, keys, options.deepest)
        explanations = [
            steps * (source == MODEL) for steps, source in zip(explanations, answers.sources.tolist(), strict=False)
        ]
    batch = batch if content else replace(batch, content=_NO_TEXTS)
    settled = Sums.none() if answers is own else predictor.sums(documents, own, answers.sources != MODEL)
    return Labelled(batch, block.size, answers, explanations, keys, predictor.sums(documents, own, read), settled)
