"""The options of the verbs that label."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import between, settle, whole
from streamhier.core.options.declaring import declared, switch
from streamhier.core.options.limits import MAX_DEPTH
from streamhier.core.options.naming import option
from streamhier.core.options.requirements import AT_A_PRECISION, PAIRED, Requirement, requirements_of

EVALUATED_TOP_K = 5
USUAL_THRESHOLD = 0.5  # for a model that has no fitted one
FULL = "full"  # as a level: whole answers, however deep
PREVIOUS = "previous"  # as the model to compare with: the version that is kept for rollback
MOST_LABELS = 1000  # in a set
_MOST_REVIEWED = 20_000
TAU = 0.1  # for the confusion G(τ)


@dataclass(frozen=True)
class OutputOptions:
    GROUP = "Output"

    output: Any = declared(
        None, "FILE", "A .jsonl, .csv, .tsv, .xlsx or .parquet.", shown="JSON Lines on standard output", common=True
    )
    review: Any = declared(
        None,
        "FILE",
        "A .csv or .xlsx of the rows most worth checking, for `update`; or a .jsonl for a program.",
        common=True,
    )
    review_size: int = declared(500, "N", "How many rows to review.", number=int, needs=(option.review,))
    # From Python, it may also be a function, which is given the summary.
    summary: Any = declared(None, "FILE.json", "Write the counts, the classes' shares, and any drift.", common=True)
    keep_all: bool = switch("Carry every column to the output.", common=True)
    code_column: str | None = declared(None, "NAME", "Add a column with just the last part of each path.")
    uris: bool = switch("Write each class as its URI.")
    language: str | None = declared(
        None, "CODE", "Of the titles, if the taxonomy was read in several.", shown="the first"
    )
    force: bool = switch("Replace a file that holds other data.", needs=(option.output, option.review, option.summary))

    def __post_init__(self) -> None:
        if self.code_column is not None and not (isinstance(self.code_column, str) and self.code_column.strip()):
            raise OptionError(f"{option.code_column} takes the name of a new column, not {self.code_column!r}")
        between(option.review_size, whole(option.review_size, self.review_size, 1), 1, _MOST_REVIEWED)


@dataclass(frozen=True)
class SearchOptions:
    GROUP = "Answers"

    top_k: int = declared(
        1,
        "K",
        "The answer and K - 1 alternatives.",
        shown=f"1; {EVALUATED_TOP_K} when measuring",
        number=int,
        common=True,
    )
    beam: int = declared(10, "B", "Nodes to follow at each depth; 1 is greedy.", number=int)
    threshold: float | None = declared(
        None, "P|auto", "Give all the labels that score this much; auto has the best F1.", number=float
    )
    max_labels: int = declared(MOST_LABELS, "N", "The most labels in a set.", number=int, needs=(option.threshold,))
    precision: float | None = declared(
        None, "P", "Answer with the deepest node that keeps this share of answers right.", number=float, common=True
    )
    explain: bool = switch("Show the words that decided each step.")
    level: int | str | None = declared(
        None, "N|full", "Hold --precision at this level: each answer is that deep, or there is none.", number=int
    )
    within: str | None = declared(None, "COL", "Keep each answer under the node that this column names, if any.")
    branch: Any = declared(None, "PATH", "Keep all the answers under this node.")
    # Find all the labels that score this much, as for a threshold, and leave the records as they are.
    search_down_to: float | None = None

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
        if self.level is not None and self.threshold is not None:
            raise OptionError(f"{option.level} is for single answers, and {option.threshold} gives sets; leave one out")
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


@dataclass(frozen=True)
class EvaluationOptions:
    GROUP = "Figures"

    against: Any = declared(None, "MODEL", f"Compare with a folder, an export, or `{PREVIOUS}`.", common=True)
    require: tuple[Requirement, ...] = declared(
        (), "FIGURE=X", "Exit with status 3 unless a figure is this good; repeatable.", many=True, common=True
    )
    per_class: bool = switch("Give each class's figures.", common=True)
    output: Any = declared(None, "FILE", "Write those to a .csv, .tsv or .xlsx.", needs=(option.per_class,))
    force: bool = switch("Replace a file that holds other data.", needs=(option.output,))

    def __post_init__(self) -> None:
        settle(self, require=requirements_of(self.require))

    def check_needs(self, search: SearchOptions) -> None:
        """Some figures come only with an option."""
        for one in self.require:
            if one.figure in PAIRED and self.against is None:
                raise OptionError(f"{option.require(str(one))} needs a model to compare with; give {option.against}")
            if one.figure in AT_A_PRECISION and search.precision is None:
                raise OptionError(f"{option.require(str(one))} is measured only with {option.precision}; give that")
