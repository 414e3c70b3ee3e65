"""Outside text, such as a file name, spelled so that it stays text in JSON and on a terminal."""

import base64
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from keelmark.core import paths

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_LINE = re.compile(f"[\t\n{_CONTROLS}]")
_UNSAFE_IN_TEXT = re.compile(f"[{_CONTROLS}]")


def _escape(match: re.Match[str]) -> str:
    point = ord(match[0])
    if 0xDC80 <= point <= 0xDCFF:
        return f"\\x{point - 0xDC00:02x}"
    return match[0].encode("unicode_escape").decode()


def readable(text: str) -> str:
    """`text` as valid Unicode: a byte that was not UTF-8 becomes `\\xNN`."""
    return text if text.isascii() else _SURROGATE.sub(_escape, text)


def printable(text: str, *, lines: bool = False) -> str:
    """`text` with nothing that a terminal would act on. With `lines`, newlines and tabs stay."""
    return (_UNSAFE_IN_TEXT if lines else _UNSAFE_IN_LINE).sub(_escape, text)


def to_base64(path: str) -> str:
    return base64.b64encode(path.encode("utf-8", "surrogateescape")).decode()


def exact_path(row: Mapping[str, Any], key: str = "path") -> str:
    """The exact name in a JSON object that `jsonable` made."""
    exact = row.get(f"{key}_b64")
    return os.fsdecode(base64.b64decode(exact, validate=True)) if exact else str(row[key])


def _exact_bytes(value: object) -> str | None:
    """Base64 of a name, or None for what has no bytes."""
    try:
        return to_base64(os.fspath(value)) if isinstance(value, str | os.PathLike) else None
    except UnicodeEncodeError:
        return None


def _holds_raw_bytes(value: object) -> bool:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str) or value.isascii():
        return False
    found = _SURROGATE.findall(value)
    return bool(found) and all("\udc80" <= each <= "\udcff" for each in found)


def jsonable(value: Any) -> Any:
    """Plain JSON values for a result made of dataclasses, mappings and sequences.

    A key whose text (or list of texts) is not UTF-8 gets a readable value, and the exact bytes
    under the same key with `_b64` added. A field's trailing underscore is dropped (`from_`), and a
    field with a leading one is left out.
    """
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str | os.PathLike):
        return readable(os.fspath(value))
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        value = {name.removesuffix("_"): getattr(value, name) for name in names if name[0] != "_"}
    if isinstance(value, Mapping):
        plain: dict[str, Any] = {}
        for key, item in value.items():
            if type(item) is str and item.isascii():  # nearly every value, so it is worth a short cut
                plain[readable(key)] = item
                continue
            plain[readable(key)] = jsonable(item)
            if _holds_raw_bytes(item):
                plain[f"{readable(key)}_b64"] = _exact_bytes(item)
            elif isinstance(item, list | tuple) and any(map(_holds_raw_bytes, item)):
                plain[f"{readable(key)}_b64"] = [_exact_bytes(each) for each in item]
        return plain
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return value


def git_quoted(path: str) -> str:
    """A path as the header of a unified diff needs it: in quotes with octal escapes, unless it is plain."""
    if path.isprintable() and not set(path) & set('"\\'):
        return path
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
    return f'"{"".join(plain)}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def short_path(path: str, root: str | None = None) -> str:
    """An absolute path from `root` if it lies there, or else with `~` for the home folder."""
    if root and paths.is_within(path, root):
        return os.path.relpath(path, root)
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path.removeprefix(home) if home and paths.is_within(path, home) else path


def byte_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
