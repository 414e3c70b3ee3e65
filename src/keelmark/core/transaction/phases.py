"""Drive a commit through its phases, forward or back."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from keelmark.core.errors import KeelmarkError, interruption, os_errors_as
from keelmark.core.formats.wording import first_few
from keelmark.core.fs import native, paths
from keelmark.core.fs.identity import FileId
from keelmark.core.fs.walk import Tree
from keelmark.core.progress import Progress, silent
from keelmark.core.transaction import read_only, receipts
from keelmark.core.transaction.changes import Change, Placed, Receipt
from keelmark.core.transaction.journal import Journal, Phase
from keelmark.core.transaction.staging import stage
from keelmark.core.transaction.steps import NOTHING_CHANGED, Disk, Step, blamed_on, order_steps

# From this many steps on, one flush of the file system is cheaper than one for each file.
_BULK_STEPS = 64


def commit(
    tree: Tree,
    changes: Iterable[Change],
    *,
    label: str,
    algorithm: str = "sha256",
    receipt: Receipt | None = None,
    progress: Progress = silent,
    may_open: Callable[[str], bool] = lambda folder: False,
    from_store: bool = False,
    placed: Placed | None = None,
) -> str | None:
    """Make all of `changes`, or raise having made none. `label` completes "an interrupted …".

    It writes in a read-only folder only if it `may_open` that. Contents that come `from_store` raise unless
    they have their digests, so they are not hashed again, and they can be read in forked workers.
    It fills in `placed`.
    Returns a warning if the change is made but tidying up failed. The next recovery then tidies.
    """
    with os_errors_as(f"look at {tree.root}"):
        root, identity = os.path.realpath(tree.root), FileId.of(os.fstat(tree.fd))
        listed = _confined(changes)
        opened = read_only.folders_in_the_way(tree, listed, may_open)
    listed = read_only.once_opened(listed, opened)
    journal = Journal(root, identity, label, algorithm, os.urandom(6).hex(), listed, receipt, opened)
    transaction = Transaction(tree, journal)
    try:
        try:
            transaction.carry_out(progress, from_store, placed or Placed())
        except BaseException as failure:
            transaction.abandon(failure)
            raise
        return transaction.finish_or_warn()
    finally:
        journal.close()


def _confined(changes: Iterable[Change]) -> list[Change]:
    listed = list(changes)
    for change in listed:
        if change.path and not {"", ".", ".."}.isdisjoint(change.path.split("/")):
            raise KeelmarkError("UNSAFE_PATH", f"{change.path} is not a plain path under the root")
    return listed


def _is_bulk(steps: Sequence[Step]) -> bool:
    return len(steps) >= _BULK_STEPS and native.can_flush_file_system()


def _folders_of(steps: Sequence[Step]) -> set[str]:
    """The folders in which `steps` change a name, and those that they change themselves."""
    return {paths.split(step.change.path)[0] for step in steps} | {
        step.change.path for step in steps if step.is_folder
    }


def _carried_by_folder(steps: Sequence[Step]) -> dict[str, list[Step]]:
    """The steps that arrive by the rename of each new folder."""
    found = {step.change.path: list[Step]() for step in steps if step.is_new_folder and not step.carried}
    covering = paths.Covering(found)
    for step in steps:
        if step.carried and (folder := covering(step.change.path)):
            found[folder].append(step)
    return found


class Transaction:
    """One commit under way: its steps, and the journal that says how far they have come."""

    def __init__(self, tree: Tree, journal: Journal) -> None:
        self.journal = journal
        self.disk = Disk(tree, journal.algorithm)
        self.steps = order_steps(journal.changes, journal.token)
        self.acting = [step for step in self.steps if step.change.old != step.change.new]
        self.may_be_marked_committed = False

    def _flush(self, steps: Sequence[Step], folders: Iterable[str]) -> None:
        """Flush what `steps` have done in their anchors and in `folders`."""
        self.disk.flush({*(step.anchor for step in steps), *folders}, in_bulk=_is_bulk(steps))

    def carry_out(self, progress: Progress, from_store: bool, placed: Placed) -> None:
        with os_errors_as("write the journal"):
            self.journal.begin()
            if self.journal.receipt:
                receipts.save_attachments(self.journal.receipt)
        for folder, mode in self.journal.opened.items():
            with blamed_on(folder):
                self.disk.swap_mode(folder, mode, mode | 0o200)
        placed.files = stage(
            self.disk, self.acting, progress, flushed=not _is_bulk(self.acting), from_store=from_store
        )
        with os_errors_as("flush the new files"):
            self._flush(self.acting, (step.built for step in self.acting if step.is_new_folder))
            self.journal.staged_by = max(time.time_ns(), self.disk.last_written(self.acting, placed))
            self.journal.mark(Phase.STAGED)
        self.disk.tree.forget()  # a folder may have been swapped for a link while we staged
        placed.hidden_until = time.time_ns()
        swaps = [step for step in self.steps if not step.carried]
        carried = _carried_by_folder(self.steps)
        for done, step in enumerate(swaps):
            progress("Swapping files in", done, len(swaps))
            with blamed_on(step.change.path):
                if step.is_new_folder:
                    self.disk.apply_folder(step, carried[step.change.path], placed)
                else:
                    self.disk.apply(step)
        with os_errors_as("commit the change"):
            swapped = [step for step in self.acting if not step.carried]
            self._flush(swapped, _folders_of(swapped))
            # After the flush, which is slow, so that the least time passes between this and the mark.
            for step in swaps:
                with blamed_on(step.change.path):
                    self.disk.confirm(step)
            self.may_be_marked_committed = True
            self.journal.mark(Phase.COMMITTED)

    def abandon(self, failure: BaseException) -> None:
        """Put everything back after `failure`, and say so if that cannot be done either."""
        try:
            # Nothing may move back while the journal might say `committed`: a kill would leave half.
            if self.may_be_marked_committed:
                self.journal.mark(Phase.STAGED)
            kept = self.roll_back()
        except OSError as error:
            if self.journal.phase in (Phase.PLANNED, Phase.UNDONE):
                return  # the files are as they were, and the next recovery removes the spare names
            raise KeelmarkError(
                "ROLLBACK_INTERRUPTED",
                f"{failure}; putting the files back then failed too: {error.strerror}",
                "Nothing is lost. Fix the cause and run the command again: it first settles this change.",
            ) from failure
        if kept and isinstance(failure, KeelmarkError | KeyboardInterrupt):
            raise self._not_all_back(failure, kept) from failure

    def _not_all_back(self, failure: KeelmarkError | KeyboardInterrupt, kept: list[str]) -> KeelmarkError:
        """The error for a rollback that met files which someone had written to after they were swapped in."""
        cause = failure if isinstance(failure, KeelmarkError) else interruption()
        message = (
            f"{cause.message.removesuffix(NOTHING_CHANGED)}. All was put back but {first_few(kept, 5)}, "
            f"which another process wrote to after the {self.journal.label} had changed it"
        )
        if rescued_in := self.rescued_in():
            message += f". The bytes from before the {self.journal.label} are in {rescued_in}"
        details = cause.details | {"edited_meanwhile": kept, "rescued_in": rescued_in}
        error = type(cause)(cause.code, message, cause.hint, details)
        error.exit_status = cause.exit_status
        return error

    def rescued_in(self) -> str | None:
        return self.journal.rescue_folder if os.path.isdir(self.journal.rescue_folder) else None

    def roll_back(self) -> list[str]:
        self.disk.tree.forget()
        half_written = self.journal.phase is Phase.PLANNED
        if self.journal.phase is Phase.STAGED:
            staged_by = self.journal.staged_by
            blocked = [step for step in reversed(self.steps) if not self.disk.undo(step, staged_by)]
            for step in blocked:
                self.disk.rescue(step, self.journal.rescue_folder)
            self.journal.kept = [step.change.path for step in blocked]
            self._flush(self.acting, _folders_of(self.acting))
            with suppress(OSError):  # a full disk must not stop the removals that make room
                self.journal.mark(Phase.UNDONE)
        kept = set(self.journal.kept)
        for step in reversed(self.steps):
            if stranger := self.disk.clear_spares(step, whatever_they_hold=half_written):
                kept.add(stranger)
        if self.journal.receipt:
            receipts.discard_attachments(self.journal.receipt)
        for folder, mode in self.journal.opened.items():
            self.disk.swap_mode(folder, mode | 0o200, mode)
        self._flush(self.acting, self.journal.opened)
        self.journal.remove()
        return sorted(kept)

    def finish(self) -> None:
        # Spare names go first: on a full disk, they free the room that the receipt needs.
        closing = [step for step in self.steps if step.is_folder and step.shuts_owner_out]
        if self.journal.phase is Phase.COMMITTED:
            displacing = [step for step in self.acting if step.change.old is not None]
            for step in displacing:
                self.disk.clear_spares(step, whatever_they_hold=True)
            self._flush(displacing, ())
            if closing:  # a second try could no longer look inside those folders
                self.journal.mark(Phase.CLEARED)
        for step in sorted(closing, key=lambda step: step.change.path, reverse=True):
            self.disk.close_folder(step)
        if self.journal.receipt:
            receipts.issue(self.journal.receipt, self.journal.token)
        self.journal.remove()

    def finish_or_warn(self) -> str | None:
        """Finish, with a second try after a passing fault or Ctrl-C."""
        try:
            self.finish()
        except KeyboardInterrupt:
            with suppress(OSError):
                self.finish()
            raise
        except OSError:
            try:
                self.finish()
            except OSError as error:
                return f"the {self.journal.label} is made, but tidying up after it failed: {error.strerror}"
        return None
