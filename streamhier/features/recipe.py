"""Which features a model takes from its input."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamhier.errors import InputError, OptionError
from streamhier.features.columns import column_terms, locate_columns
from streamhier.features.embeddings import dense_terms, quantised
from streamhier.features.encoder import BLOCK_BYTES, Encoder, EncoderRecord
from streamhier.features.terms import Terms
from streamhier.features.tokeniser import hash_vectors, locate, tokenise
from streamhier.limits import MAX_DIMENSIONS
from streamhier.options import FeatureOptions
from streamhier.reading.batch import USUAL_BLOCK_BYTES, Batch, Vectors
from streamhier.strings import Strings

VECTORS, NO_FAMILIES = "vectors", "none"
TOKENISER_VERSION = 3  # of the rules that turn text into terms. A model keeps those that it was trained with.
SAMPLE_BYTES = 1 << 20
_SHORT_TEXT_WORDS = 40
_SEQUENCE_LETTERS = 40
_UNSPACED_FROM = 0x0E00  # Thai, and the East Asian scripts after it


@dataclass(frozen=True)
class Recipe:
    features: str  # "vectors"; or a comma list of words, pairs, chars:N and columns; or "none" beside an embedding
    ignored: tuple[int, ...] = ()
    tokeniser: int = TOKENISER_VERSION
    dimensions: int = 0  # of the embedding, which comes from the encoder or else with the documents
    encoder_record: EncoderRecord | None = None
    encoder: Encoder | None = field(default=None, compare=False)  # not stored: see `with_encoder`

    @classmethod
    def choose(cls, options: FeatureOptions, sample: list[Batch], encoder: Encoder | None = None) -> "Recipe":
        texts = [batch.content for batch in sample if isinstance(batch.content, Strings)]
        if len(texts) < len(sample):
            if options.features != "auto" or options.encoder is not None:
                flag = "--features" if options.encoder is None else "--encoder"
                raise OptionError(f"{flag} is for text, and {sample[0].source} holds vectors; leave it out")
            return cls(VECTORS, options.ignore_feature)
        if options.ignore_feature:
            raise OptionError(
                "--ignore-feature is for vectors of numbered features, and this input is text; leave it out"
            )
        given = next((batch.dense.shape[1] for batch in sample if batch.dense is not None), 0)
        if given and options.encoder is not None:
            raise OptionError("--vector and --encoder each give the embedding; give one or the other")
        features = options.features
        if features == "auto":
            features = NO_FAMILIES if given and not any(one.offsets[-1] for one in texts) else _suited_to(texts)
        if features == NO_FAMILIES and not given and options.encoder is None:
            raise OptionError("--features none leaves nothing to learn from; give --encoder or --vector too")
        if encoder is None:
            return cls(features, dimensions=given)
        return cls(features, dimensions=encoder.record.dimensions, encoder_record=encoder.record, encoder=encoder)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Recipe":
        record = stored["encoder"] and EncoderRecord(**stored["encoder"] | {"probe": tuple(stored["encoder"]["probe"])})
        recipe = cls(stored["features"], tuple(stored["ignored"]), stored["tokeniser"], stored["dimensions"], record)
        if not recipe.vectors and not FeatureOptions(recipe.features).features == recipe.features != "auto":
            raise ValueError("the features are not valid")
        if recipe.dimensions not in range(MAX_DIMENSIONS + 1) or (record and record.dimensions != recipe.dimensions):
            raise ValueError("the embedding's length is not valid")
        return recipe

    def stored(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("features", "ignored", "tokeniser", "dimensions")}
        return plain | {"encoder": self.encoder_record and asdict(self.encoder_record)}

    def with_encoder(self, given: Any) -> "Recipe":
        """Ready for texts: with the recorded encoder found. `given` is what the user passed as one, if anything."""
        if self.encoder_record is None:
            if given is not None:
                raise OptionError("the model was trained without an encoder; leave --encoder out, or train again")
            return self
        return replace(self, encoder=Encoder.recorded(self.encoder_record, given))

    @property
    def block_bytes(self) -> int:
        return BLOCK_BYTES if self.encoder_record else USUAL_BLOCK_BYTES

    @property
    def encoded_terms(self) -> int:
        """Those at the end of a document that follow from its text, and so play no part in telling it from others."""
        return self.dimensions if self.encoder_record and self.features != NO_FAMILIES else 0

    @property
    def vectors(self) -> bool:
        return self.features == VECTORS

    @property
    def improvable(self) -> bool:
        """Whether a first guess leaves out a family that may be worth its cost."""
        return self.features in ("words", "chars:8")

    def terms(self, batch: Batch, embeddings: np.ndarray | None = None) -> Terms:
        """`embeddings` are the batch's, if the caller has them already."""
        content = batch.content
        if isinstance(content, Vectors) and self.vectors:
            return self.hashed(content)
        if isinstance(content, Strings) and not self.vectors:
            return self.text_terms(content, self.embeddings(batch) if embeddings is None else embeddings)
        if not content.offsets[-1]:
            return Terms(content.offsets, np.empty(0, np.uint32), np.empty(0, np.float32))
        has, takes = ("text", VECTORS) if self.vectors else (VECTORS, "text")
        raise InputError(f"{batch.where(0)}: this is {has}, and the model takes {takes}; give input of one kind")

    def text_terms(self, texts: Strings, embeddings: np.ndarray) -> Terms:
        terms = tokenise(texts, *self.families)
        if "columns" in self.features:
            terms = terms.followed_by(*column_terms(texts, self.tokeniser))
        return terms.followed_by(*dense_terms(embeddings)) if self.dimensions else terms

    def embeddings(self, batch: Batch) -> np.ndarray:
        """int8, (rows, dimensions)."""
        if self.encoder_record and isinstance(batch.content, Strings):
            return self.encoded(batch.content)
        given = 0 if batch.dense is None else batch.dense.shape[1]
        if given != self.dimensions and len(batch.rejects) < len(batch):
            has = f"a vector of {given:,} numbers" if given else "no vector"
            takes = f"vectors of {self.dimensions:,}; name their column with --vector" if self.dimensions else "none"
            raise InputError(f"{batch.where(0)}: this has {has}, and the model takes {takes}")
        if batch.dense is None or given != self.dimensions:
            return np.zeros((len(batch), self.dimensions), np.int8)
        return quantised(batch.dense)

    def encoded(self, texts: Strings) -> np.ndarray:
        """The embeddings of texts alone: zeros, which stand for none, if the model takes the user's own vectors."""
        if self.encoder_record is None:
            return np.zeros((texts.size, self.dimensions), np.int8)
        assert self.encoder is not None, "call with_encoder first"
        return self.encoder.vectors(texts)

    def hashed(self, vectors: Vectors) -> Terms:
        return hash_vectors(vectors, np.array(self.ignored, np.int64))

    def locate(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        found = [locate(text, *self.families)]
        found += [locate_columns(text, self.tokeniser)] if "columns" in self.features else []
        return np.concatenate([terms for terms, _ in found]), np.concatenate([spans for _, spans in found])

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
