"""Checks that the option classes share."""

import math
from numbers import Integral, Real
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import Option


def settle(options: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(options, name, value)


def one_of(flag: Option, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{flag(value)}: choose one of {', '.join(choices)}")


def whole(flag: Option, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 1 << 62:
        raise OptionError(f"{flag(value)}: give a whole number, {least} or more")
    return int(value)


def between(flag: Option, value: Any, low: float, high: float, otherwise: str = "") -> float:
    if not isinstance(value, Real) or math.isnan(value) or not low <= float(value) <= high:
        raise OptionError(f"{flag(value)}: give a number from {low:g} to {high:g}{otherwise}")
    return float(value)


def has_no_effect(name: str, *needed: object) -> OptionError:
    return OptionError(
        f"{Option(name)} has no effect without {' or '.join(map(str, needed))}; give that too, or leave it out"
    )
