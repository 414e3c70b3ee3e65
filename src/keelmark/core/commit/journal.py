"""A commit's journal: a line with the plan, then a line for each phase reached. Its owner locks it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from keelmark.core import durable, lock, paths
from keelmark.core.commit.changes import Change, Kind, Receipt, Version
from keelmark.core.errors import KeelmarkError, require_version
from keelmark.core.log import Log
from keelmark.core.places import state_folder

VERSION = 1


class Phase(StrEnum):
    PLANNED = "planned"
    STAGED = "staged"
    COMMITTED = "committed"
    UNDONE = "undone"


@dataclass(slots=True)
class Journal:
    token: str
    root: str
    label: str
    algorithm: str
    changes: list[Change]
    receipt: Receipt | None
    phase: Phase = Phase.PLANNED
    fd: int = -1

    @property
    def path(self) -> str:
        return state_folder("journals", f"{self.token}.ndjson")

    def begin(self) -> None:
        plan = {
            "version": VERSION,
            "root": self.root,
            "label": self.label,
            "algorithm": self.algorithm,
            "receipt": self.receipt,
            "changes": [(change.path, change.old, change.new) for change in self.changes],
        }
        folder = os.path.dirname(self.path)
        durable.make_folders(folder)
        with durable.NewFile(folder) as new:
            self.fd = os.open(new.path, os.O_RDWR | os.O_APPEND)
            lock.acquire(self.fd, self.root, 0)
            new.write(json.dumps(plan).encode() + b"\n")
            new.publish(self.path)
        durable.flush_folder(folder)

    def claim(self, timeout: float) -> bool:
        """Wait for the owner to finish or die. True if it died, and the journal is now ours."""
        try:
            self.fd = os.open(self.path, os.O_RDWR | os.O_APPEND)
        except FileNotFoundError:
            return False
        lock.acquire(self.fd, self.root, timeout)
        for line in Log(self.path).oldest_first():
            if line.record and "phase" in line.record:
                self.phase = Phase(line.record["phase"])
        return os.path.exists(self.path)

    def mark(self, phase: Phase) -> None:
        # The leading newline ends whatever a failed write left behind.
        durable.write(self.fd, b'\n{"phase": "%s"}\n' % phase.encode(), self.path)
        durable.flush(self.fd, self.path)
        self.phase = phase

    def remove(self) -> None:
        durable.unlink(self.path)
        durable.flush_folder(os.path.dirname(self.path))

    def release(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1


def _version(stored: list[Any] | None) -> Version | None:
    return None if stored is None else Version(Kind(stored[0]), stored[1], stored[2])


def journals_touching(root: str) -> Iterator[Journal]:
    """The journals, live or abandoned, of `root` and of the folders above and below it."""
    folder = state_folder("journals")
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if not name.endswith(".ndjson"):
            continue
        path = os.path.join(folder, name)
        try:
            first = next(Log(path).oldest_first(), None)
        except FileNotFoundError:
            continue
        if first is None or first.record is None:
            if not os.path.exists(path):
                continue
            raise KeelmarkError(
                "JOURNAL_DAMAGED",
                f"the journal {path} cannot be read",
                "Look for files named .keelmark-*.new or .old in your folders, then remove the journal.",
            )
        plan = first.record
        require_version(f"the journal {path}", plan["version"], VERSION)
        if paths.is_within(plan["root"], root) or paths.is_within(root, plan["root"]):
            changes = [Change(each, _version(old), _version(new)) for each, old, new in plan["changes"]]
            receipt = Receipt(*plan["receipt"]) if plan["receipt"] else None
            token = name.removesuffix(".ndjson")
            yield Journal(token, plan["root"], plan["label"], plan["algorithm"], changes, receipt)
