"""A taxonomy that cannot fit in the budget is refused before it is parsed."""

import gzip
import tracemalloc

import pytest

from streamhier.core.errors import OptionError
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import MB, Resources
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.runtime.workers import Workers
from streamhier.training.screening.reading_checks import read_outline
from streamhier.training.screening.screening import Screening


@pytest.mark.parametrize(("start", "entry"), [("", "top > n{}\n"), ("[", '"n{}",')])
def test_a_million_nodes_are_refused_in_little_memory(tmp_path, start, entry):
    path, workers = tmp_path / "taxonomy.gz", Workers(Resources(memory="384MB"))
    path.write_bytes(gzip.compress((start + "".join(map(entry.format, range(10**6)))).encode(), 1))
    tracemalloc.start()
    try:
        with pytest.raises(OptionError, match=r"1,000,000 .* the least that works"):
            read_outline(TaxonomyOptions(taxonomy=path), Screening(ReadOptions()), set(), workers)
        assert tracemalloc.get_traced_memory()[1] < 32 * MB
    finally:
        tracemalloc.stop()


def test_long_descriptions_are_read_in_the_room_that_is_asked_for(tmp_path):
    path = tmp_path / "taxonomy.csv"
    path.write_text("id,title,description\n" + "".join(f"c{at},Class {at},{'word ' * 600}\n" for at in range(3000)))
    tracemalloc.start()
    try:
        outline = read_outline(
            TaxonomyOptions(taxonomy=path), Screening(ReadOptions()), set(), Workers(Resources(memory="384MB"))
        )
        assert len(outline.names) == 3000 and tracemalloc.get_traced_memory()[1] < 5 * path.stat().st_size
    finally:
        tracemalloc.stop()
