"""A corpus spells the same labels over and over, so each spelling is parsed about once a run."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from streamhier.reading.batch import Label
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.values import BadRow, OverLimit

Interpreter = Callable[[LabelSyntax, Any], Labels]

MEMO_BYTES = 16 << 20


class Memo(dict[Any, Labels]):
    """Spelling to labels; none for a spelling at fault. Threads share it: a race costs only a second parse."""

    def __init__(self, interpret: Interpreter, syntax: LabelSyntax) -> None:
        self._interpret, self._syntax = interpret, syntax
        self._bytes = 0
        self._spellings: dict[Label, Any] = {}
        # While this holds, distinct spellings are distinct labels, which spares each block a pass under the GIL.
        self.one_to_one = True

    def __missing__(self, spelling: Any) -> Labels:
        try:
            labels = self._interpret(self._syntax, spelling)
        except (BadRow, OverLimit):
            labels = ()
        if len(labels) > 2:  # Such a set seldom comes again.
            self.one_to_one = False
            return labels
        if self._bytes > MEMO_BYTES:
            self.one_to_one = False
            self._spellings.clear()
            self.clear()
            self._bytes = 0
        owners = self._spellings
        if labels and self.one_to_one and (len(labels) > 1 or owners.setdefault(labels[0], spelling) != spelling):
            self.one_to_one = False
        written = len(spelling) if isinstance(spelling, bytes) else sum(60 + len(part) for part in spelling[1:])
        self._bytes += 150 + 2 * written + sum([100 + 60 * len(label.parts) for label in labels])
        self[spelling] = labels
        return labels


shared_memo = lru_cache(maxsize=3)(Memo)
