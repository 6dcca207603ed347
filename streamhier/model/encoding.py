"""How a snapshot lies in the store, in the current schema. See store/FORMAT.md."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.classifier.opinion import Opinion
from streamhier.classifier.search.naming import TERMS as NAME_TERMS
from streamhier.classifier.search.naming import Naming
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.settings import Settings
from streamhier.classifier.tree_model import BLOCK, TreeModel
from streamhier.core.errors import ModelError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import Option
from streamhier.core.options.reading import ColumnSchema, ReadOptions
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.core.options.training import LearningOptions
from streamhier.corpus.features.encoders.files import array_name
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.vocabulary import Vocabulary, arrays_of
from streamhier.corpus.origins import CHECKED, Origins
from streamhier.corpus.records import COLUMNS, DIGEST
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.corpus.weak import WeakSource
from streamhier.model.labelling.overrides import Rule
from streamhier.model.migrations import SCHEMA_VERSION, State, TreeArrays, migrated
from streamhier.model.scores.calibration import TERMS, Calibration
from streamhier.model.scores.promises import PRECISIONS, Promises
from streamhier.model.scores.samples import CLAIM, KINDS, TESTED, Samples
from streamhier.model.scores.weak_texts import WeakTexts
from streamhier.model.snapshot import InputSchema, Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing, Shape
from streamhier.taxonomy.tree import RETIRED, Taxonomy
from streamhier_store.errors import Damaged, StoreError
from streamhier_store.segment import write_segment
from streamhier_store.versions import Version, open_version
from streamhier_store.writer import Writer

_SAMPLES = "calibration_samples"
_COUNTS = "recent", "batches", "changed", "changed_before", "reviewed"


@contextmanager
def store_errors() -> Iterator[None]:
    """Raise the store's errors as the library's own."""
    try:
        yield
    except StoreError as error:
        raise ModelError(error.worded(str(Option(error.switch, True)))) from None


def write_version(snapshot: Snapshot, writer: Writer, event: dict[str, Any]) -> int:
    snapshot = replace(snapshot, stored_identity=None)
    tree_model, corpus = snapshot.tree_model, snapshot.spec.corpus
    arrays = _arrays(snapshot, tree_model.blocks, tree_model.statistics, corpus.census)
    gone = np.concatenate([np.empty(0, np.uint32), *(shard.gone for shard in corpus.shard_set.shards)])
    arrays |= {
        "ranks": corpus.shard_set.ranks,
        "gone": gone,
        "lapsed": corpus.corrected_classes,
        "checked": corpus.origins.checked,
    }
    arrays["tested"], arrays[_SAMPLES] = snapshot.samples
    arrays |= {f"weak_keys_{number}": texts.keys for number, texts in enumerate(snapshot.weak_texts)}
    tree = writer.outbox.write("tree", arrays)
    stamp = {"version": writer.manifest.latest + 1, "time": datetime.now(UTC).isoformat(timespec="seconds")}
    vocabulary = snapshot.spec.vocabulary.segment
    state = _state(snapshot, tree.name, vocabulary.name, [segment.name for segment in tree_model.segments])
    tuned = snapshot.spec.recipe.tuned
    state["tuned_encoder"] = tuned and tuned.name
    opinion = snapshot.opinion.segment if snapshot.opinion else None
    state["opinion"], state["weak_texts"] = opinion and opinion.name, [one.seems_right for one in snapshot.weak_texts]
    state["history"] = [
        *snapshot.history,
        stamp | event | {"documents": corpus.documents, "estimate": snapshot.estimate},
    ]
    state["corpus"] = {
        "shards": [_shard_entry(shard) for shard in corpus.shard_set.shards],
        "validation": [_shard_entry(shard) for shard in corpus.validation],
        **{name: getattr(corpus, name) for name in _COUNTS},
        "lapsed": len(corpus.corrected_classes),
        "checked": len(corpus.origins.checked),
        "unfair_batches": corpus.origins.unfair_batches,
        "untuned_keys": corpus.origins.untuned_keys,
        "sources": [_source_entry(source) for source in corpus.sources],
        "has_new_weak": corpus.has_new_weak,
    }
    shards = [shard.segment for shard in corpus.all_shards]
    return writer.commit(state, [tree, vocabulary, *tree_model.segments, *shards, *filter(None, [tuned, opinion])])


def write_export(snapshot: Snapshot, path: Path) -> None:
    """Everything that prediction needs in one new file, and no hash of any document."""
    table, weights = snapshot.tree_model.packed()
    statistics, census = snapshot.tree_model.statistics.copy(), snapshot.spec.corpus.census.copy()
    statistics["digest"] = census[:, DIGEST] = 0
    state = _state(snapshot, "", "", [""]) | {"history": snapshot.history, "corpus": None}
    recipe, record = snapshot.spec.recipe, snapshot.spec.recipe.encoder_info
    state["recipe"] = replace(recipe, encoder_info=record and record.without_folder()).stored()
    state["tuned_encoder"] = recipe.tuned and ""
    arrays: dict[str, Any] = {
        **_arrays(snapshot, table, statistics, census),
        **arrays_of(snapshot.spec.vocabulary.weighting),
    }
    state["opinion"], state["weak_texts"] = snapshot.opinion and "", []
    if snapshot.opinion:
        arrays |= snapshot.opinion.arrays()
    if recipe.tuned and record:
        arrays |= {name: recipe.tuned.read(name, np.uint8) for name in map(array_name, range(len(record.files)))}
        arrays |= Head.read(recipe.tuned).arrays()
    tested = snapshot.typical()
    tested["key"] = tested["group"] = 0
    write_segment(
        path,
        arrays | {"weights": weights, "tested": np.sort(tested, order="score"), _SAMPLES: np.empty(0, CLAIM)},
        {"version": snapshot.number, "state": state},
    )


def open_snapshot(path: Path, number: int | None = None, identity: str | None = None) -> Snapshot:
    return read_snapshot(open_version(path, number, identity))


def read_snapshot(version: Version) -> Snapshot:
    version.keep_open(name for name in version.segments if not name.startswith("shard-"))  # all that labelling reads
    with _inconsistency_as_damage(version.path):
        return _read(version, *migrated(version))


@contextmanager
def _inconsistency_as_damage(path: Path) -> Iterator[None]:
    """A model from elsewhere may have right checksums and still contradict itself."""
    try:
        yield
    except (OptionError, KeyError, TypeError, ValueError, IndexError) as error:
        raise Damaged(path, f"the model was edited or damaged: its parts do not fit together ({error})") from None


def _shard_entry(shard: Shard) -> list[Any]:
    return [shard.segment.name, shard.low, shard.high, shard.size, shard.last_batch, len(shard.gone)]


def _source_entry(source: WeakSource) -> dict[str, Any]:
    return vars(source) | {part: list(map(_shard_entry, getattr(source, part))) for part in ("given", "learned")}


def _state(snapshot: Snapshot, tree: str, vocabulary: str, weights: list[str]) -> State:
    spec, calibration = snapshot.spec, snapshot.calibration
    return {
        "schema": SCHEMA_VERSION,
        "id": snapshot.identity,
        "tree": tree,
        "weights": weights,
        "vocabulary": {
            "segment": vocabulary,
            "mode": spec.vocabulary.mode,
            "scale": spec.vocabulary.scale,
            "dense_share": spec.vocabulary.dense_share,
        },
        "taxonomy": {
            "has_ids": spec.taxonomy.has_ids,
            "given": spec.taxonomy.given,
            "aliases": bool(spec.taxonomy.aliases.size),
            "wordings": bool(spec.taxonomy.wordings.size),
            "languages": list(spec.taxonomy.translations),
        },
        "flat": spec.shape.flat,
        "tree_fixed": spec.shape.fixed,
        "recipe": spec.recipe.stored(),
        "options": asdict(spec.options),
        "settings": asdict(spec.settings),
        "several_labels": spec.several_labels,
        "titles": snapshot.inputs.titles,
        "names_teach": snapshot.inputs.names_teach,
        "ids": snapshot.inputs.ids,
        "rules": list(map(list, snapshot.inputs.rules)),
        "reading": asdict(snapshot.inputs.columns),
        "taxonomy_layout": snapshot.inputs.taxonomy.given(),
        "tuning": spec.tuning,
        "second_stage": asdict(snapshot.second_stage),
        "naming": snapshot.naming and dict(zip(NAME_TERMS, snapshot.naming.weights.tolist(), strict=True)),
        "calibration": {
            "documents": calibration.documents,
            "threshold": calibration.threshold,
            "familiar": calibration.familiar,
            "known_scale": calibration.known_scale,
            "waiting": calibration.waiting,
        },
        "held_out": snapshot.held_out,
        "contradicted_by": snapshot.contradicted_by,
    }


def _arrays(
    snapshot: Snapshot, blocks: np.ndarray, statistics: np.ndarray, census: np.ndarray
) -> dict[str, np.ndarray]:
    taxonomy, shape, routing = snapshot.spec.taxonomy, snapshot.spec.shape, snapshot.tree_model.routing
    return {
        "parents": taxonomy.parents,
        "other_parents": taxonomy.other_parents.ravel(),
        "names": taxonomy.names.data,
        "name_offsets": taxonomy.names.offsets,
        "titles": taxonomy.titles.data,
        "title_offsets": taxonomy.titles.offsets if taxonomy.has_titles else taxonomy.titles.offsets[:0],
        "aliases": taxonomy.aliases.data,
        "alias_offsets": taxonomy.aliases.offsets,
        "alias_nodes": taxonomy.alias_nodes,
        **_strings_as("wording", taxonomy.wordings),
        "wording_nodes": taxonomy.wording_nodes,
        **{
            name: array
            for number, titles in enumerate(taxonomy.translations.values())
            for name, array in _strings_as(f"language_{number}_title", titles).items()
        },
        **({"name_counts": snapshot.naming.counts.ravel()} if snapshot.naming else {}),
        "pruned": shape.pruned,
        "groups": shape.groups,
        "first_child": routing.first_child,
        "routing_nodes": routing.nodes,
        "blocks": blocks,
        "statistics": statistics,
        "census": census.ravel(),
        "coefficients": snapshot.calibration.coefficients.ravel(),
        **{name: array.ravel() for name, array in vars(snapshot.calibration.promises).items()},
    }


def _strings_as(name: str, strings: Strings) -> dict[str, np.ndarray]:
    return {f"{name}s": strings.data, f"{name}_offsets": strings.offsets}


def _read_strings(tree: TreeArrays, name: str) -> Strings:
    strings = Strings(tree.read(f"{name}s", np.uint8), tree.read(f"{name}_offsets", np.int64))
    if strings.offsets[0] or strings.offsets[-1] != len(strings.data) or (np.diff(strings.offsets) < 0).any():
        raise ValueError(f"the {name}s are not valid")
    return strings


def _read_naming(tree: TreeArrays, weights: dict[str, float] | None) -> Naming | None:
    if weights is None:
        return None
    return Naming(
        np.array([float(weights[name]) for name in NAME_TERMS]), tree.read("name_counts", np.int32).reshape(-1, 2)
    )


def _read(version: Version, state: State, tree: TreeArrays) -> Snapshot:
    spec = _read_spec(version, state, tree)
    routing = Routing(tree.read("first_child", np.int32), tree.read("routing_nodes", np.int32))
    weights = [version.segment(name) for name in state["weights"]]
    tree_model = TreeModel(routing, tree.read("blocks", BLOCK), weights, tree.segment)
    if not tree_model.is_valid(len(spec.taxonomy)) or not (np.any if spec.several_labels else np.all)(
        spec.taxonomy.depths[routing.nodes[routing.widths == 0]]
    ):
        raise ValueError("the routing tree is not valid")
    if not isinstance(state["history"][-1]["version"], int):
        raise ValueError("the history is not valid")
    rules = tuple(Rule(str(phrase), *map(int, numbers)) for phrase, *numbers in state["rules"])
    checked = tree.read("checked", CHECKED) if (state["corpus"] or {}).get("checked") else Origins().checked
    if (
        not np.isin([rule.node for rule in rules], spec.taxonomy.nodes).all()
        or (checked["class"] >= len(spec.taxonomy)).any()
    ):
        raise ValueError("a rule or a checked row has no class")
    return Snapshot(
        spec=spec,
        tree_model=tree_model,
        second_stage=SecondStage(**state["second_stage"]),
        opinion=None if state["opinion"] is None else Opinion(version.segment(state["opinion"])),
        naming=_read_naming(tree, state["naming"]),
        weak_texts=[
            WeakTexts(tree.read(f"weak_keys_{number}", np.uint32), float(seems_right))
            for number, seems_right in enumerate(state["weak_texts"])
        ],
        calibration=_read_calibration(tree, state["calibration"]),
        stored_samples=partial(_read_samples, tree),
        held_out=state["held_out"],
        contradicted_by=state["contradicted_by"],
        inputs=InputSchema(
            columns=_read_columns(**state["reading"]),
            taxonomy=TaxonomyLayout(**state["taxonomy_layout"]),
            titles=state["titles"],
            names_teach=state["names_teach"],
            ids=state["ids"],
            rules=rules,
        ),
        checked=checked,
        stored_identity=str(state["id"]),
        history=state["history"],
        version=version,
    )


def _read_calibration(tree: TreeArrays, state: State) -> Calibration:
    cutoffs, levels, lacking, sets = (tree.read(name, np.float64) for name in vars(Promises()))
    if not {len(cutoffs) / 2, len(lacking), len(sets)} <= {0, PRECISIONS}:
        raise ValueError("the cut-offs are not valid")
    return Calibration(
        tree.read("coefficients", np.float64).reshape(KINDS, TERMS),
        tuple(float(state["familiar"][at]) for at in range(3)),
        state["documents"],
        state["threshold"],
        Promises(cutoffs.reshape(-1, 2), levels.reshape(-1, PRECISIONS), lacking, sets),
        float(state["known_scale"]),
        int(state["waiting"]),
    )


def _read_samples(tree: TreeArrays) -> Samples:
    return Samples(tree.read("tested", TESTED), tree.read(_SAMPLES, CLAIM))


def _read_spec(version: Version, state: State, tree: TreeArrays) -> TrainingSpec:
    weighting = state["vocabulary"]
    taxonomy = _read_taxonomy(tree, state["taxonomy"])
    recipe = Recipe.from_stored(
        state["recipe"], None if state["tuned_encoder"] is None else version.segment(state["tuned_encoder"])
    )
    return TrainingSpec(
        taxonomy=taxonomy,
        shape=Shape(tree.read("pruned", np.int32), state["flat"], tree.read("groups", np.int32), state["tree_fixed"]),
        recipe=recipe,
        vocabulary=Vocabulary(
            version.segment(weighting["segment"]),
            int(weighting["mode"]),
            float(weighting["scale"]),
            float(weighting["dense_share"]),
        ),
        options=LearningOptions(**state["options"]),
        settings=Settings(**state["settings"]),
        several_labels=state["several_labels"],
        tuning=state["tuning"],
        stored_corpus=cache(partial(_read_corpus, version, state, tree, len(taxonomy), recipe)),
    )


def _read_columns(class_names: Sequence[str] = (), one_hot: bool = False, **options: Any) -> ColumnSchema:
    return replace(ColumnSchema.of(ReadOptions(**options)), class_names=tuple(class_names), one_hot=one_hot)


def _read_taxonomy(tree: TreeArrays, flags: dict[str, Any]) -> Taxonomy:
    parents, others = tree.read("parents", np.int32), tree.read("other_parents", np.int32).reshape(-1, 2)
    names = Strings(tree.read("names", np.uint8), tree.read("name_offsets", np.int64))
    titles = Strings(tree.read("titles", np.uint8), tree.read("title_offsets", np.int64))
    if not len(titles.data):
        titles = Strings(titles.data, np.zeros(len(parents) + 1, np.int64))
    if parents.min() < RETIRED or max(parents.max(), others.max(initial=0)) >= len(parents) or (others < 0).any():
        raise ValueError("a parent is out of range")
    if not names.size == titles.size == len(parents) or (parents[parents[parents != RETIRED]] == RETIRED).any():
        raise ValueError("the taxonomy is not valid")
    taxonomy = Taxonomy(parents, names, titles, others, flags["has_ids"], flags["given"])
    translations = {name: _read_strings(tree, f"language_{at}_title") for at, name in enumerate(flags["languages"])}
    taxonomy = replace(taxonomy, translations=translations)
    if flags["wordings"]:
        wordings, nodes = _read_strings(tree, "wording"), tree.read("wording_nodes", np.int32)
        if wordings.size != len(nodes) or not 0 < nodes.min() <= nodes.max() < len(parents):
            raise ValueError("a wording has no class")
        taxonomy = replace(taxonomy, wordings=wordings, wording_nodes=nodes)
    if not flags["aliases"]:
        return taxonomy
    aliases = Strings(tree.read("aliases", np.uint8), tree.read("alias_offsets", np.int64))
    nodes = tree.read("alias_nodes", np.int32)
    if aliases.size != len(nodes) or not np.isin(nodes, taxonomy.nodes).all():
        raise ValueError("an alias is not valid")
    return replace(taxonomy, aliases=aliases, alias_nodes=nodes)


def _read_corpus(version: Version, state: State, tree: TreeArrays, classes: int, recipe: Recipe) -> Corpus:
    with _inconsistency_as_damage(version.path):
        listed = state["corpus"]
        census = tree.read("census", np.uint64, 0, classes * COLUMNS).reshape(-1, COLUMNS)
        if listed is None:
            return Corpus(ShardSet((), np.zeros(classes, np.int32), recipe.vectors), census)
        shards, validation = (tuple(_read_shards(version, tree, listed[part])) for part in ("shards", "validation"))
        shard_set = ShardSet(shards, tree.read("ranks", np.int32, 0, classes), recipe.vectors).reading(recipe)
        corrected_classes = (
            np.intersect1d(tree.read("lapsed", np.int64), np.arange(classes)) if listed["lapsed"] else np.arange(0)
        )
        counts: dict[str, Any] = {name: int(listed[name]) for name in _COUNTS}
        checked = tree.read("checked", CHECKED) if listed["checked"] else Origins().checked
        origins = Origins(checked, tuple(map(int, listed["unfair_batches"])), int(listed["untuned_keys"]))
        sources = tuple(
            WeakSource(
                **entry | {part: tuple(_read_shards(version, tree, entry[part])) for part in ("given", "learned")}
            )
            for entry in listed["sources"]
        )
        corpus = Corpus(shard_set, census, validation=validation, corrected_classes=corrected_classes, origins=origins)
        return replace(corpus, sources=sources, has_new_weak=bool(listed["has_new_weak"]), **counts)


def _read_shards(version: Version, tree: TreeArrays, entries: list[list[Any]]) -> Iterator[Shard]:
    start = 0
    for name, *place, gone in entries:
        shard = Shard(version.segment(name), *place)
        yield replace(shard, gone=np.sort(tree.read("gone", np.uint32, start, start + gone))) if gone else shard
        start += gone
