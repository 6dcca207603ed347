"""Reading a taxonomy in the way under which the documents' labels are found."""

import os
from collections.abc import Callable, Iterator, Set
from functools import partial
from itertools import product
from typing import Any

from streamhier.core.errors import InputError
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
    ways = [(TaxonomyLayout(**layout.given()), LabelSyntax.of(reading))]
    if remembered is not None:
        syntaxes = LabelSyntax.of(reading.following(reading.remembered)), ways[0][1]
        ways = list(product((layout.following(remembered), ways[0][0]), syntaxes))
    read: Callable[[TaxonomyLayout, LabelSyntax], Outline]
    if isinstance(source, str | os.PathLike):
        read = partial(read_content, load(os.fsdecode(source), layout), labels)
    else:
        read = partial(read_objects, "<taxonomy>", list(source) if isinstance(source, Iterator) else source)
    found, faults = [], []
    for way in dict.fromkeys(ways):
        try:
            found.append(read(*way))
        except InputError as fault:
            faults.append(fault)
    if not found:
        raise faults[0]
    return found[0] if len(found) == 1 else max(found, key=lambda outline: outline.fit(labels)[0])
