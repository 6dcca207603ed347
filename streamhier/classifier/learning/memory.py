"""The memory that learning a node takes, estimated from sizes alone, and how tasks share what there is."""

from collections.abc import Sequence

from streamhier.classifier.blocks import MOST_CHILDREN
from streamhier.classifier.learning.node import MANY_FEATURES, panel_bytes
from streamhier.classifier.settings import Settings
from streamhier.core.options.resources import MB
from streamhier.core.sizes import Sizes
from streamhier.corpus.features.terms import FEATURES

WORKING_BYTES = 64 * MB  # the numbering, one chunk as read and as weighed, the sketch, and output not yet written
OLD_INT_BYTES = 16  # for each integer of a block that is being adjusted


def least_for_node(settings: Settings, features: int, width: int) -> int:
    """For a fresh fit of a node whose documents have so many distinct features, and are streamed."""
    return WORKING_BYTES + panel_bytes(settings, features, width)


def least_for_corpus(settings: Settings, size: int) -> int:
    """Enough for any node of a corpus of this size, whatever its vocabulary and its tree."""
    return max(least_for_node(settings, min(size, known), MOST_CHILDREN) for known in (MANY_FEATURES, FEATURES))


def to_keep(size: int, sizes: Sizes) -> int:
    """What it takes, beyond the least, to keep a node's documents and their duals in memory."""
    return 14 * size if size > sizes.shard else 0


def allot(spare: int, threads: int, needs: Sequence[tuple[int, int]], work: Sequence[int]) -> list[int]:
    """The memory of each task, given the least and the most that it needs. The tasks are in falling order of work.

    The first is the critical path, and passes over its documents most often. So it may have more than an even share,
    in proportion to its work, while that leaves the other threads half of theirs and keeps none of them waiting.
    """
    first = share = max(0, spare) // threads
    if threads > 1 and len(needs) > 1:
        reserved = max(share // 2, *(least for least, _ in needs[1:]))
        earned = spare * work[0] // sum(work[:threads])
        first = max(share, min(needs[0][1], earned, spare - (threads - 1) * reserved))
        share = min(first, (max(0, spare) - first) // (threads - 1))
    return [max(least, min(most, share if at else first)) for at, (least, most) in enumerate(needs)]
