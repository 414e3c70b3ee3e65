"""The part that holds ignored files."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.parts.ignored import databases
from keelmark.checkpoints.parts.ignored.compare import compare_saved
from keelmark.checkpoints.parts.ignored.saved import EXPIRED, Record, SavedIgnored, edited, write_part
from keelmark.checkpoints.parts.interface import Comparison, Look, Part, PartPlan, Salvage, Wish
from keelmark.checkpoints.state.compare import Selection
from keelmark.checkpoints.state.state import PRIVATE, State
from keelmark.checkpoints.store import contents, trees
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.notes import Collection
from keelmark.checkpoints.store.objects import StoreDamaged
from keelmark.core.errors import KeelmarkError
from keelmark.core.fs import paths
from keelmark.core.fs.walk import Tree
from keelmark.core.settings import Settings
from keelmark.core.settings.checkpoints import MAX_FILE_SIZE, MAX_IGNORED_SIZE, SAVE_IGNORED
from keelmark.core.transaction.changes import Kind, Version, is_folder

if TYPE_CHECKING:
    from keelmark.checkpoints.parts.ignored.capture import Capture

_NEVER_AT_STAKE = (None, Reason.FORGOTTEN, Reason.SPECIAL)


class IgnoredFiles(Part):
    """Ignored files that cannot be rebuilt, within a budget."""

    NAME = PRIVATE

    _capture: "Capture | None" = None
    _made_under: object = None
    _tree: str | None = None

    def capture(self, look: Look) -> str | None:
        if not os.path.isdir(self.store.root):
            return write_part(look.batch, trees.write_versions(look.batch, {}), Record())
        if look.settings.get(SAVE_IGNORED):
            self._update(look)
        else:
            self._capture = self._tree = None
        return self._with_paths_at_stake(look) if look.also else self._tree

    def _update(self, look: Look) -> None:
        from keelmark.checkpoints.parts.ignored.capture import Capture

        # After a collection, only what the store is seen to have may be named again.
        most, largest = look.settings.get(MAX_IGNORED_SIZE), look.settings.get(MAX_FILE_SIZE)
        conditions = (most, largest, self.store.notes.read(Collection).token)
        if self._capture is None or conditions != self._made_under:
            self._capture, self._made_under = Capture(self.store, look, most), conditions
        if self._capture.update(look):
            self._tree = write_part(look.batch, self._capture.tree, self._capture.record)
        look.work_trees.update(self._capture.work_trees)

    def _with_paths_at_stake(self, look: Look) -> str | None:
        """The part with those of `look.also` that are ignored, whatever the budget and the settings."""
        from keelmark.checkpoints.scan.reading import NO_OBJECT, read_entry

        look.batch.seal()
        usual = SavedIgnored(self.store.objects, look.files.with_trees({PRIVATE: self._tree}))
        more: dict[str, Version] = {}
        with Tree(self.store.root) as tree:
            for path in look.also:
                if (
                    usual.coverage.reason(path) not in (Reason.IGNORED, Reason.EXCLUDED)
                    or usual.why_unknown(path) in _NEVER_AT_STAKE
                ):
                    continue
                with suppress(OSError):
                    if (info := tree.lstat(path)) is None or stat.S_ISDIR(info.st_mode):
                        continue
                    folder, name = paths.split(path)
                    read = read_entry(
                        look.batch, tree.folder(folder), name, info.st_mode, largest_at_stake(look.settings)
                    )
                    kind, mode = (
                        (Kind.LINK, 0) if stat.S_ISLNK(info.st_mode) else (Kind.FILE, info.st_mode & 0o777)
                    )
                    if read.oid != NO_OBJECT:
                        more |= {
                            each: Version(Kind.FOLDER, os.fstat(tree.folder(each)).st_mode & 0o777)
                            for each in filter(None, paths.parents(path))
                        }
                        more[path] = Version(kind, mode, read.oid.hex())
        if not more:
            return self._tree
        return write_part(look.batch, edited(self.store.objects, look.batch, usual.tree, more), usual.record)

    def compare(self, old: State, new: State, selection: Selection) -> Comparison:
        before, after = SavedIgnored(self.store.objects, old), SavedIgnored(self.store.objects, new)
        if not (before.is_known and after.is_known):
            return Comparison()
        try:
            return compare_saved(before, after, selection)
        except StoreDamaged:
            return Comparison(summary=("ignored files changed, and their copies are no longer kept",))

    def plan(self, wish: Wish) -> PartPlan:
        from keelmark.checkpoints.parts.ignored.plan import Planner

        root = self.store.root
        with Tree(root) if os.path.isdir(root) else nullcontext() as tree:
            return Planner(self.store, wish, tree, largest_at_stake(wish.settings)).plan()

    def read(self, state: State, path: str) -> Iterator[bytes] | None:
        saved = SavedIgnored(self.store.objects, state)
        with suppress(StoreDamaged):
            if (version := saved.version(path)) is None or is_folder(version):
                return None
            if contents.is_stored(self.store.objects, version.digest):
                return contents.read(self.store.objects, version.digest)
        if saved.coverage.reason(path) is not Reason.IGNORED:
            return None
        hint = "Old copies of ignored files are dropped past twice max_ignored_size, unless pinned."
        raise KeelmarkError("PATH_LEFT_OUT", f"that checkpoint no longer has {path} ({EXPIRED})", hint)

    def forget(self, batch: Batch, state: State, paths: Sequence[str]) -> str | None:
        from keelmark.checkpoints.parts.ignored import cache

        saved = SavedIgnored(self.store.objects, state)
        doomed = [each for path in paths for each in databases.members(path)]
        try:
            held = [path for path in doomed if saved.version(path)]
            if not held:
                return self.tree_in(state)
            tree = edited(self.store.objects, batch, saved.tree, dict.fromkeys(held))
            record = replace(
                saved.record, unsaved=saved.record.unsaved | dict.fromkeys(held, Reason.FORGOTTEN)
            )
        except StoreDamaged:  # what is left of a tree that was dropped in part might still hold them
            return None
        if not batch.is_dry:
            cache.remove(self.store)
        return write_part(batch, tree, record)

    def digests_under(self, state: State, paths: Sequence[str]) -> dict[str, str]:
        view = SavedIgnored(self.store.objects, state).view
        return {path: digest for top in paths for path, digest in view.files_under(top).items()}

    def mend(self, salvage: Salvage, state: State) -> str | None:
        """Without their record the saved files stay, and nothing is known of any other ignored path."""
        tree = SavedIgnored(self.store.objects, state).tree
        salvage.lost.add("the record of unsaved ignored files")
        return tree and write_part(salvage.batch, tree, Record(unsaved={"": Reason.IGNORED}))


def largest_at_stake(settings: Settings) -> int:
    """The largest file that is saved because a rewind would overwrite it."""
    return max(settings.get(MAX_IGNORED_SIZE), settings.get(MAX_FILE_SIZE), MAX_FILE_SIZE.default)
