"""The user's rules, each a phrase and the class that it means: reading them, and moving them to a new edition."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.training import UpdateOptions
from streamhier.corpus.features.phrases import Phrases
from streamhier.corpus.features.recipe import Recipe
from streamhier.model.labelling.overrides import Rule
from streamhier.reading.columns import LABEL_KEYS, plain_name
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import BadRow, shown
from streamhier.taxonomy.editions import GONE, Edition
from streamhier.taxonomy.files.mapping import table_rows
from streamhier.taxonomy.files.rows import cell
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy

_MOST_RULES, _MOST_BYTES = 50_000, 4 << 20
_PHRASE_NAMES = {"phrase", "keyword", "term", "text"}
_CLASS_NAMES = {"class", "category", "code", *LABEL_KEYS}


def read_rules(source: Any, taxonomy: Taxonomy, recipe: Recipe, reading: ReadOptions) -> tuple[Rule, ...]:
    if recipe.vectors:
        raise OptionError(f"{option.rules} are matched in texts, and this model takes vectors; leave them out")
    syntax, lookup = LabelSyntax.of(reading), Lookup(taxonomy, codes=bool(reading.code_levels))
    rows, rules = list(islice(_rows(source), _MOST_RULES + 1)), dict[int, tuple[str, Rule]]()
    if len(rows) > _MOST_RULES:
        raise InputError(f"{rows[-1][0]}: this is over the limit of {_MOST_RULES:,} rules; give the rest as documents")
    phrases = Phrases([phrase for _, phrase, _ in rows])
    for (where, phrase, name), hashed, words in zip(rows, phrases.hashes.tolist(), phrases.lengths, strict=True):
        try:
            labels = syntax.from_cell("path" if isinstance(name, list | tuple) else "class", name)
        except BadRow as fault:
            raise InputError(f"{where}: {fault}") from None
        if not words or len(labels) != 1:
            raise InputError(f"{where}: a rule is a phrase of one word or more, and one class; give both")
        if not (place := lookup.find(labels[0])).found:
            remedy = "correct it; or, if this row is the header, name the columns phrase and class"
            raise InputError(f"{where}: {lookup.complaint(labels[0], 'the taxonomy', remedy)}")
        first, rule = rules.setdefault(hashed, (where, Rule(phrase, place.node)))
        if rule.node != place.node:
            raise InputError(f"{where}: {shown(phrase)} has another class at {first}; keep one of the two")
    return tuple(rule for _, rule in rules.values())


def moved_rules(rules: tuple[Rule, ...], edition: Edition, options: UpdateOptions) -> tuple[Rule, ...]:
    """A rule goes where the documents of its class would."""
    moved = []
    for phrase, old, *_ in rules:
        node = int(edition.classes[old])
        node = edition.surviving_ancestor(old) if node == GONE and options.vanished == "parent" else node
        if old in edition.splits or (node == GONE and options.vanished != "drop"):
            raise InputError(
                f'the rule {shown(phrase)} is for "{edition.old.describe(old)}", which the new taxonomy '
                f"{'splits' if old in edition.splits else 'lacks'}; give the rules for this edition with "
                f"{option.rules('FILE')}"
            )
        if node != GONE:
            moved.append(Rule(phrase, node))
    return tuple(moved)


def _rows(source: Any) -> Iterator[tuple[str, str, Any]]:
    """Where each rule is written, its phrase and its class. Without a header, those are the first two columns."""
    if not isinstance(source, str | os.PathLike):
        pairs = source.items() if isinstance(source, Mapping) else source
        yield from ((f"rule {number}", str(phrase), name) for number, (phrase, name) in enumerate(pairs, 1))
        return
    rows = table_rows(source, _MOST_BYTES)[0]
    header = list(map(plain_name, rows[0][1])) if rows else []
    named = [[at for at, name in enumerate(header) if name in names] for names in (_PHRASE_NAMES, _CLASS_NAMES)]
    phrase, class_ = 0, 1
    if all(named):
        phrase, class_, rows = named[0][0], named[1][0], rows[1:]
    for line, cells in rows:
        yield f"{os.fsdecode(source)}:{line}", cell(cells, phrase), cell(cells, class_)
