"""Declaring an option, once, as a field of its class. The flags and the checks of keywords are made from that."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from streamhier.core.options.naming import Option


@dataclass(frozen=True)
class Declaration:
    default: Any
    metavar: str  # empty for a switch
    help: str
    shown: str = ""  # the default in words, where its value would not tell
    number: type[int] | type[float] | None = None  # A flag's value is read as this, if it is not a word such as auto.
    many: bool = False  # the flag may be repeated
    common: bool = False  # `--help` lists it; `--help-all` lists the others too, under the GROUP of their class
    needs: tuple[Option, ...] = ()  # It has no effect without one of these.
    kind: Any = None  # its class


def declared(default: Any, metavar: str, help: str, **more: Any) -> Any:
    return field(default=default, metadata={Declaration: Declaration(default, metavar, help, **more)})


def switch(help: str, default: bool = False, **more: Any) -> Any:
    return declared(default, "", help, **more)


def options_of(kind: type, *only: str, but: tuple[str, ...] = ()) -> dict[str, Declaration]:
    """A field that is not declared is the package's own, and no user can give it."""
    return {
        one.name: replace(one.metadata[Declaration], kind=kind)
        for one in fields(kind)
        if one.metadata and one.name not in but and (one.name in only or not only)
    }
