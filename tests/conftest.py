import logging
import shutil
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import streamhier
from streamhier.cli.main import main
from streamhier.core.options.naming import spell
from tests import corpora


@pytest.fixture(autouse=True)
def _logging_as_in_a_new_process():
    """The command line sets the library's logger up, and that must not outlast a test."""
    log = logging.getLogger("streamhier")
    handlers, level = log.handlers[:], log.level
    yield
    log.handlers = handlers
    log.setLevel(level)


@pytest.fixture
def flags():
    """Messages name options as the command line does."""
    spell(flags=True)
    yield
    spell(flags=False)


@pytest.fixture(scope="session")
def stock_documents():
    return corpora.documents(1800, noise=0.3)


@pytest.fixture(scope="session")
def stock(tmp_path_factory, stock_documents):
    """A calibrated model that makes some mistakes. Tests share it, so they must not change it."""
    return streamhier.train(stock_documents, tmp_path_factory.mktemp("stock") / "model", features="words")


@pytest.fixture
def closed(stock, tmp_path):
    """A copy of the stock model that is not loaded, so that Windows too lets its files be removed or replaced."""
    return SimpleNamespace(path=shutil.copytree(stock.path, tmp_path / "model"))


@pytest.fixture
def model(closed):
    """A copy of the stock model, to change."""
    return streamhier.load(closed.path)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command line in this process, in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def interrupt(monkeypatch):
    """interrupt(n) stops a run, as Ctrl-C would, when n node tasks have finished; None lets it run.

    It returns a list that gains an item for each task that finishes.
    """
    from streamhier.core.runtime.workers import Workers

    run = Workers.run

    def after(count):
        done = []

        def interrupted(self, tasks, finished, **more):
            def counted(position, result):
                finished(position, result)
                done.append(position)
                if len(done) == count:
                    raise KeyboardInterrupt

            run(self, tasks, counted, **more)

        monkeypatch.setattr(Workers, "run", interrupted)
        return done

    return after
