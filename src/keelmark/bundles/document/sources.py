"""Where a write's new bytes come from: `content`, `content_base64`, `content_file` or `link_target`."""

import binascii
import os
from collections.abc import Iterable, Iterator
from typing import Any

from keelmark.bundles.document.loading import Bundle
from keelmark.bundles.document.strict_json import slices
from keelmark.bundles.files.content import Content
from keelmark.bundles.rules import limits
from keelmark.bundles.rules.faults import malformed, shown
from keelmark.core.errors import KeelmarkError
from keelmark.core.fs import paths
from keelmark.core.fs.reader import SourceFile
from keelmark.core.fs.walk import Tree
from keelmark.core.gaps import Unreadable

FIELDS = ("content", "content_base64", "content_file")


def content_of(bundle: Bundle, path: str, write: dict[str, Any]) -> Content:
    given = [field for field in FIELDS if field in write]
    if len(given) != 1:
        allowed = "content or content_file" if bundle.is_vault else "content, content_base64 or content_file"
        raise malformed(f"{path} needs exactly one of {allowed}")
    field, value = given[0], write[given[0]]
    if not isinstance(value, str):
        raise malformed(f"the {field} of {path} must be a string, not {shown(value)}")
    if field == "content_file":
        return content_file(bundle, value)

    def data() -> Iterable[bytes]:
        if field == "content":
            return map(str.encode, slices(value))
        return (_from_base64(path, value.encode()),)

    # The bundle holds these bytes already, so no second copy is kept.
    measured = Content.fetched(path, data)
    limits.require_file_size(path, measured.size)
    return Content(measured.size, measured.sha256, data)


def link_target(path: str, write: dict[str, Any]) -> Content:
    target = write["link_target"]
    if not isinstance(target, str) or not 0 < len(target.encode()) < limits.PATH_BYTES or "\0" in target:
        raise malformed(f"the link_target of {path} must be a path, not {shown(target)}")
    if others := [key for key in write if key != "link_target"]:
        raise malformed(f"{path} has a link_target, so it takes no `{others[0]}`")
    return Content.held(target.encode())


def _from_base64(path: str, encoded: bytes) -> bytes:
    try:
        return binascii.a2b_base64(encoded.translate(None, b" \t\r\n"), strict_mode=True)
    except binascii.Error as fault:
        raise malformed(f"the content_base64 of {path} is not base64: {fault}") from None


def place_of(bundle: Bundle, content_file: str) -> str:
    return os.path.realpath(os.path.join(bundle.folder, content_file))


def content_file(bundle: Bundle, name: str) -> Content:
    if not name or "\0" in name:
        raise malformed(f"a content_file must be a path, not {shown(name)}")
    if os.path.isabs(name) and not bundle.is_vault:
        raise _outside(name, bundle.folder)
    real = place_of(bundle, name)
    fences = [each for each in (None if bundle.is_vault else bundle.folder, bundle.content_root) if each]
    for fence in fences:
        if not paths.is_within(real, fence):
            raise _outside(name, fence)
    base = max(fences, key=len, default=os.path.dirname(real))
    folder, leaf = paths.split(os.path.relpath(real, base))

    def chunks() -> Iterator[bytes]:
        # By descriptor, so that a link swapped in after the check above leads nowhere.
        try:
            with Tree(base) as tree, SourceFile(leaf, tree.folder(folder)) as source:
                limits.require_file_size(name, source.stat.st_size)
                yield from source.chunks()
        except (OSError, Unreadable) as problem:
            cause = problem.strerror if isinstance(problem, OSError) else problem
            message = f"could not read the content_file {name}: {cause}"
            raise KeelmarkError("CONTENT_FILE_UNREADABLE", message, f"It was looked for at {real}.") from None

    return Content.fetched(name, chunks)


def _outside(name: str, folder: str) -> KeelmarkError:
    message = f"the content_file {name} must be a relative path that stays inside {folder}"
    return KeelmarkError("CONTENT_FILE_OUTSIDE", message, "Move the file there, or use `content`.")
