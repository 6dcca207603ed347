"""The lines or rows of a taxonomy file with their numbers, at half the memory of a list of pairs."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


class Numbered(Sequence[tuple[int, Item]]):
    """`expand` makes an item from its stored form, each time that it is read."""

    def __init__(self, numbers: Sequence[int], stored: list[Any], expand: Callable[[Any], Item]) -> None:
        self._numbers, self._stored, self._expand = numbers, stored, expand

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, Any]], expand: Callable[[Any], Item]) -> "Numbered[Item]":
        numbers, stored = array("q"), []
        for number, item in pairs:
            numbers.append(number)
            stored.append(item)
        return cls(numbers, stored, expand)

    def split(self) -> "Numbered[list[str]]":
        """Lines as rows of words."""
        return Numbered(self._numbers, self._stored, str.split)

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        return zip(self._numbers, map(self._expand, self._stored), strict=True)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Numbered(self._numbers[index], self._stored[index], self._expand)
        return self._numbers[index], self._expand(self._stored[index])
