"""A block as an export holds it: the same weights in about two thirds of the room, to be unpacked when it is read.

In 32-bit words: the block's header and constants; its number of entries; a bit for each entry (0) and for the end of
each bucket (1); each entry's low bits, without those of the feature that its bucket gives; and a zero. Both runs of
bits start at the low end of a word. This is the coding of Elias and Fano.
"""

import numpy as np

from streamhier.compiling import kernel
from streamhier.features.terms import FEATURE_BITS
from streamhier.lanes import LANES, lowest_bit
from streamhier.learning.blocks import BUCKET_BITS, CHILD_BITS, CHILDREN, CODE_BITS, HEADER

_WORD = 0xFFFFFFFF


def packed_size(block: np.ndarray) -> int:
    """In words."""
    table, buckets, _ = _shape(block)
    return _size(block, int(block[table + buckets]))


def packed(block: np.ndarray) -> np.ndarray:
    words = np.zeros(packed_size(block), np.uint32)
    table, buckets, width = _shape(block)
    words[:table] = block[:table]
    _pack(block[table:], buckets, width, words[table:])
    return words


def unpacked(words: np.ndarray) -> np.ndarray:
    """The words may be a stranger's. If they are not a packed block, the result is not a valid one."""
    if len(words) < HEADER or words[BUCKET_BITS] > FEATURE_BITS:
        return words[:0]
    table, buckets, width = _shape(words)
    entries = int(words[table]) if table < len(words) else 0
    if width > 32 or len(words) != _size(words, entries):
        return words[:0]
    block = np.zeros(table + buckets + 1 + entries + LANES, np.uint32)
    block[:table] = words[:table]
    return block if _unpack(words[table:], buckets, width, block[table:]) else words[:0]


def _shape(header: np.ndarray) -> tuple[int, int, int]:
    """Where the constants end, the number of buckets, and the bits that a packed entry keeps."""
    children, child_bits, bucket_bits = (int(header[field]) for field in (CHILDREN, CHILD_BITS, BUCKET_BITS))
    return HEADER + 3 * children, 1 << bucket_bits, FEATURE_BITS - bucket_bits + child_bits + CODE_BITS


def _size(header: np.ndarray, entries: int) -> int:
    table, buckets, width = _shape(header)
    return table + 1 + (entries + buckets + 31) // 32 + (entries * width + 31) // 32 + 1


@kernel
def _pack(block: np.ndarray, buckets: int, width: int, words: np.ndarray) -> None:
    """Both arrays start after the constants; `words` is zeros."""
    entries = np.int64(block[buckets])
    words[0], body = entries, 1 + (entries + buckets + 31) // 32
    for bucket in range(buckets):
        end = np.int64(block[bucket + 1]) + bucket
        words[1 + (end >> 5)] |= 1 << (end & 31)
    for entry in range(entries):
        bit = entry * width
        bits = (np.int64(block[buckets + 1 + entry]) & (1 << width) - 1) << (bit & 31)
        words[body + (bit >> 5)] |= bits & _WORD
        words[body + (bit >> 5) + 1] |= bits >> 32


@kernel
def _unpack(words: np.ndarray, buckets: int, width: int, block: np.ndarray) -> bool:
    """The reverse of `_pack`; false if the marks are not those of so many entries and buckets."""
    entries = np.int64(words[0])
    body, bucket, entry = 1 + (entries + buckets + 31) // 32, 0, 0
    for at in range(1, body):
        ends = np.int64(words[at])
        while ends and bucket < buckets:
            block[np.uint64(bucket + 1)] = 32 * (at - 1) + lowest_bit(ends) - bucket
            ends, bucket = ends & ends - 1, bucket + 1
    for at in range(1, body):
        members = ~np.int64(words[at]) & _WORD
        while members and entry < entries:
            place = np.uint64(body + (entry * width >> 5))
            pair = np.int64(words[place]) | np.int64(words[place + np.uint64(1)]) << 32
            high = 32 * (at - 1) + lowest_bit(members) - entry
            block[np.uint64(buckets + 1 + entry)] = high << width | pair >> (entry * width & 31) & (1 << width) - 1
            members, entry = members & members - 1, entry + 1
    return bucket == buckets and entry == entries
