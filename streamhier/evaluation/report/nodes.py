"""The taxonomy as the page has it: columns in depth-first order, from which its script draws the rows on demand."""

import numpy as np
import orjson

from streamhier.evaluation.inspection.summary import tree
from streamhier.evaluation.report.findings import Findings
from streamhier.evaluation.report.markup import Html, joined, tag
from streamhier.model.snapshot import Snapshot
from streamhier.taxonomy.tree import ROOT


class Nodes:
    def __init__(self, snapshot: Snapshot) -> None:
        self.taxonomy = snapshot.spec.taxonomy
        self.order = np.array(self.taxonomy.depth_first(), np.int64)
        self._positions = np.zeros(len(self.taxonomy), np.int64)
        self._positions[self.order] = np.arange(len(self.order))
        self._states: dict[str, int] = {}
        self.documents, self.own_documents, self._state_codes = np.zeros((3, len(self.order)), np.int64)
        self.distances = np.full(len(self.order), np.nan)
        for at, row in enumerate(tree(snapshot)):
            self.documents[at], self.own_documents[at] = row["documents"], row["own_documents"]
            self._state_codes[at] = self._states.setdefault(row["state"], len(self._states))
            self.distances[at] = row["distance"]

    @property
    def depths(self) -> np.ndarray:
        return self.taxonomy.depths[self.order]

    def link(self, node: int) -> Html:
        """The node's name and title, which open the tree at it."""
        if node == ROOT:
            return joined(["The top level"])
        name, title = self.taxonomy.names.get(node), self.taxonomy.titles.get(node)
        words = [tag("bdi", name), " ", tag("bdi", title, class_="title")] if title else [tag("bdi", name)]
        return tag("a", *words, href="#taxonomy", data_node=self._positions[node], title=self.taxonomy.describe(node))

    def script(self, findings: Findings) -> Html:
        taxonomy, order = self.taxonomy, self.order
        names, titles = taxonomy.names.tolist(), taxonomy.titles.tolist()
        columns = {
            "names": [names[node] for node in order],
            "titles": [titles[node] for node in order] if taxonomy.has_titles else [],
            "depths": self.depths,
            "stateNames": list(self._states),
            "states": self._state_codes,
            "documents": self.documents,
            "tested": taxonomy.below(findings.tested)[order],
            "right": taxonomy.below(findings.right)[order],
            "lost": findings.lost[order],
            "distances": self.distances.round(1),
        }
        # Without a "<", nothing in the data can end its element.
        data = orjson.dumps(columns, option=orjson.OPT_SERIALIZE_NUMPY).replace(b"<", rb"\u003c")
        return tag("script", Html(data.decode()), type="application/json", id="nodes")
