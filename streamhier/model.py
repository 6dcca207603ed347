"""The Python API: `train`, `load`, and the verbs of a `Model`. Options have the names of the command line's flags."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamhier.errors import InputError, OptionError
from streamhier.options import (
    EVALUATED_TOP_K,
    TAU,
    USUAL_THRESHOLD,
    FeatureOptions,
    Keywords,
    LearningOptions,
    OutputOptions,
    PruningOptions,
    Resources,
    SearchOptions,
    TaxonomyOptions,
    UpdateOptions,
)
from streamhier.prediction.answers import Predictor, Record
from streamhier.prediction.explanation import WORDS_SHOWN
from streamhier.prediction.output import check_target, drafted
from streamhier.reading.options import ReadOptions
from streamhier.reading.source import Source
from streamhier.verbs import inspection
from streamhier.verbs.labelling import Labelling, cache_bytes
from streamhier.verbs.snapshot import Snapshot, open_snapshot, store_errors
from streamhier.workers import Workers
from streamhier_store.versions import read_manifest
from streamhier_store.writer import Writer

if TYPE_CHECKING:
    from streamhier.verbs.held_out import Bench

log = logging.getLogger("streamhier")
PathLike = str | os.PathLike[str]
_FILE_ENDING = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|svm|vw|xlsx|parquet|gz|bz2|xz|zst)$", re.IGNORECASE)


def train(
    source: Any,
    model: PathLike,
    *,
    prune: str | None = None,
    validation: Any = None,
    force: bool = False,
    **options: Any,
) -> "Model":
    """Train a model in the folder `model`, from a path, a glob, a data frame or any iterable of documents.

    prune: a pruning method, applied as part of the training.
    validation: documents to measure and calibrate on, in place of held-out ones. They are never learned.
    force: replace a model that is already there.
    """
    from streamhier.verbs.train import train_into

    if not isinstance(model, str | os.PathLike):
        raise OptionError(
            f"the second argument is the model's folder, not a {type(model).__name__}; "
            'to train on texts and labels, give zip(texts, labels), "folder/"'
        )
    kinds = ReadOptions, FeatureOptions, TaxonomyOptions, LearningOptions, PruningOptions, Resources
    keywords = Keywords("train", options | {"method": prune}, *kinds)
    with _bench(Path(model), keywords[Resources], create=True, replace=force) as bench:
        train_into(bench, source, validation, keywords, keywords[PruningOptions] if prune else None)
    return Model(model, **keywords.given(Resources))


def load(model: PathLike, **resources: Any) -> "Model":
    """Open a model's folder, or an exported file. Weights are read as they are needed.

    resources: `memory`, `workers`, `scheduler` and `quiet`, as defaults for the model's verbs.
    """
    return Model(model, **resources)


class Model:
    """One version of a stored model. It keeps that version, whatever other processes do, until one of its own verbs
    changes the model. Threads may share it for labelling. It pickles as its path and version."""

    def __init__(self, path: PathLike, version: int | None = None, **resources: Any) -> None:
        self.path = Path(path).absolute()
        self._resources = Keywords("load", resources, Resources).given(Resources)
        self._open(version)

    @property
    def version(self) -> int:
        return self._snapshot.number

    def predict(self, source: Any, **options: Any) -> list[Record]:
        """One record for each text or document, in order.

        A lone str is a path if it looks like one, and otherwise a text; in a list, a str is always a text.
        With `output`, the records go to that file, and none are returned.
        """
        return list(self.stream(source, **options))

    def stream(self, source: Any, **options: Any) -> Iterator[Record]:
        """As `predict`, but a record at a time, in bounded memory."""
        keywords = Keywords("predict", self._resources | options, ReadOptions, SearchOptions, OutputOptions, Resources)
        outputs = keywords[OutputOptions]
        with self._labelling(_as_source(source), keywords, keywords[SearchOptions]) as labelling:
            review = labelling.review(outputs)
            if outputs.output is not None:
                rows = labelling.write(Path(outputs.output), review)
                log.info("Labelled %s rows into %s", f"{rows:,}", outputs.output)
            else:
                for records in labelling.records(review=review):
                    yield from records
            if review:
                review.write(Path(outputs.review), labelling.predictor.taxonomy)

    def explain(self, text: str, *, words: int | None = WORDS_SHOWN, beam: int = SearchOptions.beam) -> list[Record]:
        """For each step of a text's path, the `words` (None for all) that most decided it against the runner-up."""
        keywords = Keywords("explain", self._resources, ReadOptions, Resources)
        with self._labelling([text], keywords, SearchOptions(beam=beam, explain=True)) as labelling:
            return list(next(replace(labelling, words_shown=words).records())[0]["explanation"])

    def evaluate(self, source: Any, **options: Any) -> dict[str, Any]:
        """Accuracy and the other figures on labelled documents, as fractions."""
        with self._examining("evaluate", source, options) as labelling:
            return labelling.evaluate()

    def report(self, source: Any, output: PathLike, **options: Any) -> dict[str, Any]:
        """Write one HTML page on how the model does on labelled documents. Returns the figures of `evaluate`."""
        from streamhier.report.page import write_report

        with self._examining("report", source, options) as labelling:
            return write_report(self._snapshot, labelling, Path(output))

    def update(self, source: Any = None, **options: Any) -> dict[str, Any]:
        """Learn more documents, `remove` some, move to a new `taxonomy`, or `refit`. Returns what was done."""
        from streamhier.verbs.update import Update

        kinds = ReadOptions, TaxonomyOptions, UpdateOptions, LearningOptions, Resources
        keywords = Keywords("update", self._resources | options, *kinds)
        with self._changing(keywords[Resources]) as bench:
            return Update(open_snapshot(self.path), keywords, bench).run(source)

    def prune(
        self,
        method: str = PruningOptions.method,
        *,
        dry_run: bool = False,
        output: PathLike | None = None,
        beam: int = SearchOptions.beam,
        seed: int | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Adapt the routing tree, and report what went and why. `output` gets the adapted tree, a path a line."""
        from streamhier.verbs.prune import prune_stored, write_tree

        keywords = Keywords("prune", self._resources | options | {"method": method}, PruningOptions, Resources)
        pruning, beam = keywords[PruningOptions], SearchOptions(beam=beam).beam
        if output is not None:
            check_target("--output", Path(output), (), self.path)
        with self._changing(keywords[Resources]) as bench:
            chosen, report = prune_stored(open_snapshot(self.path), pruning, bench, beam, seed, dry_run=dry_run)
            if output is not None:
                write_tree(Path(output), chosen)
        return report

    def inspect(
        self,
        *,
        depth: int | None = 0,
        diagnostics: bool = False,
        validation: Any = None,
        tau: float = TAU,
        **options: Any,
    ) -> dict[str, Any]:
        """What the model is, and its `tree` down to `depth` (None for all of it).

        diagnostics: add those of the papers; with `validation` documents, each node's confusion too.
        """
        snapshot = self._snapshot
        Keywords("inspect", options, ReadOptions, Resources)  # A misspelt option is refused, needed or not.
        with store_errors():
            info = inspection.summary(snapshot) | {"tree": list(inspection.tree(snapshot, depth))}
            if diagnostics or validation is not None:
                from streamhier.verbs import diagnostics as papers

                confusion = papers.confusion(snapshot, validation, tau=tau, **self._resources | options)
                info["diagnostics"] = papers.diagnostics(snapshot) | {"confusion": confusion}
        return info

    def verify(self) -> dict[str, Any]:
        """Check every byte of this version and the one kept for rollback. Raises ModelError if any is wrong."""
        from streamhier.verbs.verification import verify

        with store_errors():
            previous = read_manifest(self.path).previous if self.path.is_dir() else None
            return verify(self.path, self.version, previous)

    def rollback(self) -> int:
        """Return to the version before the last change; returns its number."""
        number = rollback(self.path)
        self._open()
        return number

    def export(self, output: PathLike) -> None:
        """Write one file for prediction only, with no documents or ids."""
        path = Path(output)
        check_target("--output", path, (), self.path)
        if path.suffix.lower() not in (".h5", ".hdf5"):
            raise OptionError(f"--output {path}: an export is an HDF5 file; end the name in .h5")
        with store_errors(), drafted(path) as draft:
            self._snapshot.export(draft)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self.version)

    def __repr__(self) -> str:
        return f"<streamhier.Model {self.path}, version {self.version}>"

    def _repr_html_(self) -> str:
        from streamhier.report.notebook import summary_html

        return summary_html(self.inspect(depth=1))

    def _examining(self, verb: str, source: Any, options: dict[str, Any]) -> AbstractContextManager[Labelling]:
        keywords = Keywords(verb, self._resources | options, ReadOptions, SearchOptions, Resources)
        usual: dict[str, Any] = {"top_k": EVALUATED_TOP_K}
        if self._snapshot.syllabus.several_labels and keywords[SearchOptions].precision is None:
            usual["threshold"] = USUAL_THRESHOLD
        return self._labelling(source, keywords, SearchOptions(**usual | keywords.given(SearchOptions)), labelled=True)

    def _open(self, version: int | None = None) -> None:
        with store_errors():
            self._snapshot: Snapshot = open_snapshot(self.path, version)
        self._ready: tuple[object, Predictor] | None = None  # with the resources that it was made for

    @contextmanager
    def _changing(self, resources: Resources) -> Iterator["Bench"]:
        self._ready = None  # Its cache would count against the budget.
        with _bench(self.path, resources) as bench:
            yield bench
            self._open()  # before the writer cleans up, so that this no longer pins an old version

    @contextmanager
    def _labelling(
        self, data: Any, keywords: Keywords, options: SearchOptions, *, labelled: bool = False
    ) -> Iterator[Labelling]:
        reading = keywords[ReadOptions].following(self._snapshot.syllabus.habits)
        source = Source(data, reading, labelled=labelled)
        with store_errors(), Workers(keywords[Resources]) as workers:
            cascade = self._snapshot.cascade
            ready, budget = self._ready, (workers.resources.bytes, workers.threads)
            if ready is None or ready[0] != budget:
                ready = self._ready = budget, self._snapshot.predictor(cache_bytes(workers, cascade))
            yield Labelling(ready[1], self.path, source, reading, options, workers)


def rollback(path: Path) -> int:
    """This does not open the current version, which may be the trouble."""
    with store_errors(), Writer(path) as writer:
        return writer.rollback()


@contextmanager
def _bench(path: Path, resources: Resources, **how: bool) -> Iterator["Bench"]:
    from streamhier.verbs.held_out import Bench

    with store_errors(), Writer(path, **how) as writer, Workers(resources) as workers:
        try:
            yield Bench(writer, workers)
        except InputError:
            writer.abandon()
            raise


def _as_source(source: Any) -> Any:
    if isinstance(source, dict):
        return [source]
    if not isinstance(source, str) or source == "-":
        return source
    if _FILE_ENDING.search(source):
        return source if " " not in source or glob.glob(source) or os.path.exists(source) else [source]
    return source if ("/" in source or os.sep in source) and os.path.exists(source) else [source]
