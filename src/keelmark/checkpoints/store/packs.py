"""Write git's pack files, look objects up in their indexes (both are version 2), and read the simple ones."""

import hashlib
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, pairwise

from keelmark.checkpoints.store.encoding import LEVEL, Type, header, object_id, zlib
from keelmark.core.fs import durable
from keelmark.core.fs.reader import CHUNK

_INDEX_MAGIC = b"\xfftOc\0\0\0\2"
_FAN_OUT = struct.Struct(">256I")
_FAR = 1 << 31
_FIRST_READ = 16 << 10
_LARGEST_READ_WHOLE = 4 << 20
_WHOLE_TYPES = {kind.value: kind for kind in Type}


def _entry_header(kind: Type, size: int) -> bytearray:
    encoded = bytearray([kind << 4 | size & 15])
    size >>= 4
    while size:
        encoded[-1] |= 128
        encoded.append(size & 127)
        size >>= 7
    return encoded


class PackWriter:
    """One pack being written. Git sees nothing of it before `publish`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = durable.NewFile(folder, 0o400)
        self._buffer = bytearray(12)  # the header needs the count, so it is filled in last
        self._written = 0
        self.entries: dict[bytes, tuple[int, int]] = {}
        """For each object, the checksum of its bytes in the pack, and their offset."""

    def add(self, oid: bytes, kind: Type, data: bytes) -> None:
        head, body = _entry_header(kind, len(data)), zlib.compress(data, LEVEL)
        self.entries[oid] = zlib.crc32(body, zlib.crc32(head)), self._written + len(self._buffer)
        self._buffer += head
        self._buffer += body
        if len(self._buffer) >= CHUNK:
            self._drain()

    def add_stream(self, size: int, chunks: Iterable[bytes]) -> bytes:
        """Add a blob of any size, and return its id. If `chunks` raises, the pack is as it was."""
        self._drain()
        start, crc = self._written, 0
        state = hashlib.sha1(header(Type.BLOB, size), usedforsecurity=False)
        compressor = zlib.compressobj(LEVEL)
        self._buffer += _entry_header(Type.BLOB, size)
        try:
            for chunk in chunks:
                state.update(chunk)
                self._buffer += compressor.compress(chunk)
                crc = zlib.crc32(self._buffer, crc)
                self._drain()
            self._buffer += compressor.flush()
        except BaseException:
            self._buffer.clear()
            self._file.truncate(start)
            self._written = start
            raise
        self.entries[state.digest()] = zlib.crc32(self._buffer, crc), start
        return state.digest()

    def _drain(self) -> None:
        self._file.write(self._buffer)
        self._written += len(self._buffer)
        self._buffer.clear()

    def publish(self) -> int:
        """Flush the pack, then its index, which is what makes git look at it. Returns their size."""
        with self._file as file:
            if not self.entries:
                return 0
            self._drain()
            file.overwrite(0, b"PACK" + struct.pack(">II", 2, len(self.entries)))
            state = hashlib.sha1(usedforsecurity=False)
            for offset in range(0, self._written, CHUNK):
                state.update(os.pread(file.fd, CHUNK, offset))
            file.write(state.digest())
            stem = os.path.join(self._folder, f"pack-{state.hexdigest()}")
            file.publish(f"{stem}.pack")
        durable.write_file(f"{stem}.idx", index := self._index(state.digest()), 0o400)
        return self._written + len(index)

    def close(self) -> None:
        """Discard the pack, unless it has been published."""
        self._file.discard()

    def _index(self, checksum: bytes) -> bytes:
        oids = sorted(self.entries)
        counts, crcs, offsets, far = [0] * 256, [], [], list[int]()
        for oid in oids:
            crc, offset = self.entries[oid]
            counts[oid[0]] += 1
            crcs.append(crc)
            offsets.append(offset if offset < _FAR else _FAR | len(far))
            if offset >= _FAR:
                far.append(offset)
        tables = struct.pack(f">{2 * len(oids)}I{len(far)}Q", *crcs, *offsets, *far)
        body = b"".join([_INDEX_MAGIC, _FAN_OUT.pack(*accumulate(counts)), *oids, tables, checksum])
        return body + hashlib.sha1(body, usedforsecurity=False).digest()


def index_path(pack: str) -> str:
    return f"{pack.removesuffix('.pack')}.idx"


def checked_index(pack: str) -> bytes | None:
    """The bytes of a pack's index, or None if it is damaged or the pack does not end as it says."""
    with open(index_path(pack), "rb") as index_file, open(pack, "rb") as file:
        index, head = index_file.read(), file.read(12)
        file.seek(max(0, os.fstat(file.fileno()).st_size - 20))
        count = index[4 + _FAN_OUT.size : 8 + _FAN_OUT.size]
        fits = (
            index.startswith(_INDEX_MAGIC)
            and head == b"PACK\0\0\0\2" + count
            and file.read() == index[-40:-20]
        )
    return (
        index if fits and hashlib.sha1(index[:-20], usedforsecurity=False).digest() == index[-20:] else None
    )


def sizes_in(pack: str) -> dict[bytes, int] | None:
    """What each object takes in a pack and in its index. None if that index cannot be trusted."""
    if (index := checked_index(pack)) is None:
        return None
    start, count = 8 + _FAN_OUT.size, _FAN_OUT.unpack_from(index, 8)[-1]
    offsets = [
        offset
        if offset < _FAR
        else struct.unpack_from(">Q", index, start + 28 * count + 8 * (offset - _FAR))[0]
        for offset in struct.unpack_from(f">{count}I", index, start + 24 * count)
    ]
    ends = dict(pairwise([*sorted(offsets), os.path.getsize(pack) - 20]))
    return {
        index[start + 20 * at : start + 20 * at + 20]: ends[offset] - offset + 28
        for at, offset in enumerate(offsets)
    }


def is_sound(pack: str) -> bool:
    """Whether a pack's bytes match the checksum that it ends with."""
    state, left = hashlib.sha1(usedforsecurity=False), os.path.getsize(pack) - 20
    with open(pack, "rb") as file:
        while left > 0 and (chunk := file.read(min(left, CHUNK))):
            state.update(chunk)
            left -= len(chunk)
        return file.read() == state.digest()


class PackIndex:
    """The ids in one pack. An index that cannot be read holds none, so its objects are stored again."""

    def __init__(self, pack: str) -> None:
        self._pack = pack
        self._bounds: tuple[int, ...] = (0,) * 257
        self._oids = self._offsets = b""
        with suppress(OSError, struct.error), open(index_path(pack), "rb") as file:
            if file.read(8) == _INDEX_MAGIC:
                self._bounds = (0, *_FAN_OUT.unpack(file.read(_FAN_OUT.size)))
                count = min(self._bounds[-1], os.fstat(file.fileno()).st_size // 20)
                self._oids = file.read(20 * count)
                file.seek(4 * count, os.SEEK_CUR)
                self._offsets = file.read(4 * count)

    def __contains__(self, oid: bytes) -> bool:
        return self._find(oid) >= 0

    def _find(self, oid: bytes) -> int:
        return self._oids.find(oid, 20 * self._bounds[oid[0]], 20 * self._bounds[oid[0] + 1]) // 20

    def read(self, oid: bytes) -> bytes | None:
        """An object that lies whole in the pack, checked against its id.

        None leaves it to git: it is not here, or is a delta, large, beyond the first 2 GiB or damaged.
        """
        at = self._find(oid)
        if at < 0 or (offset := int.from_bytes(self._offsets[4 * at : 4 * at + 4])) >= _FAR:
            return None
        try:
            fd = os.open(self._pack, os.O_RDONLY)
            try:
                found = _read_entry(fd, offset)
            finally:
                os.close(fd)
        except (OSError, IndexError, zlib.error):
            return None
        return found[1] if found and object_id(*found) == oid else None


def _read_entry(fd: int, offset: int) -> tuple[Type, bytes] | None:
    raw = os.pread(fd, _FIRST_READ, offset)
    kind, size, start = _WHOLE_TYPES.get(raw[0] >> 4 & 7), raw[0] & 15, 1
    while raw[start - 1] & 128 and size <= _LARGEST_READ_WHOLE:
        size |= (raw[start] & 127) << (7 * start - 3)
        start += 1
    if kind is None or size > _LARGEST_READ_WHOLE:
        return None
    # A pack does not say how long the compressed bytes are, so this is a bound on them.
    if (longest := start + size + size // 8 + 256) > _FIRST_READ:
        raw = os.pread(fd, longest, offset)
    return kind, zlib.decompress(memoryview(raw)[start:], bufsize=size + 1)
