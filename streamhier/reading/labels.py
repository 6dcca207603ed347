"""From the ways that people write labels to `Label`s."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any, NamedTuple

from streamhier.core.options.limits import MAX_DEPTH
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Label
from streamhier.reading.values import SEQUENCES, BadLabel, BadRow, OverLimit, as_name, composed, shown

Labels = tuple[Label, ...]  # of one document, distinct

_PATH_FIELDS = ("path", "paths")
_PLURAL_FIELDS = ("labels", "paths", "tags")
_QUOTED = r"""(?:"[^"\\\n]*"|'[^'\\\n]*')"""
_LIST = rf"\[{_QUOTED}(?:, ?{_QUOTED}){{0,999}}\]"
_LIST_IN_CELL = re.compile(rf"{_LIST}|\[{_LIST}(?:, ?{_LIST}){{0,999}}\]")
_PRINTED_ARRAY = re.compile(rf"\[{_QUOTED}(?:\s+{_QUOTED}){{1,999}}\]")  # NumPy's, which Dask makes of an array
URI = r"<[a-zA-Z]\w+:[^\s<>]+>|https?://[^\s<>]+"
_URIS = re.compile(rf"(?:(?:{URI})(?:\s+|$))+")
TICKS = dict.fromkeys(("0", "0.0", "0.", "false", ""), False) | dict.fromkeys(("1", "1.0", "1.", "true"), True)
_ONE_HOT = re.compile(r"\[[01](\.0?)?([, ] ?[01](\.0?)?){2,}\]")
_EMPTY_RANK = re.compile(r"([a-z]|sk|D_\d+)__")  # as QIIME writes a rank that is not known
RANGE = re.compile(r"(\w+)\s?[-–]\s?(\w+)")


class LabelSyntax(NamedTuple):
    """The options that bear on labels. Methods raise BadLabel, and give no labels for an empty value."""

    separator: str | None = None
    label_separator: str | None = None
    code_levels: tuple[int, ...] = ()
    code_separator: str | None = None
    padded_codes: bool = False
    skip_empty_levels: bool = False
    nowhere: str | None = None
    class_names: tuple[str, ...] = ()  # that the numbers from 0 stand for
    one_hot: tuple[str, ...] = ()  # the class of each column of labels, whose cells are 0 or 1

    @classmethod
    def of(cls, options: ReadOptions) -> "LabelSyntax":
        given: list[Any] = [getattr(options, name) for name in cls._fields[:-2]]
        return cls(*given)._replace(class_names=options.remembered.class_names)

    def from_field(self, name: str, value: Any) -> Labels:
        """The value of a JSON key. Under `path` and `paths`, even a single name starts at the top level."""
        labels = self.from_cell(name, value)
        if name in _PATH_FIELDS and not isinstance(value, SEQUENCES):
            return tuple(dict.fromkeys(Label(label.parts) for label in labels))
        return labels

    def from_cell(self, name: str, value: Any) -> Labels:
        """The value in the column `name`, which is in lower case."""
        if isinstance(value, (*SEQUENCES, dict)):
            return self._from_list(name, [value] if isinstance(value, dict) else value)
        cell = as_name(value, "label")
        if cell.startswith(("[", "{")) and (items := self._items(name, cell)) is not None:
            return self._from_list(name, items)
        if (mark := self.label_separator) and "\\" + mark in cell and self.separator != "\\":
            names = re.split(rf"(?<!\\){re.escape(mark)}", cell)
            return self.from_names(name.replace("\\" + mark, mark) for name in names)
        if ":" in cell and not (mark and mark in cell) and _URIS.fullmatch(cell):
            return self.from_names(cell.split())
        if mark and cell != self.nowhere:
            return self.from_names(cell.split(mark))
        if name in _PLURAL_FIELDS and (mark := next((m for m in ";|" if m in cell and m != self.separator), None)):
            raise BadLabel(f"{shown(cell)} looks like several labels; if so, give {option.label_separator(mark)}")
        return self.from_names([cell])

    def _items(self, name: str, cell: str) -> list[Any] | None:
        """Of a list that was written into a cell."""
        if cell == "[]" or _PRINTED_ARRAY.fullmatch(cell):
            return [item[1:-1] for item in re.findall(_QUOTED, cell)]
        if _LIST_IN_CELL.fullmatch(cell) and cell.isprintable():  # as pandas writes it
            return list(ast.literal_eval(cell))
        with suppress(ValueError, RecursionError):
            if cell.startswith(('{"', '[{"', '["', '[["')):
                return list(json.loads(cell if cell[0] == "[" else f"[{cell}]"))
        if _ONE_HOT.fullmatch(cell):
            return re.split(r"[\s,]+", cell[1:-1])
        if re.fullmatch(r"\[[^][]+\]", cell) and (name in _PLURAL_FIELDS or self.label_separator):
            return list(cell[1:-1].split(self.label_separator or ","))
        return None

    def from_names(self, names: Iterable[str]) -> Labels:
        """Several labels, each a bare name or a path with separators."""
        return tuple(dict.fromkeys(label for name in names if (label := self._label(name.strip()))))

    def from_levels(self, values: Iterable[Any]) -> Labels:
        """One value a level, from the top. The deeper ones may be empty."""
        if self.one_hot:
            return self._ticked(self.one_hot, values)
        parts = self.path([value.strip() if type(value) is str else as_name(value, "label") for value in values])
        return (Label(parts),) if parts else ()

    def _ticked(self, names: Iterable[str], values: Iterable[Any]) -> Labels:
        cells = {name: as_name(value, "label") for name, value in zip(names, values, strict=True)}
        if odd := [name for name, cell in cells.items() if cell.lower() not in TICKS]:
            raise BadLabel(
                f"{shown(odd[0])} is {shown(cells[odd[0]])}, among columns that each mark a class; give 0 or 1"
            )
        return self.from_names(name for name, cell in cells.items() if TICKS[cell.lower()]) or (Label(()),)

    def path(self, parts: list[str]) -> tuple[str, ...]:
        if "__" in "".join(parts):
            parts = [part for part in parts if not _EMPTY_RANK.fullmatch(part)]
        return checked_path(list(filter(None, parts)) if self.skip_empty_levels else parts)

    def split(self, path: str) -> tuple[str, ...]:
        if "<" in path and bare_uri(path) != path:
            return (bare_uri(path),)
        if "://" in path and self.separator is None and re.search(r"<\w+://\S+>", path):
            raise BadLabel(
                f"{shown(path)} has a URI among other text; give it alone, or name the {option.label_separator}"
            )
        if self.separator is None and path.rfind(">") == 0:  # ">50K" is a name
            return checked_path([path])
        parts = [part.strip() for part in path.split(self.separator or ">")]
        return self.path(parts if parts[0] else parts[1:])

    @property
    def has_codes(self) -> bool:
        return bool(self.code_levels or self.code_separator)

    def code_range(self, code: str) -> tuple[str, str] | None:
        """The ends of a top-level code such as "31-33"."""
        ends = RANGE.fullmatch(code) if self.code_levels else None
        return (ends[1], ends[2]) if ends and len(ends[1]) == len(ends[2]) == self.code_levels[0] else None

    def prefixes(self, code: str) -> tuple[str, ...]:
        """A code's path: the codes of its ancestors, and its own."""
        if self.code_separator:
            if not all(pieces := code.split(self.code_separator)):
                raise BadLabel(f"the code {shown(code)} has an empty part; correct it, or {option.code_separator}")
            return tuple(accumulate(checked_path(pieces), lambda above, piece: f"{above}{self.code_separator}{piece}"))
        lengths = self.code_levels[-1:] if self.padded_codes else self.code_levels
        if self.padded_codes and re.fullmatch(r"-\d", code[lengths[0] :]):  # a check digit
            code = code[:-2]
        prefixes = [code[:length] for length in self.code_levels if length <= len(code)]
        if len(code) not in lengths or not all(prefix[-1].isalnum() for prefix in prefixes):
            if self.code_range(code):
                return (code,)
            levels = ",".join(map(str, self.code_levels))
            hint = "has it lost a leading zero?" if code.isdigit() else "correct the code or the option"
            hint = (
                f"if it is padded with zeros, give {option.padded_codes(True)}"
                if re.fullmatch(r"\d+0-\d", code)
                else hint
            )
            raise BadLabel(f"the label {shown(code)} is not a code that fits {option.code_levels(levels)}; {hint}")
        if self.padded_codes:
            prefixes = list(dict.fromkeys(prefix + re.sub(r"\w", "0", code[len(prefix) :]) for prefix in prefixes))
        return checked_path(prefixes)

    def _label(self, name: str) -> Label | None:
        name = composed(name)
        if self.class_names and name.isdecimal() and len(name) < 9 and int(name) < len(self.class_names):
            return (named := self._label(self.class_names[int(name)])) and named._replace(number=name)
        if self.class_names and name == "-1":  # Hugging Face's mark of a document that has no label yet
            return None
        if self.nowhere and name == composed(self.nowhere):
            return Label((self.nowhere,))
        parts = (name,) if name.isalnum() and not self.separator else self.split(name)
        if len(parts) == 1 and (self.code_levels or self.code_separator):
            try:
                return Label(self.prefixes(parts[0]))
            except BadRow:
                if re.fullmatch(r"\S*\d\S*|\W*", parts[0]):  # Anything else may be a title.
                    raise
        return Label(parts, len(parts) == 1) if parts else None

    def _from_objects(self, values: Sequence[dict[str, Any]]) -> Labels | None:
        """As other programs list their labels; None if these are in no form that we know."""
        if all("uri" in value or "label" in value for value in values):  # Annif's subjects
            names = (as_name(value.get("uri") or value.get("label"), "label") for value in values)
            return tuple(dict.fromkeys(Label((bare_uri(composed(name)),), bare=True) for name in names if name))
        if all("path" in value and "score" in value for value in values):  # our own answers
            return self._from_list("paths", [value["path"] for value in values])
        if all("name" in value for value in values):  # as shops' APIs give categories
            return self.from_names(as_name(value["name"], "label") for value in values)
        answers: list[Any] = [value.get("taxonomy", value.get("choices")) for value in values]
        if all(isinstance(answer, SEQUENCES) for answer in answers):  # Label Studio's
            return self._from_list("labels", [item for answer in answers for item in answer])
        return None

    def _from_list(self, name: str, values: Any) -> Labels:
        kinds = set(map(type, values))
        if not kinds and name in _PLURAL_FIELDS:
            return (Label(()),)
        if kinds == {dict} and (listed := self._from_objects(values)) is not None:
            return listed
        # No set of labels has a member twice, nor is one made of floats or booleans.
        is_vector = (len(values) > 2 or kinds & {float, bool}) and "path" not in name and self.separator is None
        if is_vector and len(values) > 1 and all(str(value).lower() in TICKS and value != "" for value in values):
            return self._ticked(map(str, range(len(values))), values)
        if kinds.isdisjoint(SEQUENCES) and not self._lists_labels(name, values):
            return self.from_levels(values)
        if kinds == {str} and name not in _PATH_FIELDS:
            return tuple(dict.fromkeys(filter(None, map(_listed, repeat(self), values))))
        labels: list[Label] = []
        for value in values:
            if isinstance(value, SEQUENCES):
                labels += self.from_levels(value)
            elif label := _listed(self, value if type(value) is str else as_name(value, "label")):
                labels.append(Label(label.parts) if name in _PATH_FIELDS else label)
        return tuple(dict.fromkeys(labels))

    def _lists_labels(self, name: str, values: Any) -> bool:
        """Whether a flat list is several labels rather than one path."""
        if name == "path" or name in _PLURAL_FIELDS:
            return name != "path"
        if len(values) <= 1 or self.label_separator is not None:
            return True
        if self.separator is not None and any(self.separator in str(value) for value in values):  # Each is a path.
            return True
        if self.separator is not None or "path" in name:
            return False
        raise BadLabel(
            f"the list in {shown(name)} could be one path or several labels; "
            f"give {option.separator('>')} for a path, or {option.label_separator(',')} for several labels"
        )


@lru_cache(1 << 15)
def _listed(syntax: LabelSyntax, name: str) -> Label | None:
    """Lists of labels seldom repeat, but their members do."""
    return syntax._label(as_name(name, "label"))


def bare_uri(name: str) -> str:
    return name[1:-1] if name.startswith("<") and re.fullmatch(URI, name) else name


def checked_path(parts: list[str]) -> tuple[str, ...]:
    """The parts without the empty ones at the end, and composed."""
    while parts and not parts[-1]:
        parts.pop()
    if len(parts) > MAX_DEPTH:
        raise OverLimit(f"the path has {len(parts):,} levels, over the limit of {MAX_DEPTH}; check {option.separator}")
    if "\0" in (joined := "".join(parts)):
        raise BadLabel(f"the label {shown(' > '.join(parts))} holds a NUL character; remove it")
    if "" in parts:
        cause = f"level {parts.index('') + 1} of the path {shown(' > '.join(parts))} is empty"
        raise BadLabel(f"{cause}; fill it in, or give {option.skip_empty_levels(True)}")
    return tuple(parts) if joined.isascii() else tuple(map(composed, parts))
