"""Spread tasks over forked workers. On small files threads are slower than one process; forks are not.

Work starts in the calling process, and workers are forked only once it has proved long enough to pay
for them. A process that has threads is never forked: there, everything runs in the caller.
"""

import gc
import os
import pickle
import select
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, Generic, TypeVar

from keelmark.core.errors import KeelmarkError

Task = TypeVar("Task")
Result = TypeVar("Result")

ALONE_SECONDS = 0.02
_TURN_SECONDS = 0.03
_HEARTBEAT_MILLISECONDS = 100
_LARGEST_SHARE = 256
_MOST_WORKERS = 8


class Job(ABC, Generic[Task, Result]):
    """Work that is made of tasks. Tasks, results and errors must pickle; the job itself need not."""

    @abstractmethod
    def do(self, task: Task, more: list[Task]) -> Result | None:
        """Do one task, and append to `more` any further tasks that it uncovers."""

    def start_worker(self) -> None:
        """Runs in each worker after the fork: let go of whatever must not be shared with the parent."""

    def finish_worker(self) -> Result | None:
        """Runs in each worker after the last task, and never in the caller."""
        return None


def usable_workers() -> int:
    threading = sys.modules.get("threading")
    if threading is not None and threading.active_count() > 1:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def run(
    job: Job[Task, Result],
    tasks: Iterable[Task],
    *,
    workers: int | None = None,
    eager: bool = False,
    share: int = _LARGEST_SHARE,
    heartbeat: Callable[[], object] = lambda: None,
) -> Generator[Result, None, None]:
    """Yield each task's result, other than None, in no fixed order.

    `eager` forks as soon as two tasks wait, for tasks that are known to be long. A worker is handed
    at most `share` tasks at once: 1 keeps long tasks from queueing behind each other. `heartbeat` is
    called in the caller several times a second while it waits for workers. Closing the generator ends them.
    """
    waiting = list(tasks)
    fork_at = time.monotonic() + (0 if eager else ALONE_SECONDS)
    while waiting:
        if len(waiting) > 1 and time.monotonic() >= fork_at:
            count = usable_workers() if workers is None else min(workers, _MOST_WORKERS)
            if count > 1 and usable_workers() > 1:
                yield from _run_forked(job, waiting, count, share, heartbeat)
            fork_at = float("inf")
        elif (result := job.do(waiting.pop(), waiting)) is not None:
            yield result


def _run_forked(
    job: Job[Task, Result], waiting: list[Task], count: int, most: int, heartbeat: Callable[[], object]
) -> Iterator[Result]:
    """Empty `waiting`, unless the system allows no worker at all: then it is left to the caller."""
    everyone: list[_Worker] = []
    try:
        with suppress(OSError):  # out of processes, memory or descriptors
            for _ in range(count):
                everyone.append(_Worker(job, everyone))
        if not everyone:
            return
        idle, busy = list(everyone), dict[int, _Worker]()
        replies = select.poll()
        for worker in everyone:
            replies.register(worker.replies, select.POLLIN)
        results: list[Result] = []
        while waiting or busy:
            while waiting and idle:
                share = min(most, max(1, len(waiting) // count))
                worker = idle.pop()
                worker.ask(waiting[-share:])
                del waiting[-share:]
                busy[worker.replies.fileno()] = worker
            yield from results  # after handing out work, so that no worker waits for the consumer
            results = []
            while not (ready := replies.poll(_HEARTBEAT_MILLISECONDS)):
                heartbeat()
            for fd, _ in ready:
                if fd not in busy:
                    raise _worker_died()
                done, unfinished = busy[fd].answer()
                results += done
                waiting += unfinished
                idle.append(busy.pop(fd))
        yield from results
        for worker in everyone:
            worker.ask(None)
        for worker in everyone:
            yield from worker.answer()[0]
    finally:
        for worker in everyone:
            worker.stop()
        for worker in everyone:  # only now, so that they end side by side
            with suppress(ChildProcessError):
                os.waitpid(worker.pid, 0)


def _worker_died() -> KeelmarkError:
    return KeelmarkError("WORKER_DIED", "a worker process ended unexpectedly", "Try again.")


class _Worker:
    requests: BinaryIO
    replies: BinaryIO

    def __init__(self, job: Job[Any, Any], others: "list[_Worker]") -> None:
        ends: list[int] = []
        try:
            ends += os.pipe()
            ends += os.pipe()
            self.pid = os.fork()
        except OSError:
            for fd in ends:
                os.close(fd)
            raise
        request_read, request_write, reply_read, reply_write = ends
        if self.pid == 0:
            try:
                inherited = [end.fileno() for other in others for end in (other.requests, other.replies)]
                for fd in (request_write, reply_read, *inherited):
                    os.close(fd)
                _serve(job, request_read, reply_write)
            finally:
                os._exit(0)
        os.close(request_read)
        os.close(reply_write)
        self.requests = os.fdopen(request_write, "wb")
        self.replies = os.fdopen(reply_read, "rb")

    def ask(self, tasks: list[Any] | None) -> None:
        try:
            pickle.dump(tasks, self.requests)
            self.requests.flush()
        except BrokenPipeError:
            raise _worker_died() from None

    def answer(self) -> tuple[list[Any], list[Any]]:
        try:
            reply = pickle.load(self.replies)
        except (EOFError, pickle.UnpicklingError):
            raise _worker_died() from None
        if isinstance(reply, BaseException):
            raise reply
        return reply[0], reply[1]

    def stop(self) -> None:
        with suppress(OSError):
            self.requests.close()
        self.replies.close()
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)


def _serve(job: Job[Any, Any], request_fd: int, reply_fd: int) -> None:
    """A worker's life. It hands unfinished tasks back after each turn, so that the load stays even."""
    gc.freeze()  # a collection would touch, and so copy, every page that came from the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    with open(request_fd, "rb") as requests, open(reply_fd, "wb") as replies:
        try:
            job.start_worker()
            while (tasks := pickle.load(requests)) is not None:
                results, until = [], time.monotonic() + _TURN_SECONDS
                while tasks and time.monotonic() < until:
                    if (result := job.do(tasks.pop(), tasks)) is not None:
                        results.append(result)
                replies.write(pickle.dumps((results, tasks)))
                replies.flush()
            last = job.finish_worker()
            replies.write(pickle.dumps(([] if last is None else [last], [])))
        except Exception as error:
            replies.write(pickle.dumps(error))
        replies.flush()
        requests.read()  # stay until the parent has read the reply, so that it sees no early hang-up
