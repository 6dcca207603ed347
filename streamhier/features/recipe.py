"""Which features a model takes from its input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamhier.errors import InputError, OptionError
from streamhier.features.terms import Terms
from streamhier.features.tokeniser import hash_vectors, locate, tokenise
from streamhier.options import FeatureOptions
from streamhier.reading.batch import Batch, Vectors
from streamhier.strings import Strings

VECTORS = "vectors"
TOKENISER_VERSION = 2  # of the rules that turn text into terms. A model keeps those that it was trained with.
SAMPLE_BYTES = 1 << 20
_SHORT_TEXT_WORDS = 40
_SEQUENCE_LETTERS = 40
_UNSPACED_FROM = 0x0E00  # Thai, and the East Asian scripts after it


@dataclass(frozen=True)
class Recipe:
    features: str  # "vectors", or a comma list of words, pairs and chars:N
    ignored: tuple[int, ...] = ()
    tokeniser: int = TOKENISER_VERSION

    @classmethod
    def choose(cls, options: FeatureOptions, sample: list[Batch]) -> "Recipe":
        texts = [batch.content for batch in sample if isinstance(batch.content, Strings)]
        if len(texts) < len(sample):
            if options.features != "auto":
                raise OptionError(f"--features is for text, and {sample[0].source} holds vectors; leave it out")
            return cls(VECTORS, options.ignore_feature)
        if options.ignore_feature:
            raise OptionError("--ignore-feature is for vectors, and this input is text; leave it out")
        return cls(_suited_to(texts) if options.features == "auto" else options.features)

    @property
    def vectors(self) -> bool:
        return self.features == VECTORS

    @property
    def improvable(self) -> bool:
        """Whether a first guess leaves out a family that may be worth its cost."""
        return self.features in ("words", "chars:8")

    def terms(self, batch: Batch) -> Terms:
        content = batch.content
        if isinstance(content, Vectors) and self.vectors:
            return self.hashed(content)
        if isinstance(content, Strings) and not self.vectors:
            return tokenise(content, *self.families)
        if not content.offsets[-1]:
            return Terms(content.offsets, np.empty(0, np.uint32), np.empty(0, np.float32))
        has, takes = ("text", VECTORS) if self.vectors else (VECTORS, "text")
        raise InputError(f"{batch.where(0)}: this is {has}, and the model takes {takes}; give input of one kind")

    def hashed(self, vectors: Vectors) -> Terms:
        return hash_vectors(vectors, np.array(self.ignored, np.int64))

    def locate(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        return locate(text, *self.families)

    @cached_property
    def families(self) -> tuple[bool, bool, np.ndarray, int]:
        parts = self.features.split(",")
        grams = [int(part.removeprefix("chars:")) for part in parts if part.startswith("chars:")]
        return "words" in parts, "pairs" in parts, np.array(grams, np.int64), self.tokeniser


def _suited_to(samples: list[Strings]) -> str:
    """Short texts need every family. In long ones, words alone may do as well at a fraction of the cost."""
    texts = [text for strings in samples for text in strings.tolist() if text.strip()]
    joined = " ".join(text[:2000] for text in texts)
    words = joined.split()
    if not any(map(str.isalpha, joined[:100_000])):
        return "words,pairs,chars:4"
    if _is_unspaced(joined):
        if len(joined) / len(words) > 8:
            return "words,chars:3" if len(joined) / len(texts) < 4 * _SHORT_TEXT_WORDS else "words"
    elif len(joined) / len(words) > _SEQUENCE_LETTERS:
        return "chars:8" if len(set(joined)) <= 20 else "words,chars:4"
    return "words,pairs,chars:4" if len(words) / len(texts) < _SHORT_TEXT_WORDS else "words"


def gram_length(sample: Strings) -> int:
    """Of the character n-grams to try on such texts."""
    return 3 if _is_unspaced(" ".join(sample.get(row)[:2000] for row in range(min(sample.size, 500)))) else 4


def _is_unspaced(text: str) -> bool:
    letters = list(filter(str.isalpha, text[:100_000]))
    return sum(ord(letter) >= _UNSPACED_FROM for letter in letters) > len(letters) / 2
