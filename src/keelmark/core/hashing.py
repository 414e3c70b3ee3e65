"""Digests of bytes, in hex."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

GIT_BLOB = "git"
"""The algorithm that names a blob in git: SHA-1 over a header with the size, then the bytes."""


def digest(algorithm: str, chunks: Iterable[bytes], size: int = 0) -> str:
    """Hash `chunks` with one of hashlib's algorithms, or with `GIT_BLOB`, which needs their total `size`."""
    name, header = ("sha1", b"blob %d\0" % size) if algorithm == GIT_BLOB else (algorithm, b"")
    state = hashlib.new(name, header, usedforsecurity=False)
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()


def hasher(algorithms: Sequence[str]) -> Callable[[Iterable[bytes]], tuple[str, ...]]:
    """A function from chunks to their digest in each of `algorithms`, in one pass. Cheap on small files."""
    blanks = [hashlib.new(name, usedforsecurity=False) for name in algorithms]

    def with_one(chunks: Iterable[bytes]) -> tuple[str, ...]:
        state = blanks[0].copy()
        for chunk in chunks:
            state.update(chunk)
        return (state.hexdigest(),)

    def with_several(chunks: Iterable[bytes]) -> tuple[str, ...]:
        states = [blank.copy() for blank in blanks]
        for chunk in chunks:
            for state in states:
                state.update(chunk)
        return tuple(state.hexdigest() for state in states)

    return with_one if len(blanks) == 1 else with_several


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
