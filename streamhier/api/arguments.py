"""From a call's keyword arguments to option classes."""

import os
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from itertools import chain, islice
from types import GeneratorType
from typing import Any, TypeVar, cast

from streamhier.errors import OptionError
from streamhier.options.reading import ReadOptions
from streamhier.options.taxonomy import TaxonomyOptions
from streamhier.options.training import FeatureOptions, LearningOptions, TrainingOptions

Options = TypeVar("Options")
TRAINING_KINDS = ReadOptions, FeatureOptions, TaxonomyOptions, LearningOptions


class Keywords:
    """Sorts a verb's keyword arguments into option classes, and refuses the ones that none of them has."""

    def __init__(self, verb: str, given: Mapping[str, Any], *kinds: type) -> None:
        self._given = {name: value for name, value in given.items() if value is not None}
        known = set().union(*map(_names, kinds))
        if unknown := sorted(given.keys() - known):
            raise OptionError(f"{verb} has no option {unknown[0]}; its options are {', '.join(sorted(known))}")
        self._made = {kind: kind(**self.given(kind)) for kind in kinds}

    def given(self, kind: type) -> dict[str, Any]:
        return {name: value for name, value in self._given.items() if name in _names(kind)}

    def __getitem__(self, kind: type[Options]) -> Options:
        return cast(Options, self._made[kind])

    def training(self) -> TrainingOptions:
        """The kinds must include TRAINING_KINDS."""
        return TrainingOptions(
            reading=self[ReadOptions],
            structure=self[TaxonomyOptions],
            features=self[FeatureOptions],
            learning=self[LearningOptions],
        )


def paths_listed(source: Any) -> Any:
    """Paths that come one by one, as from `Path.glob`, must be known before anything is written."""
    if not isinstance(source, GeneratorType | map | filter):
        return source
    first = list(islice(source, 1))
    return [*first, *source] if first and isinstance(first[0], os.PathLike) else chain(first, source)


@cache
def _names(kind: type) -> frozenset[str]:
    return frozenset(field.name for field in fields(kind) if not field.metadata.get("internal"))
