"""scikit-learn's y as the engine's labels, and the engine's classes back in the form that y had."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from streamhier.core.errors import InputError
from streamhier.reading.batch import Label
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import SEQUENCES, BadRow, OverLimit
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy

PLAIN, PATHS, COLUMNS = "single labels", "paths", "a table with a column for each level"
_ONE_LABEL = "a document needs exactly one label here; `streamhier.train` takes several"


class Targets(NamedTuple):
    form: str
    values: np.ndarray  # as given: a table for COLUMNS, and otherwise one item a document
    labels: list[Label]

    @classmethod
    def of(cls, y: Any, separator: str | None, *, named: bool) -> "Targets":
        """`named`: there is a taxonomy, so a single name may mean a node at any level."""
        form, values = _form_and_values(y)
        syntax, known, labels = LabelSyntax(separator), {}, []
        for row, value in enumerate(values.tolist()):
            spelling = value if form == PLAIN else tuple(value)
            try:
                if form == PATHS and any(isinstance(step, SEQUENCES) for step in spelling):
                    raise BadRow(_ONE_LABEL)
                if spelling not in known:
                    known[spelling] = _label(syntax, spelling, named)
            except (BadRow, OverLimit) as fault:
                raise InputError(f"y[{row}]: {fault}") from None
            labels.append(known[spelling])
        return cls(form, values, labels)

    @property
    def are_numbers(self) -> bool:
        return self.form == PLAIN and self.values.dtype.kind in "iu"

    def standing_for(self, labels: list[Label]) -> "Targets":
        """With each number taken as a position in `labels`."""
        if len(set(labels)) < len(labels):
            raise InputError("class_paths names a class twice; give each once, as np.unique(y) does")
        if len(rows := np.flatnonzero((self.values < 0) | (self.values >= len(labels)))):
            raise InputError(
                f"y[{rows[0]}]: {self.values[rows[0]]} is not a position among the {len(labels)} class_paths"
            )
        return self._replace(labels=[labels[number] for number in self.values.tolist()])


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes so far, sorted, each as y first spelled it."""

    form: str
    values: np.ndarray
    labels: list[Label]
    paths: list[tuple[str, ...]]
    trained: np.ndarray  # bool: False for a class that was only announced

    @classmethod
    def of(cls, parts: list[Targets], taxonomy: Taxonomy, nodes: Iterable[int], separator: str | None) -> "Classes":
        """`nodes` are the model's answers, which include any class that it knows only by its title."""
        form, lookup = parts[0].form, Lookup(taxonomy)
        spelled: dict[tuple[str, ...], tuple[Any, Label]] = {}
        for part in parts:
            firsts = {label: row for row, label in reversed(list(enumerate(part.labels)))}
            for label, row in sorted(firsts.items(), key=lambda item: item[1]):
                spelled.setdefault(path_of(label, lookup), (part.values[row], label))
        answers = {tuple(taxonomy.path(node)) for node in nodes}
        for path in answers - spelled.keys():
            spelled[path] = _spelling(path, parts[0], lookup, separator), Label(path)
        paths = sorted(spelled, key=lambda path: spelled[path][0] if form == PLAIN else path)
        values = _array(form, [spelled[path][0] for path in paths], [part.values for part in parts])
        trained = np.array([path in answers for path in paths])
        return cls(form, values, [spelled[path][1] for path in paths], paths, trained)

    @property
    def targets(self) -> Targets:
        return Targets(self.form, self.values, self.labels)


def check_alike(earlier: Targets, later: Targets) -> None:
    kinds = [_kind(targets) for targets in (earlier, later)]
    if kinds[0] != kinds[1]:
        raise InputError(f"the labels were given as {kinds[0]} and now as {kinds[1]}; keep to one form")


def path_of(label: Label, lookup: Lookup) -> tuple[str, ...]:
    place = lookup.find(label)
    return (*lookup.taxonomy.path(place.node), *place.rest)


def _kind(targets: Targets) -> str:
    if targets.form != PLAIN:
        return targets.form
    return "strings" if isinstance(targets.values[0], str) else "numbers"


def _form_and_values(y: Any) -> tuple[str, np.ndarray]:
    if y is None:
        raise InputError("HierarchicalClassifier requires y to be passed, but the target y is None")
    values = _objects(y) if isinstance(y, list | tuple) and _are_paths(y) else np.asarray(y)
    if values.ndim == 2 and values.shape[1] > 1:
        return COLUMNS, values
    if values.ndim == 1 and values.dtype == object and _are_paths(values):
        return PATHS, values
    values = column_or_1d(values, warn=True)
    assert_all_finite(values, input_name="y")
    if values.dtype.kind not in "iubU" and not all(isinstance(value, str) for value in values):
        check_classification_targets(values)
    return PLAIN, values


def _are_paths(values: Any) -> bool:
    return len(values) > 0 and all(isinstance(value, SEQUENCES) for value in values)


def _label(syntax: LabelSyntax, spelling: Any, named: bool) -> Label:
    labels = syntax.from_levels(spelling) if isinstance(spelling, tuple) else syntax.from_cell("label", spelling)
    if len(labels) != 1:
        raise BadRow(_ONE_LABEL)
    return Label(labels[0].parts, labels[0].bare and named)


def _spelling(path: tuple[str, ...], like: Targets, lookup: Lookup, separator: str | None) -> Any:
    """How y would have written a class that it never mentioned."""
    if like.form != PLAIN:
        return list(path)
    if _kind(like) == "numbers":
        if not path[-1].isdecimal() or str(int(path[-1])) != path[-1]:
            raise InputError(f'y holds numbers, but the class "{path[-1]}" is not one; give strings, or titles=False')
        return int(path[-1])
    by_name = like.labels[0].bare and path_of(Label(path[-1:], bare=True), lookup) == path
    return path[-1] if by_name else (separator or " > ").join(path)


def _array(form: str, values: list[Any], given: list[np.ndarray]) -> np.ndarray:
    if form == PATHS:
        return _objects([value.copy() if hasattr(value, "copy") else value for value in values])
    if form == COLUMNS:
        width = max(map(len, values))
        values = [[*value, *[""] * (width - len(value))] for value in values]
    return np.array(values, object if any(array.dtype == object for array in given) else None)


def _objects(items: Any) -> np.ndarray:
    """One dimension, even if the items are sequences of one length."""
    return np.fromiter(items, object, len(items))
