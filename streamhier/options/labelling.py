"""The options of the verbs that label."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from streamhier.errors import OptionError
from streamhier.options.checks import between, settle, whole
from streamhier.options.limits import MAX_DEPTH
from streamhier.options.naming import option

EVALUATED_TOP_K = 5
USUAL_THRESHOLD = 0.5  # for a model that has no fitted one
FULL = "full"  # as a level: whole answers, however deep
MOST_LABELS = 1000  # in a set
TAU = 0.1  # for the confusion G(τ)


@dataclass(frozen=True)
class OutputOptions:
    output: Any = None
    review: Any = None
    review_size: int = 500
    keep_all: bool = False
    code_column: str | None = None  # the name of a column for the last part of each path
    force: bool = False  # replace a file of other data

    def __post_init__(self) -> None:
        if self.code_column is not None and not (isinstance(self.code_column, str) and self.code_column.strip()):
            raise OptionError(f"{option.code_column} takes the name of a new column, not {self.code_column!r}")
        whole(option.review_size, self.review_size, 1)


@dataclass(frozen=True)
class SearchOptions:
    top_k: int = 1
    beam: int = 10
    threshold: float | None = None
    max_labels: int = MOST_LABELS  # in a set
    precision: float | None = None
    explain: bool = False
    level: int | str | None = None  # at which the precision is held
    within: str | None = None  # a column that names the node under which each answer lies
    branch: Any = None  # such a node for all the documents
    # Find all the labels that score this much, as for a threshold, and leave the records as they are.
    search_down_to: float | None = field(default=None, metadata={"internal": True})

    def __post_init__(self) -> None:
        settle(self, top_k=whole(option.top_k, self.top_k, 1), beam=whole(option.beam, self.beam, 1))
        settle(
            self,
            max_labels=int(between(option.max_labels, whole(option.max_labels, self.max_labels, 1), 1, MOST_LABELS)),
        )
        if self.threshold is not None:
            between(option.threshold, self.threshold, 0, 1, ", or auto")
        if self.precision is not None:
            between(option.precision, self.precision, 0.01, 0.999)
            if self.threshold is not None:
                raise OptionError(
                    f"{option.precision} gives one answer and {option.threshold} a set of them; give one or the other"
                )
        if self.level is not None:
            if self.level != FULL and not (isinstance(self.level, Integral) and 1 <= int(self.level) <= MAX_DEPTH):
                raise OptionError(f"{option.level(self.level)}: give a level, from 1 at the top, or {FULL}")
            if self.precision is None:
                raise OptionError(
                    f"{option.level} says where a precision is held; give that too, such as {option.precision(0.9)}"
                )
            settle(self, level=FULL if self.level == FULL else int(self.level))
        if self.within is not None and not (isinstance(self.within, str) and self.within.strip()):
            raise OptionError(
                f"{option.within} takes the name of a column, not {self.within!r}; for one node, give {option.branch}"
            )

    @property
    def deepest(self) -> int:
        """The level below which answers are cut off."""
        return self.level if isinstance(self.level, int) else MAX_DEPTH + 1
