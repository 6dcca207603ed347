"""The sizes at which training changes its method. They depend on no machine, so a model does not either.

Records are measured in 32-bit integers, of which a term takes one. Tests pass smaller sizes, as the keyword `sizes` of
a verb, so that a small corpus is treated as a large one would be.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    # 8 MB. A node with more than this is learned a chunk of this size at a time.
    shard: int = 1 << 21
    # A node with several times this much work, which takes about a quarter of a second, is learned in parts.
    part_work: int = 10_000_000
    # A corpus that takes a second or two to learn. Up to here, learning afresh is preferred to adjusting.
    cheap_corpus: int = 12_000_000
    # In documents. From here on, the speed of labelling comes before a last fraction of accuracy.
    large_corpus: int = 100_000
    # A family of features that is not used stays in the stored documents while it takes no more than this, so that it
    # can be chosen when there are more of them. All the families together take about one integer for a byte of text.
    spare_features: int = 8_000_000
    # In words: the least sample on which the families are compared.
    feature_sample: int = 800_000

    @property
    def small_node(self) -> int:
        """Adjusting does not quite undo what a lost document taught, so a node up to this size is learned afresh."""
        return self.shard // 16

    @property
    def large_node(self) -> int:
        """A node over this size may take a new child without being learned afresh."""
        return 2 * self.shard
