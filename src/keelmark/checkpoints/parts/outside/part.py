"""The part itself: its tree holds the step's journal, and the contents lie on the shelf."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.parts.interface import Comparison, Look, Part, PartPlan, Wish
from keelmark.checkpoints.parts.outside.gone import Vanished, in_short
from keelmark.checkpoints.parts.outside.records import Change, Journal
from keelmark.checkpoints.parts.outside.shelf import SMALL, Shelf, digest_of
from keelmark.checkpoints.state import commits
from keelmark.checkpoints.state.compare import Selection
from keelmark.checkpoints.state.state import Entry, State, read_sidecar, write_sidecar
from keelmark.checkpoints.store import contents, trees
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.objects import StoreDamaged, damaged
from keelmark.checkpoints.store.store import Store
from keelmark.core.fs import paths as relative_paths
from keelmark.core.fs.reader import SourceFile, read_file
from keelmark.core.gaps import Unreadable

if TYPE_CHECKING:
    from keelmark.checkpoints.parts.outside.settling import Settlement

_JOURNAL = b"journal.json"


class OutsideFiles(Part):
    """What a step did to files outside the root or too large to copy, and what it destroyed for good."""

    NAME = "outside"
    BESIDE = "outside/kept"

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._shelf = Shelf(store)
        self._vanished = Vanished(store)
        self._settled: list[Settlement] = []
        self._captured: str | None = None
        self._last_read: tuple[str | None, Journal] = (None, Journal())

    def capture(self, look: Look) -> str | None:
        journal, self._settled = Journal(), []
        if self._shelf.open_ids():
            from keelmark.checkpoints.parts.outside.settling import settle

            self._settled = settle(self._shelf, self.store.root, look)
        journal.rounds = [each.round for each in self._settled if each.round.changes or each.round.moves]
        journal.lost = [lost for each in self._settled for lost in each.lost]
        serial = 0
        with suppress(StoreDamaged):  # damage to the last state must not stop the next
            journal.lost += self._vanished.since_last_look(look, journal.paths)
            serial = self._journal(look.previous).serial
        journal.lost = in_short(journal.lost)
        journal.serial = serial
        if journal:
            journal.serial, journal.previous = max(serial + 1, time.time_ns() // 1000), serial
        self._captured = self._write(look.batch, journal) if journal.serial else None
        return self._captured

    def recorded(self, state: State) -> None:
        if self.tree_in(state) == self._captured:
            while self._settled:
                self._settled.pop().release()

    def compare(self, old: State, new: State, selection: Selection) -> Comparison:
        if not (journals := self._between(old, new)[::-1]):
            return Comparison()
        from keelmark.checkpoints.parts.outside.taking_back import path_changes

        found = path_changes(each for journal in journals for each in journal.rounds)
        return Comparison(
            changes=tuple(each for each in found if each.path in selection),
            lost=tuple(each for journal in journals for each in journal.lost if each.path in selection),
            is_gone=any(each.old is not None for each in found),
        )

    def plan(self, wish: Wish) -> PartPlan:
        from keelmark.checkpoints.parts.outside.crossings import Crossings
        from keelmark.checkpoints.parts.outside.taking_back import Rehearsal

        journals = [list(self._between(each.before, each.after)) for each in wish.reversals]
        rehearsal, crossings = Rehearsal(self.store, wish), Crossings(self.store, wish, journals)
        for (_, _, step), of_the_step in zip(wish.reversals, journals, strict=True):
            for journal in map(crossings.edited, of_the_step):
                rehearsal.take_back(
                    journal, is_uncertain=bool(step and step.uncertain), is_restore=step is None
                )
        plan = rehearsal.plan()
        plan.takes_over = {each.path for each in plan.changes if each.path in crossings.ours}
        return plan

    def knows(self, path: str) -> bool:
        named = (each for journal in self._journals_after(0) for each in journal.paths)
        return any(relative_paths.is_within(each, path) for each in named)

    def read(self, state: State, path: str) -> Iterator[bytes] | None:
        """A file's bytes at a checkpoint are those that the next call to change it found."""
        later = list(self._journals_after(self._journal(state).serial))
        olds = (old for journal in reversed(later) for each, old, _ in journal.changes if each == path)
        if (old := next(olds, None)) is None or not old.content:
            return None
        try:
            return _chunks(SourceFile(self._shelf.path(old.content)))
        except Unreadable:
            raise damaged(f"the saved copy of {path}") from None

    def forget(self, batch: Batch, state: State, paths: Sequence[str]) -> str | None:
        journal, doomed = self._journal(state), set(paths)

        def erased(change: Change) -> Change:
            path, old, new = change
            if relative_paths.covering(path, doomed) is None:
                return change
            if old is not None and old.content:
                old = replace(old, content="", digest="", unsaved=Reason.FORGOTTEN.value)
            return Change(path, old, new and replace(new, digest=""))

        rounds = [replace(each, changes=[*map(erased, each.changes)]) for each in journal.rounds]
        return (
            self.tree_in(state)
            if rounds == journal.rounds
            else self._write(batch, replace(journal, rounds=rounds))
        )

    def digests_under(self, state: State, paths: Sequence[str]) -> dict[str, str]:
        """Of small files only."""
        found = {}
        for path, old, _ in self._journal(state).changes:
            if old and old.content and relative_paths.covering(path, paths) is not None:
                with suppress(Unreadable):
                    found[path] = contents.digest_of(read_file(self._shelf.path(old.content), limit=SMALL))
        return found

    def files_needed(self, kept: Iterable[State]) -> set[str]:
        return {old.content for state in kept for _, old, _ in self._journal(state).changes if old}

    def tidy(self, needed: set[str]) -> None:
        self._shelf.remove_all_but(needed)

    def check(self, state: State) -> Sequence[str]:
        return [
            f"the saved copy of {path}"
            for path, old, _ in self._journal(state).changes
            if old and old.content and not self._is_intact(old.content, old.size, old.digest)
        ]

    def _is_intact(self, content: str, size: int, digest: str) -> bool:
        path = self._shelf.path(content)
        return os.path.isfile(path) and os.path.getsize(path) >= size and digest in ("", digest_of(path))

    def _write(self, batch: Batch, journal: Journal) -> str:
        entry = write_sidecar(batch, journal)
        tree = trees.write_raw(batch, [(entry.mode, _JOURNAL, entry.oid)]).hex()
        self._last_read = (tree, journal)
        return tree

    def _journal(self, state: State | None) -> Journal:
        if (tree := self.tree_in(state)) is None:
            return Journal()
        if tree != self._last_read[0]:
            rows = {name: Entry(mode, oid) for mode, name, oid in trees.read_raw(self.store.objects, tree)}
            if _JOURNAL not in rows:
                raise damaged("the record of files outside the root")
            self._last_read = (tree, read_sidecar(self.store.objects, rows[_JOURNAL], Journal))
        return self._last_read[1]

    def _between(self, old: State, new: State) -> list[Journal]:
        """The journals of the steps from `old` to `new`, newest first."""
        last = self._journal(new)
        first = self._journal(old).serial
        if last.serial <= first:
            return []
        if last and last.previous <= first:
            return [last]
        earlier = (each for each in self._journals_after(first) if each.serial < last.serial + (not last))
        return [*filter(None, [last]), *earlier]

    def _journals_after(self, serial: int) -> Iterator[Journal]:
        """Newest first."""
        for ref in reversed(self.store.checkpoints()):
            with suppress(StoreDamaged):
                journal = self._journal(
                    commits.state_of(self.store.objects, commits.read(self.store.objects, ref.id))
                )
                if journal.serial <= serial:
                    return
                if journal:
                    yield journal


def _chunks(source: SourceFile) -> Iterator[bytes]:
    with source:
        yield from source.chunks()
