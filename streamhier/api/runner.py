"""Setting up the runs of one version of a model over sources, within one budget."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamhier.api.arguments import Keywords
from streamhier.api.commands.predict import own_results
from streamhier.core.options.labelling import EVALUATED_TOP_K, USUAL_THRESHOLD, OutputOptions, SearchOptions
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import Recipe
from streamhier.model.labelling.predictor import Predictor
from streamhier.model.labelling.run import Labelling, block_rows, cache_bytes
from streamhier.model.snapshot import Snapshot
from streamhier.reading.source import Source

if TYPE_CHECKING:
    from streamhier.evaluation.comparison import ComparedModel

log = logging.getLogger("streamhier")
_preparing: dict[int, threading.Lock] = {}  # by process


class _Ready(NamedTuple):
    """What the concurrent runs share, so that they keep to one budget."""

    budget: object
    predictor: Predictor
    turns: threading.Semaphore


class Runner:
    """Holding it keeps the version's files, even if the model moves on."""

    def __init__(self, snapshot: Snapshot, path: Path, encoder: Any, resources: Mapping[str, Any]) -> None:
        """`encoder` and `resources` are as the user gave them to `load`."""
        self.snapshot, self._path, self._encoder, self._resources = snapshot, path, encoder, resources
        self.ready: _Ready | None = None
        self._recipe: Recipe | None = None

    def recipe(self) -> Recipe:
        """With its encoder, which is looked for only by the verbs that read texts."""
        self._recipe = self._recipe or self.snapshot.spec.recipe.with_encoder(self._encoder)
        return self._recipe

    def keywords(self, verb: str, options: Mapping[str, Any]) -> Keywords:
        if isinstance(options.get("threshold"), str) and options["threshold"] == "auto":
            calibration = self.snapshot.calibration
            if calibration.threshold is None:
                message = "This model has no fitted threshold, so it is %g; `update` with checked rows fits one"
                log.warning(message, USUAL_THRESHOLD)
            options = {**options, "threshold": calibration.set_threshold}
        return Keywords(verb, {**self._resources, **options})

    def measuring_keywords(self, verb: str, options: Mapping[str, Any]) -> Keywords:
        usual: dict[str, Any] = {"top_k": EVALUATED_TOP_K}
        if self.snapshot.spec.several_labels and options.get("precision") is None:
            usual["threshold"] = self.snapshot.calibration.set_threshold
        return self.keywords(verb, {**options, **{name: usual[name] for name in usual if options.get(name) is None}})

    def for_comparison(self, data: Any, verb: str, options: Mapping[str, Any]) -> "ComparedModel":
        """A precision has no bearing on which answers are right, and this model may be unable to hold it."""
        from streamhier.evaluation.comparison import ComparedModel

        keywords = self.measuring_keywords(
            verb, {name: options[name] for name in options.keys() - {"precision", "level"}}
        )
        with self.labelling(data, keywords, labelled=True) as labelling:
            compared = ComparedModel(labelling)
        self.ready = None
        return compared

    @contextmanager
    def labelling(
        self, data: Any, keywords: Keywords, *, labelled: bool = False, outputs: OutputOptions | None = None
    ) -> Iterator[Labelling]:
        snapshot, recipe, options = self.snapshot, self.recipe(), keywords[SearchOptions]
        outputs = outputs or OutputOptions()
        reading = replace(keywords[ReadOptions].following(snapshot.inputs.columns), keep_all=outputs.keep_all)
        source = Source(
            data,
            reading.with_within(options.within),
            labelled=labelled,
            block_bytes=recipe.block_bytes,
            block_rows=block_rows(options, snapshot),
            passed_over=own_results(outputs),
        )
        with Workers(keywords[Resources]) as workers:
            if recipe.encoder:
                workers.reserve(recipe.encoder.memory, "the encoder")
                recipe = replace(recipe, encoder=recipe.encoder.on(workers.threads, workers.resources.device))
            # A forked process makes its own predictor: a thread of its parent may have held the cache's lock.
            budget = workers.resources.bytes, workers.threads, workers.resources.device, os.getpid()
            with _preparing.setdefault(os.getpid(), threading.Lock()):
                if (ready := self.ready) is None or ready.budget != budget:
                    predictor = snapshot.predictor(cache_bytes(workers, snapshot.tree_model), recipe)
                    ready = self.ready = _Ready(budget, predictor, threading.Semaphore(workers.threads))
            labelling = Labelling(ready.predictor, self._path, source, reading, options, workers, ready.turns)
            labelling.check_precision()
            yield labelling.with_threshold_raised()
