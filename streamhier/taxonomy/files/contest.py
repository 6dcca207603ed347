"""Choosing among the ways in which a taxonomy file could be read: a clear winner, or none."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.naming import Option
from streamhier.reading.values import shown
from streamhier.taxonomy.outline import Outline

_CLEAR_LEAD = 0.5  # in steps of evidence, as are these weights of shares:
_LABELS_FOUND, _LABELS_AT_LEAVES, _FURTHER_PARENTS = 4.0, 1.25, -1.0


class Evidence(IntEnum):
    """What in a file speaks for a layout, from the least telling to the most."""

    NONE = 0  # Only the documents' labels could.
    NO_STRUCTURE = 1
    SHAPE = 2
    CODES = 3
    DEPTHS = 4
    LEVELS = 5
    PATHS = 6
    POINTERS = 7
    NAMES = 8  # in the header, or given by the user


class Layout(NamedTuple):
    evidence: Evidence
    flags: Sequence[Option]  # that choose it
    read: Callable[[], Outline]
    doubt: str = ""  # why it may be wrong
    unexplained: Callable[[Outline], str] | None = None  # says what its reading leaves out of the file, if anything


def winner(place: str, layouts: Iterable[Layout], labels: Set[str]) -> Outline:
    """A reading that does not account for the file loses. But a fault in the likeliest one that is left is a fault of
    the file, and no reason to settle for another."""
    scored: list[tuple[float, Layout, Outline]] = []
    faults, lead = list[InputError](), None  # the evidence of the likeliest layout that has not lost
    merit, found = 0.0, 0.0  # of the first outline
    for layout in sorted(layouts, key=lambda layout: -layout.evidence):
        most = layout.evidence + (_LABELS_FOUND * (1 - found) + _LABELS_AT_LEAVES if labels else 0.0)
        if lead and (most <= lead - _CLEAR_LEAD if scored else layout.evidence < lead):
            break
        try:
            outline = layout.read()
        except InputError as fault:
            faults.append(fault)
            lead = lead or layout.evidence
            continue
        if layout.unexplained and (doubt := layout.unexplained(outline)):
            layout = layout._replace(evidence=Evidence.NONE, doubt=doubt)
        lead = lead or layout.evidence
        if not scored:
            merit, found = _merit(outline, labels)
        scored.append((layout.evidence + _merit(outline, labels)[0] - merit, layout, outline))
    if not scored:
        raise faults[0]
    scored.sort(key=lambda one: -one[0])
    score, _, best = scored[0]
    rivals = [one for one in scored[1:] if score - one[0] < _CLEAR_LEAD and _links(one[2]) != _links(best)]
    if score >= _CLEAR_LEAD and not rivals:
        return best
    doubt = next(
        (one[1].doubt for one in scored if score - one[0] < _CLEAR_LEAD and one[1].doubt),
        "it can be read in several ways",
    )
    readings = [
        line
        for _, layout, outline in (scored[0], *rivals[:2])
        for line in (f"  {' '.join(map(str, layout.flags))}: {len(outline.names):,} nodes", *_drawn(outline, -1, 2))
    ]
    cause = f"{place}: the taxonomy's layout is not clear: {doubt}. If a reading below is right, give its flags"
    raise InputError(f"{cause}; if none is, save it as a table of id, parent and title", *readings)


def _merit(outline: Outline, labels: Set[str]) -> tuple[float, float]:
    """With the share of the labels that it has. A few may be found by chance."""
    found, leaves = (count / max(len(labels), 1) for count in outline.fit(labels))
    found, further = (found if found >= 0.5 else 0.0), 1 - len(outline.parents) / sum(map(len, outline.parents))
    return _LABELS_FOUND * found + _LABELS_AT_LEAVES * leaves + _FURTHER_PARENTS * further, found


def _links(outline: Outline) -> set[tuple[str, str]]:
    names = [*outline.names, ""]
    return {(names[parent], names[node]) for node, parents in enumerate(outline.parents) for parent in parents}


def _drawn(outline: Outline, parent: int, depth: int) -> Iterator[str]:
    children = [node for node, parents in enumerate(outline.parents) if parent in parents]
    for node in children[: 2 if depth < 5 else 0]:
        yield "  " * depth + " ".join(map(shown, filter(None, (outline.names[node], outline.titles[node]))))
        yield from _drawn(outline, node, depth + 1) if node == children[0] else ()
    if len(children) > 2 and depth < 5:
        yield "  " * depth + f"and {len(children) - 2:,} more"
