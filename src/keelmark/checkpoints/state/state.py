"""A state of the workspace: a set of named parts, which are the entries of a checkpoint's tree.

Every state has its files, and three sidecars that say what was left out of them and by which rules.
"""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import Struct

from keelmark.checkpoints.left_out import BY_RULE, Reason
from keelmark.checkpoints.model import FILES, LeftOut
from keelmark.checkpoints.store import trees
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.encoding import Type
from keelmark.checkpoints.store.notes import NamedPaths
from keelmark.checkpoints.store.objects import ObjectStore, damaged
from keelmark.core.formats import versioned
from keelmark.core.fs import paths

if TYPE_CHECKING:
    from keelmark.checkpoints.state.path_filter import LocalRules, Policy, RecordedFilter

VERSION = 1


SKIPPED, IGNORED, RULES = "skipped.json", "ignored.json", "rules.json"
PRIVATE = "private"
"""The part that holds ignored files. One that a tool has edited is in `FILES`, but is shown as of this."""
STILL_PRIVATE = "still-private.json"
"""A sidecar of the paths that stay private though git ignores them no more. It is absent if empty."""
BEFORE = "before"
"""The one entry of a checkpoint's tree that is no part: it holds the state that the step started from."""


class Entry(NamedTuple):
    """One entry of a state's tree: git's mode, and a 20-byte id."""

    mode: bytes
    oid: bytes


Entries = Mapping[str, Entry]


class State(NamedTuple):
    """What one checkpoint holds. A part that this version does not know is carried along untouched."""

    parts: Entries

    @classmethod
    def of(cls, files: str, others: Entries) -> "State":
        return cls({**others, FILES: Entry(trees.FOLDER, bytes.fromhex(files))})

    @classmethod
    def from_entries(cls, entries: list[trees.RawEntry]) -> "State":
        parts = {os.fsdecode(name): Entry(mode, oid) for mode, name, oid in entries}
        if not parts.keys() >= {FILES, SKIPPED, IGNORED, RULES}:
            raise damaged("a checkpoint's tree")
        parts.pop(BEFORE, None)
        return cls(parts)

    def entries(self) -> list[trees.RawEntry]:
        return [(part.mode, os.fsencode(name), part.oid) for name, part in self.parts.items()]

    @property
    def files(self) -> str:
        """The id of the workspace's tree."""
        return self.parts[FILES].oid.hex()

    def with_trees(self, trees_by_name: Mapping[str, str | None]) -> "State":
        """The state with these parts in place of its own. None takes a part out."""
        others = {name: entry for name, entry in self.parts.items() if name not in trees_by_name}
        given = {name: Entry(trees.FOLDER, bytes.fromhex(oid)) for name, oid in trees_by_name.items() if oid}
        return State(others | given)

    def same_as(self, other: "State") -> bool:
        """Whether the ordinary files are the same. Any other difference may be saved quietly."""
        return all(self.parts[name] == other.parts[name] for name in (FILES, SKIPPED))


class _LeftOutPaths(Struct):
    """`ignored.json`: what was left out by rule."""

    paths: dict[str, Reason]


class _Skipped(_LeftOutPaths):
    """`skipped.json`. It has `touched`, so a checkpoint marks the moment from which such a path is seen."""

    touched: tuple[str, ...]


class _FolderRules(Struct):
    afresh: bool
    fold_case: bool
    texts: list[tuple[str, str]]


class _Rules(Struct, omit_defaults=True):
    """`rules.json`: the settings and ignore texts that were in force. `always` were captured despite them."""

    exclude: tuple[str, ...]
    include: tuple[str, ...]
    forgotten: tuple[str, ...]
    folders: dict[str, _FolderRules]
    root_mode: str
    always: tuple[str, ...] = ()


class _StillPrivate(Struct):
    """Each path, and whether an agent has had git track it. A folder stands for all that is in it."""

    paths: dict[str, bool]


Sidecar = TypeVar("Sidecar")


def write_sidecar(batch: Batch, content: object, *, over: bytes = b"{}") -> Entry:
    """Store a typed value as a part. Keys that it lacks are kept from the sidecar that it goes `over`."""
    plain = json.loads(over) | versioned.as_plain(content, version=VERSION)
    return Entry(trees.FILE, batch.add(Type.BLOB, json.dumps(plain, sort_keys=True).encode()))


def read_sidecar(objects: ObjectStore, part: Entry, kind: type[Sidecar]) -> Sidecar:
    try:
        data = objects.read(part.oid.hex())
        return versioned.decode(data, kind, what="a checkpoint's sidecar", version=VERSION)
    except versioned.Malformed:
        raise damaged(f"object {part.oid.hex()[:12]}") from None


def write_coverage(
    batch: Batch,
    left_out: Mapping[str, Reason],
    policy: "Policy",
    rules: Mapping[str, "LocalRules"],
    root_mode: int,
) -> Entries:
    """Store the three sidecars."""
    skipped = {path: reason for path, reason in left_out.items() if reason not in BY_RULE}
    ignored = {path: reason for path, reason in left_out.items() if reason in BY_RULE}
    folders = {
        path: _FolderRules(afresh, fold, [(os.fsdecode(lead), os.fsdecode(text)) for lead, text in texts])
        for path, (afresh, fold, texts) in rules.items()
    }
    in_force = _Rules(
        policy.exclude, policy.include, policy.forgotten, folders, f"{root_mode:03o}", policy.always
    )
    return {
        SKIPPED: write_sidecar(batch, _Skipped(skipped, policy.touched)),
        IGNORED: write_sidecar(batch, _LeftOutPaths(ignored)),
        RULES: write_sidecar(batch, in_force),
    }


def mark_skipped(objects: ObjectStore, batch: Batch, state: State, more: Mapping[str, Reason]) -> Entries:
    """The part that replaces the state's own, to list `more` as skipped too."""
    part = state.parts[SKIPPED]
    skipped = read_sidecar(objects, part, _Skipped)
    skipped.paths.update(more)
    return {SKIPPED: write_sidecar(batch, skipped, over=objects.read(part.oid.hex()))}


def with_still_private(batch: Batch, state: State, listed: dict[str, bool]) -> State:
    if not listed:
        return state
    entry = write_sidecar(batch, _StillPrivate(listed))
    batch.seal()
    return State({**state.parts, STILL_PRIVATE: entry})


class Omissions(NamedTuple):
    """What a state skipped, and what it left out by rule, each in order."""

    skipped: tuple[LeftOut, ...]
    ignored: tuple[LeftOut, ...]


class Coverage:
    """What one state left out. Nothing is read until it is asked for."""

    def __init__(self, objects: ObjectStore, state: State | None) -> None:
        self._objects = objects
        self._state = state

    def _sidecar(self, name: str, kind: type[Sidecar]) -> Sidecar:
        assert self._state is not None
        return read_sidecar(self._objects, self._state.parts[name], kind)

    @cached_property
    def skipped(self) -> dict[str, Reason]:
        """What was left out for its own sake: too large, special, unreadable or forgotten."""
        return self._sidecar(SKIPPED, _Skipped).paths if self._state else {}

    @cached_property
    def left_out(self) -> dict[str, Reason]:
        """That, and what was left out by rule. A folder stands for everything in it."""
        return self._sidecar(IGNORED, _LeftOutPaths).paths | self.skipped if self._state else {}

    def named(self) -> Omissions:
        rows = [LeftOut(*each) for each in sorted(self.left_out.items())]
        skipped = tuple(row for row in rows if row.path in self.skipped)
        return Omissions(skipped, tuple(row for row in rows if row.path not in self.skipped))

    @property
    def root_mode(self) -> int:
        return int(self._sidecar(RULES, _Rules).root_mode, 8)

    @property
    def has_root(self) -> bool:
        """False if the root had been deleted. Any folder that is there has rules, even if they are empty."""
        return bool(self._sidecar(RULES, _Rules).folders)

    @property
    def named_paths(self) -> NamedPaths:
        """The note as it stood when the state was saved."""
        return NamedPaths(self._sidecar(RULES, _Rules).forgotten, self._sidecar(SKIPPED, _Skipped).touched)

    def reason(self, path: str) -> Reason | None:
        """Why this state cannot say what was at `path`."""
        covering = self._covering(path)
        return None if covering is None else self.left_out[covering]

    @cached_property
    def _covering(self) -> paths.Covering:
        return paths.Covering(self.left_out)

    def reason_by_rule(self, path: str, is_folder: bool) -> Reason | None:
        """As `reason`, or else why the state's rules would have left `path` out had it been there."""
        return self.reason(path) or (self._filter.reason(path, is_folder) if self._state else None)

    def is_ignored(self, path: str, is_folder: bool) -> bool:
        """Whether git's rules ignore `path`, tracked or not, and no setting speaks of it."""
        return self._filter_of_git.reason(path, is_folder) is Reason.IGNORED

    def is_private(self, path: str) -> bool:
        """Whether `path` is among the ordinary files only for an edit or a restore, or is private still."""
        if self.still_private and paths.covering(path, self.still_private) is not None:
            return True
        return (path in self._touched or path in self._always) and self.is_ignored(path, False)

    def private_files(self) -> list[str]:
        """The ignored files that are among the ordinary ones for an edit or a restore."""
        return [path for path in self._touched | self._always if self.is_ignored(path, False)]

    @cached_property
    def still_private(self) -> dict[str, bool]:
        has_any = self._state is not None and STILL_PRIVATE in self._state.parts
        return self._sidecar(STILL_PRIVATE, _StillPrivate).paths if has_any else {}

    @cached_property
    def _always(self) -> frozenset[str]:
        """Each hook asks. The key is nearly always left out, and all the ignore texts are slow to parse."""
        stored = self._objects.read(self._state.parts[RULES].oid.hex()) if self._state else b""
        return frozenset(self._sidecar(RULES, _Rules).always if b'"always"' in stored else ())

    @cached_property
    def _touched(self) -> frozenset[str]:
        return frozenset(self._sidecar(SKIPPED, _Skipped).touched if self._state else ())

    @cached_property
    def _filter(self) -> "RecordedFilter":
        return self._recorded_filter(tuple(self._touched))

    @cached_property
    def _filter_of_git(self) -> "RecordedFilter":
        return self._recorded_filter(())

    def _recorded_filter(self, touched: tuple[str, ...]) -> "RecordedFilter":
        from keelmark.checkpoints.state.path_filter import LocalRules, Policy, RecordedFilter

        stored = self._sidecar(RULES, _Rules)
        policy = Policy(
            exclude=stored.exclude,
            include=stored.include,
            forgotten=stored.forgotten,
            touched=touched,
        )
        rules = {
            path: LocalRules.from_plain(each.afresh, each.fold_case, each.texts)
            for path, each in stored.folders.items()
        }
        return RecordedFilter(policy, rules)
