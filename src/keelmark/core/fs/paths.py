"""Relative paths as keelmark spells them: `/`-separated text, with "" for the root.

A name that is not UTF-8 keeps its bytes as surrogate escapes, the way `os.fsdecode` gives it.
"""

from collections.abc import Container, Iterator


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def split(path: str) -> tuple[str, str]:
    """The folder that holds `path`, and its name there."""
    folder, _, name = path.rpartition("/")
    return folder, name


def parents(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first, ending with the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Also true of two normalised absolute paths."""
    return not folder or path == folder or path.startswith(folder.rstrip("/") + "/")


def covering(path: str, folders: Container[str]) -> str | None:
    """The nearest of `folders` that is `path` or lies above it."""
    while path not in folders:
        if not path:
            return None
        path = path.rpartition("/")[0]
    return path


class Covering:
    """`covering` for many paths, of which most come folder by folder. `folders` must not change meanwhile."""

    def __init__(self, folders: Container[str]) -> None:
        self._folders = folders
        self._last = "", covering("", folders)

    def __call__(self, path: str) -> str | None:
        if path in self._folders:
            return path
        last = self._last
        if (folder := path.rpartition("/")[0]) != last[0]:
            last = self._last = folder, covering(folder, self._folders)
        return last[1]
