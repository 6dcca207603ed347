"""Documents as mappings: the objects of JSON Lines, and dicts from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.builder import Contents, Row
from streamhier.reading.columns import LABEL_KEYS, Columns, UnknownColumns, find_columns, plain_name
from streamhier.reading.formats.own_tables import review_options
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.memo import shared_memo
from streamhier.reading.values import BadRow, as_embedding, as_name, as_text, as_vector, joined_texts, shown


@dataclass(frozen=True, eq=False)
class RecordLayout:
    """Which keys hold what."""

    shape: Contents
    syntax: LabelSyntax
    text: tuple[str, ...]  # or the one key of the vector
    labels: tuple[tuple[str, str], ...]  # each key and its plain name; the first that has a label counts
    levels: tuple[str, ...]  # instead of `labels`: one key a level
    id: str
    keep: tuple[str, ...]
    columns: Columns
    known: frozenset[str] | None  # Any other key is looked into. None where the user has named all that is read
    options: ReadOptions
    awaited: tuple[str, ...]  # keys that the first records lack, and that some record must have

    @classmethod
    def of(cls, seen: Mapping[str, Any], options: ReadOptions, *, labelled: bool, more: bool = False) -> "RecordLayout":
        """From a value for each key of the first records; `more` may have other keys. Raises UnknownColumns."""
        options = review_options(list(seen), options, labelled=labelled)
        plain, trained = set(map(plain_name, seen)), () if options.text else options.remembered.text
        expected = [*options.named_columns] if more else []
        if "text" not in plain and not plain.isdisjoint(map(plain_name, trained)):
            expected += trained  # A record need not spell out an empty value.
        unseen = [name for name in dict.fromkeys(expected) if plain_name(name) not in plain]
        keys = [*seen, *unseen]
        vectors = "vector" in keys and "text" not in keys and not options.text and not options.vector
        names = ["text" if vectors and key == "vector" else key for key in keys]
        columns = find_columns(names, options, labelled=labelled, records=True, first_rows=[[*seen.values()]].copy)
        columns = columns._replace(names=tuple(keys))
        named = tuple(keys[at] for at in columns.label)
        choices = named
        if labelled and not options.label:
            choices = (*(key for key in named if key not in LABEL_KEYS), *LABEL_KEYS)
        chosen = bool(options.text and options.label) if labelled else bool(options.text or "text" in names)
        needed = {
            *options.text,
            options.within,
            options.group,
            *(trained if columns.unused else ()),
        }  # One may have been renamed.
        return cls(
            Contents(labelled, vectors, columns.kept, options.dimensions),
            LabelSyntax.of(options)._replace(one_hot=(named if columns.one_hot else ())),
            text=tuple(keys[at] for at in columns.text),
            labels=() if len(named) > 1 else tuple((key, plain_name(key)) for key in choices),
            levels=named if len(named) > 1 else (),
            id="id" if columns.id is None else keys[columns.id],
            keep=tuple(keys[at] for at in columns.keep),
            columns=columns._replace(vectors=vectors),
            known=None if chosen and not options.keep_all else frozenset([*keys, *LABEL_KEYS, "id"]),
            options=options,
            awaited=tuple(name for name in unseen if name in needed),
        )

    def late_key(self, keys: Iterable[Any]) -> str | None:
        """One of these that would have been read, had the first records had it."""
        new = (key for key in keys if self.known and key not in self.known and isinstance(key, str))
        return next((key for key in new if _would_be_read(self, key)), None)

    def check_seen(self, source: str, unseen: Sequence[str]) -> None:
        """`unseen` are those of `awaited` that no record had."""
        for key in unseen:
            flags = {self.options.within: option.within, self.options.group: option.group}
            remedy = f"correct {flags[key]}" if key in flags else f"add it, or name the keys with {option.text}"
            found = ", ".join(shown(name) for name in self.columns.names[:40] if name not in self.awaited)
            raise InputError(f"{source}:1: no record has the key {shown(key)} (found: {found}); {remedy}")

    def fill(self, row: Row, record: Mapping[str, Any]) -> None:
        if self.keep:
            row.kept = [record.get(key) for key in self.keep]
        row.id = as_name(record.get(self.id), "id")
        if self.known is not None and not self.known.issuperset(record) and (key := self.late_key(record)):
            raise BadRow(
                f"the first records lack the key {shown(key)}; name all to read with {option.text}, {option.label} or "
                f"{option.keep}"
            )
        values = [record[key] for key in self.text if key in record]
        if not values and self.text:
            raise BadRow(f"the record has no {shown(self.text[0])}; add it, or name the right key with {option.text}")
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


@lru_cache(1 << 14)
def _would_be_read(layout: RecordLayout, key: str) -> bool:
    try:
        keys = dict.fromkeys([*layout.columns.names, key])
        wider = RecordLayout.of(keys, layout.options, labelled=layout.shape.labelled).columns
    except UnknownColumns:
        return True
    return key in (*wider.text_names, *wider.label_names, *wider.kept)


def _interpret_list(syntax: LabelSyntax, spelling: tuple[str, ...]) -> Labels:
    """`spelling` is the name of the key, then the items of its list."""
    return syntax.from_field(spelling[0], spelling[1:])
