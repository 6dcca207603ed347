"""The papers' tables for one corpus: each learner with each method, trained on one set and measured on another."""

import logging
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from streamhier import options as kinds
from streamhier.corpus.records import KEY, RECORDS, Choice
from streamhier.errors import OptionError
from streamhier.evaluation import baselines
from streamhier.evaluation.baselines import BASELINES, Baselines, Examples
from streamhier.evaluation.marking import Truth, mark
from streamhier.evaluation.significance import macro_t_test, sign_test
from streamhier.evaluation.tally import ClassCounts
from streamhier.features.terms import Terms
from streamhier.features.weighting import RAW, TFIDF, Weighted
from streamhier.learning.cascade import Cascade
from streamhier.learning.staleness import Change
from streamhier.learning.tasks import work_of
from streamhier.options import BASELINE_TRIALS, Keywords, LearningOptions, PruningOptions, Resources, SearchOptions
from streamhier.prediction.search import Searcher
from streamhier.reading.options import ReadOptions
from streamhier.verbs.diagnostics import measured_bound, read_labelled
from streamhier.verbs.held_out import Bench, fold_ranges
from streamhier.verbs.labelling import cache_bytes
from streamhier.verbs.prune import NEED_TRIALS, Pruning, check_method, decide
from streamhier.verbs.regrouping import regrouped
from streamhier.verbs.snapshot import Syllabus, store_errors
from streamhier.verbs.train import prepare, relearning
from streamhier.wording import counted
from streamhier.workers import Workers
from streamhier_store.segment import Segment
from streamhier_store.writer import Writer

log = logging.getLogger("streamhier")
USUAL_METHODS = ("flat", "levels:1", "random", "bound", "margin", "meta", *BASELINES)
RANDOM_SEEDS = 5
_VOWPAL = "vowpalwabbit"
_SCORES = ("accuracy", "macro_f1", "p_value", "macro_p_value")
_BLANK = dict.fromkeys(
    (
        *("learner", "method", "C", "beam", *_SCORES, *(f"top_down_{name}" for name in _SCORES)),
        *("best_accuracy", "best_top_down_accuracy", "nodes_pruned", "choosing_seconds", "training_seconds"),
        *("documents_a_second", "top_down_documents_a_second", "model_bytes", "training_error", "error_ratio"),
        *("complexity", "complexity_ratio", "squared_norms", "radius"),
        *("bound_empirical", "bound_complexity", "bound_confidence", "note"),
    )
)
_SPOOLED = {"offsets": np.int64, "terms": np.uint32, "values": np.float32, "rows": np.int64}
_SPOOLED |= {f"true_{name}": np.int64 for name in Truth._fields}

Row = dict[str, Any]


def compare(
    train: Any, test: Any, *, learner: str | Iterable[str] = (), method: str | Iterable[str] = (), **options: Any
) -> list[Row]:
    """A row for each learner (by default svm) and method, always starting with the given tree, `none`.

    method: those of `prune`, lomtree and filtertree. Either list may be "all". Other options are those of `train`, with
    `beam` and `baseline_trials`. A figure that does not apply is None, and `note` says why a row is empty.
    """
    beam = SearchOptions(beam=options.pop("beam", SearchOptions.beam)).beam
    trials = options.pop("baseline_trials", BASELINE_TRIALS)
    if not isinstance(trials, int) or trials < 1:
        raise OptionError(f"--baseline-trials {trials}: give a whole number, 1 or more")
    learners = _listed(learner, (LearningOptions.learner,), kinds.LEARNERS)
    methods = _listed(method, USUAL_METHODS, (*USUAL_METHODS, "levels:1,3", "validation", "auto"))
    accepted = ReadOptions, kinds.FeatureOptions, kinds.TaxonomyOptions, LearningOptions, PruningOptions, Resources
    # Reading is for svm if it is among them: counts can then be weighted for any other learner.
    first = next((name for name in kinds.LEARNERS if name in learners), learners[0])
    keywords = Keywords("compare", options | {"learner": first}, *accepted)
    learning = [_learning(keywords[LearningOptions], name) for name in learners]
    prunings = [replace(keywords[PruningOptions], method=name) for name in methods if name not in ("none", *BASELINES)]
    with (
        tempfile.TemporaryDirectory(prefix="streamhier-") as folder,
        store_errors(),
        Writer(Path(folder), create=True) as writer,
        Workers(keywords[Resources]) as workers,
    ):
        bench, rows = Bench(writer, workers), []
        syllabus = regrouped(prepare(train, None, keywords, bench)[0], bench)
        comparison = _Comparison(syllabus, _spool(test, syllabus, keywords[ReadOptions], bench), bench, beam)
        for settings in learning:
            rows += comparison.rows_of(settings, prunings)
        return rows + comparison.baseline_rows([name for name in methods if name in BASELINES], trials)


def _listed(given: str | Iterable[str], usual: tuple[str, ...], every: tuple[str, ...]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    return list(dict.fromkeys(one for name in names or usual for one in (every if name == "all" else [name])))


def _learning(options: LearningOptions, learner: str) -> LearningOptions:
    """A solver is meant for the learner that has a choice of them."""
    return options if learner == options.learner else replace(options, learner=learner, solver=None)


def _spool(test: Any, syllabus: Syllabus, reading: ReadOptions, bench: Bench) -> list[Segment]:
    """The test documents are read and tokenised once, whatever the number of rows."""
    return [
        bench.writer.outbox.write(
            "test",
            {name: np.asarray(a, _SPOOLED[name]) for name, a in zip(_SPOOLED, (*terms, rows, *truth), strict=True)},
        )
        for terms, rows, truth in read_labelled(test, syllabus, reading, bench.workers)
    ]


def _unspool(segment: Segment) -> tuple[Terms, np.ndarray, Truth]:
    arrays = [segment.read(name, dtype) for name, dtype in _SPOOLED.items()]
    return Terms(*arrays[:3]), arrays[3], Truth(*arrays[4:])


class _Marks(NamedTuple):
    right: np.ndarray  # bool, by test document
    classes: ClassCounts

    def scores(self, given: "_Marks") -> Row:
        size = max(self.classes.counts.shape[1], given.classes.counts.shape[1])
        f1 = [np.pad(marks.classes.f1, (0, size - len(marks.classes.f1))) for marks in (self, given)]
        figures = self.right.mean(), self.classes.macro_f1, sign_test(self.right, given.right), macro_t_test(*f1)
        return dict(zip(_SCORES, map(float, figures), strict=True))


@dataclass
class _Comparison:
    syllabus: Syllabus
    test: list[Segment]
    bench: Bench
    beam: int
    first: "_Learner | None" = None  # the baselines are tested against its given tree

    def rows_of(self, options: LearningOptions, prunings: list[PruningOptions]) -> list[Row]:
        syllabus = self.syllabus
        try:
            syllabus = syllabus if options == syllabus.options else relearning(syllabus, options, self.bench)
        except OptionError as error:
            return [_BLANK | {"learner": options.learner, "method": "none", "note": str(error)}]
        # With C given, auto leaves it alone.
        learner = _Learner(replace(syllabus, options=replace(options, C=syllabus.settings.C)), self)
        self.first = self.first or learner
        rows = [learner.row(pruning) for pruning in (PruningOptions("none"), *prunings)]
        flat = next((row["training_error"] for row in rows if row["method"] == "flat"), None)
        return [
            row | {"error_ratio": row["training_error"] / flat} if flat and row["training_error"] is not None else row
            for row in rows
        ]

    def marked(self, parts: Iterable[tuple[np.ndarray, Truth]]) -> _Marks:
        right, classes = [], ClassCounts()
        for answers, truth in parts:
            right.append(mark(self.syllabus.taxonomy, answers[:, None], truth).right[:, 0])
            classes.add(answers[right[-1]], answers, truth.classes)
        return _Marks(np.concatenate(right), classes)

    def baseline_rows(self, names: list[str], trials: int) -> list[Row]:
        rows: list[Row] = [_BLANK | {"learner": _VOWPAL, "method": name} for name in names]
        if not names or self.first is None:
            return []
        classes, workers = np.unique(self.syllabus.routing().classes), self.bench.workers
        parts = self._examples(classes, testing=False), self._examples(classes, testing=True)
        try:
            folder, seed = self.bench.writer.outbox.scratch(), self.syllabus.settings.seed
            runner = Baselines(folder, *parts, len(classes), workers.spare, seed)
        except OptionError as error:
            return [row | {"note": str(error)} for row in rows]
        return [row | self._baseline(runner.run(row["method"], trials), classes, self.first) for row in rows]

    def _baseline(self, result: baselines.BaselineResult, classes: np.ndarray, given: "_Learner") -> Row:
        def parts() -> Iterator[tuple[np.ndarray, Truth]]:
            start = 0
            for terms, rows, truth in map(_unspool, self.test):
                yield classes[result.predicted[start + rows]], truth
                start += len(terms.offsets) - 1

        marks = self.marked(parts())
        speed = {"documents_a_second": len(result.predicted) / max(result.labelling_seconds, 1e-6)}
        row = {f"top_down_{name}": value for name, value in (marks.scores(given.marks[1]) | speed).items()}
        costs = {"training_seconds": result.training_seconds, "model_bytes": result.model_bytes}
        return row | marks.scores(given.marks[self.beam]) | speed | costs | {"note": result.settings}

    def _examples(self, classes: np.ndarray, *, testing: bool) -> Iterator[Examples]:
        """The vectors that svm gets."""
        weighting, corpus = self.syllabus.vocabulary.weighting, self.syllabus.corpus
        weighting = replace(weighting, mode=TFIDF) if weighting.mode == RAW else weighting

        def examples(vectors: Weighted, labels: np.ndarray, held_out: np.ndarray) -> Examples:
            return Examples(vectors.offsets, vectors.features.view(np.int32), vectors.values, labels, held_out)

        for terms, _, _ in map(_unspool, self.test if testing else ()):
            count = len(terms.offsets) - 1
            yield examples(weighting.weigh(terms), np.full(count, -1, np.int32), np.zeros(count, bool))
        held_keys = max((high for _, high in fold_ranges(corpus)[:2]), default=0)
        for records in (shelf.read() for shelf in ([] if testing else corpus.shelf.one_by_one())):
            labels = classes.searchsorted(records.classes).astype(np.int32)
            yield examples(records.weighed(weighting), labels, records.field(KEY) < held_keys)


class _Learner:
    """One learner's rows. They share the nodes of the given tree."""

    def __init__(self, given: Syllabus, comparison: _Comparison) -> None:
        self.given, self.comparison, self.bench = given, comparison, comparison.bench
        self.change = Change(given.corpus.census, Choice())
        self._warm_up()
        self.cascade, self.seconds, self.work = self._train(given, None)
        self.marks = {beam: self._label(self.cascade, beam)[0] for beam in {1, comparison.beam}}

    def row(self, options: PruningOptions) -> Row:
        settings = self.given.settings
        row = _BLANK | {"learner": settings.learner, "method": options.method, "beam": self.comparison.beam}
        try:
            check_method(options, settings.learner)
        except OptionError:
            return row | {"note": "it ranks nodes by fitted weights, which bayes lacks"}
        log.info("Comparing %s with --method %s", settings.learner, options.method)
        row["C"] = None if settings.learner == "bayes" else settings.C
        if options.name != "random":
            return row | self._run(options, settings.seed)
        runs = [self._run(options, settings.seed + offset) for offset in range(RANDOM_SEEDS)]
        return row | _summed_up(runs) | {"note": f"the mean of {RANDOM_SEEDS} seeds, with their median p-values"}

    def _run(self, options: PruningOptions, seed: int) -> Row:
        started = perf_counter()
        syllabus, note = self._choose(options, seed)
        syllabus, choosing = regrouped(syllabus, self.bench), perf_counter() - started
        stored = self.cascade if syllabus.settings == self.given.settings else None
        cascade, seconds, work = self._train(syllabus, stored)
        # Shared nodes are not learned again, so they are charged their share of the given tree's time.
        shared = self._work(syllabus) - work
        row: Row = {
            "choosing_seconds": choosing,
            "training_seconds": seconds + self.seconds * shared / (self.work or 1),
        }
        for prefix, beam in (("", self.comparison.beam), ("top_down_", 1)):
            marks, speed = self._label(cascade, beam)
            row |= {prefix + name: value for name, value in marks.scores(self.marks[beam]).items()}
            row[f"{prefix}documents_a_second"] = speed
        gone = int(self.cascade.routing.prunable.sum()) - int(cascade.routing.prunable.sum())
        row |= {"nodes_pruned": gone, "model_bytes": cascade.size, "note": note}
        row |= measured_bound(syllabus, cascade, self.bench.workers)
        self.bench.writer.discard(cascade.segments[len(stored.segments) if stored else 0 :])
        return row

    def _choose(self, options: PruningOptions, seed: int) -> tuple[Syllabus, str | None]:
        """As `prune` does, but without the held-out measurements that only its report needs."""
        if options.name in NEED_TRIALS:
            trial, report = Pruning(self.given, self.cascade, options, self.bench, self.comparison.beam).choose()
            return trial.syllabus, f"chose {report['chosen']}" if options.name == "auto" else None
        syllabus, cut = decide(self.given, self.cascade, options, seed, self.bench)
        return syllabus, f"--max-width spared {counted(cut.capped, 'node')}" if cut.capped else None

    def _warm_up(self) -> None:
        """Two small classes, so that loading the kernels is not charged to the given tree."""
        census, classes = self.change.census, np.unique(self.given.routing().classes)
        census = census * np.isin(np.arange(len(census)), classes[np.argsort(census[classes, RECORDS])[:2]])[:, None]
        self.bench.trainer(self.given).train(self.given.routing(census[:, RECORDS] > 0), Change(census, Choice()))

    def _train(self, syllabus: Syllabus, stored: Cascade | None) -> tuple[Cascade, float, float]:
        self.bench.writer.begin(secrets.token_hex(8))  # A task recalled from another row would seem to take no time.
        started = perf_counter()
        cascade, plan = self.bench.trainer(syllabus).train(syllabus.routing(), self.change, stored)
        return cascade, perf_counter() - started, sum(map(work_of, plan.jobs))

    def _work(self, syllabus: Syllabus) -> float:
        return sum(map(work_of, self.bench.trainer(syllabus).plan(syllabus.routing(), self.change, None).jobs))

    def _label(self, cascade: Cascade, beam: int) -> tuple[_Marks, float]:
        """The marks, and the documents labelled in a second."""
        started, workers, weighting = perf_counter(), self.bench.workers, self.given.vocabulary.weighting
        # Less than `predict` takes, because this process has also trained.
        searcher = Searcher(cascade, self.given.taxonomy, cache_bytes(workers, cascade) // 3)

        def answer(segment: Segment) -> tuple[np.ndarray, Truth]:
            terms, rows, truth = _unspool(segment)
            return searcher.search(weighting.weigh(terms), beam, 1).classes[rows, 0], truth

        marks = self.comparison.marked(workers.map(answer, self.comparison.test, here=True))
        return marks, len(marks.right) / (perf_counter() - started)


def _summed_up(runs: list[Row]) -> Row:
    columns = {name: [run[name] for run in runs] for name, value in runs[0].items() if isinstance(value, int | float)}
    row = {name: float((np.median if "p_value" in name else np.mean)(values)) for name, values in columns.items()}
    return row | {f"best_{name}": max(columns[name]) for name in ("accuracy", "top_down_accuracy")}
