"""The flags that verbs share. A flag that is not given is None, so the option classes alone hold the defaults."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from streamhier.cli.process import load_numba_quickly
from streamhier.options.labelling import SearchOptions
from streamhier.options.resources import LEAST_MEMORY, MB, USUAL_MEMORY
from streamhier.options.training import (
    LEARNERS,
    METHODS,
    SOLVERS,
    USUAL_BUDGET,
    USUAL_COSTS,
    FeatureOptions,
    LearningOptions,
    PruningOptions,
)

METHOD_LIST = ", ".join(METHODS)

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]


def option(*names: str, metavar: str | None = None, help: str, default: object = None, **more: Any) -> Decorator:
    """`default` is only shown."""
    return click.option(
        *names, metavar=metavar, help=help if default is None else f"{help}  [default: {default}]", default=None, **more
    )


def switch(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, default=None, help=help)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _number_or_word(context: click.Context, parameter: click.Parameter, value: str | None) -> float | str | None:
    try:
        return None if value is None else float(value)
    except ValueError:
        return value


data = click.argument("data", nargs=-1, required=True)
model = click.option("--model", required=True, metavar="DIR", help="The model's folder.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
force = switch("--force", help="Replace a file that holds other data.")
beam = option(
    "--beam", type=int, metavar="B", help="Nodes to follow at each depth; 1 is greedy.", default=SearchOptions.beam
)
precision = together(
    option(
        "--precision",
        type=float,
        metavar="P",
        help="Answer with the deepest node that keeps this share of answers right.",
    ),
    option(
        "--level",
        metavar="N|full",
        callback=lambda context, parameter, value: int(value) if value and value.isdecimal() else value,
        help="Hold --precision at this level, or for whole codes: each answer is that deep, or there is none.",
    ),
)
within = together(
    option("--within", metavar="COL", help="Keep each answer under the node that this column names, if it names one."),
    option("--branch", metavar="PATH", help="Keep all the answers under this node."),
)
threshold = together(
    option(
        "--threshold",
        metavar="P|auto",
        callback=_number_or_word,
        help="Give the set of labels that score this or more; auto is the threshold with the best F1.",
    ),
    option(
        "--max-labels", type=int, metavar="N", help="The most labels in such a set.", default=SearchOptions.max_labels
    ),
)
cost = option(
    "-C",
    "C",
    callback=_number_or_word,
    metavar="X|auto",
    help="The weight of the loss against the regulariser.",
    default="chosen; with --no-tune {svm:g}, or {logistic:g} for logistic".format(**USUAL_COSTS),
)
tune = option(
    "--tune/--no-tune",
    help="Choose on held-out documents whatever is not given: C, the features, the tree and a second stage.",
    default="tune",
)
epochs = option(
    "--epochs",
    callback=lambda context, parameter, value: int(value) if value and value.isdecimal() else value,
    metavar="N|auto",
    help="Passes over each node's documents.",
    default="until it converges",
)
seed = option("--seed", type=int, metavar="N", help="Of all random choices.", default=LearningOptions.seed)

titles = option("--titles/--no-titles", help="Count a class's title and description as a document.", default="titles")
encoder = option(
    "--encoder", metavar="NAME|FOLDER", help="Where the model's encoder is, if it has moved or is yet to be downloaded."
)
features = together(
    option(
        "--encoder",
        metavar="NAME|FOLDER",
        help="Add a sentence encoder with ONNX weights, such as Xenova/all-MiniLM-L6-v2; it is downloaded if need be.",
    ),
    option(
        "--features",
        metavar="LIST",
        help="auto; a comma list of words, pairs, columns and chars:N; or none, for the embedding alone.",
        default=FeatureOptions.features,
    ),
    option(
        "--ignore-feature", type=int, metavar="N", multiple=True, help="Leave this index out of vectors; repeatable."
    ),
)
learning = together(
    option(
        "--learner", type=click.Choice(LEARNERS), help="The classifier at each node.", default=LearningOptions.learner
    ),
    option(
        "--solver",
        type=click.Choice([*SOLVERS, "auto"]),
        help="sdca is SGD in its dual form; adagrad is the classic one.",
        default="sdca for svm",
    ),
    cost,
    tune,
    epochs,
    seed,
)
pruning = together(
    option(
        "--budget",
        type=float,
        metavar="N",
        help="The work that auto or validation may do, in trainings.",
        default=f"{USUAL_BUDGET}, or more if small",
    ),
    option(
        "--gap-scale",
        type=float,
        metavar="X",
        help="Above 1, bound and margin prune more.",
        default=PruningOptions.gap_scale,
    ),
    option(
        "--max-width",
        type=int,
        metavar="N",
        help="The most children that pruning may give a node.",
        default=PruningOptions.max_width,
    ),
    option("--meta-model", metavar="FILE", help="A meta-classifier of your own, for the method meta."),
)


def _with_kernels(verb: Callable[..., None]) -> Callable[..., None]:
    @wraps(verb)
    def run(**parameters: Any) -> None:
        from streamhier.kernels import precompiling

        load_numba_quickly()
        precompiling.enable(parameters["memory"], parameters["workers"])
        verb(**parameters)

    return run


resources = together(
    _with_kernels,
    option(
        "--memory",
        metavar="SIZE",
        help=f"The most resident memory to use, {LEAST_MEMORY // MB}MB or more.",
        default=f"{USUAL_MEMORY >> 30}GB",
    ),
    option("--workers", type=int, metavar="N", help="Threads.", default="all cores"),
    option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, over a shared folder."),
    switch("--quiet", help="Show no progress, only results, warnings and errors."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}
