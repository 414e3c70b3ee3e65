"""A working copy of the Linux source, and the peers that checkpoint it."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

from harness import seconds

_edits = itertools.count()


def copy(source: Path, target: Path) -> Path:
    """Debian's packaging ignores everything at the top, so that line is taken out."""
    subprocess.run(["cp", "-a", source, target], check=True)
    ignore = target / ".gitignore"
    ignore.write_text("".join(line for line in ignore.read_text().splitlines(True) if line != "/*\n"))
    os.sync()
    return target


def edit(tree: Path, path: str = "kernel/fork.c") -> None:
    with (tree / path).open("a") as file:
        file.write(f"/* {next(_edits)} */\n")


class ShadowGit:
    """`git add -A` and `git commit` into a repository outside the tree."""

    def __init__(self, tree: Path, git_dir: Path) -> None:
        self.git_dir = git_dir
        subprocess.run(["git", "init", "--quiet", "--bare", git_dir], check=True)
        options = ("user.name=bench", "user.email=bench@example.invalid", "gc.auto=0")
        self._git = ["git", "-C", tree, f"--git-dir={git_dir}", "--work-tree=."]
        self._git += [word for option in options for word in ("-c", option)]

    def checkpoint(self) -> float:
        return seconds([*self._git, "add", "-A"], [*self._git, "commit", "--quiet", "-m", "step"])


class Jujutsu:
    """jj keeps its store inside the tree, so it gets a copy of its own."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self._jj = ["jj", "--config", "snapshot.max-new-file-size=100MiB", "--quiet"]
        subprocess.run([*self._jj, "git", "init", "--no-colocate"], cwd=tree, check=True)

    @staticmethod
    def is_present() -> bool:
        return shutil.which("jj") is not None

    def checkpoint(self) -> float:
        return seconds([*self._jj, "util", "snapshot"], cwd=self.tree)

    def edit_and_checkpoint(self) -> float:
        edit(self.tree)
        return self.checkpoint()
