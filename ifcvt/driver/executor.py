"""Run tasks in other processes, local or on a Dask cluster, and survive their death.

Even one job gets a process of its own: keystone and unicorn are native code, and a crash in them
must cost one task, not the whole run.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from multiprocessing.connection import wait
from typing import Any, TypeVar

from backend.errors import InputError
from ifcvt.compilers.process import kill_compilers
from ifcvt.inputs.collector import spare_the_collector

Task = TypeVar("Task")
Answer = TypeVar("Answer")

AHEAD = 12  # tasks for each job
_SECONDS_TO_STOP = 0.5


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _become_a_worker(scratch: str) -> None:
    """Its compilers die with it, and it with its parent. Its temporary files go in `scratch`."""
    os.setpgid(0, 0)  # Ctrl-C is for the parent, which then stops its workers
    tempfile.tempdir = scratch
    spare_the_collector()

    def die(*_signal: object) -> None:
        kill_compilers()
        os._exit(1)

    def follow_the_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        kill_compilers()
        shutil.rmtree(scratch, ignore_errors=True)
        die()

    signal.signal(signal.SIGTERM, die)
    threading.Thread(target=follow_the_parent, daemon=True).start()


class Executor(AbstractContextManager["Executor"]):
    jobs = 1
    deaths: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)

    @abstractmethod
    def submit(self, work: Callable[[Task], Answer], task: Task) -> "Future[Answer]": ...

    def answer(self, future: "Future[Answer]", seconds: float | None) -> Answer:
        return future.result(seconds)

    @abstractmethod
    def recover(self) -> None:
        """Get ready for more tasks after a worker died."""

    @abstractmethod
    def close(self) -> None: ...

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def map(
        self,
        work: Callable[[Task], Answer],
        tasks: Iterable[Task],
        *,
        ahead: int = AHEAD,
        until: float | None = None,
    ) -> Iterator[tuple[Task, Answer | None]]:
        """Each task once, in order, with its answer, or with None if it kills its worker.

        At most `ahead` tasks for each job are taken from `tasks` before their turn. Raises
        `TimeoutError` if the monotonic clock passes `until` while it waits.
        """
        waiting = iter(tasks)
        running: deque[tuple[Task, Future[Answer] | None]] = deque()

        def start(task: Task) -> "Future[Answer] | None":
            try:
                return self.submit(work, task)
            except self.deaths:
                return None

        def finish(future: "Future[Answer] | None") -> Answer | None:
            seconds = until and min(max(0, until - time.monotonic()), threading.TIMEOUT_MAX / 2)
            try:
                return self.answer(future, seconds) if future else None
            except self.deaths:
                return None

        while True:
            running.extend(
                (task, start(task)) for task in islice(waiting, ahead * self.jobs - len(running))
            )
            if not running:
                return
            task, future = running.popleft()
            if (answer := finish(future)) is None:
                # Any of the running tasks may be to blame, so this one is tried again alone.
                for _, other in running:
                    finish(other)
                self.recover()
                if (answer := finish(start(task))) is None:
                    self.recover()
                running = deque(
                    (each, other if finish(other) is not None else start(each))
                    for each, other in running
                )
            yield task, answer


class LocalExecutor(Executor):
    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._pool: ProcessPoolExecutor | None = None
        self._scratch = ""

    def submit(self, work: Callable[[Task], Answer], task: Task) -> "Future[Answer]":
        if not self._pool:
            context = multiprocessing.get_context("fork")
            self._scratch = tempfile.mkdtemp(prefix="ifcvt-")
            self._pool = ProcessPoolExecutor(self.jobs, context, _become_a_worker, (self._scratch,))
        return self._pool.submit(work, task)

    def recover(self) -> None:
        self.close()

    def close(self) -> None:
        if self._pool:
            workers = list((self._pool._processes or {}).values())
            for worker in workers:
                worker.terminate()
            deadline = time.monotonic() + _SECONDS_TO_STOP
            for worker in workers:
                wait([worker.sentinel], max(0, deadline - time.monotonic()))
                worker.kill()  # native code does not stop for a signal handler
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)


class ClusterExecutor(Executor):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                "--scheduler needs Dask: install ifcvt with its 'cluster' extra"
            ) from None
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # no tracebacks
        try:
            self._client: Any = distributed.Client(address, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
        self._address = address
        self._disconnections = CancelledError, ConnectionError, distributed.comm.CommClosedError
        self.deaths = (distributed.KilledWorker,)
        self.jobs = max(1, sum(self._client.nthreads().values()))

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Dask has many errors for a lost scheduler, and its client's state tells them all."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, self._disconnections):
                raise
            raise InputError(f"the scheduler at {self._address} was lost") from None

    def submit(self, work: Callable[[Task], Answer], task: Task) -> "Future[Answer]":
        with self._connected():
            future: Future[Answer] = self._client.submit(partial(work, task), pure=False)
        return future

    def answer(self, future: "Future[Answer]", seconds: float | None) -> Answer:
        with self._connected():
            return future.result(seconds)

    def recover(self) -> None:
        """The scheduler itself runs a task again when its worker dies."""

    def close(self) -> None:
        self._client.close()


def executor_for(jobs: int | None, scheduler: str | None = None) -> Executor:
    return ClusterExecutor(scheduler) if scheduler else LocalExecutor(jobs or usable_cores())
