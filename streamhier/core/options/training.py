"""The options of the verbs that learn."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import between, one_of, settle, whole
from streamhier.core.options.declaring import declared, switch
from streamhier.core.options.naming import Option, option
from streamhier.core.options.reading import ReadOptions, column_names
from streamhier.core.options.requirements import AT_A_PRECISION, Requirement, requirements_of
from streamhier.core.options.taxonomy import TaxonomyOptions

LEARNERS = ("svm", "logistic", "bayes")
SOLVERS = ("sdca", "adagrad")
METHODS = ("auto", "none", "flat", "levels:1,3", "random", "validation", "bound", "margin", "meta")
USUAL_COSTS = {"svm": 6.0, "logistic": 100.0, "bayes": 1.0}
_USUAL_COST = "chosen; with --no-tune {svm:g}, or {logistic:g} for logistic".format(**USUAL_COSTS)
USUAL_BUDGET = 10  # trainings
METHODS_USING = {
    "budget": ("auto", "validation"),
    "gap_scale": ("auto", "bound", "margin"),
    "max_width": ("auto", "validation", "bound", "margin", "meta", "random"),
    "meta_model": ("meta",),
    "baseline_trials": ("lomtree", "filtertree"),
}
VANISHED = ("refuse", "parent", "drop")


@dataclass(frozen=True)
class FeatureOptions:
    GROUP = "Features"

    features: str = declared(
        "auto", "LIST", "auto; a comma list of words, pairs, columns and chars:N; or none, for the embedding alone."
    )
    ignore_feature: tuple[int, ...] = declared((), "N", "An index to leave out of vectors.", number=int, many=True)
    # From Python, it may also be a function from texts to an array.
    encoder: Any = declared(
        None,
        "NAME|FOLDER",
        "Add a sentence encoder, such as Xenova/all-MiniLM-L6-v2; it is downloaded if need be.",
        common=True,
    )
    fine_tune: bool = switch("Tune the encoder on the documents, with PyTorch.", common=True, needs=(option.encoder,))

    def __post_init__(self) -> None:
        listed = map(str, self.features) if isinstance(self.features, list | tuple) else str(self.features).split(",")
        parts = sorted({part.strip().lower() for part in listed}, key=lambda part: ("wpc".find(part[:1]), part))
        known = all(re.fullmatch(r"words|pairs|columns|chars:([1-9]|1[0-6])", part) for part in parts)
        if parts not in (["auto"], ["none"]) and not (parts and known):
            raise OptionError(
                f"{option.features(self.features)}: give auto, or a comma list of "
                "words, pairs, columns and chars:N (N up to 16)"
            )
        if not (isinstance(self.encoder, str | os.PathLike | None) or callable(self.encoder)):
            raise OptionError(f"{option.encoder(self.encoder)}: give a model's name or folder, or a function of texts")
        given: Any = self.ignore_feature
        ignored = tuple(given) if isinstance(given, Iterable) else (given,)
        for index in ignored:
            whole(option.ignore_feature, index, 0)
        settle(self, features=",".join(parts), ignore_feature=tuple(sorted(map(int, ignored))))


@dataclass(frozen=True)
class UpdateOptions:
    """From Python, `remove` may also be an iterable of ids, and `mapping` or `rules` a dict."""

    GROUP = "Updating"

    remove: Any = declared(None, "IDS_FILE", "Take out the documents with these ids, one a line.", common=True)
    rules: Any = declared(
        None, "FILE", "A table of phrase and class, to keep: a match outranks the model.", common=True
    )
    weak: Any = declared(
        None,
        "[NAME=]FILE",
        "Labels that may be wrong: they are learned, and never measure. Repeatable.",
        many=True,
        common=True,
    )
    unlabelled: Any = declared(None, "FILE", "Rows with no labels, to learn from if that helps.", many=True)
    erase: bool = switch("Also drop the version kept for rollback, which still has what was removed.")
    refit: bool = switch("Choose the settings again and retrain every node, whether or not that is due.", common=True)
    fine_tune: bool = switch("Tune the encoder again, on the texts of DATA and --originals.")
    defer: bool = switch("Put off a refit that is due, for a job with a deadline.")
    features: Any = declared(None, "LIST", "Fix the features, among those that are stored; or auto.")
    mapping: Any = declared(
        None, "FILE", "What each old class becomes, as a table or lines of `old -> new`; or the table of `advise`."
    )
    mapping_column: tuple[str, ...] = declared(
        (), "COL", "Give twice: the column of old classes, then of new.", many=True, needs=(option.mapping,)
    )
    vanished: str = declared(
        "refuse", "|".join(VANISHED), "For documents whose class has gone.", needs=(option.taxonomy,)
    )
    review: Any = declared(None, "FILE", "List the unsure documents of classes that are split, in a .csv or .xlsx.")
    originals: Any = declared(
        None,
        "DATA",
        "For --review or --fine-tune: the files that the model has learned.",
        many=True,
        needs=(option.review, option.fine_tune(True)),
    )
    force: bool = switch("Take a batch or rules that are refused as unlike the stored documents.")
    id_prefix: str = declared("", "TEXT", "Put this before each id, for an export whose ids restart.")
    dry_run: bool = switch("Show the plan, and change nothing.", common=True)
    validation: Any = declared(
        None, "FILE", "Measure the update on these documents, against the model before it.", common=True
    )
    require: tuple[Requirement, ...] = declared(
        (),
        "FIGURE=X",
        "Commit only if a figure is this good; repeatable.",
        many=True,
        common=True,
        needs=(option.validation,),
    )

    def __post_init__(self) -> None:
        settle(self, require=requirements_of(self.require))
        if self.dry_run and self.validation is not None:
            raise OptionError(
                f"{option.dry_run(True)} learns nothing for {option.validation} to measure; give one or the other"
            )
        for one in self.require:
            if one.figure in AT_A_PRECISION:
                raise OptionError(f"{option.require(str(one))}: only `evaluate` measures this, with {option.precision}")
        one_of(option.vanished, self.vanished, VANISHED)
        settle(self, features=self.features and FeatureOptions(self.features).features)
        settle(self, mapping_column=column_names(option.mapping_column, self.mapping_column))
        if len(self.mapping_column) not in (0, 2):
            raise OptionError(
                f"{option.mapping_column} names the column of old classes and then that of the new; give both"
            )
        for flag, given in (option.remove, self.remove), (option.mapping, self.mapping), (option.rules, self.rules):
            if not isinstance(given, os.PathLike | Iterable | None):
                raise OptionError(f"{flag(given)}: give a file, or a collection")


@dataclass(frozen=True)
class AuditOptions:
    output: Any = declared(None, "FILE", "A .csv, .tsv or .xlsx, to correct and pass to `update`.", common=True)
    top: int = declared(500, "N", "The most rows to list.", number=int, common=True)
    force: bool = switch("Replace a file that holds other data.", common=True, needs=(option.output,))

    def __post_init__(self) -> None:
        whole(option.top, self.top, 1)


@dataclass(frozen=True)
class AdviceOptions:
    output: Any = declared(None, "FILE", "A .csv, .tsv or .xlsx, to tick and pass to `update --mapping`.", common=True)
    top: int = declared(20, "N", "The most changes of each kind.", number=int, common=True)
    force: bool = switch("Replace a file that holds other data.", common=True, needs=(option.output,))

    def __post_init__(self) -> None:
        whole(option.top, self.top, 1)


@dataclass(frozen=True)
class LearningOptions:
    GROUP = "Learning"

    learner: str = declared("svm", "|".join(LEARNERS), "The classifier at each node.")
    solver: str | None = declared(
        None, "|".join(SOLVERS), "SGD in its dual form, or the classic.", shown="sdca for svm"
    )
    C: float | None = declared(
        None, "X|auto", "The weight of the loss against the regulariser.", shown=_USUAL_COST, number=float
    )
    epochs: int | None = declared(None, "N|auto", "Passes at each node.", shown="until it converges", number=int)
    seed: int = declared(0, "N", "Of all random choices.", number=int)
    tune: bool = switch("Choose whatever is not given: C, the features, the tree and a second stage.", default=True)

    def __post_init__(self) -> None:
        one_of(option.learner, self.learner, LEARNERS)
        settle(self, **{name: None for name in ("solver", "C", "epochs") if str(getattr(self, name)) == "auto"})
        if self.solver is not None:
            one_of(option.solver, self.solver, SOLVERS)
            if self.learner == "bayes" or (self.learner, self.solver) == ("logistic", "sdca"):
                raise OptionError(
                    f"{option.solver(self.solver)} does not train {option.learner(self.learner)}; leave it out"
                )
        if self.C is not None:
            settle(self, C=between(option.C, self.C, 1e-6, 1e6))
        if self.epochs is not None:
            settle(self, epochs=whole(option.epochs, self.epochs, 1))
        settle(self, seed=whole(option.seed, self.seed, 0), tune=bool(self.tune))

    @property
    def tunes(self) -> bool:
        return self.tune and self.learner != "bayes"


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """All that decides what is learned from an input."""

    reading: ReadOptions
    structure: TaxonomyOptions
    features: FeatureOptions
    learning: LearningOptions


@dataclass(frozen=True)
class PruningOptions:
    GROUP = "Pruning"

    method: str = declared("auto", "METHOD", f"One of {', '.join(METHODS)}.", common=True)
    budget: float | None = declared(
        None,
        "N",
        "The work that auto or validation may do, in trainings.",
        shown=f"{USUAL_BUDGET}, or more if small",
        number=float,
    )
    gap_scale: float = declared(1.0, "X", "Above 1, bound and margin prune more.", number=float)
    max_width: int = declared(1000, "N", "The most children that pruning may give a node.", number=int)
    meta_model: str | None = declared(None, "FILE", "A meta-classifier of your own, for the method meta.")

    def __post_init__(self) -> None:
        check_method(option.method, self.method)
        if self.budget is not None:
            between(option.budget, self.budget, 0, 1e6)
        between(option.gap_scale, self.gap_scale, 0, 1e6)
        whole(option.max_width, self.max_width, 2)

    @property
    def name(self) -> str:
        return self.method.partition(":")[0]

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(int(level) for level in self.method.partition(":")[2].split(",") if level)


@dataclass(frozen=True)
class BaselineOptions:
    GROUP = "Pruning"

    baseline_trials: int = declared(4, "N", "Settings to try for lomtree and filtertree.", number=int)

    def __post_init__(self) -> None:
        whole(option.baseline_trials, self.baseline_trials, 1)


def check_method(flag: Option, method: str) -> None:
    if not re.fullmatch(r"levels:[1-9]\d*(,[1-9]\d*)*", str(method)):
        one_of(flag, method, METHODS)
