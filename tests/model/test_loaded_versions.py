"""A loaded model, and a stream that it has begun, keep their version."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamhier
from streamhier import ModelError, OptionError
from streamhier.api.commands import verify
from streamhier.model.labelling import run as labelling
from streamhier.reading.batch import MAX_BLOCK_ROWS
from streamhier_store import holding, versions
from tests.corpora import PATHS, PROBES, answers, documents, typical
from tests.systems import posix_only, windows_only

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """Another model with the same version number."""
    rows = documents(30, [["x"], ["y"]])
    return streamhier.train(rows, tmp_path_factory.mktemp("other") / "model", features="words")


def forked(work, count=1):
    """What `work` returns in each of so many forks that run at once."""
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def run():
        try:
            results.put(work())
        except Exception as error:
            results.put(error)

    children = [context.Process(target=run, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    try:
        return [results.get(timeout=60) for _ in children]
    finally:
        for child in children:
            child.kill()
            child.join()


def rename(path, other):
    path.rename(path.with_name("renamed"))


def swap(path, other):
    rename(path, other)
    shutil.copytree(other.path, path)


def delete(path, other):
    shutil.rmtree(path)


def retrain(path, other):
    shutil.rmtree(path)
    shutil.copytree(other.path, path)


@posix_only
@pytest.mark.parametrize("event", [rename, swap, delete, retrain])
def test_it_keeps_its_version_whatever_happens_to_its_folder(model, stock, other, event):
    event(model.path, other)
    assert answers(model) == answers(stock)
    assert model.weights()["weights"].nnz == stock.weights()["weights"].nnz
    with pytest.raises(ModelError, match=r"no such model|another model has replaced"):
        pickle.loads(pickle.dumps(model))
    if event in (rename, swap):
        assert (model.verify(), model.inspect()) == (stock.verify(), stock.inspect())
    else:
        with pytest.raises(ModelError, match="deleted or moved while in use"):
            model.verify()


@posix_only
def test_it_and_its_pickle_keep_their_version_when_a_link_is_swapped(stock, other, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(stock.path)
    model = streamhier.load(link)
    link.unlink()
    link.symlink_to(other.path)
    assert answers(model) == answers(pickle.loads(pickle.dumps(model))) == answers(stock)
    assert model.verify() == stock.verify()


@posix_only
def test_with_no_files_to_spare_it_survives_a_rename_and_names_a_deletion(model, stock, monkeypatch):
    monkeypatch.setattr(holding, "_most_open_files", lambda: 0)
    first, second = streamhier.load(model.path), streamhier.load(model.path)
    moved = model.path.rename(model.path.with_name("moved"))
    assert answers(first) == answers(stock)
    shutil.rmtree(moved)
    with pytest.raises(ModelError, match="deleted or moved while in use"):
        answers(second)


@posix_only
def test_many_loaded_models_stay_under_the_limit_on_open_files(stock):
    def load_many():
        import resource

        limit = len(os.listdir("/dev/fd")) + 200
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        kept = [streamhier.load(stock.path) for _ in range(50)]
        for _ in range(120):
            streamhier.load(stock.path)
        return answers(kept[-1])

    expected = answers(stock)
    assert forked(load_many) == [expected]


def test_a_stream_ends_on_its_version_while_its_model_is_refitted(model, stock, monkeypatch):
    monkeypatch.setattr(holding, "_most_open_files", lambda: 0)  # so that only the pin keeps the files
    last = [typical(path) for path in PATHS]
    stream = model.stream([last[0]] * 3 * MAX_BLOCK_ROWS + last, workers=1, beam=1)
    next(stream)
    for C in (0.1, 0.2):
        model.update(refit=True, C=C)
    found, expected = list(stream)[-len(last) :], stock.predict(last, beam=1)
    assert [one | {"id": ""} for one in found] == [one | {"id": ""} for one in expected]
    model.update(remove=["0-0"])
    assert len(list(model.path.glob("versions/*"))) == 2


@posix_only
def test_forks_share_an_export(stock, tmp_path):
    stock.export(tmp_path / "model.h5")
    exported, expected = streamhier.load(tmp_path / "model.h5"), answers(stock)

    def read_much():
        return [exported.verify() for _ in range(10)] and answers(exported)

    assert forked(read_much, 3) == [expected] * 3


@posix_only
def test_a_fork_labels_though_a_thread_of_its_parent_was_filling_the_cache(model, stock):
    model.predict(PROBES[:1], beam=1)
    expected = answers(stock)
    with model._runner.ready.predictor.ranker.searcher._cache._placing:
        assert forked(lambda: answers(model)) == [expected]


@posix_only
def test_a_stream_belongs_to_the_process_that_began_it(stock):
    stream = stock.stream(["text"] * 3 * MAX_BLOCK_ROWS, workers=2)
    next(stream)
    (error,) = forked(lambda: len(list(stream)))
    assert isinstance(error, OptionError)
    assert "before a fork" in str(error)
    assert len(list(stream)) == 3 * MAX_BLOCK_ROWS - 1


@posix_only
def test_a_replaced_export_keeps_its_answers_and_its_pickle_is_refused(stock, other, tmp_path):
    stock.export(tmp_path / "model.h5")
    exported = streamhier.load(tmp_path / "model.h5")
    other.export(exported.path)
    assert answers(exported) == answers(stock)
    assert exported.inspect()["bytes"] == exported.verify()["bytes"] != exported.path.stat().st_size
    with pytest.raises(ModelError, match="another model has replaced"):
        pickle.loads(pickle.dumps(exported))


def test_an_export_that_is_overwritten_in_place_is_not_called_damaged(stock, other, tmp_path):
    stock.export(tmp_path / "model.h5")
    other.export(tmp_path / "other.h5")
    exported = streamhier.load(tmp_path / "model.h5")
    shutil.copyfile(tmp_path / "other.h5", exported.path)
    with pytest.raises(ModelError, match="overwritten while in use; load it again"):
        answers(exported)


@windows_only
def test_an_open_export_cannot_be_replaced_until_it_is_dropped(stock, other, tmp_path):
    stock.export(tmp_path / "model.h5")
    exported = streamhier.load(tmp_path / "model.h5")
    with pytest.raises(PermissionError, match=r"a program has it open.*model\.h5"):
        other.export(exported.path)
    assert answers(exported) == answers(stock)
    del exported
    other.export(tmp_path / "model.h5")
    assert os.listdir(tmp_path) == ["model.h5"]


@pytest.mark.parametrize(("module", "step"), [(versions, "open_version"), (verify, "_check_parts")])
def test_verify_holds_what_it_checks_while_updates_go_by(model, monkeypatch, module, step):
    writer, original, ids = streamhier.load(model.path), getattr(module, step), ["0-1", "0-2"]
    writer.update(remove=["0-0"])
    reader = streamhier.load(model.path)
    del writer
    model._open()

    def after_updates(*arguments):
        monkeypatch.setattr(module, step, original)
        for id_ in ids:
            model.update(remove=[id_])
        return original(*arguments)

    monkeypatch.setattr(module, step, after_updates)
    assert reader.verify()["versions"] == ([2, 3] if module is versions else [2, 1])


def test_readers_never_fail_while_another_process_commits(tmp_path):
    code = "import sys, pathlib; from streamhier_store.writer import Writer\n"
    code += "for _ in range(40):\n with Writer(pathlib.Path(sys.argv[1]), create=True, replace=True) as writer:\n"
    code += "  writer.commit({}, [writer.outbox.write('part', {})])\n print(flush=True)"
    with (
        subprocess.Popen([sys.executable, "-c", code, tmp_path / "store"], stdout=subprocess.PIPE) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        writer.stdout.readline()
        ended, seen = pool.submit(writer.stdout.read), set()
        while not ended.done():
            pinned = versions.open_version(tmp_path / "store"), versions.open_previous(tmp_path / "store")
            for version in filter(None, pinned):
                assert all(segment.verify() for segment in version.segments.values())
                seen.add(version.number)
    assert writer.returncode == 0
    assert len(seen) > 1


def test_concurrent_calls_share_one_cache_and_take_turns(stock, monkeypatch):
    model, label, running, seen = streamhier.load(stock.path, workers=2), labelling._weighed, [], []

    def watched(predictor, *more):
        running.append(predictor)
        seen.append((len(running), id(predictor)))
        time.sleep(0.02)
        running.pop()
        return label(predictor, *more)

    monkeypatch.setattr(labelling, "_weighed", watched)
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda text: model.predict([text])[0]["path"], PROBES[:32]))
    assert max(count for count, _ in seen) == 2 and len({predictor for _, predictor in seen}) == 1
    assert found == [record["path"] for record in stock.predict(PROBES[:32])]
