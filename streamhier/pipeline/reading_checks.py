"""For `train`, `update` and `check`: reading a taxonomy, and holding each reading against the data."""

import logging
import os
from collections.abc import Iterable, Iterator, Set
from itertools import chain, islice

import numpy as np

from streamhier.checking.misreadings import Advice, label_signs, outline_signs, text_signs
from streamhier.corpus.records import documents_by_class
from streamhier.errors import InputError
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.taxonomy import TaxonomyLayout, TaxonomyOptions
from streamhier.reading.batch import Block
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.streams import open_stream
from streamhier.runtime.workers import BASE_BYTES, NODE_BYTES, WORKER_BYTES, Workers
from streamhier.taxonomy.files.rows import MAX_FILE_BYTES
from streamhier.taxonomy.loading import read_taxonomy
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.routing import MAX_ROUTES, usable_edges
from streamhier.taxonomy.tree import Taxonomy
from streamhier.wording import counted

log = logging.getLogger("streamhier")


def read_outline(
    options: TaxonomyOptions,
    reading: ReadOptions,
    labels: Set[str],
    workers: Workers,
    remembered: TaxonomyLayout | None = None,
    *,
    heeding: bool = True,
) -> Outline | None:
    if options.taxonomy is None:
        return None
    if isinstance(options.taxonomy, str | os.PathLike) and os.path.isfile(options.taxonomy):
        _require_room(os.fsdecode(options.taxonomy), workers)
    nowhere = reading.nowhere or reading.remembered.nowhere
    labels = labels - {nowhere}
    outline = read_taxonomy(options.taxonomy, options, reading, labels, remembered)
    log.info("Read %s as %s: %s nodes", outline.source, outline.reading, f"{len(outline.names):,}")
    if heeding:
        heed(outline_signs(outline, labels), reading)
    if any(len(parents) > 1 for parents in outline.parents):
        taxonomy = Taxonomy.of(outline)
        if unused := len(taxonomy.edges()) - len(usable_edges(taxonomy)):
            links = counted(unused, "link")
            log.warning("Left out %s to further parents: a node has at most %d routes", links, MAX_ROUTES)
    return outline.with_top_node(nowhere)


def _require_room(name: str, workers: Workers) -> None:
    """A taxonomy is parsed in memory, so one that is too large must be known from its size: a line may be a node."""
    with open_stream(name) as stream:
        mark, size, entries = b"," if stream.head.lstrip().startswith((b"{", b"[")) else b"\n", 0, 0
        while size <= MAX_FILE_BYTES and (data := stream.read(1 << 20)):
            size, entries = size + len(data), entries + data.count(mark)
    what = f"reading {name}, with its {size >> 20:,} MB and {entries:,} {'items' if mark == b',' else 'lines'}"
    # Parsing holds the text four times over. Half of the base is free meanwhile, since learning has not begun.
    needed = 4 * size + NODE_BYTES // 2 * entries - BASE_BYTES // 2
    workers.require(needed, what, later=WORKER_BYTES + NODE_BYTES * entries)


def heed(signs: Iterable[str], reading: ReadOptions) -> None:
    for sign in signs:
        if not (reading.as_is or isinstance(sign, Advice)):
            raise InputError(f"{sign} ({option.as_is(True)} goes on with the input as it is read)")
        log.warning("%s", sign)


def heed_labels(taxonomy: Taxonomy, census: np.ndarray, reading: ReadOptions, since: int = 1) -> None:
    documents = documents_by_class(census).astype(np.int64)
    heed(label_signs(taxonomy, documents, reading, since), reading)


def with_texts_checked(blocks: Iterator[Block], reading: ReadOptions) -> Iterator[Block]:
    """The same blocks, after a look at the first."""
    first = [ReadyBlock(block.parse(), block.size) for block in islice(blocks, 1)]
    heed(text_signs([block.batch for block in first]), reading)
    return chain(first, blocks)
