"""The names that hold checkpoints and pins. Writing a checkpoint's ref is its commit point."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from keelmark.core.fs import durable
from keelmark.core.fs.reader import read_if_present

_CHECKPOINTS = "refs/checkpoints"
_PINS = "refs/pins"
_QUIET = "refs/quiet"
_PIECES = "refs/pieces"
QUIET_ORDER = 0
"""The order that marks the commit of the quiet state, which is no checkpoint."""
_MOST_FLUSHED_SINGLY = 200
_NAME = re.compile(r"\d{15}-[0-9a-f]{40}")


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None


def is_checkpoint_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


class Ref(NamedTuple):
    """A checkpoint's name. `order` is its time in milliseconds, pushed forward so that it always grows."""

    order: int
    id: str

    @property
    def name(self) -> str:
        return f"{self.order:015d}-{self.id}"

    @classmethod
    def named(cls, name: str) -> "Ref":
        return cls(int(name[:15]), name[16:])


class Refs:
    """The refs of one store."""

    def __init__(self, git_dir: str) -> None:
        self._git_dir = git_dir
        self._packed_file = os.path.join(git_dir, "packed-refs")
        self._is_sole_writer = False
        self._newest: Ref | None = None

    def all(self) -> list[Ref]:
        """Oldest first."""
        return [Ref.named(name) for name in sorted(self._names(_CHECKPOINTS)) if _NAME.fullmatch(name)]

    @contextmanager
    def as_sole_writer(self) -> Iterator[None]:
        """While nothing else adds or removes checkpoints, their names need be listed only once."""
        self._is_sole_writer = True
        try:
            yield
        finally:
            self._is_sole_writer, self._newest = False, None

    def newest(self) -> Ref | None:
        found = self._newest or self._find_newest()
        self._newest = found if self._is_sole_writer else None
        return found

    def _find_newest(self) -> Ref | None:
        names = self._names(_CHECKPOINTS)
        if not _NAME.fullmatch(last := max(names, default="")):
            last = max(filter(_NAME.fullmatch, names), default="")
        return Ref.named(last) if last else None

    def names(self) -> set[str]:
        """The checkpoints' names, which cost far less than `all`. A stray file may be among them."""
        return self._names(_CHECKPOINTS)

    def miswritten(self) -> list[Ref]:
        """Those whose file does not hold the id in their name. Only stock git goes by the file."""
        values = self._values(_CHECKPOINTS)
        return [ref for ref in self.all() if values.get(ref.name, ref.id) != ref.id]

    def holds(self, ref: Ref) -> bool:
        loose = os.path.join(self._git_dir, _CHECKPOINTS, ref.name)
        return os.path.exists(loose) or ref.name in self._packed(_CHECKPOINTS)

    def add(self, refs: Iterable[Ref]) -> None:
        self._newest = None
        self._write(_CHECKPOINTS, {ref.name: ref.id for ref in refs})

    def remove(self, refs: Iterable[Ref]) -> None:
        self._newest = None
        self._remove(_CHECKPOINTS, [ref.name for ref in refs])

    def pins(self) -> dict[str, str]:
        return self._values(_PINS)

    def quiet(self) -> str | None:
        oid = self._values(_QUIET).get("state", "")
        return oid if is_id(oid) else None

    def has_damaged_quiet(self) -> bool:
        return not all(map(is_id, self._values(_QUIET).values()))

    def set_quiet(self, commit: str) -> None:
        self._write(_QUIET, {"state": commit})

    def drop_quiet(self) -> None:
        self._remove(_QUIET, ["state"])

    def pin(self, name: str, checkpoint: str) -> None:
        self._write(_PINS, {name: checkpoint})

    def unpin(self, name: str) -> None:
        self._remove(_PINS, [name])

    def pieces(self) -> dict[str, str]:
        """For the digest of each large file, the id of the tree of its pieces."""
        return {name[:40]: name[41:] for name in self._names(_PIECES) if len(name) == 81}

    def add_pieces(self, trees: Mapping[str, str]) -> None:
        known = self.pieces()
        self._write(_PIECES, {f"{digest}-{tree}": tree for digest, tree in trees.items()})
        self.remove_pieces({key: known[key] for key, tree in trees.items() if known.get(key, tree) != tree})

    def remove_pieces(self, trees: Mapping[str, str]) -> None:
        self._remove(_PIECES, [f"{digest}-{tree}" for digest, tree in trees.items()])

    def _values(self, space: str) -> dict[str, str]:
        values = self._packed(space)
        for name in self._loose(space):
            # A ref may go between the listing and the read, since readers hold no lock.
            if (data := read_if_present(os.path.join(self._git_dir, space, name))) is not None:
                values[name] = data.decode(errors="replace").strip()
        return values

    def _names(self, space: str) -> set[str]:
        return {*self._loose(space), *self._packed(space)}

    def _loose(self, space: str) -> list[str]:
        try:
            return os.listdir(os.path.join(self._git_dir, space))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _packed(self, space: str) -> dict[str, str]:
        """keelmark never packs refs, but `git gc` does if someone runs it on the store."""
        text = (read_if_present(self._packed_file) or b"").decode(errors="replace")
        return {
            name: oid for oid, name in re.findall(rf"^([0-9a-f]{{40}}) {space}/(.+)$", text, re.MULTILINE)
        }

    def _write(self, space: str, values: dict[str, str]) -> None:
        folder = os.path.join(self._git_dir, space)
        durable.make_folders(folder)
        if len(values) > _MOST_FLUSHED_SINGLY:
            self._write_many(folder, values)
        else:
            for name, oid in values.items():
                # Git would take a temporary file among the refs for a broken ref.
                with durable.NewFile(self._git_dir) as file:
                    file.write(f"{oid}\n".encode())
                    file.publish(os.path.join(folder, name))
        durable.flush_folder(folder)

    def _write_many(self, folder: str, values: dict[str, str]) -> None:
        """With one flush for all. The next prune removes the drafts that a failure leaves."""
        drafts = {name: os.path.join(self._git_dir, durable.temporary_name()) for name in values}
        for name, draft in drafts.items():
            with open(durable.create(draft, 0o600), "wb") as file:
                durable.write(file.fileno(), f"{values[name]}\n".encode(), draft)
        with durable.opened_folder(self._git_dir) as fd:
            durable.flush_file_system(fd, self._git_dir)
        for name, draft in drafts.items():
            durable.rename(draft, os.path.join(folder, name))

    def _remove(self, space: str, names: list[str]) -> None:
        if not names:
            return
        if packed := read_if_present(self._packed_file):
            gone = {f"{space}/{name}".encode() for name in names}
            kept = (line for line in packed.splitlines(keepends=True) if line[41:-1] not in gone)
            durable.write_file(self._packed_file, b"".join(kept))
        folder = os.path.join(self._git_dir, space)
        durable.make_folders(folder)
        for name in names:
            durable.unlink(os.path.join(folder, name))
        durable.flush_folder(folder)
