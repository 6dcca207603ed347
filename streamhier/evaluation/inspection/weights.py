"""One node's classifiers, and documents as they see them, as SciPy matrices."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy import sparse

from streamhier.classifier import blocks
from streamhier.core.errors import OptionError
from streamhier.core.options.reading import ReadOptions
from streamhier.core.results.inspection import NodeWeights
from streamhier.core.wording import path_text
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURE_BITS, FEATURES
from streamhier.corpus.features.weighting import Weighting
from streamhier.model.snapshot import Snapshot
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source

_LINKS: Final = ("hinge", "softmax", "sigmoid")


def node_weights(snapshot: Snapshot, path: Sequence[str]) -> NodeWeights:
    taxonomy, tree_model, routing = snapshot.spec.taxonomy, snapshot.tree_model, snapshot.tree_model.routing
    alike = routing.inner[taxonomy.depths[routing.nodes[routing.inner]] == len(path)].tolist() if path else [0]
    node = next((at for at in alike if not path or taxonomy.path(routing.nodes[at]) == list(path)), None)
    if node is None:
        raise OptionError(
            f'"{path_text(path)}" has no classifiers: it is a leaf, is pruned, has one child or is not in the '
            "taxonomy; give [] for the root, or the path of one of its children"
        )
    stored = [tree_model.block(at).read() for at in range(*tree_model.group_bounds[2 * node : 2 * node + 2])]
    _, biases, slopes = np.concatenate([blocks.constants_of(block) for block in stored], axis=1)
    return {
        "children": [taxonomy.path(routing.nodes[child]) for child in routing.children(node)],
        "weights": sparse.vstack([_decoded(block) for block in stored], "csr"),
        "biases": biases,
        "slopes": slopes,
        "link": _LINKS[stored[0][blocks.LINK]],
    }


def document_vectors(recipe: Recipe, weighting: Weighting, source: Source, reading: ReadOptions) -> sparse.csr_array:
    matrices = []
    with Rejects(reading) as rejects:
        for batch in (block.parse() for block in source.blocks()):
            rejects.take(batch, batch.rejects)
            offsets, features, values, *_ = weighting.weigh(recipe.terms(batch))
            matrices.append(sparse.csr_array((values, features.view(np.int32), offsets), (len(batch), FEATURES)))
    return sparse.vstack(matrices, "csr") if matrices else sparse.csr_array((0, FEATURES), dtype=np.float32)


def _decoded(block: np.ndarray) -> sparse.coo_array:
    """(children, features). The layout of a block is described in `classifier/blocks.py`."""
    count, _, child_bits, bucket_bits, _ = block[: blocks.HEADER].tolist()
    starts = block[blocks.HEADER + 3 * count :][: (1 << bucket_bits) + 1].astype(np.int64)
    entries = block[blocks.HEADER + 3 * count + len(starts) :][: starts[-1]].astype(np.int64)
    children, low_bits = (entries >> blocks.CODE_BITS) % (1 << child_bits), FEATURE_BITS - bucket_bits
    buckets = np.repeat(np.arange(1 << bucket_bits), np.diff(starts))
    features = buckets << low_bits | (entries >> blocks.CODE_BITS + child_bits) % (1 << low_bits)
    values = blocks.WEIGHT_OF_CODE[entries % (1 << blocks.CODE_BITS)] * blocks.constants_of(block)[0][children]
    return sparse.coo_array((values, (children, features)), (count, FEATURES))
