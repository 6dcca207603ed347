import copy
import gc
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamhier import HierarchicalClassifier, InputError, metrics
from streamhier.estimator import documents
from tests import corpora

PATHS = [["a", "aa"], ["a", "Other"], ["b", "Other"], ["c"]]
ROWS = corpora.documents(36, PATHS, ids=False)
TEXTS, LABELS = corpora.texts(ROWS), [row["path"] for row in ROWS]
TYPICAL = [corpora.typical(path) for path in PATHS]


@parametrize_with_checks([HierarchicalClassifier()])
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


def columns(paths, filler=""):
    return np.array([path + [filler] * (2 - len(path)) for path in paths])


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda paths: [tuple(path) for path in paths],
        lambda paths: pd.Series(paths, index=range(5, 5 + len(paths))),
        lambda paths: [">".join(path) for path in paths],
        lambda paths: [PATHS.index(path) * 5 for path in paths],
        columns,
        lambda paths: pd.DataFrame(columns(paths)),
        lambda paths: columns(paths, None),
    ],
    ids=["lists", "tuples", "series", "strings", "numbers", "columns", "frame", "columns with None"],
)
def test_predictions_have_the_form_of_the_labels(form):
    classifier, wanted = HierarchicalClassifier().fit(TEXTS, form(LABELS)), form(PATHS)
    predicted = classifier.predict(TYPICAL).tolist()
    assert predicted == (wanted if isinstance(wanted, list) else np.asarray(wanted).tolist())
    assert classifier.classes_[classifier.predict_proba(TYPICAL).argmax(1)].tolist() == predicted
    assert classifier.score(TYPICAL, form([*PATHS[:3], PATHS[1]]), sample_weight=[1, 1, 1, 2]) == 3 / 5


def test_class_paths_keep_the_tree_where_scikit_learn_numbers_the_labels():
    y, folds = np.array([" > ".join(path) for path in LABELS]), KFold(2)
    X, numbered = TfidfVectorizer().fit_transform(TEXTS), HierarchicalClassifier(class_paths=np.unique(y))
    chances = cross_val_predict(numbered, X, y, cv=folds, method="predict_proba")
    learn, test = next(folds.split(X))
    direct = HierarchicalClassifier().fit(X[learn], y[learn])
    np.testing.assert_allclose(chances[test], direct.predict_proba(X[test]))
    for ensemble in (
        VotingClassifier([("tree", numbered)], voting="soft"),
        StackingClassifier([("tree", numbered)], cv=2),
        BaggingClassifier(numbered, n_estimators=1, random_state=0),
    ):
        assert ensemble.fit(X, y).estimators_[0].paths_ == direct.paths_
        assert ensemble.score(X, y) > 0.9
    with pytest.raises(InputError, match=r"y\[1\]: 4 is not a position"):
        numbered.fit(TEXTS[:2], [0, 4])
    with pytest.raises(InputError, match="twice"):
        HierarchicalClassifier(class_paths=y).fit(TEXTS[:2], [0, 1])


def test_a_taxonomy_arranges_plain_labels_and_its_titles_are_classes(tmp_path):
    taxonomy = tmp_path / "taxonomy.csv"
    taxonomy.write_text("id,parent,title\n1,,Animals\n10,1,Cats\n9,1,Dogs\n2,,Plants\n20,2,Ferns\n")
    classifier = HierarchicalClassifier(taxonomy).fit(["purr meow", "bark woof"] * 5, [10, 9] * 5)
    assert classifier.predict(["meow", "woof", "ferns"]).tolist() == [10, 9, 20]
    assert (classifier.classes_.tolist(), classifier.paths_) == ([9, 10, 20], [("1", "9"), ("1", "10"), ("2", "20")])
    assert classifier.score(["meow", "woof"], ["Cats", "1 > 9"]) == 1
    with pytest.raises(InputError, match='X:1: category "11"'):
        classifier.partial_fit(["moo"], [11])


def test_the_form_of_the_documents_does_not_matter(monkeypatch):
    matrix = TfidfVectorizer().fit_transform(TEXTS)
    for forms in ([TEXTS, np.array(TEXTS), pd.DataFrame({"text": TEXTS})], [matrix, matrix.toarray(), matrix.tocoo()]):
        expected = HierarchicalClassifier().fit(forms[0], LABELS).predict_proba(forms[0])
        for X in forms[1:]:
            with monkeypatch.context() as patch:
                patch.setattr(documents, "_BATCH_BYTES", 500)
                np.testing.assert_allclose(HierarchicalClassifier().fit(X, LABELS).predict_proba(X), expected)


def test_probabilities_are_the_scores_of_the_engine():
    rows, unseen = corpora.documents(1200, noise=0.5), corpora.texts(corpora.documents(200, seed=1, noise=0.5))
    classifier = HierarchicalClassifier(beam=4, features="words").fit(corpora.texts(rows), [r["path"] for r in rows])
    chances, records = classifier.predict_proba([*unseen, ""]), classifier.model_.predict([*unseen, ""], beam=4)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert classifier.classes_[chances.argmax(1)].tolist() == [record["path"] for record in records]
    assert np.abs(chances.max(1) - [record["score"] for record in records]).mean() < 0.01


def test_partial_fit_learns_new_classes_and_repeated_batches():
    deeper = ["d", "dd", "ddd"]
    texts, labels = corpora.texts(corpora.documents(9, [deeper])), np.array([deeper] * 9)
    classifier = HierarchicalClassifier().partial_fit(TEXTS, columns(LABELS))
    classifier.partial_fit(texts, labels).partial_fit(texts, labels)
    assert classifier.predict([TYPICAL[0], corpora.typical(deeper)]).tolist() == [["a", "aa", ""], deeper]
    assert classifier.model_.inspect()["documents"] == 36 + 2 * 9
    assert classifier.fit(texts, labels).classes_.tolist() == [deeper]


def test_partial_fit_keeps_a_text_that_comes_again_under_another_label():
    classifier = HierarchicalClassifier().fit(["tea", "tea", "jam"], ["a", "a", "b"]).partial_fit(["jam"], ["a"])
    assert classifier.model_.inspect()["documents"] == 4 and classifier.classes_.tolist() == ["a", "b"]


def test_a_frame_of_texts_must_keep_its_columns():
    frame = pd.DataFrame({"title": TEXTS, "note": "new"})
    classifier = HierarchicalClassifier().fit(frame, LABELS)
    assert classifier.feature_names_in_.tolist() == ["title", "note"] and classifier.score(frame, LABELS) == 1
    with pytest.raises(ValueError, match="feature names should match"):
        classifier.predict(frame[["note", "title"]])


def test_an_announced_class_has_a_column_before_it_has_documents():
    X, y = make_blobs(30, centers=[[0, 9], [9, 0], [-9, -9]], random_state=0)
    classifier = HierarchicalClassifier().partial_fit(X[y > 0], y[y > 0], classes=[0, 1, 2])
    assert classifier.predict_proba(X).any(0).tolist() == [False, True, True]
    assert classifier.partial_fit(X[y == 0], y[y == 0]).score(X, y) == 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (TEXTS[:1], ["a"], "as paths and now as strings"),
        (sparse.eye(1), [["a"]], "fitted on texts"),
        ("one text", [["a"]], "one string"),
        (TEXTS[:2], [["a"], ["", "b"]], r"y\[1\]: level 1"),
        (TEXTS[:2], [["a"], []], r"y\[1\]: a document needs exactly one label"),
        (TEXTS[:1], [[["a"], ["b"]]], r"y\[0\]: a document needs exactly one label"),
    ],
)
def test_a_refused_batch_changes_nothing(X, y, message):
    classifier = HierarchicalClassifier().fit(TEXTS, LABELS)
    with pytest.raises(InputError, match=message):
        classifier.partial_fit(X, y)
    assert (classifier.model_.version, classifier.predict(TYPICAL).tolist()) == (1, PATHS)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(TfidfVectorizer(), HierarchicalClassifier())
    grid = {"hierarchicalclassifier__learner": ["svm", "logistic"]}
    folds, scorer = KFold(2, shuffle=True, random_state=0), make_scorer(metrics.hierarchical_f1)
    search = GridSearchCV(pipeline, grid, cv=folds, scoring=scorer, error_score="raise").fit(TEXTS, columns(LABELS))
    assert search.best_score_ > 0.8
    assert search.predict(TYPICAL).tolist() == columns(PATHS).tolist()
    assert not hasattr(clone(search.best_estimator_)[-1], "model_")


def test_each_store_lasts_as_long_as_its_model(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    classifier = HierarchicalClassifier().fit(TEXTS, LABELS).fit(TEXTS, LABELS)
    twin, model = copy.deepcopy(classifier).partial_fit(["zebra"], [["z"]]), classifier.model_
    with pytest.raises(InputError) as kept:
        HierarchicalClassifier(["x > y"]).fit(TEXTS, LABELS)
    del classifier
    gc.collect()
    assert set(tmp_path.iterdir()) == {twin.model_.path.parent, model.path.parent}, kept
    assert (model.version, model.predict(TYPICAL)[0]["path"]) == (1, PATHS[0])
    del twin, model
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_pickle_outlives_its_original_and_learns_on_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pickled = pickle.dumps((HierarchicalClassifier().fit(TEXTS, LABELS), TYPICAL))
    gc.collect()
    assert not list(tmp_path.iterdir())
    code = (
        "import pickle, sys; classifier, texts = pickle.load(sys.stdin.buffer);"
        "print(classifier.partial_fit(['zebra'] * 3, [['z']] * 3).predict([*texts, 'zebra']).tolist())"
    )
    done = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True, check=True)
    assert done.stdout.decode().strip() == str([*PATHS, ["z"]])
    assert not list(tmp_path.iterdir())
