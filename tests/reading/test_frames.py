"""Tables and columns from Python that are computed, partitioned or typed in ways of their own."""

import dask.dataframe
import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import MAX_BLOCK_ROWS
from streamhier.reading.source import Source
from tests.systems import WINDOWS


def test_a_second_duckdb_source_does_not_end_the_first():
    connection, rows = pytest.importorskip("duckdb").connect(), 5 * MAX_BLOCK_ROWS
    query = "select range::text as text, 'a' as label from range({})".format
    blocks = Source(connection.sql(query(rows)), ReadOptions(), labelled=True).blocks()
    first, other = next(blocks), Source(connection.sql(query(3)), ReadOptions(), labelled=True)
    assert len(first.rows) + sum(len(block.rows) for block in blocks) == rows
    assert [len(block.rows) for block in other.blocks()] == [3]


@pytest.mark.parametrize("columns", [["text"], "text"])
def test_a_shuffled_dask_frame_is_computed_once(columns, read):
    calls, texts = [], [f"text {number}" for number in range(60)]

    def with_random_keys(part):
        calls.append(len(part))
        return part.assign(key=np.random.default_rng().random(len(part)))

    frame = dask.dataframe.from_pandas(pandas.DataFrame({"text": texts}), npartitions=4)
    frame = frame.map_partitions(with_random_keys, meta={"text": "string", "key": float}).shuffle("key")
    assert sorted(read(frame[columns], labelled=False).contents) == sorted(texts)
    assert calls == [15] * 4


def test_arrays_that_dask_has_turned_into_strings():
    vectors, paths = np.random.default_rng(0).normal(size=(2, 40)), np.array([["A", "it's"], ["B", "long " * 20 + "x"]])
    frame = dask.dataframe.from_pandas(pandas.DataFrame({"v": list(vectors), "path": list(paths)}), npartitions=1)
    batch = next(Source(frame, ReadOptions(vector="v"), labelled=True).blocks()).parse()
    assert batch.dense == pytest.approx(vectors, abs=1e-6)
    assert [list(label.parts) for label in batch.labels] == paths.tolist()
    column = Source(frame["v"], ReadOptions(vector_length=40, needs_text=False), labelled=False)
    assert next(column.blocks()).parse().dense == pytest.approx(vectors, abs=1e-6)


@pytest.mark.parametrize("column", [pyarrow.array(["a", None, "b"]), pyarrow.chunked_array([["a"], [None, "b"]])])
def test_an_arrow_array_of_strings_is_its_texts(column, read):
    assert read(column, labelled=False).contents == ["a", "", "b"]


def test_the_folders_of_a_partitioned_table_are_columns(tmp_path, read):
    table = pyarrow.table({"text": ["a", "b", "c"], "label": ["A > B/C", "007", None], "year": [1, 2, 1]})
    pyarrow.parquet.write_to_dataset(table, tmp_path, partition_cols=["year", "label"])
    result = read(tmp_path, keep=("year",))
    assert (result.contents, result.paths) == (["a", "", "b"], [["A > B/C"], [], ["007"]])
    assert result.kept == {"year": ["1", "1", "2"]}


@pytest.mark.skipif(WINDOWS, reason="it never ends under Wine")
def test_a_shuffled_frame_waits_on_the_cluster_if_there_is_one(read):
    texts = [f"text {number}" for number in range(40)]
    with pytest.importorskip("distributed").Client(
        processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ):
        frame = dask.dataframe.from_pandas(pandas.DataFrame({"text": texts}), npartitions=4).shuffle("text").persist()
        assert sorted(read(frame.shuffle("text", npartitions=3), labelled=False).contents) == sorted(texts)
