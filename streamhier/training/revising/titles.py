"""For `train` and `update`: documents made of what a taxonomy says of its classes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamhier.corpus.features.recipe import NO_FAMILIES, Recipe
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import documents_by_class
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import ROOT, Taxonomy

_MOST_LEAVES = 0.9  # In a list of codes, at least this share of them are on one level.
_RISK = 0.05  # that labels which may be anywhere all fall on leaves


def add_titles(
    outline: Outline, ids: np.ndarray, ingest: Ingest, *, names: bool, stored: np.ndarray | None = None
) -> None:
    """For each class that is new. `ids` are those of the outline's nodes; `stored` is the census of the older ones.

    With `names`, its name counts too, and a second document adds its ancestors. In the first they would drown the few
    words that tell a class from its siblings.
    """
    since, labelled = 0, ingest.classes()
    if stored is not None:
        since = len(stored)
        labelled[:since] |= documents_by_class(stored) > 0
    answerable = _answerable(ingest.taxonomy, labelled)
    for text_of in (named_text, _text_with_ancestors) if names else (Outline.text,):
        texts = class_texts(outline, ids, answerable, text_of)
        ingest.add_titles({node: text for node, text in texts.items() if node >= since})


def with_names_of(taxonomy: Taxonomy, recipe: Recipe, *, titles: bool) -> Recipe:
    """Looking for the classes' names, if they have any. Before tokeniser 3 that would change a document's key."""
    can_have = titles and not recipe.vectors and recipe.features != NO_FAMILIES and recipe.tokeniser >= 3
    return replace(recipe, has_names=True) if can_have and taxonomy.wordings.size else recipe


def class_texts(
    outline: Outline, ids: np.ndarray, wanted: np.ndarray, text_of: Callable[[Outline, int], str]
) -> dict[int, str]:
    """wanted: bool, by node."""
    texts = ((node, text_of(outline, at)) for at, node in enumerate(ids.tolist()) if wanted[node])
    return {node: text for node, text in texts if text}


def _answerable(taxonomy: Taxonomy, labelled: np.ndarray) -> np.ndarray:
    """bool, by node: the leaves; and the inner nodes too, if labels may be those.

    They may if any is. Otherwise they may unless the taxonomy is a list of codes, or so many classes have documents
    that an inner one would have come up by now.
    """
    is_inner, nodes = np.zeros(len(taxonomy), bool), taxonomy.nodes
    is_inner[taxonomy.edges()[:, 1]] = True
    is_chance = (1 - is_inner[nodes].mean()) ** np.count_nonzero(labelled[nodes]) > _RISK
    if (labelled & is_inner)[nodes].any() or (is_chance and not _is_list_of_codes(taxonomy, nodes[~is_inner[nodes]])):
        return np.ones(len(taxonomy), bool)
    return ~is_inner


def _is_list_of_codes(taxonomy: Taxonomy, leaves: np.ndarray) -> bool:
    """Such a list has fixed levels, or codes that extend their parents'. A thesaurus has neither."""
    names, parents = taxonomy.names.tolist(), taxonomy.parents.tolist()
    nested = [names[leaf].startswith(names[parents[leaf]]) for leaf in leaves.tolist() if parents[leaf] != ROOT]
    is_levelled = np.bincount(taxonomy.depths[leaves]).max() >= _MOST_LEAVES * len(leaves)
    return bool(is_levelled or (taxonomy.has_ids and 2 * sum(nested) > len(nested)))


def named_text(outline: Outline, position: int) -> str:
    """All that is said of a node, with its name in place of a missing title unless that is a code."""
    return ("" if outline.titles[position] else outline.in_words(position)) + outline.text(position)


def _text_with_ancestors(outline: Outline, position: int) -> str:
    parts = [named_text(outline, position)]
    while (position := outline.parents[position][0]) >= 0:
        parts.append(outline.in_words(position))
    return "\n".join(dict.fromkeys(filter(None, map(str.strip, parts))))
