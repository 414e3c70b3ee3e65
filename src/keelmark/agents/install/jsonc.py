"""Edit JSON with comments and trailing commas, leaving every other character where it is.

`parse` gives a tree of nodes that know their places in the text. Each edit returns a new text, and
makes that tree stale. An error names a line and never quotes it: these files hold credentials.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from keelmark.core.gaps import GapReason, Unreadable

DEEPEST = 100

_FILLER = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\w.+-]++')
_INDENT = re.compile(r"[ \t]*")
_REST_OF_LINE_IS_BLANK = re.compile(r"[ \t]*[\r\n]")
_CLOSERS = {"{": "}", "[": "]"}
_BLANKS = " \t\r\n"


@dataclass
class Node:
    """A value from `start` to `end`. In an object it has a `key`, which begins at `lead`."""

    value: Any
    start: int
    end: int
    lead: int
    key: str | None = None
    comma: int | None = None
    children: list["Node"] = field(default_factory=list)

    def get(self, key: str) -> "Node | None":
        """The last member of that name, which is the one that agents read."""
        return next((child for child in reversed(self.children) if child.key == key), None)


def is_blank(text: str) -> bool:
    """Whether there is nothing but space and comments."""
    return _skip(text, 0) == len(text)


def parse(text: str) -> Node:
    top = _node(text, _skip(text, 0), 0)
    if (end := _skip(text, top.end)) < len(text):
        raise _broken(text, end)
    return top


def append(text: str, parent: Node, value: object, key: str | None = None) -> str:
    """Add a last item to a list, or with `key` to an object, laid out like its neighbours."""
    last = parent.children[-1] if parent.children else None
    closer = parent.end - 1
    at = len(text[:closer].rstrip(_BLANKS))  # after any comment on the last item
    label = "" if key is None else f"{json.dumps(key)}: "
    is_one_line = "\n" not in text[parent.start : closer]
    if is_one_line and (last or "\n" not in text.strip()) and len(text.strip()) > 2:
        item = (" " if last else "") + label + json.dumps(value, ensure_ascii=False)
    else:
        outer = _indent_at(text, parent.start)
        has_own_line = last is not None and "\n" in text[parent.start : last.lead]
        indent = _indent_at(text, last.lead) if last and has_own_line else outer + _unit(text)
        item = line_end(text) + indent + label + _spread(text, value, indent)
        item += line_end(text) + outer if is_one_line else ""
    if last is None:
        return text[:at] + item + text[at:]
    if last.comma is not None:
        return f"{text[:at]}{item},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{item}{text[at:]}"


def replace(text: str, node: Node, value: object) -> str:
    if "\n" in text[node.start : node.end]:
        spelled = _spread(text, value, _indent_at(text, node.start))
    else:
        spelled = json.dumps(value, ensure_ascii=False)
    return text[: node.start] + spelled + text[node.end :]


def remove(text: str, parent: Node, node: Node) -> str:
    """Take an item out, with its comma and the space before it. Comments around it stay."""
    before, after = text[: node.lead], text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(parent.children) > 1 and (comma := parent.children[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    trimmed = before.rstrip(_BLANKS)
    if len(trimmed) == parent.start + 1 and len(parent.children) == 1:
        closing = after.lstrip(_BLANKS)
        if closing[0] in "]}":
            return trimmed + closing
    # What follows on the item's line must not end up behind a `//` on the line before.
    if "\n" in before[len(trimmed) :] and not _REST_OF_LINE_IS_BLANK.match(after):
        return before + after.lstrip(" \t")
    return trimmed + after


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _node(text: str, start: int, depth: int) -> Node:
    closer = _CLOSERS.get(text[start : start + 1])
    if closer is None:
        return _scalar(text, start)
    if depth >= DEEPEST:
        raise Unreadable(GapReason.PARSE_ERROR, f"nested more than {DEEPEST} deep")
    children, at = [], _skip(text, start + 1)
    while not text.startswith(closer, at):
        children.append(child := _member(text, at, depth) if closer == "}" else _node(text, at, depth + 1))
        at = _skip(text, child.end)
        if text.startswith(",", at):
            child.comma, at = at, _skip(text, at + 1)
        elif not text.startswith(closer, at):
            raise _broken(text, at)
    value = (
        {each.key: each.value for each in children} if closer == "}" else [each.value for each in children]
    )
    return Node(value, start, at + 1, start, children=children)


def _member(text: str, start: int, depth: int) -> Node:
    key = _scalar(text, start)
    colon = _skip(text, key.end)
    if not isinstance(key.value, str) or not text.startswith(":", colon):
        raise _broken(text, start)
    member = _node(text, _skip(text, colon + 1), depth + 1)
    member.key, member.lead = key.value, start
    return member


def _scalar(text: str, start: int) -> Node:
    found = _SCALAR.match(text, start)
    try:
        value = json.loads(found[0] if found else "")
    except ValueError:
        raise _broken(text, start) from None
    return Node(value, start, found.end() if found else start, start)


def _skip(text: str, at: int) -> int:
    filler = _FILLER.match(text, at)
    return filler.end() if filler else at


def _broken(text: str, at: int) -> Unreadable:
    line = text.count("\n", 0, at) + 1
    return Unreadable(GapReason.PARSE_ERROR, f"not valid JSON (line {line})")


def _indent_at(text: str, at: int) -> str:
    indent = _INDENT.match(text, text.rfind("\n", 0, at) + 1)
    return indent[0] if indent else ""


def _unit(text: str) -> str:
    """One level of the file's indentation."""
    first = re.search(r'\n([ \t]+)"', text)
    return first[1] if first else "  "


def _spread(text: str, value: object, indent: str) -> str:
    return json.dumps(value, indent=_unit(text), ensure_ascii=False).replace("\n", line_end(text) + indent)
