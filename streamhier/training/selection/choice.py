"""The one rule for choosing between candidates that were measured on the same documents, and a search that uses it."""

import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

SLOWER = 0.002  # the merit that a choice must add, if it makes the model slower or larger


class Measured(Protocol):
    @property
    def reciprocal_ranks(self) -> np.ndarray:
        """Of each held-out document's true class. Their mean, the merit, follows accuracy and is less noisy."""


Candidate = TypeVar("Candidate", bound=Measured)


def choose(
    incumbent: Candidate, others: Sequence[Candidate], margin: float = 0.0, *, beyond_noise: bool = True
) -> Candidate:
    """The best of those whose merit beats the incumbent's by the margin, and by more than noise.

    Noise is one standard error of the difference. Among several, one would do that by luck too often, so it is more.
    It is left out where the work has been done already, and nothing speaks for the incumbent but that it came first.
    """

    def beats(other: Candidate) -> bool:
        gains = other.reciprocal_ranks - incumbent.reciprocal_ranks
        if not len(gains):
            return False
        noise = (1 + math.log(len(others)) / 2) * gains.std() / math.sqrt(len(gains)) if beyond_noise else 0.0
        return bool(gains.mean() - margin > noise)

    return max(filter(beats, others), key=lambda other: other.reciprocal_ranks.mean(), default=incumbent)


class Series(NamedTuple, Generic[Candidate]):
    """Candidates for one choice, each further from the start than the one before."""

    choice: str
    steps: Sequence[Candidate]
    margin: float = 0.0


def search(
    start: Candidate, series: Sequence[Series[Candidate]], measure: Callable[[list[Candidate]], list[Candidate]]
) -> tuple[list[Candidate], dict[str, Candidate]]:
    """Measure the next step of every series at once, and go on with those whose steps have won.

    Returns all that were measured, from the start on, and the winner of each choice.
    """
    measured, winners = [start] if len(start.reciprocal_ranks) else [], dict[str, Candidate]()
    while series := [one for one in series if one.steps]:
        steps = [one.steps[0] for one in series]
        found = measure(steps if measured else [start, *steps])
        if not len(found[0].reciprocal_ranks):  # No held-out document could measure them.
            break
        measured += found
        tried = list(zip(series, found[-len(steps) :], strict=True))
        for choice, margin in dict.fromkeys((one.choice, one.margin) for one in series):
            alike = [step for one, step in tried if (one.choice, one.margin) == (choice, margin)]
            winners[choice] = choose(winners.get(choice, measured[0]), alike, margin)
        series = [one._replace(steps=one.steps[1:]) for one, step in tried if winners[one.choice] is step]
    return measured, winners
