"""Where work runs: on threads of this process or on a Dask cluster, within the memory budget."""

import copy
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from streamhier.core.errors import OptionError
from streamhier.core.kernels.compiling import has_compiled
from streamhier.core.options.naming import option
from streamhier.core.options.resources import LEAST_MEMORY, MB, Resources
from streamhier.core.runtime import heap
from streamhier.core.runtime.progress import Advance, as_task, mark, stage

if TYPE_CHECKING:
    from streamhier.core.runtime.cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

BASE_BYTES = 250 * MB  # the interpreter, libraries, kernels and idf table, and what the allocator keeps in hand
_COMPILER_BYTES = 70 * MB  # what stays behind in a process that has had to compile the kernels
_PARQUET_BYTES = 50 * MB  # pyarrow, and what its allocator keeps
_MAPPED_BYTES = 56 * MB  # stacks and freed blocks, which count against a cap on the heap without being resident
_BUDGET_STEP = 16 * MB
NODE_BYTES = 600
WORKER_BYTES = 75 * MB  # the least that keeps a worker busy
_PAIRED_BYTES = 800 * MB  # so that each of two jobs at once has room for a node with all the features
_thread = threading.local()


class Task(NamedTuple):
    run: Callable[..., Any]  # can be pickled, and run twice
    memory: int = 0
    after: tuple[int, ...] = ()  # the positions of the tasks whose results it is given; those wait for no others


class _Stopped(Exception):
    """Ends a task whose result is no longer wanted."""


def checkpoint() -> None:
    """Long tasks call this between kernels, so that Ctrl-C or another task's failure stops them."""
    if (stopping := getattr(_thread, "stopping", None)) and stopping.is_set():
        raise _Stopped


def least_budget(needed: int) -> int:
    """The --memory, in bytes and rounded up, that leaves so much for the work."""
    return max(LEAST_MEMORY, -(-(BASE_BYTES + needed) // _BUDGET_STEP) * _BUDGET_STEP)


class Workers:
    """A context manager; when it exits, no task is still running on this machine."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self.sizes = resources, resources.sizes
        self._budget = resources.bytes - BASE_BYTES
        self._usable = int(min(resources.bytes, heap.cap() - _MAPPED_BYTES)) - BASE_BYTES
        self._held = self._reserved = 0
        self._process = os.getpid()
        self._cluster: Cluster | None = None
        self._stopping = threading.Event()
        self._pool: ThreadPoolExecutor | None = None
        self.threads = max(1, min(resources.cores, self._usable // WORKER_BYTES))

    def __enter__(self) -> Self:
        if self.resources.scheduler is not None:
            from streamhier.core.runtime.cluster import Cluster

            self._cluster = Cluster(self.resources.scheduler)
            self._usable = int(min(self._usable, self._cluster.memory - BASE_BYTES))
            self.threads = max(1, min(max(self._cluster.threads, default=1), self.spare // WORKER_BYTES))
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() != self._process:  # The threads and the connection are the parent's.
            return
        self._stopping.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        if self._cluster:
            self._cluster.close()

    @property
    def spare(self) -> int:
        """The memory that is left for the work itself."""
        spare = self._usable - self._held
        if has_compiled():
            spare -= _COMPILER_BYTES
        if "pyarrow.parquet" in sys.modules:
            spare -= _PARQUET_BYTES
        return spare

    @property
    def remote(self) -> bool:
        return self._cluster is not None

    @property
    def count(self) -> int:
        return max(1, sum(self._cluster.threads)) if self._cluster else self.threads

    def share(self) -> int:
        """The memory that each of the tasks running at once may use."""
        return max(0, self.spare) // self.threads

    def hold(self, nodes: int) -> None:
        """Set aside what the driver takes to train a tree of so many nodes."""
        self._held = max(self._held, self._reserved + NODE_BYTES * nodes)

    def reserve(self, size: int, what: str) -> None:
        """Set aside what something takes in every process, before any work has started."""
        self._held = self._reserved = size
        self.threads = max(1, min(self.threads, (self._usable - size) // WORKER_BYTES))
        self.require(WORKER_BYTES, what)

    def reserve_more(self, size: int) -> None:
        """For what has been loaded since, and stays."""
        self._held, self._reserved = self._held + size, self._reserved + size

    def require(self, needed: int, what: str, *, later: int = 0) -> None:
        """The budget that a refusal names also covers what a `later` stage will need, so that there is only one."""
        if needed + self._held > self._budget:
            least = least_budget(max(needed, later) + self._held) // MB
            size = f"{least}MB"
            raise OptionError(
                f"{option.memory} is too little for {what}; the least that works is {option.memory(size)}"
            )
        if self._cluster and BASE_BYTES + needed + self._held > self._cluster.memory:
            raise self._cluster.too_small(least_budget(max(needed, later) + self._held), what)

    def stage(
        self, name: str, total: float | None, unit: str, *, quiet: bool = False
    ) -> AbstractContextManager[Advance]:
        return stage(name, total, unit, quiet=quiet or self.resources.quiet)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        here: bool = False,
        urgent: Callable[[Item], bool] = lambda item: False,
    ) -> Iterator[Result]:
        """Results in order, with only a few items in flight. `here` keeps the work in this process.

        The result of an `urgent` item is given before the next item is asked for.
        """
        cluster = None if here else self._cluster
        submit = cluster.submit if cluster else lambda task: self._executor().submit(as_task, task)
        result = cluster.result if cluster else Future.result
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                if self._stopping.is_set():
                    raise _Stopped
                pending.append(submit(partial(function, item)))
                count = self.count if cluster else self.threads  # Workers may join a cluster at any time.
                waiting = max(2, count // 2) if count > 1 else 0  # so that no worker is idle between two items
                most = 0 if urgent(item) else count + waiting
                while pending and (len(pending) >= most or pending[0].done()):
                    yield result(pending.popleft())
                    self._check_process()
            while pending:
                yield result(pending.popleft())
                self._check_process()
            mark("end of tasks")
            heap.release()
        finally:
            if os.getpid() == self._process:
                for future in pending:
                    cluster.cancel(future) if cluster else future.cancel()

    def run(self, tasks: Sequence[Task], finished: Callable[[int, Any], object]) -> None:
        """Run them as one Dask graph, roughly in order; call finished(position, result) for each."""
        if self._cluster:
            _run_on(self._cluster, tasks, finished)
            return
        from dask.threaded import get

        limit = _MemoryLimit(self.spare)
        # Of independent tasks, Dask starts the one with the greatest key first.
        keys = [f"{len(tasks) - at:012d}" for at in range(len(tasks))]
        graph = {
            key: (partial(limit.admit, task), *(keys[at] for at in task.after))
            for key, task in zip(keys, tasks, strict=True)
        }

        def after(key: str, result: Any, *_: object) -> None:
            finished(len(tasks) - int(key), result)

        get(graph, list(graph), pool=self._executor(), callbacks=[(None, None, None, after, None)], chunksize=1)
        mark("end of tasks")
        heap.release()

    def both(self, first: Callable[["Workers"], Result], second: Callable[["Workers"], Other]) -> tuple[Result, Other]:
        """Two jobs that give out tasks of their own, each with half the memory; or in turn, where that is too little.

        The rounds of a short job have too few tasks to keep all the threads busy.
        """
        if self._cluster or self.threads == 1 or self.spare < _PAIRED_BYTES:
            mark("first of two")
            result = first(self)
            mark("second of two")
            results = result, second(self)
            mark("end of two")
            return results
        self._executor()
        one, other = copy.copy(self), copy.copy(self)
        one._usable = other._usable = self._usable - self.spare // 2
        other.resources = replace(self.resources, quiet=True)
        with ThreadPoolExecutor(1, "streamhier-driver") as driver:
            later = driver.submit(second, other)
            try:
                return first(one), later.result()
            except BaseException:
                self._stopping.set()  # Otherwise Ctrl-C would wait for the second job.
                raise

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise OptionError("this stream was begun before a fork, and belongs to the parent; begin another here")

    def _executor(self) -> Executor:
        if self._pool is None:
            heap.release()
            start = partial(setattr, _thread, "stopping", self._stopping)
            self._pool = ThreadPoolExecutor(self.threads, "streamhier", initializer=start)
        return self._pool


def _run_on(cluster: "Cluster", tasks: Sequence[Task], finished: Callable[[int, Any], object]) -> None:
    """In two rounds. The results are names of files, so nothing is lost by passing them through the driver."""
    results: dict[int, Any] = {}

    def keep(positions: list[int], at: int, result: Any) -> None:
        results[positions[at]] = result
        finished(positions[at], result)

    for later in (False, True):
        positions = [at for at, task in enumerate(tasks) if bool(task.after) == later]
        ready = [partial(tasks[at].run, *map(results.get, tasks[at].after)) for at in positions]
        cluster.run(ready, partial(keep, positions))


class _MemoryLimit:
    """Admits tasks in turn while their estimates fit: Dask's threaded scheduler knows nothing of memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._turn, self._changed = threading.Lock(), threading.Condition()

    def admit(self, task: Task, *results: Any) -> Any:
        with self._holding(task.memory):
            checkpoint()
            return as_task(partial(task.run, *results), follows=len(results) > 0)

    @contextmanager
    def _holding(self, memory: int) -> Iterator[None]:
        with self._turn, self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + memory <= self._capacity)
            self._used += memory
        try:
            yield
        finally:
            if memory > WORKER_BYTES * 3 // 2:
                heap.release()
            with self._changed:
                self._used -= memory
                self._changed.notify_all()
