"""Drive a commit through its phases, and recover one that was interrupted."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from keelmark.core import durable, native, paths
from keelmark.core.commit.changes import Change, Receipt
from keelmark.core.commit.journal import Journal, Phase, journals_touching
from keelmark.core.commit.steps import Disk, blamed_on, order_steps
from keelmark.core.errors import KeelmarkError, explained
from keelmark.core.lock import WAIT_SECONDS, LockTimeout
from keelmark.core.progress import Progress, silent
from keelmark.core.walk import Tree

# From this many steps on, one flush of the file system is cheaper than one for each file.
_BULK_STEPS = 64


@dataclass(frozen=True, slots=True)
class Recovery:
    """How an interrupted commit was settled. `kept` names files edited since, which were left alone."""

    root: str
    label: str
    committed: bool
    kept: tuple[str, ...] = ()

    def describe(self) -> str:
        text = f"an interrupted {self.label} was {'finished' if self.committed else 'rolled back'}"
        return f"{text}; edited since, and kept: {', '.join(self.kept)}" if self.kept else text


def commit(
    tree: Tree,
    changes: Iterable[Change],
    *,
    label: str,
    algorithm: str = "sha256",
    receipt: Receipt | None = None,
    progress: Progress = silent,
) -> None:
    """Make all of `changes`, or raise having made none. `label` completes "an interrupted …"."""
    journal = Journal(os.urandom(6).hex(), os.path.realpath(tree.root), label, algorithm, [*changes], receipt)
    transaction = _Transaction(tree, journal)
    try:
        try:
            with explained("write the journal"):
                journal.begin()
            transaction.carry_out(progress)
        except BaseException as failure:
            transaction.abandon(failure)
            raise
        # The change is made. If tidying up fails, the journal stays and the next recovery tidies.
        with suppress(OSError):
            transaction.finish()
    finally:
        journal.release()


def recover(root: str | os.PathLike[str], timeout: float = WAIT_SECONDS) -> list[Recovery]:
    """Settle every interrupted commit in, above or below `root`, and wait for any that is running."""
    settled = []
    for journal in journals_touching(os.path.realpath(root)):
        try:
            with explained(f"recover an interrupted {journal.label} in {journal.root}"):
                if journal.claim(timeout):
                    settled.append(_settle(journal))
        finally:
            journal.release()
    return settled


def interrupted(root: str | os.PathLike[str]) -> list[str]:
    """The labels of the commits that `recover` would settle. This changes nothing."""
    labels = []
    for journal in journals_touching(os.path.realpath(root)):
        try:
            with suppress(LockTimeout):
                if journal.claim(0):
                    labels.append(journal.label)
        finally:
            journal.release()
    return labels


def _settle(journal: Journal) -> Recovery:
    committed, kept = journal.phase is Phase.COMMITTED, []
    if not os.path.isdir(journal.root):
        journal.remove()
    else:
        with Tree(journal.root) as tree:
            transaction = _Transaction(tree, journal)
            if committed:
                transaction.finish()
            else:
                kept = transaction.roll_back()
    return Recovery(journal.root, journal.label, committed, tuple(kept))


class _Transaction:
    def __init__(self, tree: Tree, journal: Journal) -> None:
        self.journal = journal
        self.disk = Disk(tree, journal.algorithm)
        self.steps = order_steps(journal.changes, journal.token)
        self.in_bulk = len(self.steps) >= _BULK_STEPS and native.can_flush_file_system()
        self.anchors = {step.anchor for step in self.steps}
        self.folders = self.anchors | {paths.split(step.change.path)[0] for step in self.steps}
        self.folders |= {step.change.path for step in self.steps if step.is_folder}

    def carry_out(self, progress: Progress) -> None:
        for done, step in enumerate(self.steps):
            progress("Writing files", done, len(self.steps))
            with blamed_on(step.change.path):
                self.disk.stage(step, flushed=not self.in_bulk)
        with explained("flush the new files"):
            self.disk.flush(self.anchors, in_bulk=self.in_bulk)
            self.journal.mark(Phase.STAGED)
        self.disk.tree.forget()  # a folder may have been swapped for a link while we staged
        for done, step in enumerate(self.steps):
            progress("Swapping files in", done, len(self.steps))
            with blamed_on(step.change.path):
                self.disk.apply(step)
        for step in self.steps:
            with blamed_on(step.change.path):
                self.disk.confirm(step)
        with explained("commit the change"):
            self.disk.flush(self.folders, in_bulk=self.in_bulk)
            self.journal.mark(Phase.COMMITTED)

    def abandon(self, failure: BaseException) -> None:
        """Put everything back after `failure`, and say so if that cannot be done either."""
        try:
            if self.journal.phase is not Phase.PLANNED:
                self.journal.mark(Phase.STAGED)  # overrules a commit mark whose flush failed
        except OSError:
            pass  # a full disk must not stop the renames that put things back
        try:
            kept = self.roll_back()
        except OSError as error:
            if self.journal.phase is Phase.PLANNED:
                return
            raise KeelmarkError(
                "ROLLBACK_INTERRUPTED",
                f"{failure}; putting the files back then failed too: {error.strerror}",
                "Nothing is lost. Fix the cause and run the command again: it first puts them back.",
            ) from failure
        if kept and isinstance(failure, KeelmarkError):
            failure.details["edited_meanwhile"] = kept

    def roll_back(self) -> list[str]:
        kept = []
        self.disk.tree.forget()
        if self.journal.phase is Phase.STAGED:
            kept = [step.change.path for step in reversed(self.steps) if not self.disk.undo(step)]
            self.disk.flush(self.folders, in_bulk=self.in_bulk)
            self.journal.mark(Phase.UNDONE)
        half_written = self.journal.phase is Phase.PLANNED
        for step in self.steps:
            if stranger := self.disk.clear_spares(step, whatever_they_hold=half_written):
                kept.append(stranger)
        self.disk.flush(self.anchors, in_bulk=self.in_bulk)
        if os.path.exists(self.journal.path):
            self.journal.remove()
        return sorted(kept)

    def finish(self) -> None:
        if receipt := self.journal.receipt:
            durable.make_folders(os.path.dirname(receipt.path))
            durable.write_file(receipt.path, receipt.text.encode())
        for step in self.steps:
            self.disk.clear_spares(step, whatever_they_hold=True)
        self.disk.flush(self.anchors, in_bulk=self.in_bulk)
        for step in sorted(self.steps, key=lambda step: step.change.path, reverse=True):
            self.disk.close_folder(step)
        self.journal.remove()
