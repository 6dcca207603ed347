"""What `check` notes while the input is read as for training: every fault, and where each row stands."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from streamhier.core.options.reading import ReadOptions
from streamhier.core.results.surveys import SampleDocument
from streamhier.corpus.spool import Spooled
from streamhier.evaluation.checking.preview import first_documents
from streamhier.reading.batch import Batch, Label, Reject, place_of
from streamhier.reading.source import Source
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.misspellings import columns_that_name_labels, labels_in_texts
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.screening.misreadings import Advice
from streamhier.training.screening.screening import Screening

EXAMPLES = 5
# `label` is the row's position in `Findings.labels`, or -1 if it has several.
PLACE = np.dtype([("key", "<u8"), ("id", "<u8"), ("file", "<i4"), ("label", "<i4"), ("line", "<i8")])
_PLACES_AT_ONCE = 1 << 18


@dataclass
class Cases:
    """How often something was found, and the first few."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples += islice(examples, EXAMPLES - len(self.examples))


class Findings(Screening):
    """It stops at nothing. Memory follows the labels alone: the places of the rows go to the file `scratch`."""

    def __init__(self, reading: ReadOptions, scratch: Path) -> None:
        super().__init__(reading)
        self.watch = self._note
        self.rows = self.blocks = 0
        self.bad_rows, self.unknown, self.empty = Cases(), Cases(), Cases()
        self.signs: dict[str, list[str]] = {"misreadings": [], "leaks": []}
        self.labels: dict[Label, int] = {}  # as they were written, each with its position
        self.uses: Counter[Label] = Counter()
        self.unknown_labels: set[str] = set()
        self.first_documents: list[SampleDocument] = []
        self.source: Source | None = None
        self.outline: Outline | None = None
        self._scratch, self._files = scratch, dict[str, int]()

    def begin(self, source: Source, sample: Sequence[Batch], outline: Outline | None) -> None:
        self.source, self.outline = source, outline
        taxonomy = Taxonomy.of(outline) if outline else Taxonomy.empty()
        self.first_documents = first_documents(sample, Lookup(taxonomy, codes=bool(self.reading.code_levels)))
        leaks = labels_in_texts(sample) or columns_that_name_labels(sample, source.readings)
        self.judge(map(Advice, leaks), "leaks")

    def judge(self, signs: Iterable[str], kind: str = "misreadings") -> None:
        self.signs[kind] += signs

    def _note(self, block: Spooled, unknown: list[Reject]) -> None:
        where = partial(place_of, block)
        self.rows, self.blocks = self.rows + len(block.lines), self.blocks + 1
        self.bad_rows.add(len(block.rejects), (f"{where(row)}: {reason}" for row, reason, *_ in block.rejects))
        self.unknown.count += len(unknown)
        for row, reason, label, _ in unknown:
            if label not in self.unknown_labels:
                self.unknown_labels.add(label)
                self.unknown.add(0, [f"{where(row)}: {reason}"])
        counts = np.diff(block.label_offsets)
        counts[[reject.row for reject in unknown]] = 0
        empty = block.featureless[counts[block.featureless] > 0].tolist()
        self.empty.add(len(empty), map(where, empty))
        self.uses.update(dict(zip(block.labels, np.bincount(block.label_codes).tolist(), strict=False)))
        self._note_places(block, counts)

    def places(self, name: str, values: np.ndarray) -> Iterator[np.ndarray]:
        """PLACE, for the rows whose key or id is one of these, a few at a time and in the order of the input."""
        with open(self._scratch, "rb") as file:
            while len(places := np.fromfile(file, PLACE, _PLACES_AT_ONCE)):
                yield places[np.isin(places[name], values)]

    def where(self, place: np.void) -> str:
        return f"{list(self._files)[place['file']]}:{place['line']}"

    def _note_places(self, block: Spooled, counts: np.ndarray) -> None:
        rows = np.flatnonzero(counts)
        positions = np.array([self.labels.setdefault(label, len(self.labels)) for label in block.labels], np.int32)
        places = np.zeros(len(rows), PLACE)
        places["key"], places["id"], places["line"] = block.keys[rows], block.ids[rows], block.lines[rows]
        places["file"] = self._files.setdefault(block.source, len(self._files))
        places["label"] = np.where(counts[rows] == 1, positions[block.label_codes[block.label_offsets[rows]]], -1)
        with open(self._scratch, "ab") as file:
            places.tofile(file)
