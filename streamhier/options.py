"""Every option and its default. The command line and the Python API both build these classes."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from typing import Any

from streamhier.errors import OptionError
from streamhier.limits import MAX_DEPTH
from streamhier.reading.options import ReadOptions, column_names
from streamhier.taxonomy_options import TaxonomyOptions

LEARNERS = ("svm", "logistic", "bayes")
SOLVERS = ("sdca", "adagrad")
METHODS = ("auto", "none", "flat", "levels:1,3", "random", "validation", "bound", "margin", "meta")
USUAL_COSTS = {"svm": 6.0, "logistic": 100.0, "bayes": 1.0}
USUAL_BUDGET = 10  # trainings
BASELINE_TRIALS = 4
VANISHED = ("refuse", "parent", "drop")
EVALUATED_TOP_K = 5
USUAL_THRESHOLD = 0.5  # for a model that has no fitted one
FULL = "full"  # as a level: whole answers, however deep
MOST_LABELS = 1000  # in a set
TAU = 0.1  # for the confusion G(τ)
MB = 1 << 20
LEAST_MEMORY = 384 * MB
USUAL_MEMORY = 2048 * MB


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
                f"--features {self.features}: give auto, or a comma list of "
                "words, pairs, columns and chars:N (N up to 16)"
            )
        if not (isinstance(self.encoder, str | os.PathLike | None) or callable(self.encoder)):
            raise OptionError(f"--encoder {self.encoder}: give a model's name or folder, or a function of texts")
        given: Any = self.ignore_feature
        ignored = tuple(given) if isinstance(given, Iterable) else (given,)
        for index in ignored:
            _whole("--ignore-feature", index, 0)
        _settle(self, features=",".join(parts), ignore_feature=tuple(sorted(map(int, ignored))))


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
        _one_of("--vanished", self.vanished, VANISHED)
        _settle(self, features=self.features and FeatureOptions(self.features).features)
        _settle(self, mapping_column=column_names("--mapping-column", self.mapping_column))
        if len(self.mapping_column) not in (0, 2):
            raise OptionError("--mapping-column names the column of old classes and then that of the new; give both")
        for flag, given in ("--remove", self.remove), ("--mapping", self.mapping):
            if not isinstance(given, os.PathLike | Iterable | None):
                raise OptionError(f"{flag} {given}: give a file, or a collection")


@dataclass(frozen=True)
class OutputOptions:
    output: Any = None
    review: Any = None
    review_size: int = 500
    keep_all: bool = False
    code_column: str | None = None  # the name of a column for the last part of each path
    force: bool = False  # replace a file of other data

    def __post_init__(self) -> None:
        if self.code_column is not None and not (isinstance(self.code_column, str) and self.code_column.strip()):
            raise OptionError(f"--code-column takes the name of a new column, not {self.code_column!r}")
        _whole("--review-size", self.review_size, 1)


@dataclass(frozen=True)
class AuditOptions:
    output: Any = None
    top: int = 500
    force: bool = False  # replace a file of other data

    def __post_init__(self) -> None:
        _whole("--top", self.top, 1)


@dataclass(frozen=True)
class LearningOptions:
    learner: str = "svm"
    solver: str | None = None  # sdca for svm, adagrad for logistic
    C: float | None = None  # chosen on held-out documents, or else by USUAL_COSTS
    epochs: int | None = None  # each node stops by its own test
    seed: int = 0
    tune: bool = True  # choose on held-out documents whatever is not given, and fit a second stage

    def __post_init__(self) -> None:
        _one_of("--learner", self.learner, LEARNERS)
        _settle(self, **{name: None for name in ("solver", "C", "epochs") if str(getattr(self, name)) == "auto"})
        if self.solver is not None:
            _one_of("--solver", self.solver, SOLVERS)
            if self.learner == "bayes" or (self.learner, self.solver) == ("logistic", "sdca"):
                raise OptionError(f"--solver {self.solver} does not train --learner {self.learner}; leave it out")
        if self.C is not None:
            _settle(self, C=_between("-C", self.C, 1e-6, 1e6))
        if self.epochs is not None:
            _settle(self, epochs=_whole("--epochs", self.epochs, 1))
        _settle(self, seed=_whole("--seed", self.seed, 0), tune=bool(self.tune))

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
class SearchOptions:
    top_k: int = 1
    beam: int = 10
    threshold: float | None = None
    precision: float | None = None
    explain: bool = False
    level: int | str | None = None  # at which the precision is held
    within: str | None = None  # a column that names the node under which each answer lies
    branch: Any = None  # such a node for all the documents
    # Find all the labels that score this much, as for a threshold, and leave the records as they are.
    search_down_to: float | None = field(default=None, metadata={"internal": True})

    def __post_init__(self) -> None:
        _settle(self, top_k=_whole("--top-k", self.top_k, 1), beam=_whole("--beam", self.beam, 1))
        if self.threshold is not None:
            _between("--threshold", self.threshold, 0, 1, ", or auto")
        if self.precision is not None:
            _between("--precision", self.precision, 0.01, 0.999)
            if self.threshold is not None:
                raise OptionError("--precision gives one answer and --threshold a set of them; give one or the other")
        if self.level is not None:
            if self.level != FULL and not (isinstance(self.level, Integral) and 1 <= int(self.level) <= MAX_DEPTH):
                raise OptionError(f"--level {self.level!r}: give a level, from 1 at the top, or {FULL}")
            if self.precision is None:
                raise OptionError("--level says where a precision is held; give that too, such as --precision 0.9")
            _settle(self, level=FULL if self.level == FULL else int(self.level))
        if self.within is not None and not (isinstance(self.within, str) and self.within.strip()):
            raise OptionError(f"--within takes the name of a column, not {self.within!r}; for one node, give --branch")

    @property
    def deepest(self) -> int:
        """The level below which answers are cut off."""
        return self.level if isinstance(self.level, int) else MAX_DEPTH + 1


@dataclass(frozen=True)
class PruningOptions:
    method: str = "auto"
    budget: float | None = None  # in trainings
    gap_scale: float = 1.0
    max_width: int = 1000
    meta_model: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"levels:[1-9]\d*(,[1-9]\d*)*", str(self.method)):
            _one_of("--method", self.method, METHODS)
        if self.budget is not None:
            _between("--budget", self.budget, 0, 1e6)
        _between("--gap-scale", self.gap_scale, 0, 1e6)
        _whole("--max-width", self.max_width, 2)

    @property
    def name(self) -> str:
        return self.method.partition(":")[0]

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(int(level) for level in self.method.partition(":")[2].split(",") if level)


@dataclass(frozen=True)
class Resources:
    memory: int | str | None = None  # 2 GB, or half the machine's if that is less
    workers: int | None = None  # all cores
    scheduler: Any = None  # an address, or a distributed.Client
    quiet: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            _whole("--workers", self.workers, 1)
        if not (self.scheduler is None or isinstance(self.scheduler, str) or hasattr(self.scheduler, "submit")):
            raise OptionError(f"--scheduler {self.scheduler}: give an address such as tcp://host:8786, or a Client")
        if self.memory is not None and self.bytes < LEAST_MEMORY:
            raise OptionError(f"--memory {self.memory} is too little; the least that works is {LEAST_MEMORY // MB}MB")

    @property
    def bytes(self) -> int:
        if self.memory is None:
            return max(LEAST_MEMORY, min(USUAL_MEMORY, _machine_memory() // 2))
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?", str(self.memory).strip().lower())
        if not match:
            raise OptionError(f"--memory {self.memory}: give a size such as 512MB or 2GB")
        return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))

    @property
    def cores(self) -> int:
        if self.workers is not None:
            return self.workers
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _machine_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import psutil

    return int(psutil.virtual_memory().total)


def _settle(options: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(options, name, value)


def _one_of(flag: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{flag} {value}: choose one of {', '.join(choices)}")


def _whole(flag: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 1 << 62:
        raise OptionError(f"{flag} {value!r}: give a whole number, {least} or more")
    return int(value)


def _between(flag: str, value: Any, low: float, high: float, otherwise: str = "") -> float:
    if not isinstance(value, Real) or math.isnan(value) or not low <= float(value) <= high:
        raise OptionError(f"{flag} {value!r}: give a number from {low:g} to {high:g}{otherwise}")
    return float(value)
