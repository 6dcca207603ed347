"""Which features a model takes from its input."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamhier.core.errors import InputError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.limits import MAX_DIMENSIONS
from streamhier.core.options.naming import option
from streamhier.core.options.training import FeatureOptions
from streamhier.corpus.features.columns import column_terms, locate_columns
from streamhier.corpus.features.embeddings import dense_terms, quantised
from streamhier.corpus.features.encoders.encoder import BLOCK_BYTES, Encoder, EncoderInfo
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.markup import without_markup
from streamhier.corpus.features.terms import DENSE, GRAM, GROUP, MAX_COUNT, NAMED, PAIR, WORD, Terms
from streamhier.corpus.features.tokeniser import hash_vectors, locate, term_keys, text_keys, tokenise
from streamhier.reading.batch import USUAL_BLOCK_BYTES, Batch, Vectors
from streamhier_store.segment import Segment

VECTORS, NO_FAMILIES = "vectors", "none"
TOKENISER_VERSION = 4  # of the rules that turn text into terms. A model keeps those that it was trained with.
SAMPLE_BYTES = 1 << 20
_SHORT_TEXT_WORDS = 40  # Under this, pairs and n-grams nearly always pay, and cost little.
_SEQUENCE_LETTERS, _MOST_LETTERS = 40, 27  # in a run without spaces, and in the alphabet
_STORED = "features", "kept", "is_open", "ignored", "tokeniser", "dimensions", "declined", "group", "has_names"
_FOR_UNSPACED = "words,chars:3"  # in short texts
_UNSPACED_FROM = 0x0E00  # Thai, and the East Asian scripts after it


@dataclass(frozen=True)
class Recipe:
    features: str  # "vectors"; or a comma list of words, pairs, chars:N and columns; or "none" beside an embedding
    kept: str  # the families that the stored documents have: those, and any others that may yet be chosen
    is_open: bool = False  # The user has left the features to be chosen.
    ignored: tuple[int, ...] = ()
    tokeniser: int = TOKENISER_VERSION
    dimensions: int = 0  # of the embedding, which comes from the encoder or else with the documents
    encoder_info: EncoderInfo | None = None
    encoder: Encoder | None = field(default=None, compare=False)  # not stored: see `with_encoder`
    tuned: Segment | None = field(default=None, compare=False)  # with the files and the head of a fine-tuned encoder
    declined: bool = False  # The user gave an encoder, and words alone did as well.
    group: str | None = None  # the column of --group
    has_names: bool = False  # The stored documents say which classes they name: see `corpus/named.py`.

    @classmethod
    def choose(cls, options: FeatureOptions, sample: list[Batch], encoder: Encoder | None = None) -> "Recipe":
        """A first guess, unless the user has named the features."""
        texts = [batch.content for batch in sample if isinstance(batch.content, Strings)]
        if len(texts) < len(sample):
            if options.features != "auto" or options.encoder is not None:
                flag = option.features if options.encoder is None else option.encoder
                raise OptionError(f"{flag} is for text, and {sample[0].source} holds vectors; leave it out")
            return cls(VECTORS, VECTORS, ignored=options.ignore_feature)
        if options.ignore_feature:
            raise OptionError(
                f"{option.ignore_feature} is for vectors of numbered features, and this input is text; leave it out"
            )
        given = next((batch.dense.shape[1] for batch in sample if batch.dense is not None), 0)
        if given and options.encoder is not None:
            raise OptionError(f"{option.vector} and {option.encoder} each give the embedding; give one or the other")
        if options.features == NO_FAMILIES and not given and options.encoder is None:
            raise OptionError(
                f"{option.features('none')} leaves nothing to learn from; give {option.encoder} or {option.vector} too"
            )
        record = encoder.record if encoder else None
        recipe = cls(NO_FAMILIES, NO_FAMILIES, dimensions=record.dimensions if record else given)
        recipe = replace(recipe, encoder_info=record, encoder=encoder)
        if options.features != "auto":
            return replace(recipe, features=options.features, kept=options.features)
        return recipe if given and not any(one.offsets[-1] for one in texts) else recipe.suited_to(texts)

    @classmethod
    def from_stored(cls, stored: dict[str, Any], tuned: Segment | None) -> "Recipe":
        record = stored["encoder"] and EncoderInfo.of(stored["encoder"])
        plain: dict[str, Any] = {name: stored[name] for name in _STORED} | {"ignored": tuple(stored["ignored"])}
        recipe = cls(**plain, encoder_info=record, tuned=tuned)
        if not recipe.vectors:
            for listed in (recipe.features, recipe.kept):
                if not _listed(listed.split(",")) == listed != "auto":
                    raise ValueError("the features are not valid")
        if recipe.dimensions not in range(MAX_DIMENSIONS + 1) or (record and record.dimensions != recipe.dimensions):
            raise ValueError("the embedding's length is not valid")
        return recipe

    def stored(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in _STORED}
        return plain | {"encoder": self.encoder_info and asdict(self.encoder_info)}

    def suited_to(self, texts: list[Strings]) -> "Recipe":
        features = _suited_to(texts)
        return replace(self, features=features, kept=features, is_open=True)

    def with_spares(self, sample: Sequence[Strings | Vectors], *, columns: bool) -> "Recipe":
        """Keeping every family that a trial may choose. `columns`: the texts are made of several."""
        families = self.features.split(",")
        if self.features == "words":
            texts = [one for one in sample if isinstance(one, Strings)]
            families += ["pairs", "chars:3" if _is_unspaced(_joined(texts)[0]) else "chars:4"]
        elif self.features == _FOR_UNSPACED:
            families.append("pairs")
        if columns and "words" in families:
            families.append("columns")
        return self.keeping(families) if self.is_open else self

    def first_families(self, words: float) -> list[str]:
        """Of those that are kept, the ones that need no trial, where a text has so many words."""
        kept = self.kept.split(",")
        # Each character of a script without spaces is a word, and so is each two of them.
        is_long = "words" in kept and words >= _SHORT_TEXT_WORDS * (8 if self.is_unspaced else 1)
        first = [family for family in kept if family != "columns"]
        if is_long:
            first = ["words", "pairs"] if self.is_unspaced else ["words"]
        return kept if self.is_inseparable else first

    @property
    def is_unspaced(self) -> bool:
        """Its families are those that are tried for a script without spaces."""
        return {"words", "pairs", "chars:3"} <= set(self.kept.split(","))

    @property
    def is_inseparable(self) -> bool:
        """Before tokeniser 3, the terms of columns cannot be told from others."""
        return self.tokeniser < 3 and "columns" in self.kept

    def using(self, families: Iterable[str]) -> "Recipe":
        return replace(self, features=_listed(families))

    def keeping(self, families: Iterable[str]) -> "Recipe":
        """Before tokeniser 3 a document's key is a hash of its terms, so they must all stay."""
        return replace(self, kept=_listed(families)) if self.tokeniser >= 3 else self

    @cached_property
    def storing(self) -> "Recipe":
        """For the documents that are stored."""
        return replace(self, features=self.kept)

    def kinds(self, families: Iterable[str], *, embedded: bool = True) -> np.ndarray:
        """bool, by the low bits of a term: whether it is of one of these families, or of the embedding."""
        names, kinds = {family.partition(":")[0] for family in families}, np.zeros((4, MAX_COUNT + 1), bool)
        kinds[[WORD, PAIR, GRAM]] = [[name in names] for name in ("words", "pairs", "chars")]
        kinds[PAIR] |= "words" in names and "pairs" not in self.kept  # Those of a script without spaces are words.
        kinds[:, 0], kinds[DENSE] = "columns" in names, embedded
        kinds.flat[[GROUP, NAMED]] = False
        return kinds.ravel()

    def keys(self, batch: Batch, terms: Terms | None = None, embeddings: np.ndarray | None = None) -> np.ndarray:
        """uint64: equal for documents that are the same to a model. `terms` are the batch's, if they are at hand.

        An encoder's numbers play no part: they follow from the text, and differ a little between processors.
        """
        if self.tokeniser >= 3 and isinstance(batch.content, Strings) and not self.vectors:
            keys = text_keys(batch.content, self.tokeniser)
            if self.dimensions and not self.encoder_info:
                given = self.embeddings(batch) if embeddings is None else embeddings
                keys ^= term_keys(Terms(*dense_terms(given), np.empty(0, np.float32)))
            return keys
        encoded = self.encoder_info and self.features != NO_FAMILIES
        if terms is None or self.features != self.kept:
            plain = replace(self.storing, dimensions=0, encoder_info=None) if encoded else self.storing
            return term_keys(plain.terms(batch))
        return term_keys(terms, self.dimensions if encoded else 0)

    def with_encoder(self, given: Any) -> "Recipe":
        """Ready for texts: with the recorded encoder found. `given` is what the user passed as one, if anything."""
        if self.encoder_info is None:
            if given is not None and not self.declined:
                raise OptionError(
                    f"the model was trained without an encoder; leave {option.encoder} out, or train again"
                )
            return self
        return replace(self, encoder=Encoder.recorded(self.encoder_info, given, self.tuned))

    def head(self) -> Head | None:
        return Head.read(self.tuned) if self.tuned and self.dimensions else None

    @property
    def block_bytes(self) -> int:
        return BLOCK_BYTES if self.encoder_info else USUAL_BLOCK_BYTES

    @property
    def vectors(self) -> bool:
        return self.features == VECTORS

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

    def readable(self, texts: Strings) -> Strings:
        return without_markup(texts) if self.tokeniser >= 4 else texts

    def text_terms(self, texts: Strings, embeddings: np.ndarray) -> Terms:
        texts = self.readable(texts)
        terms = tokenise(texts, *self.families)
        if "columns" in self.features:
            terms = terms.followed_by(*column_terms(texts, self.tokeniser))
        return terms.followed_by(*dense_terms(embeddings)) if self.dimensions else terms

    def embeddings(self, batch: Batch) -> np.ndarray:
        """int8, (rows, dimensions)."""
        if self.encoder_info and isinstance(batch.content, Strings):
            return self.encoded(batch.content)
        given = 0 if batch.dense is None else batch.dense.shape[1]
        if given != self.dimensions and len(batch.rejects) < len(batch):
            has = f"a vector of {given:,} numbers" if given else "no vector"
            takes = (
                f"vectors of {self.dimensions:,}; name their column with {option.vector}" if self.dimensions else "none"
            )
            raise InputError(f"{batch.where(0)}: this has {has}, and the model takes {takes}")
        if batch.dense is None or given != self.dimensions:
            return np.zeros((len(batch), self.dimensions), np.int8)
        return quantised(batch.dense)

    def encoded(self, texts: Strings) -> np.ndarray:
        """The embeddings of texts alone: zeros, which stand for none, if the model takes the user's own vectors."""
        if self.encoder_info is None:
            return np.zeros((texts.size, self.dimensions), np.int8)
        assert self.encoder is not None, "call with_encoder first"
        return self.encoder.vectors(texts)

    def hashed(self, vectors: Vectors) -> Terms:
        return hash_vectors(vectors, np.array(self.ignored, np.int64))

    def locate(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        found = [locate(text, *self.families)]
        if "columns" in self.features:
            found.append(locate_columns(text, self.tokeniser))
        return np.concatenate([terms for terms, _ in found]), np.concatenate([spans for _, spans in found])

    @cached_property
    def families(self) -> tuple[bool, bool, np.ndarray, int]:
        parts = self.features.split(",")
        grams = [int(part.removeprefix("chars:")) for part in parts if part.startswith("chars:")]
        return "words" in parts, "pairs" in parts, np.array(grams, np.int64), self.tokeniser


def _listed(families: Iterable[str]) -> str:
    return FeatureOptions(",".join(families)).features


def _joined(samples: list[Strings]) -> tuple[str, int]:
    """The starts of the texts, and how many there are."""
    texts = [text[:2000] for strings in samples for text in strings.tolist() if text.strip()]
    return " ".join(texts), len(texts)


def _suited_to(samples: list[Strings]) -> str:
    """Short texts need every family. In long ones, words alone may do as well at a fraction of the cost."""
    joined, texts = _joined(samples)
    words = joined.split()
    if not any(map(str.isalpha, joined[:100_000])):
        return "words,pairs,chars:4"
    if _is_unspaced(joined):
        if len(joined) / len(words) > 8:
            return _FOR_UNSPACED if len(joined) / texts < 4 * _SHORT_TEXT_WORDS else "words"
    elif len(joined) / len(words) > _SEQUENCE_LETTERS:
        return _for_sequences(joined) if len(set(joined)) <= _MOST_LETTERS else "words,chars:4"
    return "words,pairs,chars:4" if len(words) / texts < _SHORT_TEXT_WORDS else "words"


def _for_sequences(joined: str) -> str:
    """N-grams of about 16 bits, which is 8 letters of a gene and 4 of a protein."""
    counts = np.array(list(Counter(joined[:100_000].casefold()).values()))
    bits = -(counts / counts.sum()) @ np.log2(counts / counts.sum())
    return f"chars:{min(round(16 / max(bits, 1)), 16)}"


def _is_unspaced(text: str) -> bool:
    letters = {letter: count for letter, count in Counter(text[:100_000]).items() if letter.isalpha()}
    return sum(count for letter, count in letters.items() if ord(letter) >= _UNSPACED_FROM) > sum(letters.values()) / 2
