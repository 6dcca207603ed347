"""A mapping from the classes of one edition of a taxonomy to those of the next."""

import difflib
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.core.wording import counted
from streamhier.reading.batch import Label
from streamhier.reading.columns import plain_name
from streamhier.reading.formats.dialects import likely_dialects
from streamhier.reading.labels import bare_uri
from streamhier.reading.values import shown
from streamhier.taxonomy.editions import Move
from streamhier.taxonomy.files.rows import MAX_FILE_BYTES, Rows, cell, load, text_lines, text_rows, trimmed
from streamhier.taxonomy.lookup import Lookup

log = logging.getLogger("streamhier")
_HEADER_SEARCH_ROWS = 10
_MOST_COLUMNS = 50
_MOST_SLIPS = 100  # Looking for them is slow, and a table with more unknown rows was not typed for this model.


def read_mapping(
    source: Any, separators: Sequence[str], old: Lookup, new: Lookup, columns: Sequence[str] = ()
) -> list[Move]:
    """Lines of `old -> new`, or a table. Each side is a path, an id, or a name that one node has.

    Unless `columns` names the two, they are those in which the most classes of each edition are found.
    """

    def label(given: Any) -> Label:
        ways = [given] if isinstance(given, list | tuple) else map(bare_uri(str(given)).split, separators)
        labels = [Label(tuple(str(part).strip() for part in parts), bare=len(parts) == 1) for parts in ways]
        return next((own for own in labels if old.find(own).found or new.find(own).found), labels[0])

    def fit(side: Lookup, cells: Iterable[str]) -> int:
        """How many are found. An id counts for twice as much as a title."""
        places = ((side.find(own), own.parts[-1]) for own in map(label, cells))
        return sum(1 + (side.taxonomy.names.get(place.node) == name) for place, name in places if place.found)

    if not isinstance(source, str | os.PathLike):
        pairs = source.items() if isinstance(source, Mapping) else source
        return [Move("the mapping", label(before), label(after)) for before, after in pairs]
    rows, arrows = table_rows(source)
    first = [cells for _, cells in rows[:_HEADER_SEARCH_ROWS] if not arrows]
    start = next((at for at, cells in enumerate(first) if fit(old, cells) or fit(new, cells)), 0)
    names, rows = rows[start - 1][1] if start else [], rows[start:]
    width = range(min(max([2, *(len(cells) for _, cells in rows)]), _MOST_COLUMNS))
    positions = {str(at + 1): at for at in width} | {plain_name(name): at for at, name in enumerate(names)}
    if missing := [name for name in columns if plain_name(name) not in positions]:
        raise InputError(f"{source}:1: there is no column {shown(missing[0])}; correct {option.mapping_column}")
    before, after = [positions[plain_name(name)] for name in columns] or (0, 1)
    if len(width) > 2 and not columns and not arrows:
        olds, news = ([fit(side, (cell(cells, at) for _, cells in rows)) for at in width] for side in (old, new))
        before, after = max(permutations(width, 2), key=lambda pair: olds[pair[0]] + news[pair[1]])
    if start or len(width) > 2:
        log.info("Read %s from line %d, as a mapping from column %d to %d", source, rows[0][0], before + 1, after + 1)
    moves = {
        line: Move(f"{source}:{line}", label(cell(cells, before)), label(cell(cells, after))) for line, cells in rows
    }
    if not arrows:
        followed = _lines_to_follow(source, moves, old, new)
        rows = [row for row in rows if row[0] in followed]
    for line, cells in rows:
        if not (cell(cells, before) and cell(cells, after)) or (arrows and cells[2:]):
            raise InputError(f"{source}:{line}: expected an old class and a new one; write them as `old -> new`")
    return [moves[line] for line, _ in rows]


def _lines_to_follow(source: Any, moves: dict[int, Move], old: Lookup, new: Lookup) -> set[int]:
    """An official table has every class of the old edition, where a model may have only some; and
    it has footnotes. A line that may be a slip is kept, so that it is refused."""
    exact = {line: place.node for line, move in moves.items() if (place := old.exactly(move.old)).found}
    named = set(exact.values())
    places = {line: old.find(move.old) for line, move in moves.items() if line not in exact and str(move.old)}
    # A table that has both 0117 and 117 means two classes by them.
    unknown = [line for line, place in places.items() if (place.node in named if place.found else not place.ambiguous)]
    if not unknown or len(unknown) == len(moves):
        return set(moves)
    named |= {place.node for place in places.values() if place.found} | set(old.taxonomy.parents.tolist())
    unmapped = [old.taxonomy.names.get(node) for node in old.taxonomy.nodes.tolist() if node not in named]
    for line in unknown[:_MOST_SLIPS]:
        name = moves[line].old.parts[-1]
        # Codes are meant to be alike, so there a near miss says something only if the model has the whole edition.
        telling = old.taxonomy.given or not any(map(str.isdigit, name))
        telling &= not places[line].found and new.find(moves[line].new).found
        if telling and difflib.get_close_matches(name, unmapped, 1, 0.7):
            return set(moves) - set(unknown) | {line}
    message = "%s:%d: the model has no class %s, so the row is passed over (%s in all)"
    log.warning(message, source, unknown[0], shown(str(moves[unknown[0]].old)), counted(len(unknown), "such row"))
    return set(moves) - set(unknown)


def table_rows(source: Any, most_bytes: int = MAX_FILE_BYTES) -> tuple[Rows, bool]:
    """The rows, and whether they were written with arrows."""
    try:
        content = load(os.fsdecode(source), TaxonomyLayout(), most_bytes)
    except InputError as error:
        raise InputError(re.sub(f"; [^;]*{option.taxonomy_encoding}.*", "; save it as UTF-8", str(error))) from None
    if content.sheets or isinstance(content.text, bytes):
        return max(content.sheets, key=len, default=[(1, [])]), False
    lines = text_lines(content.text)
    if 2 * sum("->" in text or "=>" in text for _, text in lines) >= len(lines):
        return [(line, trimmed(re.split("[-=]>", text))) for line, text in lines], True
    dialect = likely_dialects("\n".join(text for _, text in lines[:200]))[0]
    return text_rows(content.source, content.text, lines, dialect), False
