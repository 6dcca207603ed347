"""`train`, `load`, and the verbs of a `Model`. Options have the names of the command line's flags.

Each command but `predict` is imported when it is called, so that labelling does not wait for the others.
"""

import glob
import logging
import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from streamhier.api.arguments import Keywords, paths_listed, twice_readable
from streamhier.api.commands.predict import predict, predict_frame
from streamhier.api.keywords import (
    AdviseKeywords,
    EncoderLike,
    EvaluateKeywords,
    InspectKeywords,
    PathLike,
    PredictKeywords,
    PruneKeywords,
    ReadKeywords,
    ReportKeywords,
    ResourceKeywords,
    TrainKeywords,
    UpdateKeywords,
)
from streamhier.api.runner import Runner
from streamhier.core.errors import OptionError
from streamhier.core.options.checks import has_no_effect, whole
from streamhier.core.options.labelling import PREVIOUS, TAU, EvaluationOptions, OutputOptions, SearchOptions
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import (
    FeatureOptions,
    LearningOptions,
    PruningOptions,
    UpdateOptions,
    check_method,
)
from streamhier.core.options.verbs import TAKEN
from streamhier.core.results.advice import Advice
from streamhier.core.results.evaluation import Evaluation
from streamhier.core.results.inspection import Inspection, NodeWeights, Verification
from streamhier.core.results.labelling import ExplanationStep, Prediction
from streamhier.core.results.training import PruneReport, UpdateReport
from streamhier.model.encoding import open_snapshot, read_snapshot, store_errors
from streamhier.model.labelling.explanation import WORDS_SHOWN
from streamhier.model.labelling.run import Labelling
from streamhier.model.snapshot import Snapshot
from streamhier.model.writing.earlier import check_replaceable, is_corrections
from streamhier.model.writing.targets import check_target, places
from streamhier.reading.formats.frames import is_columns
from streamhier.reading.source import Source
from streamhier.reading.values import shown
from streamhier_store.versions import Version, open_previous

if TYPE_CHECKING:
    from scipy import sparse

    from streamhier.evaluation.comparison import ComparedModel
    from streamhier.model.session import WriteSession

log = logging.getLogger("streamhier")
Frame = TypeVar("Frame")
_FILE_ENDING = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|txt|svm|vw|xlsx|ods|parquet|pdf|docx|odt|pptx|html?|eml|gz|bz2|xz|zst)$", re.IGNORECASE
)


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
    from streamhier.api.commands.train import train as run
    from streamhier.model.session import write_session
    from streamhier.training.request import Request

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
        request = Request.to_train(
            source, training, validation=validation, options=keywords[UpdateOptions], pruning=pruning
        )
        session.writer.made_from(places(*request.inputs))
        run(request, session)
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

    @property
    def id(self) -> str:
        """The same for two models, or a folder and its export, only if they have learned the same."""
        return self._snapshot.identity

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
            outputs = keywords[OutputOptions]
            with self._runner.labelling(_as_source(source), keywords, outputs=outputs) as labelling:
                yield from cast(Iterator[list[Prediction]], predict(labelling, outputs))

    def predict_frame(self, frame: Frame, **options: Unpack[PredictKeywords]) -> Frame:
        """A pandas, polars or Arrow table, labelled into one of the same kind, with the columns of a CSV output."""
        with store_errors():
            keywords = self._keywords("predict", options)
            outputs = keywords[OutputOptions]
            with self._runner.labelling(frame, keywords, outputs=outputs) as labelling:
                return cast(Frame, predict_frame(frame, labelling, outputs))

    def explain(
        self, text: str, *, words: int | None = WORDS_SHOWN, beam: int = SearchOptions.beam
    ) -> list[ExplanationStep]:
        """For each step of a text's path, the `words` (None for all) that most decided it against the runner-up."""
        with store_errors():
            keywords = self._keywords("predict", {"beam": beam, "explain": True})
            with self._runner.labelling([text], keywords) as labelling:
                ((record,),) = predict(replace(labelling, words_shown=words), OutputOptions())
                return list(record["explanation"])

    def evaluate(self, source: Any, **options: Unpack[EvaluateKeywords]) -> Evaluation:
        """Accuracy and the other figures on labelled documents, as fractions."""
        from streamhier.api.commands.evaluate import evaluate
        from streamhier.evaluation.requirements import insist

        with store_errors(), self._measuring("evaluate", source, options) as (labelling, compared, asked):
            figures = evaluate(self._snapshot, labelling, compared, asked)
        insist(figures, figures)
        return figures

    def report(
        self, source: Any, output: PathLike, *, force: bool = False, **options: Unpack[ReportKeywords]
    ) -> Evaluation:
        """Write one HTML page on how the model does on labelled documents. Returns the figures of `evaluate`."""
        from streamhier.api.commands.report import report

        with store_errors(), self._measuring("report", source, options) as (labelling, compared, asked):
            return report(self._snapshot, labelling, compared, asked, Path(output), force)

    def update(self, source: Any = None, **options: Unpack[UpdateKeywords]) -> UpdateReport:
        """Learn more documents, `remove` some, move to a new `taxonomy`, or `refit`. Returns what was done."""
        from streamhier.api.commands.update import learning_options, update
        from streamhier.training.request import Request

        with store_errors():
            keywords = self._keywords("update", options)
            change = keywords[UpdateOptions]
            if change.review is not None:
                check_replaceable(option.review, Path(change.review), is_corrections, change.force)
            elif keywords.asks_for("keep"):
                raise has_no_effect("keep", option.review)
            with_ids = source, change.remove, change.review, change.weak, change.unlabelled
            if change.id_prefix and all(one is None for one in with_ids):
                raise has_no_effect("id_prefix", "documents", option.remove)
            with self._changing(keywords[Resources]) as session:
                source = paths_listed(source)
                before = open_snapshot(self.path)
                asked = Request(
                    data=source,
                    options=change,
                    reading=keywords[ReadOptions],
                    structure=keywords[TaxonomyOptions],
                    learning=learning_options(before.spec.options, keywords.given(LearningOptions)),
                    encoder=self._encoder,
                )
                session.writer.made_from(places(*asked.inputs))
                keywords.check_learner(asked.learning.learner)
                gate = None if change.validation is None else partial(self._validated, before, keywords)
                report = update(before, asked, session, gate)
                if change.erase and not change.dry_run:
                    del before, gate  # Windows deletes no file that is open.
                    self._open()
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
        """Adapt the routing tree, and report what went and why. `output` gets the adapted tree."""
        from streamhier.api.commands.prune import prune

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

    def advise(self, source: Any = None, **options: Unpack[AdviseKeywords]) -> Advice:
        """The changes to the taxonomy that are most worth making. In a `source` of new rows, new classes are sought."""
        from streamhier.api.commands.advise import advise

        with store_errors():
            return advise(self._runner, self.path, _as_source(source), self._keywords("advise", options))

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
        from streamhier.evaluation.inspection.summary import summary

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
                from streamhier.evaluation.inspection.diagnostics import diagnose  # SciPy takes long to import.

                if validation is not None:
                    snapshot = replace(snapshot, spec=replace(snapshot.spec, recipe=self._runner.recipe()))
                info["diagnostics"] = diagnose(
                    snapshot, validation, TAU if tau is None else tau, keywords[ReadOptions], keywords[Resources]
                )
        return info

    def weights(self, path: Sequence[str] = ()) -> NodeWeights:
        """The classifiers that tell one node's children apart, by default the root's. `weights` has a row for each."""
        from streamhier.evaluation.inspection.weights import node_weights

        with store_errors():
            return node_weights(self._snapshot, [path] if isinstance(path, str) else path)

    def vectors(self, source: Any, **options: Unpack[ReadKeywords]) -> "sparse.csr_array":
        """Documents as the classifiers see them, a row each. The whole matrix is held in memory."""
        from streamhier.evaluation.inspection.weights import document_vectors

        with store_errors():
            reading = Keywords("vectors", options)[ReadOptions].following(self._snapshot.inputs.columns)
            documents = Source(
                _as_source(source), reading, labelled=False, block_bytes=self._runner.recipe().block_bytes
            )
            return document_vectors(self._runner.recipe(), self._snapshot.spec.vocabulary.weighting, documents, reading)

    def verify(self, **resources: Unpack[ResourceKeywords]) -> Verification:
        """Check every byte of this version and the one kept for rollback. Raises ModelError if any is wrong."""
        from streamhier.api.commands.verify import verify

        with store_errors():
            return verify(self._snapshot, self._keywords("verify", resources)[Resources])

    def rollback(self, *, undo: bool = False) -> int:
        """Return to the version before the last change, or `undo` that. Returns the version's number."""
        from streamhier.api.commands.rollback import rollback

        with store_errors():
            number, change = rollback(self.path, undo=undo)
            log.info("%s", change)
            self._open()
        return number

    def export(
        self, output: PathLike, *, keep_rare: bool = False, force: bool = False, **resources: Unpack[ResourceKeywords]
    ) -> None:
        """Write one file for prediction only, with no documents or ids. A .csv, .tsv, .xlsx or .ttl gets the taxonomy.

        keep_rare: keep the features that only one document has, which show what it said.
        force: replace a file of other data.
        """
        from streamhier.api.commands.export import export

        with store_errors():
            export(
                self._snapshot,
                self.path,
                Path(output),
                self._keywords("export", resources)[Resources],
                keep_rare=keep_rare,
                force=force,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        version = cast(Version, self._snapshot.version)
        return _unpickled, (str(version.path), version.number, version.identity, self._encoder)

    def __repr__(self) -> str:
        return f"<streamhier.Model {self.path}, version {self.version}>"

    def _repr_html_(self) -> str:
        from streamhier.evaluation.report.notebook import summary_html

        return summary_html(self.inspect(depth=1))

    @property
    def _snapshot(self) -> Snapshot:
        return self._runner.snapshot

    def _keywords(self, verb: str, options: Mapping[str, Any]) -> Keywords:
        return self._runner.keywords(verb, options)

    def _open(self, version: int | None = None, identity: str | None = None) -> None:
        self._runner = self._runner_of(open_snapshot(self.path, version, identity))

    def _runner_of(self, snapshot: Snapshot) -> Runner:
        path = snapshot.version.path if snapshot.version else self.path
        return Runner(snapshot, path, self._encoder, self._resources)

    @contextmanager
    def _changing(self, resources: Resources) -> Iterator["WriteSession"]:
        from streamhier.model.session import write_session

        self._runner.ready = None  # Its cache would count against the budget.
        with write_session(self.path, resources) as session:
            yield session
            self._open()  # before the writer cleans up, so that this no longer pins an old version

    @contextmanager
    def _measuring(
        self, verb: str, source: Any, options: Mapping[str, Any]
    ) -> Iterator[tuple[Labelling, "ComparedModel | None", EvaluationOptions]]:
        runner = self._runner
        keywords, compared = runner.measuring_keywords(verb, options), None
        asked = keywords[EvaluationOptions]
        asked.check_needs(keywords[SearchOptions])
        if asked.against is not None:
            source, runner.ready = twice_readable(source), None
            compared = self._compared_with(asked.against).for_comparison(source, verb, options)
        with runner.labelling(source, keywords, labelled=True) as labelling:
            yield labelling, compared, asked

    def _compared_with(self, against: Any) -> Runner:
        if isinstance(against, Model):
            return against._runner
        if against != PREVIOUS:
            snapshot = open_snapshot(Path(against))
        elif self.path.is_dir() and (version := open_previous(self.path)) and version.number != self.version:
            snapshot = read_snapshot(version)
        else:
            raise OptionError(f"{option.against(against)}: {self.path} keeps no earlier version; name another model")
        is_same = snapshot.spec.recipe.encoder_info == self._snapshot.spec.recipe.encoder_info
        return Runner(
            snapshot, cast(Version, snapshot.version).path, self._encoder if is_same else None, self._resources
        )

    def _validated(self, before: Snapshot, keywords: Keywords, after: Snapshot) -> Evaluation:
        """The figures of an update that is yet to be committed. Only this machine can read its files."""
        from streamhier.api.commands.evaluate import evaluate

        change, reading = keywords[UpdateOptions], keywords.given(ReadOptions)
        options = {name: reading[name] for name in reading.keys() & TAKEN["evaluate"].keys()}
        options |= keywords.given(Resources) | {"scheduler": None, "against": PREVIOUS, "require": change.require}
        source, runner = twice_readable(change.validation), self._runner_of(after)
        compared, measuring = (
            self._runner_of(before).for_comparison(source, "evaluate", options),
            runner.measuring_keywords("evaluate", options),
        )
        with runner.labelling(source, measuring, labelled=True) as labelling:
            return evaluate(after, labelling, compared, measuring[EvaluationOptions], gate=True)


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
