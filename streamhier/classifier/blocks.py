"""A block: the stored weights of up to 128 of a node's children, in a form that is searched as it lies.

In 32-bit integers: a header; each child's scale, bias and slope (float32); where each bucket's entries start, and the
end; the entries; eight zeros, so that entries can be compared eight at a time. A bucket holds the features with the
same top bits. An entry is, from its high bits down, the rest of the feature, the child, and the weight in 12 bits: a
sign, and a float with 4 bits of exponent and 7 of mantissa, as a share of the child's scale. Scales are powers of two,
so that storing a weight again never changes it.

While a block is being built, an entry is 64 bits: feature << 40 | child of the node << 12 | weight.
"""

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, kernel
from streamhier.core.kernels.lanes import LANES, above, larger, load, lowest_bit, matching, prefetch, spread, store
from streamhier.corpus.features.terms import FEATURE_BITS

MOST_CHILDREN = 128
CHILDREN, FIRST, CHILD_BITS, BUCKET_BITS, LINK, HEADER = range(6)
CODE_BITS = 12
_SIGN = 1 << (CODE_BITS - 1)
_EXPONENT = (127 - 16) << 7
_MAGNITUDES = ((np.arange(_SIGN, dtype=np.uint32) + _EXPONENT) << 16).view(np.float32)
WEIGHT_OF_CODE = np.concatenate([_MAGNITUDES, -_MAGNITUDES])
SMALLEST = float(_MAGNITUDES[0])
_CHILD_MASK = (1 << 28) - 1
_ENTRIES_A_BUCKET = 6  # at most, on average


def pack(entries: np.ndarray, first: int, link: int, constants: np.ndarray) -> np.ndarray:
    """constants: float32, (3, children): scales, biases and slopes."""
    children = constants.shape[1]
    child_bits = (children - 1).bit_length()
    bucket_bits = max(FEATURE_BITS + child_bits + CODE_BITS - 32, (len(entries) // _ENTRIES_A_BUCKET).bit_length())
    bucket_bits = min(bucket_bits, FEATURE_BITS)
    block = np.zeros(HEADER + 3 * children + (1 << bucket_bits) + 1 + len(entries) + LANES, np.uint32)
    block[:HEADER] = children, first, child_bits, bucket_bits, link
    block[HEADER : HEADER + 3 * children] = constants.view(np.uint32).ravel()
    _fill(entries, block)
    return block


def constants_of(block: np.ndarray) -> np.ndarray:
    return block[HEADER : HEADER + 3 * block[CHILDREN]].view(np.float32).reshape(3, -1)


def features_of(block: np.ndarray) -> np.ndarray:
    """Of each entry."""
    return _decoded(block)[0]


def only(kept: np.ndarray, block: np.ndarray) -> np.ndarray:
    """With the entries of just these features (bool, by feature)."""
    features, stored = _decoded(block)
    rows = kept[features]
    features, stored, first = features[rows], stored[rows].astype(np.int64), int(block[FIRST])
    children = np.minimum(stored >> CODE_BITS & (1 << int(block[CHILD_BITS])) - 1, int(block[CHILDREN]) - 1) + first
    return pack(features << 40 | children << CODE_BITS | stored & 4095, first, int(block[LINK]), constants_of(block))


def _decoded(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start, bits = HEADER + 3 * int(block[CHILDREN]), int(block[BUCKET_BITS])
    starts = block[start : start + (1 << bits) + 1]
    stored, low_bits = block[start + len(starts) :][: starts[-1]], FEATURE_BITS - bits
    high = np.repeat(np.arange(1 << bits) << low_bits, np.diff(starts))
    return high | stored >> CODE_BITS + int(block[CHILD_BITS]) & (1 << low_bits) - 1, stored


@kernel
def is_valid(block: np.ndarray, first: int, children: int) -> bool:
    """Whether a kernel can search this block for these children without leaving it."""
    if len(block) < HEADER or block[CHILDREN] != children or block[FIRST] != first or children > MOST_CHILDREN:
        return False
    if (
        block[CHILD_BITS] > 7
        or not FEATURE_BITS + block[CHILD_BITS] + CODE_BITS - 32 <= block[BUCKET_BITS] <= FEATURE_BITS
    ):
        return False
    starts = HEADER + 3 * children
    entries = starts + (1 << block[BUCKET_BITS]) + 1
    if entries > len(block):
        return False
    valid = entries + block[entries - 1] + LANES == len(block) and block[starts] == 0
    for at in range(HEADER, starts):
        valid &= block[at] >> 23 & 255 != 255  # finite
    for at in range(np.uint64(starts), np.uint64(entries - 1)):
        valid &= block[at] <= block[at + np.uint64(1)]
    return valid


@kernel
def _fill(entries: np.ndarray, block: np.ndarray) -> None:
    """A counting sort by bucket."""
    shift, starts = 40 + FEATURE_BITS - block[BUCKET_BITS], HEADER + 3 * block[CHILDREN]
    body, child_bits, first = starts + (1 << block[BUCKET_BITS]) + 1, np.int64(block[CHILD_BITS]), block[FIRST]
    for entry in entries:
        block[np.uint64(starts + (entry >> shift))] += 1
    for at in range(starts + 1, body):
        block[at] += block[at - 1]
    for entry in entries:
        bucket = np.uint64(starts + (entry >> shift))
        block[bucket] -= 1
        child = (entry >> CODE_BITS & _CHILD_MASK) - first
        block[np.uint64(body + block[bucket])] = ((entry >> 40) << child_bits | child) << CODE_BITS | entry & 4095


@allocating_kernel
def take(block: np.ndarray, met: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of the features met[1] to met[met[0]], with those numbers in place of the features; whether each of
    the block's entries is left; and how many each bucket gave up."""
    starts, child_bits = HEADER + 3 * block[CHILDREN], np.int64(block[CHILD_BITS])
    body, shift = starts + (1 << block[BUCKET_BITS]) + 1, FEATURE_BITS - block[BUCKET_BITS]
    left, given = np.ones(block[body - 1], np.uint8), np.zeros(body - starts, np.int32)
    entries, size = np.empty(len(left), np.int64), 0
    tag_shift, last = np.uint32(CODE_BITS + child_bits), int(np.int64(met[0]))
    for number in range(1, last + 1):
        prefetch(block, starts + (np.int64(met[min(number + 16, last)]) >> shift))
        prefetch(block, body + block[starts + (np.int64(met[min(number + 8, last)]) >> shift)])
        bucket, tag = np.int64(met[number]) >> shift, np.uint32(np.uint32(met[number] << tag_shift) >> tag_shift)
        end = int(np.int64(block[starts + bucket + 1]))
        for place in range(block[starts + bucket], end, LANES):
            mask = matching(block, body + place, tag_shift, tag) & (1 << min(end - place, LANES)) - 1
            while mask:
                at = place + lowest_bit(mask)
                mask &= mask - 1
                stored = np.int64(block[body + at])
                child = min(stored >> CODE_BITS & (1 << child_bits) - 1, block[CHILDREN] - 1) + block[FIRST]
                entries[size], left[at] = number << 40 | child << CODE_BITS | stored & 4095, 0
                given[bucket] += 1
                size += 1
    return entries[:size], left, given


@allocating_kernel
def merge(block: np.ndarray, left: np.ndarray, given: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The block with the entries that `take` left, copied without being decoded, and these new ones."""
    starts, child_bits = HEADER + 3 * block[CHILDREN], np.int64(block[CHILD_BITS])
    body, shift = starts + (1 << block[BUCKET_BITS]) + 1, 40 + FEATURE_BITS - block[BUCKET_BITS]
    added, gaps = np.zeros(len(given), np.int32), np.zeros(len(left) + 1, np.int32)
    for entry in entries:  # New entries go at the start of their bucket.
        added[entry >> shift] += 1
        gaps[block[starts + (entry >> shift)]] += 1
    merged, moved = np.empty(len(block) + len(entries), np.uint32), 0
    for at in range(starts):
        merged[at] = block[at]
    for bucket in range(np.uint64(len(given))):
        merged[np.uint64(starts) + bucket] = block[np.uint64(starts) + bucket] + moved
        moved += added[bucket] - given[bucket]
    place = np.uint64(body)
    for at in range(np.uint64(len(left))):
        place += np.uint64(gaps[at])
        merged[place] = block[np.uint64(body) + at]
        place += np.uint64(left[at])
    for entry in entries:
        added[entry >> shift] -= 1
        child = (entry >> CODE_BITS & _CHILD_MASK) - block[FIRST]
        at = body + merged[starts + (entry >> shift)] + added[entry >> shift]
        merged[at] = ((entry >> 40) << child_bits | child) << CODE_BITS | entry & 4095
    for at in range(body + merged[body - 1], body + merged[body - 1] + LANES):
        merged[at] = 0
    return merged[: body + merged[body - 1] + LANES]


@kernel
def add_entries(entries: np.ndarray, scales: np.ndarray, first: int, weights: np.ndarray) -> None:
    """Add numbered entries to the weights of children first to first + len(scales)."""
    for entry in entries:
        child = (entry >> CODE_BITS & _CHILD_MASK) - first
        if 0 <= child < len(scales):
            weights[entry >> 40, child] += WEIGHT_OF_CODE[entry & 4095] * scales[child]


@allocating_kernel
def harvest(weights: np.ndarray, met: np.ndarray, first: int, cutoffs: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Entries for the weights that are larger than their child's cutoff, of either sign.

    cutoffs, scales: float32, one for each lane.
    """
    width, size = weights.shape[1], 0
    entries = np.empty(len(weights) + width, np.int64)
    for row in range(1, len(weights)):
        if size + width > len(entries):
            grown = np.empty(size * 2 + width, np.int64)
            for at in range(size):
                grown[at] = entries[at]
            entries = grown
        for lane in range(0, width, LANES):
            found = load(weights, row * width + lane)
            mask = above(larger(found, spread(-1) * found), load(cutoffs, lane))
            while mask:
                child = lane + lowest_bit(mask)
                mask &= mask - 1
                bits = int(np.float32(weights[row, child] / scales[child]).view(np.uint32)) & 0xFFFFFFFF
                code = min(max(((bits & 0x7FFFFFFF) + 0x8000 >> 16) - _EXPONENT, 0), _SIGN - 1) | (bits >> 31) * _SIGN
                entries[np.uint64(size)] = np.int64(met[row]) << 40 | (first + child) << CODE_BITS | code
                size += 1
    return entries[:size]


@allocating_kernel
def fold(weights: np.ndarray, sketch: np.ndarray, column: int) -> np.ndarray:
    """Return each lane's ‖w‖², and add row r of the weights, with a random sign, to row r mod len(sketch) of the
    sketch's columns from `column`. That keeps distances: exactly if no rows share, and otherwise on average."""
    width, stride = weights.shape[1], sketch.shape[1]
    squares, partial = np.zeros(width), np.zeros(width, np.float32)
    for start in range(0, len(weights), len(sketch)):
        for row in range(start, min(len(weights), start + len(sketch))):
            sign = spread(1 - 2 * (((row * 0x9E3779B1 >> 15 ^ row) * 0x85EBCA6B >> 23) & 1))
            for lane in range(0, width, LANES):
                found, at = load(weights, row * width + lane), (row - start) * stride + column + lane
                store(partial, lane, load(partial, lane) + found * found)
                store(sketch, at, load(sketch, at) + sign * found)
        for lane in range(width):
            squares[lane] += partial[lane]
            partial[lane] = 0
    return squares


@allocating_kernel
def distances(sketch: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` columns, the sum of its Euclidean distances to the others."""
    width = sketch.shape[1]
    products = np.zeros((count, width), np.float32)
    for row in range(len(sketch)):
        for lane in range(0, width, LANES):
            found = load(sketch, row * width + lane)
            mask = above(found * found, spread(0))
            while mask:
                child = lane + lowest_bit(mask)
                mask &= mask - 1
                weight = spread(sketch[row, child])
                for other in range(0, lane + LANES, LANES):
                    at = child * width + other
                    store(products, at, load(products, at) + weight * load(sketch, row * width + other))
    sums = np.zeros(count)
    for child in range(count):
        for other in range(child):
            square = np.float64(products[child, child]) + products[other, other] - 2.0 * products[child, other]
            sums[child] += np.sqrt(max(square, 0.0))
            sums[other] += np.sqrt(max(square, 0.0))
    return sums
