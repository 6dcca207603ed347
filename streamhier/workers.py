"""Where work runs: on threads of this process or on a Dask cluster, within the memory budget."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from streamhier import heap
from streamhier.compiling import has_compiled
from streamhier.errors import OptionError
from streamhier.options import LEAST_MEMORY, MB, Resources
from streamhier.progress import Advance, stage, timed

Item = TypeVar("Item")
Result = TypeVar("Result")

BASE_BYTES = 250 * MB  # the interpreter, libraries, kernels and idf table, and what the allocator keeps in hand
_COMPILER_BYTES = 70 * MB  # what stays behind in a process that has had to compile the kernels
_MAPPED_BYTES = 56 * MB  # stacks and freed blocks, which count against a cap on the heap without being resident
_BUDGET_STEP = 16 * MB
NODE_BYTES = 600
WORKER_BYTES = 75 * MB  # the least that keeps a worker busy
_thread = threading.local()


class Task(NamedTuple):
    run: Callable[[], Any]  # can be pickled, and run twice
    memory: int = 0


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
        self.resources = resources
        self._budget = resources.bytes - BASE_BYTES
        self._usable = int(min(resources.bytes, heap.cap() - _MAPPED_BYTES)) - BASE_BYTES
        self._held = 0
        self._process = os.getpid()
        self._client: Any = None
        self._stopping = threading.Event()
        self._pool: ThreadPoolExecutor | None = None
        self.threads = max(1, min(resources.cores, self._usable // WORKER_BYTES))

    def __enter__(self) -> Self:
        if self.resources.scheduler is not None:
            self._client = _connect(self.resources.scheduler)
            self.threads = max(1, min(max(self._client.nthreads().values(), default=1), self.spare // WORKER_BYTES))
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() != self._process:  # The threads and the connection are the parent's.
            return
        self._stopping.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        if self._client is not None and self._client is not self.resources.scheduler:
            self._client.close()

    @property
    def spare(self) -> int:
        """The memory that is left for the work itself."""
        return self._usable - self._held - _COMPILER_BYTES * has_compiled()

    @property
    def remote(self) -> bool:
        return self._client is not None

    @property
    def count(self) -> int:
        return max(1, sum(self._client.nthreads().values())) if self.remote else self.threads

    def share(self) -> int:
        """The memory that each of the tasks running at once may use."""
        return max(0, self.spare) // self.threads

    def hold(self, nodes: int) -> None:
        """Set aside what the driver takes to train a tree of so many nodes."""
        self._held = max(self._held, NODE_BYTES * nodes)

    def require(self, needed: int, what: str, *, later: int = 0) -> None:
        """The budget that a refusal names also covers what a `later` stage will need, so that there is only one."""
        if needed + self._held > self._budget:
            least = least_budget(max(needed, later) + self._held) // MB
            raise OptionError(f"--memory is too little for {what}; the least that works is --memory {least}MB")

    def stage(
        self, name: str, total: float | None, unit: str, *, quiet: bool = False
    ) -> AbstractContextManager[Advance]:
        return stage(name, total, unit, quiet=quiet or self.resources.quiet)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item], *, here: bool = False) -> Iterator[Result]:
        """Results in order, with only a few items in flight. `here` keeps the work in this process."""
        remote = self.remote and not here
        executor = self._client.get_executor(pure=False) if remote else self._executor()
        count = self.count if remote else self.threads
        pending: deque[Future[Result]] = deque()
        window = count + (count > 1) * max(2, count // 2)
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                while pending and (len(pending) >= window or pending[0].done()):
                    yield pending.popleft().result()
                    self._check_process()
            while pending:
                yield pending.popleft().result()
                self._check_process()
            heap.release()
        finally:
            for future in pending:
                future.cancel()

    def run(self, tasks: Sequence[Task], finished: Callable[[int, Any], object]) -> None:
        """Run independent tasks as a Dask graph, roughly in order; call finished(position, result) for each."""
        if self.remote:
            _run_remotely(self._client, tasks, finished)
            return
        from dask.threaded import get

        gate = _Gate(self.spare)
        # Of independent tasks, Dask starts the one with the greatest key first.
        graph = {f"{len(tasks) - at:012d}": (partial(gate.admit, task),) for at, task in enumerate(tasks)}

        def after(key: str, result: Any, *_: object) -> None:
            finished(len(tasks) - int(key), result)

        get(graph, list(graph), pool=self._executor(), callbacks=[(None, None, None, after, None)], chunksize=1)
        heap.release()

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise OptionError("this stream was begun before a fork, and belongs to the parent; begin another here")

    def _executor(self) -> Executor:
        if self._pool is None:
            heap.release()
            start = partial(setattr, _thread, "stopping", self._stopping)
            self._pool = ThreadPoolExecutor(self.threads, "streamhier", initializer=start)
        return self._pool


class _Gate:
    """Admits tasks in turn while their estimates fit: Dask's threaded scheduler knows nothing of memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._turn, self._changed = threading.Lock(), threading.Condition()

    def admit(self, task: Task) -> Any:
        with self._holding(task.memory), timed("task"):
            checkpoint()
            return task.run()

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


def _connect(scheduler: Any) -> Any:
    if not isinstance(scheduler, str):
        return scheduler
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs dask.distributed: install streamhier's `cluster` extra") from None
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"--scheduler {scheduler}: {error}; check that `dask scheduler` runs there") from None


def _run_remotely(client: Any, tasks: Sequence[Task], finished: Callable[[int, Any], object]) -> None:
    from distributed import as_completed

    futures = {client.submit(task.run, pure=False, priority=-at): at for at, task in enumerate(tasks)}
    try:
        for future in as_completed(list(futures), loop=client.loop):
            finished(futures.pop(future), future.result())
            future.release()
    finally:
        client.cancel(list(futures))
