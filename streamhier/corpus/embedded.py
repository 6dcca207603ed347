"""Giving the stored documents other embeddings. The store keeps no texts, so those come from a spool."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.encoders.encoder import Encoder, spooled_texts
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.terms import DENSE, FAMILY_SHIFT, MAX_COUNT
from streamhier.corpus.features.tokeniser import text_keys
from streamhier.corpus.records import BATCH, CLASS, KEY, LENGTH, TERMS, TITLE, TITLE_KEYS, find_starts
from streamhier.corpus.sharding import rewritten
from streamhier.corpus.shards import Records
from streamhier.corpus.stored import Corpus
from streamhier_store.writer import Outbox


def as_titles(keys: np.ndarray) -> np.ndarray:
    """Keys by which a text finds its records, whether it is a document's or a title's."""
    return np.asarray(keys | np.uint64(TITLE_KEYS << 32))


def keyed_texts(spool: Path, tokeniser: int) -> Iterator[tuple[np.ndarray, Strings]]:
    for texts in map(spooled_texts, sorted(spool.iterdir())):
        yield as_titles(text_keys(texts, tokeniser)), texts


def embedded(records: Records, dimensions: int) -> Records:
    """Those that have an embedding, which an empty text lacks."""
    last = records.data[records.starts + records.field(LENGTH) - 1]
    return records.subset((records.field(TERMS) >= dimensions) & (last >> FAMILY_SHIFT & 3 == DENSE))


@dataclass(frozen=True)
class Embeddings:
    """Of all the spooled texts, in a scratch file."""

    path: Path
    keys: np.ndarray  # sorted
    rows: np.ndarray  # in the file, of each of those
    dimensions: int

    @classmethod
    def of(cls, spool: Path, tokeniser: int, encoder: Encoder, outbox: Outbox, workers: Workers) -> "Embeddings":
        path, parts, blocks = outbox.scratch(), [], len(list(spool.iterdir()))
        encoded = workers.map(
            lambda block: (block[0], encoder.vectors(block[1])), keyed_texts(spool, tokeniser), here=True
        )
        with open(path, "wb") as file, workers.stage("Encoding again", blocks, " blocks") as advance:
            for keys, vectors in encoded:
                file.write(vectors.data)
                parts.append(keys)
                advance(1)
        return cls(path, *np.unique(np.concatenate(parts), return_index=True), encoder.record.dimensions)

    def put_into(self, corpus: Corpus, head: Head, outbox: Outbox, workers: Workers) -> Corpus:
        """A title whose text is not at hand gets the direction of its class."""
        stored, edit = corpus.shard_set, partial(self._edited, head)
        main = len(stored.shards) - corpus.recent
        older, recent, validation = (
            rewritten(stored.holding(shards), lambda shard: True, outbox, workers, edit).shards
            for shards in (stored.shards[:main], stored.shards[main:], corpus.validation)
        )
        return replace(corpus, shard_set=stored.holding(older + recent), recent=len(recent), validation=validation)

    def _edited(self, head: Head, data: np.ndarray) -> np.ndarray:
        starts = find_starts(data)
        records = embedded(Records(data, starts, data[starts + CLASS], vectors=False), self.dimensions)
        keys = as_titles(records.pair(KEY))
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        vectors = np.array(np.memmap(self.path, np.int8, "r").reshape(-1, self.dimensions)[self.rows[places]])
        lost = (self.keys[places] != keys) & (records.field(BATCH) == TITLE)
        vectors[lost] = head.rows[np.minimum(head.classes.searchsorted(records.classes[lost]), len(head.classes) - 1)]
        terms = (records.starts + records.field(LENGTH))[:, None] + np.arange(-self.dimensions, 0)
        data[terms] = data[terms] & ~np.uint32(MAX_COUNT) | vectors.view(np.uint8)
        return data
