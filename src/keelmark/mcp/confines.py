"""The limits that the server keeps to: its own workspace, and no change to a file unless that is allowed."""

import os

from keelmark.core import paths
from keelmark.core.errors import KeelmarkError


def inside(root: str, path: str) -> str:
    """The real place that `path` names from `root`, if with every link followed it is still in there."""
    if "\0" in path or not paths.is_within(real := os.path.realpath(os.path.join(root, path)), root):
        hint = "Give a path relative to the workspace's root."
        raise KeelmarkError("OUTSIDE_WORKSPACE", f"`{path}` is not inside {root}", hint)
    return real


def unsettled(what: str, command: str) -> KeelmarkError:
    """Taking a checkpoint or a sweep first settles interrupted work, and that moves the user's files."""
    message = f"an interrupted {what} must be settled first, and this server may not change files"
    return KeelmarkError("WRITES_NOT_ALLOWED", message, f"Ask the user to run `{command}`.")
