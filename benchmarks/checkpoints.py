"""Checkpoints of the Linux source beside plain shadow git, and jj if it is on PATH. Whole processes."""

import hashlib
import os
import shutil
import stat
import subprocess
from pathlib import Path

import keelmark
from harness import KEELMARK, Command, arguments, medians, peak_megabytes, report, scratch, seconds
from linux_tree import Jujutsu, ShadowGit, copy, edit, git, kept_copy, warm

SNAPSHOT = [KEELMARK, "snapshot"]


def fresh_first_checkpoint(tree: Path) -> float:
    if any(each.root == str(tree) for each in keelmark.list_workspaces()):
        keelmark.remove_workspace(tree)
    os.sync()
    return seconds(SNAPSHOT, cwd=tree)


def first_checkpoint(tree: Path, shadow: ShadowGit, jj: Jujutsu | None) -> None:
    warm(tree)
    theirs = shadow.checkpoint()
    (ours,) = medians(3, lambda: fresh_first_checkpoint(tree))
    report("first checkpoint: keelmark", ours, "s")
    report("first checkpoint: git", theirs, "s")
    report("first checkpoint: times faster than git", theirs / ours, "x", at_least=4)
    if jj:
        report("first checkpoint: jj", jj.checkpoint(), "s")
    size = keelmark.Workspace(tree).status().store_bytes
    git_size = sum(path.stat().st_size for path in shadow.git_dir.rglob("*") if path.is_file())
    report("store: keelmark", size / 1e6, "MB")
    report("store: as a share of git's", size / git_size, "x", at_most=1)


def one_changed_file(tree: Path, shadow: ShadowGit, jj: Jujutsu | None) -> None:
    def ours() -> float:
        edit(tree)
        return seconds(SNAPSHOT, cwd=tree)

    found = medians(15, ours, shadow.checkpoint, *([jj.edit_and_checkpoint] if jj else []))
    for name, value in zip(("keelmark, flushed", "git", "jj"), found, strict=False):
        report(f"one changed file: {name}", value * 1000, "ms")
    report("one changed file: as a share of git's time", found[0] / found[1], "x", at_most=1)


def with_200_kept(tree: Path) -> None:
    workspace = keelmark.Workspace(tree)
    while workspace.list(0).total < 200:
        edit(tree)
        workspace.snapshot()
    refs = iter([step.id for step in workspace.list(200).checkpoints[::-10]])
    unchanged, listing, restoring = medians(
        9,
        lambda: seconds(SNAPSHOT, cwd=tree),
        lambda: seconds([KEELMARK, "list"], cwd=tree),
        lambda: seconds([KEELMARK, "restore", next(refs), "kernel/fork.c", "--confirm"], cwd=tree),
    )
    report("200 kept: no-change snapshot", unchanged * 1000, "ms")
    report("200 kept: list, against that", listing / unchanged, "x", at_most=2)
    report("200 kept: restoring one file, against that", restoring / unchanged, "x", at_most=2)


def restore_drivers(tree: Path) -> None:
    """Both sides end with the files on the disk: git flushes nothing itself, so `sync` follows it."""

    def after_the_accident(*commands: Command) -> float:
        shutil.rmtree(tree / "drivers")
        os.sync()
        return seconds(*commands, cwd=tree)

    def restore() -> float:
        seconds(SNAPSHOT, cwd=tree)
        return after_the_accident([KEELMARK, "restore", "HEAD", "drivers", "--confirm"])

    def rewind() -> float:
        seconds([KEELMARK, "run", "--", "rm", "-r", "drivers"], cwd=tree)
        os.sync()
        return seconds([KEELMARK, "rewind", "--confirm"], cwd=tree)

    def checkout() -> float:
        return after_the_accident(git(tree, "checkout", "--", "drivers"), ["sync"])

    *ours, theirs = medians(5, restore, rewind, checkout)
    report("deleted drivers/: git checkout and sync", theirs, "s")
    for name, spent in zip(("restore", "rewind"), ours, strict=True):
        report(f"deleted drivers/: {name}", spent, "s")
        report(f"deleted drivers/: {name}, times as fast as git", theirs / spent, "x", at_least=1)


def fingerprint(tree: Path) -> dict[str, tuple[int, bytes]]:
    found = {}
    for folder, folders, files in os.walk(tree):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            data = Path(path).read_bytes() if stat.S_ISREG(mode) else b""
            data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else data
            found[os.path.relpath(path, tree)] = (mode, hashlib.sha256(data).digest())
    return found


def delete_and_restore(tree: Path) -> None:
    seconds(SNAPSHOT, cwd=tree)
    ignored = tuple(each.path for each in keelmark.Workspace(tree).status().ignored)
    inside = tuple(f"{path}/" for path in ignored)
    before = {
        path: row
        for path, row in fingerprint(tree).items()
        if path not in ignored and not path.startswith(inside)
    }
    shutil.rmtree(tree)
    report(
        "restoring the whole deleted tree",
        seconds([KEELMARK, "-C", tree, "restore", "HEAD", "--confirm"]),
        "s",
    )
    report(
        f"of {len(before):,} paths, those that differ",
        len(before.items() ^ fingerprint(tree).items()),
        "",
        at_most=0,
    )
    shutil.rmtree(tree)
    peak = peak_megabytes([KEELMARK, "-C", tree, "restore", "HEAD", "--confirm"])
    report("peak memory: that restore", peak, "MB", at_most=300)
    keelmark.remove_workspace(tree)
    report("peak memory: first checkpoint", peak_megabytes(SNAPSHOT, tree), "MB", at_most=300)


def a_huge_file(folder: Path) -> None:
    folder.mkdir()
    (folder / ".keelmark.toml").write_text('max_file_size = "3 GB"\n')
    subprocess.run(f"head -c {2 << 30} /dev/urandom > huge", shell=True, cwd=folder, check=True)
    report("peak memory: checkpoint of a 2 GiB file", peak_megabytes(SNAPSHOT, folder), "MB", at_most=300)
    (folder / "huge").unlink()
    peak = peak_megabytes([KEELMARK, "restore", "HEAD", "--confirm"], folder)
    assert (folder / "huge").stat().st_size == 2 << 30
    report("peak memory: restoring it", peak, "MB", at_most=300)


def scaling(folder: Path) -> None:
    trees = [folder / "small", folder / "large"]
    for tree, count in zip(trees, (15_000, 150_000), strict=True):
        for number in range(count):
            path = tree / str(number // 1500) / str(number // 30) / f"{number}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"file {number}\n" * 100)
    small, large = medians(3, *(lambda tree=tree: fresh_first_checkpoint(tree) for tree in trees))
    report("ten times the files: first checkpoint", large / small, "x", at_most=12)
    small, large = medians(5, *(lambda tree=tree: seconds(SNAPSHOT, cwd=tree) for tree in trees))
    report("ten times the files: no-change snapshot", large / small, "x", at_most=12)


def main() -> None:
    parser = arguments(__doc__, tree=True)
    parser.add_argument("--only", choices=["first", "drivers"], help="run one part, without jj")
    parser.add_argument("--copy", type=Path, help="where to copy TREE, and keep it for the next run")
    given = parser.parse_args()
    with scratch() as folder:
        tree = kept_copy(given.tree, given.copy or folder / "linux")
        shadow = ShadowGit(tree, folder / "shadow.git")
        if given.only == "first":
            first_checkpoint(tree, shadow, None)
        elif given.only == "drivers":
            restore_drivers(tree)
        else:
            jj = Jujutsu(copy(given.tree, folder / "linux-jj")) if Jujutsu.is_present() else None
            first_checkpoint(tree, shadow, jj)
            one_changed_file(tree, shadow, jj)
            with_200_kept(tree)
            restore_drivers(tree)
            delete_and_restore(tree)
            a_huge_file(folder / "huge")
            scaling(folder)


if __name__ == "__main__":
    main()
