"""From the ways that people write labels to `Label`s."""

import ast
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamhier.limits import MAX_DEPTH
from streamhier.reading.batch import Label
from streamhier.reading.options import ReadOptions
from streamhier.reading.values import SEQUENCES, BadRow, OverLimit, as_name, shown

Labels = tuple[Label, ...]  # of one document, distinct

_PATH_FIELDS = ("path", "paths")
_PLURAL_FIELDS = ("labels", "paths", "tags")
_QUOTED = r"""(?:"[^"\\\n]*"|'[^'\\\n]*')"""
_LIST = rf"\[{_QUOTED}(?:, ?{_QUOTED}){{0,999}}\]"
_LIST_IN_CELL = re.compile(rf"{_LIST}|\[{_LIST}(?:, ?{_LIST}){{0,999}}\]")


class LabelSyntax(NamedTuple):
    """The options that bear on labels. Methods raise BadRow, and give no labels for an empty value."""

    separator: str | None = None
    label_separator: str | None = None
    code_levels: tuple[int, ...] = ()

    @classmethod
    def of(cls, options: ReadOptions) -> "LabelSyntax":
        return cls(options.separator, options.label_separator, options.code_levels)

    def from_field(self, name: str, value: Any) -> Labels:
        """The value of a JSON key. Under `path` and `paths`, even a single name starts at the top level."""
        labels = self.from_cell(name, value)
        if name in _PATH_FIELDS and not isinstance(value, SEQUENCES):
            return tuple(dict.fromkeys(Label(label.parts) for label in labels))
        return labels

    def from_cell(self, name: str, value: Any) -> Labels:
        """The value in the column `name`, which is in lower case."""
        if isinstance(value, SEQUENCES):
            return self._from_list(name, value)
        cell = as_name(value, "label")
        if _LIST_IN_CELL.fullmatch(cell) and cell.isprintable():  # as pandas writes a list
            return self._from_list(name, ast.literal_eval(cell))
        if self.label_separator is not None:
            return self.from_names(cell.split(self.label_separator))
        if name in _PLURAL_FIELDS and (mark := next((m for m in ";|" if m in cell and m != self.separator), None)):
            raise BadRow(f"{shown(cell)} looks like several labels; if so, give --label-separator '{mark}'")
        return self.from_names([cell])

    def from_names(self, names: Iterable[str]) -> Labels:
        """Several labels, each a bare name or a path with separators."""
        return tuple(dict.fromkeys(label for name in names if (label := self._label(name.strip()))))

    def from_levels(self, values: Iterable[Any]) -> Labels:
        """One value a level, from the top. The deeper ones may be empty."""
        parts = checked_path([value.strip() if type(value) is str else as_name(value, "label") for value in values])
        return (Label(parts),) if parts else ()

    def split(self, path: str) -> tuple[str, ...]:
        if self.separator is None and path.rfind(">") == 0:  # ">50K" is a name
            return checked_path([path])
        parts = [part.strip() for part in path.split(self.separator or ">")]
        return checked_path(parts if parts[0] else parts[1:])

    def prefixes(self, code: str) -> tuple[str, ...]:
        prefixes = [code[:length] for length in self.code_levels if length <= len(code)]
        if len(code) not in self.code_levels or not all(prefix[-1].isalnum() for prefix in prefixes):
            levels = ",".join(map(str, self.code_levels))
            hint = "has it lost a leading zero?" if code.isdigit() else "correct the code or the option"
            raise BadRow(f"the label {shown(code)} is not a code that fits --code-levels {levels}; {hint}")
        return checked_path(prefixes)

    def _label(self, name: str) -> Label | None:
        parts = self.split(name)
        if len(parts) == 1 and self.code_levels:
            return Label(self.prefixes(parts[0]))
        return Label(parts, len(parts) == 1) if parts else None

    def _from_list(self, name: str, values: Any) -> Labels:
        nested = not set(map(type, values)).isdisjoint(SEQUENCES)
        if not nested and not self._lists_labels(name, len(values)):
            return self.from_levels(values)
        labels: list[Label] = []
        for value in values:
            if isinstance(value, SEQUENCES):
                labels += self.from_levels(value)
            elif label := self._label(as_name(value, "label")):
                labels.append(Label(label.parts) if name in _PATH_FIELDS else label)
        return tuple(dict.fromkeys(labels))

    def _lists_labels(self, name: str, length: int) -> bool:
        """Whether a flat list is several labels rather than one path."""
        if name == "path" or name in _PLURAL_FIELDS:
            return name != "path"
        if length <= 1 or self.label_separator is not None:
            return True
        if self.separator is not None or "path" in name:
            return False
        raise BadRow(
            f"the list in {shown(name)} could be one path or several labels; "
            "give --separator '>' for a path, or --label-separator ',' for several labels"
        )


def checked_path(parts: list[str]) -> tuple[str, ...]:
    """The parts without the empty ones at the end."""
    while parts and not parts[-1]:
        parts.pop()
    if len(parts) > MAX_DEPTH:
        raise OverLimit(f"the path has {len(parts):,} levels, over the limit of {MAX_DEPTH}; check --separator")
    if "\0" in "".join(parts):
        raise BadRow(f"the label {shown(' > '.join(parts))} holds a NUL character; remove it")
    if "" in parts:
        raise BadRow(f"level {parts.index('') + 1} of the path {shown(' > '.join(parts))} is empty; fill it in")
    return tuple(parts)
