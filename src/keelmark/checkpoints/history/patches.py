"""Line-by-line diffs of changed files, made by git.

Each batch of files goes into two throwaway trees under numbers, so one run of git serves them all
and no name, however odd, has to pass through it.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, groupby
from typing import NamedTuple

from keelmark.checkpoints.history.texts import Texts
from keelmark.checkpoints.model import FILES, PathChange
from keelmark.checkpoints.store import trees
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.encoding import Type
from keelmark.checkpoints.store.objects import ObjectStore, damaged
from keelmark.checkpoints.store.store import Store
from keelmark.core import git
from keelmark.core.diff.hunks import parse_hunks
from keelmark.core.diff.patch import NOT_TEXT, PRIVATE, Patch
from keelmark.core.gaps import Unreadable
from keelmark.core.transaction.changes import Kind, Version

_FILES_AT_ONCE = 500


def _mode(version: Version | None) -> str | None:
    prefixes = {Kind.FILE: "100", Kind.LINK: "120", Kind.FOLDER: "040"}
    return None if version is None else f"{prefixes[version.kind]}{version.mode:03o}"


def patches(
    texts: Texts, changes: Sequence[PathChange], most_lines: int | None = None, *, context: int = 3
) -> Iterator[Patch]:
    """One patch for each change, with `context` unchanged lines around each hunk."""
    for start in range(0, len(changes), _FILES_AT_ONCE):
        with tempfile.TemporaryDirectory(prefix="keelmark-diff-") as scratch:
            blanks, old, new = _numbered_trees(texts, changes[start : start + _FILES_AT_ONCE], scratch)
            done = 0
            for number, lines in _diff_by_number(texts.store, scratch, [f"-U{context}", old, new]):
                yield from blanks[done:number]
                yield _filled(blanks[number], lines, most_lines)
                done = number + 1
            yield from blanks[done:]


class _Numbered(NamedTuple):
    """Patches that have no lines yet, and the two trees that hold their sides."""

    blanks: list[Patch]
    old: str
    new: str


def _numbered_trees(texts: Texts, changes: Sequence[PathChange], scratch: str) -> _Numbered:
    objects = ObjectStore(scratch)
    os.makedirs(objects.pack_folder)
    blanks: list[Patch] = []
    sides: tuple[list[trees.RawEntry], list[trees.RawEntry]] = ([], [])
    with Batch(objects, packed=True) as batch:
        for number, change in enumerate(changes):
            blank = _blank(change)
            try:
                pairs = ((blank.renamed_from or change.path, change.old), (change.path, change.new))
                oids = [None if _is_opaque(change) else _blob(texts, batch, *each) for each in pairs]
            except Unreadable as problem:
                blank, oids = replace(blank, note=str(problem)), [None, None]
            blanks.append(blank)
            for side, oid in zip(sides, oids, strict=True):
                side += [(trees.FILE, b"%06d" % number, oid)] if oid else []
        old, new = (trees.write_raw(batch, side).hex() for side in sides)
        batch.take()
    return _Numbered(blanks, old, new)


def _is_opaque(change: PathChange) -> bool:
    """Whether there are no lines to show, or none that may be shown."""
    is_only_moved = (
        change.old is not None and change.new is not None and change.old.digest == change.new.digest
    )
    return change.part != FILES or change.status == "unknown" or is_only_moved


def _blank(change: PathChange) -> Patch:
    note = None
    if change.status == "unknown":
        note = f"unknown: left out as {change.reason}"
    elif change.kind is Kind.FOLDER:
        note = "folder"
    elif change.part != FILES:
        note = PRIVATE
    moved_from = change.renamed_from if change.status == "renamed" else None
    old_mode, new_mode = _mode(change.old), _mode(change.new)
    return Patch(
        change.path, change.status, old_mode=old_mode, new_mode=new_mode, note=note, renamed_from=moved_from
    )


def _blob(texts: Texts, batch: Batch, path: str, version: Version | None) -> bytes | None:
    if version is None or version.kind is Kind.FOLDER:
        return None
    if (
        texts.store.objects.has(oid := bytes.fromhex(version.digest))
        and oid not in texts.store.objects.unwritten
    ):
        return oid
    return batch.add(Type.BLOB, texts.read(path, version))


def _diff_by_number(
    store: Store, scratch: str, arguments: list[str]
) -> Iterator[tuple[int, Iterator[bytes]]]:
    """Each file's number and its lines, which must be read before the next file is asked for."""
    env = git.borrowing(store.git_dir) | {"GIT_OBJECT_DIRECTORY": f"{scratch}/objects"}
    with git.start(
        store.git_dir, ["diff-tree", "-p", *arguments], env=env, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        number = -1

        def number_of(raw: bytes) -> int:
            nonlocal number
            number = int(raw[-7:]) if raw.startswith(b"diff --git ") else number
            return number

        for each, lines in groupby(process.stdout, number_of):
            yield each, dropwhile(lambda raw: not raw.startswith((b"@@", b"Binary")), lines)
    if process.returncode:
        raise damaged("a changed file")


def _filled(blank: Patch, raw_lines: Iterator[bytes], most: int | None) -> Patch:
    lines, signs = list[str](), [0] * 256
    for raw in raw_lines:
        if raw.startswith(b"Binary"):
            return replace(blank, note=NOT_TEXT)
        signs[raw[0]] += 1
        if most is None or len(lines) < most:
            lines.append(raw[:-1].decode(errors="surrogateescape"))
    return replace(blank, added=signs[ord("+")], removed=signs[ord("-")], hunks=parse_hunks(lines))
