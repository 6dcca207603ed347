"""Running tasks on a Dask cluster, so that no wait is silent and every failure is one clear error."""

import contextlib
import logging
import math
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from streamhier.core.errors import ClusterError, OptionError
from streamhier.core.options.naming import option, spell, spelt_as_flags
from streamhier.core.options.resources import LEAST_MEMORY, MB
from streamhier.core.wording import counted
from streamhier_store.errors import MISSING, Absent, Damaged

log = logging.getLogger("streamhier")
CONNECT_SECONDS = 10.0
POLL_SECONDS = 2.0
LINE_SECONDS = 30.0
PATIENCE_SECONDS = 60.0
_USABLE = 0.8  # of a worker's memory limit: above it, Dask pauses the worker
_RESUME = "then run the same command again, and it will go on from where it stopped"


class Cluster:
    def __init__(self, scheduler: Any) -> None:
        """`scheduler` is an address, or a Client, which is left open."""
        self._own = isinstance(scheduler, str)
        self._client = _connect(scheduler) if self._own else scheduler
        self._address = scheduler if self._own else getattr(scheduler.scheduler, "address", "(a closed Client)")
        self._executor = self._client.get_executor(pure=False)
        self._workers: list[dict[str, Any]] = []
        self._lost = False
        self._said = -math.inf
        self._healthy = time.monotonic()
        try:
            self._look()
        except BaseException:
            self.close()
            raise

    @property
    def threads(self) -> list[int]:
        """Of each worker, when last seen."""
        return [worker["nthreads"] for worker in self._workers]

    @property
    def memory(self) -> float:
        """What the smallest worker may use."""
        return _USABLE * min((worker["memory_limit"] or math.inf for worker in self._workers), default=math.inf)

    def too_small(self, budget: int, what: str) -> ClusterError:
        limit, least = self.memory / _USABLE / MB, math.ceil(budget / _USABLE / MB)
        return self._error(
            f"a worker's memory limit of {limit:,.0f} MB is too little for {what}; "
            f"start the workers with --memory-limit {least}MiB or more"
        )

    def submit(self, task: Callable[[], Any], priority: int = 0) -> Future[Any]:
        import cloudpickle

        try:
            sent = cloudpickle.dumps(partial(_spelling_as_here, spelt_as_flags(), task))
        except Exception as error:  # An object may raise anything as it is pickled.
            raise self._error(
                f"a task cannot be pickled for the workers ({error}); run it without {option.scheduler}"
            ) from None
        if self._client.status != "running":
            raise self._lose()
        return self._executor.submit(_envelope(), sys.modules["streamhier"].__version__, sent, priority=priority)

    def result(self, future: Future[Any], pending: int = 1) -> Any:
        try:
            for _ in self._waiting(pending):
                if wait([future], POLL_SECONDS).done:
                    break
        finally:
            self.cancel(future)
        with self._failures():
            fault, content = future.result()
        if fault:
            raise self._error(fault)
        return pickle.loads(content)

    def run(
        self,
        tasks: Sequence[Callable[..., Any]],
        after: Sequence[Sequence[int]],
        finished: Callable[[int, Any], object],
    ) -> None:
        """Task i is sent as soon as those at after[i] have ended, and is given their results, which name files."""
        done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        positions, results = dict[Future[Any], int](), dict[int, Any]()
        followers = {earlier: position for position, some in enumerate(after) for earlier in some}

        def send(position: int) -> None:
            if all(earlier in results for earlier in after[position]):
                future = self.submit(partial(tasks[position], *map(results.get, after[position])), -position)
                positions[future] = position
                future.add_done_callback(done.put)

        try:
            for position in range(len(tasks)):
                send(position)
            while positions:
                for _ in self._waiting(len(positions)):
                    with contextlib.suppress(queue.Empty):
                        future = done.get(timeout=POLL_SECONDS)
                        break
                position = positions.pop(future)
                results[position] = self.result(future)
                finished(position, results[position])
                if position in followers:
                    send(followers[position])
        finally:
            for future in positions:
                self.cancel(future)

    def cancel(self, future: Future[Any]) -> None:
        if not self._lost:  # Cancelling waits for the scheduler's answer.
            future.cancel()

    def close(self) -> None:
        if self._own and self._lost:  # Closing waits until the client has given up reconnecting.
            threading.Thread(target=self._close_client, daemon=True).start()
        elif self._own:
            self._close_client()

    def _close_client(self) -> None:
        with contextlib.suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)

    def _waiting(self, tasks: int) -> Iterator[None]:
        """Endless: between one short wait and the next, it looks at the cluster and says what it is waiting for."""
        started = time.monotonic()
        while True:
            yield
            self._look()
            if not self._workers:
                self._say(f"Waiting for a worker; start one with `dask worker {self._address}`")
            elif time.monotonic() - started >= LINE_SECONDS:
                self._say(
                    f"Waiting for {counted(tasks, 'task')} on {counted(len(self._workers), 'worker')}", logging.INFO
                )

    def _look(self) -> None:
        self._workers, now = list(self._ask()["workers"].values()), time.monotonic()
        if self.memory < LEAST_MEMORY:
            raise self.too_small(LEAST_MEMORY, "streamhier")
        if not self._workers or not all(map(_is_stuck, self._workers)):
            self._healthy = now
        elif now - self._healthy < PATIENCE_SECONDS:
            self._say("Waiting for the workers, which Dask has paused because they are short of memory")
        else:
            raise self._error(
                f"every worker is paused for lack of memory; give them a larger --memory-limit, {_RESUME}"
            )

    def _ask(self) -> dict[str, Any]:
        """`Client.scheduler_info` would wait without end for a scheduler that has hung."""
        started = time.monotonic()
        while self._client.status == "running" and time.monotonic() - started < PATIENCE_SECONDS:
            try:
                return dict(self._client.sync(self._client.scheduler.identity, callback_timeout=5 * POLL_SECONDS))
            except TimeoutError:
                self._say(f"Waiting for the scheduler at {self._address} to answer")
            except OSError:
                break
        raise self._lose()

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except CancelledError:
            raise self._lose() from None
        except KilledWorker:
            raise self._error(
                "workers keep dying on one task, most likely for lack of memory, as their logs will show; "
                f"give a smaller {option.memory} or larger workers, {_RESUME}"
            ) from None
        except (FileNotFoundError, Absent, Damaged) as error:
            if path := _seen_only_here(error):
                raise self._error(
                    f"a worker cannot see {path}; have every machine mount it under that path, {_RESUME}"
                ) from None
            raise

    def _say(self, line: str, level: int = logging.WARNING) -> None:
        if time.monotonic() - self._said >= LINE_SECONDS:
            self._said = time.monotonic()
            log.log(level, "%s", line)

    def _lose(self) -> ClusterError:
        self._lost = True
        return self._error(f"the scheduler has stopped, restarted or ceased to answer; see that it runs, {_RESUME}")

    def _error(self, message: str) -> ClusterError:
        return ClusterError(f"the cluster at {self._address}: {message}")


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError(f"{option.scheduler} needs dask.distributed: install streamhier's `cluster` extra") from None
    log.info("Connecting to %s", address)
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"{option.scheduler(address)}: {error}; check that `dask scheduler` runs there") from None


def _spelling_as_here(flags: bool, task: Callable[[], Any]) -> Any:
    spell(flags=flags)
    return task()


def _envelope() -> Callable[[str, bytes], tuple[str, bytes]]:
    """What a worker runs; it returns a fault or a pickled result. Being local, it is sent as code, so it can run where
    streamhier is not installed. Tasks and results travel as bytes because Dask may wait for ever on one that fails to
    be pickled or unpickled."""

    def streamhier_task(version: str, sent: bytes) -> tuple[str, bytes]:
        import importlib

        import cloudpickle

        remedy = f"install streamhier {version}, with the same extras and Python, on every machine"
        try:
            if (found := importlib.import_module("streamhier").__version__) != version:
                return f"a worker has streamhier {found}; {remedy}", b""
            task = cloudpickle.loads(sent)
        except Exception as error:
            return f"a worker cannot unpickle its task ({error}); {remedy}", b""
        result = task()
        try:
            return "", cloudpickle.dumps(result)
        except Exception as error:
            return f"a worker cannot pickle its result ({error}); run it without a scheduler", b""

    return streamhier_task


def _is_stuck(worker: dict[str, Any]) -> bool:
    """A paused worker that is still running a task may yet free its memory."""
    return worker["status"] == "paused" and not worker["metrics"].get("task_counts", {}).get("executing")


def _seen_only_here(error: FileNotFoundError | Absent | Damaged) -> Path | None:
    """The path that a worker did not find, if this machine has it."""
    if isinstance(error, FileNotFoundError):
        path = Path(error.filename or "")
        path = path if path.exists() or path.parent.name not in ("segments", "scratch") else path.parent
    elif isinstance(error, Absent) or error.cause == MISSING:
        path = error.path
    else:
        return None
    return path if path.is_absolute() and path.exists() else None
