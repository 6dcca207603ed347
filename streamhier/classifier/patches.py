"""A patch: how an adjusted block differs from its *base*, the last that was stored whole.

A few documents change few features, so a patch is all that an update has to write. It replaces the one before, and a
reader applies just one, as it loads the block.

In 32-bit integers: the number of features; the block's constants; feature << 8 | entries, for each feature in order;
and their entries, each child of the block << 12 | weight.
"""

import numpy as np

from streamhier.classifier import blocks
from streamhier.classifier.blocks import CHILDREN, CODE_BITS, FIRST
from streamhier.corpus.features.terms import FEATURES

# A patch is at most this share of its block. A larger one would slow every reader, and save a writer little.
MOST_SHARE = 0.25
_LOW = (1 << 40) - 1


def changed_features(numbered: np.ndarray, met: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Between what `blocks.take` gave and the entries that replace it. A feature may repeat."""
    before = met[numbered >> 40].astype(np.int64) << 40 | numbered & _LOW
    return np.asarray(np.setxor1d(before, entries, assume_unique=True) >> 40)


def patch_of(block: np.ndarray, features: np.ndarray) -> np.ndarray:
    """features: sorted and distinct."""
    numbered = blocks.take(block, _as_met(features))[0]
    counts = np.bincount(numbered >> 40, minlength=len(features) + 1)[1:]
    entries = (numbered & _LOW) - (int(block[FIRST]) << CODE_BITS)
    constants = blocks.constants_of(block).view(np.uint32).ravel()
    return np.concatenate([[len(features)], constants, features << 8 | counts, entries]).astype(np.uint32)


def features_of(patch: np.ndarray, children: int) -> np.ndarray:
    return np.asarray(_split(patch, children)[1] >> 8)


def is_valid(patch: np.ndarray, children: int) -> bool:
    constants, listed, entries = _split(patch, children)
    whole = len(constants) == 3 * children and len(listed) == patch[0] and (listed & 255).sum() == len(entries)
    return bool(whole and (np.diff(listed >> 8, append=FEATURES) > 0).all() and (entries >> CODE_BITS < children).all())


def applied(patch: np.ndarray, base: np.ndarray) -> np.ndarray:
    constants, listed, entries = _split(patch, int(base[CHILDREN]))
    entries = np.repeat(listed >> 8 << 40, listed & 255) | entries + (int(base[FIRST]) << CODE_BITS)
    block = blocks.merge(base, *blocks.take(base, _as_met(listed >> 8))[1:], entries)
    blocks.constants_of(block)[:] = constants.view(np.float32).reshape(3, -1)
    return block


def _split(patch: np.ndarray, children: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    start = 1 + 3 * children
    rest = patch[start:].astype(np.int64)
    return patch[1:start], rest[: patch[0]], rest[patch[0] :]


def _as_met(features: np.ndarray) -> np.ndarray:
    return np.append(len(features), features).astype(np.uint32)
