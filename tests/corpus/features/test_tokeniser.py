import re
import string
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamhier
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.training import FeatureOptions
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURES
from streamhier.corpus.features.tokeniser import hash_vectors, tokenise
from streamhier.corpus.features.weighting import TFIDF, Weighting
from streamhier.reading.batch import Vectors
from streamhier.reading.source import Source
from tests.corpora import best


def recipe_of(features, **more):
    return Recipe(features, features, **more)


RICH = recipe_of("words,pairs,chars:4")


def terms(text, recipe=RICH):
    return tokenise(Strings.of([text]), *recipe.families).terms.tolist()


def pieces(text, features="words"):
    return [text.encode()[start:stop].decode() for start, stop in recipe_of(features).locate(text)[1]]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("abAB1 ,-\n", max_size=40))
def test_counts_are_those_of_a_plain_tokeniser(text):
    words, padded = re.findall("[ab1]+", text.lower()), f" {' '.join(text.lower().split())} "
    grams = [padded[at : at + 4] for at in range(max(1, len(padded) - 3))] if text.strip() else []
    families = [words, list(zip(words, words[1:], strict=False)), grams]  # noqa: RUF007
    expected = [(family, count) for family, found in enumerate(families) for count in Counter(found).values()]
    assert sorted((term >> 8 & 3, term & 255) for term in terms(text)) == sorted(expected)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=30), max_size=5))
def test_a_text_has_the_same_terms_alone_in_a_batch_and_when_located(texts):
    batch = tokenise(Strings.of(texts), *RICH.families)
    for row, text in enumerate(texts):
        assert batch.terms[batch.offsets[row] : batch.offsets[row + 1]].tolist() == terms(text)
        assert RICH.locate(text)[0].tolist() == terms(text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café Ünïon 한국어 がぎ", unicodedata.normalize("NFD", "Café Ünïon 한국어 がぎ")),
        ("STRASSE ΟΔΟΣ", "straße οδος"),
        ("ＡＢＣ１２ ﬁne", "abc12 fine"),
        ("soft\u00adware\u00a0 kit\r\n", "software kit"),
        ("don’t", "don't"),
        ("FIRINCI ÇİFTÇİ OEUF", "fırıncı çiftçi œuf"),
    ],
)
def test_spellings_of_one_text_have_the_same_terms(one, other):
    assert terms(one) == terms(other)


def test_words_in_many_scripts():
    assert pieces("UK B12, C; हिंदी తెలుగు Acme™") == ["UK", "B12", "C", "हिंदी", "తెలుగు", "Acme", "™"]
    assert pieces("東京都 猫") == ["東", "京", "東京", "都", "京都", "猫"]


@pytest.mark.parametrize(
    ("written", "typed"),
    [("Łódź", "LODZ"), ("γάλα", "ΓΑΛΑ"), ("Đường", "duong"), ("Ǿl", "ol"), ("ǽr", "aer")],
)
def test_a_word_with_accents_has_the_terms_of_the_plain_one_and_one_more(written, typed):
    written, plain = f"a {written} b", set(terms(f"a {typed} b"))
    (more,) = set(terms(written)) ^ plain
    assert more not in plain and more in terms(written[2:], recipe_of("words"))
    assert terms(unicodedata.normalize("NFD", written)) == terms(written)


def test_marks_that_make_another_letter_stay():
    for one, other in ("мой", "мои"), ("が", "か"), ("कि", "क"), ("กิ", "ก"):
        assert not set(terms(one)) & set(terms(other)) & set(terms(other, recipe_of("words")))
        assert terms(one) == terms(one, recipe_of(RICH.features, tokeniser=2))


def test_texts_without_their_accents_are_classified(tmp_path):
    words = {"pan": "PAN", "grúa": "grua", "maíz": "maiz", "γάλα": "ΓΑΛΑ", "fırıncı": "FIRINCI", "çiftçi": "CIFTCI"}
    model = streamhier.train([(word, f"c{at}") for at, word in enumerate(words)], tmp_path / "model")
    assert best(model, list(words.values())) == [[f"c{at}"] for at in range(len(words))]


def test_the_hash_is_part_of_the_format():
    first = recipe_of(RICH.features, tokeniser=1)
    assert [term >> 10 for term in terms("Añ 東", first)] == [1158441, 1142118, 3010013, 1701581, 1626102, 2914004]
    second = recipe_of(RICH.features, tokeniser=2)
    assert [term >> 10 for term in terms("Añ 東", second)] == [767375, 1142118, 4068069, 3785655, 2281292, 3237338]
    assert [term >> 10 for term in terms("Añ 東")] == [3805173, 126599, 1142118, 444843, 1975603, 3302251, 765956]
    assert terms(string.printable) == terms(string.printable, second)


def test_vectors_add_up_repeats_and_small_indices_never_collide():
    given = Vectors(np.array([0, 5]), np.array([7, 0, 7, 1 << 40, 9]), np.array([1, 5, 2, 4, 0], np.float32))
    assert hash_vectors(given, np.array([0])).values.tolist() == [3, 4]
    everything = Vectors(np.array([0, FEATURES]), np.arange(FEATURES), np.ones(FEATURES, np.float32))
    assert len(hash_vectors(everything, np.empty(0, np.int64)).terms) == FEATURES


def test_weights_are_sublinear_tf_times_idf_at_unit_length():
    found = tokenise(Strings.of(["rare common common common unknown"]), *recipe_of("words").families)
    frequencies = np.zeros(FEATURES, np.uint32)
    frequencies[found.terms[:2] >> 10] = 2, 500
    weighting = Weighting(TFIDF, np.zeros(FEATURES, np.uint8)).extended(frequencies, 1000)
    expected = np.array([1, 1 + np.log(3)]) * (1 + np.log(1001 / np.array([3, 501]))) ** 1.25
    assert weighting.weigh(found).values == pytest.approx(expected / np.linalg.norm(expected), rel=0.03)
    frequencies[:] = 900
    assert np.array_equal(
        weighting.extended(frequencies, 2000).idf[found.terms[:2] >> 10], weighting.idf[found.terms[:2] >> 10]
    )


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("oak dining table", "words,pairs,chars:4"),
        ("oak dining table " * 30, "words"),
        ("東京都にある木製のダイニングテーブル", "words,chars:3"),
        ("목재 식탁 세트", "words,pairs,chars:4"),
        ("ACGTTGCA" * 100, "chars:8"),
    ],
)
def test_auto_suits_the_texts(text, features):
    sample = [block.parse() for block in Source([text] * 5, ReadOptions(), labelled=False).blocks()]
    assert Recipe.choose(FeatureOptions(), sample).features == features


def test_the_order_of_combining_marks_matters_only_to_models_of_the_first_tokeniser():
    spellings = ["Vi\u1ec7t", "Vie\u0323\u0302t", "Vie\u0302\u0323t", "Vi\u00ea\u0323t"]
    assert len({tuple(terms(text)) for text in spellings}) == 1
    assert len({tuple(terms(text)) for text in ["Việt", "Viết", "Viêt", "Viẹt", "Viet"]}) == 5
    assert len({tuple(terms(text, recipe_of("words", tokeniser=1))) for text in spellings}) == 2
