"""`train`, `load`, and the verbs of a `Model`. Options have the names of the command line's flags.

A command that changes a model is imported when it is called, so that labelling does not wait for the learners.
"""

import glob
import logging
import os
import re
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

from streamhier.api.arguments import Keywords, paths_listed
from streamhier.api.keywords import (
    EncoderLike,
    EvaluateKeywords,
    InspectKeywords,
    PathLike,
    PredictKeywords,
    PruneKeywords,
    ReadKeywords,
    ResourceKeywords,
    TrainKeywords,
    UpdateKeywords,
)
from streamhier.commands.evaluate import evaluate
from streamhier.commands.predict import predict
from streamhier.commands.rollback import rollback
from streamhier.errors import OptionError
from streamhier.features.recipe import Recipe
from streamhier.inspection.summary import summary
from streamhier.labelling.run import Labelling, block_rows, cache_bytes
from streamhier.options.checks import has_no_effect, whole
from streamhier.options.labelling import EVALUATED_TOP_K, TAU, USUAL_THRESHOLD, OutputOptions, SearchOptions
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.resources import Resources
from streamhier.options.taxonomy import TaxonomyOptions
from streamhier.options.training import FeatureOptions, LearningOptions, PruningOptions, UpdateOptions, check_method
from streamhier.prediction.explanation import WORDS_SHOWN
from streamhier.prediction.predictor import Predictor
from streamhier.reading.frames import is_columns
from streamhier.reading.source import Source
from streamhier.reading.values import shown
from streamhier.results import (
    Evaluation,
    ExplanationStep,
    Inspection,
    NodeWeights,
    Prediction,
    PruneReport,
    UpdateReport,
    Verification,
)
from streamhier.runtime.workers import Workers
from streamhier.state.encoding import open_snapshot, store_errors
from streamhier.state.snapshot import Snapshot
from streamhier.writing.earlier import check_replaceable, is_corrections, is_export
from streamhier.writing.targets import check_target, places
from streamhier_store.versions import Version

if TYPE_CHECKING:
    from scipy import sparse

    from streamhier.state.session import WriteSession

log = logging.getLogger("streamhier")
_preparing: dict[int, threading.Lock] = {}  # by process
_FILE_ENDING = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|svm|vw|xlsx|ods|parquet|gz|bz2|xz|zst)$", re.IGNORECASE)


def train(
    source: Any,
    model: PathLike,
    *,
    prune: str | None = None,
    validation: Any = None,
    force: bool = False,
    **options: Unpack[TrainKeywords],
) -> "Model":
    """Train a model in the folder `model`, from a path, a glob, a data frame or any iterable of documents.

    source: with a `taxonomy` it may be None, and the model then starts from the classes' titles.
    prune: a pruning method, applied as part of the training.
    validation: documents to measure and calibrate on, in place of held-out ones. They are never learned.
    force: replace a model that is already there.
    """
    from streamhier.commands.train import train as run
    from streamhier.state.session import write_session

    if not isinstance(model, str | os.PathLike):
        raise OptionError(
            f"the second argument is the model's folder, not a {type(model).__name__}; "
            'to train on texts and labels, give zip(texts, labels), "folder/"'
        )
    if prune is not None:
        check_method(option.prune, prune)
    keywords = Keywords("train", options)
    keywords.check_methods(option.prune, [prune] if prune else [])
    training, pruning = keywords.training(), replace(keywords[PruningOptions], method=prune) if prune else None
    with write_session(Path(model), keywords[Resources], create=True, replace=force) as session:
        source, validation = paths_listed(source), paths_listed(validation)
        rules = keywords[UpdateOptions].rules
        session.writer.made_from(places(source, validation, keywords[TaxonomyOptions].taxonomy, rules))
        run(source, validation, rules, training, pruning, session)
    encoder = options.get("encoder")
    return Model(model, encoder=encoder if callable(encoder) else None, **keywords.given(Resources))


def load(model: PathLike, *, encoder: EncoderLike | None = None, **resources: Unpack[ResourceKeywords]) -> "Model":
    """Open a model's folder, or an exported file. Weights are read as they are needed.

    encoder: the model's own, if that is a function, a folder that has moved, or yet to be downloaded.
    resources: `memory`, `workers`, `scheduler` and `quiet`, as defaults for the model's verbs.
    """
    return Model(model, encoder=encoder, **resources)


class Model:
    """One version of a stored model. It keeps that version, whatever other processes do, until one of its own verbs
    changes the model. Threads may share it for labelling. It pickles as its path and version."""

    _found_recipe: Recipe | None

    def __init__(
        self,
        path: PathLike,
        version: int | None = None,
        *,
        encoder: EncoderLike | None = None,
        **resources: Unpack[ResourceKeywords],
    ) -> None:
        self.path, self._encoder = Path(path).absolute(), FeatureOptions(encoder=encoder).encoder
        with store_errors():
            self._resources = Keywords("load", resources).given(Resources)
            self._open(version)

    @property
    def version(self) -> int:
        return self._snapshot.number

    def predict(self, source: Any, **options: Unpack[PredictKeywords]) -> list[Prediction]:
        """One record for each text or document, in order.

        A lone str is a path if it has a data file's ending, and otherwise a text; in a list, it is always a text.
        With `output`, the records go to that file, and none are returned.
        """
        return list(self.stream(source, **options))

    def stream(self, source: Any, **options: Unpack[PredictKeywords]) -> Iterator[Prediction]:
        """As `predict`, but a record at a time, in bounded memory."""
        with closing(self.stream_batches(source, **options)) as batches:
            for records in batches:
                yield from records

    def stream_batches(
        self, source: Any, **options: Unpack[PredictKeywords]
    ) -> Generator[list[Prediction], None, None]:
        """As `stream`, but in lists: each holds the records that were ready together."""
        with store_errors():
            keywords = self._keywords("predict", options)
            search, outputs = keywords[SearchOptions], keywords[OutputOptions]
            with self._labelling(_as_source(source), keywords, search, keep_all=outputs.keep_all) as labelling:
                yield from cast(Iterator[list[Prediction]], predict(labelling, outputs))

    def explain(
        self, text: str, *, words: int | None = WORDS_SHOWN, beam: int = SearchOptions.beam
    ) -> list[ExplanationStep]:
        """For each step of a text's path, the `words` (None for all) that most decided it against the runner-up."""
        with store_errors():
            keywords, options = self._keywords("predict", {}), SearchOptions(beam=beam, explain=True)
            with self._labelling([text], keywords, options) as labelling:
                ((record,),) = predict(replace(labelling, words_shown=words), OutputOptions())
                return list(record["explanation"])

    def evaluate(self, source: Any, **options: Unpack[EvaluateKeywords]) -> Evaluation:
        """Accuracy and the other figures on labelled documents, as fractions."""
        with store_errors(), self._measuring("evaluate", source, options) as labelling:
            return evaluate(self._snapshot, labelling)

    def report(
        self, source: Any, output: PathLike, *, force: bool = False, **options: Unpack[EvaluateKeywords]
    ) -> Evaluation:
        """Write one HTML page on how the model does on labelled documents. Returns the figures of `evaluate`."""
        from streamhier.commands.report import report

        with store_errors(), self._measuring("report", source, options) as labelling:
            return report(self._snapshot, labelling, Path(output), force)

    def update(self, source: Any = None, **options: Unpack[UpdateKeywords]) -> UpdateReport:
        """Learn more documents, `remove` some, move to a new `taxonomy`, or `refit`. Returns what was done."""
        from streamhier.commands.update import learning_options, update
        from streamhier.pipeline.revising import Update

        with store_errors():
            keywords = self._keywords("update", options)
            change = keywords[UpdateOptions]
            if change.review is not None:
                check_replaceable(option.review, Path(change.review), is_corrections, change.force)
            elif keywords.asks_for("keep"):
                raise has_no_effect("keep", option.review)
            if change.id_prefix and source is change.remove is change.review is None:
                raise has_no_effect("id_prefix", "documents", option.remove)
            with self._changing(keywords[Resources]) as session:
                source = paths_listed(source)
                session.writer.made_from(places(source, keywords[TaxonomyOptions].taxonomy, change.rules))
                before = open_snapshot(self.path)
                asked = Update(
                    data=source,
                    options=change,
                    reading=keywords[ReadOptions],
                    structure=keywords[TaxonomyOptions],
                    learning=learning_options(before.spec.options, keywords.given(LearningOptions)),
                    encoder=self._encoder,
                )
                keywords.check_learner(asked.learning.learner)
                report = update(before, asked, session)
                if change.erase and not change.dry_run:
                    session.writer.erase()
                if report["removed"]:
                    report["removed_in_rollback"] = not change.erase
        return report

    def prune(
        self,
        method: str = PruningOptions.method,
        *,
        dry_run: bool = False,
        output: PathLike | None = None,
        force: bool = False,
        **options: Unpack[PruneKeywords],
    ) -> PruneReport:
        """Adapt the routing tree, and report what went and why. `output` gets the adapted tree, a path a line."""
        from streamhier.commands.prune import prune

        with store_errors():
            keywords = self._keywords("prune", {**options, "method": method})
            keywords.check_methods(option.method, [method])
            if keywords.asks_for("seed") and method != "random":
                raise has_no_effect("seed", option.method("random"))
            if force and output is None:
                raise has_no_effect("force", option.output)
            beam, seed = keywords[SearchOptions].beam, options.get("seed")
            target = None if output is None else Path(output)
            if target is not None:
                check_target(option.output, target, (), self.path)
            with self._changing(keywords[Resources]) as session:
                before, pruning = open_snapshot(self.path), keywords[PruningOptions]
                report = prune(
                    before, pruning, session, beam=beam, seed=seed, dry_run=dry_run, output=target, force=force
                )
        return report

    def inspect(
        self,
        *,
        depth: int | None = 0,
        diagnostics: bool = False,
        validation: Any = None,
        tau: float | None = None,
        **options: Unpack[InspectKeywords],
    ) -> Inspection:
        """What the model is, and its `tree` down to `depth` (None for all of it).

        diagnostics: add those of the papers; with `validation` documents, each node's confusion too.
        """
        with store_errors():
            snapshot, keywords = self._snapshot, self._keywords("inspect", options)
            if validation is None:
                for name in filter(keywords.asks_for, keywords.given(ReadOptions)):
                    raise has_no_effect(name, option.validation)
                if tau is not None and not (diagnostics and snapshot.spec.corpus.validation):
                    raise has_no_effect("tau", option.validation)
            if depth is not None:
                whole(option.depth, depth, 0)
            info = summary(snapshot, depth)
            if diagnostics or validation is not None:
                from streamhier.inspection.diagnostics import diagnose  # SciPy takes long to import.

                if validation is not None:
                    snapshot = replace(snapshot, spec=replace(snapshot.spec, recipe=self._recipe()))
                info["diagnostics"] = diagnose(
                    snapshot, validation, TAU if tau is None else tau, keywords[ReadOptions], keywords[Resources]
                )
        return info

    def weights(self, path: Sequence[str] = ()) -> NodeWeights:
        """The classifiers that tell one node's children apart, by default the root's. `weights` has a row for each."""
        from streamhier.inspection.weights import node_weights

        with store_errors():
            return node_weights(self._snapshot, [path] if isinstance(path, str) else path)

    def vectors(self, source: Any, **options: Unpack[ReadKeywords]) -> "sparse.csr_array":
        """Documents as the classifiers see them, a row each. The whole matrix is held in memory."""
        from streamhier.inspection.weights import document_vectors

        with store_errors():
            reading = Keywords("vectors", options)[ReadOptions].following(self._snapshot.inputs.columns)
            documents = Source(_as_source(source), reading, labelled=False, block_bytes=self._recipe().block_bytes)
            return document_vectors(self._recipe(), self._snapshot.spec.vocabulary.weighting, documents, reading)

    def verify(self) -> Verification:
        """Check every byte of this version and the one kept for rollback. Raises ModelError if any is wrong."""
        from streamhier.commands.verify import verify

        with store_errors():
            return verify(self._snapshot)

    def rollback(self, *, undo: bool = False) -> int:
        """Return to the version before the last change, or `undo` that. Returns the version's number."""
        with store_errors():
            number, change = rollback(self.path, undo=undo)
            log.info("%s", change)
            self._open()
        return number

    def export(self, output: PathLike, *, force: bool = False, **resources: Unpack[ResourceKeywords]) -> None:
        """Write one file for prediction only, with no documents or ids. `force` replaces a file of other data."""
        from streamhier.commands.export import export

        with store_errors():
            check_replaceable(option.output, Path(output), is_export, force)
            export(self._snapshot, self.path, Path(output), self._keywords("export", resources)[Resources])

    def __reduce__(self) -> tuple[Any, ...]:
        version = cast(Version, self._snapshot.version)
        return _unpickled, (str(version.path), version.number, version.identity, self._encoder)

    def __repr__(self) -> str:
        return f"<streamhier.Model {self.path}, version {self.version}>"

    def _repr_html_(self) -> str:
        from streamhier.report.notebook import summary_html

        return summary_html(self.inspect(depth=1))

    def _keywords(self, verb: str, options: Mapping[str, Any]) -> Keywords:
        if isinstance(options.get("threshold"), str) and options["threshold"] == "auto":
            calibration = self._snapshot.calibration
            if calibration.threshold is None:
                log.warning(
                    "This model has no fitted threshold, so it is %g; `update` with checked rows fits one",
                    USUAL_THRESHOLD,
                )
            options = {**options, "threshold": calibration.set_threshold}
        return Keywords(verb, {**self._resources, **options})

    def _recipe(self) -> Recipe:
        """With its encoder, which is looked for only by the verbs that read texts."""
        self._found_recipe = self._found_recipe or self._snapshot.spec.recipe.with_encoder(self._encoder)
        return self._found_recipe

    def _open(self, version: int | None = None, identity: str | None = None) -> None:
        self._snapshot: Snapshot = open_snapshot(self.path, version, identity)
        self._found_recipe = None
        self._ready: _Ready | None = None

    @contextmanager
    def _changing(self, resources: Resources) -> Iterator["WriteSession"]:
        from streamhier.state.session import write_session

        self._ready = None  # Its cache would count against the budget.
        with write_session(self.path, resources) as session:
            yield session
            self._open()  # before the writer cleans up, so that this no longer pins an old version

    @contextmanager
    def _measuring(self, verb: str, source: Any, options: Mapping[str, Any]) -> Iterator[Labelling]:
        usual: dict[str, Any] = {"top_k": EVALUATED_TOP_K}
        if self._snapshot.spec.several_labels and options.get("precision") is None:
            usual["threshold"] = self._snapshot.calibration.set_threshold
        keywords = self._keywords(
            verb, {**options, **{name: usual[name] for name in usual if options.get(name) is None}}
        )
        with self._labelling(source, keywords, keywords[SearchOptions], labelled=True) as labelling:
            yield labelling

    @contextmanager
    def _labelling(
        self, data: Any, keywords: Keywords, options: SearchOptions, *, labelled: bool = False, keep_all: bool = False
    ) -> Iterator[Labelling]:
        snapshot = self._snapshot  # This keeps its files to the end of the run, even if the model moves on.
        reading = replace(keywords[ReadOptions].following(snapshot.inputs.columns), keep_all=keep_all)
        recipe = self._recipe()
        sizes = {"block_bytes": recipe.block_bytes, "block_rows": block_rows(options, snapshot)}
        source = Source(data, reading.with_within(options.within), labelled=labelled, **sizes)
        with Workers(keywords[Resources]) as workers:
            if recipe.encoder:
                workers.reserve(recipe.encoder.memory, "the encoder")
            # A forked process makes its own predictor: a thread of its parent may have held the cache's lock.
            budget = workers.resources.bytes, workers.threads, snapshot.number, os.getpid()
            with _preparing.setdefault(os.getpid(), threading.Lock()):
                if (ready := self._ready) is None or ready.budget != budget:
                    predictor = snapshot.predictor(cache_bytes(workers, snapshot.tree_model), recipe)
                    ready = self._ready = _Ready(budget, predictor, threading.Semaphore(workers.threads))
            path = cast(Version, snapshot.version).path
            labelling = Labelling(ready.predictor, path, source, reading, options, workers, ready.turns)
            labelling.check_precision()
            yield labelling


class _Ready(NamedTuple):
    """What the concurrent calls of a model share, so that they keep to one budget."""

    budget: object
    predictor: Predictor
    turns: threading.Semaphore


def _unpickled(path: str, version: int, identity: str, encoder: Any) -> Model:
    model = Model.__new__(Model)
    model.path, model._resources, model._encoder = Path(path), {}, encoder
    with store_errors():
        model._open(version, identity)
    return model


def _as_source(source: Any) -> Any:
    if isinstance(source, dict):
        return source if is_columns(source) else [source]
    if getattr(source, "ndim", None) == 1 and str(source.dtype).startswith("float") and not hasattr(source, "index"):
        return [source]  # one embedding
    if not isinstance(source, str) or source == "-":
        return source
    if _FILE_ENDING.search(source):
        return source if " " not in source or glob.glob(source) or os.path.exists(source) else [source]
    if ("/" in source or os.sep in source) and os.path.exists(source):
        raise OptionError(
            f"{shown(source)} is both a text and the name of a file or folder; to read that, give a pathlib.Path, and "
            "to label the text, put it in a list"
        )
    return [source]
