"""List a root's past operations, and the roots that have any."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from keelmark.bundles.files.root import Gap, StrPath
from keelmark.bundles.history.records import (
    Operation,
    bytes_path_of,
    folder_of,
    read_record,
    real_root,
    require_record,
)
from keelmark.bundles.history.retention import BYTES_SUFFIX, RECORD_SUFFIX, histories_folder
from keelmark.core.errors import os_errors_as
from keelmark.core.fs import paths
from keelmark.core.gaps import Unreadable


@dataclass(frozen=True, slots=True)
class History:
    """A root's operations, newest first. `gaps` are the records that could not be read."""

    root: str
    operations: tuple[Operation, ...]
    gaps: tuple[Gap, ...]

    @property
    def undone(self) -> frozenset[str]:
        """The ids of the operations that are not in effect. An undo that was undone does not count."""
        ids: set[str] = set()
        for each in self.operations:
            if each.undoes and each.operation_id not in ids:
                ids.add(each.undoes)
        return frozenset(ids)


def bundle_operation(root: StrPath, operation_id: str) -> Operation:
    """One past operation, or `UNKNOWN_OPERATION`."""
    return require_record(real_root(root), operation_id).operation


def bundle_history(root: StrPath) -> History:
    """The operations applied to `root`, which need not exist any more. Changes nothing."""
    root = real_root(root)
    folder, operations, gaps = folder_of(root), [], []
    with os_errors_as(f"list {folder}"):
        try:
            names = sorted(name for name in os.listdir(folder) if name.endswith(RECORD_SUFFIX))
        except FileNotFoundError:
            names = []
    for path in (os.path.join(folder, name) for name in names):
        try:
            if record := read_record(path.removesuffix(RECORD_SUFFIX)):
                operations.append(record.operation)
        except Unreadable as problem:
            gaps.append(Gap(path, problem.reason, problem.detail))
    operations.sort(key=lambda each: each.applied_at, reverse=True)
    return History(root, tuple(operations), tuple(gaps))


def bundle_roots(top: StrPath) -> list[str]:
    """The folders at or under `top` that have operations on record, sorted.

    A history whose records do not name their folder is found only while that folder exists.
    """
    top, roots, unnamed = real_root(top), set(), set()
    with os_errors_as("list the histories of bundles"):
        names = os.listdir(histories_folder()) if os.path.lexists(histories_folder()) else []
        for folder in filter(os.path.isdir, (os.path.join(histories_folder(), name) for name in names)):
            records = [
                os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(RECORD_SUFFIX)
            ]
            if root := _root_in(max(records, key=os.path.getmtime, default=None)):
                roots.add(root)
            elif records:
                unnamed.add(folder)
    for folder, inner, _ in os.walk(top) if unnamed else ():
        inner[:] = [name for name in inner if name != ".git"]
        if folder_of(folder) in unnamed:
            roots.add(folder)
    return sorted(root for root in roots if paths.is_within(root, top))


def kept_copies(top: StrPath, places: Collection[str]) -> list[str]:
    """The history's files that hold, or may hold, bytes of something at or under these absolute paths."""
    found = []
    for root in bundle_roots(top):
        history = bundle_history(root)
        found += [gap.path.removesuffix(RECORD_SUFFIX) + BYTES_SUFFIX for gap in history.gaps]
        found += [
            bytes_path_of(root, each.operation_id)
            for each in history.operations
            if any(paths.covering(os.path.join(root, change.path), places) for change in each.changes)
        ]
    return sorted(filter(os.path.exists, found))


def _root_in(path: str | None) -> str | None:
    with suppress(Unreadable):
        if path and (record := read_record(path.removesuffix(RECORD_SUFFIX))):
            return record.root
    return None
