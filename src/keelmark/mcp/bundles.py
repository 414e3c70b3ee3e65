"""Tools that inspect a bundle, and apply one that was inspected."""

from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any

from pydantic import Field

from keelmark import bundles
from keelmark.checkpoints.history.dry_scan import private_on_disk
from keelmark.core.errors import KeelmarkError
from keelmark.mcp.confines import inside
from keelmark.mcp.results import Offset, clipped, fitting, go_on

Inline = Annotated[dict[str, Any] | None, Field(description="The bundle itself")]
File = Annotated[str | None, Field(description="Or the path of its JSON file")]
Root = Annotated[str, Field(description="The folder in the workspace that the bundle's paths start from")]


@dataclass(frozen=True)
class InspectionResult:
    operation_id: str
    approval_sha256: str
    total_files: int
    files: tuple[bundles.ChangedFile, ...]
    diff: str
    warnings: tuple[str, ...]
    more: str | None


@dataclass(frozen=True)
class ApplyResult:
    operation_id: str
    changed_paths: int
    replayed: bool
    warnings: tuple[str, ...]


class BundleTools:
    def __init__(self, root: str) -> None:
        self._root = root

    def inspect_bundle(
        self, bundle: Inline = None, bundle_file: File = None, root: Root = ".", offset: Offset = 0
    ) -> InspectionResult:
        """Check a change to several files, and give its diff and approval hash. Nothing is changed.

        A bundle is {"schema": "keelmark.bundle.v1", "operation_id": NEW_ID, "writes": [WRITE, ...]}.
        A write has a `path` and a `mode`: `create`, `replace` or `append` with `content` or `content_file`,
        `edit` with `edits: [{"old": ..., "new": ...}]`, `delete`, or `rename` with `to`.
        """
        source = self._source(bundle, bundle_file)
        plan = bundles.plan_bundle(inside(self._root, root), source, content_root=self._root)
        read = plan.files_read()
        private = private_on_disk(self._root, {place for _, place in read})
        diff = plan.diff({path for path, place in read if place in private})
        # One list, so that one offset leads through the files and then through the diff.
        rest = islice(chain[object](plan.files, map(clipped, diff), [None]), min(offset, 1 << 40), None)
        part = fitting(rest)
        is_cut = bool(part) and part[-1] is not None
        return InspectionResult(
            plan.operation_id,
            plan.approval_sha256,
            len(plan.files),
            tuple(each for each in part if isinstance(each, bundles.ChangedFile)),
            "\n".join(each for each in part if isinstance(each, str)),
            plan.warnings,
            go_on("the files and the diff go on", offset=offset + len(part)) if is_cut else None,
        )

    def apply_bundle(
        self,
        approval_sha256: Annotated[str, Field(description="From inspect_bundle, for the same arguments")],
        bundle: Inline = None,
        bundle_file: File = None,
        root: Root = ".",
    ) -> ApplyResult:
        """Make the whole of an inspected change or none of it. Refuses if a target has changed since."""
        source = self._source(bundle, bundle_file)
        done = bundles.apply_bundle(
            inside(self._root, root), source, approval_sha256, content_root=self._root
        )
        return ApplyResult(
            done["operation_id"], len(done["changed_paths"]), done["replayed"], (*done["warnings"],)
        )

    def _source(self, bundle: dict[str, Any] | None, file: str | None) -> dict[str, Any] | str:
        if bundle is not None and file is None:
            return bundle
        if bundle is None and file is not None:
            return inside(self._root, file)
        raise KeelmarkError("USAGE", "give exactly one of `bundle` and `bundle_file`")
