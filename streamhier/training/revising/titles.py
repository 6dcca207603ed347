"""For `train` and `update`: documents made of what a taxonomy says of its classes."""

import re
from collections.abc import Callable

import numpy as np

from streamhier.corpus.ingest import Ingest
from streamhier.taxonomy.outline import Outline

_CODE = re.compile(r"\d|^\S{,2}$|://")


def add_titles(outline: Outline, ids: np.ndarray, ingest: Ingest, *, names: bool, since: int = 0) -> None:
    """For each class from the id `since` on. `ids` are those of the outline's nodes.

    With `names`, its name counts too, and a second document adds its ancestors. In the first they would drown the few
    words that tell a class from its siblings.
    """
    for text_of in (named_text, _text_with_ancestors) if names else (Outline.text,):
        texts = class_texts(outline, ids, ingest, text_of)
        ingest.add_titles({node: text for node, text in texts.items() if node >= since})


def class_texts(
    outline: Outline, ids: np.ndarray, ingest: Ingest, text_of: Callable[[Outline, int], str]
) -> dict[int, str]:
    """For the nodes that can be answers: the leaves, and inner nodes with documents of their own."""
    inner = np.zeros(len(ingest.taxonomy), bool)
    inner[ingest.taxonomy.edges()[:, 1]] = True
    answerable = (~inner | ingest.classes())[ids].tolist()
    texts = ((node, text_of(outline, at)) for at, node in enumerate(ids.tolist()) if answerable[at])
    return {node: text for node, text in texts if text}


def named_text(outline: Outline, position: int) -> str:
    """All that is said of a node, with its name in place of a missing title unless that is a code."""
    return ("" if outline.titles[position] else _name(outline, position)) + outline.text(position)


def _text_with_ancestors(outline: Outline, position: int) -> str:
    parts = [named_text(outline, position)]
    while (position := outline.parents[position][0]) >= 0:
        parts.append(_name(outline, position))
    return "\n".join(dict.fromkeys(filter(None, map(str.strip, parts))))


def _name(outline: Outline, position: int) -> str:
    name = outline.names[position]
    return outline.titles[position] or (name if not outline.has_ids or not _CODE.search(name) else "")
