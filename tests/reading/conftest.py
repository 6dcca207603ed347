from dataclasses import dataclass, field

import numpy as np
import pytest

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.source import Source


@dataclass
class Read:
    """Everything that a source gave, a list item a row."""

    contents: list = field(default_factory=list)  # a text, or {index: value}
    ids: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    kept: dict = field(default_factory=dict)
    rejects: dict = field(default_factory=dict)  # by line
    places: dict = field(default_factory=dict, compare=False)  # of the rejects, by line
    reading: str = field(default="", compare=False)

    @property
    def paths(self):
        return [[" > ".join(label.parts) for label in labels] for labels in self.labels]

    def add(self, batch):
        check_batch(batch)
        if isinstance(batch.content, Strings):
            self.contents += batch.content.tolist()
        else:
            offsets, indices, values = (array.tolist() for array in batch.content)
            spans = (slice(offsets[row], offsets[row + 1]) for row in range(len(batch)))
            self.contents += [dict(zip(indices[span], values[span], strict=True)) for span in spans]
        self.ids += batch.ids.tolist()
        self.lines += batch.lines.tolist()
        for row in range(len(batch)):
            codes = batch.label_codes[batch.label_offsets[row] : batch.label_offsets[row + 1]]
            self.labels.append([batch.labels[code] for code in codes])
        for name, values in batch.kept.items():
            self.kept.setdefault(name, []).extend(values)
        self.rejects.update({int(batch.lines[reject.row]): reject for reject in batch.rejects})
        self.places.update({int(batch.lines[reject.row]): batch.where(reject.row) for reject in batch.rejects})
        return self


def check_batch(batch):
    """What kernels rely on, without checking, in every batch of every test."""
    typed = [(batch.lines, np.int64), (batch.label_offsets, np.int64), (batch.label_codes, np.int32)]
    ragged = [(batch.label_offsets, batch.label_codes)]
    for strings in (batch.ids, batch.content) if isinstance(batch.content, Strings) else (batch.ids,):
        typed += [(strings.data, np.uint8), (strings.offsets, np.int64)]
        ragged.append((strings.offsets, strings.data))
        strings.data.tobytes().decode()
    if not isinstance(batch.content, Strings):
        typed += zip(batch.content, (np.int64, np.int64, np.float32), strict=True)
        ragged += [(batch.content.offsets, batch.content.indices), (batch.content.offsets, batch.content.values)]
        assert np.isfinite(batch.content.values).all() and (batch.content.indices >= 0).all()
    for array, dtype in typed:
        assert array.dtype == dtype and array.flags.c_contiguous and array.flags.writeable
    for offsets, items in ragged:
        assert len(offsets) == len(batch) + 1 and offsets[0] == 0 and offsets[-1] == len(items)
        assert (np.diff(offsets) >= 0).all()
    assert len(set(batch.labels)) == len(batch.labels)
    assert set(batch.label_codes.tolist()) == set(range(len(batch.labels)))
    for row, *_ in batch.rejects:
        assert batch.label_offsets[row] == batch.label_offsets[row + 1]
        assert batch.content.offsets[row] == batch.content.offsets[row + 1]


@pytest.fixture(scope="session")
def gather():
    def gather(batches):
        result = Read()
        for batch in batches:
            result.add(batch)
        return result

    return gather


@pytest.fixture(scope="session")
def read(gather):
    def read(data, *, labelled=True, block_bytes=2 << 20, **options):
        source = Source(data, ReadOptions(**options), labelled=labelled, block_bytes=block_bytes)
        result = gather(block.parse() for block in source.blocks())
        result.reading = "\n".join(map(str, source.readings))
        return result

    return read


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(name, content):
        path = tmp_path_factory.mktemp("input") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
