"""Labels that look like mistakes: second spellings of a sibling, and labels that stand in their own texts."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.reading.batch import Batch
from streamhier.reading.request import Reading
from streamhier.reading.values import shown
from streamhier.taxonomy.lookup import normal
from streamhier.taxonomy.tree import Taxonomy

_PUNCTUATION_AND_ACCENTS = re.compile("[-_.,:;/'’\u0300-\u036f]")
_LEAST_LETTERS = 6  # Shorter names are often one letter apart on purpose.
_RARER = 10  # A typo is at least this many times rarer than the spelling that was meant.
_MOST_COMMON_NAMES = 2000
_LEAST_SAMPLED, _MOST_SAMPLED = 20, 2000
_LEAKING_SHARE = 0.95


def misspellings(taxonomy: Taxonomy, documents: np.ndarray) -> Iterator[list[int]]:
    """Sets of siblings that differ in punctuation, accents, a plural, or one letter of a rare spelling.

    documents: at or below each node. Names with digits are codes, which are meant to be alike.
    """
    names = taxonomy.names.tolist()
    for siblings in taxonomy.children().values():
        alike = defaultdict(list)
        if len(siblings) > 1:
            for node in siblings:
                if not any(map(str.isdigit, names[node])):
                    alike[_simplified(names[node])].append(node)
        yield from (nodes for nodes in alike.values() if len({normal(names[node]) for node in nodes}) > 1)
        commonest = {name: max(nodes, key=documents.item) for name, nodes in alike.items()}
        yield from _typos({name: node for name, node in commonest.items() if len(name) >= _LEAST_LETTERS}, documents)


def labels_in_texts(sample: Sequence[Batch]) -> list[str]:
    """A warning if nearly every text spells out its own label, as when the label's column is read as text."""
    batch = max(sample, key=len, default=None)
    if batch is None or not isinstance(batch.content, Strings) or len(batch.labels) < 2:
        return []
    rows = np.flatnonzero(np.diff(batch.label_offsets))
    rows = rows[:: 1 + len(rows) // _MOST_SAMPLED]
    names = [_words("".join(batch.labels[code].parts[-1:])) for code in batch.label_codes[batch.label_offsets[rows]]]
    leaking = sum(name in _words(batch.content.get(row)) for row, name in zip(rows.tolist(), names, strict=True))
    if len(rows) < _LEAST_SAMPLED or leaking < _LEAKING_SHARE * len(rows):
        return []
    return [
        f"{batch.source}: {leaking:,} of {len(rows):,} sampled texts contain their own label; "
        f"if new documents will not, choose other columns with {option.text}"
    ]


def columns_that_name_labels(sample: Sequence[Batch], readings: Sequence[Reading]) -> list[str]:
    """A warning for a column of text that goes with the label. It may be the label's title; or a ledger's payee."""
    columns = readings[0].columns if readings else None
    if not (sample and columns and len(columns.text) > 1 and isinstance(sample[0].content, Strings)):
        return []
    batch, warnings = sample[0], []
    rows = np.flatnonzero(np.diff(batch.label_offsets))[:_MOST_SAMPLED]
    labels = batch.label_codes[batch.label_offsets[rows]].tolist()
    texts = [sample[0].content.get(row).split("\n") for row in rows.tolist()]  # Each column is a line.
    for line, name in enumerate(columns.text_names):
        cells = ["".join(text[line : line + 1]) for text in texts]
        pairs = Counter(zip(labels, cells, strict=True))
        if 1 < len(pairs) == len(set(labels)) == len(set(cells)) <= len(rows) / 2:
            warnings.append(
                f"{batch.source}: {shown(name)} is the same for all rows with one label. If it just describes the "
                f"label, and new documents will lack it, name the other columns with {option.text}"
            )
    return warnings


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def _simplified(name: str) -> str:
    plain = _PUNCTUATION_AND_ACCENTS.sub("", unicodedata.normalize("NFKD", normal(name).replace("&", "and")))
    return plain.removesuffix("s") if len(plain) > 3 else plain


def _typos(nodes: dict[str, int], documents: np.ndarray) -> Iterator[list[int]]:
    """Two names are a typo apart if leaving at most one letter out of each makes them equal."""
    common = [name for name, node in nodes.items() if documents[node] >= _RARER]
    common = sorted(common, key=lambda name: -documents[nodes[name]])[:_MOST_COMMON_NAMES]
    meant = {hash(shorter): nodes[name] for name in reversed(common) for shorter in _shortenings(name)}
    if meant:
        for name, node in nodes.items():
            others = (meant.get(hash(shorter), node) for shorter in _shortenings(name))
            if (other := max(others, key=documents.item)) != node and documents[other] >= _RARER * documents[node]:
                yield [other, node]


def _shortenings(name: str) -> Iterator[str]:
    yield name
    yield from (name[:at] + name[at + 1 :] for at in range(min(len(name), 100)))
