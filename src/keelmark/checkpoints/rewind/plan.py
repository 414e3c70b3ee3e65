"""The plan of a command that goes back, cut down to what may safely be done. It is fixed before any write."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from keelmark.checkpoints.history.dry_scan import StateSource
from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.model import Checkpoint, Lost
from keelmark.checkpoints.parts.interface import PartPlan, Reversal
from keelmark.checkpoints.state.compare import EVERYTHING, Difference, Selection
from keelmark.checkpoints.state.state import Coverage, State
from keelmark.checkpoints.store import trees
from keelmark.checkpoints.store.trees import TreeView
from keelmark.core.fs import paths
from keelmark.core.settings import Settings
from keelmark.core.transaction.changes import Kind, Version, is_folder

# Why a path is kept, besides the reasons for which one is left out.
HOLDS_KEPT = "holds_kept"
MADE_SINCE = "made_since"
KEEP = "keep"
CONFLICT = "conflict"
UNCERTAIN = "uncertain"
NEEDS_ALL = "needs_all"


@dataclass(frozen=True)
class Reach:
    """What a command may change: the `named` paths less those to `keep`, in the files or in `all_parts`."""

    named: Selection = EVERYTHING
    keep: Sequence[str] = ()
    all_parts: bool = False
    confined: bool = False
    """Whether nothing outside the root may change."""
    hunks: Collection[str] | None = None
    """The ids of the only pieces to take back, if not all."""

    @cached_property
    def selection(self) -> Selection:
        return Selection(list(self.named.chosen), self.keep)


@dataclass(frozen=True)
class Overlap:
    """A path in which later changes conflict. `lines` show both sides between git's conflict markers."""

    path: str
    reason: str
    lines: tuple[str, ...] = ()


class Disk:
    """The files as they are now, for a plan to start from.

    `usual` is what an ordinary checkpoint would leave out. `uncover` brings some of that into `state`.
    """

    def __init__(self, source: StateSource, settings: Settings) -> None:
        self._source = source
        self._uncovered: list[str] = []
        self.settings = settings
        self.store = source.store
        self.objects = source.store.objects
        self._see(source.scan())
        self.usual = self.coverage

    def uncover(self, to_overwrite: Iterable[str]) -> None:
        """Look at those of the paths that are left out, since whatever is overwritten must first be saved."""
        if hidden := {path for path in to_overwrite if self.usual.reason(path)}.difference(self._uncovered):
            self._uncovered = sorted(hidden.union(self._uncovered))
            self._see(self._source.scan(always=self._uncovered, changed={}))

    def holding(self, of_other_parts: Sequence[str]) -> State:
        """The state for the safety checkpoint, in which the other parts hold these paths at any cost."""
        if not of_other_parts:
            return self.state
        return self._source.scan(always=self._uncovered, changed={}, also=of_other_parts)

    def _see(self, state: State) -> None:
        self.state = state
        self.coverage = Coverage(self.objects, state)
        self.view = TreeView(self.objects, state.files)


@dataclass
class Plan:
    """The changes to make. `changes` go through one transaction, and `parts` do the rest themselves."""

    disk: Disk
    changes: list[Difference]
    kept: dict[str, str]
    """Each path that is left alone, with the reason."""
    steps: list[Checkpoint] = field(default_factory=list)
    """The steps that it takes back, newest first."""
    reach: Reach = field(default_factory=Reach)
    """What it was asked for, with both halves of each rename."""
    cut_from: str | None = None
    """If only some hunks were chosen, the digest of the plan that has them all."""
    in_part: set[str] = field(default_factory=set)
    """The paths of which only some hunks were chosen."""
    merged: dict[str, bytes] = field(default_factory=dict)
    """New contents, by their digests."""
    parts: list[PartPlan] = field(default_factory=list)
    part_of: dict[str, str] = field(default_factory=dict)
    """The part of each path in `changes` that is no ordinary file."""
    private: set[str] = field(default_factory=set)
    """Ordinary files whose contents are never shown."""
    may_open: Callable[[str], bool] = lambda folder: True
    """Whether it may write in a read-only folder."""
    unlocks: set[str] = field(default_factory=set)
    """Unreadable paths that get their modes back. What is in them takes another plan."""
    needs_force: list[str] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    left_for_all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def touched(self) -> list[str]:
        """Every path that changes, in any part."""
        return [each.path for each in self.changes] + [
            each.path for part in self.parts for each in part.changes
        ]

    @property
    def of_other_parts(self) -> list[str]:
        """The paths that the checkpoints around the change must hold, whatever their budget."""
        parts = (part for part in self.parts if not part.holds_its_own)
        return [*self.part_of, *(each.path for part in parts for each in part.changes)]

    @property
    def summary(self) -> list[str]:
        return [line for part in self.parts for line in part.summary]


def _removes(change: Difference) -> bool:
    return change.old is not None and (change.new is None or is_folder(change.old) != is_folder(change.new))


def make_safe(
    disk: Disk,
    wanted: Iterable[Difference],
    why_keep: Callable[[Difference], str | None],
    freed: Collection[str],
) -> Plan:
    """Drop the changes that would remove something left out, or that `why_keep` objects to removing.

    `freed` are left-out paths that another part removes.
    """
    kept: dict[str, str] = {}
    frozen: dict[str, str] = {}
    allowed: dict[str, Difference] = {}
    for change in sorted(wanted, key=lambda change: change.path):
        above = paths.covering(change.path, frozen) if frozen else None
        reason = frozen[above] if above else disk.coverage.reason(change.path)
        if reason is None and _removes(change):
            reason = disk.usual.reason(change.path) or why_keep(change)
        if reason is None:
            allowed[change.path] = change
            continue
        frozen[change.path] = reason
        if above is None or change.old is not None:
            kept[change.path] = reason
    _spare_folders_in_use(disk, allowed, kept, freed)
    return Plan(disk, list(allowed.values()), kept)


def _spare_folders_in_use(
    disk: Disk, allowed: dict[str, Difference], kept: dict[str, str], freed: Collection[str]
) -> None:
    """A folder goes only if all that is in it goes. One that a file was to replace stays as it is, whole."""
    left_out_in: dict[str, list[tuple[str, Reason]]] = {}
    for path, reason in disk.coverage.left_out.items():
        if path not in freed:
            left_out_in.setdefault(paths.split(path)[0], []).append((path, reason))
    whole = set()
    for path, change in reversed(list(allowed.items())):
        if not (is_folder(change.old) and _removes(change)):
            continue
        names = trees.read_folder(disk.objects, trees.tree_of(disk.view.get(path)))
        inside = (allowed.get(paths.join(path, name)) for name in names)
        if path in left_out_in or not all(each and each.new is None for each in inside):
            del allowed[path]
            kept.update(left_out_in.get(path, ()))
            kept[path] = HOLDS_KEPT
            if change.new is not None:
                whole.add(path)
    for path in [path for path in allowed if paths.covering(path, whole)] if whole else ():
        del allowed[path]


def root_change(disk: Disk, reversals: Sequence[Reversal], reach: Reach) -> list[Difference]:
    """The root's own mode goes back only if its owner's write bit is at stake, as after `chmod -R a-w .`."""
    now = wanted = disk.coverage.root_mode
    for after, before, _ in reversals if "" in reach.selection else ():
        was, became = (Coverage(disk.objects, state).root_mode for state in (before, after))
        wanted = was if wanted == became else wanted
    is_at_stake = (now ^ wanted) & 0o200
    return [Difference("", Version(Kind.FOLDER, now), Version(Kind.FOLDER, wanted))] if is_at_stake else []


def left_alone(disk: Disk, target: Coverage, selection: Selection) -> dict[str, str]:
    """What is left out now and worth a mention: all but what `target` ignored as well."""
    return {
        path: reason
        for path, reason in disk.coverage.left_out.items()
        if path in selection
        and reason is not Reason.GIT
        and (path in disk.coverage.skipped or path in selection.chosen or not target.reason(path))
    }
