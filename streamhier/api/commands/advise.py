"""`advise`: the changes to a taxonomy that are most worth making, and a table in which to tick them."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.api.arguments import Keywords
from streamhier.api.runner import Runner
from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.options.training import AdviceOptions
from streamhier.core.results.advice import Advice, NewClassAdvice
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import NO_FAMILIES
from streamhier.evaluation.advice.advising import advice_on
from streamhier.evaluation.advice.new_classes import new_classes, plain_recipe, sampled_rows
from streamhier.evaluation.advice.wording import Line, lines_of
from streamhier.model.session import write_session
from streamhier.model.snapshot import Snapshot
from streamhier.model.writing.earlier import check_replaceable, is_advice, set_aside
from streamhier.model.writing.targets import check_target, destination, drafted, places
from streamhier.reading.source import Source
from streamhier.review.corrections import check_name, write_table
from streamhier.taxonomy.files.advice import ACCEPT
from streamhier_store.scratch import Scratch


def advise(runner: Runner, model: Path, data: Any, keywords: Keywords) -> Advice:
    snapshot, options, sources = runner.snapshot, keywords[AdviceOptions], [*places(data), model]
    if (output := None if options.output is None else Path(options.output)) is not None:
        check_name(option.output, output)
        check_target(option.output, output, sources[:-1], model)
        check_replaceable(option.output, output, is_advice, options.force)
    runner.ready = None  # Its cache would count against the budget.
    advice = stored_advice(snapshot, options.top, keywords[Resources])
    if data is not None:
        advice["new_classes"] = _new_classes(runner, data, keywords)
    if output is not None:
        rows = [(None, *line) for line in lines_of(advice, snapshot.spec.taxonomy)]
        with drafted(output, sources) as draft:
            write_table(option.output(output), draft, [(ACCEPT, *Line._fields), *rows])
            set_aside(destination(output), draft)
    return advice


def stored_advice(snapshot: Snapshot, most: int, resources: Resources) -> Advice:
    """The model's folder is only read."""
    with Scratch() as folder, write_session(folder, replace(resources, scheduler=None), create=True) as session:
        return advice_on(snapshot.spec, most, session)


def _new_classes(runner: Runner, data: Any, keywords: Keywords) -> list[NewClassAdvice]:
    snapshot, recipe = runner.snapshot, runner.snapshot.spec.recipe
    if recipe.vectors or recipe.features == NO_FAMILIES or (recipe.dimensions and not recipe.encoder_info):
        raise OptionError("new classes are found by their words, so they need a model of texts; leave the new rows out")
    reading = keywords[ReadOptions].following(snapshot.inputs.columns)
    resources = keywords.given(Resources) | {"scheduler": None, "quiet": True}

    def answer(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        with runner.labelling(texts, runner.keywords("predict", resources)) as labelling:
            found = [one.answers for one in labelling.blocks()]
        return np.concatenate([one.classes[:, 0] for one in found]), np.concatenate([one.scores[:, 0] for one in found])

    with Workers(replace(keywords[Resources], scheduler=None)) as workers:
        rows = sampled_rows(Source(data, reading, labelled=False), reading, plain_recipe(recipe), workers)
        return list(islice(new_classes(snapshot, rows, answer, workers), keywords[AdviceOptions].top))
