"""Signs that the documents or the taxonomy were misread. Each is a sentence that names the flag to give.

`documents` is the number of documents at each node itself, counted over all the input, since the start of a sorted
file is no fair sample.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.corpus.records import documents_by_class
from streamhier.reading.batch import Batch
from streamhier.reading.values import shown
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import ROOT, Taxonomy

_LEAST_LONE_CLASSES = 6
_LEAST_CASES = 3  # Fewer documents, labels or nodes than this show nothing.
_MOST_NAMES = 20_000
_MOST_LABELS = 2000
_LEVEL_MARKS = (";", "|", "::", "/", "\\", "›", "»", "→", ",")
_SURE_LIST_MARKS = (",", ";", "|")
_LIST_MARKS = (*_SURE_LIST_MARKS, "+", " ")
_NUMBERS = re.compile(r"[\s\[({]*(?:[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?[\s,;]+){7}")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(\.0*)?")
_HEADING = re.compile(
    r"(?i)(?=[a-z])((main|sub|top|parent|child)[ _-]?)?(category|class|group|topic|level|tier|department|type)?[ _]?\d?"
)


class Advice(str):
    """A sign under which every label is still learned and answered as it was written. Any other stops training."""


def sample_labels(sample: Sequence[Batch]) -> set[str]:
    """The last names of the first labels, for a taxonomy to be checked against."""
    return {name for batch in sample for label in batch.labels[:_MOST_LABELS] for name in label.parts[-1:]}


def text_signs(sample: Sequence[Batch]) -> Iterator[str]:
    for batch in sample[:1]:
        content = batch.content
        texts = [content.get(row)[:400] for row in range(min(len(batch), 50))] if isinstance(content, Strings) else []
        if sum("." in text and bool(_NUMBERS.match(text)) for text in texts) > len(texts) / 2:
            yield (
                f"{batch.source}: the texts are lists of numbers; give embeddings with {option.vector}, and text with "
                f"{option.text}"
            )


def outline_signs(outline: Outline, labels: Set[str]) -> Iterator[str]:
    yield from outline.warnings
    yield from _header_as_node(outline, labels)


def label_signs(taxonomy: Taxonomy, census: np.ndarray, reading: ReadOptions, since: int = 1) -> Iterator[str]:
    """Nodes from `since` on are those that this input brought."""
    documents = documents_by_class(census).astype(np.int64)
    widths = np.bincount(taxonomy.edges()[:, 1], minlength=len(taxonomy))
    if not taxonomy.given:
        if since == 1:
            yield from _lone_classes(documents)
        classes = since + np.flatnonzero(documents[since:])
        yield from _joined_labels(taxonomy, classes, widths, since)
        yield from _equal_numbers(taxonomy, classes)
    elif documents.sum() >= _LEAST_CASES and not documents[widths == 0].any():
        # Where each class has a single child, that is most likely its title, and would be given as an answer.
        yield (str if since == 1 and (widths[documents > 0] == 1).all() else Advice)(
            f'every document is on an inner node, such as "{taxonomy.describe(int(documents.argmax()))}"; if the '
            f"leaves are really titles or parents, give {option.taxonomy_format}, or {option.taxonomy_id} and "
            f"{option.taxonomy_title}"
        )
    tops = taxonomy.nodes[taxonomy.parents[taxonomy.nodes] == ROOT]
    if since > 1 or reading.padded_codes or reading.code_separator:
        return
    if reading.code_levels:
        yield from _padded_codes(taxonomy, tops, widths)
    elif len(tops) >= _LEAST_CASES and (widths[tops] == 1).all() and taxonomy.depths.max() == 2:
        flags = (
            f"{option.taxonomy_id} and {option.taxonomy_title}"
            if taxonomy.given
            else f"one {option.label}, or another {option.separator}"
        )
        example = taxonomy.describe(int(taxonomy.depths.argmax()))
        yield Advice(f'every top node has one child, as in "{example}"; if both name one class, give {flags}')


def _lone_classes(documents: np.ndarray) -> Iterator[str]:
    lone, total = int(np.count_nonzero(documents == 1)), int(documents.sum())
    if lone >= _LEAST_LONE_CLASSES and lone >= 0.9 * total:
        yield Advice(
            f"{lone:,} of {total:,} documents have a class of their own; check that {option.label} names the right "
            "column, and that no text runs on from the label"
        )


def _joined_labels(taxonomy: Taxonomy, classes: np.ndarray, widths: np.ndarray, since: int) -> Iterator[str]:
    """Labels that are lists of other labels, or else paths with a separator that was not named."""
    classes = classes[:: 1 + len(classes) // _MOST_NAMES]
    flat = [taxonomy.names.get(node) for node in classes[(taxonomy.parents[classes] == ROOT) & (widths[classes] == 0)]]
    flat = [name for name in flat if "://" not in name]
    nodes = taxonomy.nodes[:: 1 + len(taxonomy) // (10 * _MOST_NAMES)].tolist()
    known = set(map(taxonomy.names.get, nodes))
    names = [taxonomy.names.get(node) for node in nodes if node >= since]
    for mark in _LIST_MARKS:
        among = flat if mark == " " else names
        lists = [name for name in among if mark in name and known.issuperset(map(str.strip, name.split(mark)))]
        if len(lists) >= max(2, len(among) * (0.3 if mark == " " else 0.05)):
            # "Art History" is a class beside Art and History. It is a list only if "History Art" is there too.
            is_reordered = len({frozenset(name.split(mark)) for name in lists}) < len(lists)
            yield (str if mark in _SURE_LIST_MARKS or is_reordered else Advice)(
                f"{len(lists):,} labels are made of other labels, such as {shown(lists[0])}; "
                f"if each is a list, give {option.label_separator(mark)}"
            )
            return
    for mark in _LEVEL_MARKS:
        marked = [name for name in flat if mark in name]
        starts = {name.strip(mark).partition(mark)[0] for name in marked}
        if len(marked) >= max(_LEAST_CASES, len(classes) / 2) and len(starts) <= 0.75 * len(marked):
            may_be_list = mark in _LIST_MARKS and not all(", " in name for name in marked)  # Titles have such commas.
            yield (str if may_be_list else Advice)(
                f"{len(marked):,} labels hold '{mark}', such as {shown(marked[0])}, and each is one flat class; give "
                f"{option.separator(mark)} if it stands between levels, or {option.label_separator(mark)} if between "
                "labels; if the text runs on from the label, mend the file"
            )
            return


def _equal_numbers(taxonomy: Taxonomy, classes: np.ndarray) -> Iterator[str]:
    spellings = defaultdict(list)
    for node in classes[:_MOST_NAMES].tolist():
        if match := _WHOLE_NUMBER.fullmatch(name := taxonomy.names.get(node)):
            spellings[taxonomy.parents.item(node), match[1]].append(name)
    for names in [names for names in spellings.values() if len(names) > 1][:1]:
        yield f"the labels {' and '.join(map(shown, names))} are one number, but separate classes; write them alike"


def _padded_codes(taxonomy: Taxonomy, tops: np.ndarray, widths: np.ndarray) -> Iterator[str]:
    """Top nodes that have no title, and lie above a code that is their own followed by zeros."""
    branching = {taxonomy.names.get(node) for node in tops[widths[tops] > 1] if not taxonomy.titles.get(node)}
    if not branching:
        return
    lengths = set(map(len, branching))
    padded = [
        name
        for name in taxonomy.names.tolist()
        if name.endswith("00")
        and any(name[:n] in branching and not name[n:].strip("0-.") and name[n + 1 :] for n in lengths)
    ]
    if padded and len(padded) >= len(branching) / 2:
        yield (
            f"codes such as {shown(padded[-1])} are leaves; if they are padded parents, give "
            f"{option.padded_codes(True)}"
        )


def _header_as_node(outline: Outline, labels: Set[str]) -> Iterator[str]:
    """The first line made a branch of its own, with no documents, which looks like headings or unlike the rest."""
    if not outline.first_line or outline.parents[0] != (-1,):
        return
    widths = np.bincount([own[0] + 1 for own in outline.parents], minlength=len(outline.names) + 1)[1:]
    length = next(at for at in range(len(widths)) if widths[at] != 1 or outline.parents[at + 1 : at + 2] != [(at,)]) + 1
    names = outline.names[:length]
    others = widths[[at for at, own in enumerate(outline.parents) if own == (-1,)][1:]]
    if widths[length - 1] or not len(others) or not labels.isdisjoint(names + outline.titles[:length]):
        return
    headings = all(map(_HEADING.fullmatch, names))
    if headings or (len(others) > 1 and np.mean(others > 1) > 0.9 and not outline.has_ids):
        yield (str if headings else Advice)(
            f"{outline.source}:{outline.first_line}: {shown(' > '.join(names))} is read as a class; "
            f"if it is a header, give {option.taxonomy_header(outline.first_line)}"
        )
