"""Fork the daemon's kinds of process."""

import os
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress


def fork(job: Callable[[], object], closing: Iterable[int] = ()) -> int:
    """Run `job` in a child that first closes the descriptors in `closing`, and never returns."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        for fd in closing:
            os.close(fd)
        job()
        status = 0
    finally:
        os._exit(status)


def has_ended(pid: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(pid, os.WNOHANG)[0] != 0
    return True
