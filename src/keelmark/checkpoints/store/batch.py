"""The new objects of one operation: a few stay in memory, and bulk work spills into a pack."""

from collections.abc import Container, Iterable, Mapping
from typing import Self

from keelmark.checkpoints.store.encoding import Objects, Type, object_id
from keelmark.checkpoints.store.objects import ObjectStore
from keelmark.checkpoints.store.packs import PackWriter
from keelmark.checkpoints.store.refs import Refs

MOST_HELD_OBJECTS = 48
_MOST_HELD_BYTES = 1 << 20


class Batch:
    """Objects on their way into a store.

    One that is `distrusted` is stored again though the store claims to have it. With `packed`, even a
    few objects go into a pack.
    """

    is_dry = False

    def __init__(
        self, objects: ObjectStore, *, distrusted: Container[bytes] = (), packed: bool = False
    ) -> None:
        self._most_held = 0 if packed else MOST_HELD_OBJECTS
        self.objects = objects
        self._distrusted = distrusted
        self.start_afresh()

    def start_afresh(self) -> None:
        """Let go of everything without touching it, as a forked worker must."""
        self._held: Objects = {}
        self._held_bytes = 0
        self._pack: PackWriter | None = None
        self._pieces: dict[str, str] = {}
        self._loose_folders: Container[int] = range(256)

    def add(self, kind: Type, data: bytes, *, anew: bool = False) -> bytes:
        """Returns the id. With `anew`, the object is distrusted."""
        oid = object_id(kind, data)
        if self._holds(oid) if anew else self.has(oid):
            return oid
        if self._pack is None and not self._is_full(len(data)):
            self._held[oid] = (kind, data)
            self._held_bytes += len(data)
        else:
            self._spill().add(oid, kind, data)
        return oid

    def add_stream(self, size: int, chunks: Iterable[bytes]) -> bytes:
        """Add a blob that is too large to hold in memory."""
        return self._spill().add_stream(size, chunks)

    def name_pieces(self, digest: str, tree: str) -> None:
        """Record that the large file with this digest is the pieces in `tree`."""
        self._pieces[digest] = tree

    def pieces_of(self, digest: str) -> str | None:
        return self._pieces.get(digest) or self.objects.pieces_of(digest)

    @property
    def in_pieces(self) -> Mapping[str, str]:
        """`pieces_of` for every large file."""
        return self.objects.in_pieces | self._pieces if self._pieces else self.objects.in_pieces

    def absorb(self, objects: Objects) -> None:
        """Take in what a worker has `take`n, and notice what it wrote."""
        self.objects.refresh()
        for kind, data in objects.values():
            self.add(kind, data)

    def take(self) -> Objects:
        """Publish the pack, if there is one, and hand over the objects that are still only in memory."""
        if self._pack is not None:
            self.objects.publish(self._pack)
        if self._pieces:  # their names are refs, so the pieces must be on the disk first
            self.objects.write(self._held)
            Refs(self.objects.git_dir).add_pieces(self._pieces)
            self.objects.in_pieces.update(self._pieces)
            self._held = {}
        held = self._held
        self.start_afresh()
        return held

    def seal(self) -> None:
        """Make everything added so far readable from the store."""
        self.objects.unwritten.update(self.take())

    def has(self, oid: bytes) -> bool:
        return self._holds(oid) or (
            oid not in self._distrusted and self.objects.has(oid, may_be_loose=oid[0] in self._loose_folders)
        )

    def distrusts(self, oid: bytes) -> bool:
        return oid in self._distrusted

    def _holds(self, oid: bytes) -> bool:
        return oid in (self._held if self._pack is None else self._pack.entries)

    def _is_full(self, more: int) -> bool:
        return len(self._held) >= self._most_held or self._held_bytes + more > _MOST_HELD_BYTES

    def _spill(self) -> PackWriter:
        if self._pack is None:
            self._pack = PackWriter(self.objects.pack_folder)
            self._loose_folders = self.objects.loose_folders()  # which spares bulk work a look for each
            for oid, (kind, data) in self._held.items():
                self._pack.add(oid, kind, data)
            self._held = {}
        return self._pack

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pack is not None:
            self._pack.close()


class DryBatch(Batch):
    """A batch that writes nothing: files are only hashed, and everything else stays in memory."""

    is_dry = True

    def _is_full(self, more: int) -> bool:
        return False
