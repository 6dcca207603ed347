from contextlib import nullcontext

import streamhier
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import Recipe


def test_titles_are_read_in_blocks_of_bytes_and_counted_once(tmp_path, monkeypatch):
    steps, stage = [], Workers.stage

    def watched(self, name, *rest, **more):
        return nullcontext(steps.append) if name == "Reading titles" else stage(self, name, *rest, **more)

    monkeypatch.setattr(Workers, "stage", watched)
    monkeypatch.setattr(Recipe, "block_bytes", 10_000)
    file = tmp_path / "taxonomy.csv"
    file.write_text(
        "id,parent,title,description\n" + "".join(f"c{at},,Kind {at},{'long ' * 600}\n" for at in range(20))
    )
    streamhier.train([("oak", "c1"), ("ash", "c2")], tmp_path / "model", taxonomy=file)
    assert sum(steps) == 20 and max(steps) <= 4
