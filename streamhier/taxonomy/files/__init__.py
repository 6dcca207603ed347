"""Taxonomies from the files that standards bodies publish and people keep. Importing this is light."""

import os
from typing import Any

from streamhier.errors import OptionError
from streamhier.reading.options import ReadOptions
from streamhier.taxonomy.outline import Outline

TAXONOMY_FORMATS = ("paths", "pairs", "child-parent", "children", "table", "codes", "indented", "flat", "json", "skos")


def read_taxonomy(
    source: Any,
    *,
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    code_levels: tuple[int, ...] = (),
) -> Outline:
    """`source` is the path of a file, a nested dict, or an iterable of paths (lists of names, or "A > B")."""
    from streamhier.reading.labels import LabelSyntax
    from streamhier.taxonomy.files.detection import read_file
    from streamhier.taxonomy.files.nested import read_objects

    if format is not None and format not in TAXONOMY_FORMATS:
        raise OptionError(f"--taxonomy-format must be one of {', '.join(TAXONOMY_FORMATS)}, not {format!r}")
    syntax = LabelSyntax.of(ReadOptions(separator=separator, encoding=encoding, code_levels=code_levels))
    if format == "codes" and not syntax.code_levels:
        raise OptionError("--taxonomy-format codes needs the lengths of the prefixes; give --code-levels 2,4,6")
    if isinstance(source, str | os.PathLike):
        return read_file(os.fsdecode(source), format, syntax, encoding)
    return read_objects("<taxonomy>", source, syntax)
