"""Text as people really save it: with or without a BOM, UTF-8 or BOM-marked UTF-16, LF or CRLF."""

import codecs
import os
import re

from keelmark.core.gaps import GapReason, Unreadable
from keelmark.core.reader import read_file


def decode(data: bytes, *, errors: str = "strict", keep_line_ends: bool = False) -> str:
    """The text in `data`, with CRLF as LF. Bytes that are not text are an `Unreadable` naming the line."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not is_utf16:
        data = data.removeprefix(codecs.BOM_UTF8)
    encoding = "utf-16" if is_utf16 else "utf-8"
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        detail = f"line {line} is not valid {encoding.upper()}; save the file as UTF-8"
        raise Unreadable(GapReason.PARSE_ERROR, detail) from error
    return text if keep_line_ends else text.replace("\r\n", "\n")


def read_text(path: str | os.PathLike[str], *, limit: int) -> str:
    return decode(read_file(path, limit=limit))


def likely_json_mistake(document: str, position: int) -> str:
    """`; ` and a usual cause of a fault at `position`, where the parser only says what it expected."""
    before, rest = document[:position].rstrip(), document[position:]
    if not document.strip():
        return "; it is empty"
    if rest.startswith("```"):
        return "; remove the ``` lines"
    if rest.startswith(("//", "/*", "#")):
        return "; JSON has no comments"
    # Python 3.13 points at the comma, and earlier ones at the bracket.
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "; remove the comma before the closing bracket"
    return ""
