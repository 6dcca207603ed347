"""A review as JSON Lines, for a program to answer: a language model, say. Its answers come back as weak labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from streamhier.model.labelling.records import SHOWN_CANDIDATES
from streamhier.model.writing.earlier import set_aside
from streamhier.model.writing.tables import kept_names
from streamhier.model.writing.targets import destination, drafted
from streamhier.review.corrections import RESERVED
from streamhier.review.table import ReviewRow
from streamhier.taxonomy.tree import Taxonomy

_AS_LINES = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def is_for_a_program(review: Path) -> bool:
    return review.suffix.lower() == ".jsonl"


def drawn_rows_of(review: Path) -> Path:
    """Where its random rows go. They measure the model, so a person must check them."""
    return review.with_name(f"{review.stem}-drawn.csv")


def write_questions(
    path: Path, taxonomy: Taxonomy, rows: Iterable[ReviewRow], sources: Sequence[Path], *, several_labels: bool
) -> None:
    with drafted(path, sources) as draft:
        with open(draft, "wb") as file:
            for row in rows:
                file.write(orjson.dumps(_question(row, taxonomy, several_labels), str, _AS_LINES))
        set_aside(destination(path), draft)


def _question(row: ReviewRow, taxonomy: Taxonomy, several_labels: bool) -> dict[str, Any]:
    """The answer is left empty, so that the model's own is never taken for the program's."""
    candidates = [
        {"path": taxonomy.path(node), "titles": taxonomy.title_path(node), "score": score}
        for node, score in zip(row.classes[: None if several_labels else SHOWN_CANDIDATES], row.scores, strict=False)
        if node >= 0
    ]
    own = {"id": row.id or None, "text": row.text, "candidates": candidates, "occurrences": row.occurrences}
    names = kept_names(row.kept, lambda name: name in RESERVED)
    return own | {"paths" if several_labels else "path": None} | {names[name]: cell for name, cell in row.kept.items()}
