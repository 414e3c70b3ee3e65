"""Build folders, and describe them without using the code under test."""

import os
import stat
import subprocess
from pathlib import Path


def write(root, files):
    """Write `{path: text or bytes}` under `root`. A path that ends in `/` is a folder."""
    for name, content in files.items():
        path = Path(root, name)
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def picture(root, skip=(".git",)):
    """`{path: (mode with type, bytes or link target)}` for everything under `root`."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skip]
        for name in folders + [name for name in files if name not in skip]:
            path = Path(folder, name)
            mode = path.lstat().st_mode
            content = (
                os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            )
            found[str(path.relative_to(root))] = (mode, content)
    return found


def git(folder, *arguments, **options):
    identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "init.defaultBranch=main",
    ]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)
