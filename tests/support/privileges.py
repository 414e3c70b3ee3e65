"""Make permission bits bind a test that runs as root."""

import ctypes
import os
from contextlib import contextmanager

_CAPABILITY_VERSION = 0x20080522


def _capabilities(call, sets):
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    assert getattr(ctypes.CDLL(None), call)(header, sets) == 0


@contextmanager
def unprivileged():
    """Drop every capability for the block, which leaves root an ordinary owner of its files.

    Changing the user id instead would shut the test out of a Python that is installed under /root.
    Forks stay unprivileged; a program started from the block does not.
    """
    if os.geteuid() != 0:
        yield
        return
    held = (ctypes.c_uint32 * 6)()
    _capabilities("capget", held)
    _capabilities("capset", (ctypes.c_uint32 * 6)(0, held[1], held[2], 0, held[4], held[5]))
    try:
        yield
    finally:
        _capabilities("capset", held)
