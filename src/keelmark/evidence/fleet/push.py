"""Send this machine's sweeps to a fleet store, oldest first.

A bookmark for each store names the last line of the history that was sent. It moves only after the
write, so a push that dies sends that one sweep again, to the same name.
"""

import json
import os
import sys
from dataclasses import dataclass

from keelmark.core import hashing
from keelmark.core.errors import KeelmarkError, os_errors_as
from keelmark.core.formats import versioned
from keelmark.core.formats.log import Log
from keelmark.core.fs import durable
from keelmark.core.fs.lock import lock_file
from keelmark.core.fs.reader import read_if_present
from keelmark.core.gaps import Unreadable
from keelmark.core.places import state_folder
from keelmark.core.progress import Progress, silent
from keelmark.core.settings import Settings
from keelmark.core.settings.fleet import FLEET_HOST
from keelmark.evidence.fleet import rows
from keelmark.evidence.fleet.stores import Store, open_store
from keelmark.sweeps.history.history import history_path
from keelmark.sweeps.model import Sweep

VERSION = 1


@dataclass(frozen=True, slots=True)
class Pushed:
    """What one push did. `sent` counts sweeps, and `gaps` says what the history no longer had to give."""

    url: str
    sent: int
    bytes: int
    gaps: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Bookmark:
    last_line: str = ""


@dataclass(frozen=True, slots=True)
class _HostSeed:
    seed: str = ""


def push_fleet(
    url: str | os.PathLike[str] | None = None, *, everything: bool = False, progress: Progress = silent
) -> Pushed:
    """Send the sweeps that the store lacks, or with `everything` all. `url` defaults to `fleet_url`."""
    settings = Settings()
    store = open_store(url, settings)
    with os_errors_as("push the sweeps"):
        durable.make_folders(state_folder("fleet"))
        with lock_file(state_folder("fleet", "push.lock")):
            return _push(store, settings.get(FLEET_HOST), everything, progress)


def _push(store: Store, host_name: str, everything: bool, progress: Progress) -> Pushed:
    bookmark = state_folder("fleet", f"sent-{store.identity}.json")
    last_sent = None if everything else _load(bookmark, _Bookmark).last_line
    if last_sent and store.is_blank():
        raise KeelmarkError(
            "FLEET_NOT_FOUND",
            f"{store.url} no longer holds what was sent to it",
            "If it is a share, mount it. To fill it afresh: keelmark fleet push --all",
        )
    waiting, gaps = _lines_after(last_sent)
    seed, sent, size = _seed(), 0, 0
    for done, raw in enumerate(waiting):
        progress("Sending sweeps", done, len(waiting))
        try:
            sweep = Sweep.from_line(raw)
            host = rows.Host(_host_id(seed, sweep.host), host_name or sweep.host)
            key, data = rows.key_of(sweep, host), rows.encode(sweep, host)
        except ValueError:
            gaps.append(f"a damaged line of {history_path()} was not sent")
            continue
        store.put(key, data)
        _save(bookmark, _Bookmark(hashing.sha256(raw)))
        sent, size = sent + 1, size + len(data)
    return Pushed(store.url, sent, size, tuple(gaps))


def _lines_after(last_sent: str | None) -> tuple[list[bytes], list[str]]:
    """The history's lines after that one, oldest first, and a gap if it is no longer among them."""
    lines: list[bytes] = []
    for line in Log(history_path()).newest_first():
        if hashing.sha256(line.raw) == last_sent:
            return lines[::-1], []
        lines.append(line.raw)
    lost = "the history no longer goes back to the last push, so some sweeps may never have been sent"
    return lines[::-1], [lost] if last_sent else []


def _seed() -> str:
    """A random value that is this state folder's own."""
    path = state_folder("fleet", "host.json")
    if not (seed := _load(path, _HostSeed).seed):
        _save(path, _HostSeed(seed := os.urandom(16).hex()))
    return seed


def _host_id(seed: str, host_name: str) -> str:
    """The name keeps clones of one disk image apart. A Mac's changes with the network, so is no use."""
    return hashing.sha256(json.dumps([seed, "" if sys.platform == "darwin" else host_name]).encode())[:16]


def _load(path: str, kind: type[versioned.Record]) -> versioned.Record:
    """A blank record for a file that is absent or damaged: starting over loses nothing."""
    try:
        return versioned.decode(read_if_present(path) or b"", kind, what=path, version=VERSION)
    except Unreadable as problem:
        raise KeelmarkError("IO_ERROR", f"could not read {path}: {problem}") from None
    except versioned.Malformed:
        return kind()


def _save(path: str, record: object) -> None:
    durable.write_file(path, versioned.encode(record, version=VERSION) + b"\n")
