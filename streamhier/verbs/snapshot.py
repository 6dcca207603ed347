"""All that one version of a model is, and how it lies in the store. See store/FORMAT.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.corpus.records import COLUMNS, DIGEST, DOCUMENTS, RECORDS
from streamhier.corpus.shards import Shard, Shelf
from streamhier.errors import ModelError, OptionError
from streamhier.features.recipe import Recipe
from streamhier.features.vocabulary import Vocabulary
from streamhier.learning.cascade import BLOCK, Cascade
from streamhier.learning.settings import Settings
from streamhier.options import FeatureOptions, LearningOptions
from streamhier.prediction.answers import Predictor
from streamhier.prediction.calibration import CLAIM, KINDS, TERMS, Calibration
from streamhier.reading.options import ColumnSchema, ReadOptions
from streamhier.strings import Strings
from streamhier.taxonomy.routing import Routing, Shape, route
from streamhier.taxonomy.tree import RETIRED, Taxonomy
from streamhier_store.errors import Damaged, StoreError
from streamhier_store.sealing import sync_file
from streamhier_store.segment import Segment, write_segment
from streamhier_store.versions import Version, open_version
from streamhier_store.writer import Writer


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise ModelError(str(error)) from None


@dataclass(frozen=True, eq=False)
class Corpus:
    """The stored documents. An export has their census and nothing else."""

    shelf: Shelf
    census: np.ndarray
    recent: int = 0  # the last so many shards are from updates, and have not been dealt in with the rest
    validation: tuple[Shard, ...] = ()
    batches: int = 0  # the number of the last batch
    changed: int = 0  # documents added or removed since the idf was computed

    @property
    def documents(self) -> int:
        return int(self.census[:, DOCUMENTS].sum())

    @property
    def refit_due(self) -> bool:
        return self.changed > self.documents / 2


@dataclass(frozen=True, eq=False)
class Syllabus:
    """What is to be learned, and how."""

    taxonomy: Taxonomy
    shape: Shape
    recipe: Recipe
    vocabulary: Vocabulary
    options: LearningOptions  # as the user gave them
    settings: Settings
    several_labels: bool
    titles: bool  # the titles of classes count as documents
    habits: ColumnSchema
    stored_corpus: "Corpus | _LazyCorpus"

    @property
    def corpus(self) -> Corpus:
        return self.stored_corpus if isinstance(self.stored_corpus, Corpus) else self.stored_corpus.corpus

    def with_corpus(self, **changes: Any) -> "Syllabus":
        return replace(self, stored_corpus=replace(self.corpus, **changes))

    def routing(self, classes: np.ndarray | None = None) -> Routing:
        """Over these classes (bool, by node), by default those that have records."""
        if classes is None or np.array_equal(classes, self.corpus.census[:, RECORDS] > 0):
            return self._routing
        return route(self.taxonomy, classes, self.shape)

    @cached_property
    def _routing(self) -> Routing:
        return route(self.taxonomy, self.corpus.census[:, RECORDS] > 0, self.shape)


@dataclass(frozen=True, eq=False)
class Snapshot:
    syllabus: Syllabus
    cascade: Cascade
    calibration: Calibration
    stored_claims: np.ndarray | Segment
    held_out: dict[str, Any] | None  # the last honest estimate
    history: list[dict[str, Any]] = field(default_factory=list)
    version: Version | None = None  # Holding it keeps its files on the disk.

    @property
    def claims(self) -> np.ndarray:
        source = self.stored_claims
        return source if isinstance(source, np.ndarray) else source.read("claims", CLAIM)

    @property
    def number(self) -> int:
        return int(self.history[-1]["version"])

    @property
    def public_history(self) -> list[dict[str, Any]]:
        """Without the hashes by which a batch is known if it is sent again."""
        return [{name: value for name, value in event.items() if name != "digest"} for event in self.history]

    def predictor(self, cache_bytes: int) -> Predictor:
        syllabus = self.syllabus
        parts = syllabus.taxonomy, syllabus.recipe, syllabus.vocabulary, self.cascade, self.calibration
        return Predictor(self.number, *parts, syllabus.several_labels, cache_bytes)

    def commit(self, writer: Writer, event: dict[str, Any]) -> int:
        """Make this the current version, with `event` added to its history."""
        cascade, corpus = self.cascade.compacted(writer.outbox), self.syllabus.corpus
        arrays = _arrays(self, cascade.blocks, cascade.statistics, corpus.census)
        tree = writer.outbox.write("tree", arrays | {"ranks": corpus.shelf.ranks, "claims": self.claims})
        stamp = {"version": writer.manifest.latest + 1, "time": datetime.now(UTC).isoformat(timespec="seconds")}
        state = _state(self, tree.name, self.syllabus.vocabulary.segment.name, [s.name for s in cascade.segments])
        state["history"] = [*self.history, stamp | event | {"documents": corpus.documents}]
        state["corpus"] = {
            "shards": [_shard_entry(shard) for shard in corpus.shelf.shards],
            "validation": [_shard_entry(shard) for shard in corpus.validation],
            **{name: getattr(corpus, name) for name in ("recent", "batches", "changed")},
        }
        shards = [shard.segment for shard in (*corpus.shelf.shards, *corpus.validation)]
        return writer.commit(state, [tree, self.syllabus.vocabulary.segment, *cascade.segments, *shards])

    def export(self, path: Path) -> None:
        """Everything that prediction needs in one new file, and no hash of any document."""
        table, weights = self.cascade.packed()
        statistics, census = self.cascade.statistics.copy(), self.syllabus.corpus.census.copy()
        statistics["digest"] = census[:, DIGEST] = 0
        vocabulary = self.syllabus.vocabulary.segment.read("vocabulary", np.uint32)
        state = _state(self, "", "", [""]) | {"history": self.public_history, "corpus": None}
        arrays: dict[str, Any] = {
            **_arrays(self, table, statistics, census),
            "vocabulary": vocabulary,
            "weights": weights,
        }
        write_segment(path, arrays, {"version": self.number, "state": state})
        sync_file(path)


def open_snapshot(path: Path, number: int | None = None) -> Snapshot:
    version = open_version(path, number)
    with _fitting(path):
        return _read(version)


@contextmanager
def _fitting(path: Path) -> Iterator[None]:
    """Right checksums do not make a stranger's model right."""
    try:
        yield
    except (OptionError, KeyError, TypeError, ValueError, IndexError) as error:
        raise Damaged(path, f"the model was edited or damaged: its parts do not fit together ({error})") from None


def _shard_entry(shard: Shard) -> list[Any]:
    return [shard.segment.name, shard.low, shard.high, shard.size, shard.last_batch]


def _state(snapshot: Snapshot, tree: str, vocabulary: str, weights: list[str]) -> dict[str, Any]:
    syllabus = snapshot.syllabus
    return {
        "tree": tree,
        "weights": weights,
        "vocabulary": {"segment": vocabulary, "mode": syllabus.vocabulary.mode, "scale": syllabus.vocabulary.scale},
        "taxonomy": {"has_ids": syllabus.taxonomy.has_ids, "given": syllabus.taxonomy.given},
        "flat": syllabus.shape.flat,
        "recipe": asdict(syllabus.recipe),
        "options": asdict(syllabus.options),
        "settings": asdict(syllabus.settings),
        "several_labels": syllabus.several_labels,
        "titles": syllabus.titles,
        "reading": asdict(syllabus.habits),
        "calibrated_on": snapshot.calibration.documents,
        "held_out": snapshot.held_out,
    }


def _arrays(
    snapshot: Snapshot, blocks: np.ndarray, statistics: np.ndarray, census: np.ndarray
) -> dict[str, np.ndarray]:
    taxonomy, shape, routing = snapshot.syllabus.taxonomy, snapshot.syllabus.shape, snapshot.cascade.routing
    return {
        "parents": taxonomy.parents,
        "other_parents": taxonomy.other_parents.ravel(),
        "names": taxonomy.names.data,
        "name_offsets": taxonomy.names.offsets,
        "titles": taxonomy.titles.data,
        "title_offsets": taxonomy.titles.offsets if taxonomy.has_titles else taxonomy.titles.offsets[:0],
        "pruned": shape.pruned,
        "groups": shape.groups,
        "first_child": routing.first_child,
        "routing_nodes": routing.nodes,
        "blocks": blocks,
        "statistics": statistics,
        "census": census.ravel(),
        "coefficients": snapshot.calibration.coefficients.ravel(),
        "cutoffs": snapshot.calibration.cutoffs.ravel(),
    }


def _read(version: Version) -> Snapshot:
    state = version.state
    tree = version.segment(state["tree"])
    taxonomy = _read_taxonomy(tree, state["taxonomy"])
    routing = Routing(tree.read("first_child", np.int32), tree.read("routing_nodes", np.int32))
    cascade = Cascade(routing, tree.read("blocks", BLOCK), [version.segment(name) for name in state["weights"]], tree)
    if not cascade.is_valid(len(taxonomy)) or not taxonomy.depths[routing.nodes[routing.widths == 0]].all():
        raise ValueError("the routing tree is not valid")
    weighting = state["vocabulary"]
    recipe = Recipe(state["recipe"]["features"], tuple(state["recipe"]["ignored"]))
    if not recipe.vectors and not FeatureOptions(recipe.features).features == recipe.features != "auto":
        raise ValueError("the features are not valid")
    if not isinstance(state["history"][-1]["version"], int):
        raise ValueError("the history is not valid")
    syllabus = Syllabus(
        taxonomy,
        Shape(tree.read("pruned", np.int32), state["flat"], tree.read("groups", np.int32)),
        recipe,
        Vocabulary(version.segment(weighting["segment"]), int(weighting["mode"]), float(weighting["scale"])),
        LearningOptions(**state["options"]),
        Settings(**state["settings"]),
        state["several_labels"],
        state["titles"],
        ColumnSchema.of(ReadOptions(**state["reading"])),
        _LazyCorpus(version, len(taxonomy), recipe.vectors),
    )
    coefficients = tree.read("coefficients", np.float64).reshape(KINDS, TERMS)
    calibration = Calibration(coefficients, tree.read("cutoffs", np.float64).reshape(-1, 2), state["calibrated_on"])
    return Snapshot(syllabus, cascade, calibration, tree, state["held_out"], state["history"], version)


def _read_taxonomy(tree: Segment, flags: dict[str, bool]) -> Taxonomy:
    parents, others = tree.read("parents", np.int32), tree.read("other_parents", np.int32).reshape(-1, 2)
    names = Strings(tree.read("names", np.uint8), tree.read("name_offsets", np.int64))
    titles = Strings(tree.read("titles", np.uint8), tree.read("title_offsets", np.int64))
    if not len(titles.data):
        titles = Strings(titles.data, np.zeros(len(parents) + 1, np.int64))
    if parents.min() < RETIRED or max(parents.max(), others.max(initial=0)) >= len(parents) or (others < 0).any():
        raise ValueError("a parent is out of range")
    if not names.size == titles.size == len(parents) or (parents[parents[parents != RETIRED]] == RETIRED).any():
        raise ValueError("the taxonomy is not valid")
    return Taxonomy(parents, names, titles, others, flags["has_ids"], flags["given"])


@dataclass(frozen=True)
class _LazyCorpus:
    """Prediction has no need of it."""

    version: Version
    classes: int
    vectors: bool

    @cached_property
    def corpus(self) -> Corpus:
        with _fitting(self.version.path):
            return self._read()

    def _read(self) -> Corpus:
        tree, listed = self.version.segment(self.version.state["tree"]), self.version.state["corpus"]
        census = tree.read("census", np.uint64, 0, self.classes * COLUMNS).reshape(-1, COLUMNS)
        if listed is None:
            return Corpus(Shelf((), np.zeros(self.classes, np.int32), self.vectors), census)
        shards, validation = (
            tuple(Shard(self.version.segment(name), *place) for name, *place in listed[part])
            for part in ("shards", "validation")
        )
        shelf = Shelf(shards, tree.read("ranks", np.int32, 0, self.classes), self.vectors)
        return Corpus(shelf, census, listed["recent"], validation, listed["batches"], listed["changed"])
