"""The one pass of `check`: workers parse and tokenise, and the driver counts. Memory follows the labels alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamhier.checking.repeats import ENTRY, Clashes, Repeats
from streamhier.corpus.records import HEADER, hash_ids
from streamhier.corpus.rows import are_no_ids
from streamhier.features.recipe import Recipe
from streamhier.features.terms import FEATURE_SHIFT, FEATURES
from streamhier.features.tokeniser import tokenise
from streamhier.kernels.strings import Strings
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch, Block, Label
from streamhier.taxonomy.lookup import Lookup, unify
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import ROOT, Taxonomy, check_size

EXAMPLES = 5
_NO_TEXTS = Strings.of([])


class Scanned(NamedTuple):
    batch: Batch  # without its content
    size: int
    features: np.ndarray
    lengths: np.ndarray  # each row's terms
    keys: np.ndarray  # equal for rows that a model cannot tell apart
    ids: np.ndarray


def scan(recipe: Recipe, block: Block) -> Scanned:
    batch = block.parse()
    terms = recipe.terms(batch)
    if recipe.vectors:  # The order of a vector's entries means nothing.
        order = np.lexsort((terms.terms, np.repeat(np.arange(len(batch)), np.diff(terms.offsets))))
        terms = terms._replace(terms=terms.terms[order], values=terms.values[order])
    ids, features = hash_ids(*batch.ids, _NO_TEXTS.data), terms.terms >> FEATURE_SHIFT
    return Scanned(
        replace(batch, content=_NO_TEXTS), block.size, features, np.diff(terms.offsets), recipe.keys(batch, terms), ids
    )


@dataclass
class Cases:
    """How often something was found, and the first few."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples += islice(examples, EXAMPLES - len(self.examples))


class Survey:
    """A class is a node of the taxonomy or, numbered past those, a path that the taxonomy lacks."""

    def __init__(self, taxonomy: Taxonomy, recipe: Recipe, lookup: Lookup, *, name: str) -> None:
        self.taxonomy, self.recipe = taxonomy, recipe
        self.rows = self.documents = self.several_labels = self.terms = self.with_ids = self.blocks = 0
        self.bad_rows, self.unknown, self.empty = Cases(), Cases(), Cases()
        self.joined = self.repeated_ids = 0  # rows with an earlier one's id: and its text, or another
        self.texts, self.ids, self._id_texts = Repeats(), Repeats(), Repeats()
        self.seen = np.zeros(FEATURES, bool)
        self.files: dict[str, int] = {}
        self.new_paths: dict[tuple[str, ...], int] = {}
        self.unknown_labels: set[Label] = set()
        self.sizes = np.zeros((2, len(taxonomy)), np.int64)  # by class: documents, and their size in shards
        self._lookup, self._name = lookup, name
        self._classes: dict[Label, int] = {}  # -1 for a label that a given taxonomy lacks

    def add(self, scanned: Scanned) -> None:
        batch = scanned.batch
        self.rows, self.blocks = self.rows + len(batch), self.blocks + 1
        self.bad_rows.add(len(batch.rejects), (f"{batch.where(row)}: {reason}" for row, reason, _ in batch.rejects))
        self.seen[scanned.features] = True
        counts = np.diff(batch.label_offsets)
        rows, classes = np.repeat(np.arange(len(batch)), counts), self._place(batch)[batch.label_codes]
        usable = (counts > 0) & ~self._refuse(batch, rows, classes)
        self.documents += int(usable.sum())
        self.several_labels += int(np.sum(usable & (counts > 1)))
        self.terms += int(scanned.lengths[usable].sum())
        empty = np.flatnonzero(usable & (scanned.lengths == 0))
        self.empty.add(len(empty), map(batch.where, empty.tolist()))
        rows, classes = rows[usable[rows]], classes[usable[rows]]
        sizes = HEADER + counts + scanned.lengths * (2 if self.recipe.vectors else 1)
        self._count(classes, sizes[rows])
        self._remember(scanned, rows, classes)

    def add_titles(self, outline: Outline) -> None:
        """Training learns the titles of the nodes that can be answers, so they take room as documents do."""
        inner = np.bincount(self.taxonomy.edges()[:, 1], minlength=len(self.taxonomy)) > 0
        answers = np.flatnonzero((~inner | (self.sizes[0] > 0))[1:]) + 1
        for nodes in np.array_split(answers, 1 + len(answers) // MAX_BLOCK_ROWS):
            texts = Strings.of(outline.text(node - 1) for node in nodes.tolist())
            terms = tokenise(texts, *self.recipe.families)
            lengths = np.diff(terms.offsets)
            self.seen[terms.terms >> FEATURE_SHIFT] = True
            self.sizes[1, nodes] += (HEADER + 1 + lengths) * (lengths > 0)

    def finish(self, *, as_written: bool = False) -> tuple[Taxonomy, np.ndarray, np.ndarray]:
        """The taxonomy as training would grow it, or with every spelling; each class's node; and `sizes` by node."""
        branches = {number: (ROOT, "\0".join(path)) for path, number in self.new_paths.items()}
        if not as_written:
            unify(branches, dict(enumerate(self.sizes[0].tolist())))
        numbers = sorted(branches, key=branches.__getitem__)
        taxonomy, ends = self.taxonomy.grown((ROOT, branches[number][1].split("\0")) for number in numbers)
        nodes, sizes = np.arange(len(self.taxonomy) + len(numbers)), np.zeros((len(taxonomy), 2), np.int64)
        nodes[numbers] = ends
        np.add.at(sizes, nodes, self.sizes.T[: len(nodes)])
        return taxonomy, nodes, sizes.T

    def settle_ids(self, *, named: bool) -> None:
        """As in training, rows with one id and one text are one document, and a guessed id may not repeat."""
        joined = self._id_texts.repeated()
        self.repeated_ids = max(1, self.ids.repeated() - joined) if self.ids.clashes(0).keys else 0
        if not named and are_no_ids(self.with_ids - joined, self.repeated_ids):
            self.ids, self.with_ids, self.repeated_ids = Repeats(), 0, 0
            return
        self.terms -= self.terms * joined // max(self.documents, 1)
        self.documents, self.with_ids, self.joined = self.documents - joined, self.with_ids - joined, joined
        self.several_labels = min(self.documents, self.several_labels + self._id_texts.clashes(0).keys)

    def conflicts(self, nodes: np.ndarray) -> Clashes:
        """Texts with different labels, unless those are spellings of one, or the rows are one document."""

        def agree(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            alike = (np.minimum(one["class"], other["class"]) >= 0) & (nodes[one["class"]] == nodes[other["class"]])
            return np.asarray(alike | ((one["id"] == other["id"]) & (one["id"] != 0) & (self.with_ids > 0)))

        return self.texts.clashes(EXAMPLES, agree)

    def where(self, entry: np.ndarray) -> str:
        return f"{next(islice(self.files, int(entry['file']), None))}:{entry['line']}"

    def _place(self, batch: Batch) -> np.ndarray:
        if not self.taxonomy.given:
            paths, first = self.new_paths, len(self.taxonomy)
            classes = [paths.setdefault(one.parts, first + len(paths)) if one.parts else ROOT for one in batch.labels]
        else:
            for label in [label for label in batch.labels if label not in self._classes]:
                place = self._lookup.find(label)
                self._classes[label] = place.node if place.found else -1
            classes = [self._classes[label] for label in batch.labels]
        check_size(len(self.new_paths) + len(self.unknown_labels))
        return np.array(classes, np.int64)

    def _refuse(self, batch: Batch, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Whether each row has a label that the taxonomy lacks. Each such label is one example at most."""
        entries = np.flatnonzero(classes < 0)
        firsts = np.sort(entries[np.unique(batch.label_codes[entries], return_index=True)[1]])
        labels = {batch.labels[batch.label_codes[at]]: rows[at] for at in firsts}
        refused = np.bincount(rows[entries], minlength=len(batch)) > 0
        complaints = (
            f"{batch.where(row)}: {self._lookup.complaint(label, self._name)}"
            for label, row in labels.items()
            if label not in self.unknown_labels
        )
        self.unknown.add(int(refused.sum()), complaints)
        self.unknown_labels.update(labels)
        return refused

    def _count(self, classes: np.ndarray, sizes: np.ndarray) -> None:
        if (needed := len(self.taxonomy) + len(self.new_paths)) > self.sizes.shape[1]:
            self.sizes = np.pad(self.sizes, ((0, 0), (0, needed)))
        np.add.at(self.sizes[0], classes, 1)
        np.add.at(self.sizes[1], classes, sizes)

    def _remember(self, scanned: Scanned, rows: np.ndarray, classes: np.ndarray) -> None:
        if not len(rows):
            return
        rows, starts = np.unique(rows, return_index=True)
        mixed = (classes.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        entries = np.ones(len(rows), ENTRY)
        entries["key"], entries["mark"] = scanned.keys[rows], np.add.reduceat(mixed ^ mixed >> np.uint64(29), starts)
        entries["class"] = np.where(np.diff(starts, append=len(classes)) == 1, classes[starts], -1)
        entries["file"] = self.files.setdefault(scanned.batch.source, len(self.files))
        entries["line"], entries["id"] = scanned.batch.lines[rows], scanned.ids[rows]
        self.texts.add(entries[scanned.lengths[rows] > 0])
        entries = entries[entries["id"] != 0]
        self.with_ids += len(entries)
        entries["key"] ^= entries["id"]
        self._id_texts.add(entries)
        entries["key"], entries["mark"] = entries["id"], entries["key"].copy()
        self.ids.add(entries)
