"""svmlight, Vowpal Wabbit, fastText and plain text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def test_svmlight_as_its_publishers_write_it(write, read):
    text = "# made by hand\n3 9 600\n545, 32 8:1 0:2\n+1 qid:4 5:.5e1 # why\n\n545,32,545\t7:-1E-2\nx\n"
    result = read(write("a.txt", text), format="svmlight")
    assert result.contents == [{8: 1, 0: 2}, {5: 5}, {7: np.float32(-0.01)}, {}]
    assert result.paths == [["545", "32"], ["+1"], ["545", "32"], ["x"]] and result.lines == [3, 4, 6, 7]
    assert list(result.contents[0]) == [8, 0]


def test_a_block_of_nothing_but_comments_has_no_rows(write, read):
    assert read(write("a.svm", "1,2 3:4\n" + "# and so on\n" * 9), block_bytes=8).contents == [{3: 4}]


def test_indices_are_never_shifted(write, read):
    assert read([write("a.txt", "1 0:1 5:1\n"), write("b.txt", "1 5:1\n")]).contents == [{0: 1, 5: 1}, {5: 1}]


@pytest.mark.parametrize(
    "token", ["3:nan", "3:inf", "3:1e39", "3:", "3:1.2.3", "3:1e", "3:1,5", "-3:1", "x:1", "3", "9" * 19 + ":1"]
)
@pytest.mark.parametrize("labelled", [True, False])
def test_a_bad_feature_deep_in_a_file_has_its_line(token, labelled, write, read):
    path = write("a.svm", "1 2:3\n" * 300 + f"7 1:1 {token} 4:1\n1 5:6\n")
    result = read(path, block_bytes=512, labelled=labelled)
    assert list(result.rejects) == [301] and f'"{token}"' in result.rejects[301].reason
    assert result.contents[-2:] == [{}, {5: 6}]


def test_a_label_that_cannot_be_parsed_has_its_line(write, read):
    result = read(write("a.svm", "12 1:1\n12 34 1:1\n123 1:1\n12 2:1\n"), code_levels="2,4")
    assert list(result.rejects) == [2, 3] and result.contents == [{1: 1}, {}, {}, {2: 1}]


numbers = st.tuples(st.floats(-3e38, 3e38), st.sampled_from(["{!r}", "{:.3f}", "{:+.25E}", "{:.60f}", "{:g}"]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(0, 10**18 - 1), numbers.map(lambda drawn: drawn[1].format(drawn[0])), max_size=5))
def test_the_scanner_reads_numbers_as_python_does(write, read, vector):
    result = read(write("a.svm", " ".join(["1", *(f"{index}:{value}" for index, value in vector.items())])))
    expected = {index: float(np.float32(float(value))) for index, value in vector.items()}
    assert result.contents == [pytest.approx(expected, rel=2e-7, abs=2e-45)]


def test_vowpal_wabbit_namespaces_scale_and_keep_features_apart(write, read):
    result = read(write("a.vw", "1,2 1.0 tag|a:2 7:3 |b 7\n1 |b 7 7\n1 5 |b 7\n1:0.5 |b 7\n1 7\n"))
    first, second = result.contents[:2]
    assert list(first.values()) == [6, 1] and second == {list(first)[1]: 2}
    assert (result.ids[0], result.paths[0], list(result.rejects)) == ("tag", ["1", "2"], [3, 4, 5])


def test_fasttext_labels_may_stand_anywhere(write, read):
    result = read(write("a.txt", "__label__a __label__b one, x__label__y\ntwo __label__c\n"))
    assert result.contents == ["one, x__label__y", "two"] and result.paths == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    "texts",
    [
        ["red shoes, size 9", "", "tea, green"],
        ["name", "sock"],
        ["meet at 10:30", "10 apples"],
        ["socks | wool", "tea | green"],
        ["title, author and year", "a text, at last"],
    ],
)
def test_plain_text_is_a_document_a_line(texts, write, read):
    assert read(write("a.txt", "\r\n".join(texts)), labelled=False).contents == texts
