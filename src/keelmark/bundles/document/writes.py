"""Read a bundle's writes and pins into typed values. Nothing here looks at the root."""

import re
from dataclasses import dataclass, field
from typing import Any

from keelmark.bundles.document import front_matter, sources, vault_rules
from keelmark.bundles.document.edits import Edit, parse_edits
from keelmark.bundles.document.loading import Bundle
from keelmark.bundles.files.content import Content
from keelmark.bundles.rules import limits, names
from keelmark.bundles.rules.claims import Claims
from keelmark.bundles.rules.faults import Faults, malformed, shown
from keelmark.core.errors import KeelmarkError
from keelmark.core.progress import Progress

SHA256 = "[0-9a-fA-F]{64}"
PERMISSIONS = "0?[0-7]{3}"

_WHOLE_FILE = (*sources.FIELDS, "sha256", "permissions", "front_matter")
FIELDS_BY_MODE = {
    "create": (*_WHOLE_FILE, "link_target"),
    "replace": (*_WHOLE_FILE, "link_target"),
    "append": _WHOLE_FILE,
    "edit": ("edits", "sha256", "permissions", "front_matter"),
    "delete": (),
    "rename": ("to", "permissions"),
}
_LEAVING = ("delete", "rename")
_OWN_FIELDS = {"path", "mode"}.union(*FIELDS_BY_MODE.values())
_VAULT_FIELDS = {"path", "mode", "content", "content_file", "sha256"}
_TOP_FIELDS = {"schema", "operation_id", "operation_type", "writes", "expected_hashes"}


@dataclass(slots=True)
class Write:
    """One entry of `writes`, at `index`.

    `metadata` goes into its front matter. `unpinned_files` has the hash of a `content_file` that
    came without a `sha256`, by its name. `is_text` is set for `content`, and `is_link` for `link_target`.
    """

    index: int
    path: str
    mode: str
    content: Content | None = None
    is_text: bool = False
    is_link: bool = False
    edits: tuple[Edit, ...] = ()
    to: str | None = None
    sha256: str | None = None
    permissions: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    unpinned_files: dict[str, str] = field(default_factory=dict)
    read_from: str | None = None
    """The real path of its `content_file`."""

    @property
    def is_leaving(self) -> bool:
        return self.mode in _LEAVING


@dataclass(slots=True)
class Request:
    """All that a bundle asks. `paths` also has those of the writes that were faulty."""

    writes: list[Write]
    expected: dict[str, str | None]
    paths: set[str]
    warnings: list[str]
    removes_empty_folders: bool


def read_request(bundle: Bundle, faults: Faults, progress: Progress) -> Request:
    listed = bundle.fields.get("writes")
    if not isinstance(listed, list) or not listed:
        raise KeelmarkError("NO_WRITES", "`writes` must be a list of one or more writes")
    limits.require_total(len(listed))
    expected, timestamp = None, None
    with faults.noted():
        expected = _expected_hashes(bundle)
    with faults.noted():
        timestamp = _timestamp(bundle)
    writes, claims, size = [], Claims(), 0
    for index, raw in enumerate(listed):
        progress("Reading the bundle", index, len(listed))
        path = raw.get("path") if isinstance(raw, dict) else None
        with faults.noted(path if isinstance(path, str) else None):
            write = _write(bundle, index, raw, claims)
            if timestamp and not (write.is_leaving or write.is_link) and front_matter.is_markdown(write.path):
                keys = ("created", "updated") if write.mode == "create" else ("updated",)
                write.metadata = dict.fromkeys(keys, timestamp) | write.metadata
            writes.append(write)
            size += write.content.size if write.content else 0
        limits.require_total(len(listed), size)
    written = {raw["path"] for raw in listed if isinstance(raw, dict) and isinstance(raw.get("path"), str)}
    if bundle.is_vault:
        vault_rules.check_whole(bundle.operation_type, written, expected, faults)
    pins = {}
    for path, digest in (expected or {}).items():
        with faults.noted(path):
            pins[path if path in written else names.require_plain(path)] = digest
    removes = not bundle.is_vault and bundle.fields.get("remove_empty_folders", False)
    if not isinstance(removes, bool):
        faults.add(malformed(f"remove_empty_folders must be true or false, not {shown(removes)}"))
    return Request(writes, pins, written, _unknown_fields(bundle, listed), removes is True)


def _expected_hashes(bundle: Bundle) -> dict[str, str | None]:
    given = bundle.fields.get("expected_hashes", None if bundle.is_vault else {})
    hint = 'Map each path to the SHA-256 of its present bytes, or to null for "absent".'
    if not isinstance(given, dict):
        message = f"expected_hashes must be an object, not {shown(given)}"
        raise KeelmarkError("INVALID_EXPECTED_HASHES", message, hint)
    for path, digest in given.items():
        if digest is not None and not _matches(SHA256, digest):
            message = f"the expected hash of {path} is not a SHA-256 but {shown(digest)}"
            raise KeelmarkError("INVALID_EXPECTED_HASHES", message, hint)
    return {path: digest and digest.lower() for path, digest in given.items()}


def _timestamp(bundle: Bundle) -> str | None:
    if bundle.is_vault or "timestamp" not in bundle.fields:
        return None
    given = bundle.fields["timestamp"]
    if front_matter.is_timestamp(given):
        return str(given)
    raise malformed(f"timestamp must be like 2026-03-01 or 2026-03-01T09:30:00Z, not {shown(given)}")


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _write(bundle: Bundle, index: int, raw: object, claims: Claims) -> Write:
    if not isinstance(raw, dict):
        raise malformed(f"writes[{index}] must be an object, not {shown(raw)}")
    if not isinstance(raw.get("path"), str):
        message = f"the path of writes[{index}] must be a string, not {shown(raw.get('path'))}"
        raise KeelmarkError("INVALID_WRITE_PATH", message)
    known = _VAULT_FIELDS if bundle.is_vault else _OWN_FIELDS
    given = {key: value for key, value in raw.items() if key in known}
    mode = given.pop("mode", None)
    path = _claim(bundle, given.pop("path"), claims, is_leaving=mode in _LEAVING)
    modes = ["create", "replace"] if bundle.is_vault else list(FIELDS_BY_MODE)
    if not isinstance(mode, str) or mode not in modes:
        message = f"the mode of {path} must be one of {', '.join(modes)}, not {shown(mode)}"
        raise KeelmarkError("INVALID_WRITE_MODE", message)
    if bundle.is_vault:
        vault_rules.check_scope(bundle.operation_type, path, mode)
    if misplaced := [key for key in given if key not in FIELDS_BY_MODE[mode]]:
        raise malformed(f"{path} has `{misplaced[0]}`, which the mode {mode} does not take")
    write = Write(index, path, mode)
    _read_options(write, given)
    if mode == "rename":
        if "to" not in given:
            raise malformed(f"the rename of {path} needs `to`")
        write.to = _claim(bundle, given.get("to"), claims)
    elif mode == "edit" and ("edits" in given or not write.metadata):
        write.edits = parse_edits(path, given.get("edits"))
    elif "link_target" in given:
        write.content, write.is_link = sources.link_target(path, given), True
    elif mode in ("create", "replace", "append"):
        is_undeclared = "content_file" in given and write.sha256 is None
        if bundle.is_vault and is_undeclared:
            raise KeelmarkError("CONTENT_HASH_REQUIRED", f"{path} has a content_file, so it needs a sha256")
        write.content = require_declared_hash(write, sources.content_of(bundle, path, given))
        write.is_text = "content" in given
        if "content_file" in given:
            write.read_from = sources.place_of(bundle, given["content_file"])
        if is_undeclared:
            write.unpinned_files[given["content_file"]] = write.content.sha256
        if bundle.is_vault:
            vault_rules.check_content(path, write.content)
    return write


def _claim(bundle: Bundle, given: object, claims: Claims, *, is_leaving: bool = False) -> str:
    path = names.require_plain(given)
    if bundle.is_vault:
        vault_rules.check_spelling(path)
    if names.is_in_git(path):
        raise names.reserved(path, "git")
    claims.claim(path, is_leaving=is_leaving)
    return path


def _read_options(write: Write, given: dict[str, Any]) -> None:
    if (digest := given.get("sha256")) is not None:
        if not _matches(SHA256, digest):
            raise malformed(f"the sha256 of {write.path} must be 64 hex digits, not {shown(digest)}")
        write.sha256 = digest.lower()
    if "permissions" in given:
        if not _matches(PERMISSIONS, given["permissions"]):
            found = shown(given["permissions"])
            raise malformed(f'the permissions of {write.path} must be a string such as "755", not {found}')
        write.permissions = int(given["permissions"], 8)
    if "front_matter" in given:
        if not isinstance(given["front_matter"], dict):
            raise malformed(f"the front_matter of {write.path} must be an object")
        if not front_matter.is_markdown(write.path):
            raise malformed(f"{write.path} has front_matter, but is not a Markdown file")
        write.metadata = given["front_matter"]


def require_declared_hash(write: Write, content: Content) -> Content:
    if write.sha256 not in (None, content.sha256):
        message = (
            f"the new bytes of {write.path} hash to {content.sha256}, not to the declared {write.sha256}"
        )
        raise KeelmarkError("CONTENT_HASH_MISMATCH", message)
    return content


def _unknown_fields(bundle: Bundle, listed: list[Any]) -> list[str]:
    """Unknown keys are allowed, but a misspelt `expected_hashes` must not pass in silence."""
    top = _TOP_FIELDS | set(
        vault_rules.REQUEST_FIELDS if bundle.is_vault else ["timestamp", "remove_empty_folders"]
    )
    unknown = {key for raw in listed if isinstance(raw, dict) for key in raw}
    unknown -= _VAULT_FIELDS if bundle.is_vault else _OWN_FIELDS
    unknown |= bundle.fields.keys() - top - {"$schema"}
    return [f"unknown keys have no effect: {', '.join(sorted(unknown))}"] if unknown else []
