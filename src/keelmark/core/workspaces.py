"""The list of workspaces. Each has a folder in the state folder, keyed by its root's real path."""

import json
import os
import re
from dataclasses import asdict, dataclass

from keelmark.core import durable, hashing
from keelmark.core.errors import require_version
from keelmark.core.gaps import Unreadable
from keelmark.core.places import state_folder
from keelmark.core.reader import read_file

VERSION = 1

_RECORD = "workspace.json"


@dataclass(frozen=True, slots=True)
class Registration:
    """`chosen` is set by `init`. `inode` tells the root from a later folder of the same name."""

    root: str
    chosen: bool = False
    inode: int | None = None


def folder_of(root: str) -> str:
    """Where the state of the workspace at the real path `root` is, or would be."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", os.path.basename(root)).strip("-")[:40] or "workspace"
    return state_folder("workspaces", f"{name}-{hashing.sha256(os.fsencode(root))[:16]}")


def _read(folder: str) -> Registration | None:
    path = os.path.join(folder, _RECORD)
    try:
        stored = json.loads(read_file(path))
        require_version(path, stored["version"], VERSION)
        return Registration(stored["root"], stored["chosen"], stored["inode"])
    except (Unreadable, ValueError, KeyError, TypeError):
        return None


def registration(root: str) -> Registration | None:
    """What is known of a workspace. One whose record is damaged is still found, by its folder."""
    folder = folder_of(root)
    if not os.path.isdir(folder):
        return None
    found = _read(folder)
    return found if found is not None and found.root == root else Registration(root)


def register(root: str, *, chosen: bool = False) -> None:
    """Put a workspace on the list, as the folder that it is now. One that was chosen stays so."""
    folder = folder_of(root)
    known = _read(folder)
    inode = os.stat(root).st_ino if os.path.isdir(root) else None
    wanted = Registration(root, chosen or (known is not None and known.chosen), inode)
    if wanted != known:
        durable.make_folders(folder)
        record = json.dumps({"version": VERSION, **asdict(wanted)})
        durable.write_file(os.path.join(folder, _RECORD), record.encode() + b"\n")


def known_workspaces() -> list[Registration]:
    top = state_folder("workspaces")
    names = os.listdir(top) if os.path.isdir(top) else []
    found = (_read(os.path.join(top, name)) for name in names if not name.startswith("."))
    return sorted((each for each in found if each is not None), key=lambda each: each.root)
