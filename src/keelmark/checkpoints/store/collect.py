"""Drop checkpoints, and give back the space of the objects that the others do not need.

Finding what is needed and copying it into new packs run without the store's lock, so that hooks go on.
Things are removed only under the lock, a few at a time. Each time, the checkpoints taken meanwhile are walked
first, and a file that holds something which they need is spared.
"""

import os
import shutil
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from keelmark.checkpoints.store import packs, repack, salvage
from keelmark.checkpoints.store.notes import Collection, Damage
from keelmark.checkpoints.store.reach import Reach, require_sight
from keelmark.checkpoints.store.refs import Ref, is_checkpoint_name, is_id
from keelmark.checkpoints.store.repack import LARGEST_REWRITE, ObjectFile, Rewrite
from keelmark.checkpoints.store.store import Store
from keelmark.core import git
from keelmark.core.errors import KeelmarkError
from keelmark.core.formats.wording import byte_size
from keelmark.core.fs import durable
from keelmark.core.fs.lock import lock_file
from keelmark.core.fs.walk import disk_usage

_REMOVED_AT_ONCE = 150
_PAUSE = 0.025  # longer than a waiting hook sleeps between its tries for the lock
_SPARE_ROOM = 64 << 10
_ABANDONED_SECONDS = 60


@contextmanager
def collecting(store: Store, timeout: float) -> Iterator[None]:
    """Be the only one who removes anything from the store. Take this before the store's own lock."""
    with lock_file(store.own_file("collect.lock"), timeout):
        yield


class NoRoom(KeelmarkError):
    """The disk has too little room to rewrite the packs that hold what should go."""

    @classmethod
    def to_write(cls, size: int) -> "NoRoom":
        message = f"the disk is too full to give the space back: that takes {byte_size(size)} for a moment"
        return cls("DISK_FULL", message, "Free that much space, then try again.")


class Usage(NamedTuple):
    """The bytes that a store needs. `weak` ones, such as ignored files', have a budget of their own."""

    ordinary: int
    weak: int


class Collector:
    """One collection, inside `collecting`. First `keep` some checkpoints, then `collect`.

    The packs in `suspects` are rewritten even if they hold no garbage.
    """

    def __init__(self, store: Store, wait: float, weak_budget: int, suspects: Container[str] = ()) -> None:
        self._store = store
        self._wait = wait
        self._weak_budget = weak_budget
        self._suspects = suspects
        self.salvaged: list[str] = []
        with store.locked(wait):
            self._remove_abandoned_files()
            self._unindexed = salvage.unindexed(store.objects)
        self._take_stock(salvage.misindexed(store.objects))
        self._missing: set[bytes] = set()
        self._reach = Reach(store.objects)
        self._known: set[str] = set()
        self._dropping: list[Ref] = []
        self._copied: set[bytes] = set()
        self._written: set[str] = set()

    @property
    def damaged(self) -> int:
        """How many needed objects were found missing or unreadable."""
        return len(self._reach.damaged | self._missing)

    def keep(self, kept: Sequence[Ref], favoured: Sequence[Ref], dropping: Sequence[Ref] = ()) -> Usage:
        """Find what these checkpoints need. The `favoured` keep their weak trees whatever the budget."""
        self._reach = reach = Reach(self._store.objects)
        self._known, self._dropping = {ref.name for ref in (*kept, *dropping)}, list(dropping)
        reach.add_commits([*self._other_roots(), *(ref.id for ref in favoured)])
        always = len(reach.weak)
        reach.add_commits(ref.id for ref in reversed(kept))
        self._missing = {
            oid for oid in reach.names.keys() - self.sizes.keys() if not self._store.objects.has(oid)
        }
        if (
            self.damaged and self._unindexed
        ):  # so those are no leftovers of a crash: they may hold what is lost
            broken, self._unindexed = self._unindexed, []
            self._take_stock(broken)
            return self.keep(kept, favoured, dropping)
        overhead = self._size - sum(map(os.path.getsize, self._unindexed))
        overhead -= sum(size for each in self._files for size in each.sizes.values())
        ordinary, weak = overhead + self._bytes_of(reach.names), 0
        for position, tree in enumerate(list(reach.weak)):
            if position < always or weak < self._weak_budget:
                weak += self._bytes_of(reach.add_weak(tree))
        reach.weak.clear()
        if reach.damaged:
            require_sight(self._store.objects, reach.damaged)
        return Usage(ordinary, weak)

    def keep_all(self) -> None:
        self.keep(self._store.checkpoints(), ())

    def collect(self, *, thorough: bool, goal: int | None = None) -> None:
        """Drop and remove. A `thorough` run leaves no garbage; otherwise it tries to get down to `goal`.

        If the disk is too full for most of the gain, `NoRoom` is raised with no checkpoint dropped.
        """
        for pack in self._unindexed:
            durable.unlink(pack)
        repack.mark_needed(self._files, self._reach.names)
        excess = 0 if goal is None else self._size - goal
        wasteful = repack.worth_rewriting(self._files, thorough=thorough, excess=excess)
        unused = Rewrite([each for each in self._files if not each.needed])
        rewrites = repack.in_rewrites(wasteful, min(LARGEST_REWRITE, (self._room() + unused.gain) // 2))
        self._require_room(unused.gain, rewrites)
        if rewrites and rewrites[0].size <= self._room():  # if writing fails after all, nothing is dropped
            self._copy(rewrites[0])
            unused.sources.extend(rewrites.pop(0).sources)
        self._drop_checkpoints()
        self._remove(unused.sources)
        for rewrite in rewrites:
            if rewrite.size <= self._room():
                self._copy(rewrite)
                self._remove(rewrite.sources)
            elif rewrite.gain:
                raise NoRoom.to_write(rewrite.size + _SPARE_ROOM)
        self._finish()

    def _take_stock(self, broken: Sequence[str]) -> None:
        """Salvage the `broken` packs, then list the objects."""
        for pack in broken:
            salvage.salvage(self._store.objects, pack)
            self.salvaged.append(pack)
        self._files = repack.object_files(self._store.objects, self._suspects)
        self._size = disk_usage(self._store.git_dir)
        self.sizes = {oid: size for each in self._files for oid, size in each.sizes.items()}
        """What each object takes on the disk."""

    def _bytes_of(self, oids: Iterable[bytes]) -> int:
        return sum(self.sizes.get(oid, 0) for oid in oids)

    def _room(self) -> int:
        return shutil.disk_usage(self._store.git_dir).free - _SPARE_ROOM

    def _require_room(self, gain: int, rewrites: Sequence[Rewrite]) -> None:
        room, whole_gain = self._room(), gain + sum(each.gain for each in rewrites)
        for rewrite in rewrites:
            if rewrite.size <= room + gain:
                gain += rewrite.gain
            elif self._dropping and gain < whole_gain / 2:
                raise NoRoom.to_write(rewrite.size + _SPARE_ROOM)

    def _other_roots(self) -> list[str]:
        """The commits that are kept whatever retention says."""
        store = self._store
        quiet = filter(None, [store.quiet(), store.refs.quiet()])
        return [*quiet, *filter(is_id, store.refs.pins().values()), *(ref.id for ref in store.unflushed)]

    def _catch_up(self) -> None:
        """Walk whatever has been committed since the last look."""
        reach, new = self._reach, self._store.refs.names() - self._known
        self._known |= new
        damaged = set(reach.damaged)
        reach.look_again()
        reach.add_commits(
            [*(Ref.named(name).id for name in new if is_checkpoint_name(name)), *self._other_roots()]
        )
        for tree in list(reach.weak):
            reach.add_weak(tree)
        reach.weak.clear()
        if reach.damaged - damaged:
            require_sight(self._store.objects, reach.damaged)

    def _in_turns(self, count: int) -> Iterator[slice]:
        """Slices of `count` things, to be removed with the lock taken anew for each."""
        for start in range(0, count, _REMOVED_AT_ONCE):
            time.sleep(_PAUSE if start else 0)
            yield slice(start, start + _REMOVED_AT_ONCE)

    def _drop_checkpoints(self) -> None:
        store = self._store
        for turn in self._in_turns(len(self._dropping)):
            with store.locked(self._wait):
                spared = {*store.refs.pins().values(), *(ref.id for ref in store.unflushed)}
                store.refs.remove(ref for ref in self._dropping[turn] if ref.id not in spared)
                self._known -= {ref.name for ref in self._dropping[turn]}

    def _copy(self, rewrite: Rewrite) -> None:
        """Write the needed objects of its sources into a new pack."""
        oids = {oid for each in rewrite.sources for oid in each.needed}
        try:
            self._pack(oids, rewrite.size)
        except KeelmarkError as error:
            if error.code != "GIT_FAILED" or not (bad := self._beyond_saving(rewrite)):
                raise
            self._reach.damaged |= bad
            self._pack(oids - bad, rewrite.size)
            # What is left of a damaged loose object takes little room, and stays until a repair.
            oids -= {oid for each in rewrite.sources if not each.is_pack for oid in each.needed if oid in bad}
        self._copied |= oids

    def _beyond_saving(self, rewrite: Rewrite) -> set[bytes]:
        """Its objects that cannot be read, unless their pack is sound, so that the fault must be ours."""
        objects, found = self._store.objects, set[bytes]()
        for each in rewrite.sources:
            bad = {oid for oid in each.needed if not objects.is_intact(oid.hex())}
            if bad and not (each.is_pack and packs.is_sound(each.path)):
                found |= bad
        require_sight(objects, found)
        return found

    def _pack(self, oids: set[bytes], size: int) -> None:
        """Git flushes the packs that it writes. Names help it to find objects that are alike."""
        folder, names = self._store.objects.pack_folder, self._reach.names
        listed = (
            b"%s %s\n" % (oid.hex().encode(), name[-64:].replace(b"\n", b" "))
            for oid, name in names.items()
            if oid in oids
        )
        options = ["--quiet", "--non-empty", "--delta-base-offset", f"--max-pack-size={2 * LARGEST_REWRITE}"]
        # A search for deltas among the files of a large tree takes minutes, and finds little.
        options += ["--window=0"] if size > LARGEST_REWRITE else ["--window-memory=64m", "--threads=1"]
        try:
            drafts = git.run(
                self._store.git_dir, "pack-objects", *options, f"{folder}/tmp_new", stdin=b"".join(listed)
            )
            for name in drafts.decode().split():  # this may replace a damaged pack that has the same name
                self._written.add(f"{folder}/pack-{name}.pack")
                for suffix in ("pack", "idx"):
                    durable.rename(f"{folder}/tmp_new-{name}.{suffix}", f"{folder}/pack-{name}.{suffix}")
        finally:
            for name in os.listdir(folder):
                if name.startswith("tmp_"):  # git leaves these when it fails
                    durable.unlink(f"{folder}/{name}")
        durable.flush_folder(folder)

    def _remove(self, files: Sequence[ObjectFile]) -> None:
        store = self._store
        self._catch_up()  # the bulk of it, with no lock held
        for turn in self._in_turns(len(files)):
            with store.locked(self._wait):
                self._catch_up()
                self._forget_dead_pieces()
                self._announce_removal()
                for each in files[turn]:
                    if each.path not in self._written and not self._is_still_needed(each):
                        _unlink(each)
                store.objects.refresh()

    def _is_still_needed(self, file: ObjectFile) -> bool:
        reached = self._reach.names
        return any(
            oid in reached and oid not in self._copied and not self._has_other_home(oid, file)
            for oid in file.sizes
        )

    def _has_other_home(self, oid: bytes, file: ObjectFile) -> bool:
        return self._homes.get(oid, file) is not file

    @cached_property
    def _homes(self) -> dict[bytes, ObjectFile]:
        return {oid: each for each in self._files for oid in each.needed}

    def _forget_dead_pieces(self) -> None:
        named = self._store.refs.pieces().items()
        self._store.refs.remove_pieces(
            {key: tree for key, tree in named if bytes.fromhex(tree) not in self._reach.names}
        )

    def _announce_removal(self) -> None:
        notes = self._store.notes
        if self.damaged:
            # What lay under a damaged tree is about to go, and a scan's cache would go on naming it.
            found = [oid.hex() for oid in self._reach.damaged]
            notes.write(Damage.of(dict.fromkeys((*found, *notes.read(Damage).objects))))
        try:
            notes.write(Collection(durable.temporary_name()))
        except OSError:  # on a full disk; then the packs look lost, and the next scan reads everything
            notes.remove(Collection)

    def _finish(self) -> None:
        store, folder = self._store, self._store.objects.pack_folder
        with store.locked(self._wait):
            for name in os.listdir(folder):
                stem = name.partition(".")[0]
                if not name.startswith(durable.TEMPORARY_PREFIX) and not os.path.exists(
                    f"{folder}/{stem}.pack"
                ):
                    durable.unlink(f"{folder}/{name}")  # such as the index of a pack that is gone
            with suppress(OSError):  # there may be room for them now
                store.flush()
        store.objects.forget_indexes()

    def _remove_abandoned_files(self) -> None:
        """With both locks held, nobody is writing objects or refs. Notes and caches take no lock."""
        store = self._store
        for folder, age in (
            (store.folder, _ABANDONED_SECONDS),
            (store.git_dir, 0),
            (store.objects.pack_folder, 0),
        ):
            for name in os.listdir(folder):
                with suppress(FileNotFoundError):
                    path = os.path.join(folder, name)
                    is_temporary = name.startswith((durable.TEMPORARY_PREFIX, "tmp_"))
                    if is_temporary and (not age or os.lstat(path).st_mtime < time.time() - age):
                        durable.unlink(path)


def _unlink(file: ObjectFile) -> None:
    """An index goes before its pack, so that git never finds the one without the other."""
    stem = file.path.removesuffix(".pack")
    for suffix in (".idx", ".rev", ".bitmap", ".mtimes", ".pack") if file.is_pack else ("",):
        if os.path.lexists(stem + suffix):
            durable.unlink(stem + suffix)
