"""What a bundle would do to one root as it is now, and the hash that approves exactly that."""

import json
import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

from keelmark.bundles.files.changes import ChangedFile, FileChange, FileState, digest_of, in_brief
from keelmark.bundles.files.root import Identity, Location
from keelmark.bundles.plan.diff import diff_lines
from keelmark.core import hashing


class Heading(TypedDict):
    """What is said of a plan as a whole, in its result and in the history."""

    operation_id: str
    operation_type: str
    bundle_sha256: str
    input_bundle_sha256: str
    expanded_bundle_sha256: str
    vault_identity: dict[str, int]
    approval_sha256: str


@dataclass(frozen=True)
class Plan:
    """The exact changes that a bundle would make to one root.

    `pins` are files that were only read. `new_folders` are top first, with "" for a missing root.
    `removed_folders` has the permissions of each, and `folder_modes` those of new folders that had some.
    `content_files` has the name and hash of each one whose hash the bundle does not declare.
    `read_from` has the real path of each `content_file`, by the path that it is written to.
    """

    location: Location
    identity: Identity
    operation_id: str
    operation_type: str
    bundle_sha256: str
    expanded_bundle_sha256: str
    changes: tuple[FileChange, ...]
    pins: tuple[FileChange, ...] = ()
    new_folders: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    content_files: dict[str, str] = field(default_factory=dict, hash=False)
    removed_folders: dict[str, int] = field(default_factory=dict, hash=False)
    folder_modes: dict[str, int] = field(default_factory=dict, hash=False)
    read_from: dict[str, str] = field(default_factory=dict, hash=False)

    @cached_property
    def approval_sha256(self) -> str:
        def side(state: FileState | None) -> tuple[str, int] | None:
            return (state.content.sha256, state.mode) if state else None

        root = (self.location.path, self.location.exists, self.identity)
        targets = [(change.path, side(change.old), side(change.new)) for change in self.changes]
        covered: list[object] = ["keelmark.approval.v1", root, self.expanded_bundle_sha256, targets]
        if self.removed_folders:
            covered.append(sorted(self.removed_folders))
        return hashing.sha256(json.dumps(covered).encode())

    @property
    def heading(self) -> Heading:
        return {
            "operation_id": self.operation_id,
            "operation_type": self.operation_type,
            "bundle_sha256": self.bundle_sha256,
            "input_bundle_sha256": self.bundle_sha256,
            "expanded_bundle_sha256": self.expanded_bundle_sha256,
            "vault_identity": self.identity._asdict(),
            "approval_sha256": self.approval_sha256,
        }

    @property
    def files(self) -> tuple[ChangedFile, ...]:
        return in_brief(self.changes)

    def summary(self) -> dict[str, Any]:
        """What `inspect_bundle` returns."""
        return summarise(self.heading, self.changes, self.warnings)

    def files_read(self) -> list[tuple[str, str]]:
        """Each changed path, with the absolute path of each file from which its diff takes lines."""
        olds = [(each.path, os.path.join(self.location.path, each.path)) for each in self.changes if each.old]
        return [*olds, *self.read_from.items()]

    def diff(self, private: Container[str] = ()) -> Iterator[str]:
        """The lines of a unified diff. Files are read again, and one that has changed is `PLAN_CHANGED`.

        The `private` paths are named, and their lines are not shown.
        """
        return diff_lines(self.changes, private)


def summarise(
    heading: Heading, changes: Sequence[FileChange], warnings: Sequence[str] = ()
) -> dict[str, Any]:
    return {
        "valid": True,
        **heading,
        "changed_paths": [change.path for change in changes],
        "hashes": {change.path: digest_of(change.new) for change in changes},
        "modes": {change.path: change.new and change.new.mode for change in changes},
        "warnings": list(warnings),
    }
