import errno
import os
import signal
import threading
import time

import pytest

from keelmark import KeelmarkError
from keelmark.core import parallel


class Calls(parallel.Job):
    def __init__(self, function):
        self.function = function

    def do(self, task, more):
        return self.function(task, more)


class Halves(parallel.Job):
    """Splits a range down to single numbers, and says which process saw each."""

    started = False

    def do(self, task, more):
        if len(task) == 1:
            return task[0], os.getpid()
        more += [task[: len(task) // 2], task[len(task) // 2 :]]
        return None

    def start_worker(self):
        self.started = True

    def finish_worker(self):
        return "finished" if self.started else "never started", os.getpid()


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "usable_workers", lambda: 2)


def forked(function, tasks=(1, 2), **options):
    return parallel.run(Calls(function), tasks, eager=True, **options)


def assert_gone(*pids):
    for pid in pids:
        with pytest.raises(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


def test_every_task_is_done_once_and_workers_end(two_cores):
    results = list(parallel.run(Halves(), [range(3000)], workers=3, eager=True))
    workers = {pid for value, pid in results if value == "finished"}
    assert sorted(value for value, _ in results if value != "finished") == list(range(3000))
    assert len(workers) == 3
    assert {pid for _, pid in results} == workers
    assert_gone(*workers)


def test_one_worker_means_the_caller(two_cores):
    results = parallel.run(Halves(), [range(4)], workers=1, eager=True)
    assert sorted(results) == [(number, os.getpid()) for number in range(4)]


def test_a_process_with_threads_is_never_forked():
    pids = []
    thread = threading.Thread(target=lambda: pids.extend(forked(lambda *_: os.getpid(), workers=2)))
    thread.start()
    thread.join()
    assert pids == [os.getpid()] * 2


def test_cores_are_counted_without_the_linux_call(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    assert parallel.usable_workers() == 3


def test_tasks_and_results_larger_than_a_pipe(two_cores):
    tasks = [bytes([number]) * 300_000 for number in range(6)]
    assert sorted(forked(lambda task, _: task, tasks)) == tasks


def test_a_workers_error_is_raised_in_the_caller(two_cores):
    def refuse(task, more):
        raise KeelmarkError("DISK_FULL", "full", "Free some space.")

    with pytest.raises(KeelmarkError) as caught:
        list(forked(refuse))
    assert (caught.value.code, caught.value.hint) == ("DISK_FULL", "Free some space.")


def test_a_worker_that_dies_is_an_error_and_not_a_short_result(two_cores):
    caller = os.getpid()

    def die(task, more):
        assert os.getpid() != caller
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(KeelmarkError) as caught:
        list(forked(die))
    assert caught.value.code == "WORKER_DIED"


def test_a_caller_that_stops_early_ends_its_workers(two_cores):
    results = forked(lambda task, _: time.sleep(task) or os.getpid(), [60, 0])
    pid = next(results)
    results.close()
    assert_gone(pid)


def test_the_heartbeat_goes_on_while_tasks_do(two_cores, tmp_path):
    def wait_for_the_beat(task, more):
        deadline = time.monotonic() + 10
        while not (tmp_path / "beat").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return (tmp_path / "beat").exists()

    assert list(forked(wait_for_the_beat, heartbeat=(tmp_path / "beat").touch)) == [True, True]


@pytest.mark.parametrize("allowed", [0, 1])
def test_the_work_is_done_even_when_the_system_refuses_a_fork(two_cores, monkeypatch, allowed):
    forks = [os.fork] * allowed

    def fork():
        if not forks:
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        return forks.pop()()

    monkeypatch.setattr(os, "fork", fork)
    before = len(os.listdir("/dev/fd"))
    assert sorted(forked(lambda task, _: task, range(5))) == list(range(5))
    assert len(os.listdir("/dev/fd")) == before
