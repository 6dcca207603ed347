"""From a call's keyword arguments to option classes, and from the flags in an error back to those arguments."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, partial
from itertools import chain, islice
from types import GeneratorType
from typing import Any, TypeVar, cast, get_type_hints

from streamhier.api import keywords
from streamhier.errors import OptionError, StreamhierError
from streamhier.options.reading import ReadOptions
from streamhier.options.taxonomy import TaxonomyOptions
from streamhier.options.training import FeatureOptions, LearningOptions, TrainingOptions

Options = TypeVar("Options")
TRAINING_KINDS = ReadOptions, FeatureOptions, TaxonomyOptions, LearningOptions

# Quoted text is the user's own, and stays as it is. A flag's value is a number, a placeholder, quoted, or one word
# that ends its clause.
_FLAG = re.compile(
    r""""[^"\n]*"|(?<![\w/.-])(?P<flag>--[a-z][a-z-]*[a-z]|-C)(?![\w/-]|\.\w)"""
    r"""(?: (?P<value>"[^"\n]*"|'[^'\n]*'|-?\d[\w/-]*(?:[.,]\d+)*|[A-Z]{3,}\b|[^\s:;,()]+(?=: |[;)]|$)))?"""
)
_NAMED_PARAMETERS = {"validation": str, "prune": str, "method": str, "tau": float, "model": str, "undo": bool}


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


@contextmanager
def python_errors(**aliases: str) -> Iterator[None]:
    """Messages are written with flags. Raised through here, they name arguments instead: `top_k=3` for `--top-k 3`.

    aliases: the argument, for each flag whose name it does not have.
    """
    try:
        yield
    except StreamhierError as error:
        error.reword(_FLAG.sub(partial(_as_argument, aliases), error.with_flags))
        raise


def _as_argument(aliases: Mapping[str, str], match: re.Match[str]) -> str:
    name, value = (match["flag"] or "").lstrip("-").replace("-", "_"), match["value"]
    switches, known = _arguments()
    after = f" {value}" if value else ""
    if name in switches or name.removeprefix("no_") in switches:
        return f"{name.removeprefix('no_')}={name in switches}{after}"
    if name not in known:
        return match[0]
    if value is None:
        return f"`{aliases.get(name, name)}`"
    is_literal = (
        value[0] in "'\"" or (value.isupper() and value.isalpha()) or re.fullmatch(r"-?[\d.]+(e.\d+)?|nan|inf", value)
    )
    return f"{aliases.get(name, name)}={value}" if is_literal else f'{aliases.get(name, name)}="{value}"'


@cache
def _arguments() -> tuple[frozenset[str], frozenset[str]]:
    """The names of those that are true or false, and of all."""
    hints: dict[str, Any] = dict(_NAMED_PARAMETERS)
    for name in keywords.__all__:
        hints |= get_type_hints(getattr(keywords, name))
    return frozenset(name for name, kind in hints.items() if kind is bool), frozenset(hints)
