"""Leaving out a column that was guessed to be text, but only describes the label, as a code's title does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

from streamhier.errors import InputError
from streamhier.kernels.strings import Strings
from streamhier.options.naming import option
from streamhier.reading.batch import Batch, Block
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.request import Request
from streamhier.reading.reviews import is_review
from streamhier.reading.values import shown

_LEAST_REPEATS = 2  # of a label; one equal pair of cells may be chance
_MOST_EXCEPTIONS = 0.1  # Descriptions that people typed or pasted differ now and then.


def without_giveaways(blocks: Iterator[Block], request: Request) -> Iterator[Block]:
    """The blocks of one file or table. Its first block is the evidence, with what earlier files have shown."""
    options, readings, entry = request.options, request.readings, len(request.readings)
    if not request.labelled or options.text or options.remembered.text:
        yield from blocks
        return
    first = list(islice(blocks, 1))
    columns = readings[entry].columns if first and len(readings) > entry else None
    names = columns.text_names if columns and not columns.vectors and not is_review(columns.names) else ()
    if not (columns and names and names != ("text",) and (len(names) > 1 or columns.unused)):
        yield from chain(first, blocks)
        return
    sample = ReadyBlock(first[0].parse(), first[0].size)
    earlier = {one.columns.names[at] for one in readings if one.columns for at in one.columns.determined}
    lines = _determined(sample.batch, len(names)) | {line for line, name in enumerate(names) if name in earlier}
    if len(lines) == len(names):
        if columns.unused and len(sample.batch.labels) > 1:
            raise InputError(
                f"{sample.batch.source}:1: {shown(names[0])} is the same for all rows with one label, so it would give "
                f"the label away; name the text with {option.text} (not used: "
                f"{', '.join(map(shown, columns.unused[:12]))})"
            )
        lines = set()  # The rows are copies of one another.
    determined = tuple(columns.text[line] for line in sorted(lines))
    readings[entry] = readings[entry]._replace(columns=columns._replace(determined=determined))
    for block in chain([sample], blocks):
        yield _WithoutLines(block, lines) if lines else block


def _determined(batch: Batch, count: int) -> set[int]:
    """Of the `count` columns, a line of the text each: those whose cell nearly always goes with the label."""
    assert isinstance(batch.content, Strings)
    codes = batch.label_codes.tolist()
    labels = [tuple(codes[start:end]) for start, end in pairwise(batch.label_offsets.tolist())]
    rows = [text.split("\n") if count > 1 else [text] for text in batch.content.tolist()]
    found = set()
    for line in range(count):
        cells = [(label, row[line]) for label, row in zip(labels, rows, strict=True) if "".join(row[line : line + 1])]
        usual = {label: times for (label, _), times in reversed(Counter(cells).most_common())}
        repeats, exceptions = len(cells) - len(usual), len(cells) - sum(usual.values())
        # A cell such as "n/a" is the usual one whatever the label. A sorted file may start with only one label.
        unlike = len(cells) - max(Counter(cell for _, cell in cells).values(), default=0)
        telling = exceptions < _MOST_EXCEPTIONS * unlike or (len(batch.labels) == 1 and not unlike)
        if repeats >= _LEAST_REPEATS and exceptions <= _MOST_EXCEPTIONS * repeats and telling:
            found.add(line)
    return found


@dataclass(frozen=True)
class _WithoutLines:
    block: Block
    lines: set[int]

    @property
    def size(self) -> int:
        return self.block.size

    def parse(self) -> Batch:
        batch = self.block.parse()
        assert isinstance(batch.content, Strings)
        rows = (enumerate(text.split("\n")) for text in batch.content.tolist())
        texts = ("\n".join([cell for line, cell in row if line not in self.lines]).rstrip("\n") for row in rows)
        return replace(batch, content=Strings.of(texts))
