"""A block as an export holds it: the same weights in about two thirds of the room, to be unpacked when it is read.

In 32-bit integers: the block's header and constants; its number of entries; a bit for each entry (0) and for the end of
each bucket (1); each entry's low bits, without those of the feature that its bucket gives; and a zero. Both runs of
bits start at the low end of an integer. This is the coding of Elias and Fano.
"""

import numpy as np

from streamhier.classifier.blocks import BUCKET_BITS, CHILD_BITS, CHILDREN, CODE_BITS, HEADER
from streamhier.core.kernels.compiling import kernel
from streamhier.core.kernels.lanes import LANES, lowest_bit
from streamhier.corpus.features.terms import FEATURE_BITS

_LOW_32_BITS = 0xFFFFFFFF


def packed_size(block: np.ndarray) -> int:
    """In 32-bit integers."""
    table, buckets, _ = _shape(block)
    return _size(block, int(block[table + buckets]))


def packed(block: np.ndarray) -> np.ndarray:
    data = np.zeros(packed_size(block), np.uint32)
    table, buckets, width = _shape(block)
    data[:table] = block[:table]
    _pack(block[table:], buckets, width, data[table:])
    return data


def unpacked(data: np.ndarray) -> np.ndarray:
    """The data may be a stranger's. If it is not a packed block, the result is not a valid one."""
    if len(data) < HEADER or data[BUCKET_BITS] > FEATURE_BITS:
        return data[:0]
    table, buckets, width = _shape(data)
    entries = int(data[table]) if table < len(data) else 0
    if width > 32 or len(data) != _size(data, entries):
        return data[:0]
    block = np.zeros(table + buckets + 1 + entries + LANES, np.uint32)
    block[:table] = data[:table]
    return block if _unpack(data[table:], buckets, width, block[table:]) else data[:0]


def _shape(header: np.ndarray) -> tuple[int, int, int]:
    """Where the constants end, the number of buckets, and the bits that a packed entry keeps."""
    children, child_bits, bucket_bits = (int(header[field]) for field in (CHILDREN, CHILD_BITS, BUCKET_BITS))
    return HEADER + 3 * children, 1 << bucket_bits, FEATURE_BITS - bucket_bits + child_bits + CODE_BITS


def _size(header: np.ndarray, entries: int) -> int:
    table, buckets, width = _shape(header)
    return table + 1 + (entries + buckets + 31) // 32 + (entries * width + 31) // 32 + 1


@kernel
def _pack(block: np.ndarray, buckets: int, width: int, data: np.ndarray) -> None:
    """Both arrays start after the constants; `data` is zeros."""
    entries = np.int64(block[buckets])
    data[0], body = entries, 1 + (entries + buckets + 31) // 32
    for bucket in range(buckets):
        end = np.int64(block[bucket + 1]) + bucket
        data[1 + (end >> 5)] |= 1 << (end & 31)
    for entry in range(entries):
        bit = entry * width
        bits = (np.int64(block[buckets + 1 + entry]) & (1 << width) - 1) << (bit & 31)
        data[body + (bit >> 5)] |= bits & _LOW_32_BITS
        data[body + (bit >> 5) + 1] |= bits >> 32


@kernel
def _unpack(data: np.ndarray, buckets: int, width: int, block: np.ndarray) -> bool:
    """The reverse of `_pack`; false if the marks are not those of so many entries and buckets."""
    entries = np.int64(data[0])
    body, bucket, entry = 1 + (entries + buckets + 31) // 32, 0, 0
    for at in range(1, body):
        ends = np.int64(data[at])
        while ends and bucket < buckets:
            block[np.uint64(bucket + 1)] = 32 * (at - 1) + lowest_bit(ends) - bucket
            ends, bucket = ends & ends - 1, bucket + 1
    for at in range(1, body):
        members = ~np.int64(data[at]) & _LOW_32_BITS
        while members and entry < entries:
            place = np.uint64(body + (entry * width >> 5))
            pair = np.int64(data[place]) | np.int64(data[place + np.uint64(1)]) << 32
            high = 32 * (at - 1) + lowest_bit(members) - entry
            block[np.uint64(buckets + 1 + entry)] = high << width | pair >> (entry * width & 31) & (1 << width) - 1
            members, entry = members & members - 1, entry + 1
    return bucket == buckets and entry == entries
