"""Writing a taxonomy for its owner, as a table or as SKOS, so that `--taxonomy` reads it back."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from streamhier.core.options.naming import option
from streamhier.model.writing.earlier import check_replaceable
from streamhier.model.writing.targets import drafted
from streamhier.review.corrections import write_table
from streamhier.taxonomy.tree import ROOT, Taxonomy, is_uri

_SKOS = ".ttl"
TAXONOMY_SUFFIXES = (".csv", ".tsv", ".xlsx", _SKOS)
_OWN_URIS = "urn:x-taxonomy:"  # for concepts that have none


def check_taxonomy_target(path: Path, force: bool) -> None:
    """No file is taken for an earlier result, since it may be the user's own taxonomy."""
    check_replaceable(option.output, path, lambda _: False, force)


def write_taxonomy(taxonomy: Taxonomy, path: Path, sources: Sequence[Path]) -> None:
    with drafted(path, sources) as draft:
        if path.suffix.lower() == _SKOS:
            draft.write_text("".join(_turtle(taxonomy)), "utf-8")
        else:
            write_table(option.output(path), draft, _table(taxonomy))


def _other_names(taxonomy: Taxonomy) -> dict[int, list[str]]:
    """Without the titles, which come first."""
    names, titles = defaultdict[int, list[str]](list), [one.tolist() for one in taxonomy.translations.values()]
    for wording, node in zip(taxonomy.wordings.tolist(), taxonomy.wording_nodes.tolist(), strict=True):
        said = taxonomy.titles.get(node) or taxonomy.names.get(node), *(own[node] for own in titles)
        if not any(title.startswith(wording) and title[len(wording) :][:2] in ("", " (") for title in said):
            names[node].append(wording)
    return names


def _titles_by_language(taxonomy: Taxonomy) -> dict[str, list[str]]:
    """The language is empty if it was not named."""
    titles = {language: taxonomy.titled_in(language).titles.tolist() for language in taxonomy.translations}
    return titles or {"": taxonomy.titles.tolist()}


def _table(taxonomy: Taxonomy) -> Iterator[list[str]]:
    """With ids, a row for each node and parent. Without, a column for each level."""
    names, uris, others = taxonomy.names.tolist(), taxonomy.named_by_uris().names.tolist(), _other_names(taxonomy)
    by_language = _titles_by_language(taxonomy) if taxonomy.has_titles else {}
    columns = {f"title_{language}" if len(by_language) > 1 else "title": own for language, own in by_language.items()}
    if uris != names:
        columns["uri"] = [uri if is_uri(uri) else "" for uri in uris]
    if others:
        columns["synonyms"] = ["|".join(others.get(node, ())) for node in range(len(taxonomy))]
    if not taxonomy.has_ids:
        levels = int(taxonomy.depths.max())
        yield [*(f"level_{level}" for level in range(1, levels + 1)), *columns]
        for node in taxonomy.depth_first():
            yield [*(taxonomy.path(node) + [""] * levels)[:levels], *(own[node] for own in columns.values())]
        return
    if len(taxonomy.children()[ROOT]) == 1:  # A single top node would be read as the root.
        names[ROOT] = names[ROOT] or "root"
    further = defaultdict[int, list[int]](list)
    for node, parent in taxonomy.other_parents.tolist():
        further[node].append(parent)
    yield ["id", "parent", *columns]
    for node in taxonomy.depth_first():
        for parent in int(taxonomy.parents[node]), *further[node]:
            yield [names[node], names[parent], *(own[node] for own in columns.values())]


def _turtle(taxonomy: Taxonomy) -> Iterator[str]:
    """Names that are no ids are the concepts' titles. If some recur, the concepts are numbered."""
    names, given, others = taxonomy.names.tolist(), taxonomy.named_by_uris().names.tolist(), _other_names(taxonomy)
    nodes, titles = taxonomy.depth_first(), _titles_by_language(taxonomy)
    are_distinct = len({names[node] for node in nodes}) == len(nodes)
    ids = names if are_distinct else list(map(str, range(len(taxonomy))))
    uris = [
        quote(uri, "/:#?&=%~+,;@!$'()*") if is_uri(uri) else _OWN_URIS + quote(id_, "")
        for uri, id_ in zip(given, ids, strict=True)
    ]
    parents = defaultdict[int, list[int]](list)
    for node, parent in taxonomy.edges().tolist():
        parents[node].append(parent)
    yield "@prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n"
    for node in nodes:
        said = ["a skos:Concept", f"skos:notation {_literal(ids[node])}"]
        for language, own in titles.items():
            if title := own[node] or ("" if taxonomy.has_ids else names[node]):
                said.append(f"skos:prefLabel {_literal(title)}" + (f"@{language}" if language else ""))
        said += [f"skos:altLabel {_literal(name)}" for name in others.get(node, ())]
        said += [f"skos:broader <{uris[parent]}>" for parent in parents[node] if parent != ROOT]
        yield f"\n<{uris[node]}> " + " ;\n    ".join(said) + " .\n"


def _literal(text: str) -> str:
    """Turtle's escapes are JSON's."""
    return json.dumps(text, ensure_ascii=False)
