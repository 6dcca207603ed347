"""`check`: read the data once, and say how it is understood, what looks wrong, and what training needs."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamhier.checking.labels import labels_in_texts, misspellings
from streamhier.checking.misreadings import Advice, label_signs, lone_classes, outline_signs, sample_labels, text_signs
from streamhier.checking.needs import Workload
from streamhier.checking.preview import first_documents, first_nodes
from streamhier.checking.survey import EXAMPLES, Cases, Survey, scan
from streamhier.corpus.ingest import sample_recipe
from streamhier.corpus.leaks import leaking_features
from streamhier.errors import OptionError
from streamhier.features.encoders.encoder import Encoder
from streamhier.features.recipe import NO_FAMILIES
from streamhier.learning.settings import Settings
from streamhier.options.naming import option
from streamhier.options.resources import Resources
from streamhier.options.training import LearningOptions, TrainingOptions
from streamhier.pipeline.reading_checks import read_outline
from streamhier.reading.source import Source
from streamhier.results import CheckReport, Problem
from streamhier.runtime.workers import Workers
from streamhier.taxonomy.lookup import Lookup, lookalikes
from streamhier.taxonomy.routing import Shape, route
from streamhier.taxonomy.tree import Taxonomy

Result = dict[str, Any]
FEW_DOCUMENTS = 5


def check(source: Any, options: TrainingOptions, resources: Resources) -> CheckReport:
    reading, learning = options.reading, options.learning
    if source is None and options.structure.taxonomy is None:
        raise OptionError(f"give documents to check, or {option.taxonomy}")
    data = Source([] if source is None else source, reading, labelled=True)
    recipe, sample, blocks = sample_recipe(data.blocks(), options.features)
    # Nothing is encoded. The embeddings only count towards the size of the documents.
    encoded = 0 if options.features.encoder is None else Encoder.named(options.features.encoder).record.dimensions
    if encoded and recipe.features == NO_FAMILIES:  # Their words then tell the documents apart.
        recipe = replace(recipe, features="words")
    labels = sample_labels(sample)
    outline = read_outline(options.structure, reading, labels, Workers(resources), heeding=False)
    taxonomy = Taxonomy.of(outline) if outline else Taxonomy.empty()
    signs = [*text_signs(sample), *(outline_signs(outline, labels) if outline else ())]
    lookup = Lookup(taxonomy, codes=bool(reading.code_levels))
    preview = first_documents(sample, lookup)
    leaks = [*leaking_features(sample, recipe.ignored), *map(Advice, labels_in_texts(sample))]
    del sample
    survey = Survey(taxonomy, recipe, lookup, name=outline.source if outline else "")
    with Workers(resources) as workers, workers.stage("Checking", data.size, "B") as advance:
        for scanned in workers.map(partial(scan, recipe), blocks):
            survey.add(scanned)
            advance(scanned.size)
    if outline and options.structure.titles and not recipe.vectors:
        survey.add_titles(outline)
    survey.settle_ids(named=bool(reading.id))
    written, _, (as_written, _) = survey.finish(as_written=True)
    label_problems = _label_problems(written, as_written)
    taxonomy, nodes, (documents, record_sizes) = survey.finish()
    record_sizes += encoded * documents
    signs += label_signs(taxonomy, documents, reading)
    signs += () if taxonomy.given else lone_classes(documents, reading, data.readings)
    problems = [_signs("misreadings", signs, as_is=reading.as_is)]
    problems += _row_problems(survey, taxonomy, nodes) + label_problems
    problems.append(_signs("leaks", leaks, as_is=reading.as_is))
    return {
        "readings": [*map(str, data.readings), *([f"{outline.source}: {outline.reading}"] if outline else [])],
        "first_documents": preview,
        "first_nodes": first_nodes(taxonomy),
        "rows": survey.rows,
        "documents": survey.documents,
        "with_ids": survey.with_ids,
        "with_several_labels": survey.several_labels,
        "duplicates": max(0, survey.texts.repeated() - survey.joined),
        "duplicates_estimated": survey.texts.scale > 1,
        "features": survey.recipe.features,
        "vocabulary": int(np.count_nonzero(survey.seen)),
        "features_a_document": survey.terms / max(survey.documents, 1),
        "taxonomy": _shape(taxonomy, documents),
        "classes": _class_sizes(taxonomy, documents) if survey.documents else None,
        "problems": [problem for problem in problems if problem["count"]],
        "needs": _workload(survey, taxonomy, documents, record_sizes, learning).needs(workers)
        if survey.documents
        else None,
    }


def _shape(taxonomy: Taxonomy, documents: np.ndarray) -> Result:
    nodes = taxonomy.nodes
    widths = np.bincount(taxonomy.edges()[:, 1], minlength=len(taxonomy))
    leaves, inner = nodes[widths[nodes] == 0], nodes[widths[nodes] > 0]
    return {
        "given": taxonomy.given,
        "nodes": len(nodes),
        "leaves": len(leaves),
        "nodes_by_level": np.bincount(taxonomy.depths[nodes])[1:].tolist(),
        "widest": {"path": taxonomy.path(int(widths.argmax())), "children": int(widths.max())},
        "with_several_parents": len(np.unique(taxonomy.other_parents[:, 0])),
        "leaves_without_documents": int(np.count_nonzero(documents[leaves] == 0)),
        "documents_on_inner_nodes": int(documents[inner].sum()),
    }


def _class_sizes(taxonomy: Taxonomy, documents: np.ndarray) -> Result:
    classes = np.flatnonzero(documents)
    sizes = documents[classes]
    largest = classes[np.argsort(-sizes, kind="stable")[:EXAMPLES]].tolist()
    return {
        "count": len(classes),
        "smallest": int(sizes.min()),
        "median": float(np.median(sizes)),
        "with_one_document": int(np.count_nonzero(sizes == 1)),
        f"with_under_{FEW_DOCUMENTS}_documents": int(np.count_nonzero(sizes < FEW_DOCUMENTS)),
        "largest": [{"path": taxonomy.path(node), "documents": int(documents[node])} for node in largest],
    }


def _problem(kind: str, cases: Cases, *, stops: bool = False, estimated: bool = False) -> Problem:
    return {
        "kind": kind,
        "count": cases.count,
        "estimated": estimated,
        "stops_training": stops,
        "examples": cases.examples,
    }


def _signs(kind: str, signs: list[str], *, as_is: bool) -> Problem:
    """Those that stop the training come first."""
    stops = not as_is and not all(isinstance(sign, Advice) for sign in signs)
    listed = sorted(signs, key=lambda sign: isinstance(sign, Advice))
    return _problem(kind, Cases(len(signs), list(map(str, listed))), stops=stops)


def _row_problems(survey: Survey, taxonomy: Taxonomy, nodes: np.ndarray) -> list[Problem]:
    def labelled(entry: np.ndarray) -> str:
        label = f'is "{taxonomy.describe(nodes[entry["class"]])}"' if entry["class"] >= 0 else "has several labels"
        return f"{survey.where(entry)} {label}"

    conflicts, repeats = survey.conflicts(nodes), survey.ids.clashes(EXAMPLES)
    conflicting = Cases(conflicts.keys, [" but ".join(map(labelled, pair)) for pair in conflicts.examples])
    repeated = Cases(survey.repeated_ids, [" and ".join(map(survey.where, pair)) for pair in repeats.examples])
    return [
        _problem("bad_rows", survey.bad_rows, stops=True),
        _problem("unknown_labels", survey.unknown, stops=True) | {"labels": len(survey.unknown_labels)},
        _problem("empty_texts", survey.empty),
        _problem("conflicting_labels", conflicting, estimated=survey.texts.scale > 1),
        _problem("repeated_ids", repeated, estimated=survey.ids.scale > 1),
    ]


def _label_problems(taxonomy: Taxonomy, documents: np.ndarray) -> list[Problem]:
    """These list every case, since each needs mending by itself. A given taxonomy is trusted to spell."""
    below = taxonomy.below(documents)

    def cases(sets: list[list[int]]) -> Cases:
        named = [[f'"{taxonomy.describe(node)}" ({below[node]:,})' for node in nodes] for nodes in sets]
        return Cases(len(sets), [" and ".join(names) for names in named])

    typos = [] if taxonomy.given else list(misspellings(taxonomy, below))
    return [_problem("lookalike_labels", cases(lookalikes(taxonomy))), _problem("similar_labels", cases(typos))]


def _workload(
    survey: Survey, taxonomy: Taxonomy, documents: np.ndarray, record_sizes: np.ndarray, options: LearningOptions
) -> Workload:
    vocabulary = int(np.count_nonzero(survey.seen))
    settings = Settings.choose(
        options, features=survey.recipe.features, dense=survey.terms / survey.documents > vocabulary / 4
    )
    routing, labels = route(taxonomy, record_sizes > 0, Shape()), int(documents.sum()) / survey.documents
    return Workload(routing, documents, record_sizes, vocabulary, survey.blocks, settings, labels)
