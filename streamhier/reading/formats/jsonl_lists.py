"""The labels of a block of JSON Lines in which every row has a plain list of them, as in `"labels": ["a", "b"]`.

Lists seldom repeat, but their members do. So Python sees each distinct member once, and never a list.
"""

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.reading.batch import Label
from streamhier.reading.formats.jsonl_scanner import skip_spaces
from streamhier.reading.labels import TICKS, Labels, LabelSyntax
from streamhier.reading.spellings import SpelledLabels

_KEY = np.frombuffer(b'"labels"', np.uint8)
_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\[]'


def listed_labels(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, syntax: LabelSyntax
) -> tuple[list[Label], np.ndarray, np.ndarray] | None:
    """A batch's labels, label_offsets and label_codes; or None, if any row needs more care than this.

    The spans are of each row's key and value, which the scanner has found to be valid JSON.
    """
    offsets, spans = np.zeros(len(starts) + 1, np.int64), np.empty((2, int((ends - starts).sum()) // 3), np.int64)
    if not len(starts) or not _find_members(data, starts, ends, offsets, spans):
        return None
    members = SpelledLabels(data, spans[0, : offsets[-1]], spans[1, : offsets[-1]], _interpret_member, syntax)
    if members.unlabelled().any():
        return None
    labels, _, codes = members.arrays()
    pairs = np.sort(np.repeat(np.arange(len(starts)), np.diff(offsets)) * len(labels) + codes)
    return None if (pairs[1:] == pairs[:-1]).any() else (labels, offsets, codes)


def _interpret_member(syntax: LabelSyntax, member: bytes) -> Labels:
    """None for a 0 or a 1, whose meaning depends on the rest of its list."""
    name = member.decode()
    return () if name.lower() in TICKS else syntax.from_field("labels", [name])


@kernel
def _find_members(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, spans: np.ndarray
) -> bool:
    """Whether every row is a list of one or more strings without escapes. If so, spans[:, offsets[r]:offsets[r + 1]]
    are where row r's start and stop."""
    count = 0
    for row in range(len(starts)):
        if ends[row] - starts[row] <= len(_KEY):
            return False
        for at in range(len(_KEY)):
            if data[starts[row] + at] != _KEY[at]:
                return False
        at = skip_spaces(data, skip_spaces(data, starts[row] + len(_KEY)) + 1)
        if data[at] != _OPEN:
            return False
        while data[at] != _CLOSE:  # It is at the bracket or a comma.
            at = skip_spaces(data, at + 1)
            if data[at] != _QUOTE:
                return False
            spans[0, count] = at = at + 1
            while data[at] != _QUOTE:
                if data[at] == _BACKSLASH:
                    return False
                at += 1
            spans[1, count], count = at, count + 1
            at = skip_spaces(data, at + 1)
        offsets[row + 1] = count
    return True
