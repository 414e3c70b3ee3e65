"""What a sweep records. `jsonable(sweep)` is its line in the history, and `Sweep.from_record` reads that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from keelmark.core.formats import versioned
from keelmark.core.formats.json_output import with_exact_names
from keelmark.core.formats.log import Line
from keelmark.core.gaps import GapReason

VERSION = 2
"""Version 1 knew fewer kinds and places, and did not read a server's script."""

UNKNOWN_AGENT = "unknown"
"""The agent of an item that was found under a named folder, in no agent's place."""

NARROWED = "ignored/.local files"
"""What a sweep against a baseline adds to `not_covered`."""

UNREAD = "unread"
"""Stands in `Item.parts` for the digest of a file or folder that could not be read."""


class Kind(StrEnum):
    SKILL = "skill"
    MCP_CONFIG = "mcp_config"
    PLUGIN = "plugin"
    HOOK = "hook"
    COMMAND = "command"
    SUBAGENT = "subagent"
    SETTINGS = "settings"
    INSTRUCTIONS = "instructions"

    @property
    def label(self) -> str:
        return "MCP server" if self is Kind.MCP_CONFIG else self.value

    @property
    def noun(self) -> str:
        """The label, for counting."""
        return {Kind.SETTINGS: "settings file", Kind.INSTRUCTIONS: "instruction file"}.get(self, self.label)


class Verdict(StrEnum):
    CLEAN = "clean"
    FLAGGED = "flagged"
    QUARANTINED = "quarantined"


class Trigger(StrEnum):
    INSTALL_GATE = "install_gate"
    WATCH = "watch"
    PERIODIC = "periodic"
    MANUAL = "manual"


class Scope(StrEnum):
    MACHINE = "machine"
    """Every agent's places, for the user, the system and the known projects."""
    NAMED = "named"
    """Only the folders that were named."""


class Identity(NamedTuple):
    """What makes an item the same one in another sweep, whatever it then holds or calls itself."""

    kind: Kind
    path: str
    entry: str = ""


@dataclass(frozen=True, slots=True)
class Finding:
    """One place where a rule fired. `file` is absolute. In version 1, a config entry has no `line`."""

    rule_id: str
    severity: str
    file: str
    line: int | None
    excerpt: str


@dataclass(frozen=True, slots=True)
class Approval:
    """The user's acceptance of a flagged item."""

    reason: str
    time: str


@dataclass(frozen=True, slots=True)
class Item:
    """One extension, as one agent sees it.

    `entry` says where in the config file at `path` it is, and is "" for a file or folder. `root` is the
    place through which it was found, and `part_of` the plugin or skill that brings it. `parts` has a
    short digest for each file, and for each field of an entry (as `#field`).

    A server may run a `package` or talk to a `host`. `package_version` is also a plugin's own version,
    and `is_superseded` says that its agent has marked this cached version for removal.
    """

    kind: Kind
    agent: str
    name: str
    path: str
    content_hash: str
    verdict: Verdict
    rule_ids: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    capabilities: tuple[str, ...] = ()
    complete: bool = True
    approved: Approval | None = None
    entry: str = ""
    root: str = ""
    part_of: str | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    project: str | None = None
    package: str | None = None
    package_version: str | None = None
    host: str | None = None
    is_superseded: bool = False

    @property
    def identity(self) -> Identity:
        return Identity(self.kind, self.path, self.entry)

    @property
    def standing(self) -> str:
        """The verdict, except that what was approved, or was not read in full, is never called clean."""
        if self.verdict is not Verdict.CLEAN:
            return self.verdict.value
        return "approved" if self.approved else "clean" if self.complete else "incomplete"


@dataclass(frozen=True, slots=True)
class Skipped:
    """A gap. With an `entry`, it covers only that part of a config file."""

    kind: Kind
    agent: str
    path: str
    reason: GapReason
    detail: str
    entry: str = ""


@dataclass(frozen=True, slots=True)
class Sweep:
    """The record of one sweep. It looked at `roots`, and saw that `absent_roots` do not exist.

    `not_covered` is what a sweep of its kind never looks at. For a gate, `unjudged` are the first of the
    `unjudged_count` files that belong to no item.
    """

    sweep_id: str
    time: str
    host: str
    trigger: Trigger
    scope: Scope
    rules_version: str
    complete: bool
    roots: tuple[str, ...]
    absent_roots: tuple[str, ...]
    examined: tuple[Item, ...]
    skipped: tuple[Skipped, ...]
    version: int = VERSION
    not_covered: tuple[str, ...] = ()
    unjudged: tuple[str, ...] = ()
    unjudged_count: int = 0

    @property
    def flagged(self) -> tuple[Item, ...]:
        return tuple(item for item in self.examined if item.verdict is Verdict.FLAGGED)

    @property
    def is_background(self) -> bool:
        return self.trigger in (Trigger.WATCH, Trigger.PERIODIC)

    @property
    def is_narrowed(self) -> bool:
        """Whether it was made against a baseline. Its hashes then say nothing of another sweep's."""
        return NARROWED in self.not_covered

    def has_scope_of(self, other: "Sweep") -> bool:
        """Whether both are of the machine, or both of the same named folders, taken in the same way."""
        if Trigger.INSTALL_GATE in (self.trigger, other.trigger) and self.trigger is not other.trigger:
            return False
        if Scope.MACHINE in (self.scope, other.scope):
            return self.scope is other.scope
        is_alike = self.is_narrowed == other.is_narrowed
        return is_alike and self._named_folders() == other._named_folders()

    def _named_folders(self) -> set[str]:
        missing = (gap.path for gap in self.skipped if gap.reason is GapReason.ROOT_MISSING)
        return {*self.roots, *missing}

    @classmethod
    def from_record(cls, record: object) -> "Sweep":
        """Raises `Malformed` for a record that is not a sweep."""
        return cls._from_exact(with_exact_names(record))

    @classmethod
    def from_line(cls, raw: bytes) -> "Sweep":
        """As `from_record`, and faster for the usual line, in which every name is UTF-8."""
        record = Line.parse(raw).record
        return cls.from_record(record) if b'_b64"' in raw else cls._from_exact(record)

    @classmethod
    def _from_exact(cls, record: object) -> "Sweep":
        return versioned.convert(record, cls, what="a sweep in the history", version=VERSION)
