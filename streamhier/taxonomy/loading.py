"""Reading a taxonomy in the way under which the documents' labels are found."""

import os
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from streamhier.errors import InputError, OptionError
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.reading.labels import LabelSyntax
from streamhier.taxonomy.files.detection import read_content
from streamhier.taxonomy.files.nested import read_objects
from streamhier.taxonomy.files.rows import load
from streamhier.taxonomy.outline import Outline

_LOOKALIKE_FORMATS = ("pairs", "child-parent", "children", "paths", "flat")


def read_taxonomy(
    source: Any,
    layout: TaxonomyLayout,
    reading: ReadOptions,
    labels: Set[str] = frozenset(),
    remembered: TaxonomyLayout | None = None,
) -> Outline:
    """`source` is the path of a file, a nested dict, or an iterable of paths (lists of names, or "A > B").

    labels: some names that the taxonomy ought to have. remembered: how the last edition was read, which is tried
    first, along with `reading.remembered`.
    """
    ways = [(TaxonomyLayout(**layout.given()), LabelSyntax.of(reading))]
    if remembered is not None:
        syntaxes = LabelSyntax.of(reading.following(reading.remembered)), ways[0][1]
        ways = list(product((layout.following(remembered), ways[0][0]), syntaxes))
    if layout.taxonomy_format == "codes" and not ways[0][1].has_codes:
        raise OptionError(
            f"{option.taxonomy_format('codes')} needs the lengths of the prefixes; give {option.code_levels('2,4,6')}"
        )
    read: Callable[[TaxonomyLayout, LabelSyntax], Outline]
    if isinstance(source, str | os.PathLike):
        read = partial(read_content, load(os.fsdecode(source), layout), labels)
    else:
        read = partial(read_objects, "<taxonomy>", list(source) if isinstance(source, Iterator) else source)
    found, faults = [], []
    for way in dict.fromkeys(ways):
        try:
            found.append((read(*way), way))
        except InputError as fault:
            faults.append(fault)
    if not found:
        raise faults[0]
    outline, (layout, syntax) = found[0] if len(found) == 1 else max(found, key=lambda one: one[0].fit(labels)[0])
    if labels and outline.first_line and layout.taxonomy_format is None:
        outline = _fittest(outline, lambda kind: read(replace(layout, taxonomy_format=kind), syntax), labels)
    if outline.other_format:
        told = f"{outline.reading}; if that is wrong, give {option.taxonomy_format(outline.other_format)}"
        warning = f"{outline.source} could be read two ways, and was read as {told}"
        outline = replace(outline, reading=told, warnings=(*outline.warnings, warning))
    return outline


def _fittest(guess: Outline, read_as: Callable[[str], Outline], labels: Set[str]) -> Outline:
    """Other formats are tried if the guess was in doubt, or lacks most of the labels."""
    fit = guess.fit(labels)
    kinds = _LOOKALIKE_FORMATS if 2 * fit[0] < len(labels) else filter(None, [guess.other_format])
    rivals = []
    for kind in kinds:
        with suppress(InputError):
            rivals.append((read_as(kind), kind))
    rival, kind = max(rivals, key=lambda one: one[0].fit(labels), default=(guess, ""))
    if rival.fit(labels) < fit:
        return replace(guess, other_format="")
    if rival.fit(labels) > fit and 2 * rival.fit(labels)[0] >= len(labels):
        return replace(rival, reading=f"{rival.reading} ({option.taxonomy_format(kind)}), which fits the labels best")
    return guess
