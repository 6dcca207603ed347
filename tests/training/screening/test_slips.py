"""Labels that have slipped against their texts are refused; and good input that looks a little like that is not."""

import random

import pytest

import streamhier
from streamhier import InputError
from tests.corpora import PATHS, documents, mislabelled, tree


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def slipped(rows, start, by=1):
    return rows[:start] + [rows[at] | {"path": rows[(at - by) % len(rows)]["path"]} for at in range(start, len(rows))]


@pytest.mark.parametrize("by", [1, -1, 2])
def test_the_end_of_a_sheet_that_is_sent_again(model, stock_documents, by):
    rows = slipped(shuffled(stock_documents), 1740, by)
    with pytest.raises(InputError, match=rf"<documents>:174\d: .* slipped {'down' if by > 0 else 'up'} by {abs(by)}"):
        model.update(rows)
    assert model.update(rows, force=True)["replaced"] > 50


@pytest.mark.parametrize(("count", "start"), [(50, 0), (900, 600)])
def test_new_rows(model, count, start):
    with pytest.raises(InputError, match="slipped down by 1 row"):
        model.update(slipped(shuffled(documents(count, seed=6, noise=0.3)), start))
    assert model.version == 1


@pytest.mark.parametrize(
    ("paths", "start"), [(PATHS, 0), (PATHS, 700), (tree(2), 0)], ids=["all", "half", "two classes"]
)
def test_a_file_to_train_on(tmp_path, paths, start):
    rows = slipped(shuffled(documents(1400, paths, noise=0.2)), start)
    with pytest.raises(InputError, match=r"slipped down by 1 row.*as_is"):
        streamhier.train(rows, tmp_path / "model")
    assert streamhier.check(rows)["problems"][0]["stops_training"]


def by_class(rows):
    return sorted(rows, key=lambda row: row["path"])


@pytest.mark.parametrize("order", [list, shuffled, by_class])
@pytest.mark.parametrize("paths", [PATHS, tree(2)], ids=["many classes", "two"])
def test_noisy_labels_and_their_corrections_pass_in_any_order(tmp_path, order, paths):
    rows = documents(900, paths, noise=0.3)
    noisy = order(mislabelled(rows, 0.4))
    model, truth = streamhier.train(noisy, tmp_path / "model", tune=False), {row["id"]: row for row in rows}
    assert model.update([truth[row["id"]] for row in noisy], dry_run=True)["replaced"] > 100
