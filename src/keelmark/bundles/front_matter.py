"""Set keys in a Markdown page's YAML front matter. Every line that is not of those keys keeps its bytes."""

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

from keelmark.core.errors import KeelmarkError

TIMESTAMP = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9]{2}:[0-9]{2})?)?"
)

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?---[ \t]*(\r?\n)")
_CLOSING = re.compile(rb"^---[ \t]*\r?$", re.MULTILINE)
# What every YAML reader takes as it stands. Dates are among them, as note-taking tools expect.
_PLAIN = re.compile(rf"{TIMESTAMP}|[^\W\d](?:[\w ./()+-]*[\w./()+-])?")
_KEYWORDS = {"true", "false", "yes", "no", "on", "off", "y", "n", "null"}
_NOT_PRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_LARGEST = 1 << 20


class Block(NamedTuple):
    """Where the lines between the two `---` are, and how the first `---` line ends."""

    start: int
    end: int
    newline: bytes


def is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".mdx"))


def find_block(path: str, page: bytes) -> Block | None:
    opening = _OPENING.match(page)
    if opening is None:
        return None
    closing = _CLOSING.search(page, opening.end())
    if closing is None:
        raise invalid_markdown(path, "has front matter that no --- line closes")
    return Block(opening.end(), closing.start(), opening[1])


def invalid_markdown(path: str, why: str) -> KeelmarkError:
    return KeelmarkError("INVALID_MARKDOWN", f"{path} {why}")


def merge(path: str, values: Mapping[str, Any], page: bytes) -> bytes:
    """Replace the keys that are there, append the others, and remove those whose value is None."""
    block = find_block(path, page)
    if block is None:
        if all(value is None for value in values.values()):
            return page
        bom = codecs.BOM_UTF8 if page.startswith(codecs.BOM_UTF8) else b""
        newline = b"\r\n" if page[: page.find(b"\n") + 1].endswith(b"\r\n") else b"\n"
        return merge(path, values, bom + (b"---" + newline) * 2 + page[len(bom) :])
    if block.end - block.start > _LARGEST:
        raise invalid_markdown(path, "has more than 1 MiB of front matter")
    try:
        matter = page[block.start : block.end].decode()
    except UnicodeDecodeError:
        raise invalid_markdown(path, "has front matter that is not UTF-8") from None
    entries, indent = _entries(path, matter)
    waiting, pieces, copied = dict(values), [], 0

    def lines(key: str) -> str:
        return "".join(indent + line + block.newline.decode() for line in _lines(key, waiting.pop(key, None)))

    for key, start, end in entries:
        if key in values:
            pieces += [matter[copied:start], lines(key)]
            copied = end
    merged = "".join([*pieces, matter[copied:], *map(lines, list(waiting))])
    _entries(path, merged)  # a value that was replaced may have held an anchor
    return page[: block.start] + merged.encode() + page[block.end :]


def _entries(path: str, matter: str) -> tuple[list[tuple[str, int, int]], str]:
    """Each top-level key with the span of its whole lines, and the keys' indentation."""
    import yaml

    try:
        top = yaml.compose(matter, yaml.BaseLoader)
        events = [] if top is None else list(yaml.parse(matter, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 2}" if mark else ""
        raise invalid_markdown(path, f"has front matter that is not valid YAML{where}") from None
    if top is None:
        return [], ""
    if not isinstance(top, yaml.MappingNode) or top.flow_style:
        raise invalid_markdown(path, "has front matter that is not `key: value` lines")
    starts = [matter.rfind("\n", 0, key.start_mark.index) + 1 for key, _ in top.value]
    # A block's own end lies past the comments that follow it, so an entry ends with its last scalar.
    ends = sorted(
        _end_of_text(matter, event.end_mark.index)
        for event in events
        if event.start_mark and event.end_mark and event.end_mark.index > event.start_mark.index
    )
    entries = []
    for (key, _), start, limit in zip(top.value, starts, [*starts[1:], len(matter)], strict=True):
        last = ends[bisect_right(ends, limit) - 1]
        entries.append((str(key.value), start, matter.find("\n", max(last, start)) + 1))
    return entries, " " * top.value[0][0].start_mark.column


def _end_of_text(matter: str, end: int) -> int:
    while end and matter[end - 1] in " \r\n":
        end -= 1
    return end


def _lines(key: str, value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, list) and value:
        return [f"{_scalar(key)}:", *(f"  - {_scalar(item)}" for item in value)]
    return [f"{_scalar(key)}: {_scalar(value)}"]


def _scalar(value: Any) -> str:
    """Bare where that is safe, and otherwise JSON, which YAML includes."""
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return _NOT_PRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
