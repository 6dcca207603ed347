"""SKOS through rdflib, and OBO through obonet. JSON-LD is left out: parsing it can fetch addresses."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Set
from contextlib import suppress
from io import BytesIO, StringIO
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.values import shown
from streamhier.taxonomy.files.draft import Draft, Entry
from streamhier.taxonomy.lookup import uri_end
from streamhier.taxonomy.outline import Outline

_XML = re.compile(r"\s*<(\?xml|!|\w+[ >]|\w+:\w+\s+[\w:]+=)")
_OBO_ID = re.compile(r"^(id|is_a):\s*([^\s!{]+).*")
_BASE = "file:///skos/"  # for relative URIs, in a file that names no base
_XL, _THESAURUS = "http://www.w3.org/2008/05/skos-xl#", "http://purl.org/iso25964/skos-thes#"
_KINDS_OF_LINK = ("Generic", "Partitive", "Instantial")

Texts = dict[Any, list[tuple[str, str]]]  # by concept: each text's language, and the text


def read_obo(source: str, text: str) -> Outline:
    """Only `is_a` makes a parent. Obsolete terms are left out, and so are links to terms that are not in the file."""
    try:
        import obonet
    except ImportError:
        raise InputError(f"{source}:1: OBO needs an extra; run: pip install 'streamhier[obo]'") from None
    draft = Draft(source, has_ids=True)
    # obonet ends a stanza at a blank line, and takes a comment for part of an id unless just one space is before it.
    lines = [_OBO_ID.sub(r"\1: \2", line.strip()) for line in text.split("\n") if line.strip()]
    try:
        graph = obonet.read_obo(StringIO("\n".join(["ontology: unnamed", *lines]).replace("\n[", "\n\n[")))
    except (ValueError, KeyError) as error:
        raise draft.fault(f"not valid OBO ({shown(error)}); export the file again") from None
    terms = {name: term for name, term in graph.nodes(data=True) if term}
    for name, term in terms.items():
        said = [
            re.sub(r'^"((?:[^"\\]|\\.)*)".*', r"\1", one) for one in (term.get("def", ""), *term.get("synonym", ()))
        ]
        draft.describe(
            draft.node(name), Entry(0, (), name, term.get("name", ""), said[0], said[1:], term.get("alt_id", ()))
        )
    links = [(parent, child) for child, parent, kind in graph.edges(keys=True) if kind == "is_a"]
    inside = [(parent, child) for parent, child in links if parent in terms]
    for parent, child in inside:
        draft.link(draft.node(parent), draft.node(child))
    if len(inside) < len(links):
        return draft.finish(f"OBO terms, without {len(links) - len(inside):,} links to terms that are not in the file")
    return draft.finish("OBO terms")


def read_skos(source: str, text: str | bytes, layout: TaxonomyLayout, labels: Set[str]) -> Outline:
    graph, draft = _parse(source, text), Draft(source, has_ids=True)
    from rdflib import DCTERMS, OWL, RDF, RDFS, SKOS, URIRef

    def pairs(link: Any) -> set[Any]:
        return {pair for own in graph.transitive_subjects(RDFS.subPropertyOf, link) for pair in graph[:own:]}

    ups = (SKOS.broader, *(URIRef(f"{_THESAURUS}broader{kind}") for kind in _KINDS_OF_LINK))
    downs = (SKOS.narrower, *(URIRef(f"{_THESAURUS}narrower{kind}") for kind in _KINDS_OF_LINK))
    links = {pair for down in downs for pair in pairs(down)} | {pair[::-1] for up in ups for pair in pairs(up)}
    links = {(up, down) for up, down in links if up != down}
    titles, others = _texts(graph, "label") | _texts(graph, "prefLabel"), _texts(graph, "altLabel", "hiddenLabel")
    found = {
        one for kind in graph.transitive_subjects(RDFS.subClassOf, SKOS.Concept) for one in graph[: RDF.type : kind]
    }
    found |= {*graph.subjects(SKOS.topConceptOf), *graph.objects(None, SKOS.hasTopConcept)}
    found |= {down for _, down in links} | {up for up, _ in links if up in titles}
    retired = {concept for concept, flag in graph[: OWL.deprecated :] if str(flag).lower() in ("true", "1")}
    # Sorted, because a graph has no order and the same file must give the same model.
    concepts = sorted(found - retired)
    ids, id_kind = _ids(graph, concepts, layout)
    order = _languages(draft, titles, layout.language, labels)
    notes = [_texts(graph, kind) for kind in ("definition", "scopeNote")]
    for concept in concepts:
        description = " ".join(filter(None, (_best(own[concept], order) for own in notes)))
        said = _best(titles[concept], order), description, _all(others[concept], order), [_uri(concept)]
        draft.describe(draft.node(ids[concept]), Entry(0, (), "", *said))
    parents: dict[Any, list[Any]] = defaultdict(list)
    for parent, child in sorted(links):
        parents[child].append(parent)
    nodes = {concept: at for at, concept in enumerate(concepts)}
    outside = 0
    for concept in concepts:
        for parent in _current(parents[concept], parents.__getitem__, retired):
            if parent in nodes:
                draft.link(nodes[parent], nodes[concept])
            else:
                outside += 1
    for concept in sorted(retired):
        heirs = _current([concept], lambda old: sorted(graph[old : DCTERMS.isReplacedBy]), retired)
        heirs = [nodes[heir] for heir in heirs if heir in nodes]
        for heir in heirs:
            draft.other_names.setdefault(heir, []).extend(_all(titles[concept] + others[concept], order))
        names = (_uri(concept), uri_end(_uri(concept)), *map(str, graph[concept : SKOS.notation]))
        draft.aliases.update(dict.fromkeys(names, heirs[0]) if len(heirs) == 1 else {})
    reading = f"SKOS concepts, with {id_kind} as ids" + (f", titles in {shown(order[0])}" if order[0] else "")
    if outside:
        reading += f", without {outside:,} links to concepts that are not in the file"
    return draft.finish(reading + (f", without {len(retired):,} deprecated" if retired else ""))


def _parse(source: str, text: str | bytes) -> Any:
    kind = "xml" if isinstance(text, bytes) or _XML.match(text) else "turtle"
    data = text if isinstance(text, bytes) else re.sub(r"\A<\?xml[^>]*>", "", text).encode()
    top = "#}RDF"
    with suppress(ParseError, ValueError):  # rdflib then says what is wrong.
        top = next(iterparse(BytesIO(data), ["start"]))[1].tag if kind == "xml" else top
    if not top.endswith("#}RDF"):
        cause = f"this is XML of the kind {shown(top.rpartition('}')[2])}, and of XML only SKOS is read"
        raise InputError(f"{source}:1: {cause}; save it as a table of id, parent and title")
    try:
        import rdflib
    except ImportError:
        raise InputError(f"{source}:1: SKOS needs an extra; run: pip install 'streamhier[skos]'") from None
    normalising, rdflib.NORMALIZE_LITERALS = rdflib.NORMALIZE_LITERALS, False  # It would make "01"^^xsd:integer 1.
    complaints = logging.getLogger("rdflib.term")  # of URIs that it could not write out again, which we never do
    was_disabled, complaints.disabled = complaints.disabled, True
    try:
        return rdflib.Graph().parse(BytesIO(data), format=kind, publicID=_BASE)
    except Exception as error:  # rdflib's parsers raise many kinds, assertions among them.
        line = error.getLineNumber() if hasattr(error, "getLineNumber") else getattr(error, "lines", 0) + 1
        cause = getattr(error, "_why", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"{source}:{line}: not valid Turtle or RDF/XML ({cause}); export the file again") from None
    finally:
        rdflib.NORMALIZE_LITERALS, complaints.disabled = normalising, was_disabled


def _current(concepts: list[Any], onward: Callable[[Any], list[Any]], retired: set[Any]) -> list[Any]:
    """These concepts, with each deprecated one replaced by those that it leads to."""
    reached = list(concepts)
    for concept in reached:
        if concept in retired:
            reached += [other for other in onward(concept) if other not in reached]
    return [concept for concept in reached if concept not in retired]


def _uri(concept: Any) -> str:
    return str(concept).removeprefix(_BASE)


def _ids(graph: Any, concepts: list[Any], layout: TaxonomyLayout) -> tuple[dict[Any, str], str]:
    """The shortest names that tell every concept apart, as the documents' labels are likely to be."""
    from rdflib.namespace import SKOS

    choices = {
        "notations": [str(min(graph.objects(concept, SKOS.notation), key=str, default="")) for concept in concepts],
        "the ends of their URIs": [uri_end(str(concept)) for concept in concepts],
    }
    if (layout.taxonomy_id or "").lower() != "uri":
        for kind, names in choices.items():
            if len(set(map(str.strip, names)) - {""}) == len(concepts):
                return dict(zip(concepts, map(str.strip, names), strict=True)), kind
    return {concept: _uri(concept) for concept in concepts}, "their URIs"


def _texts(graph: Any, *kinds: str) -> Texts:
    """Given as literals, or by a node that holds one, as the labels of SKOS-XL do."""
    from rdflib import RDF, RDFS, SKOS, Literal, URIRef

    texts: Texts = defaultdict(list)
    for kind in kinds:
        link = RDFS.label if kind == "label" else SKOS[kind] | URIRef(_XL + kind)
        for concept, text in graph[: link | link / (RDF.value | URIRef(_XL + "literalForm")) :]:
            if isinstance(text, Literal):
                texts[concept].append(((text.language or "").lower(), str(text).strip()))
    return texts


def _languages(draft: Draft, titles: Texts, wanted: str | None, labels: Set[str]) -> list[str]:
    """Best first: the one wanted, that of the documents' labels, English if there is enough of it, the commonest."""
    counts = Counter(tag for own in titles.values() for tag, _ in own)
    used = Counter(tag for own in titles.values() for tag, title in own if title in labels)
    chosen = [tag for tag in counts if wanted and wanted.lower() in (tag, tag.partition("-")[0])]
    if wanted and not chosen and any(counts):
        raise draft.fault(
            f"no title is in {shown(wanted)} (found: {', '.join(sorted(counts))}); correct {option.language}"
        )
    most = max(counts.values(), default=0)

    def rank(tag: str) -> tuple[Any, ...]:
        named = used[tag] if 2 * used[tag] > len(labels) else 0
        return tag not in chosen, -named, tag[:2] != "en" or counts[tag] < most / 2, -counts[tag], tag

    return sorted(counts, key=rank) or [""]


def _best(texts: list[tuple[str, str]], order: list[str]) -> str:
    return min(((order.index(tag) if tag in order else len(order), text) for tag, text in texts), default=(0, ""))[1]


def _all(texts: list[tuple[str, str]], order: list[str]) -> list[str]:
    """Those in the best language, or in none."""
    return sorted({text for tag, text in texts if tag.partition("-")[0] in ("", order[0].partition("-")[0])})
