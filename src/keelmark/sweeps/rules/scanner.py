"""Apply a rulebook to text, in time that is linear in its length whatever it holds.

The patterns go into a few RE2 sets, which say whether each occurs at all. Only where one does is it looked
for again, and its surroundings weighed.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from keelmark.core.masking import mask_secrets
from keelmark.sweeps.rules.book import Match, Rule, Rulebook

_PATTERNS_PER_SET = 12
_BLOCK = 32 << 10
_LONGEST_MATCH = 1 << 10
_LONGEST_LINE = 500  # of a minified file, only this much on each side of a match counts as its line
_LINES_OF_CONTEXT = 6
_FINDINGS_PER_RULE = 5
_MOST_CANDIDATES = 3000
_EXCERPT = 160

# Marks a line that a backslash continues: white space to a pattern, and still a line when counting.
_CONTINUED = "\r"
_INVISIBLE = re.compile(
    "[\u00ad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u3164\ufeff\uffa0\U000e0000-\U000e01ef]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_DISGUISE = (
    r"\x1b\[|[a-z][\x{A0}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}]|"
    r"[a-z][\x{AD}\x{200B}-\x{200F}\x{2060}-\x{2064}\x{FEFF}]|[\x{FF21}-\x{FF5A}\x{1D400}-\x{1D6A3}]"
)


class Hit(NamedTuple):
    rule_id: str
    line: int
    excerpt: str


class Scan(NamedTuple):
    """`complete` is False if there were too many near misses to weigh them all."""

    capabilities: tuple[str, ...] = ()
    hits: tuple[Hit, ...] = ()
    complete: bool = True


class Scanner:
    """Patterns are compiled on first use, so a sweep that meets no new text compiles none."""

    def __init__(self, book: Rulebook) -> None:
        self._terms = book.terms
        self._facts = [(each.id, pattern) for each in book.capabilities for pattern in each.patterns]
        self._matches = [(rule, match) for rule in book.rules for match in rule.matches]

    def scan(self, text: str) -> Scan:
        text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\\\n", f" {_CONTINUED}")
        found = self._scan(text)
        if not _compiled(_DISGUISE).search(text.encode(errors="replace")):
            return found
        # Words can be broken up by invisible characters, or use look-alike letters and spaces.
        plain = self._scan(unicodedata.normalize("NFKC", _INVISIBLE.sub("", _COLOUR.sub("", text))))
        seen = {hit[:2] for hit in found.hits}
        return Scan(
            tuple(sorted({*found.capabilities, *plain.capabilities})),
            found.hits + tuple(hit for hit in plain.hits if hit[:2] not in seen),
            found.complete and plain.complete,
        )

    @cached_property
    def _sets(self) -> list[tuple[int, Any]]:
        """Each with the number of its first pattern. One set of them all is far slower to warm up."""
        import re2

        patterns = [each for _, each in self._facts] + [match.pattern for _, match in self._matches]
        sets = []
        for first in range(0, len(patterns), _PATTERNS_PER_SET):
            group = re2.Set.SearchSet(_options(8 << 20))
            for pattern in patterns[first : first + _PATTERNS_PER_SET]:
                group.Add(f"(?m){pattern}".encode())
            group.Compile()
            sets.append((first, group))
        return sets

    def _present(self, block: bytes) -> list[int]:
        return sorted(first + number for first, group in self._sets for number in group.Match(block) or ())

    def _scan(self, text: str) -> Scan:
        data = text.encode(errors="replace")
        capabilities, weighed = set(), 0
        starts: dict[str, dict[int, int]] = {}  # for each rule, the first match on each line
        for low, high in _blocks(data):
            for number in self._present(data[low:high]):
                if number < len(self._facts):
                    capabilities.add(self._facts[number][0])
                    continue
                rule, match = self._matches[number - len(self._facts)]
                lines = starts.setdefault(rule.id, {})
                for start, end in _spans(match.pattern, data, low, high):
                    if len(lines) >= _FINDINGS_PER_RULE or (weighed := weighed + 1) > _MOST_CANDIDATES:
                        break
                    if self._holds(rule, match, data, start, end):
                        lines.setdefault(_line_number(data, start), start)
                        if data.find(b"\n", start, high) < 0:
                            break
        hits = (Hit(name, line, _excerpt(data, at)) for name in starts for line, at in starts[name].items())
        in_order = sorted(hits, key=lambda hit: hit.line)
        return Scan(tuple(sorted(capabilities)), tuple(in_order), weighed <= _MOST_CANDIDATES)

    def _holds(self, rule: Rule, match: Match, data: bytes, start: int, end: int) -> bool:
        if end - start > _LONGEST_MATCH:
            return False
        low, high = _around(data, start, end, 0)
        if match.unless and _compiled(match.unless).search(data[low:high]):
            return False
        if match.near:
            first, last = _around(data, start, end, match.lines)
            if not all(_compiled(pattern).search(data[first:last]) for pattern in match.near):
                return False
        return rule.even_if_quoted or not self._is_only_mentioned(data, low, start, end)

    def _is_only_mentioned(self, data: bytes, line_start: int, start: int, end: int) -> bool:
        """Whether the text forbids what was matched, or quotes it while speaking of attacks."""
        before = data[line_start:start]
        if _compiled(self._terms["forbidding"] + r"\z").search(before):
            return True
        if not _compiled(self._terms["quoting"] + r"\z").search(before):
            return False
        if _compiled(self._terms["running"] + r"\z").search(before):
            return False
        first = _around(data, start, end, _LINES_OF_CONTEXT)[0]
        last = _around(data, start, end, 1)[1]
        return bool(_compiled(self._terms["discussing"]).search(data[first:start] + b"\n" + data[end:last]))


def check_rule(rule: Rule, terms: Mapping[str, str]) -> None:
    """Raise `ValueError` if a pattern of `rule` is not valid RE2, or one of its examples is wrong."""
    import re2

    for match in rule.matches:
        for pattern in (match.pattern, *match.near, *filter(None, [match.unless])):
            try:
                if _compiled(pattern).fullmatch(b""):
                    raise ValueError(f"{rule.id}: the pattern {pattern!r} matches empty text")
            except re2.error as error:
                raise ValueError(f"{rule.id}: not an RE2 pattern: {error.args[0].decode()}") from None
    scanner = Scanner(Rulebook("", (rule,), (), (), terms))
    for example in rule.fires:
        if not scanner.scan(example).hits:
            raise ValueError(f"{rule.id} does not fire on its example {example!r}")
    for example in rule.quiet:
        if scanner.scan(example).hits:
            raise ValueError(f"{rule.id} fires on its quiet example {example!r}")


def _options(memory: int) -> Any:
    import re2

    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    options.max_mem = memory
    return options


@cache
def _compiled(pattern: str) -> Any:
    import re2

    return re2.compile(f"(?m){pattern}".encode(), _options(4 << 20))


def _blocks(data: bytes) -> Iterator[tuple[int, int]]:
    """Overlapping stretches, cut at line ends where there are any. No match is long enough to span two."""
    low = 0
    while low + _BLOCK < len(data):
        cut = low + _BLOCK
        high = data.find(b"\n", cut, cut + _LONGEST_MATCH) + 1 or cut
        yield low, high
        back = high - _LONGEST_MATCH
        low = data.rfind(b"\n", back - _LONGEST_MATCH, back) + 1 or back
    yield low, len(data)


def _spans(pattern: str, data: bytes, low: int, high: int) -> Iterator[tuple[int, int]]:
    search = _compiled(pattern).search
    while low < high and (found := search(data, low, high)):
        start, end = found.span()
        yield start, end
        # A match that is too long to count may have a shorter one inside it.
        low = max(start + 1, end if end - start <= _LONGEST_MATCH else end - _LONGEST_MATCH)


def _around(data: bytes, start: int, end: int, lines: int) -> tuple[int, int]:
    """The bounds of the lines that hold a match, and of `lines` more on each side."""
    reach = _LONGEST_LINE + lines * 150
    floor, ceiling = max(0, start - reach), min(len(data), end + reach)
    low, high = start + 1, end - 2
    for _ in range(lines + 1):
        low = data.rfind(b"\n", floor, max(floor, low - 1)) + 1 or floor
        high = found if (found := data.find(b"\n", high + 1, ceiling)) >= 0 else ceiling
    return low, max(high, end)


def _line_number(data: bytes, at: int) -> int:
    return data.count(b"\n", 0, at) + data.count(_CONTINUED.encode(), 0, at) + 1


def _excerpt(data: bytes, at: int) -> str:
    """The line around a match. It is masked before it is cut, so that no credential loses its cue."""
    low, high = _around(data, at, at + 1, 0)
    lead = len(" ".join(mask_secrets(data[low:at].decode(errors="ignore")).split()))
    line = " ".join(mask_secrets(data[low:high].decode(errors="ignore")).split())
    first = max(0, min(lead - _EXCERPT // 4, len(line) - _EXCERPT))
    cut = (
        ("…" if first else "")
        + line[first : first + _EXCERPT]
        + ("…" if first + _EXCERPT < len(line) else "")
    )
    return _INVISIBLE.sub(lambda match: f"<U+{ord(match[0]):04X}>", cut)[: 2 * _EXCERPT]
