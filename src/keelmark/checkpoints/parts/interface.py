"""What every part of a checkpoint can do. A part overrides only what it needs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

from keelmark.agents.events import HookEvent
from keelmark.checkpoints.model import Checkpoint, Lost, PathChange
from keelmark.checkpoints.scan.scanner import Scanner
from keelmark.checkpoints.scan.watcher import Changed
from keelmark.checkpoints.state.compare import Difference, Selection
from keelmark.checkpoints.state.state import State
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.store import Store
from keelmark.core.git.repository import WorkTree
from keelmark.core.progress import Progress
from keelmark.core.settings import Settings
from keelmark.core.transaction.changes import Version

OUTSIDE_ROOT = "outside_root"
"""Why a `confined` wish leaves a path as it is. A command that is not confined can still take it back."""
NOT_SAVED, ONLY_COPY = "not_saved", "only_copy"
"""Why something stays that should go: it could not be saved first, or it holds a file that could not."""


@dataclass(frozen=True)
class Look:
    """One look at the workspace, just after its ordinary files were scanned."""

    settings: Settings
    batch: Batch
    """If it `is_dry`, this is a preview, and nothing may be written anywhere."""
    scanner: Scanner
    files: State
    """The ordinary files, and what was left out of them."""
    previous: State | None
    """The state that was saved last, as a checkpoint or quietly."""
    changed: Changed | None
    """The scanned folders that changed since the last look, or None if any may have."""
    progress: Progress
    also: Sequence[str] = ()
    """Paths that a rewind is about to overwrite, or has written. They are saved whatever the budget."""
    event: HookEvent | None = None
    deadline: float = float("inf")
    """When the agent stops waiting, by `time.monotonic`."""
    warnings: list[str] = field(default_factory=list)
    work_trees: dict[str, WorkTree] = field(default_factory=dict)
    """The clones in ignored folders, by folder. The part that meets them fills this in for those after it."""


@dataclass(frozen=True)
class Comparison:
    """How a part differs between two states.

    `changes` names files, and `summary` tells in words what is no file, such as "dropped a stash".
    `is_gone` says that something was deleted, which makes a step whoever did it.
    """

    changes: tuple[PathChange, ...] = ()
    summary: tuple[str, ...] = ()
    lost: tuple[Lost, ...] = ()
    is_gone: bool = False

    def __bool__(self) -> bool:
        return bool(self.changes or self.summary or self.lost)


class Reversal(NamedTuple):
    """A change to take back. `step` made it; a restore has none, and its `after` is the state now."""

    after: State
    before: State
    step: Checkpoint | None = None


@dataclass(frozen=True)
class Wish:
    """What the user wants taken back. `reversals` are newest first.

    `exact` is for a redo, which also deletes what a rewind would keep because a command may have made it.
    """

    settings: Settings
    now: State
    reversals: Sequence[Reversal]
    selection: Selection
    exact: bool = False
    files: Mapping[str, Version | None] = field(default_factory=dict)
    """What the ordinary plan leaves at the paths that it changes. A part's change to one takes its place."""
    confined: bool = False
    """Whether nothing outside the root may change."""
    unsaved: Callable[[], Mapping[str, str]] = dict
    """The paths whose earlier contents no part has, with the reason. A folder stands for all in it."""


@dataclass
class PartPlan:
    """What a part would do about a `Wish`. What is already as wished is no change, so a plan can be rerun."""

    files: list[Difference] = field(default_factory=list)
    """Changes under the root, with contents in the store. They join the ordinary files' transaction."""
    changes: list[PathChange] = field(default_factory=list)
    """The files that `clear` and `apply` change themselves."""
    summary: list[str] = field(default_factory=list)
    """All else that they do, in words. With `changes`, it identifies the plan."""
    frees: set[str] = field(default_factory=set)
    """Left-out paths under the root that `clear` removes, so that their folders may go."""
    takes_over: set[str] = field(default_factory=set)
    """Paths that it takes further back than the other plans can. Their changes and conflicts give way."""
    kept: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    holds_its_own: bool = False
    """Whether it saves what its `changes` replace by itself, so that no other part must."""

    def clear(self) -> None:
        """Runs after the safety checkpoint, and before the files' transaction."""

    def apply(self) -> None:
        """Runs after the files' transaction."""


class Salvage(Protocol):
    """What a repair knows of the damage to a store. A part adds to `lost` the paths that it gives up."""

    batch: Batch
    lost: set[str]

    def is_hit(self, oid: str) -> bool:
        """Whether the object, or any under it, is damaged."""

    def files_of(self, tree: str) -> tuple[dict[str, Version], list[str]]:
        """All that is whole under a folder, by path, and the paths that are not."""


class Part(ABC):
    """A kind of thing that a checkpoint saves beside the ordinary files, as the subtree `NAME` of its state.

    A state without that subtree knows nothing of the part, which is not the same as an empty one. A recorder
    keeps its parts from one look to the next, and drops them whenever it distrusts its own memory.
    """

    NAME: ClassVar[str]
    WITNESS: ClassVar[str | None] = None
    """For a part that names no files: a path under the root whose time says when the part last changed."""
    BESIDE: ClassVar[str | None] = None
    """The folder beside the git store in which the names of `files_needed` lie."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def tree_in(self, state: State | None) -> str | None:
        entry = state.parts.get(self.NAME) if state else None
        return entry.oid.hex() if entry else None

    @abstractmethod
    def capture(self, look: Look) -> str | None:
        """The id of the part's tree as things are now. What cannot be read is noted in it, and not raised."""

    @abstractmethod
    def compare(self, old: State, new: State, selection: Selection) -> Comparison:
        """Asked only of two states whose trees of this part differ."""

    @abstractmethod
    def plan(self, wish: Wish) -> PartPlan:
        """This changes nothing."""

    @abstractmethod
    def forget(self, batch: Batch, state: State, paths: Sequence[str]) -> str | None:
        """The id of the part's tree in `state` with nothing left of `paths`."""

    def digests_under(self, state: State, paths: Sequence[str]) -> dict[str, str]:
        """For each file that the part holds at or under `paths`, its digest as in `store.contents`."""
        return {}

    def start_of_step(self, batch: Batch, before: State, now: State) -> str | None:
        """The part's tree in the state that a step starts from, where that is not simply the last saved."""
        return self.tree_in(before)

    def recorded(self, state: State) -> None:  # noqa: B027
        """`state` has been saved, as a checkpoint or quietly."""

    def knows(self, path: str) -> bool:
        """Whether any checkpoint has something at or under an absolute path outside the root."""
        return False

    def annotate(self, draft: Checkpoint, state: State) -> Checkpoint:
        """Add to a new checkpoint what `list` shows of the part."""
        return draft

    def read(self, state: State, path: str) -> Iterator[bytes] | None:
        """The bytes of a file that the part holds, for someone who asks for it by name."""
        return None

    def mend(self, salvage: Salvage, state: State) -> str | None:
        """The id of a tree with what is whole of the damaged part. None or `StoreDamaged` gives it all up."""
        return None

    def kept_beside(self) -> dict[str, int]:
        """The size of each file in `BESIDE`. One that has another name takes no room of its own."""
        sizes, top = {}, self.store.own_file(self.BESIDE or "")
        for folder, _, names in os.walk(top, followlinks=True) if self.BESIDE else ():
            for path in (f"{folder}/{name}" for name in names):
                with suppress(OSError):
                    if (info := os.lstat(path)).st_nlink == 1:
                        sizes[path[len(top) + 1 :]] = min(info.st_size, info.st_blocks * 512)
        return sizes

    def files_needed(self, kept: Iterable[State]) -> set[str]:
        """The names of what these states need from beside the git store. It runs with no lock held."""
        return set()

    def tidy(self, needed: set[str]) -> None:  # noqa: B027
        """Remove all else that the part keeps beside the git store."""

    def check(self, state: State) -> Sequence[str]:
        """What `state` needs from beside the git store, and is missing there."""
        return ()
