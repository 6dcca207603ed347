"""What is known of each document before it is labelled: the node that --within or --branch names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.reading.batch import Batch, Reject
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import SEQUENCES, BadRow, OverLimit, shown
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import ROOT

_TAXONOMY = "the model's taxonomy"
_SUGGESTIONS = 3  # in a batch, since they are slow


@dataclass(frozen=True)
class KnownNodes:
    column: str | None
    branch: int
    syntax: LabelSyntax

    def nodes(self, batch: Batch, lookup: Lookup) -> np.ndarray:
        """The node of each row. A row whose cell names none joins the batch's rejects, and loses its labels."""
        nodes, rejected = np.full(len(batch), self.branch, np.int32), {reject.row for reject in batch.rejects}
        found: dict[str, int | str] = {}
        faults, rejects = 0, []
        for row, cell in enumerate(batch.kept.get(self.column or "", ())):
            if (spelling := repr(cell)) not in found:
                try:
                    remedy = "correct it, or empty the cell" if faults < _SUGGESTIONS else None
                    found[spelling] = _narrower(node_named(cell, self.syntax, lookup, remedy), self.branch, lookup)
                except BadRow as fault:
                    found[spelling], faults = f"in the column {shown(self.column)}, {fault}", faults + 1
            if isinstance(node := found[spelling], int):
                nodes[row] = node
            elif row not in rejected:
                rejects.append(Reject(row, node, str(cell)))
        batch.reject(rejects)
        return nodes


def branch_node(path: Any, syntax: LabelSyntax, lookup: Lookup) -> int:
    try:
        return node_named(path, syntax, lookup, "correct it; `inspect` lists the nodes")
    except BadRow as fault:
        raise OptionError(f"{option.branch}: {fault}") from None


def node_named(value: Any, syntax: LabelSyntax, lookup: Lookup, remedy: str | None) -> int:
    """A path, an id or a name, written as the labels are or as the output is; the root for an empty value.

    Raises BadRow, which suggests no other name if there is no `remedy`.
    """
    faults = []
    for way in dict.fromkeys([syntax, LabelSyntax(syntax.separator), LabelSyntax()]):
        try:
            labels = way.from_cell("path" if isinstance(value, SEQUENCES) else "within", value)
        except (BadRow, OverLimit) as fault:
            faults.append(str(fault))
            continue
        if not labels:
            return ROOT
        if len(labels) == 1 and (place := lookup.find(labels[0])).found:
            return place.node
        if len(labels) > 1:
            faults.append(f"{shown(value)} names several nodes; name one that holds them all")
        elif remedy and not faults:
            faults.append(lookup.complaint(labels[0], _TAXONOMY, remedy))
    raise BadRow(faults[0] if faults else f"category {shown(value)} is not in {_TAXONOMY}")


def _narrower(node: int, branch: int, lookup: Lookup) -> int:
    taxonomy = lookup.taxonomy
    if branch == ROOT or taxonomy.route(branch, node) is not None:
        return node
    if taxonomy.route(node, branch) is not None:
        return branch
    raise BadRow(
        f'"{taxonomy.describe(node)}" lies outside {option.branch} "{taxonomy.describe(branch)}"; correct either'
    )
