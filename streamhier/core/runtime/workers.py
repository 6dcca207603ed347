"""Where work runs: on threads of this process or on a Dask cluster, within the memory budget."""

import copy
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar, cast

from streamhier.core.errors import OptionError
from streamhier.core.kernels.compiling import has_compiled
from streamhier.core.options.naming import option
from streamhier.core.options.resources import LEAST_MEMORY, MB, Resources
from streamhier.core.runtime import heap, trace
from streamhier.core.runtime.progress import Advance, stage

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
_JOB_BYTES = 400 * MB  # so that each of several jobs at once has room for a node with all the features
_thread = threading.local()


class Task(NamedTuple):
    run: Callable[..., Any]  # can be pickled, and run twice
    memory: int = 0
    after: tuple[int, ...] = ()  # the positions of the tasks whose results it is given; those wait for no others


@dataclass(frozen=True)
class Pending(Generic[Result]):
    """The future of a task or a job, wherever it runs."""

    _future: Future[Any]
    _number: int  # in the trace
    _cluster: "Cluster | None" = None

    def done(self) -> bool:
        return self._future.done()

    def result(self) -> Result:
        if self._cluster:
            return cast(Result, self._cluster.result(self._future))
        trace.awaited(self._number)
        return cast(Result, self._future.result())

    def cancel(self) -> None:
        if self._cluster:
            self._cluster.cancel(self._future)
        else:
            self._future.cancel()


class _Stopped(Exception):
    """Ends a task whose result is no longer wanted."""


def checkpoint() -> None:
    """Long tasks call this between kernels, so that Ctrl-C or another task's failure stops them."""
    if (stopping := getattr(_thread, "stopping", None)) and stopping.is_set():
        raise _Stopped


def thread_pool(threads: int, start: Callable[[], None]) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "streamhier", initializer=start)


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
        pending: deque[Pending[Result]] = deque()
        try:
            for item in items:
                pending.append(self.submit(partial(function, item), here=here))
                count = self.threads if here else self.count  # Workers may join a cluster at any time.
                waiting = max(2, count // 2) if count > 1 else 0  # so that no worker is idle between two items
                most = 0 if urgent(item) else count + waiting
                while pending and (len(pending) >= most or pending[0].done()):
                    yield pending.popleft().result()
                    self._check_process()
            while pending:
                yield pending.popleft().result()
                self._check_process()
            heap.release()
        finally:
            if os.getpid() == self._process:
                for one in pending:
                    one.cancel()

    def submit(self, task: Callable[[], Result], *, here: bool = False) -> "Pending[Result]":
        """`here` keeps the work in this process."""
        if self._stopping.is_set():
            raise _Stopped
        if self._cluster and not here:
            return Pending(self._cluster.submit(task), 0, self._cluster)
        number = trace.given("task")
        return Pending(self._executor().submit(trace.run, number, task), number)

    def run(self, tasks: Sequence[Task], finished: Callable[[int, Any], object], *, is_brief: bool = False) -> None:
        """Run them as one Dask graph, roughly in order; call finished(position, result) for each.

        is_brief: they take about as long as importing Dask. Unless some follow others, they then do without it.
        """
        limit = _MemoryLimit(self.spare)
        if self._cluster:
            self._cluster.run([task.run for task in tasks], [task.after for task in tasks], finished)
        elif is_brief and not any(task.after for task in tasks):
            for position, result in enumerate(self.map(limit.admit, tasks)):
                finished(position, result)
        else:
            self._run_graph(tasks, limit, finished)

    def _run_graph(self, tasks: Sequence[Task], limit: "_MemoryLimit", finished: Callable[[int, Any], object]) -> None:
        from dask.threaded import get

        numbers = dict[int, int]()
        for at in sorted(range(len(tasks)), key=lambda at: bool(tasks[at].after)):
            numbers[at] = trace.given("task", [numbers[earlier] for earlier in tasks[at].after])
        # Of independent tasks, Dask starts the one with the greatest key first.
        keys = [f"{len(tasks) - at:012d}" for at in range(len(tasks))]
        graph = {
            keys[at]: (partial(trace.run, numbers[at], limit.admit, task), *(keys[earlier] for earlier in task.after))
            for at, task in enumerate(tasks)
        }

        def after(key: str, result: Any, *_: object) -> None:
            finished(len(tasks) - int(key), result)

        get(graph, list(graph), pool=self._executor(), callbacks=[(None, None, None, after, None)], chunksize=1)
        trace.awaited(*numbers.values())
        heap.release()

    def together(self, jobs: Sequence[Callable[["Workers"], Result]], least: int = _JOB_BYTES) -> list[Result]:
        """Jobs that give out tasks of their own. They run at once, so that the tasks of one fill the gaps of another.

        Each has an even share of the memory. If that would be under `least`, they take turns.
        """
        if self.count == 1 or len(jobs) < 2 or self.spare < least * len(jobs):
            return [job(self) for job in jobs]
        self._executor()
        shares = [copy.copy(self) for _ in jobs]
        for number, share in enumerate(shares):
            share._usable = self._usable - self.spare + self.spare // len(jobs)
            share.resources = replace(self.resources, quiet=self.resources.quiet or number > 0)
        with ThreadPoolExecutor(len(jobs) - 1, "streamhier-driver") as drivers:
            others: list[Pending[Result]] = []
            for job, share in zip(jobs[1:], shares[1:], strict=True):
                number = trace.given("driver")
                others.append(Pending(drivers.submit(trace.run, number, job, share), number))
            try:
                return [jobs[0](shares[0]), *(other.result() for other in others)]
            except BaseException:
                self._stopping.set()  # Otherwise Ctrl-C would wait for the other jobs.
                raise

    def both(self, first: Callable[["Workers"], Result], second: Callable[["Workers"], Other]) -> tuple[Result, Other]:
        """`together`, for two jobs whose results are of different types."""
        jobs: list[Callable[[Workers], Any]] = [first, second]
        one, other = self.together(jobs)
        return one, other

    def preload(self, *modules: str) -> None:
        """Have a worker import what a later step will need, unless memory is too tight to hold it meanwhile."""
        if self.threads > 1 and self.spare >= 2 * _JOB_BYTES:
            self.submit(lambda: [import_module(name) for name in modules], here=True)

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise OptionError("this stream was begun before a fork, and belongs to the parent; begin another here")

    def _executor(self) -> Executor:
        if self._pool is None:
            heap.release()
            start = partial(setattr, _thread, "stopping", self._stopping)
            self._pool = thread_pool(self.threads, start)
        return self._pool


class _MemoryLimit:
    """Admits tasks in turn while their estimates fit: Dask's threaded scheduler knows nothing of memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._turn, self._changed = threading.Lock(), threading.Condition()

    def admit(self, task: Task, *results: Any) -> Any:
        with self._holding(task.memory):
            checkpoint()
            return task.run(*results)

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
