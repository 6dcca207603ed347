"""The text of a cell or a field, whatever type its format gave it."""

import datetime
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from streamhier.core.options.limits import MAX_DIMENSIONS
from streamhier.core.options.naming import option


class BadRow(Exception):
    """This row cannot be used. The message is the cause and the remedy."""


class BadLabel(BadRow):
    """The row is sound but for its label, which is missing or malformed."""


class OverLimit(Exception):
    """This row is past a stated limit, which stops the run even when bad rows are skipped."""


@dataclass(frozen=True)
class CellError:
    """A spreadsheet's cell that holds an error, or a formula that was never calculated."""

    cell: str  # such as "B7"
    shown: str

    def __str__(self) -> str:
        return self.shown or "a formula with no value"


SEQUENCES = (list, tuple, np.ndarray)


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    text = str(value)
    text = text if len(text) <= 60 else text[:57] + "..."
    return '"' + "".join(character if character.isprintable() else repr(character)[1:-1] for character in text) + '"'


def composed(name: str) -> str:
    """Unicode can spell "ü" as one character or as two, and macOS prefers two. They are one name."""
    return unicodedata.normalize("NFC", name)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_name(value: Any, role: str) -> str:
    """An id or a part of a label. Spreadsheets and data frames hold 7 as 7.0; all of them mean "7"."""
    if type(value) is int or isinstance(value, str):
        return str(value).strip()
    if isinstance(value, float) and abs(value) > 2**53:
        raise BadRow(f"the {role} {value} is a number too long to be exact; store it as text")
    if role == "label" and isinstance(value, datetime.date | datetime.time) and not is_missing(value):
        raise BadRow(f"the label {value} is a date or time, perhaps a code that a spreadsheet changed; make it text")
    return _scalar_text(value, role).strip()


def joined_texts(values: Iterable[Any]) -> str:
    """Several columns as one text, a line each, so that a word's column can still be told."""
    return "\n".join([as_text(value).replace("\n", " ") for value in values]).rstrip("\n")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, SEQUENCES):
        if str not in map(type, value) and any(isinstance(part, float | np.floating) for part in value):
            raise BadRow(
                f"the text is a list of numbers; name such a column with {option.vector}, and one of text with "
                f"{option.text}"
            )
        return "\n".join(_scalar_text(part, "text") for part in value)
    return _scalar_text(value, "text")


def _scalar_text(value: Any, role: str) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):  # The zeros at its end belong to the column's type.
        return f"{value:f}".rstrip("0").rstrip(".") if "." in f"{value:f}" else f"{value:f}"
    if isinstance(value, CellError):
        raise BadRow(f"the {role} in cell {value.cell} is {value}; mend or recalculate it")
    if isinstance(value, bytes):
        return decoded(value)
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return str(value)
    raise BadRow(f"the {role} is a nested {type(value).__name__}; give a string or a number")


def decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise not_utf8() from None


def as_vector(value: Any) -> tuple[list[int], list[float]]:
    """The indices and values of {index: value}."""
    if not hasattr(value, "items"):
        raise BadRow('the vector is not a mapping; write it as {"index": value, ...}')
    indices, values = [], []
    for index, number in value.items():
        digits = str(index)
        if not (digits.isascii() and digits.isdigit() and len(digits) <= 18):
            raise BadRow(f"the feature index {shown(index)} is not a whole number of at most 18 digits; renumber it")
        indices.append(int(digits))
        values.append(as_feature_value(number))
    return indices, values


LARGEST_VALUE = float(np.finfo(np.float32).max)


def as_embedding(value: Any) -> np.ndarray:
    """float32, from a list of numbers, or from a cell that holds one as JSON, or as NumPy prints it.

    Dask turns a column of arrays into that, as `to_csv` does.
    """
    try:
        if isinstance(value, str) and "," not in value and value.startswith("[") and value.endswith("]"):
            if "..." in value:
                raise BadRow("the vector was cut short when it was printed; make the column one of lists, not arrays")
            value = list(map(float, value[1:-1].split()))
        vector = np.asarray(orjson.loads(value) if isinstance(value, str) else value)
    except ValueError:
        vector = np.empty(0)
    if vector.ndim != 1 or not len(vector):
        raise BadRow("the vector is missing, or not a list of numbers; write it as [0.1, -0.2, ...]")
    if vector.dtype.kind not in "fiu" or not float(np.abs(vector).max()) <= LARGEST_VALUE:
        raise BadRow("the vector has a NaN, or something else that is not a finite number; make it again")
    if len(vector) > MAX_DIMENSIONS:
        raise OverLimit(f"this vector is over the limit of {MAX_DIMENSIONS:,} numbers; give shorter ones")
    return vector.astype(np.float32)


def as_feature_value(number: Any) -> float:
    try:
        value = float(number)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not abs(value) <= LARGEST_VALUE:
        raise BadRow(f"the feature value {shown(number)} is not a finite 32-bit number; correct or remove it")
    return value


def not_utf8() -> BadRow:
    return BadRow(f"the row has bytes that are not UTF-8; mend them, or give the file's {option.encoding}")
