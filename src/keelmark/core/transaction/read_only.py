"""Work inside folders whose owner has lost the write bit, as after `chmod -R a-w`.

Such a folder is named in the journal and opened before anything is staged. To the steps it is an open
folder whose final mode is set last. A rollback closes it again, once the spare names are gone.
"""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import replace

from keelmark.core.fs import paths
from keelmark.core.fs.walk import Tree
from keelmark.core.transaction.changes import Change, Kind, Version, is_folder


def folders_in_the_way(tree: Tree, changes: list[Change], may_open: Callable[[str], bool]) -> dict[str, int]:
    """The mode of each read-only folder of this user's in which `changes` make or remove a name."""
    found = {}
    for folder in sorted({paths.split(each.path)[0] for each in changes if _renames(each)}):
        info = tree.lstat(folder)
        is_ours = info and stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid()
        if info and is_ours and info.st_mode & 0o700 == 0o500 and may_open(folder):
            found[folder] = info.st_mode & 0o777
    return found


def _renames(change: Change) -> bool:
    return change.old != change.new and not (is_folder(change.old) and is_folder(change.new))


def once_opened(changes: list[Change], opened: Mapping[str, int]) -> list[Change]:
    """The same changes, starting from the opened folders, and ending with each as it should be left."""
    if not opened:
        return changes
    by_path = {change.path: change for change in changes}
    for folder, mode in opened.items():
        closed = Version(Kind.FOLDER, mode)
        change = by_path.get(folder) or Change(folder, closed, closed)
        if change.old == closed:  # otherwise it has changed underneath, which its step will report
            by_path[folder] = replace(change, old=Version(Kind.FOLDER, mode | 0o200))
    return list(by_path.values())
