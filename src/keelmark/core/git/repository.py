"""The user's own git repositories. They are only read, and nothing that their config names is run."""

import os
from typing import NamedTuple

from keelmark.core import git
from keelmark.core.fs.reader import read_file
from keelmark.core.gaps import Unreadable
from keelmark.core.git.ignore import patterns

_CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")


def read_rules(path: str, dir_fd: int | None = None, *, follow: bool = True) -> bytes:
    """A small file of git's. As for git, one that cannot be read has no lines: more is captured, not less."""
    try:
        return read_file(path, dir_fd, limit=16 << 20, follow=follow)
    except Unreadable:
        return b""


class WorkTree(NamedTuple):
    """A checkout. A linked one has a `git_dir` of its own, and shares `common_dir` with the others."""

    top: str
    git_dir: str
    common_dir: str

    @property
    def is_linked(self) -> bool:
        return self.git_dir != self.common_dir

    def tracked(self) -> list[bytes]:
        """The paths in the index, sorted."""
        if not os.path.lexists(os.path.join(self.git_dir, "index")):
            return []
        listed = git.run(self.git_dir, f"--work-tree={self.top}", "-C", self.top, "ls-files", "-z")
        return listed.split(b"\0")[:-1]


def work_tree_at(folder: str) -> WorkTree | None:
    """The work tree whose top is `folder`, if it is one."""
    git_dir = os.path.join(folder, ".git")
    if not os.path.isdir(git_dir):
        pointer = read_rules(git_dir)
        if not pointer.startswith(b"gitdir:") or b"\0" in pointer:
            return None
        git_dir = os.path.normpath(os.path.join(folder, os.fsdecode(pointer[7:].strip())))
    elif _is_placeholder(git_dir):
        return None
    common = os.fsdecode(read_rules(os.path.join(git_dir, "commondir")).strip())
    return WorkTree(folder, git_dir, os.path.normpath(os.path.join(git_dir, common)))


def _is_placeholder(git_dir: str) -> bool:
    """While a command runs, Codex's sandbox keeps an empty `.git` in its own folder and in /tmp."""
    try:
        return not os.path.lexists(os.path.join(git_dir, "HEAD")) and not os.listdir(git_dir)
    except OSError:
        return not os.path.lexists(git_dir)


class StandingRules(NamedTuple):
    """The ignore rules that do not lie in the work tree, weakest first, and the files they came from."""

    texts: tuple[bytes, ...]
    fold_case: bool
    sources: tuple[str, ...]
    git_failed: bool


def config_environment() -> dict[str, str]:
    """The variables that decide where git finds the user's config."""
    chosen = {name: os.environ[name] for name in _CONFIG_VARIABLES if name in os.environ}
    return chosen | {"GIT_CONFIG_NOSYSTEM": os.environ.get("GIT_CONFIG_NOSYSTEM", "0")}


def standing_rules(work_tree: WorkTree | None) -> StandingRules:
    """The user's global ignore file and, in a work tree, `info/exclude`."""
    env = config_environment()
    folder = os.path.join(env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    sources = [env.get("GIT_CONFIG_GLOBAL", os.path.expanduser("~/.gitconfig")), f"{folder}/config"]
    listed = git.attempt(work_tree and work_tree.git_dir, "config", "-z", "--list", "--show-origin", env=env)
    fields = os.fsdecode(listed.stdout).split("\0")
    sources.append(env.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))
    if work_tree:
        sources += [f"{work_tree.common_dir}/config", f"{work_tree.git_dir}/config.worktree"]
    config = {}
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        file, (key, has_value, value) = origin.removeprefix("file:"), entry.partition("\n")
        config[key] = value if has_value else "true"  # as git reads a key with no `=`
        sources += [file] if origin.startswith("file:") else []
        if key.startswith("include"):  # what it names may be empty or missing so far
            sources.append(os.path.join(os.path.dirname(file), os.path.expanduser(value)))
        if work_tree and key.startswith("includeif.onbranch:"):
            sources += [f"{work_tree.git_dir}/HEAD", f"{work_tree.git_dir}/reftable/tables.list"]
    files = [os.path.expanduser(config.get("core.excludesfile", f"{folder}/ignore"))]
    if work_tree:
        files = [os.path.join(work_tree.top, files[0]), os.path.join(work_tree.common_dir, "info/exclude")]
    fold_case = config.get("core.ignorecase", "false").lower() not in ("false", "no", "off", "0", "")
    texts = tuple(map(read_rules, files))
    return StandingRules(texts, fold_case, (*sorted(set(sources)), *files), listed.returncode != 0)


class IgnoreText(NamedTuple):
    """An ignore file as it applies to some folder. `lead` is the path from the file's folder to that one."""

    lead: bytes
    text: bytes


def rules_above(top: str, standing: StandingRules, folder: str) -> list[IgnoreText] | None:
    """The rules that reach `folder` from `top` down, or None if they ignore `folder` itself."""
    layers = [IgnoreText(b"", text) for text in standing.texts]
    for name in os.path.relpath(folder, top).split("/") if folder != top else ():
        layers.append(IgnoreText(b"", read_rules(os.path.join(top, ".gitignore"), follow=False)))
        raw = os.fsencode(name)
        verdicts = (
            patterns(text, standing.fold_case).verdict(lead, raw, True) for lead, text in layers[::-1]
        )
        if next((verdict for verdict in verdicts if verdict is not None), False):
            return None
        layers = [IgnoreText(lead + raw + b"/", text) for lead, text in layers]
        top = os.path.join(top, name)
    return layers
