"""The objects of a store: find them, read them, and write the few of a small change as loose files."""

import hashlib
import os
import subprocess
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from keelmark.checkpoints.store.encoding import LEVEL, Objects, header, zlib
from keelmark.checkpoints.store.growth import Growth
from keelmark.checkpoints.store.packs import PackIndex, PackWriter
from keelmark.checkpoints.store.refs import Refs
from keelmark.core import git
from keelmark.core.errors import KeelmarkError
from keelmark.core.fs import durable
from keelmark.core.fs.reader import CHUNK

MOST_LOOSE_OBJECTS = 48
_REMEMBERED_BYTES = 1 << 20


class StoreDamaged(KeelmarkError):
    """An object that a checkpoint needs is missing, or cannot be read."""


def damaged(what: str) -> StoreDamaged:
    hint = "`keelmark check --read-data` says what is hit, and `keelmark check --repair` mends the store."
    return StoreDamaged("STORE_DAMAGED", f"the store is damaged: {what} cannot be read", hint)


class ObjectStore:
    """A git repository's objects. The `unwritten` ones are so far only in memory, and read like any other."""

    def __init__(self, git_dir: str) -> None:
        self.git_dir = git_dir
        self.pack_folder = os.path.join(git_dir, "objects", "pack")
        self.growth = Growth(git_dir)
        self.unwritten: Objects = {}
        self._indexes: dict[str, PackIndex | None] = {}
        self._likeliest: PackIndex | None = None
        self._pieces: dict[str, str] | None = None
        self._readers: dict[int, subprocess.Popen[bytes]] = {}  # by process: a fork must not share one
        self._remembered: dict[bytes, bytes] = {}
        self._remembered_bytes = 0
        self._unreadable: set[bytes] = set()

    def refresh(self) -> None:
        """Notice the packs that have come and gone since the last look."""
        names = set(os.listdir(self.pack_folder)) if os.path.isdir(self.pack_folder) else set()
        names = {name for name in names if not name.startswith("tmp_")}  # drafts, which may yet be removed
        stems = [name[:-4] for name in names if name.endswith(".idx") and f"{name[:-4]}.pack" in names]
        if not self._indexes.keys() <= set(stems):
            self.close()  # git holds removed packs open, and would go on reading them
        self._indexes = {stem: self._indexes.get(stem) for stem in stems}
        self._likeliest = self._pieces = None
        self._unreadable.clear()

    @property
    def packs(self) -> list[str]:
        """Their names, without a suffix, as of the last `refresh`."""
        return sorted(self._indexes)

    def pack_path(self, name: str) -> str:
        return os.path.join(self.pack_folder, f"{name}.pack")

    def forget_indexes(self) -> None:
        """Look at everything afresh, after packs were changed under their old names."""
        self.close()
        self._indexes, self._remembered = {}, {}
        self.refresh()

    def has(self, oid: bytes, *, may_be_loose: bool = True) -> bool:
        """False too for one that has just failed to be read, so that it is stored again if it comes by."""
        if oid in self._unreadable:
            return oid in self.unwritten
        if oid in self.unwritten or (self._likeliest is not None and oid in self._likeliest):
            return True
        return self._is_packed(oid) or (may_be_loose and os.access(self.loose_path(oid.hex()), os.F_OK))

    def loose_folders(self) -> set[int]:
        """The first bytes of the ids for which there may be loose objects."""
        names = set(os.listdir(os.path.dirname(self.pack_folder)))
        return {first for first in range(256) if f"{first:02x}" in names}

    def _is_packed(self, oid: bytes) -> bool:
        """If so, its pack becomes the likeliest."""
        for stem, index in self._indexes.items():
            if index is None:
                index = self._indexes[stem] = PackIndex(self.pack_path(stem))
            if oid in index:
                self._likeliest = index
                return True
        return False

    @property
    def in_pieces(self) -> dict[str, str]:
        """For the digest of each large file, the id of its tree. Reading a folder adds those that it has."""
        if self._pieces is None:
            self._pieces = Refs(self.git_dir).pieces()
        return self._pieces

    def pieces_of(self, digest: str) -> str | None:
        return self.in_pieces.get(digest)

    def read(self, oid: str) -> bytes:
        """A whole object that is known to be small, such as a tree."""
        key = bytes.fromhex(oid)
        if key in self.unwritten:
            return self.unwritten[key][1]
        data = self._remembered.get(key)
        if data is None:
            data = (self._likeliest and self._likeliest.read(key)) or self._read_loose(oid)
            if data is None:
                data = b"".join(self.stream(oid))
            self._remember(key, data)
        return data

    def read_many(self, oids: Sequence[str]) -> dict[str, bytes]:
        """Those of many small objects that can be read, with at most one round trip to git."""
        found = {oid: data for oid in oids if (data := self._read_loose(oid)) is not None}
        packed = "".join(f"{oid}\n" for oid in oids if oid not in found).encode()
        reply = git.attempt(self.git_dir, "cat-file", "--batch", stdin=packed).stdout if packed else b""
        at = 0
        while (end := reply.find(b"\n", at)) >= 0:
            fields, at = reply[at:end].split(), end + 1
            if len(fields) == 3 and at + int(fields[2]) < len(reply):
                found[fields[0].decode()] = reply[at : at + int(fields[2])]
                at += int(fields[2]) + 1
        for oid in oids:
            if oid not in found:  # still in memory, or behind an object that made git give up
                with suppress(StoreDamaged):
                    found[oid] = self.read(oid)
        return found

    def stream(self, oid: str) -> Iterator[bytes]:
        """An object of any size, in chunks, from the disk if it is not only in memory.

        Bytes that do not match the id end in `StoreDamaged`, after the last chunk.
        """
        key = bytes.fromhex(oid)
        if held := self.unwritten.get(key):
            yield held[1]
        elif (data := self._read_packed(key)) is None:
            yield from self._stream_from_git(oid)
        elif data:
            yield data

    def _read_packed(self, oid: bytes) -> bytes | None:
        """Several times faster than a round trip to git, for the objects that keelmark has packed itself."""
        data = self._likeliest.read(oid) if self._likeliest else None
        if data is None and self._is_packed(oid) and self._likeliest:
            data = self._likeliest.read(oid)
        return data

    def _stream_from_git(self, oid: str) -> Iterator[bytes]:
        # It is taken out, since only a reader that is back in step may be used again.
        reader = self._readers.pop(os.getpid(), None) or git.start(
            self.git_dir, ["cat-file", "--batch"], stderr=subprocess.DEVNULL
        )
        assert reader.stdin and reader.stdout
        try:
            with suppress(BrokenPipeError):
                os.write(reader.stdin.fileno(), oid.encode() + b"\n")
            fields = reader.stdout.readline().split()
            left = int(fields[2]) if len(fields) == 3 else -1
            state = hashlib.sha1(b" ".join(fields[1:]) + b"\0", usedforsecurity=False)
            while left > 0 and (chunk := reader.stdout.read(min(left, CHUNK))):
                left -= len(chunk)
                state.update(chunk)
                yield chunk
            if left or state.hexdigest() != oid or reader.stdout.read(1) != b"\n":
                self._unreadable.add(bytes.fromhex(oid))
                raise damaged(f"object {oid[:12]}")
        except BaseException:
            _stop(reader)
            raise
        self.close()
        self._readers[os.getpid()] = reader

    def is_intact(self, oid: str) -> bool:
        try:
            deque(self.stream(oid), maxlen=0)
        except StoreDamaged:
            return False
        return True

    def size(self, oid: str) -> int:
        if held := self.unwritten.get(bytes.fromhex(oid)):
            return len(held[1])
        done = git.attempt(self.git_dir, "cat-file", "-s", oid)
        if done.returncode:
            raise damaged(f"object {oid[:12]}")
        return int(done.stdout)

    def write_unwritten(self) -> None:
        self.write(self.unwritten)
        self.unwritten = {}

    def write(self, objects: Objects) -> None:
        """Write objects, and flush them. A pack takes three flushes, and a loose object two."""
        if len(objects) > MOST_LOOSE_OBJECTS:
            with closing(PackWriter(self.pack_folder)) as pack:
                for oid, (kind, data) in objects.items():
                    pack.add(oid, kind, data)
                self.publish(pack)
        elif objects:
            self._write_loose(objects)

    def publish(self, pack: PackWriter) -> None:
        self.growth.add(pack.publish())
        self.refresh()

    def _write_loose(self, objects: Objects) -> None:
        folders, written = set(), 0
        for oid, (kind, data) in objects.items():
            path = self.loose_path(oid.hex())
            folder = os.path.dirname(path)
            if not os.path.isdir(folder):
                with suppress(FileExistsError):  # a scan's workers write side by side
                    durable.mkdir(folder, 0o700)
                folders.add(os.path.dirname(folder))
            with durable.NewFile(self.pack_folder, 0o400) as file:
                file.write(packed := zlib.compress(header(kind, len(data)) + data, LEVEL))
                written += len(packed)
                file.publish(path)
            folders.add(folder)
            self._remember(oid, data)
            self._unreadable.discard(oid)
        for folder in sorted(folders):
            durable.flush_folder(folder)
        self.growth.add(written)

    def close(self) -> None:
        if reader := self._readers.pop(os.getpid(), None):
            _stop(reader)

    def loose_path(self, oid: str) -> str:
        return f"{self.git_dir}/objects/{oid[:2]}/{oid[2:]}"

    def _read_loose(self, oid: str) -> bytes | None:
        """Spares starting git for the objects of the latest steps, which are the ones most asked for."""
        try:
            with open(self.loose_path(oid), "rb") as file:
                data = zlib.decompress(file.read())
        except (OSError, zlib.error):
            return None
        return (
            data.partition(b"\0")[2] if hashlib.sha1(data, usedforsecurity=False).hexdigest() == oid else None
        )

    def _remember(self, oid: bytes, data: bytes) -> None:
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._remembered, self._remembered_bytes = {}, 0
        self._remembered[oid] = data
        self._remembered_bytes += len(data) + 200


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
