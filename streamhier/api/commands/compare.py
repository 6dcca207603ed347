"""`compare`: the papers' tables. Each learner with each method is trained on one set and measured on another."""

import logging
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple, cast

import numpy as np

from streamhier.classifier.learning.staleness import Change
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.options.training import LearningOptions, PruningOptions, TrainingOptions
from streamhier.core.results.surveys import ComparisonRow
from streamhier.core.wording import counted
from streamhier.corpus.features.terms import Terms
from streamhier.corpus.features.weighting import RAW, TFIDF, Weighted
from streamhier.corpus.records import KEY, RECORDS, RecordFilter
from streamhier.evaluation import baselines
from streamhier.evaluation.baselines import BASELINES, Baselines, LabelledVectors
from streamhier.evaluation.inspection.diagnostics import measured_bound, read_labelled
from streamhier.evaluation.significance import macro_t_test, sign_test
from streamhier.evaluation.tally import ClassCounts
from streamhier.model.labelling.run import cache_bytes
from streamhier.model.scores.matching import Truth, match_answers
from streamhier.model.session import WriteSession, write_session
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape
from streamhier.training.fitting import with_fitted_stage
from streamhier.training.pruning.adaptation import NEED_TRIALS, Adaptation, check_method, decide
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.request import Request
from streamhier.training.revising.revising import first_revision
from streamhier.training.selection.features import choose_features
from streamhier.training.selection.folds import usual_folds
from streamhier.training.selection.settings import survey_again
from streamhier.training.selection.trials import Trial, discard, learn_trials
from streamhier.training.selection.tuning import choose_settings
from streamhier_store.scratch import Scratch
from streamhier_store.segment import Segment

log = logging.getLogger("streamhier")
USUAL_METHODS = ("flat", "levels:1", "random", "bound", "margin", "meta", *BASELINES)
RANDOM_SEEDS = 5
_VOWPAL = "vowpalwabbit"
_SCORES = ("accuracy", "macro_f1", "p_value", "macro_p_value")
_BLANK = dict.fromkeys(ComparisonRow.__annotations__)
_SPOOLED = {"offsets": np.int64, "terms": np.uint32, "values": np.float32, "rows": np.int64}
_SPOOLED |= {f"true_{name}": np.int64 for name in Truth._fields}

Row = dict[str, Any]


def compare(
    train: Any,
    test: Any,
    options: TrainingOptions,
    resources: Resources,
    *,
    learners: list[str],
    methods: list[str],
    pruning: PruningOptions,
    beam: int,
    baseline_trials: int,
) -> list[ComparisonRow]:
    """The input is read for the learner of `options`, which must be one of `learners`."""
    learning = [_learning(options.learning, name) for name in learners]
    prunings = [replace(pruning, method=name) for name in methods if name not in ("none", *BASELINES)]
    with Scratch() as folder, write_session(folder, resources, create=True) as session:
        revision, rows = first_revision(Request.to_train(train, options), session), []
        spec = regroup(replace(revision.spec, shape=Shape(fixed=True)), session)
        spec, reading = choose_features(spec, session), options.reading.following(revision.inputs.columns)
        comparison = _Comparison(spec, _spool(test, spec, reading, session), session, beam)
        for settings in learning:
            rows += comparison.rows_of(settings, prunings)
        rows += comparison.baseline_rows([name for name in methods if name in BASELINES], baseline_trials)
    return cast(list[ComparisonRow], rows)  # Each is _BLANK, filled in.


def _learning(options: LearningOptions, learner: str) -> LearningOptions:
    """A solver is meant for the learner that has a choice of them."""
    return options if learner == options.learner else replace(options, learner=learner, solver=None)


def _spool(test: Any, spec: TrainingSpec, reading: ReadOptions, session: WriteSession) -> list[Segment]:
    """The test documents are read and tokenised once, whatever the number of rows."""
    return [
        session.writer.outbox.write(
            "test",
            {name: np.asarray(a, _SPOOLED[name]) for name, a in zip(_SPOOLED, (*terms, rows, *truth), strict=True)},
        )
        for terms, rows, truth in read_labelled(test, spec, reading, session.workers)
    ]


def _unspool(segment: Segment) -> tuple[Terms, np.ndarray, Truth]:
    arrays = [segment.read(name, dtype) for name, dtype in _SPOOLED.items()]
    return Terms(*arrays[:3]), arrays[3], Truth(*arrays[4:])


class _Matches(NamedTuple):
    right: np.ndarray  # bool, by test document
    classes: ClassCounts

    def scores(self, given: "_Matches") -> Row:
        size = max(self.classes.counts.shape[1], given.classes.counts.shape[1])
        f1 = [np.pad(matches.classes.f1, (0, size - len(matches.classes.f1))) for matches in (self, given)]
        figures = self.right.mean(), self.classes.macro_f1, sign_test(self.right, given.right), macro_t_test(*f1)
        return dict(zip(_SCORES, map(float, figures), strict=True))


@dataclass
class _Comparison:
    spec: TrainingSpec
    test: list[Segment]
    session: WriteSession
    beam: int
    first: "_Learner | None" = None  # the baselines are tested against its given tree

    def rows_of(self, options: LearningOptions, prunings: list[PruningOptions]) -> list[Row]:
        spec = self.spec
        try:
            spec = spec if options == spec.options else survey_again(spec, options, self.session)
        except OptionError as error:
            return [_BLANK | {"learner": options.learner, "method": "none", "note": str(error)}]
        # Every row has the C that suits the given tree, and no centroids. With C given, auto leaves it alone.
        spec = choose_settings(spec, self.session).with_settings(centroid_length=0.0)
        learner = _Learner(replace(spec, options=replace(options, C=spec.settings.C)), self)
        self.first = self.first or learner
        rows = [learner.row(pruning) for pruning in (PruningOptions("none"), *prunings)]
        flat = next((row["training_error"] for row in rows if row["method"] == "flat"), None)
        return [
            row | {"error_ratio": row["training_error"] / flat} if flat and row["training_error"] is not None else row
            for row in rows
        ]

    def matched(self, parts: Iterable[tuple[np.ndarray, Truth]]) -> _Matches:
        right, classes = [], ClassCounts()
        for answers, truth in parts:
            right.append(match_answers(self.spec.taxonomy, answers[:, None], truth).right[:, 0])
            classes.add(answers[right[-1]], answers, truth.classes)
        return _Matches(np.concatenate(right), classes)

    def baseline_rows(self, names: list[str], trials: int) -> list[Row]:
        rows: list[Row] = [_BLANK | {"learner": _VOWPAL, "method": name} for name in names]
        if not names or self.first is None:
            return []
        classes, workers = np.unique(self.spec.routing().classes), self.session.workers
        parts = self._examples(classes, testing=False), self._examples(classes, testing=True)
        try:
            folder, seed = self.session.writer.outbox.scratch(), self.spec.settings.seed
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

        matches = self.matched(parts())
        speed = {"documents_a_second": len(result.predicted) / max(result.labelling_seconds, 1e-6)}
        row = {f"top_down_{name}": value for name, value in (matches.scores(given.matches[1]) | speed).items()}
        costs = {"training_seconds": result.training_seconds, "model_bytes": result.model_bytes}
        return row | matches.scores(given.matches[self.beam]) | speed | costs | {"note": result.settings}

    def _examples(self, classes: np.ndarray, *, testing: bool) -> Iterator[LabelledVectors]:
        """The vectors that svm gets."""
        weighting, corpus = self.spec.vocabulary.weighting, self.spec.corpus
        weighting = replace(weighting, mode=TFIDF) if weighting.mode == RAW else weighting

        def examples(vectors: Weighted, labels: np.ndarray, held_out: np.ndarray) -> LabelledVectors:
            return LabelledVectors(vectors.offsets, vectors.features.view(np.int32), vectors.values, labels, held_out)

        if testing:
            for terms, _, _ in map(_unspool, self.test):
                count = len(terms.offsets) - 1
                yield examples(weighting.weigh(terms), np.full(count, -1, np.int32), np.zeros(count, bool))
            return
        held_keys = max((high for _, high in corpus.fold_ranges()[:2]), default=0)
        for shard_set in corpus.shard_set.one_by_one():
            records = shard_set.read()
            labels = classes.searchsorted(records.classes).astype(np.int32)
            yield examples(records.weighed(weighting), labels, records.field(KEY) < held_keys)


class _Learner:
    """One learner's rows. They share the nodes of the given tree."""

    def __init__(self, given: TrainingSpec, comparison: _Comparison) -> None:
        self.given, self.comparison, self.session = given, comparison, comparison.session
        self.change = Change(given.corpus.census, RecordFilter())
        self._warm_up()
        self.tree_model, self.seconds, self.work = self._train(given, None)
        self.stage = self._second_stage(given)
        self.matches = {beam: self._label(self.tree_model, self.stage, beam)[0] for beam in {1, comparison.beam}}

    def row(self, options: PruningOptions) -> Row:
        settings = self.given.settings
        row = _BLANK | {"learner": settings.learner, "method": options.method, "beam": self.comparison.beam}
        try:
            check_method(options, settings.learner)
        except OptionError:
            return row | {"note": "it ranks nodes by fitted weights, which bayes lacks"}
        log.info("Comparing %s with %s", settings.learner, option.method(options.method))
        row["C"] = None if settings.learner == "bayes" else settings.C
        if options.name != "random":
            return row | self._run(options, settings.seed)
        runs = [self._run(options, settings.seed + offset) for offset in range(RANDOM_SEEDS)]
        return row | _summed_up(runs) | {"note": f"the mean of {RANDOM_SEEDS} seeds, with their median p-values"}

    def _run(self, options: PruningOptions, seed: int) -> Row:
        started = perf_counter()
        spec, note = self._choose(options, seed)
        spec, choosing = regroup(spec, self.session), perf_counter() - started
        stage = self.stage if options.name == "none" else self._second_stage(spec)
        stored = self.tree_model if spec.settings == self.given.settings else None
        tree_model, seconds, work = self._train(spec, stored)
        # Shared nodes are not learned again, so they are charged their share of the given tree's time.
        shared = self._work(spec) - work
        row: Row = {
            "choosing_seconds": choosing,
            "training_seconds": seconds + self.seconds * shared / (self.work or 1),
        }
        for prefix, beam in (("", self.comparison.beam), ("top_down_", 1)):
            matches, speed = self._label(tree_model, stage, beam)
            row |= {prefix + name: value for name, value in matches.scores(self.matches[beam]).items()}
            row[f"{prefix}documents_a_second"] = speed
        gone = int(self.tree_model.routing.prunable.sum()) - int(tree_model.routing.prunable.sum())
        row |= {"nodes_pruned": gone, "model_bytes": tree_model.size, "note": note}
        row |= measured_bound(spec, tree_model, self.session.workers)
        self.session.writer.discard(tree_model.segments[len(stored.segments) if stored else 0 :])
        return row

    def _choose(self, options: PruningOptions, seed: int) -> tuple[TrainingSpec, str | None]:
        """As `prune` does, but without the held-out measurements that only its report needs."""
        if options.name in NEED_TRIALS:
            trial, report = Adaptation(
                self.given, self.tree_model, options, self.session, self.comparison.beam
            ).choose()
            return trial.spec, f"chose {report['chosen']}" if options.name == "auto" else None
        spec, cut = decide(self.given, self.tree_model, options, seed, self.session)
        return spec, f"{option.max_width} spared {counted(cut.capped, 'node')}" if cut.capped else None

    def _warm_up(self) -> None:
        """Two small classes, so that loading the kernels is not charged to the given tree."""
        census, classes = self.change.census, np.unique(self.given.routing().classes)
        census = census * np.isin(np.arange(len(census)), classes[np.argsort(census[classes, RECORDS])[:2]])[:, None]
        self.session.trainer(self.given).train(
            self.given.routing(census[:, RECORDS] > 0), Change(census, RecordFilter())
        )

    def _train(self, spec: TrainingSpec, stored: TreeModel | None) -> tuple[TreeModel, float, float]:
        self.session.writer.begin(secrets.token_hex(8))  # A task recalled from another row would seem to take no time.
        started = perf_counter()
        tree_model, plan = self.session.trainer(spec).train(spec.routing(), self.change, stored)
        return tree_model, perf_counter() - started, plan.work

    def _work(self, spec: TrainingSpec) -> float:
        return self.session.trainer(spec).plan(spec.routing(), self.change, None).work

    def _second_stage(self, spec: TrainingSpec) -> SecondStage:
        """Fitted as `train` would fit it, on held-out documents."""
        self.session.writer.begin(secrets.token_hex(8))
        folds = usual_folds(spec, self.session.workers) if spec.settings.second_stage else []
        trial = with_fitted_stage(learn_trials([Trial(spec, folds)], self.session, "Training")[0], self.session.workers)
        discard([trial], [], self.session)
        return trial.second_stage

    def _label(self, tree_model: TreeModel, stage: SecondStage, beam: int) -> tuple[_Matches, float]:
        """The matches, and the documents labelled in a second."""
        started, workers, weighting = perf_counter(), self.session.workers, self.given.vocabulary.weighting
        # Less than `predict` takes, because this process has also trained.
        searcher = Searcher(tree_model, self.given.taxonomy, cache_bytes(workers, tree_model) // 3)
        ranker = Ranker(searcher, stage)

        def answer(segment: Segment) -> tuple[np.ndarray, Truth]:
            terms, rows, truth = _unspool(segment)
            return ranker.candidates(weighting.weigh(terms), beam, 1).classes[rows, 0], truth

        matches = self.comparison.matched(workers.map(answer, self.comparison.test, here=True))
        return matches, len(matches.right) / (perf_counter() - started)


def _summed_up(runs: list[Row]) -> Row:
    columns = {name: [run[name] for run in runs] for name, value in runs[0].items() if isinstance(value, int | float)}
    row = {name: float((np.median if "p_value" in name else np.mean)(values)) for name, values in columns.items()}
    return row | {f"best_{name}": max(columns[name]) for name in ("accuracy", "top_down_accuracy")}
