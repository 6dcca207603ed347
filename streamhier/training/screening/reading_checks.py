"""For `train`, `update` and `check`: reading a taxonomy, and holding each reading against the data."""

import logging
import os
from collections.abc import Iterator, Set
from itertools import chain, islice

from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.taxonomy import TaxonomyLayout, TaxonomyOptions
from streamhier.core.runtime.workers import BASE_BYTES, NODE_BYTES, WORKER_BYTES, Workers
from streamhier.core.wording import counted
from streamhier.reading.batch import InputBlock
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.streams import open_stream
from streamhier.taxonomy.files.rows import MAX_FILE_BYTES
from streamhier.taxonomy.loading import read_taxonomy
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.routing import MAX_ROUTES, usable_edges
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.screening.misreadings import outline_signs, text_signs
from streamhier.training.screening.screening import Screening

log = logging.getLogger("streamhier")


def read_outline(
    options: TaxonomyOptions,
    screening: Screening,
    labels: Set[str],
    workers: Workers,
    remembered: TaxonomyLayout | None = None,
) -> Outline | None:
    if options.taxonomy is None:
        return None
    if isinstance(options.taxonomy, str | os.PathLike) and os.path.isfile(options.taxonomy):
        _require_room(os.fsdecode(options.taxonomy), workers)
    reading = screening.reading
    nowhere = reading.nowhere or reading.remembered.nowhere
    labels = labels - {nowhere}
    outline = read_taxonomy(options.taxonomy, options, reading, labels, remembered)
    log.info("Read %s as %s: %s nodes", outline.source, outline.reading, f"{len(outline.names):,}")
    screening.judge(outline_signs(outline, labels))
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


def with_texts_checked(blocks: Iterator[InputBlock], reading: ReadOptions) -> Iterator[InputBlock]:
    """The same blocks, after a look at the first."""
    first = [ReadyBlock(block.parse(), block.size) for block in islice(blocks, 1)]
    Screening(reading).judge(text_signs([block.batch for block in first]))
    return chain(first, blocks)
