"""Taxonomies as nested JSON, or as the same shapes from Python."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_DEPTH
from streamhier.core.options.naming import option
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import SEQUENCES, BadRow, as_name, as_text, shown
from streamhier.taxonomy.codes import code_paths
from streamhier.taxonomy.files.contest import winner
from streamhier.taxonomy.files.draft import NO_PARENT, Draft, Entry
from streamhier.taxonomy.files.headings import is_usual_header, usual
from streamhier.taxonomy.files.links import read_links
from streamhier.taxonomy.files.paths import read_entries
from streamhier.taxonomy.files.structures import table_layouts
from streamhier.taxonomy.files.tables import Header, Table
from streamhier.taxonomy.outline import Outline

_ID_KEYS = ("id", "code", "Code")
_TITLE_KEYS = ("title", "name", "label", "Title")
_CHILDREN_KEYS = ("children", "subcategories", "narrower", "nodes", "categories")


def read_json(source: str, text: str, layout: TaxonomyLayout, syntax: LabelSyntax) -> Outline:
    """One JSON value, or one a line. Numbers stay as they were typed."""
    decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys, parse_int=str, parse_float=str)
    place = Draft(source, has_ids=False)
    try:
        with place.locating():
            try:
                return read_objects(source, decoder.decode(text), layout, syntax, kind="JSON")
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":
                    raise
            values = []
            for place.line, line in enumerate(text.split("\n"), 1):
                if line.strip():
                    values.append(decoder.decode(line))
        return read_objects(source, values, layout, syntax, kind="JSON")
    except json.JSONDecodeError as error:
        place.line = place.line or error.lineno
        raise place.fault(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}; mend it") from None
    except RecursionError:
        raise place.fault(f"the JSON nests deeper than the limit of {MAX_DEPTH} levels; flatten it") from None


def read_yaml(source: str, text: str, layout: TaxonomyLayout, syntax: LabelSyntax) -> Outline:
    """The shapes of JSON. Numbers, and words such as "no", stay as they were typed."""
    import yaml

    def plain(node: Any) -> Any:
        if id(node) in seen:  # Aliases can make a small file stand for an enormous tree.
            raise BadRow("an alias repeats a part of the file; write it out")
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            return _distinct_keys([(_name(plain(key)), plain(value)) for key, value in node.value])
        if isinstance(node, yaml.SequenceNode):
            return list(map(plain, node.value))
        return None if node is None or node.tag.endswith(":null") else node.value

    place, seen = Draft(source, has_ids=False), set[int]()
    try:
        with place.locating():
            return read_objects(source, plain(yaml.compose(text, yaml.SafeLoader)), layout, syntax, kind="YAML")
    except yaml.YAMLError as error:
        place.line = (
            error.problem_mark.line + 1 if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark else 0
        )
        raise place.fault(f"not valid YAML: {getattr(error, 'problem', error)}; mend it") from None
    except RecursionError:
        raise place.fault(f"the YAML nests deeper than the limit of {MAX_DEPTH} levels; flatten it") from None


def _distinct_keys(members: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in members:
        if mapping.setdefault(key, value) != value:
            raise BadRow(f"the key {shown(key)} is ambiguous: one object has it twice; merge or rename them")
    return mapping


def read_objects(
    source: str, value: Any, layout: TaxonomyLayout, syntax: LabelSyntax, *, kind: str = "Python"
) -> Outline:
    place = Draft(source, has_ids=False)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes) or hasattr(value, "columns"):
        raise place.fault(f"{type(value).__name__} is not a taxonomy; give a file, a nested dict or a list of paths")
    with place.locating():
        value = _unwrapped(value) if isinstance(value, Mapping) else list(value)
        if records := _linked_records(value):
            return _read_records(source, records, layout, syntax)
        if isinstance(value, Mapping) and _is_adjacency(value):
            rows = [(0, [_name(name) for name in (parent, *(own or ()))]) for parent, own in value.items()]
            return read_links(source, rows, "children")
        if isinstance(value, list) and value:
            if all(map(_is_flat_record, value)) and _are_rows(value, layout):
                return _read_records(source, value, layout, syntax)
            if not any(isinstance(item, Mapping) for item in value):
                return _read_paths(source, value, syntax)
    return _read_nested(source, value, f"nested {kind}" + (" objects" if kind == "Python" else ""))


def _name(value: Any) -> str:
    return as_name(value, "label")


def _first(node: Mapping[Any, Any], keys: tuple[str, ...]) -> Any:
    return next((node[key] for key in keys if node.get(key) is not None), None)


def _is_node(value: Any) -> bool:
    """Whether this is {"id": ..., "children": [...]} rather than a mapping of names to their children."""
    return isinstance(value, Mapping) and isinstance(_first(value, (*_ID_KEYS, *_TITLE_KEYS)), str | int | float)


def _unwrapped(value: Mapping[Any, Any]) -> Any:
    """The list in {"version": "3", "categories": [{"id": ...}]}."""
    lists = [own for own in value.values() if isinstance(own, list | Mapping)]
    if len(lists) == 1 and isinstance(lists[0], list) and lists[0] and all(map(_is_node, lists[0])):
        return value if _is_node(value) and _first(value, _CHILDREN_KEYS) else lists[0]
    return value


def _is_adjacency(value: Mapping[Any, Any]) -> bool:
    """Whether each key lists its children, some of which are keys in turn."""
    lists = {parent: own or [] for parent, own in value.items() if own is None or isinstance(own, list | tuple)}
    if len(lists) < len(value) or not all(isinstance(child, str | int) for own in lists.values() for child in own):
        return False
    return any(child != parent and child in lists for parent, own in lists.items() for child in own)


def _is_flat_record(item: Any) -> bool:
    if not isinstance(item, Mapping) or any(key in item for key in _CHILDREN_KEYS):
        return False
    return _is_node(item) or "path" in item or "parent" in item or any(isinstance(own, str) for own in item.values())


def _linked_records(value: Any, depth: int = 3) -> list[Mapping[Any, Any]]:
    """Those that name their parents: keyed by their ids; or in lists, perhaps a little way down, that have them all."""
    parts = list(value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ())
    records = [own for own in parts if isinstance(own, Mapping)]
    if isinstance(value, list) and (
        named := usual(keys := list({str(key) for own in records for key in own}), "parent")
    ):
        return records if len({str(own.get(keys[named[0][0]])) for own in records}) > 1 else []
    described = sum(bool(_first(own, (*_TITLE_KEYS, "parents", "parent"))) for own in records)
    is_keyed = isinstance(value, Mapping) and depth == 3 and len(records) == len(value) < 2 * described
    if is_keyed and not any(isinstance(own.get("children"), Mapping) for own in records):
        return _records_by_id(value)
    if not depth:
        return []
    return [one for part in parts for one in _linked_records(part, depth - 1)]


def _records_by_id(value: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    parents = {name: own.get("parents") or own.get("parent") or [] for name, own in value.items()}
    parents = {name: list(own) if isinstance(own, SEQUENCES) else [own] for name, own in parents.items()}
    for name, own in value.items():
        for child in own.get("children") or ():
            parents.setdefault(_name(child), []).append(name)
    kept = (*_TITLE_KEYS, "description", "definition", "synonyms")
    records: list[Mapping[Any, Any]] = []
    for name, own in parents.items():
        said = {key: value[name][key] for key in kept if key in value.get(name, ())}
        records.append({"id": name, "parents": own, **said} if any(parents.values()) else {"id": name, **said})
    return records


def _are_rows(records: list[Mapping[Any, Any]], layout: TaxonomyLayout) -> bool:
    names = list({str(key): None for record in records for key in record})
    is_table = layout.named or is_usual_header(names) or len(names) > 2
    return bool(is_table and (usual(names, "parent") or usual(names, "path") or not any(map(_nested_key, records))))


def _read_records(
    source: str, records: list[Mapping[Any, Any]], layout: TaxonomyLayout, syntax: LabelSyntax
) -> Outline:
    """Records are rows of a table; a list of parents is a row for each."""
    keys = list({key: None for record in records for key in record})
    header, rows = Header(1, list(map(str, keys)), 0), []
    if not header.has(layout.named):
        raise BadRow(f"no record has {', '.join(map(shown, layout.named))}; correct the {option.taxonomy} flags")
    parent, path = (
        header.position(layout.columns[role])
        if role in layout.columns
        else next(iter(usual(header.names, role)), [None])[0]
        for role in ("parent", "path")
    )
    for record in records:
        cells = [_ids_of_nodes(_in_language(record.get(key), layout.language)) for key in keys]
        if path is not None and isinstance(record.get(keys[path]), SEQUENCES) and _are_names(record[keys[path]]):
            cells[path], syntax = "\x1f".join(map(_name, cells[path])), syntax._replace(separator="\x1f")
        parents = None if parent is None else cells[parent]
        for one in (list(parents) or [None]) if isinstance(parents, SEQUENCES) else [parents]:
            rows.append((0, [_text(one if at == parent else cell) for at, cell in enumerate(cells)]))
    return winner(source, table_layouts(Table(source, header, rows, layout), frozenset(), syntax), frozenset())


def _are_names(items: Any) -> bool:
    return not any(map(_is_node, items))


def _ids_of_nodes(value: Any) -> Any:
    """Of [{"id": "1", "name": "Teas"}, ...]."""
    if isinstance(value, SEQUENCES) and not _are_names(value):
        return [_first(node, (*_ID_KEYS, *_TITLE_KEYS)) for node in filter(_is_node, value)]
    return value


def _in_language(value: Any, language: str | None) -> Any:
    """Of {"en": "Teas", "fr": "Thés"}."""
    if not isinstance(value, Mapping):
        return value
    return next((value[tag] for tag in sorted(value, key=lambda tag: not str(tag).startswith(language or "en"))), None)


def _text(cell: Any) -> str:
    parts = cell if isinstance(cell, SEQUENCES) else [cell]
    return "\n".join(_name(part) for part in parts if not isinstance(part, (Mapping, *SEQUENCES)))


def _read_paths(source: str, given: list[Any], syntax: LabelSyntax) -> Outline:
    coded = syntax.has_codes and not any(isinstance(path, SEQUENCES) for path in given)
    written = (
        syntax.path(list(map(_name, one))) if isinstance(one, SEQUENCES) else syntax.split(_name(one)) for one in given
    )
    paths = code_paths(list(map(_name, given)), syntax) if coded else written
    return read_entries(Draft(source, has_ids=coded), (Entry(0, path) for path in paths), "a list of paths")


def _nested_key(node: Mapping[Any, Any]) -> Any:
    """The key of a node's children: one of the usual ones, or else whichever holds nodes."""
    usual = next((key for key in _CHILDREN_KEYS if key in node), None)
    return usual or next((key for key, own in node.items() if isinstance(own, list) and any(map(_is_node, own))), None)


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    """The children that `value` lists, each as a node object or a name, with what lies below it."""
    for item in value if isinstance(value, list | tuple | set) else [value]:
        if _is_node(item):
            yield item, item.get(_nested_key(item))
        elif isinstance(item, Mapping):
            for name, below in item.items():
                if below and isinstance(below, str):
                    raise BadRow(f"{shown(name)} has text in place of children; give a list, an object or null")
                yield name, below or None
        elif item is not None:
            yield item, None


def _read_nested(source: str, value: Any, reading: str) -> Outline:
    place = Draft(source, has_ids=False)
    with place.locating():
        tops = list(_members(value))
        rooted = _is_node(value) and bool(tops[0][1])
        members = list(_members(tops[0][1])) if rooted else tops
        has_ids = any(isinstance(node, Mapping) and _first(node, _ID_KEYS) is not None for node, _ in members)
        draft = Draft(source, has_ids=has_ids)
        open_levels = [(NO_PARENT, iter(members))]
        while open_levels:
            parent, rest = open_levels[-1]
            if (member := next(rest, None)) is None:
                open_levels.pop()
            elif len(open_levels) > MAX_DEPTH:
                raise InputError(f"{source}: the taxonomy nests deeper than the limit of {MAX_DEPTH}; is it circular?")
            else:
                open_levels.append((_add(draft, parent, member[0]), _members(member[1])))
        return draft.finish(reading, root=_name(_first(value, (*_ID_KEYS, *_TITLE_KEYS))) if rooted else "")


def _add(draft: Draft, parent: int, node: Any) -> int:
    if not isinstance(node, Mapping):
        return draft.child(parent, _name(node))
    node_id, title = _name(_first(node, _ID_KEYS)), _name(_first(node, _TITLE_KEYS))
    if bool(node_id) != draft.has_ids:
        raise BadRow(f"some nodes have ids and some do not, such as {shown(title or node_id)}; give all or none")
    position = draft.child(parent, node_id or title)
    draft.describe(
        position, Entry(0, (), "", (title if node_id else ""), as_text(_first(node, ("description", "definition"))))
    )
    return position
