"""How to read documents. This module imports nothing heavy, because `--help` needs it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import settle
from streamhier.core.options.declaring import declared, switch
from streamhier.core.options.naming import Option, option

FORMATS = ("jsonl", "csv", "tsv", "xlsx", "parquet", "svmlight", "fasttext", "vw", "annif", "text")
USUAL_REJECTS = "streamhier-rejects.jsonl"


class Encodings(NamedTuple):
    stated: str | None = None
    remembered: str | None = None  # from training, for text that is not UTF-8


@dataclass(frozen=True)
class ColumnSchema:
    """The options that say what a user's data means, as given to `train`. A model keeps them for its other verbs."""

    text: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    id: str | None = None
    group: str | None = None
    encoding: str | None = None
    separator: str | None = None
    label_separator: str | None = None
    code_levels: tuple[int, ...] = ()
    code_separator: str | None = None
    padded_codes: bool = False
    skip_empty_levels: bool = False
    nowhere: str | None = None
    vw_namespace: str | None = None
    vector: str | None = None
    vector_length: int = 0
    needs_text: bool = False
    class_names: tuple[str, ...] = ()  # that the numbers from 0 stood for
    one_hot: bool = False  # Each column of `label` is a class.

    @classmethod
    def of(cls, options: "ReadOptions") -> "ColumnSchema":
        return cls(**{one.name: getattr(options, one.name) for one in fields(cls) if hasattr(options, one.name)})


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left unset is told from the file's name and content."""

    GROUP = "Reading documents"

    text: tuple[str, ...] = declared(
        (), "COL", "A column of text; repeat for several.", shown="by name", many=True, common=True
    )
    label: tuple[str, ...] = declared(
        (), "COL", "The label column; repeat for one column a level.", shown="by name", many=True, common=True
    )
    id: str | None = declared(None, "COL", "The column of document ids.", shown="by name")
    group: str | None = declared(None, "COL", "Hold documents out together if they share this, as a seller or patient.")
    vector: str | None = declared(None, "COL", "A column of embeddings, each a list of numbers.")
    format: str | None = declared(None, "NAME", f"One of {', '.join(FORMATS)}.", shown="from the file")
    encoding: str | None = declared(None, "NAME", "Of text files, such as cp1251.", shown="from the file")
    delimiter: str | None = declared(None, "CHAR", "Between a table's cells.", shown="from the file")
    quote: str = declared('"', "CHAR", "Around a cell that holds the delimiter or a line break.")
    separator: str | None = declared(None, "TEXT", "Between the levels of a path.", shown=">")
    label_separator: str | None = declared(None, "TEXT", "Between several labels in one cell.")
    code_levels: tuple[int, ...] = declared((), "2,4,6", "The lengths of the prefixes that are a code's ancestors.")
    code_separator: str | None = declared(None, "TEXT", "Labels are codes, whose ancestors end before each of these.")
    padded_codes: bool = switch("With --code-levels: a code's ancestors are filled up with zeros, as 1400 is.")
    skip_empty_levels: bool = switch("Pass over an empty level in the middle of a path.")
    nowhere: str | None = declared(None, "LABEL", "The label of documents that belong nowhere in the taxonomy.")
    header: int | None = declared(None, "LINE", "Of a table's header; 0 for none.", shown="from the file", number=int)
    sheet: str | None = declared(None, "NAME", "Of a workbook.")
    on_error: Literal["stop", "skip"] = declared("stop", "stop|skip", "What a bad row does.")
    rejects: str | None = declared(
        None, "FILE", "Where skipped rows go.", shown=USUAL_REJECTS, needs=(option.on_error("skip"),)
    )
    keep: tuple[str, ...] = declared((), "COL", "Carry this column to the output; repeatable.", many=True)
    as_is: bool = switch("Learn the input as it is read, in spite of signs that it was misread.")
    all_checked: bool = switch("Learn a review's unmarked rows too, since every row was checked.", common=True)
    # The Vowpal Wabbit namespace whose numbered features keep their numbers. The training data settles it.
    vw_namespace: str | None = None
    vector_length: int = 0  # as in training; 0 until that is known
    needs_text: bool = False  # beside a vector, as training had it
    within: str | None = None  # the one of `keep` that the search's `within` names
    keep_all: bool = False
    remembered: ColumnSchema = ColumnSchema()

    def __post_init__(self) -> None:
        settle(self, **{name: column_names(Option(name), getattr(self, name)) for name in ("text", "label", "keep")})
        settle(self, code_levels=_code_levels(self.code_levels), delimiter=checked_storage(self))
        settle(self, rejects=os.fspath(self.rejects) if isinstance(self.rejects, os.PathLike) else self.rejects)
        self._check_strings()
        self._check_choices()

    def following(self, schema: ColumnSchema) -> "ReadOptions":
        """The schema fills in what was not given and does not clash with it. Its columns count where they exist."""
        separator = self.separator or (schema.separator if schema.separator != self.label_separator else None)
        between = self.label_separator or (schema.label_separator if schema.label_separator != separator else None)
        codes = self if self.code_separator or len(self.label) > 1 else schema
        return replace(
            self,
            separator=separator,
            label_separator=between,
            code_levels=self.code_levels or codes.code_levels,
            code_separator=None if self.code_levels else codes.code_separator,
            padded_codes=self.padded_codes or codes.padded_codes,
            skip_empty_levels=self.skip_empty_levels or schema.skip_empty_levels,
            nowhere=self.nowhere or schema.nowhere,
            vw_namespace=schema.vw_namespace,
            vector=self.vector or schema.vector,
            vector_length=schema.vector_length,
            needs_text=schema.needs_text,
            remembered=schema,
        )

    def with_within(self, column: str | None) -> "ReadOptions":
        return self if column is None else replace(self, keep=(*self.keep, column), within=column)

    @property
    def keeping(self) -> Option | None:
        """The flag, if any, that asks for columns beside the text."""
        flags = option.within, option.keep_all, option.keep, option.group
        return next((flag for flag in flags if getattr(self, flag.name)), None)

    @property
    def encodings(self) -> Encodings:
        return Encodings(self.encoding, self.remembered.encoding)

    @property
    def named_columns(self) -> list[str]:
        return [*self.text, *self.label, *self.keep, *filter(None, [self.id, self.vector, self.group])]

    @property
    def dimensions(self) -> int | None:
        """As `Contents` has them."""
        return self.vector_length if self.vector else None

    def _check_strings(self) -> None:
        marks = "separator", "label_separator", "code_separator"
        for name in ("id", "group", "vector", *marks, "nowhere", "rejects"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value):
                raise OptionError(f"{Option(name)} must be text that is not empty, not {value!r}")
        if self.label_separator is not None and self.label_separator == (self.separator or ">"):
            raise OptionError(
                f"{option.label_separator} must differ from {option.separator}, which stands between levels"
            )

    def _check_choices(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise OptionError(f"{option.format} must be one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.quote not in ('"', "'"):
            raise OptionError(f"{option.quote} must be a double or a single quote, not {self.quote!r}")
        if self.on_error not in ("stop", "skip"):
            raise OptionError(f"{option.on_error} must be stop or skip, not {self.on_error!r}")
        if (self.code_levels or self.code_separator) and len(self.label) > 1:
            raise OptionError(
                f"{option.code_levels} and {option.code_separator} take the levels from one code: give "
                f"{option.label} once"
            )
        if (self.code_levels and self.code_separator) or (self.padded_codes and not self.code_levels):
            raise OptionError(
                f"codes nest by {option.code_separator}, or by {option.code_levels} with or without "
                f"{option.padded_codes(True)}"
            )


def column_names(flag: Option, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise OptionError(f"{flag} takes the names of columns, not {given!r}")
    return tuple(dict.fromkeys(names))


def _code_levels(given: Any) -> tuple[int, ...]:
    try:
        parts = given.replace(",", " ").split() if isinstance(given, str) else given or ()
        levels = tuple(int(str(part)) for part in parts)
        if all(shorter < longer for shorter, longer in pairwise((0, *levels))):
            return levels
    except (TypeError, ValueError):
        pass
    raise OptionError(f"{option.code_levels} takes rising lengths of prefixes, such as 2,4,6, not {given!r}")


def checked_storage(options: object, prefix: str = "") -> str | None:
    """Checks the options that say how a table is stored, whose names start with `prefix`. Returns the delimiter."""
    header, sheet, encoding, delimiter = (
        getattr(options, prefix + name) for name in ("header", "sheet", "encoding", "delimiter")
    )
    if header is not None and not (isinstance(header, int) and header >= 0):
        raise OptionError(
            f"{Option(prefix + 'header')} takes the number of a line, or 0 if there is none, not {header!r}"
        )
    if sheet is not None and not (isinstance(sheet, str) and sheet):
        raise OptionError(f"{Option(prefix + 'sheet')} must be text that is not empty, not {sheet!r}")
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"{Option(prefix + 'encoding', encoding)} is unknown; try utf-8, cp1252 or utf-16") from None
    if delimiter in ("tab", "\\t"):
        return "\t"
    if delimiter is None or (isinstance(delimiter, str) and re.fullmatch(r'[^"\r\n\x80-\U0010ffff]', delimiter)):
        return delimiter
    raise OptionError(
        f"{Option(prefix + 'delimiter')} must be one ASCII character other than a quote, or the word tab, not "
        f"{delimiter!r}"
    )
