"""A job: some children of one node, to be learned from some of its documents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamhier.classifier.tree_model import WeightBlock
from streamhier.corpus.records import RecordFilter

NODE_WORK = 20_000  # what the Python around one node's fit costs, in the units of `Job.work`
PANEL_CHILDREN = 16  # Their weights for one feature fill a cache line.


@dataclass(frozen=True, eq=False)
class Job:
    node: int
    signature: int
    width: int  # the node's children
    classes: np.ndarray  # int32, sorted: the node sends classes[i] to children[i]
    children: np.ndarray
    records: int  # by which the node's C is set
    small_child: int  # the records of a child so small that smaller ones hold almost no documents
    first: int  # the children to learn
    count: int
    size: int  # in 32-bit integers, of the records that it reads, roughly
    record_filter: RecordFilter
    old_blocks: tuple[WeightBlock, ...] = ()  # if any, they are adjusted to the fresh documents rather than replaced
    old_statistics: np.ndarray | None = None
    part: int = 0  # It reads just one of so many `parts` of what `record_filter` takes. See `parts.py`.
    parts: int = 1
    corrected: np.ndarray | None = None  # see `Change`

    @cached_property
    def old_size(self) -> int:
        return sum(block.size for block in self.old_blocks)

    @cached_property
    def work(self) -> int:
        """In 32-bit integers read by a pass, counting the preparation as one panel more and a little for the call."""
        return self.size * (1 + -(-self.count // PANEL_CHILDREN)) + self.old_size + NODE_WORK
