"""SKOS in Turtle, N-Triples or RDF/XML, through rdflib. JSON-LD is left out: parsing it can fetch addresses."""

import re
from collections import Counter
from typing import Any

from streamhier.errors import InputError
from streamhier.reading.values import shown
from streamhier.taxonomy.files.draft import Draft
from streamhier.taxonomy.outline import Outline

_XML = re.compile(r"\s*<(\?xml|!|\w+:\w+\s+[\w:]+=)")


def read_skos(source: str, text: str) -> Outline:
    graph = _parse(source, text)
    from rdflib.namespace import RDF, SKOS

    links = {*graph.subject_objects(SKOS.narrower), *((up, down) for down, up in graph.subject_objects(SKOS.broader))}
    typed = set(graph.subjects(RDF.type, SKOS.Concept)) | set(graph.subjects(SKOS.topConceptOf))
    labelled = set(graph.subjects(SKOS.prefLabel))
    # Sorted, because a graph has no order and the same file must give the same model.
    concepts = sorted(typed | ({end for link in links for end in link} & labelled) | {down for _, down in links})
    ids, id_kind = _ids(graph, concepts)
    languages = Counter(getattr(label, "language", None) or "" for label in graph.objects(None, SKOS.prefLabel))
    most = max(languages.values(), default=0)
    order = sorted(languages, key=lambda tag: (tag[:2] != "en" or languages[tag] < most / 2, -languages[tag], tag))
    draft = Draft(source, has_ids=True)
    for concept in concepts:
        notes = [_literal(graph, concept, kind, order) for kind in (SKOS.definition, SKOS.scopeNote)]
        title = _literal(graph, concept, SKOS.prefLabel, order)
        draft.describe(draft.node(ids[concept]), title, " ".join(filter(None, notes)))
    for parent, child in sorted(links):
        if parent not in ids:
            raise draft.fault(f"{shown(ids[child])} is an orphan: its parent <{parent}> is not in the file; add it")
        draft.link(draft.node(ids[parent]), draft.node(ids[child]))
    language = f", titles in {shown(order[0])}" if order and order[0] else ""
    return draft.finish(f"SKOS concepts, with {id_kind} as ids{language}")


def _parse(source: str, text: str) -> Any:
    try:
        import rdflib
    except ImportError:
        raise InputError(f"{source}:1: SKOS needs an extra; run: pip install 'streamhier[skos]'") from None
    try:
        return rdflib.Graph().parse(data=text, format="xml" if _XML.match(text) else "turtle", publicID="urn:skos/")
    except Exception as error:  # rdflib's parsers raise many kinds, assertions among them.
        line = error.getLineNumber() if hasattr(error, "getLineNumber") else getattr(error, "lines", 0) + 1
        cause = getattr(error, "_why", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"{source}:{line}: not valid Turtle or RDF/XML ({cause}); export the file again") from None


def _ids(graph: Any, concepts: list[Any]) -> tuple[dict[Any, str], str]:
    """The shortest names that tell every concept apart, as the documents' labels are likely to be."""
    from rdflib.namespace import SKOS

    choices = {
        "notations": [str(min(graph.objects(concept, SKOS.notation), key=str, default="")) for concept in concepts],
        "the ends of their URIs": [re.split("[/#:]", str(concept).rstrip("/"))[-1] for concept in concepts],
    }
    for kind, names in choices.items():
        if len(set(map(str.strip, names)) - {""}) == len(concepts):
            return dict(zip(concepts, map(str.strip, names), strict=True)), kind
    return {concept: str(concept) for concept in concepts}, "their URIs"


def _literal(graph: Any, concept: Any, kind: Any, languages: list[str]) -> str:
    found = [(getattr(value, "language", None) or "", str(value)) for value in graph.objects(concept, kind)]
    ranked = [(languages.index(tag) if tag in languages else len(languages), text) for tag, text in found]
    return min(ranked, default=(0, ""))[1].strip()
