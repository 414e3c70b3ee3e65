"""Folders as git trees, with what git cannot say kept in a sidecar, and names that git rejects escaped."""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.encoding import Type
from keelmark.checkpoints.store.objects import ObjectStore, StoreDamaged
from keelmark.core.formats import versioned
from keelmark.core.fs import paths
from keelmark.core.transaction.changes import Kind, Version, is_folder

SIDECAR_VERSION = 2

FOLDER, FILE, EXECUTABLE, LINK = b"40000", b"100644", b"100755", b"120000"
WEAK = b"160000"
"""The mode of an entry that names a tree without keeping it. To git it is a submodule."""

RawEntry = tuple[bytes, bytes, bytes]
"""Git's mode, the stored name and the 20-byte id."""

_ESCAPED = b"%keelmark%"
_SIDECAR = b"%keelmark"
_PLAIN = {FOLDER: (Kind.FOLDER, 0o755), EXECUTABLE: (Kind.FILE, 0o755), LINK: (Kind.LINK, 0)}
_PLAIN_FILE = (Kind.FILE, 0o644)
_TYPES = {Kind.FOLDER: stat.S_IFDIR, Kind.FILE: stat.S_IFREG, Kind.LINK: stat.S_IFLNK}
_GIT_MODES = {0o100644: FILE, 0o100755: EXECUTABLE, 0o40755: FOLDER}
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)

# Wider than git's own checks: anything that some file system could take for one of git's special
# names (by case, trailing dots, a stream, a short name or ignorable code points), and our own prefix.
_RESERVED = re.compile(
    rb"(?:^|\\)(?:\.git(?:modules|attributes)?[ .]*(?:[:\\]|\Z)|.{0,6}~\d)|^%keelmark"
    rb"|\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf|^\.git[\x80-\xff]|^\.git[a-z]+[\x80-\xff]",
    re.IGNORECASE | re.DOTALL,
)
_MAY_BE_RESERVED = re.compile(rb"[\\~%\xe2\xef]")  # or it starts with a dot. This is cheaper to ask
_RESERVED_FOR_LINKS = re.compile(rb"\.gitignore|\.mailmap", re.IGNORECASE)


class _Sidecar(Struct):
    """What git cannot say of a folder's entries: odd modes in octal, and the digests of files in pieces."""

    modes: dict[str, str]
    pieces: dict[str, str] = {}


def _stored_name(name: bytes, is_link: bool) -> bytes:
    if not (is_link or name[:1] == b"." or _MAY_BE_RESERVED.search(name)):
        return name
    if _RESERVED.search(name) or (is_link and _RESERVED_FOR_LINKS.search(name)):
        return _ESCAPED + re.sub(rb"[^\w.-]", lambda match: b"%%%02X" % match[0][0], name)
    return name


def _real_name(stored: bytes) -> str:
    if stored.startswith(_ESCAPED):
        stored = re.sub(rb"%(..)", lambda match: bytes([int(match[1], 16)]), stored[len(_ESCAPED) :])
    return os.fsdecode(stored)


def encode_raw(entries: Iterable[RawEntry]) -> bytes:
    ordered = sorted(entries, key=lambda entry: entry[1] + b"/" if entry[0] == FOLDER else entry[1])
    return b"".join([b"%s %s\0%s" % entry for entry in ordered])


def write_raw(batch: Batch, entries: Iterable[RawEntry]) -> bytes:
    return batch.add(Type.TREE, encode_raw(entries))


def read_raw(objects: ObjectStore, oid: str | None) -> list[RawEntry]:
    return _ENTRY.findall(objects.read(oid)) if oid else []


def write_folder(batch: Batch, entries: Iterable[tuple[bytes, int, bytes]]) -> bytes:
    """Store a folder, given each entry's name, `st_mode` and id."""
    raw, modes, pieces = [], {}, {}
    large = batch.in_pieces
    for name, mode, oid in entries:
        git_mode = _GIT_MODES.get(mode)
        if git_mode is None and stat.S_ISLNK(mode):
            git_mode = LINK
        elif git_mode is None:
            git_mode = FOLDER if stat.S_ISDIR(mode) else EXECUTABLE if mode & 0o100 else FILE
            if mode & 0o777 != (0o644 if git_mode == FILE else 0o755):
                modes[os.fsdecode(name)] = f"{mode & 0o777:03o}"
        if large and (tree := large.get(oid.hex())) and stat.S_ISREG(mode):
            pieces[os.fsdecode(name)], modes[os.fsdecode(name)] = oid.hex(), f"{mode & 0o777:03o}"
            raw.append((FOLDER, _stored_name(name, False), bytes.fromhex(tree)))
        else:
            raw.append((git_mode, _stored_name(name, git_mode == LINK), oid))
    if modes or not raw:
        # A folder with no large file keeps the id that it had in version 1.
        newer = {"version": SIDECAR_VERSION, "pieces": pieces} if pieces else {}
        sidecar = json.dumps({"version": 1, "modes": modes, **newer}, sort_keys=True)
        raw.append((FILE, _SIDECAR, batch.add(Type.BLOB, sidecar.encode())))
    return write_raw(batch, raw)


def write_versions(batch: Batch, entries: Mapping[str, Version]) -> str:
    rows = (
        (os.fsencode(name), _TYPES[entry.kind] | entry.mode, bytes.fromhex(entry.digest))
        for name, entry in entries.items()
    )
    return write_folder(batch, rows).hex()


def _sidecar_of(entries: list[RawEntry]) -> bytes | None:
    return next((oid for _, name, oid in entries if name == _SIDECAR), None)


def _decode(objects: ObjectStore, entries: Iterable[RawEntry], sidecar: bytes | None) -> dict[str, Version]:
    said = _Sidecar({})
    if sidecar:
        data = objects.read(sidecar.hex())
        said = versioned.decode(data, _Sidecar, what="a folder's sidecar", version=SIDECAR_VERSION)
    found = {}
    for git_mode, stored_name, oid in entries:
        if stored_name != _SIDECAR:
            name = _real_name(stored_name)
            kind, mode = _PLAIN.get(git_mode, _PLAIN_FILE)
            digest = oid.hex()
            if name in said.pieces:
                kind, digest = Kind.FILE, said.pieces[name]
                objects.in_pieces.setdefault(digest, oid.hex())
            found[name] = Version(kind, int(said.modes[name], 8) if name in said.modes else mode, digest)
    return found


def read_folder(objects: ObjectStore, oid: str | None) -> dict[str, Version]:
    """A folder's entries. The digest of a folder among them is the id of its tree."""
    entries = read_raw(objects, oid)
    return _decode(objects, entries, _sidecar_of(entries))


def _salvage_folder(objects: ObjectStore, oid: str | None) -> dict[str, Version]:
    """Without its sidecar a folder's modes are not known, so its entries become private."""
    with suppress(StoreDamaged):
        return read_folder(objects, oid)
    large = {tree: digest for digest, tree in objects.in_pieces.items()}
    return {
        name: Version(Kind.FILE, 0o600, large[each.digest])
        if each.digest in large
        else each._replace(mode=each.mode & 0o700)
        for name, each in _decode(objects, read_raw(objects, oid), None).items()
    }


def read_differing(
    objects: ObjectStore, old: str | None, new: str | None
) -> tuple[dict[str, Version], dict[str, Version]]:
    """Two folders' entries, less most of those that they share."""
    olds, news = read_raw(objects, old), read_raw(objects, new)
    old_sidecar, new_sidecar = _sidecar_of(olds), _sidecar_of(news)
    if not (olds and news and old_sidecar == new_sidecar):
        return _decode(objects, olds, old_sidecar), _decode(objects, news, new_sidecar)
    shared = set(olds).intersection(news)
    return (
        _decode(objects, (entry for entry in olds if entry not in shared), old_sidecar),
        _decode(objects, (entry for entry in news if entry not in shared), new_sidecar),
    )


def tree_of(version: Version | None) -> str | None:
    return version.digest if version is not None and version.kind is Kind.FOLDER else None


class TreeView:
    """Paths looked up in one tree. One that is `salvaging` also reads folders whose sidecar is lost."""

    def __init__(self, objects: ObjectStore, root: str | None, *, salvaging: bool = False) -> None:
        self._objects = objects
        self._root = Version(Kind.FOLDER, 0o755, root) if root else None
        self._read = _salvage_folder if salvaging else read_folder
        self._folders: dict[str | None, dict[str, Version]] = {}
        self._last: tuple[str | None, dict[str, Version]] = None, {}

    def get(self, path: str) -> Version | None:
        if not path:
            return self._root
        folder, slash, last = path.rpartition("/")
        if folder + slash != self._last[0]:  # paths are mostly asked for folder by folder
            found = self._root
            for name in path.split("/")[:-1]:
                found = self._open(found).get(name)
            self._last = folder + slash, self._open(found)
        return self._last[1].get(last)

    def entries(self, folder: str) -> Mapping[str, Version]:
        return self._open(self.get(folder))

    def _open(self, folder: Version | None) -> dict[str, Version]:
        if (oid := tree_of(folder)) not in self._folders:
            self._folders[oid] = self._read(self._objects, oid)
        return self._folders[oid]

    def files_under(self, path: str) -> dict[str, str]:
        """The digests of the files at or under `path`, by path, as far as its folders can be read."""
        found, waiting = {}, [path]
        while waiting:
            with suppress(StoreDamaged):
                if is_folder(version := self.get(path := waiting.pop())):
                    waiting += (paths.join(path, name) for name in self.entries(path))
                elif version:
                    found[path] = version.digest
        return found

    def walk(self, start: str = "") -> Iterator[tuple[str, Version]]:
        """Everything under `start`, each folder before what it holds."""
        waiting = [(start, tree_of(self.get(start)))]
        while waiting:
            folder, oid = waiting.pop()
            for name, version in read_folder(self._objects, oid).items():
                yield paths.join(folder, name), version
                if version.kind is Kind.FOLDER:
                    waiting.append((paths.join(folder, name), version.digest))
