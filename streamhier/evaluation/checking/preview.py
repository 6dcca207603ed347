"""The first few documents and nodes, as they were understood."""

from collections.abc import Sequence
from itertools import islice

from streamhier.core.kernels.strings import Strings
from streamhier.core.results.surveys import SampleDocument, SampleNode
from streamhier.reading.batch import Batch
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy

_DOCUMENTS, _NODES, _CHARACTERS, _FEATURES = 3, 5, 100, 5


def first_documents(sample: Sequence[Batch], lookup: Lookup) -> list[SampleDocument]:
    """Each label is the path of its node, if the taxonomy has one. A vector's text is its first features."""
    offsets = ((batch, row, batch.label_offsets[row : row + 2]) for batch in sample for row in range(len(batch)))
    documents: list[SampleDocument] = []
    for batch, row, (start, end) in islice((one for one in offsets if one[2][0] < one[2][1]), _DOCUMENTS):
        labels = [batch.labels[code] for code in batch.label_codes[start:end]]
        places = map(lookup.find, labels)
        paths = [[*lookup.taxonomy.path(place.node), *place.rest] for place in places]
        documents.append(
            {"where": batch.where(row), "id": batch.ids.get(row), "text": _text(batch, row), "labels": paths}
        )
    return documents


def first_nodes(taxonomy: Taxonomy) -> list[SampleNode]:
    return [{"path": taxonomy.path(node), "title": taxonomy.titles.get(node)} for node in taxonomy.nodes[:_NODES]]


def _text(batch: Batch, row: int) -> str:
    content = batch.content
    if isinstance(content, Strings):
        text = " ".join(content.get(row).split())
        return text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 3] + "..."
    entries = range(*content.offsets[row : row + 2])
    features = [f"{content.indices[at]}:{content.values[at]:g}" for at in entries[:_FEATURES]]
    return " ".join(features + (["..."] if len(entries) > _FEATURES else []))
