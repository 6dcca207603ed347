"""Real encoders, which are downloaded. `make test-encoders` runs these, and `make test` does not."""

import random

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import streamhier
from streamhier.core.options.resources import MB
from streamhier.corpus.features.encoders.encoder import Encoder
from tests.cli.test_resident_size import measured
from tests.corpora import best, documents, write_jsonl
from tests.systems import linux_only

TEXTS = ["Antihistamine pills", "Koiranpentu leikkii pihalla", "A long walk by the river, in the rain. " * 90]
LIBRARY = "sentence-transformers/"
NAMES = ["all-MiniLM-L6-v2", "all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"]


def least_cosine(name, original, texts):
    ours, theirs = Encoder.named(name).encode(texts), SentenceTransformer(original).encode(texts)
    return np.min((ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1))


@pytest.mark.parametrize("name", [*(LIBRARY + name for name in NAMES), "intfloat/e5-small-v2"])
def test_it_works_by_name_and_gives_the_librarys_vectors(name, tmp_path):
    assert least_cosine(name, name, TEXTS) > 0.9999
    classes = ["Health > Medicine", "Computers > Graphics Tablets", "Animals > Dogs"]
    model = streamhier.train(None, tmp_path / "model", taxonomy=classes, encoder=name, memory="3GB")
    assert best(model, ["antihistamine pills", "a puppy"]) == [["Health", "Medicine"], ["Animals", "Dogs"]]
    assert len(model.inspect()["embedding"]["revision"]) == 40


def test_the_eight_bit_conversion_is_close_on_a_long_text_too(tmp_path):
    text = "A long walk by the river. " * 20 + "Then taxes, ledgers and audits of the firm. " * 20
    assert least_cosine("Xenova/all-MiniLM-L6-v2", LIBRARY + NAMES[0], [text, TEXTS[0]]) > 0.97


@linux_only
def test_tuning_on_texts_of_many_lengths_keeps_to_the_budget(tmp_path):
    chance = random.Random(0)
    rows = [row | {"text": row["text"][:12] + " word" * int(chance.expovariate(1 / 20))} for row in documents(1200)]
    write_jsonl(tmp_path / "rows.jsonl", rows)
    done, peak = measured(
        tmp_path, f"train rows.jsonl --model model --encoder {LIBRARY}{NAMES[0]} --fine-tune", 1800 * MB
    )
    assert done.returncode == 0, done.stderr
    assert peak <= 1800 * MB
