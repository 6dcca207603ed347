"""From a call's keyword arguments to option classes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from types import GeneratorType
from typing import Any, TypeVar

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import has_no_effect
from streamhier.core.options.declaring import Declaration
from streamhier.core.options.naming import Option, option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import METHODS_USING, FeatureOptions, LearningOptions, TrainingOptions
from streamhier.core.options.verbs import TAKEN

Options = TypeVar("Options")
_FOR_TESTS = {"sizes": Declaration(None, "", "", kind=Resources)}  # See core/sizes.py.


class Keywords:
    """Sorts a verb's keyword arguments into option classes. It refuses any that is unknown or would have no effect."""

    def __init__(self, verb: str, given: Mapping[str, Any]) -> None:
        self._taken = TAKEN[verb] | _FOR_TESTS
        if unknown := sorted(given.keys() - self._taken.keys()):
            raise OptionError(f"{verb} has no option {unknown[0]}; its options are {', '.join(sorted(TAKEN[verb]))}")
        self._given = {name: value for name, value in given.items() if value is not None}
        kinds = dict.fromkeys(one.kind for one in self._taken.values())
        self._made = {kind: kind(**self.given(kind)) for kind in kinds}
        for name in filter(self.asks_for, self._given):
            if (needs := self._taken[name].needs) and not any(map(self._has, needs)):
                raise has_no_effect(name, *needs)

    def given(self, kind: type) -> dict[str, Any]:
        return {name: value for name, value in self._given.items() if self._taken[name].kind is kind}

    def asks_for(self, name: str) -> bool:
        """A switch that is off, an empty list and auto ask for nothing."""
        value = self._value(name) if name in self._given else None
        return bool(value) if isinstance(value, bool | tuple) else value is not None

    def __getitem__(self, kind: type[Options]) -> Options:
        return self._made[kind]

    def training(self) -> TrainingOptions:
        self.check_learner(self[LearningOptions].learner)
        return TrainingOptions(
            reading=self[ReadOptions],
            structure=self[TaxonomyOptions],
            features=self[FeatureOptions],
            learning=self[LearningOptions],
        )

    def check_learner(self, learner: str) -> None:
        for name in filter(self.asks_for, ("C", "epochs") if learner == "bayes" else ()):
            raise has_no_effect(name, option.learner("svm"), option.learner("logistic"))

    def check_methods(self, flag: Option, methods: Iterable[str]) -> None:
        """methods: the ways of pruning that the verb is to use, which `flag` names."""
        for name in filter(self.asks_for, METHODS_USING):
            if set(methods).isdisjoint(METHODS_USING[name]):
                raise has_no_effect(name, *map(flag, METHODS_USING[name]))

    def _value(self, name: str) -> Any:
        return getattr(self._made[self._taken[name].kind], name)

    def _has(self, needed: Option) -> bool:
        return needed.name in self._given and needed.value in (..., self._value(needed.name))


def paths_listed(source: Any) -> Any:
    """Paths that come one by one, as from `Path.glob`, must be known before anything is written."""
    if not isinstance(source, GeneratorType | map | filter):
        return source
    first = list(islice(source, 1))
    return [*first, *source] if first and isinstance(first[0], os.PathLike) else chain(first, source)


def twice_readable(source: Any) -> Any:
    """Each of two models reads the source in turn."""
    names = source if isinstance(source, list | tuple) else [source]
    if any(isinstance(name, str | os.PathLike) and os.fspath(name) in ("-", "/dev/stdin") for name in names):
        raise OptionError("two models are compared by reading the documents twice; give a file, not standard input")
    return list(source) if isinstance(source, Iterator) and not hasattr(source, "__arrow_c_stream__") else source
