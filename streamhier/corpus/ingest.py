"""From a source to spool files, with every label placed in the taxonomy."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise, repeat

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.training import FeatureOptions
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted
from streamhier.corpus.features.encoders.encoder import Encoder
from streamhier.corpus.features.names import NameFinder
from streamhier.corpus.features.recipe import NO_FAMILIES, SAMPLE_BYTES, VECTORS, Recipe
from streamhier.corpus.origins import DRAWN, MARK, PICKED
from streamhier.corpus.row_order import RowOrder
from streamhier.corpus.sharding import Relabelling, Sharding
from streamhier.corpus.shards import Shard
from streamhier.corpus.spool import (
    BINS,
    KeyRanges,
    Spooled,
    SpoolFile,
    Values,
    Written,
    label_hash,
    spool,
    spool_texts,
    spool_titles,
)
from streamhier.corpus.texts import TextFile
from streamhier.reading.batch import Batch, InputBlock, Label, Reject, place_of
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.formats.own_tables import are_fair
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier.taxonomy.lookup import Lookup, unify
from streamhier.taxonomy.tree import Taxonomy, check_size
from streamhier_store.writer import Outbox

log = logging.getLogger("streamhier")
_UNKNOWN, _NEW, _UNSEEN = -1, -2, -3
_LEAST_TITLE_BYTES = 128  # A short title takes as much room as this, in its record and its embedding.
_SUGGESTIONS = 3  # for each block, as they are slow
_READINGS_SHOWN = 3
_BLOCKS_A_SUM = 32
_BYTES_A_STORED_INT = 18  # of one document, at the peak of sorting and learning it

Watch = Callable[[Spooled, list[Reject]], None]  # takes each block, with its rows whose labels are unknown


@dataclass
class Ingest:
    """Reads labelled documents into the spool, growing the taxonomy unless it was given."""

    taxonomy: Taxonomy
    recipe: Recipe
    outbox: Outbox
    workers: Workers
    taxonomy_name: str = "the model's taxonomy"
    id_prefix: str = ""
    as_texts: bool = False  # They wait as they are, until `settle` is given their features.
    watch: Watch | None = None  # It takes the place of the file of rejects.
    is_weak: bool = False  # A label that is missing or unknown is then just counted.
    no_class: int = 0
    order: RowOrder = field(default_factory=RowOrder)
    ids_beyond: list[int] = field(default_factory=list)  # as in `Spooled`, of all the blocks
    texts: list[TextFile] = field(default_factory=list)
    documents: int = 0
    text_bytes: int = 0
    empty: int = 0
    digest: int = 0
    values: Values = field(default_factory=Values)
    first_fraction: str = ""  # the first source whose vectors are not counts
    _checked: dict[str, list[np.ndarray]] = field(default_factory=dict)  # by source
    _files: list[SpoolFile] = field(default_factory=list)
    _bins: np.ndarray = field(default_factory=lambda: np.zeros(BINS))
    _classes: dict[int, int] = field(default_factory=dict)  # by the hash of a label
    _branches: dict[int, tuple[int, str]] = field(default_factory=dict)  # for new labels: a node, and a path below it
    _uses: "_Uses" = field(default_factory=lambda: _Uses())

    def read(self, source: Source, blocks: Iterator[InputBlock], options: ReadOptions, number: int) -> None:
        """Spool the blocks as batch `number`."""
        lookup, partly = Lookup(self.taxonomy, codes=bool(options.code_levels)), 0
        finder = None if self.as_texts else self._name_finder()
        with Rejects(options) as rejects, self.workers.stage("Reading", source.size, "B") as advance:
            spooled = partial(spool, self.outbox, self.recipe.storing, finder, number, self.id_prefix, self.as_texts)
            for block in self.workers.map(spooled, blocks):
                unknown = self._place(block, lookup)
                if self.is_weak:
                    unknown, block.rejects = unknown[:0], self._without_unanswered(block.rejects)
                refused, kept = self._refuse(block, unknown, lookup, options) if len(unknown) else ([], 0)
                if self.watch:
                    self.watch(block, refused)
                else:
                    rejects.take(block, sorted(block.rejects + refused))
                    partly += kept
                self._check_room(block)
                self._count(block, len(refused) - kept)
                advance(block.size)
            rejects.count -= partly
        if partly:
            message = "Left out just the unknown labels of %s, written to %s; their other labels are used"
            log.warning(message, counted(partly, "row"), rejects.path)
        if not (options.text and options.label):
            for reading in [one for one in source.readings if one.columns and one.columns.unused][:_READINGS_SHOWN]:
                log.info("Read %s", reading)
        if respelled := lookup.respelled | unify(self._branches, self._uses.counts()):
            message = f'Took "%s" for "%s" (%s in all); a {option.taxonomy} that lists both keeps them apart'
            log.info(message, *min(respelled.items()), counted(len(respelled), "such spelling"))
        self._grow()
        self.order.settle(self._classes)

    def refuse_all_but(self, is_class: np.ndarray) -> None:
        """For weak labels. is_class: bool, by node."""
        for hash_, uses in self._uses.counts().items():
            if (node := self._classes[hash_]) < 0 or not is_class[node]:
                self._classes[hash_], self.no_class = _UNKNOWN, self.no_class + uses

    def _without_unanswered(self, rejects: list[Reject]) -> list[Reject]:
        others = [reject for reject in rejects if not reject.is_of_label]
        self.no_class += len(rejects) - len(others)
        return others

    def marks(self) -> np.ndarray:
        """MARK, for the rows that a person has checked."""
        found = [np.empty(0, MARK)]
        for source, parts in self._checked.items():
            rows = np.concatenate(parts)
            found.append(marks := np.zeros(len(rows), MARK))
            marks["key"], marks["id"], marks["origin"] = rows["key"], rows["id"], PICKED
            marks["untouched"] = rows["untouched"]
            for size in np.unique(rows["of"][rows["of"] > 0]).tolist():  # Two reviews may share one sheet.
                if are_fair(draws := rows[rows["of"] == size]):
                    marks["origin"][rows["of"] == size] = DRAWN
                else:
                    log.warning(
                        "%s: the %d of its %d random rows that were checked may be easier or harder than the rest. "
                        "They are learned, but do not measure the model until all that have a `draw` come in one file",
                        *(source, len(draws), size),
                    )
        return np.concatenate(found)

    def add_titles(self, texts: Mapping[int, str]) -> None:
        """Spool one document for each of these nodes."""
        has_text = self.recipe.encoder_info or self.recipe.features not in (VECTORS, NO_FAMILIES)
        nodes = [node for node, text in texts.items() if text.strip()] if has_text else []
        hashes = [label_hash(Label(("", "title", str(node)))) for node in nodes]
        self._classes.update(zip(hashes, nodes, strict=True))
        ends = np.cumsum([max(len(texts[node].encode()), _LEAST_TITLE_BYTES) for node in nodes])
        firsts = np.unique((ends - 1) // self.recipe.block_bytes, return_index=True)[1]
        runs = list(pairwise([*firsts.tolist(), len(nodes)]))
        parts = (
            (Strings.of(texts[node] for node in nodes[start:stop]), np.array(hashes[start:stop], np.uint64))
            for start, stop in runs
        )
        with self.workers.stage("Reading titles", len(nodes), " titles") as advance:
            spooled = self.workers.map(partial(spool_titles, self.outbox, self.recipe.storing), parts)
            for block, (start, stop) in zip(spooled, runs, strict=True):
                self._add(block)
                advance(stop - start)

    def sampled(self, samples: KeyRanges, classes: np.ndarray | None = None) -> "Ingest":
        """Another spool, of some of the waiting texts. `classes` (bool, by node) are those to take; by default all."""
        other = replace(self, digest=0, _files=[], _bins=np.zeros(BINS))
        hashes = [one for one, node in self._classes.items() if node >= 0 and (classes is None or classes[node])]
        other._tokenise(samples, np.array(hashes, np.uint64))
        return other

    def settle(self, recipe: Recipe) -> None:
        """Spool the waiting texts with these features."""
        self.recipe, self.as_texts = recipe, False
        self._tokenise({recipe: []}, None)
        while self.texts:
            self.texts.pop().remove()

    def _name_finder(self) -> NameFinder | None:
        """Weak labels measure nothing, so their texts need not be searched."""
        return NameFinder(self.taxonomy, self.recipe.tokeniser) if self.recipe.has_names and not self.is_weak else None

    def _tokenise(self, samples: KeyRanges, labels: np.ndarray | None) -> None:
        finder = self._name_finder() if labels is None and self.texts else None
        with self.workers.stage("Tokenising", len(self.texts), " blocks") as advance:
            for spooled in self.workers.map(partial(spool_texts, self.outbox, finder, samples, labels), self.texts):
                for written in spooled:
                    self._add(written)
                advance(1)

    @property
    def size(self) -> int:
        """The 32-bit integers that the documents will take in shards."""
        return int(self._bins.sum())

    def classes(self) -> np.ndarray:
        """Whether each node has a document here."""
        found = np.zeros(len(self.taxonomy), bool)
        found[[node for node in self._classes.values() if node >= 0]] = True
        return found

    def class_sizes(self) -> np.ndarray:
        """Of the waiting texts, by node."""
        sizes = np.zeros(len(self.taxonomy) + 1, np.int64)
        uses = self._uses.counts()
        np.add.at(sizes, [self._classes[one] for one in uses], list(uses.values()))
        return sizes[:_UNKNOWN]

    def sharded(self, ranks: np.ndarray) -> list[Shard]:
        hashes = np.fromiter(self._classes, np.uint64, len(self._classes))
        classes, order = np.fromiter(self._classes.values(), np.int32, len(hashes)), np.argsort(hashes)
        sharding = Sharding(self.outbox, tuple(self._files), Relabelling(hashes[order], classes[order]), ranks)
        return sharding.run(self._bins, self.workers) if self._bins.any() else []

    def clear(self) -> None:
        """Give the spool's disk space back."""
        while self._files:
            self._files.pop().remove()
        self._classes.clear()
        self._uses = _Uses()
        label_hash.cache_clear()

    def _place(self, block: Spooled, lookup: Lookup) -> np.ndarray:
        """Find the block's labels, and return the positions of those that the taxonomy cannot take."""
        hashes = block.hashes.tolist()
        classes = np.fromiter(map(self._classes.get, hashes, repeat(_UNSEEN)), np.int64, len(hashes))
        for code in np.flatnonzero(classes == _UNSEEN).tolist():
            place = lookup.find(block.labels[code])
            if self.is_weak and len(block.labels[code].parts) == 1 and not place.found:  # a class's name alone
                place = lookup.find(block.labels[code]._replace(bare=True))
            if place.found:
                classes[code] = self._classes[hashes[code]] = place.node
            elif lookup.may_be_new(block.labels[code], place):
                classes[code] = self._classes[hashes[code]] = _NEW
                self._branches[hashes[code]] = place.node, "\0".join(place.rest)
            else:
                classes[code] = self._classes[hashes[code]] = _UNKNOWN
        check_size(len(self._branches))
        self._uses.add(block.hashes, np.bincount(block.label_codes, minlength=len(hashes)))
        return np.flatnonzero(classes == _UNKNOWN)

    def _refuse(
        self, block: Spooled, unknown: np.ndarray, lookup: Lookup, options: ReadOptions
    ) -> tuple[list[Reject], int]:
        """A reject for each row with an unknown label, and how many of those rows have known labels too."""
        entries, codes = np.flatnonzero(np.isin(block.label_codes, unknown)), defaultdict(list)
        rows = np.searchsorted(block.label_offsets, entries, "right") - 1
        for row, code in zip(rows.tolist(), block.label_codes[entries].tolist(), strict=True):
            codes[row].append(code)
        doubtful = lookup.find(block.labels[codes[rows[0]][0]]).ambiguous
        stops = options.on_error == "stop" and not self.watch
        if len(unknown) == len(block.labels) > 1 and not self.documents and stops and not doubtful:
            raise InputError(f"{place_of(block, rows[0])}: {self._no_match(block, len(codes))}")
        reasons, rejects, partly = dict[int, str](), [], 0
        for row, own in codes.items():
            if own[0] not in reasons:
                label = block.labels[own[0]]
                brief = len(reasons) >= _SUGGESTIONS and not lookup.find(label).ambiguous
                plain = f'category "{label}" is not in {self.taxonomy_name}'
                reasons[own[0]] = plain if brief else lookup.complaint(label, self.taxonomy_name)
            kept = options.on_error == "skip" and len(own) < block.label_offsets[row + 1] - block.label_offsets[row]
            note = " (the row is kept, with its known labels)" if kept else ""
            rejects.append(Reject(row, reasons[own[0]] + note, "; ".join(str(block.labels[code]) for code in own)))
            partly += bool(kept)
        return rejects, partly

    def _no_match(self, block: Spooled, documents: int) -> str:
        theirs = ", ".join(f'"{label}"' for label in block.labels[:3])
        ours = ", ".join(f'"{self.taxonomy.names.get(node)}"' for node in self.taxonomy.nodes[-3:])
        return (
            f"none of the {len(block.labels):,} labels of the first {documents:,} documents is in "
            f"{self.taxonomy_name}: the data has {theirs}, and the taxonomy has {ours}; most likely "
            f"{option.label} names the wrong column, one has ids and the other names, leading zeros were lost, or the "
            f"taxonomy is another edition (give that one with {option.taxonomy})"
        )

    def _check_room(self, block: Spooled) -> None:
        if len(block.lines) and (labels := np.diff(block.label_offsets)[row := int(block.stored_sizes.argmax())]) > 1:
            what = f"{place_of(block, row)}, a document with {labels:,} labels"
            self.workers.require(_BYTES_A_STORED_INT * int(block.stored_sizes[row]), what)

    def _count(self, block: Spooled, refused: int) -> None:
        labels = np.diff(block.label_offsets)
        self.documents += int(np.count_nonzero(labels)) - refused
        self.text_bytes += block.text_bytes
        self.ids_beyond += block.ids_beyond.tolist()
        self.order.add(block)
        if len(block.checked):
            self._checked.setdefault(block.source, []).append(block.checked)
        self.values += block.values
        if not self.first_fraction and (block.values.fractions or block.values.negatives):
            self.first_fraction = block.source
        if isinstance(block.output, TextFile):
            self.texts.append(block.output)
        else:
            self._add(block.output)

    def _add(self, written: Written) -> None:
        self._files.append(written.file)
        self._bins += written.bins
        self.empty += written.empty
        self.digest = (self.digest + written.digest) % (1 << 64)

    def _grow(self) -> None:
        """New nodes get their ids in sorted order, so that the order of the input makes no difference."""
        hashes = sorted(self._branches, key=self._branches.__getitem__)
        branches = map(self._branches.pop, hashes)
        self.taxonomy, nodes = self.taxonomy.grown((node, path.split("\0")) for node, path in branches)
        self._classes.update(zip(hashes, nodes, strict=True))


class _Uses:
    """How many documents have each label, by its hash. A loop over every block's labels would hold up the reading."""

    def __init__(self) -> None:
        self._hashes, self._counts = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]

    def add(self, hashes: np.ndarray, counts: np.ndarray) -> None:
        self._hashes.append(hashes)
        self._counts.append(counts)
        if len(self._hashes) > _BLOCKS_A_SUM:
            self._sum()

    def counts(self) -> dict[int, int]:
        self._sum()
        return dict(zip(self._hashes[0].tolist(), self._counts[0].tolist(), strict=True))

    def _sum(self) -> None:
        hashes, places = np.unique(np.concatenate(self._hashes), return_inverse=True)
        self._hashes, self._counts = [hashes], [np.bincount(places, np.concatenate(self._counts)).astype(np.int64)]


def guess_recipe(
    blocks: Iterator[InputBlock], options: FeatureOptions, encoder: Encoder | None = None
) -> tuple[Recipe, list[Batch], Iterator[InputBlock]]:
    """Choose features from the first blocks; returns those as a sample too, and all the blocks again."""
    parsed: list[ReadyBlock] = []
    size = 0
    for block in blocks:
        parsed.append(ReadyBlock(block.parse(), block.size))
        batch = parsed[-1].batch
        size += int(batch.content.offsets[-1]) + (0 if batch.dense is None else batch.dense.nbytes)
        if size >= SAMPLE_BYTES // 2 or len(parsed) == 64:
            break
    sample = [block.batch for block in parsed if block.batch.content.offsets[-1] or block.batch.dense is not None]
    return Recipe.choose(options, sample, encoder), sample, chain(parsed, blocks)
