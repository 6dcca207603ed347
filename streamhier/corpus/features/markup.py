"""HTML that was left in a column of text: its entities are decoded, and its tags become spaces."""

import html
import re

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.kernels.text_columns import replaced

# Just the usual tags, well formed, so that "a <b and c> d" and "<unknown>" keep their words.
_TAGS = (
    "a|b|i|u|p|br|hr|em|strong|small|sub|sup|font|span|div|h[1-6]|[uod]l|li|d[td]|table|t[rdh]|t(?:head|body)|img|pre"
)
_TAG = re.compile(
    rf"</?(?:{_TAGS}|code|blockquote|center|section|html|body)(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>", re.IGNORECASE
)
_ENTITY = re.compile(r"&#?\w{2,32};")  # With no semicolon, as in "?a=1&copy=2", it is text.
_MAY_FOLLOW = np.array([chr(byte).isalpha() or chr(byte) in "#/" for byte in range(128)] + [False] * 128)


def without_markup(texts: Strings) -> Strings:
    data = texts.data[: texts.offsets[-1]]
    marks = np.flatnonzero((data[:-1] == ord("<")) | (data[:-1] == ord("&")))
    marks = marks[_MAY_FOLLOW[data[marks + 1]]]
    if not len(marks):
        return texts
    rows = np.unique(texts.offsets.searchsorted(marks, "right") - 1)
    plain = (
        _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub(" ", texts.get(row))) for row in rows.tolist()
    )
    return replaced(texts, rows, Strings.of(plain))
