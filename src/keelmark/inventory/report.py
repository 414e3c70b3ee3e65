"""An inventory, and its three spellings: Markdown, JSON and a list for `sha256sum -c`.

Each is made a piece at a time, so that a million files never need a second copy in memory.
"""

import json
import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import Literal, TypeVar, get_args

from keelmark.core import hashing
from keelmark.core.errors import KeelmarkError
from keelmark.core.formats.json_output import jsonable
from keelmark.core.formats.wording import counted
from keelmark.inventory.folder.scan import Gap

FORMAT_VERSION = 1
TITLE = "# Handoff byte snapshot"

# A checksum list has no place for these facts but a comment, which `sha256sum -c` passes over.
GAP_COMMENT = "# INCOMPLETE, not read: "
EMPTY_COMMENT = "# keelmark inventory: no files"

Form = Literal["markdown", "json", "sha256sum"]
Row = TypeVar("Row")
FORMS: tuple[Form, ...] = get_args(Form)

_FILES_IN_PIECE = 1024
_BETWEEN_ROWS = ",\n    "


@dataclass(frozen=True, slots=True)
class ListedFile:
    path: str
    bytes: int
    sha256: str


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Inventory:
    """The bytes of a folder at one time. The fields are the keys of the report, and lists are sorted."""

    format_version: int
    root: str
    generated_utc: str
    hash_algorithm: str
    exclusions: tuple[str, ...]
    complete: bool
    listed_files: int
    read_failures: int
    skipped_symlinks: int
    content_sha256: str
    errors: tuple[Gap, ...]
    skipped: tuple[Skipped, ...]
    files: tuple[ListedFile, ...]

    def render(self, form: Form = "markdown") -> Iterator[bytes]:
        """The report, in pieces."""
        spell = {"markdown": _markdown, "json": _json, "sha256sum": _checksum_list}
        return _encoded(spell[require_form(form)](self))


def require_form(form: Form) -> Form:
    if form not in FORMS:
        raise KeelmarkError("USAGE", f"{form!r} is not a form of report", f"Use one of: {', '.join(FORMS)}.")
    return form


def form_for(output: str) -> Form:
    suffix = os.path.splitext(output)[1].lower()
    return "json" if suffix == ".json" else "sha256sum" if suffix == ".sha256" else "markdown"


def listed_files(
    paths: Sequence[str], sizes: Sequence[int], digests: Sequence[str]
) -> tuple[ListedFile, ...]:
    """Filled in a column at a time, which is five times as fast as calling a frozen class for each."""
    files = tuple(map(object.__new__, repeat(ListedFile, len(paths))))
    for field, column in zip(fields(ListedFile), (paths, sizes, digests), strict=True):
        deque(map(getattr(ListedFile, field.name).__set__, files, column), maxlen=0)
    return files


def content_digest(paths: Sequence[str], digests: Sequence[str]) -> str:
    """The SHA-256 of the checksum list of these paths and digests, which must be sorted."""
    return hashing.digest("sha256", _encoded(map(_checksum_lines, _in_pieces(paths), _in_pieces(digests))))


def _in_pieces(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    return (rows[start : start + _FILES_IN_PIECE] for start in range(0, len(rows), _FILES_IN_PIECE))


def _need_no_escapes(paths: Sequence[str]) -> bool:
    text = "".join(paths)
    return text.isprintable() and not any(sign in text for sign in '"\\`') and "-" not in paths


def _encoded(pieces: Iterator[str]) -> Iterator[bytes]:
    return (piece.encode("utf-8", "surrogateescape") for piece in pieces)


def _markdown(inventory: Inventory) -> Iterator[str]:
    if inventory.complete:
        state = "COMPLETE for the recorded scope"
    else:
        state = f"INCOMPLETE: {counted(inventory.read_failures, 'path')} could not be read; see `errors`"
    yield (
        f"{TITLE}\n\n{state}\n\n"
        "This is a record of bytes. It does not say that the project is ready or that its content is right.\n"
        "Paths are relative to `root`. What `exclusions` names was left out, and is listed in `skipped`.\n\n"
        "```json\n"
    )
    yield from _json(inventory)
    yield "```\n"


def _json(inventory: Inventory) -> Iterator[str]:
    """One line for each file, so that two reports make a readable diff."""
    lists: dict[str, list[str] | Iterator[str]] = {
        "errors": [_BETWEEN_ROWS.join(map(_inline, inventory.errors))],
        "skipped": [_BETWEEN_ROWS.join(map(_inline, inventory.skipped))],
        "files": map(_file_rows, _in_pieces(inventory.files)),
    }
    head = {each.name: getattr(inventory, each.name) for each in fields(inventory) if each.name not in lists}
    yield "{\n" + ",\n".join(f'  "{key}": {_inline(value)}' for key, value in jsonable(head).items())
    for key, rows in lists.items():
        yield f',\n  "{key}": ['
        before = "\n    "
        for row in filter(None, rows):
            yield before + row
            before = _BETWEEN_ROWS
        yield "\n  ]" if getattr(inventory, key) else "]"
    yield "\n}\n"


def _file_rows(files: Sequence[ListedFile]) -> str:
    if _need_no_escapes([each.path for each in files]):
        rows = [
            f'{{"path": "{each.path}", "bytes": {each.bytes}, "sha256": "{each.sha256}"}}' for each in files
        ]
        return _BETWEEN_ROWS.join(rows)
    return _inline(files[0]) if len(files) == 1 else _BETWEEN_ROWS.join(_file_rows([each]) for each in files)


def _inline(value: object) -> str:
    """JSON on one line, with no backtick to close a fence and nothing that a terminal would act on."""
    plain = jsonable(value)
    text = json.dumps(plain, ensure_ascii=False)
    return (text if text.isprintable() else json.dumps(plain)).replace("`", "\\u0060")


def _checksum_list(inventory: Inventory) -> Iterator[str]:
    for gap in inventory.errors:
        yield f"{GAP_COMMENT}{_inline(gap)}\n"
    if not inventory.files:
        yield EMPTY_COMMENT + "\n"
    for files in _in_pieces(inventory.files):
        yield _checksum_lines([each.path for each in files], [each.sha256 for each in files])


def _checksum_lines(paths: Sequence[str], digests: Sequence[str]) -> str:
    if _need_no_escapes(paths):
        return "\n".join(map("  ".join, zip(digests, paths, strict=True))) + "\n"
    return "".join(map(_checksum_line, paths, digests))


def _checksum_line(path: str, sha256: str) -> str:
    if "\\" in path or "\n" in path or "\r" in path:
        escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        return f"\\{sha256}  {escaped}\n"
    if path == "-":  # to sha256sum, that is standard input
        path = "./-"
    return f"{sha256}  {path}\n"
