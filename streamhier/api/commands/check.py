"""`check`: read the data as `train` does, and say how it is understood, what looks wrong, and what training needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.core.errors import NothingToLearn, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.resources import Resources
from streamhier.core.options.training import TrainingOptions
from streamhier.core.results.surveys import CheckReport, Problem
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.encoders.encoder import Encoder
from streamhier.corpus.features.recipe import NO_FAMILIES
from streamhier.corpus.identities import count_ids
from streamhier.corpus.records import RECORDS, SIZE, documents_by_class
from streamhier.evaluation.checking.findings import EXAMPLES, Cases, Findings
from streamhier.evaluation.checking.needs import Workload
from streamhier.evaluation.checking.preview import first_nodes
from streamhier.evaluation.checking.repeats import TextCounts, conflicting_labels, repeated_ids
from streamhier.model.session import write_session
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.lookup import Lookup, lookalikes
from streamhier.taxonomy.misspellings import misspellings
from streamhier.taxonomy.tree import ROOT, Taxonomy
from streamhier.training.request import Request
from streamhier.training.revising.first_intake import check_options
from streamhier.training.revising.revising import first_revision
from streamhier.training.screening.misreadings import Advice
from streamhier_store.scratch import Scratch

Result = dict[str, Any]
FEW_DOCUMENTS = 5


def check(source: Any, options: TrainingOptions, resources: Resources) -> CheckReport:
    if source is None and options.structure.taxonomy is None:
        raise OptionError(f"give documents to check, or {option.taxonomy}")
    source = [] if source is None else source
    check_options(Request.to_train(source, options))
    with Scratch() as folder, write_session(folder, resources, create=True) as session:
        findings = Findings(options.reading, session.outbox.scratch())
        try:
            spec = first_revision(Request.to_train(source, _without_slow_steps(options)), session, findings).spec
        except NothingToLearn:
            return _report(
                findings, Taxonomy.of(findings.outline) if findings.outline else Taxonomy.empty(), None, session.workers
            )
        report = _report(findings, spec.taxonomy, spec, session.workers)
        report["needs"] = _workload(spec, options, findings.blocks).needs(session.workers)
        return report


def _without_slow_steps(options: TrainingOptions) -> TrainingOptions:
    """No settings are tried, and nothing is encoded. Without the encoder, words tell the documents apart."""
    features = options.features
    if features.encoder is not None:
        features = replace(features, encoder=None, features=features.features.replace(NO_FAMILIES, "words"))
    return replace(options, features=features, learning=replace(options.learning, tune=False))


def _report(findings: Findings, taxonomy: Taxonomy, spec: TrainingSpec | None, workers: Workers) -> CheckReport:
    """`spec` is None if there are no documents."""
    assert findings.source is not None
    reading, outline = findings.reading, findings.outline
    documents, counts, of_documents = np.zeros(len(taxonomy), np.int64), TextCounts(), []
    if spec:
        documents, counts = (
            documents_by_class(spec.corpus.census).astype(np.int64),
            TextCounts.of(spec.corpus.shard_set),
        )
        lookup = Lookup(taxonomy, codes=bool(reading.code_levels))
        of_documents = [
            _problem("conflicting_labels", conflicting_labels(counts, findings, lookup)),
            _problem("repeated_ids", repeated_ids(spec.corpus.shard_set, findings, workers)),
        ]
    problems = [
        _signs("misreadings", findings.signs["misreadings"], as_is=reading.as_is),
        _problem("bad_rows", findings.bad_rows, stops=True),
        _problem("unknown_labels", findings.unknown, stops=True) | {"labels": len(findings.unknown_labels)},
        _problem("empty_texts", findings.empty),
        *of_documents,
        *(_label_problems(taxonomy, documents) if taxonomy.given else _label_problems(*_as_written(findings))),
        _signs("leaks", findings.signs["leaks"], as_is=reading.as_is),
    ]
    return {
        "readings": [
            *map(str, findings.source.readings),
            *([f"{outline.source}: {outline.reading}"] if outline else []),
        ],
        "first_documents": findings.first_documents,
        "first_nodes": first_nodes(taxonomy),
        "rows": findings.rows,
        "documents": spec.corpus.documents if spec else 0,
        "with_ids": count_ids(spec.corpus.shard_set.shards, workers).documents if spec else 0,
        "with_several_labels": counts.with_several_labels,
        "duplicates": counts.duplicates,
        "features": spec.recipe.features if spec else NO_FAMILIES,
        "vocabulary": spec.vocabulary.size if spec else 0,
        "features_a_document": counts.terms / spec.corpus.documents if spec else 0,
        "taxonomy": _shape(taxonomy, documents),
        "classes": _class_sizes(taxonomy, documents) if spec else None,
        "problems": [problem for problem in problems if problem["count"]],
        "needs": None,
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


def _problem(kind: str, cases: Cases, *, stops: bool = False) -> Problem:
    return {"kind": kind, "count": cases.count, "stops_training": stops, "examples": cases.examples}


def _signs(kind: str, signs: list[str], *, as_is: bool) -> Problem:
    """Those that stop the training come first."""
    stops = not as_is and not all(isinstance(sign, Advice) for sign in signs)
    listed = sorted(signs, key=lambda sign: isinstance(sign, Advice))
    return _problem(kind, Cases(len(signs), list(map(str, listed))), stops=stops)


def _as_written(findings: Findings) -> tuple[Taxonomy, np.ndarray]:
    """The taxonomy that has every spelling of the labels, and the documents of each node."""
    labels = sorted(findings.uses)
    taxonomy, nodes = Taxonomy.empty().grown((ROOT, list(label.parts)) for label in labels)
    return taxonomy, np.bincount(nodes, [findings.uses[label] for label in labels], len(taxonomy)).astype(np.int64)


def _label_problems(taxonomy: Taxonomy, documents: np.ndarray) -> list[Problem]:
    """These list every case, since each needs mending by itself. A given taxonomy is trusted to spell."""
    below = taxonomy.below(documents)

    def cases(sets: list[list[int]]) -> Cases:
        named = [[f'"{taxonomy.describe(node)}" ({below[node]:,})' for node in nodes] for nodes in sets]
        return Cases(len(sets), [" and ".join(names) for names in named])

    typos = [] if taxonomy.given else list(misspellings(taxonomy, below))
    return [_problem("lookalike_labels", cases(lookalikes(taxonomy))), _problem("similar_labels", cases(typos))]


def _workload(spec: TrainingSpec, options: TrainingOptions, blocks: int) -> Workload:
    census, encoder = spec.corpus.census.astype(np.int64), options.features.encoder
    encoded = 0 if encoder is None else Encoder.named(encoder).record.dimensions
    documents, sizes = documents_by_class(census), census[:, SIZE] + encoded * census[:, RECORDS]
    labels = int(documents.sum()) / spec.corpus.documents
    return Workload(spec.routing(), documents, sizes, spec.vocabulary.size, blocks, spec.settings, labels)
