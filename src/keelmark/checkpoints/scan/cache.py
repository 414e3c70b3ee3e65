"""Keep a scanner's picture between runs. It is only a cache: any doubt about it means a fresh scan."""

import marshal
import sys
from contextlib import suppress
from typing import NamedTuple

from keelmark.checkpoints.scan.folders import Folder
from keelmark.checkpoints.scan.repositories import Facts
from keelmark.checkpoints.scan.scanner import Scanner
from keelmark.checkpoints.scan.watcher import Watcher
from keelmark.checkpoints.store.encoding import zlib
from keelmark.checkpoints.store.refs import Ref
from keelmark.checkpoints.store.store import Store
from keelmark.core import durable
from keelmark.core.gaps import Unreadable
from keelmark.core.reader import read_file

_FILE = "scan.cache"
_HEADER = b"keelmark scan 1 %d.%d\n" % sys.version_info[:2]  # marshal's format may follow Python's version


class Anchor(NamedTuple):
    """Why the objects that a picture names are in the store: `checkpoint` has the same tree.

    `packs` and `collection` tell packs that were lost from packs that prune has rewritten, and `damage`
    changes when `check` finds some.
    """

    checkpoint: tuple[int, str]
    tree: bytes
    packs: list[str]
    collection: str
    damage: str

    @classmethod
    def at(cls, store: Store, checkpoint: Ref, scanner: Scanner) -> "Anchor":
        tree = scanner.folders[""].tree
        return cls((checkpoint.order, checkpoint.id), tree, store.objects.packs, *_tokens(store))

    def holds(self, store: Store) -> bool:
        collection, damage = _tokens(store)
        lost_packs = collection == self.collection and not set(self.packs) <= set(store.objects.packs)
        is_sound = damage == self.damage and not lost_packs
        return is_sound and store.holds(Ref(*self.checkpoint)) and store.objects.has(self.tree)


def _tokens(store: Store) -> tuple[str, str]:
    return store.read_note("collection").get("token", ""), store.read_note("damage").get("token", "")


def load(store: Store, watcher: Watcher | None = None) -> Scanner:
    with suppress(Unreadable, ValueError, EOFError, TypeError):
        data = memoryview(read_file(store.own_file(_FILE)))
        head, body = data[: len(_HEADER) + 4], data[len(_HEADER) + 4 :]
        if head == _HEADER + zlib.crc32(body).to_bytes(4):
            root, anchor, folders, repositories = marshal.loads(body)
            if root == store.root and Anchor(*anchor).holds(store):
                known = {path: Folder._make(fields) for path, fields in folders.items()}
                facts = {path: Facts._make(fields) for path, fields in repositories.items()}
                return Scanner(root, known, facts, watcher)
    return Scanner(store.root, watcher=watcher)


def save(store: Store, scanner: Scanner, anchor: Anchor) -> None:
    folders = {path: tuple(folder) for path, folder in scanner.folders.items()}
    repositories = {path: tuple(facts) for path, facts in scanner.repositories.known.items()}
    body = marshal.dumps(
        (store.root, tuple(anchor), folders, repositories), 2
    )  # twice as fast without references
    with suppress(OSError):  # the checkpoint stands without it
        durable.write_file(
            store.own_file(_FILE), [_HEADER, zlib.crc32(body).to_bytes(4), body], flushed=False
        )


def note_damage(store: Store, oids: list[str]) -> None:
    """Make every scanner, in this process or another, read all files again and store these objects anew."""
    store.write_note("damage", {"token": durable.temporary_name(), "objects": oids})


def damaged_objects(store: Store) -> set[bytes]:
    return set(map(bytes.fromhex, store.read_note("damage").get("objects", ())))
