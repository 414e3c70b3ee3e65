"""A commit's journal: a heading, a line with the plan, then a line for each phase reached.

Its owner holds a lock on it, so one that can be locked is abandoned.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from keelmark.core.errors import KeelmarkError
from keelmark.core.formats import versioned
from keelmark.core.formats.log import Line
from keelmark.core.fs import durable, lock, paths
from keelmark.core.fs.identity import FileId
from keelmark.core.places import state_folder
from keelmark.core.transaction import journal_files
from keelmark.core.transaction.changes import Attachment, Change, Receipt, Version

VERSION = 1

_SUFFIX = ".ndjson"
_UNPUBLISHED_SECONDS = 3600


class Phase(StrEnum):
    """How far a commit has come."""

    PLANNED = "planned"
    STAGED = "staged"
    COMMITTED = "committed"
    CLEARED = "cleared"
    UNDONE = "undone"


@dataclass(slots=True)
class Heading:
    """A journal's first line. It is short, since each recovery reads that of every journal."""

    root: str
    identity: FileId
    label: str
    algorithm: str


@dataclass(frozen=True, slots=True)
class _Plan:
    """The second line: the receipt's path, text and attachments, and each path's old and new version.

    `opened` has the mode of each read-only folder that the commit opens for its work.
    """

    receipt: tuple[str, str, list[str]] | None
    changes: list[tuple[str, Version | None, Version | None]]
    opened: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Journal(Heading):
    """The record of one commit. The fields from `changes` on are read by `claim`."""

    token: str
    changes: list[Change] = field(default_factory=list)
    receipt: Receipt | None = None
    opened: dict[str, int] = field(default_factory=dict)
    phase: Phase = Phase.PLANNED
    kept: list[str] = field(default_factory=list)
    staged_by: int | None = None
    """No file that the commit staged has a later mtime, in nanoseconds."""
    fd: int = -1

    @property
    def path(self) -> str:
        return state_folder("journals", self.token + _SUFFIX)

    @property
    def rescue_folder(self) -> str:
        """Where a rollback leaves the old bytes that someone's later edit kept it from putting back."""
        return state_folder("rescued", self.token)

    @property
    def is_committed(self) -> bool:
        return self.phase in (Phase.COMMITTED, Phase.CLEARED)

    def begin(self) -> None:
        heading = {
            "version": VERSION,
            **asdict(Heading(self.root, self.identity, self.label, self.algorithm)),
        }
        receipt = self.receipt
        plan = {
            "receipt": receipt and (receipt.path, receipt.text, [each.path for each in receipt.attachments]),
            "changes": [(change.path, change.old, change.new) for change in self.changes],
            **({"opened": self.opened} if self.opened else {}),
        }
        folder = os.path.dirname(self.path)
        durable.make_folders(folder)
        with durable.NewFile(folder) as new:
            self.fd = os.open(new.path, os.O_RDWR | os.O_APPEND)
            lock.acquire(self.fd, self.root, 0)
            new.write(f"{json.dumps(heading)}\n{json.dumps(plan, check_circular=False)}\n".encode())
            new.publish(self.path)
        durable.flush_folder(folder)

    def claim(self, timeout: float) -> bool:
        """Wait for the owner to finish or die. True if it died, and the journal is now ours."""
        try:
            self.fd = os.open(self.path, os.O_RDWR | os.O_APPEND)
            lock.acquire(self.fd, self.root, timeout)
            with open(self.path, "rb") as file:
                records = [Line.parse(raw).record or {} for raw in file]
        except FileNotFoundError:
            return False
        with _damage_named(self.path):
            plan = versioned.typed(records[1], _Plan)
            self.changes = [Change(*each) for each in plan.changes]
            self.opened = plan.opened
            if plan.receipt:
                path, text, attached = plan.receipt
                self.receipt = Receipt(path, text, tuple(map(Attachment, attached)))
            for record in records[2:]:
                self.phase = Phase(record.get("phase", self.phase))
                self.kept = record.get("kept", self.kept)
                self.staged_by = record.get("staged_by", self.staged_by)
        return True

    def mark(self, phase: Phase) -> None:
        facts = {"kept": self.kept, "staged_by": self.staged_by if phase is Phase.STAGED else None}
        record = {"phase": phase, **{name: value for name, value in facts.items() if value}}
        # The leading newline ends whatever a failed write left behind.
        durable.write(self.fd, f"\n{json.dumps(record)}\n".encode(), self.path)
        durable.flush(self.fd, self.path)
        self.phase = phase

    def age(self) -> float:
        return time.time() - os.fstat(self.fd).st_mtime

    def remove(self) -> None:
        if self.fd >= 0:
            durable.unlink(self.path)
            durable.flush_folder(os.path.dirname(self.path))

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1


@contextmanager
def _damage_named(path: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError):
        raise KeelmarkError(
            "JOURNAL_DAMAGED",
            f"the journal {path} cannot be read",
            "Look for files named .keelmark-*.new or .old in your folders, then remove the journal.",
        ) from None


def journals_touching(root: str) -> Iterator[Journal]:
    """The journals, live or abandoned, of `root`, of the folders above and below, and of its former name.

    Only headings are read, so a large commit elsewhere costs nothing here.
    """
    for path in journal_files():
        if not path.endswith(_SUFFIX):
            continue
        try:
            with open(path, "rb") as file:
                heading = Line.parse(file.readline()).record or {}
        except FileNotFoundError:
            continue
        with _damage_named(path):
            # Whose it is comes first: one that is damaged or too new must stop only its own root.
            home, identity = str(heading["root"]), tuple(heading.get("identity", ()))
            if paths.is_within(home, root) or paths.is_within(root, home) or identity == FileId.at(root):
                known = versioned.convert(heading, Heading, what=f"the journal {path}", version=VERSION)
                yield Journal(**asdict(known), token=os.path.basename(path).removesuffix(_SUFFIX))


def remove_unpublished() -> None:
    """Remove journals whose writers were killed before they had a name, and so before any change."""
    for path in journal_files():
        if os.path.basename(path).startswith(durable.TEMPORARY_PREFIX):
            with suppress(OSError):
                if time.time() - os.lstat(path).st_mtime > _UNPUBLISHED_SECONDS:
                    durable.unlink(path)
