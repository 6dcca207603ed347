import random

import streamhier
from tests.corpora import documents


def test_the_order_of_duplicates_reaches_no_stored_byte(tmp_path):
    """So no sort is left to order them, which it would do differently on each kind of processor."""
    rows = [row | {"id": f"{copy}/{row['id']}"} for copy in range(20) for row in documents(6)]
    stored = []
    for name in ("first", "second"):
        model = streamhier.train(rows, tmp_path / name, features="words")
        stored.append([path.read_bytes() for path in model.path.glob("segments/shard-*")])
        random.Random(0).shuffle(rows)
    assert stored[0] == stored[1] != []
