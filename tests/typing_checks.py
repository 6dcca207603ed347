"""Checking a value against a type, so that the declared types of results cannot drift from the results."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def assert_of_type(value, kind, where="result"):
    origin, parts = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        hints = get_type_hints(kind)
        assert kind.__required_keys__ <= value.keys() <= hints.keys(), where
        for name, inner in value.items():
            assert_of_type(inner, hints[name], f"{where}.{name}")
    elif origin in (Union, UnionType):
        if value is not None or type(None) not in parts:
            assert_of_type(value, next((part for part in parts if part is type(value)), parts[0]), where)
    elif origin is Literal:
        assert value in parts, where
    elif origin in (list, dict):
        assert isinstance(value, origin), where
        for inner in value.values() if origin is dict else value:
            assert_of_type(inner, parts[-1], where)
    elif kind is not Any:
        assert isinstance(value, int | float if kind is float else kind), where
