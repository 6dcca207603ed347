"""What a user may require of the figures of an evaluation."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.results.evaluation import Evaluation

PAIRED = ("mended", "broken", "p_value")  # figures of a comparison
AT_A_PRECISION = ("precision", "coverage", "exact_coverage", "mean_depth", "accepted", "backed_off", "abstained")
_LENGTHS = ("tree_distance", "mean_depth")
_BETTER_LOW = {"calibration_error", "tree_distance", "learned_documents", "no_evidence", "broken", "p_value"}
_BETTER_LOW |= {"unseen_classes", "unseen_documents", "backed_off", "abstained"}
_FORM = re.compile(
    r"(?:against\.(?=mended|broken|p_value))?([\w-]+?)(?:\.([1-9]\d*))?\s*(=|>=|<=)\s*(\d*\.?\d+(?:e-?\d+)?)(%?)"
)


class Requirement(NamedTuple):
    figure: str
    place: int  # from 1, in a figure that is a list; otherwise 0
    bound: float
    is_most: bool

    def __str__(self) -> str:
        name = f"{self.figure}.{self.place}" if self.place else self.figure
        return f"{name} {'<=' if self.is_most else '>='} {self.bound:g}"


def requirements_of(given: Any) -> tuple[Requirement, ...]:
    """From texts such as "accuracy=0.8", or a dict. `=` means "or better"."""
    if isinstance(given, Mapping):
        given = [f"{name}={bound}" for name, bound in given.items()]
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(one if isinstance(one, Requirement) else _parsed(str(one).strip()) for one in texts)


def _parsed(text: str) -> Requirement:
    if not (match := _FORM.fullmatch(text)):
        raise OptionError(f"{option.require(text)}: give a figure and its bound, as in accuracy=0.8 or broken<=20")
    figure, kinds = match[1].replace("-", "_"), get_type_hints(Evaluation)
    lists = [name for name, kind in kinds.items() if get_origin(kind) is list and get_args(kind) == (float,)]
    numbers = [name for name, kind in kinds.items() if kind in (int, float, int | None, float | None)]
    if figure not in (lists if match[2] else [*numbers, *PAIRED]):
        names = ", ".join([*numbers, *PAIRED, *(f"{name}.N" for name in lists)])
        raise OptionError(f"{option.require(text)}: there is no such figure; choose one of {names}")
    bound = float(match[4]) / (100 if match[5] else 1)
    if bound > 1 and kinds.get(figure) not in (int, int | None) and figure not in (*PAIRED[:2], *_LENGTHS):
        raise OptionError(f"{option.require(text)}: this figure is a share; write {bound / 100:g} or {bound:g}%")
    return Requirement(
        figure, int(match[2] or 0), bound, match[3] == "<=" or (match[3] == "=" and figure in _BETTER_LOW)
    )
