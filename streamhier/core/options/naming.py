"""Naming an option in a message: `option.top_k(3)` reads `top_k=3` in Python, and `--top-k 3` on the command line."""

import os
import shlex
from dataclasses import dataclass

_as_flags = False  # for the whole process, since messages are also made on the workers' threads


@dataclass(frozen=True)
class Option:
    name: str
    value: object = ...

    def __call__(self, value: object) -> "Option":
        return Option(self.name, os.fspath(value) if isinstance(value, os.PathLike) else value)

    def __str__(self) -> str:
        return self.as_flag() if _as_flags else self.as_argument()

    def as_flag(self) -> str:
        words = ("no-" if self.value is False else "") + self.name.replace("_", "-")
        flag = f"-{words}" if len(words) == 1 else f"--{words}"
        if self.value is ... or isinstance(self.value, bool):
            return flag
        value = shlex.quote(str(self.value))
        return (
            f"{flag} '{value}'" if len(value) == 1 and not value.isalnum() else f"{flag} {value}"
        )  # a mark stands out

    def as_argument(self) -> str:
        if self.value is ...:
            return f"`{self.name}`"
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value!r}"


class _Options:
    def __getattr__(self, name: str) -> Option:
        if name.startswith("_"):
            raise AttributeError(name)
        return Option(name)


option = _Options()


def spelt_as_flags() -> bool:
    return _as_flags


def spell(*, flags: bool) -> None:
    global _as_flags
    _as_flags = flags
