"""The changes of a bundle line by line, made without git."""

from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from keelmark.bundles.files.changes import FileChange, FileState, with_renames_joined
from keelmark.core.diff.lines import hunks_between
from keelmark.core.diff.patch import NOT_TEXT, PRIVATE, Patch
from keelmark.core.diff.renames import pair_edited, pair_renames
from keelmark.core.errors import KeelmarkError
from keelmark.core.formats.escaping import git_quoted
from keelmark.core.formats.wording import byte_size

_LARGEST_SHOWN = 4 << 20
_STATUSES = {"create": "added", "replace": "modified", "delete": "deleted", "rename": "renamed"}


def diff_lines(changes: Iterable[FileChange], private: Container[str] = ()) -> Iterator[str]:
    """A diff that `git apply` reads, as lines without their LF."""
    for change in shown_changes(changes):
        # git spells a file that becomes a symlink, or the reverse, as a delete and a create.
        is_new_kind = change.old and change.new and change.old.is_link != change.new.is_link
        for each in [replace(change, new=None), replace(change, old=None)] if is_new_kind else [change]:
            is_private = each.path in private or (each.renamed_from or each.path) in private
            patch = replace(heading_of(each), note=PRIVATE) if is_private else patch_of(each)
            yield from patch.unified(tab_after_names=True)


def shown_changes(changes: Iterable[FileChange]) -> list[FileChange]:
    """The changes that have a patch. A delete and a create of like contents are shown as one rename."""
    by_path = {change.path: change for change in changes}
    for old, new in _moves(by_path.values()).items():
        by_path[new] = replace(by_path[new], renamed_from=old)
    return [change for change in with_renames_joined(by_path.values()) if change.action in _STATUSES]


def _moves(changes: Collection[FileChange]) -> dict[str, str]:
    renamed = {change.renamed_from for change in changes}
    gone = {each.path: each.old for each in changes if each.old and not each.new and each.path not in renamed}
    arrived = {each.path: each.new for each in changes if each.new and each.action == "create"}
    states = gone | arrived

    def likeness(files: dict[str, FileState]) -> dict[str, tuple[str, bool]]:
        return {path: (state.content.sha256, state.is_link) for path, state in files.items()}

    def comparable(paths: Iterable[str]) -> list[str]:
        return [
            path for path in paths if not states[path].is_link and states[path].content.size <= _LARGEST_SHOWN
        ]

    pairs = pair_renames(
        likeness(gone), likeness(arrived), is_empty=lambda path: not states[path].content.size
    )
    rest = comparable(gone.keys() - pairs.keys()), comparable(arrived.keys() - set(pairs.values()))
    with suppress(KeelmarkError):  # bytes that are pruned or damaged are reported when their patch is made
        pairs |= pair_edited(*rest, lambda path: states[path].content.read())
    return pairs


def heading_of(change: FileChange) -> Patch:
    """A change's patch without its lines, for which nothing is read."""
    old_mode, new_mode = (f"{side.mode | 0o100000:o}" if side else None for side in (change.old, change.new))
    status = _STATUSES[change.action]
    return Patch(change.path, status, old_mode=old_mode, new_mode=new_mode, renamed_from=change.renamed_from)


def patch_of(change: FileChange) -> Patch:
    old, new, patch = change.old, change.new, heading_of(change)
    sizes = [side.content.size if side else 0 for side in (old, new)]
    if not any(sizes) or (old and new and old.content.sha256 == new.content.sha256):
        return patch
    left = git_quoted(f"a/{change.renamed_from or change.path}") if old else "/dev/null"
    right = git_quoted(f"b/{change.path}") if new else "/dev/null"
    how = f"{left} and {right} differ ({byte_size(sizes[0])} to {byte_size(sizes[1])})"
    if max(sizes) > _LARGEST_SHOWN:
        return replace(patch, note=NOT_TEXT, note_line=f"Files too large to show: {how}")
    before, after = (side.content.read() if side else b"" for side in (old, new))
    if b"\0" in before or b"\0" in after:
        return replace(patch, note=NOT_TEXT, note_line=f"Binary files {how}")
    hunks = tuple(hunks_between(before, after))
    signs = [line[0] for hunk in hunks for line in hunk.lines]
    return replace(patch, added=signs.count("+"), removed=signs.count("-"), hunks=hunks)
