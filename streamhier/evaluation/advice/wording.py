"""Advice in words, for the terminal, the table and the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

from streamhier.core.results.advice import Advice
from streamhier.core.results.labelling import NodePath
from streamhier.model.writing.tables import path_cell
from streamhier.reading.batch import Label
from streamhier.taxonomy.files.advice import MERGE, MOVE, NEW_CLASS, REMOVE_LEVEL
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import ROOT, Taxonomy

_WORDS_IN_A_NAME = 3


class Line(NamedTuple):
    """One piece of advice. The fields are the columns of its table."""

    change: str
    path: str
    to: str
    summary: str
    evidence: str
    words: str = ""


def named(taxonomy: Taxonomy, node: int) -> str:
    if node == ROOT:
        return "the top"
    name, title = taxonomy.names.get(node), taxonomy.titles.get(node)
    return f'{name} "{title}"' if title and title != name else f'"{name}"'


def lines_of(advice: Advice, taxonomy: Taxonomy) -> Iterator[Line]:
    lookup = Lookup(taxonomy)

    def placed(path: NodePath) -> str:
        node = lookup.find(Label(tuple(path))).node
        return named(taxonomy, node) if taxonomy.has_titles or not path else f'"{taxonomy.describe(node)}"'

    for move in advice["moves"]:
        summary = f"Move {placed(move['path'])} under {placed(move['to'])}"
        yield Line(MOVE, path_cell(move["path"]), path_cell(move["to"]), summary, move["evidence"])
    for merge in advice["merges"]:
        smaller, larger = merge["paths"]
        summary = f"Merge {placed(smaller)} into {placed(larger)}"
        yield Line(MERGE, path_cell(smaller), path_cell(larger), summary, merge["evidence"])
    for level in advice["levels"]:
        yield Line(REMOVE_LEVEL, str(level["level"]), "", f"Take out level {level['level']}", level["evidence"])
    for new in advice.get("new_classes", []):
        name, words = " ".join(new["words"][:_WORDS_IN_A_NAME]), ", ".join(new["words"])
        evidence = f"{new['evidence']}. For example: " + "; ".join(f'"{text}"' for text in new["examples"])
        yield Line(
            NEW_CLASS,
            name,
            path_cell(new["parent"]),
            f"Add a class under {placed(new['parent'])}, for: {words}",
            evidence,
            words,
        )
