"""How an operation is stored: in two files named by its id, so finding one never lists the others.

`KEY.json` is the commit's receipt, and `KEY.bytes` its attachment: the old and new contents, end to end.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict

from keelmark.bundles.files.changes import ChangedFile, FileChange, FileState, in_brief
from keelmark.bundles.files.content import Content, verified
from keelmark.bundles.files.root import StrPath
from keelmark.bundles.history.retention import BYTES_DAYS, BYTES_SUFFIX, RECORD_SUFFIX, histories_folder
from keelmark.bundles.plan.diff import diff_lines
from keelmark.bundles.plan.plan import Heading, Plan, summarise
from keelmark.core import clock, hashing
from keelmark.core.errors import KeelmarkError
from keelmark.core.formats import versioned
from keelmark.core.formats.json_output import INTERNAL
from keelmark.core.fs.reader import CHUNK, SourceFile, read_if_present
from keelmark.core.gaps import GapReason, Unreadable
from keelmark.core.state import workspaces
from keelmark.core.transaction import Attachment, Receipt

VERSION = 2
"""Written only for an operation on a symlink, which a reader of version 1 would take for a file."""


@dataclass(frozen=True, slots=True)
class Operation:
    """An applied bundle, or an undo of the operation `undoes`. `diff` and undo need `bytes_kept`."""

    operation_id: str
    operation_type: str
    applied_at: str
    bundle_sha256: str
    approval_sha256: str
    undoes: str | None
    bytes_kept: bool
    files: tuple[ChangedFile, ...]
    changes: tuple[FileChange, ...] = field(repr=False, compare=False, metadata=INTERNAL)

    def diff(self) -> Iterator[str]:
        """The lines of a unified diff, or `HISTORY_EXPIRED` once the bytes have been pruned."""
        return diff_lines(self.changes)


@dataclass(frozen=True, slots=True)
class Record:
    """An operation, with what replay and undo need besides. `content_files` maps names to hashes."""

    operation: Operation
    result: dict[str, Any]
    new_folders: tuple[str, ...]
    content_files: dict[str, str]
    removed_folders: dict[str, int]
    root: str | None
    """The folder that it was applied to. The first release did not record it."""


class _Side(TypedDict):
    """A file before or after. Its bytes start `at` that offset in `KEY.bytes`."""

    sha256: str
    mode: int
    at: int
    size: int


_File = TypedDict("_File", {"path": str, "old": _Side | None, "new": _Side | None, "from": str | None})


@dataclass(frozen=True, slots=True)
class _Stored:
    """The contents of `KEY.json`."""

    plan: Heading
    applied_at: str
    undoes: str | None
    new_folders: tuple[str, ...]
    content_files: dict[str, str]
    files: list[_File]
    removed_folders: dict[str, int] = field(default_factory=dict)
    root: str | None = None


def folder_of(root: str) -> str:
    # Not in the workspace's own folder, whose mere presence says that checkpoints are kept here.
    return os.path.join(histories_folder(), os.path.basename(workspaces.folder_of(root)))


def _stem(root: str, operation_id: str) -> str:
    # Hashed, since ids that differ only in case are different ids.
    return os.path.join(folder_of(root), hashing.sha256(operation_id.encode(errors="replace"))[:32])


def bytes_path_of(root: str, operation_id: str) -> str:
    return _stem(root, operation_id) + BYTES_SUFFIX


def receipt_for(plan: Plan, *, undoes: str | None = None) -> Receipt:
    contents, offsets, size = list[Content](), dict[str, int](), 0

    def stored(state: FileState | None) -> _Side | None:
        nonlocal size
        if state is None:
            return None
        content = state.content
        if content.sha256 not in offsets:
            contents.append(content)
            offsets[content.sha256], size = size, size + content.size
        return _Side(sha256=content.sha256, mode=state.mode, at=offsets[content.sha256], size=content.size)

    files: list[_File] = [
        {"path": each.path, "old": stored(each.old), "new": stored(each.new), "from": each.renamed_from}
        for each in plan.changes
    ]
    record = _Stored(
        plan.heading,
        clock.stamp(),
        undoes,
        plan.new_folders,
        plan.content_files,
        files,
        plan.removed_folders,
        plan.location.path,
    )
    has_link = any(side and side.is_link for each in plan.changes for side in (each.old, each.new))
    stem = _stem(plan.location.path, plan.operation_id)
    saved = Attachment(stem + BYTES_SUFFIX, lambda: (chunk for each in contents for chunk in each.chunks()))
    text = versioned.encode(record, version=VERSION if has_link else 1).decode()
    return Receipt(stem + RECORD_SUFFIX, text + "\n", (saved,))


def has_operation(root: str, operation_id: str) -> bool:
    return os.path.exists(_stem(root, operation_id) + RECORD_SUFFIX)


def find_record(root: str, operation_id: str) -> Record | None:
    stem = _stem(root, operation_id)
    try:
        return read_record(stem)
    except Unreadable as problem:
        message = f"could not read the record of {operation_id}, {stem}{RECORD_SUFFIX}: {problem}"
        raise KeelmarkError("HISTORY_DAMAGED", message, "Other ids are not affected.") from None


def require_record(root: str, operation_id: str) -> Record:
    record = find_record(root, operation_id)
    if record is None:
        message = f"no operation {operation_id} is recorded for {root}"
        raise KeelmarkError("UNKNOWN_OPERATION", message, "`keelmark bundle history` lists them.")
    return record


def real_root(root: StrPath) -> str:
    return os.path.realpath(os.path.expanduser(root))


def read_record(stem: str) -> Record | None:
    data = read_if_present(stem + RECORD_SUFFIX)
    if data is None:
        return None
    try:
        stored = versioned.decode(data, _Stored, what=stem + RECORD_SUFFIX, version=VERSION)
        return _record(stored, stem + BYTES_SUFFIX)
    except (ValueError, KeyError):  # also a time that is none, or half of a rename
        raise Unreadable(GapReason.PARSE_ERROR, "it is damaged") from None


def _record(stored: _Stored, bytes_path: str) -> Record:
    def state(side: _Side | None) -> FileState | None:
        if side is None:
            return None
        chunks = partial(_saved_chunks, bytes_path, side["at"], side["size"], side["sha256"])
        return FileState(Content(side["size"], side["sha256"], chunks), side["mode"])

    changes = tuple(
        FileChange(each["path"], state(each["old"]), state(each["new"]), each["from"])
        for each in stored.files
    )
    heading = stored.plan
    operation = Operation(
        heading["operation_id"],
        heading["operation_type"],
        clock.stamp(clock.seconds_of(stored.applied_at)),
        heading["bundle_sha256"],
        heading["approval_sha256"],
        stored.undoes,
        os.path.exists(bytes_path),
        in_brief(changes),
        changes,
    )
    result = summarise(heading, changes)
    return Record(
        operation, result, stored.new_folders, stored.content_files, stored.removed_folders, stored.root
    )


def _saved_chunks(path: str, start: int, size: int, sha256: str) -> Iterator[bytes]:
    def damaged(why: object = "they do not match their hash") -> KeelmarkError:
        return KeelmarkError("HISTORY_DAMAGED", f"could not use the saved bytes in {path}: {why}")

    end = start + size
    try:
        with SourceFile(path) as file:
            chunks = (os.pread(file.fd, min(CHUNK, end - at), at) for at in range(start, end, CHUNK))
            yield from verified(chunks, sha256, damaged)
    except OSError as error:
        raise damaged(error.strerror) from error
    except Unreadable as problem:
        if problem.reason is GapReason.NOT_FOUND:
            raise expired() from None
        raise damaged(problem) from None


def expired() -> KeelmarkError:
    return KeelmarkError(
        "HISTORY_EXPIRED", f"this operation's bytes are gone; they are kept {BYTES_DAYS} days"
    )
