"""Which columns of a table, or keys of a record, hold the text, the label and the id."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streamhier.core.options.naming import Option, option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.column_cells import Cells, FirstRows
from streamhier.reading.labels import TICKS
from streamhier.reading.values import shown

Positions = tuple[int, ...]  # of columns

LABEL_KEYS = ("path", "paths", "label", "labels")  # of a record, in order of preference
TEXT_NAMES = (
    *("title", "name", "headline", "subject", "product", "product name", "product title", "item name"),
    *("ticket name", "case name"),
    *("summary", "abstract", "description", "body", "body (html)", "content", "contents", "document", "sentence"),
    "message",
)
ID_NAMES = ("id", "doc id", "docid", "document id", "product id", "item id", "sku", "uuid")
_LABEL_NAMES = (
    (*LABEL_KEYS, "category", "categories", "class", "category path", "taxonomy", "classification"),
    ("category id", "category code", "category name", "class id", "product category", "google product category"),
    ("topic", "tags", "target", "code"),
    ("subject uris", "subjects"),
)
# Names that are often a label's, and often not. The first whose cells may be classes is taken.
_POSSIBLE_LABEL_NAMES = (
    r"(.+ |sub)?(categor(y|ie|ia|ía)|catégorie|[kc]ategor(ie|ia|i|ija|ya)|категория)",
    "genre|subject|component/s|components?",
    "split|(account|nominal|gl) code|expense account",
    "account",
    r"((ticket|issue|product|item|expense) )?type|(.+ )?reason",
    r"(.+ )?(group|department|dept)|section|queue|team",
)
# In a table with amounts of money, these say as much as the description does.
_AMOUNT = re.compile(r"\b(amount|debit|credit|money (in|out)|paid (in|out)|net|total)\b")
_LEDGER_TEXT = re.compile(
    r"payee( name)?|merchant( name)?|counter ?party|beneficiary|paid to.*|supplier|vendor|shop|memo|details|narrative"
)
_LABEL_WORD = re.compile(r"\b(sub ?)*(labels?|paths?|category|categories|class|taxonomy|level|topic|code|target)\b")
_TEXT_ENDING = re.compile(r"[ /](text|description)$")
_NUMBERED_LEVEL = re.compile(r"((?:(?:category|label|class|cat) ?)?(?:level|lvl|tier|l)?) ?(\d\d?)")
_LEVEL_WORD = re.compile(r"level|lvl|tier|sub|l ?\d")  # as "class 1" and "class 2" may be classes
_SUB_LEVEL = re.compile(r"(main |(?:sub ?)*)(category|class|topic|department|dept|group)")


class UnknownColumns(Exception):
    """The columns cannot be told. `recognised` says that the names did look like a header."""

    def __init__(self, cause: str, remedy: str, names: Sequence[str], *, recognised: bool) -> None:
        found = ", ".join(shown(name) for name in names[:40]) + (", ..." if len(names) > 40 else "")
        super().__init__(f"{cause} (found: {found or 'none'}); {remedy}")
        self.recognised = recognised


class Columns(NamedTuple):
    """Positions in `names`."""

    names: tuple[str, ...]
    text: Positions
    label: Positions  # several: one a level. Empty if labels are not wanted
    id: int | None
    keep: Positions
    dense: int | None = None  # the embedding
    vectors: bool = False  # the "text" is a sparse vector
    kept: tuple[str, ...] = ()  # the names under which the columns of `keep` are carried
    one_hot: bool = False  # each column of `label` is a class
    class_names: tuple[str, ...] = ()  # that the file has for the numbers in its column of labels

    @property
    def used(self) -> list[int]:
        return sorted({*self.text, *self.label, *self.keep, *(at for at in (self.id, self.dense) if at is not None)})

    @property
    def text_names(self) -> tuple[str, ...]:
        return tuple(self.names[at] for at in self.text)

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(self.names[at] for at in self.label)

    @property
    def unused(self) -> list[str]:
        used = set(self.used)
        return [name for at, name in enumerate(self.names) if name and at not in used]

    def __str__(self) -> str:
        roles: dict[str, Sequence[str]] = {
            "vectors from" if self.vectors else "text from": self.text_names,
            "vector from": [] if self.dense is None else [self.names[self.dense]],
            "a class each from"
            if self.one_hot
            else "levels from"
            if self.label[1:]
            else "label from": self.label_names,
            "id from": [] if self.id is None else [self.names[self.id]],
            "not using": self.unused[:12],
        }
        return "; ".join(f"{role} {', '.join(map(shown, names))}" for role, names in roles.items() if names)


def plain_name(name: str) -> str:
    """A column's name without its case, spacing and punctuation: " Product_Name" is "product name"."""
    return " ".join(re.split(r"[\s_\-.*\ufeff]+", unicodedata.normalize("NFKC", name[:200]).casefold())).strip()


def find_columns(
    names: Sequence[str], options: ReadOptions, *, labelled: bool, records: bool = False, first_rows: FirstRows = list
) -> Columns:
    """With `records`, the names are the keys of some records, and others may carry their label under LABEL_KEYS."""
    header, schema = _Header(names, options, Cells(first_rows)), options.remembered
    text = header.named(option.text, options.text) or header.remembered(schema.text, options.label)
    header.named_one(option.within, options.within)
    kept = _kept_columns(header, options, labelled=labelled)
    dense = header.named_one(option.vector, options.vector)
    id_column = header.named_one(option.id, options.id)
    id_column = id_column or header.remembered([schema.id] if schema.id else [], ()) or header.usual_id()
    others = {*id_column, *kept.values()}
    label = _label_columns(header, options, text, dense, others, labelled=labelled, records=records)
    if not text:
        text = _text_columns(header, options, label, dense, others, labelled=labelled)
    one_hot = False
    if labelled:
        if not options.label and (label or not records):
            header.check_stand_ins(option.label, schema.label, label, all_there_is=True)
        rest = header.others({*text, *id_column, *dense})
        if ticked := _columns_of_ticks(header, options, label, rest):
            label, one_hot = ticked, True
        label = label or _label_left_over(header, options, rest, records=records)
    else:
        label = ()
    id_at, dense_at = (found[0] if found else None for found in (id_column, dense))
    if options.keep_all:
        kept = _every_column(names, id_at) | kept
    return Columns(tuple(names), text, label, id_at, tuple(kept.values()), dense_at, kept=tuple(kept), one_hot=one_hot)


def _kept_columns(header: "_Header", options: ReadOptions, *, labelled: bool) -> dict[str, int]:
    """Those that come along with each document: for the output, or to tell its group."""
    kept = dict(zip(options.keep, header.named(option.keep, options.keep), strict=True))
    group = options.remembered.group
    if options.group:
        (kept[options.group],) = header.named(option.group, [options.group])
    elif labelled and group and (found := header.remembered([group], ())):
        (kept[group],) = found
    return kept


def _label_columns(
    header: "_Header",
    options: ReadOptions,
    text: Positions,
    dense: Positions,
    others: set[int],
    *,
    labelled: bool,
    records: bool,
) -> Positions:
    """As the user names them; or as in training; or by the usual names; or by the cells."""
    schema = options.remembered
    if options.label:
        label = header.named(option.label, [name for name in options.label if labelled or header.matches(name)])
    else:
        label = header.remembered(schema.label, options.text)
        label = label or header.usual_label({*text, *dense}, labelled=labelled, records=records)
        # A model's later tables have the columns of its first, so only that one is guessed at.
        if labelled and not schema.text and not any(map(header.cells.is_filled, label)):
            label = header.possible_label({*text, *dense, *others}, has_text=bool(text)) or label
    if set(text) & set(label):
        raise header.fault("a column cannot be both text and label", f"change {option.text} or {option.label}")
    if set(dense) & {*text, *label}:
        raise header.fault("a column of vectors cannot be text or label too", f"change {option.vector}")
    return label


def _text_columns(
    header: "_Header", options: ReadOptions, label: Positions, dense: Positions, others: set[int], *, labelled: bool
) -> Positions:
    """Where neither the user nor the training has named them."""
    trained = options.remembered.text
    text = header.usual_text({*label, *dense})
    if (options.needs_text or not dense) and not header.absent(trained):
        if labelled and not trained:
            text = header.with_texts_by_cells(text, label, {*dense, *others})
        text = text or header.only_other({*label, *dense, *others})
    rest = header.others({*text, *label, *dense, *others})
    header.check_stand_ins(option.text, trained, text, all_there_is=not rest)
    return text


def _columns_of_ticks(header: "_Header", options: ReadOptions, label: Positions, rest: Positions) -> Positions:
    """Those of which each is a class, and marks its documents with a 1; none if the table is not of that kind."""
    has_levels = any(_LEVEL_WORD.search(plain_name(header.names[at])) for at in level_columns(header.names))
    if len(label) == 1 or len(rest) < 2 or has_levels:
        return ()
    ticks = _ticks(rest, header.cells.rows)
    if options.remembered.one_hot and label and not options.label:
        return tuple(at for at in rest if at in ticks or at in label)
    marked = label or rest
    least_ticked = 2 if len(label) == 2 else 1  # Two numbered levels may start with a run of zeros.
    return marked if set(marked) <= ticks.keys() and sum(ticks[at] for at in marked) >= least_ticked else ()


def _label_left_over(header: "_Header", options: ReadOptions, rest: Positions, *, records: bool) -> Positions:
    """Where no column is known to hold the label. Later records may still have one."""
    if len(rest) == 1 and (options.code_levels or options.code_separator):
        return rest
    if rest:
        raise header.fault("cannot tell which column holds the label", f"name it with {option.label} (once a level)")
    if not records:
        raise header.fault(
            "there is no column left for the label", f"give a file with labels, or correct {option.text}"
        )
    return ()


def _ticks(columns: Sequence[int], rows: Iterable[Sequence[Any]]) -> dict[int, bool]:
    """Those that have only 0 or 1, and whether they have a 1."""
    sample = list(rows)
    cells = {at: {TICKS.get(str(row[at]).strip().lower()) for row in sample if at < len(row)} for at in columns}
    return {at: True in own for at, own in cells.items() if own and None not in own}


def _every_column(names: Sequence[str], id_at: int | None) -> dict[str, int]:
    """Each under a name of its own. The output has a column "id" already."""
    columns: dict[str, int] = {}
    for at, name in enumerate(names):
        while not name or name in columns:
            name = f"{name or 'column'}_{at + 1}"
        if (at, name) != (id_at, "id"):
            columns[name] = at
    return columns


def level_columns(names: Sequence[str]) -> Positions:
    """Columns such as "level 1" and "level 2", or "category" and "subcategory", from the top."""
    families: dict[str, list[tuple[int, int]]] = {}
    for at, name in enumerate(map(plain_name, names)):
        if (match := _NUMBERED_LEVEL.fullmatch(name)) and match[1]:
            families.setdefault(match[1].strip() + "#", []).append((int(match[2]), at))
        elif match := _SUB_LEVEL.fullmatch(name):
            families.setdefault(match[2], []).append((match[1].count("sub"), at))
    # "label 1" and "label 2" are as likely to be two labels as two levels.
    found = [sorted(family) for stem, family in families.items() if len(dict(family)) > 1 and stem != "label#"]
    return tuple(at for _, at in found[0]) if len(found) == 1 else ()


class _Header:
    def __init__(self, names: Sequence[str], options: ReadOptions, cells: Cells) -> None:
        self.names, self.cells = names, cells
        self._plain = [plain_name(name) for name in names]
        trained = (name for name in (*options.remembered.text, *options.remembered.label) if not name.isdecimal())
        given = map(plain_name, (*options.named_columns, "id", *trained))
        known = {"text", *TEXT_NAMES, *ID_NAMES, *_LABEL_NAMES[0], *given}
        self._recognised = not known.isdisjoint(self._plain)

    def fault(self, cause: str, remedy: str) -> UnknownColumns:
        return UnknownColumns(cause, remedy, self.names, recognised=self._recognised)

    def matches(self, name: str) -> list[int]:
        exact = [at for at, own in enumerate(self.names) if own == name]
        return exact or self._among([plain_name(name)])

    def named(self, flag: Option, names: Sequence[str]) -> Positions:
        positions: list[int] = []
        for name in names:
            found = self.matches(name)
            if not found:
                raise self.fault(f"there is no column {shown(name)}", f"correct {flag}")
            positions += self._distinct(found)
        return tuple(positions)

    def named_one(self, flag: Option, name: str | None) -> Positions:
        return self.named(flag, [name]) if name else ()

    def remembered(self, names: Sequence[str], claimed: Sequence[str]) -> Positions:
        """The columns that training used, if all are here and the user has not `claimed` one for something else."""
        taken = {at for name in claimed for at in self.matches(name)}
        found = [self.matches(name) for name in names if not name.isdecimal()]
        if len(found) < len(names) or not all(len(one) == 1 and one[0] not in taken for one in found):
            return ()
        return tuple(one[0] for one in found)

    def absent(self, trained: Sequence[str]) -> list[str]:
        return [name for name in trained if not name.isdecimal() and not self.matches(name)]

    def check_stand_ins(
        self, flag: Option, trained: Sequence[str], found: Sequence[int], *, all_there_is: bool
    ) -> None:
        """Our own names, such as "text", are unmistakable. Nor do they say what a model's text was, as "title" does."""
        ours = {"text", *LABEL_KEYS}
        absent = self.absent(trained)
        unmistakable = {self._plain[at] for at in found} <= ours and (
            flag == option.text or len(absent) == len(trained)
        )
        if absent and not (found and (unmistakable or (all_there_is and ours.issuperset(map(plain_name, trained))))):
            cause = f"the model was trained with the column {shown(absent[0])}, which is not here"
            if {"model mark", "level scores"} & set(self._plain):
                raise self.fault(cause, f"an output has it if `predict` is given {option.keep(absent[0])}")
            raise self.fault(cause, f"add it, or name the columns to read with {flag}")

    def others(self, taken: set[int]) -> Positions:
        return tuple(at for at, name in enumerate(self._plain) if name and at not in taken)

    def usual_id(self) -> Positions:
        return next((self._distinct(found) for name in ID_NAMES if (found := self._among([name]))), ())

    def usual_label(self, taken: set[int], *, labelled: bool, records: bool) -> Positions:
        if records and (keys := [self.names.index(key) for key in LABEL_KEYS if key in self.names]):
            return (keys[0],)
        levels = self._distinct(level_columns(self.names))
        for tier, names in enumerate(_LABEL_NAMES):
            found = tuple(at for at in self._among(names) if at not in taken and at not in levels)
            if labelled and len(found) + bool(levels) > 1:
                filled = tuple(filter(self.cells.is_filled, found))
                found = filled if filled or levels else found[:1]
            if labelled and len(found) + bool(levels) > 1:
                choices = " or ".join(shown(self.names[at]) for at in (*found, *levels[:1]))
                raise self.fault(f"the label could be in {choices}", f"choose with {option.label} (once a level)")
            if found or (levels and tier == 0):
                return found + levels
        return ()

    def possible_label(self, taken: set[int], *, has_text: bool) -> Positions:
        """A "subject" is a text, unless there is another."""
        free = [at for at in self.others(taken) if self.cells.may_be_classes(at)]
        if not self.cells.are_known or not (has_text or "title" in self._plain):
            free = [at for at in free if self._plain[at] != "subject"]
        for pattern in _POSSIBLE_LABEL_NAMES:
            if len(found := [at for at in free if re.fullmatch(pattern, self._plain[at])]) == 1:
                self._recognised = True
                return (found[0],)
            if found:
                break
        return ()

    def usual_text(self, taken: set[int]) -> Positions:
        free = self._may_be_text(taken)
        found = [at for at in free if self._plain[at] == "text"]
        found = found or [at for at in free if self._plain[at] in TEXT_NAMES or _TEXT_ENDING.search(self._plain[at])]
        return self._distinct(found)

    def with_texts_by_cells(self, usual: Positions, label: Positions, taken: set[int]) -> Positions:
        """Beside the usual columns: a ledger's payee, or a book's author. With no usual ones: each column of words that
        has as many values as the label, as a status or a currency has not."""
        if [self._plain[at] for at in usual] == ["text"]:
            return usual
        free = [at for at in self._may_be_text({*usual, *label, *taken}) if self.cells.are_words(at)]
        found = []
        if any(map(_AMOUNT.search, self._plain)):
            found += [at for at in free if _LEDGER_TEXT.fullmatch(self._plain[at])]
        if {self._plain[at] for at in label} & {"genre", "subject"}:
            found += [at for at in free if self._plain[at] == "author"]
        if not usual and label and self.cells.are_known:
            least = max(2, self.cells.values(label[-1]))
            unlike_labels = (at for at in free if not re.fullmatch("|".join(_POSSIBLE_LABEL_NAMES), self._plain[at]))
            found += [at for at in unlike_labels if self.cells.values(at) >= least]
        return tuple(sorted({*usual, *found}))

    def only_other(self, taken: set[int]) -> Positions:
        rest = self._may_be_text(taken)
        if len(rest) != 1 or not self._recognised or len(self.names) == 1 or self.cells.are_numbers(rest[0]):
            raise self.fault("cannot tell which column holds the text", f"name it with {option.text}")
        return (rest[0],)

    def _may_be_text(self, taken: set[int]) -> list[int]:
        """A column such as "category description" would give the label away, so it is never taken unasked."""
        return [at for at in self.others(taken) if not _LABEL_WORD.search(self._plain[at])]

    def _among(self, names: Sequence[str]) -> list[int]:
        return [at for at, name in enumerate(self._plain) if name in names]

    def _distinct(self, positions: Sequence[int]) -> Positions:
        names = [self._plain[at] for at in positions]
        if len(set(names)) < len(names):
            raise self.fault(f"two columns are named {shown(max(names, key=names.count))}", "rename one")
        return tuple(positions)
