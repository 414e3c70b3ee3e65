"""Random changes to a folder."""

import os
import shutil
from pathlib import Path

from support.trees import write

NAMES = [
    "a",
    "b",
    "c.log",
    "d d",
    "-e",
    "é",
    "日\n本",
    os.fsdecode(b"\xff"),
    ".GIT",
    "git~1",
    "%keelmark",
    "a.b",
    "a0",
]
FILE_MODES = [0o644, 0o755, 0o600, 0o664, 0o444, 0o711, 0o640]
FOLDER_MODES = [0o755, 0o700, 0o775, 0o750]


def _remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def mutate(root, chance, *, repositories=False, ignore_files=False):
    """One random operation. A folder that holds a repository is never moved or removed."""
    folders = []
    for folder, inner, _ in os.walk(root):
        inner[:] = sorted(name for name in inner if name != ".git")
        folders.append(Path(folder))
    folder = chance.choice(folders)
    path = folder / chance.choice(NAMES)
    if any(each.is_relative_to(path) and (each / ".git").exists() for each in folders):
        return
    action = chance.choice(
        ["file"] * 4 + ["folder"] * 3 + ["link", "remove", "mode", "move", "append", "special"]
    )
    if action == "append" and path.is_file() and not path.is_symlink():
        with path.open("ab") as file:
            file.write(chance.randbytes(5))
    elif action == "mode" and path.exists() and not path.is_symlink():
        path.chmod(chance.choice(FOLDER_MODES if path.is_dir() else FILE_MODES))
    elif action == "move":
        target = chance.choice(folders) / chance.choice(NAMES)
        if os.path.lexists(path) and not os.path.lexists(target) and not target.is_relative_to(path):
            path.rename(target)
    elif action == "special" and repositories:
        write(folder, {".git/HEAD": "ref: refs/heads/main\n"})
    elif action == "special" and ignore_files:
        lines = chance.sample(["*.log", "a", "b/", "!a", "/a0", "a/*", "!c.log"], chance.randrange(3))
        write(folder, {".gitignore": "\n".join(lines)})
    elif action == "folder":
        if path.is_symlink() or not path.is_dir():
            _remove(path)
            path.mkdir(chance.choice(FOLDER_MODES))
    elif action in ("file", "link", "remove"):
        _remove(path)
        if action == "link":
            path.symlink_to(chance.choice([*NAMES, "..", "/nowhere"]))
        elif action == "file":
            path.write_bytes(chance.randbytes(chance.choice([0, 1, 20, 5000])))
            path.chmod(chance.choice(FILE_MODES))
