"""Reading a taxonomy in the way under which the documents' labels are found."""

import os
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.labels import LabelSyntax
from streamhier.taxonomy.files.layouts import read_content
from streamhier.taxonomy.files.nested import read_objects
from streamhier.taxonomy.files.rows import load
from streamhier.taxonomy.outline import Outline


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
    source = list(source) if isinstance(source, Iterator) else source
    if not (languages := layout.language or (remembered and remembered.language)):
        return _read(source, layout, reading, labels, remembered)
    outlines = []
    for language in dict.fromkeys(filter(None, map(str.strip, languages.split(",")))):
        outline = _read(source, replace(layout, language=language), reading, labels, remembered)
        outlines.append(replace(outline, translations={language: outline.titles}))
        if outline.names != outlines[0].names:
            raise InputError(
                f"{outline.source}: its classes have no ids by which to join their names in several languages; add a "
                f"column of ids, or give one {option.language}"
            )
    return reduce(Outline.with_translation, outlines)


def _read(
    source: Any, layout: TaxonomyLayout, reading: ReadOptions, labels: Set[str], remembered: TaxonomyLayout | None
) -> Outline:
    ways = [(TaxonomyLayout(**layout.given()), LabelSyntax.of(reading))]
    if remembered is not None:
        syntaxes = LabelSyntax.of(reading.following(reading.remembered)), ways[0][1]
        ways = list(product((layout.following(remembered), ways[0][0]), syntaxes))
    read: Callable[[TaxonomyLayout, LabelSyntax], Outline]
    if isinstance(source, str | os.PathLike):
        read = partial(read_content, load(os.fsdecode(source), layout), labels)
    else:
        read = partial(read_objects, "<taxonomy>", source)
    found, faults = [], []
    for way in dict.fromkeys(ways):
        try:
            found.append(read(*way))
        except InputError as fault:
            faults.append(fault)
    if not found:
        raise faults[0]
    return found[0] if len(found) == 1 else max(found, key=lambda outline: outline.fit(labels)[0])
