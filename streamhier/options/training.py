"""The options of the verbs that learn."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamhier.errors import OptionError
from streamhier.options.checks import between, one_of, settle, whole
from streamhier.options.naming import Option, option
from streamhier.options.reading import ReadOptions, column_names
from streamhier.options.taxonomy import TaxonomyOptions

LEARNERS = ("svm", "logistic", "bayes")
SOLVERS = ("sdca", "adagrad")
METHODS = ("auto", "none", "flat", "levels:1,3", "random", "validation", "bound", "margin", "meta")
USUAL_COSTS = {"svm": 6.0, "logistic": 100.0, "bayes": 1.0}
USUAL_BUDGET = 10  # trainings
BASELINE_TRIALS = 4
VANISHED = ("refuse", "parent", "drop")


@dataclass(frozen=True)
class FeatureOptions:
    features: str = "auto"
    ignore_feature: tuple[int, ...] = ()
    encoder: Any = None  # the name or folder of a model; from Python also a function from texts to an array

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
    remove: Any = None  # a file of ids, one a line; from Python also an iterable of ids
    erase: bool = False
    refit: bool = False
    defer: bool = False
    features: Any = None  # among those that the stored documents have; or auto
    mapping: Any = None  # a file of old and new classes; from Python also a dict
    mapping_column: tuple[str, ...] = ()  # the columns of the old and of the new classes
    vanished: str = "refuse"
    review: Any = None  # a file for the unsure documents of classes that are split
    originals: Any = None  # the source that has those documents' ids and texts
    force: bool = False
    id_prefix: str = ""
    dry_run: bool = False

    def __post_init__(self) -> None:
        one_of(option.vanished, self.vanished, VANISHED)
        settle(self, features=self.features and FeatureOptions(self.features).features)
        settle(self, mapping_column=column_names(option.mapping_column, self.mapping_column))
        if len(self.mapping_column) not in (0, 2):
            raise OptionError(
                f"{option.mapping_column} names the column of old classes and then that of the new; give both"
            )
        for flag, given in (option.remove, self.remove), (option.mapping, self.mapping):
            if not isinstance(given, os.PathLike | Iterable | None):
                raise OptionError(f"{flag(given)}: give a file, or a collection")


@dataclass(frozen=True)
class AuditOptions:
    output: Any = None
    top: int = 500
    force: bool = False  # replace a file of other data

    def __post_init__(self) -> None:
        whole(option.top, self.top, 1)


@dataclass(frozen=True)
class LearningOptions:
    learner: str = "svm"
    solver: str | None = None  # sdca for svm, adagrad for logistic
    C: float | None = None  # chosen on held-out documents, or else by USUAL_COSTS
    epochs: int | None = None  # each node stops by its own test
    seed: int = 0
    tune: bool = True  # choose on held-out documents whatever is not given, and fit a second stage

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
    method: str = "auto"
    budget: float | None = None  # in trainings
    gap_scale: float = 1.0
    max_width: int = 1000
    meta_model: str | None = None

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


def check_method(flag: Option, method: str) -> None:
    if not re.fullmatch(r"levels:[1-9]\d*(,[1-9]\d*)*", str(method)):
        one_of(flag, method, METHODS)
