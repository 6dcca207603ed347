"""The names of classes are found as a slow reading of the rule finds them."""

import random

import pytest

import streamhier
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.names import MOST_MATCHES, NameFinder, by_document, field_of
from streamhier.corpus.features.recipe import TOKENISER_VERSION
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import Taxonomy
from tests import corpora


def finder_of(titles):
    count = len(titles)
    outline = Outline("", "", True, [f"p{at}" for at in range(count)], [(-1,)] * count, titles, [""] * count)
    return NameFinder(Taxonomy.of(outline), TOKENISER_VERSION)


def counts(titles, texts):
    """For each text, how often it has each title."""
    table = by_document(*finder_of(titles).matches(Strings.of(texts)))
    return [{titles[(one >> 32) - 1]: int(field_of(one, "count")) for one in row[row != 0]} for row in table]


def stands_for(word, named):
    same = max(at for at in range(len(word) + 1) if named.startswith(word[:at]))
    return word == named or same >= max(3, len(named) - 3, len(word) + len(named) - 2 * same)


def test_it_finds_what_the_rule_says():
    chance = random.Random(0)
    words = ["".join(chance.choices("ab", k=chance.randint(1, 14))) for _ in range(150)]
    titles = sorted({" ".join(chance.choices(words, k=chance.choice([1, 2, 2]))) for _ in range(90)})
    texts, expected = [chance.choices(words, k=chance.randrange(12)) for _ in range(300)], []
    for text in texts:
        expected.append({})
        for title in titles:
            parts = title.split()
            if found := sum(all(map(stands_for, text[at:], parts)) for at in range(len(text) - len(parts) + 1)):
                expected[-1][title] = found
    assert counts(titles, map(", ".join, texts)) == expected and sum(map(len, expected)) > 300


@pytest.mark.parametrize(
    ("title", "text", "written"),
    [
        ("työttömyys", "Nuorten TYÖTTÖMYYDEN syyt", "TYÖTTÖMYYDEN"),
        ("yleiset kirjastot", "Yleisten kirjastojen historia", "Yleisten kirjastojen"),
        ("night trains", "A night-train, at last", "night-train"),
        ("tea (drink)", "Tea.", "Tea"),
        ("безработица", "о безработице", "безработице"),
        ("失业", "青年失业问题", "失业"),
        ("cats", "catholic", None),
        ("night trains", "trains at night", None),
    ],
)
def test_other_forms_match_in_any_language(title, text, written):
    found = finder_of([title]).described(text, 1)
    assert (found and found["text"]) == written


def test_a_text_with_very_many_names_keeps_those_that_it_has_most():
    titles = [word for at in range(60) for word in corpora.jargon([str(at)], 0)]
    (found,) = counts(titles, [" ".join([*titles, titles[-1], titles[-1]])])
    assert len(found) == MOST_MATCHES and found[titles[-1]] == 3


@pytest.mark.parametrize(
    ("learned", "asked"),
    [
        ("قلم", "قَلَم"),
        ("قلم", "قـلـم"),
        ("إبرة", "ابره"),
        ("كتب", "کتب"),
        ("שלום", "שָׁלוֹם"),
        ("thé", "<p>th&eacute;</p>"),
        ("счёт", '<a href="/other">&#1089;&#1095;&#1105;&#1090;</a>'),
    ],
)
def test_spellings_and_markup_hide_no_word(tmp_path, learned, asked):
    model = streamhier.train([(learned, "it"), ("other", "not")], tmp_path / "model", features="words")
    assert (model.vectors([asked]) != model.vectors([learned])).nnz == 0
    assert model.vectors([f"x <b and {learned}> y"]).nnz and model.explain(asked)[0]["words"][0]["weight"] > 0
