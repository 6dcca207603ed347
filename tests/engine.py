"""Slow, obvious twins of the engine's fast paths, and ways to see a model's numbers."""

import numpy as np
from scipy import sparse

from streamhier.classifier import blocks
from streamhier.classifier.learning.panel import HINGE, SOFTMAX
from streamhier.core.options.reading import ReadOptions
from streamhier.corpus.features.terms import FEATURES
from streamhier.reading.source import Source


def weighed(model, documents):
    """As the model's nodes see them."""
    (block,) = Source(documents, ReadOptions(), labelled=False, block_bytes=1 << 30).blocks()
    return model._snapshot.predictor(0).weigh(block.parse())


def matrix(model, documents):
    offsets, features, values, *_ = weighed(model, documents)
    return sparse.csr_array(
        (values.astype(float), features.astype(np.int32), offsets.astype(np.int32)), (len(offsets) - 1, FEATURES)
    )


def stored_weights(model, node):
    """(features, children), biases, slopes and the link, decoded as store/FORMAT.md says."""
    rows, columns, values, biases, slopes = [], [], [], [], []
    for stored in model._snapshot.tree_model.blocks_of(node):
        block = stored.read()
        if stored.first >= model._snapshot.tree_model.routing.widths[node]:
            continue  # centroids
        count, first, child_bits, bucket_bits, link = block[:5].tolist()
        scales, bias, slope = block[5 : 5 + 3 * count].view(np.float32).reshape(3, count)
        starts = block[5 + 3 * count :][: (1 << bucket_bits) + 1].astype(int)
        entries = block[5 + 3 * count + len(starts) :][: starts[-1]].astype(int)
        low_bits, children = 22 - bucket_bits, (entries >> 12) % (1 << child_bits)
        buckets = np.repeat(np.arange(1 << bucket_bits), np.diff(starts))
        rows += list(buckets << low_bits | (entries >> 12 + child_bits) % (1 << low_bits))
        columns += list(first + children)
        size = (1 + (entries & 127) / 128) * 2.0 ** ((entries >> 7 & 15) - 16)
        values += list(np.where(entries & 2048, -size, size) * scales[children])
        biases += list(bias)
        slopes += list(slope)
    assert blocks.HEADER == 5
    return (
        sparse.csc_array((values, (rows, columns)), (FEATURES, len(biases))),
        np.array(biases),
        np.array(slopes),
        link,
    )


def margins(model, node, vectors):
    weights, biases, slopes, link = stored_weights(model, node)
    return (vectors @ weights).toarray() + biases + vectors.sum(1)[:, None] * slopes, link


def log_scores(model, node, vectors):
    found, link = margins(model, node, vectors)
    if link == HINGE:
        return -(np.maximum(0, 1 - found) ** 3) - 1e-4 / np.maximum(found, 1)
    return found - np.logaddexp.reduce(found, axis=1, keepdims=True) if link == SOFTMAX else -np.logaddexp(0, -found)


def path_scores(model, vectors):
    """(documents, routing nodes), by scoring every node."""
    routing = model._snapshot.tree_model.routing
    scores = np.zeros((vectors.shape[0], len(routing)))
    for node in routing.inner:
        scores[:, routing.children(node)] = scores[:, [node]] + log_scores(model, node, vectors)
    return scores


def all_weights(model):
    tree_model = model._snapshot.tree_model
    return [tree_model.block(row).read().tobytes() for row in range(len(tree_model.blocks))]
