"""Hold a bundle's writes against a root, and make the plan. Nothing is changed."""

import os
from functools import partial

from keelmark.bundles.document import front_matter, strict_json
from keelmark.bundles.document.edits import append_text, apply_edits, as_utf8
from keelmark.bundles.document.loading import Bundle
from keelmark.bundles.document.writes import Request, Write, read_request, require_declared_hash
from keelmark.bundles.files.changes import LINK, FileChange, FileState, digest_of
from keelmark.bundles.files.clearing import Clearing
from keelmark.bundles.files.content import Content
from keelmark.bundles.files.root import Root
from keelmark.bundles.obsidian.expansion import expand
from keelmark.bundles.obsidian.wikilinks import broken_links
from keelmark.bundles.plan.plan import Plan
from keelmark.bundles.plan.symlinks import check_symlinks
from keelmark.bundles.rules import limits, names
from keelmark.bundles.rules.faults import Faults, malformed
from keelmark.core.errors import ConflictError
from keelmark.core.fs import durable, paths
from keelmark.core.places import state_folder
from keelmark.core.progress import Progress

_VAULT_FILE_MODE = 0o600


def make_plan(root: Root, bundle: Bundle, progress: Progress) -> Plan:
    faults = Faults()
    with faults.noted():
        request = read_request(bundle, faults, progress)
        plan = _Planner(root, bundle, request, faults).plan(progress)
    root.require_same()  # first, since a swapped root explains any other fault
    faults.raise_any()
    return plan


class _Planner:
    def __init__(self, root: Root, bundle: Bundle, request: Request, faults: Faults) -> None:
        self.root, self.bundle, self.request, self.faults = root, bundle, request, faults
        self.new_mode = _VAULT_FILE_MODE if bundle.is_vault else durable.default_mode()
        self.state = names.fold(os.path.realpath(state_folder()))
        self.expanded = bundle.fields
        self.leaving = [write.path for write in request.writes if write.is_leaving]
        self.clearing = Clearing(root, self.leaving)

    def plan(self, progress: Progress) -> Plan:
        if names.is_in_git(self.root.location.path):
            raise names.reserved(self.root.location.path, "git")
        if self.bundle.is_vault:
            with self.faults.noted():
                self.expanded = expand(self.bundle, self.request, self.root, self.faults)
        changes, writes, size = list[FileChange](), self.request.writes, 0
        for done, write in enumerate(writes):
            progress("Checking files", done, len(writes))
            with self.faults.noted(write.path):
                changes += self._changes(write)
                size += new.content.size if (new := changes[-1].new) else 0
            limits.require_total(0, size)
        pins = self._pins()
        check_symlinks(self.root, changes, self.faults)
        written = [each.path for each in changes if each.new]
        folders = dict.fromkeys(folder for path in written for folder in self.clearing.missing_folders(path))
        if self.request.removes_empty_folders:
            self.clearing.remove_emptied(
                (each for path in self.leaving for each in paths.parents(path)), written
            )
        bundle, is_expanded = self.bundle, self.expanded is not self.bundle.fields
        return Plan(
            self.root.location,
            self.root.identity,
            bundle.operation_id,
            bundle.operation_type,
            bundle.sha256,
            strict_json.canonical_sha256(self.expanded) if is_expanded else bundle.sha256,
            tuple(changes),
            pins,
            tuple(folders),
            (*self.request.warnings, *broken_links(self.root, changes)),
            {name: digest for each in writes for name, digest in each.unpinned_files.items()},
            self.clearing.removed_folders,
            read_from={each.path: each.read_from for each in writes if each.read_from},
        )

    def _changes(self, write: Write) -> list[FileChange]:
        # A write of bytes to a symlink may be meant for the file behind it. A pin shows that it is not.
        is_pinned = (
            write.mode == "replace" and write.path in self.request.expected and not self.bundle.is_vault
        )
        links = write.is_leaving or write.is_link or is_pinned
        old = self._target(write.path, self.root if write.is_leaving else self.clearing, links=links)
        if write.mode == "create" or (write.mode == "append" and old is None):
            _require_absent(write.path, old)
            return [FileChange(write.path, None, self._new_state(write, write.content, self.new_mode))]
        if old is None:
            message = f"{write.path} does not exist, so there is nothing to {write.mode}"
            raise ConflictError(
                "REPLACE_TARGET_MISSING", message, "Check the path. A new file needs `create`."
            )
        if write.mode == "delete":
            return [FileChange(write.path, old, None)]
        if write.to is not None:
            _require_absent(write.to, self._target(write.to, self.clearing))
            if old.is_link and write.permissions is not None:
                raise malformed(f"{write.path} is a symlink, which has no permissions")
            moved = FileChange(write.to, None, self._new_state(write, old.content, old.mode), write.path)
            return [FileChange(write.path, old, None), moved]
        content = write.content
        if write.mode == "edit":
            edit = partial(as_utf8, change=partial(apply_edits, write.path, write.edits))
            content = require_declared_hash(write, old.content.transformed(write.path, edit))
        elif write.mode == "append":
            content = self._appended(write, old.content)
        mode = self.new_mode if old.is_link else old.mode
        return [FileChange(write.path, old, self._new_state(write, content, mode))]

    def _appended(self, write: Write, old: Content) -> Content:
        added = write.content
        assert added is not None
        if not write.is_text:
            return old.transformed(write.path, lambda data: data.extend(added.read()))
        # The NULs are those of UTF-16.
        if old.size and not old.read()[-2:].rstrip(b"\0").endswith(b"\n") and added.read()[:1] not in b"\r\n":
            self.request.warnings.append(
                f"{write.path} ends in no newline, so the new text joins its last line"
            )
        return old.transformed(write.path, lambda data: as_utf8(data, partial(append_text, added.read())))

    def _new_state(self, write: Write, content: Content | None, mode: int) -> FileState:
        assert content is not None
        if write.is_link:
            return FileState(content, LINK)
        if write.metadata:
            merge = partial(as_utf8, change=partial(front_matter.merge, write.path, write.metadata))
            content = content.transformed(write.path, merge)
            if self.expanded is self.bundle.fields:
                self.expanded = {**self.expanded, "writes": list(self.expanded["writes"])}
            listed = self.expanded["writes"]
            listed[write.index] = {**listed[write.index], "expanded_sha256": content.sha256}
        limits.require_file_size(write.path, content.size)
        return FileState(content, mode if write.permissions is None else write.permissions)

    def _target(self, path: str, place: Root | Clearing, *, links: bool = False) -> FileState | None:
        if paths.is_within(names.fold(os.path.join(self.root.location.path, path)), self.state):
            raise names.reserved(path, "keelmark's state folder")
        return self._as_expected(path, place.look(path, links=links))

    def _pins(self) -> tuple[FileChange, ...]:
        pins, written = [], self.request.paths.union(each.to or each.path for each in self.request.writes)
        for path in self.request.expected:
            if path not in written:
                with self.faults.noted(path):
                    found = self._as_expected(path, self.root.look(path, limited=False))
                    pins.append(FileChange(path, found, found))
        return tuple(pins)

    def _as_expected(self, path: str, found: FileState | None) -> FileState | None:
        digest = digest_of(found)
        if (expected := self.request.expected.get(path, digest)) != digest:
            raise ConflictError(
                "EXPECTED_HASH_MISMATCH",
                f"{path} is {digest or 'absent'}, but the bundle expects it to be {expected or 'absent'}",
                "The file has changed since the bundle was written. Read it again, and make a new bundle.",
            )
        return found


def _require_absent(path: str, found: FileState | None) -> None:
    if found is not None:
        hint = "Choose another name, or change the file with `replace` or `edit`."
        raise ConflictError("CREATE_TARGET_EXISTS", f"{path} already exists", hint)
