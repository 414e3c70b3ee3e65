"""Take checkpoints. A command makes a recorder for one; the daemon keeps one, with a watcher, for many."""

import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import starmap
from operator import call
from typing import NamedTuple

from keelmark.agents.events import HookEvent
from keelmark.checkpoints.capture.attribution import Attribution
from keelmark.checkpoints.left_out import BY_RULE, GAPS, Reason
from keelmark.checkpoints.model import (
    OUTSIDE,
    SAFETY,
    TAKING_BACK,
    Checkpoint,
    Counts,
    Label,
    LeftOut,
    Snapshot,
    TookBack,
)
from keelmark.checkpoints.parts import Parts
from keelmark.checkpoints.parts.interface import Comparison, Look
from keelmark.checkpoints.scan import cache
from keelmark.checkpoints.scan.scanner import Scanner
from keelmark.checkpoints.scan.shortcut import Shortcut
from keelmark.checkpoints.scan.watcher import Changed, Watcher
from keelmark.checkpoints.state import commits, compare, quiet
from keelmark.checkpoints.state.policy import (
    MOST_TOUCHED,
    distrusting_changed_targets,
    keep_capturing,
    policy_of,
)
from keelmark.checkpoints.state.reductions import announce_reductions
from keelmark.checkpoints.state.state import State
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.notes import Owed, TurnStarts
from keelmark.checkpoints.store.objects import StoreDamaged
from keelmark.checkpoints.store.refs import Ref
from keelmark.checkpoints.store.store import Store, lock_wait
from keelmark.checkpoints.upkeep.schedule import pop_untold, what_is_due
from keelmark.core import clock, transaction
from keelmark.core.errors import KeelmarkError, os_errors_as
from keelmark.core.fs import paths
from keelmark.core.fs.lock import lock_folder
from keelmark.core.progress import Progress, silent
from keelmark.core.settings import Settings
from keelmark.core.state import roots


class _Step(NamedTuple):
    """The way from the last saved state to a new one. `has_files` says that ordinary files differ."""

    before: State | None
    has_files: bool
    parts: Comparison
    counts: Counts

    def is_due(self, label: Label) -> bool:
        """Whether it is worth a checkpoint. A change to the other parts alone is not, if the user made it."""
        is_deliberate = label.turn is not None or label.source in TAKING_BACK
        return self.has_files or self.parts.is_gone or (is_deliberate and bool(self.parts))


class Recorder:
    """Scans one workspace and records its checkpoints.

    With a `watcher`, a checkpoint is acknowledged before it is on the disk, and `flush` puts it there.
    """

    def __init__(self, root: str, watcher: Watcher | None = None) -> None:
        self.root = root
        self.store = Store(root)
        self.warnings: list[str] = []
        self._watcher = watcher
        self._shortcut = Shortcut(root)
        self._scanner: Scanner | None = None
        self._parts = Parts(self.store)
        self._anchor: cache.Anchor | None = None
        self._settings: Settings
        self._progress: Progress = silent
        self._has_recorded = False

    @contextmanager
    def locked(
        self,
        settings: Settings,
        progress: Progress = silent,
        *,
        to_change: bool = False,
        for_calls: bool = False,
    ) -> Iterator[None]:
        """Lock the workspace and its store, and settle whatever an earlier crash left.

        `for_calls` also admits a root that a tool call has deleted, so that this can become a step.
        """
        exists = os.path.isdir(self.root)
        if not exists and not (for_calls and self._was_deleted_by_a_call()):
            hint = f"If it was deleted, see how to bring it back: keelmark -C {shlex.quote(self.root)} status"
            raise KeelmarkError("ROOT_MISSING", f"{self.root} is not a folder", hint)
        self._settings, self._progress, self.warnings = settings, progress, []
        wait = lock_wait(settings)
        try:
            with os_errors_as(f"open {self.root}"), ExitStack() as held:
                if exists:
                    held.enter_context(lock_folder(self.root, wait, to_change=to_change))
                    self.warnings += [
                        recovery.describe() for recovery in transaction.recover(self.root, wait)
                    ]
                with self.store.locked(wait), distrusting_changed_targets(self.store):
                    self.store.require_no_remote()
                    settings.remember()
                    roots.keep_reachable(self.root)
                    if self._anchor is None or not self._anchor.holds(self.store):
                        self._scanner = None
                    with compare.remembering(self.store.objects), self.store.refs.as_sole_writer():
                        self.finish_restore_checkpoint()
                        yield
                    if self._watcher is None:
                        self._save_cache()
        except BaseException:
            self.start_over()
            raise

    def _was_deleted_by_a_call(self) -> bool:
        """A root that goes while no call is open may be on a disk that was unplugged."""
        if not self.store.exists:
            return False
        newest = self.newest()
        return bool(Attribution(self.store).calls) or (newest is not None and not newest.files)

    def scan(
        self,
        *,
        always: Sequence[str] = (),
        changed: Changed | None = None,
        only: Sequence[str] | None = None,
        also: Sequence[str] = (),
        event: HookEvent | None = None,
        deadline: float = float("inf"),
    ) -> State:
        """The workspace's state now. `changed` limits the look to those folders; `Look` explains the rest.

        With a watcher that gets no events, it may be limited to the folders of the files in `only`.
        """
        saved = quiet.last_saved(self.store)
        if self._watcher is not None:
            changed = self._watcher.changes()
            if self._watcher.fd is None and only is not None:
                changed = self._shortcut.folders(only, saved)
        if self._scanner is None:
            self._scanner, self._parts, changed = (
                cache.load(self.store, self._watcher),
                Parts(self.store),
                None,
            )
        self._anchor = None  # until a checkpoint holds what this scan stores
        policy = policy_of(self.store, self._settings)._replace(always=tuple(always))
        distrusted = () if self._scanner.folders else cache.damaged_objects(self.store)
        with Batch(self.store.objects, distrusted=distrusted) as batch:
            files = self._scanner.scan(batch, policy, changed, self._progress)
            look = Look(
                self._settings,
                batch,
                self._scanner,
                files,
                saved,
                changed,
                self._progress,
                also,
                event,
                deadline,
                self.warnings,
            )
            state = self._parts.capture(look)
        self._shortcut.note(state, was_full=changed is None)
        return state

    def hand_over(self) -> cache.Handover | None:
        """What a fork that is made at once needs to scan only what has changed."""
        if self._watcher is None or self._scanner is None or self._anchor is None:
            return None
        return cache.Handover(self._scanner, self._anchor, self._watcher.peek(), self._watcher.silence())

    def expect(self, placed: transaction.Placed) -> None:
        """Spare the next scan from reading the files that a commit has just written."""
        if self._scanner is not None:
            self._scanner.placed = placed

    def has_file(self, path: str) -> bool:
        """Whether the last scan captured a file at `path`."""
        return self._scanner is not None and self._scanner.has_file(path)

    def newest(self) -> Checkpoint | None:
        """None too if it is damaged: that must not stop new checkpoints."""
        ref = self.store.newest()
        with suppress(StoreDamaged):
            return commits.read(self.store.objects, ref.id) if ref else None
        return None

    def record(
        self,
        state: State,
        label: Label,
        *,
        even_if_unchanged: bool = False,
        late: bool = False,
        files_to_come: int = 0,
        took_back: TookBack | None = None,
    ) -> Snapshot:
        """Save the last scan, as a step or quietly. A `late` one was made while a tool ran.

        `state` may be a stage on the way to the scan's, which follows with `files_to_come` more files.
        """
        assert self._scanner is not None
        store, left_out, newest = self.store, self._scanner.left_out, self.newest()
        saved = quiet.last_saved(store)
        complete = not late and GAPS.isdisjoint(left_out.values())
        with Batch(store.objects) as batch:
            step = self._step_to(batch, saved, state)
            is_step = step.is_due(label)
            if not is_step:  # an empty step is part of nobody's turn
                label = replace(
                    label, agent=None, turn=None, prompt=None, full_prompt=None, tool=None, uncertain=False
                )
            if created := is_step or even_if_unchanged:
                draft = self._draft(label, step, complete, newest)
                draft = replace(draft, files=draft.files - files_to_come, took_back=took_back)
                for part in self._parts:
                    with suppress(StoreDamaged):  # which must not stop new checkpoints
                        draft = part.annotate(draft, state)
                newest = commits.write(batch, draft, state, step.before)
                self._commit(batch, commits.ref_of(newest))
            elif newest is not None and state != saved:
                self._commit(batch, quiet.write(batch, state, newest))
            elif self._watcher is None:
                store.flush()  # objects that had gone missing, and are now stored again
        assert newest is not None
        for part in self._parts:
            part.recorded(state)
        self._anchor = cache.Anchor.at(store, commits.ref_of(newest), self._scanner)
        skipped = tuple(starmap(LeftOut, sorted(each for each in left_out.items() if each[1] not in BY_RULE)))
        return Snapshot(
            created=created,
            id=newest.id,
            reason=None if created else "unchanged",
            files=self._scanner.files,
            complete=complete,
            changes=step.counts if created else Counts(),
            skipped=skipped,
            ignored=len(left_out) - len(skipped),
            warnings=(*self.warnings, *announce_reductions(store, self._settings), *pop_untold(store)),
            lost=step.parts.lost,
        )

    def finish_restore_checkpoint(self, changed: Changed | None = None) -> Snapshot | None:
        """Take the checkpoint that follows a restore, if one is due."""
        if not (owed := self.store.notes.find(Owed)):
            return None
        if owed.took_back and (newest := self.newest()) and newest.took_back == owed.took_back:
            self.store.notes.remove(Owed)  # it was taken just before a crash
            return None
        self._settings = Settings(self.root)  # it may have changed them back
        state = self.scan(changed=changed, also=owed.also)
        assert self._scanner is not None
        # It must hold all that the restore wrote, or an undo could not take that back.
        left_out = self._scanner.left_out
        covering = paths.Covering(left_out)
        hidden = {path: left_out[at] for path in owed.written if (at := covering(path))}
        if hidden:
            ignored = [path for path, reason in hidden.items() if reason is Reason.IGNORED]
            if len(ignored) <= MOST_TOUCHED // 2:  # more would push out the files that agents have edited
                keep_capturing(self.store, ignored)
            state = self.scan(always=list(hidden), changed={}, also=owed.also)
        label = Label(owed.source, message=owed.message)
        taken = self.record(state, label, even_if_unchanged=bool(owed.took_back), took_back=owed.took_back)
        self.store.flush()
        self.store.notes.remove(Owed)
        return taken

    def flush(self, timeout: float, *, save_cache: bool = False) -> None:
        """Flush the checkpoints that were acknowledged."""
        with self.store.locked(timeout):
            self.store.flush()
            if save_cache and self._anchor and self._anchor.holds(self.store):
                self._save_cache()

    def prune_if_due(self, launch: Callable[[Callable[[], None]], None] | None = None) -> None:
        """Prune if the checkpoints taken since the last call make that due. `pop_untold` has any warnings.

        Call it with no lock held. `launch` does the work elsewhere, such as in a child process.
        """
        has_recorded, self._has_recorded = self._has_recorded, False
        if has_recorded and (due := what_is_due(self.store, self._settings)):
            from keelmark.checkpoints.upkeep.prune import prune_unasked

            self.store.close()  # a child must not hold our pipes to git open
            work = partial(prune_unasked, self.root, self._settings, due)
            (launch or call)(work)

    def close(self) -> None:
        self.store.close()

    def _step_to(self, batch: Batch, saved: State | None, state: State) -> _Step:
        """A state that follows none, or a damaged one, is all new."""
        assert self._scanner is not None
        with suppress(StoreDamaged):
            if saved is not None:
                before = self._parts.start_of_step(batch, saved, state)
                has_files = not before.same_as(state)
                parts = self._parts.compare(before, state)
                counts = compare.count(
                    self.store.objects, before if has_files else state, state, parts.changes
                )
                return _Step(before, has_files, parts, counts)
        return _Step(None, True, Comparison(), Counts(added=self._scanner.files))

    def _commit(self, batch: Batch, ref: Ref) -> None:
        batch.seal()
        self.store.commit(ref, deferred=self._watcher is not None)
        self._has_recorded = True

    def _draft(self, label: Label, step: _Step, complete: bool, newest: Checkpoint | None) -> Checkpoint:
        assert self._scanner is not None
        now, last = time.time(), self.store.newest()
        turn_start = last_outside = None
        if newest is not None:
            is_users = newest.source == OUTSIDE or (newest.source == SAFETY and newest.changes != Counts())
            last_outside = newest.order if is_users else newest.last_outside
            if label.turn is not None:
                turn_start = self._start_of(label.turn, newest.order)
        return Checkpoint(
            **asdict(label),
            id="",
            time=clock.stamp(now),
            changes=step.counts,
            summary=step.parts.summary,
            lost=step.parts.lost,
            files=self._scanner.files,
            complete=complete,
            order=max(int(now * 1000), last.order + 1 if last else 0),
            before=newest.order if newest else None,
            turn_start=turn_start,
            last_outside=last_outside,
        )

    def _start_of(self, turn: str, newest: int) -> int:
        """The place of the checkpoint before a turn's first step, which that step puts on record."""
        starts = self.store.notes.read(TurnStarts).starts
        if turn not in starts:
            starts = dict([*starts.items(), (turn, newest)][-32:])
            self.store.notes.write(TurnStarts(starts))
        return starts[turn]

    def _save_cache(self) -> None:
        if self._scanner is not None and self._anchor is not None and self._scanner.is_modified:
            cache.save(self.store, self._scanner, self._anchor)
            self._scanner.is_modified = False

    def start_over(self) -> None:
        """Trust nothing in memory after a failure. Acknowledged checkpoints are in the pending file."""
        self.store.close()
        self.store, self._scanner, self._anchor = Store(self.root), None, None
