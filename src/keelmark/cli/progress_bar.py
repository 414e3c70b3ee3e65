"""A progress bar on stderr, for work that lasts past half a second.

It draws from the callback and starts no thread, because the library forks workers.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from keelmark.core.progress import Progress, silent

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_WIDTH = 24
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    first = due = time.monotonic() + _QUIET_SECONDS

    def draw(activity: str, done: int, total: int | None) -> None:
        nonlocal due
        if (now := time.monotonic()) < due:
            return
        due = now + _REDRAW_SECONDS
        if total:
            filled = min(_WIDTH, _WIDTH * done // total)
            line = f"{activity} [{'#' * filled}{'.' * (_WIDTH - filled)}] {done:,}/{total:,}"
        else:
            line = f"{activity}: {done:,}"
        sys.stderr.write(_ERASE_LINE + line[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1])
        sys.stderr.flush()

    try:
        yield draw
    finally:
        if due != first:
            sys.stderr.write(_ERASE_LINE)
            sys.stderr.flush()
