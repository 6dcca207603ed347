"""Documents as mappings: the objects of JSON Lines, and dicts from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamhier.reading.builder import Row, Shape
from streamhier.reading.columns import LABEL_KEYS, Columns, find_columns, plain_name
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.memo import shared_memo
from streamhier.reading.options import ReadOptions
from streamhier.reading.values import BadRow, as_embedding, as_name, as_text, as_vector, joined_texts, shown


@dataclass(frozen=True)
class RecordLayout:
    """Which keys hold what."""

    shape: Shape
    syntax: LabelSyntax
    text: tuple[str, ...]  # or the one key of the vector
    labels: tuple[tuple[str, str], ...]  # each key and its plain name; the first that has a label counts
    levels: tuple[str, ...]  # instead of `labels`: one key a level
    id: str
    keep: tuple[str, ...]
    columns: Columns
    known: frozenset[str] | None  # Any other key is reported. None where the user has named all that is read

    @classmethod
    def of(cls, keys: Sequence[str], options: ReadOptions, *, labelled: bool) -> "RecordLayout":
        """From the keys of the first records. Raises UnknownColumns."""
        vectors = "vector" in keys and "text" not in keys and not options.text and not options.vector
        names = ["text" if vectors and key == "vector" else key for key in keys]
        columns = find_columns(names, options, labelled=labelled, records=True)._replace(names=tuple(keys))
        named = tuple(keys[at] for at in columns.label)
        choices = named
        if labelled and not options.label:
            choices = (*(key for key in named if key not in LABEL_KEYS), *LABEL_KEYS)
        chosen = bool(options.text and options.label) if labelled else bool(options.text or "text" in names)
        return cls(
            Shape(labelled, vectors, columns.kept, options.dimensions),
            LabelSyntax.of(options),
            text=tuple(keys[at] for at in columns.text),
            labels=() if len(named) > 1 else tuple((key, plain_name(key)) for key in choices),
            levels=named if len(named) > 1 else (),
            id="id" if columns.id is None else keys[columns.id],
            keep=tuple(keys[at] for at in columns.keep),
            columns=columns._replace(vectors=vectors),
            known=None if chosen and not options.keep_all else frozenset([*keys, *LABEL_KEYS, "id"]),
        )

    def fill(self, row: Row, record: Mapping[str, Any]) -> None:
        if self.keep:
            row.kept = [record.get(key) for key in self.keep]
        if self.known is not None and not self.known.issuperset(record):
            row.late_keys = record.keys() - self.known
        row.id = as_name(record.get(self.id), "id")
        values = [record[key] for key in self.text if key in record]
        if not values and self.text:
            raise BadRow(f"the record has no {shown(self.text[0])}; add it, or name the right key with --text")
        if len(self.text) == 1:
            row.content = as_vector(values[0]) if self.shape.vectors else as_text(values[0])
        else:
            row.content = joined_texts(map(record.get, self.text))
        if self.columns.dense is not None:
            row.dense = as_embedding(record.get(self.columns.names[self.columns.dense]))
        row.labels = self._labels(record)

    def _labels(self, record: Mapping[str, Any]) -> Labels:
        if self.levels:
            return self.syntax.from_levels([record.get(key) for key in self.levels])
        for key, name in self.labels:
            if key in record and (labels := self._field_labels(name, record[key])):
                return labels
        return ()

    def _field_labels(self, name: str, value: Any) -> Labels:
        if type(value) is list and set(map(type, value)) == {str}:
            remembered = shared_memo(_interpret_list, self.syntax)[name, *value]
            return remembered or self.syntax.from_field(name, value)
        return self.syntax.from_field(name, value)


def _interpret_list(syntax: LabelSyntax, spelling: tuple[str, ...]) -> Labels:
    """`spelling` is the name of the key, then the items of its list."""
    return syntax.from_field(spelling[0], spelling[1:])
