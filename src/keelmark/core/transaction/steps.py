"""The steps of a commit on disk, each with its inverse."""

import errno
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from keelmark.core import hashing
from keelmark.core.errors import ConflictError, KeelmarkError, from_os_error
from keelmark.core.fs import durable, paths
from keelmark.core.fs.identity import Stamp, stamp
from keelmark.core.fs.reader import SourceFile
from keelmark.core.fs.spelling import folded
from keelmark.core.fs.walk import Tree
from keelmark.core.gaps import ChangedWhileRead, GapReason, Unreadable
from keelmark.core.transaction.changes import Change, Kind, Placed, Version, is_folder, read_version

NOTHING_CHANGED = ", so nothing was changed"

_STALE_NAME_SECONDS = 2.0
_MOVED_UNDERNEATH = (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR, errno.ELOOP)


class Step(NamedTuple):
    """A change that concerns only a folder, or only a file or link.

    Its spare names are in `anchor`, the nearest folder that is there both before and after. A new folder
    is built whole under its spare name and arrives by one rename. A step inside it is `carried` along:
    that is the path where it is built, and its own spare names serve only to take it back.
    """

    change: Change
    anchor: str
    spare: str
    is_folder: bool
    carried: str = ""

    @property
    def changes_only_mode(self) -> bool:
        old, new = self.change.old, self.change.new
        return old is not None and new is not None and old._replace(mode=new.mode) == new

    @property
    def shuts_owner_out(self) -> bool:
        """Whether it gives a folder a mode under which the commit itself could not go on."""
        new = self.change.new
        return new is not None and new != self.change.old and self.is_folder and new.mode & 0o700 != 0o700

    @property
    def staged(self) -> str:
        return paths.join(self.anchor, f"{self.spare}.new")

    @property
    def built(self) -> str:
        """Where the new version is made."""
        return self.carried or self.staged

    @property
    def is_new_folder(self) -> bool:
        return self.is_folder and self.change.old is None

    @property
    def aside(self) -> str:
        return paths.join(self.anchor, f"{self.spare}.old")


def order_steps(changes: list[Change], token: str) -> list[Step]:
    """Removals from the bottom up, then everything else from the top down, then the modes of folders."""
    removals, writes, modes = list[Change](), list[Change](), list[Change]()
    for change in changes:
        if change.old and change.new and is_folder(change.old) != is_folder(change.new):
            removals.append(replace(change, new=None))
            writes.append(replace(change, old=None))
        elif change.new is None:
            removals.append(change)
        else:
            (modes if is_folder(change.old) else writes).append(change)
    transient = {each.path for each in removals + writes if is_folder(each.old) or is_folder(each.new)}
    ordered = [
        *sorted(removals, key=lambda change: change.path, reverse=True),
        *sorted(writes, key=lambda change: change.path),
        *modes,
    ]
    steps, new_folders = [], dict[str, tuple[str, str]]()
    for number, change in enumerate(ordered):
        folder, name = paths.split(change.path)
        if change.old is None and folder in new_folders:
            anchor, built = new_folders[folder]
            carried = f"{built}/{name}"
        else:
            anchor = next((parent for parent in paths.parents(change.path) if parent not in transient), "")
            carried = ""
        steps.append(
            step := Step(
                change, anchor, f".keelmark-{token}-{number}", is_folder(change.old or change.new), carried
            )
        )
        if step.is_new_folder:
            new_folders[change.path] = anchor, step.built
    return steps


def changed_underneath(path: str) -> ConflictError:
    return ConflictError(
        "TARGET_CHANGED",
        f"{path} changed while it was about to be replaced{NOTHING_CHANGED}",
        "Wait for whatever is writing there to finish, then try again.",
        {"path": path},
    )


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Report any failure in the block as one of the user's `path`, not of a spare name."""
    try:
        yield
    except Unreadable as problem:
        if isinstance(problem, ChangedWhileRead) or problem.reason is GapReason.NOT_FOUND:
            raise changed_underneath(path) from problem
        raise KeelmarkError("TARGET_UNREADABLE", f"could not read {path}: {problem}") from problem
    except OSError as error:
        if error.errno in _MOVED_UNDERNEATH:
            raise changed_underneath(path) from error
        raise from_os_error(error, f"write {path}") from error


class Disk:
    """Carries steps out, or back, under one root."""

    def __init__(self, tree: Tree, algorithm: str) -> None:
        self.tree = tree
        self.algorithm = algorithm
        self._displaced: dict[str, str] = {}

    def stage_folder(self, step: Step) -> None:
        assert step.change.new is not None
        self._turn_folder(step.built, None, step.change.new)
        # It stays open to its owner until the end. Only a file system without modes refuses its maker.
        with suppress(PermissionError):
            self._set_mode(step.built, step.change.new.mode | 0o700)

    def stage_file(self, step: Step, *, flushed: bool, is_verified: bool) -> Stamp:
        """Returns the stamp of a regular file."""
        change, new = step.change, step.change.new
        assert new is not None
        folder, name = self._locate(step.built)
        if new.kind is Kind.LINK:
            durable.symlink(b"".join(change.content()), name, folder)
            self._require_content(step, self._look(step.built))
            return ()
        fd = durable.create(name, new.mode, folder)
        try:
            if change.old is not None:
                self._keep_owner(change.path, fd)
            size = 0
            for chunk in change.content():
                durable.write(fd, chunk, change.path)
                size += len(chunk)
            if not is_verified:  # recovery tells new from old by digest, so these must be the promised bytes
                chunks = (os.pread(fd, 1 << 20, offset) for offset in range(0, size, 1 << 20))
                self._require_content(step, new._replace(digest=hashing.digest(self.algorithm, chunks, size)))
            if flushed:
                durable.flush(fd, change.path, is_last=False)  # its folder's flush follows
            return stamp(os.fstat(fd))
        finally:
            os.close(fd)

    def _keep_owner(self, path: str, fd: int) -> None:
        was, now = self.tree.lstat(path), os.fstat(fd)
        if was is not None and (was.st_uid, was.st_gid) != (now.st_uid, now.st_gid):
            for owner in (was.st_uid, -1):  # only root may give a file away, but a member may set its group
                with suppress(OSError):
                    os.fchown(fd, owner, was.st_gid)
                    return

    @staticmethod
    def _require_content(step: Step, staged: Version | None) -> None:
        if staged != step.change.new:
            message = f"the new bytes of {step.change.path} do not have the digest that was planned"
            raise KeelmarkError("CONTENT_DAMAGED", message)

    def last_written(self, steps: Sequence[Step], placed: Placed) -> int:
        """The latest mtime of the staged new files. A network disk's clock may be ahead of ours."""
        stamps = {path: written for path, (written, _) in placed.files.items() if written}
        for step in steps:
            is_new_file = step.change.old is None and not step.is_folder
            if is_new_file and step.change.path not in stamps and (info := self.tree.lstat(step.built)):
                stamps[step.change.path] = stamp(info)
        return max((mtime for _, _, mtime, _ in stamps.values()), default=0)

    def apply_folder(self, step: Step, carried: Sequence[Step], placed: Placed) -> None:
        """Carried files have their real names, so a `git clean` or a formatter may have found them."""
        by_folder: dict[str, dict[str, Step]] = {}
        for each in carried:
            folder, _, name = each.carried.rpartition("/")
            by_folder.setdefault(folder, {})[name] = each
        for folder, steps in by_folder.items():
            found = self.tree.list(folder, list(steps)).entries
            for name, each in steps.items():
                info = found.get(name) or self.tree.lstat(each.built)  # which says why, if it cannot look
                written, _ = placed.files.get(each.change.path, ((), ""))
                if info is None or not (
                    each.is_folder or stamp(info) == written or self._holds(each.built, each, each.change.new)
                ):
                    raise changed_underneath(each.change.path)
        self.apply(step)
        for folder, steps in by_folder.items():  # or one went during that check
            listed = self.tree.kinds(step.change.path + folder.removeprefix(step.built))
            for name in steps.keys() - listed.keys():  # a file system may list a name in another spelling
                if self.tree.lstat(steps[name].change.path) is None:
                    raise changed_underneath(steps[name].change.path)

    def apply(self, step: Step) -> None:
        path, old, new = step.change.path, step.change.old, step.change.new
        if old is None:
            self._outwait_a_stale_name(path)
        if self._look(path) != old:
            raise changed_underneath(path)
        if old == new:
            return
        if old is None:
            self._move(step.staged, path)
        elif step.is_folder:
            self._turn_folder(path, old, new)
            if new is not None:  # keep it open to its owner until the spare names are gone
                self._set_mode(path, new.mode | 0o700)
        elif new is not None and self._exchange(step.staged, path):
            self._displaced[step.spare] = step.staged
        else:
            self._move(path, step.aside)
            self._displaced[step.spare] = step.aside
            if new is not None:
                self._move(step.staged, path)

    def _outwait_a_stale_name(self, path: str) -> None:
        """Where FUSE folds case, the kernel goes on finding `Foo` for a second after `foo` has gone."""
        until = time.monotonic() + _STALE_NAME_SECONDS
        while self.tree.lstat(path) is not None and time.monotonic() < until:
            folder, name = paths.split(path)
            if folded(name) in map(folded, self.tree.kinds(folder)):
                return
            time.sleep(0.05)
            self.tree.forget()

    def confirm(self, step: Step) -> None:
        """Catch a write that came between the check and the swap, or through a descriptor since."""
        displaced = self._displaced.get(step.spare)
        if displaced is not None and self._look(displaced) != step.change.old:
            raise changed_underneath(step.change.path)

    def undo(self, step: Step, staged_by: int | None) -> bool:
        """Take a step back, if it was taken. False if someone's later edit is in the way, and stays.

        A file that was written after `staged_by` is not the commit's, even if it has the same bytes.
        """
        path, old, new = step.change.path, step.change.old, step.change.new
        if old == new or ((step.carried or step.is_new_folder) and self.tree.lstat(step.built)):
            return True
        if step.is_folder:
            return self._undo_folder(path, old)
        staged_is_there = self.tree.lstat(step.staged) is not None
        staged_is_new = staged_is_there and self._holds(step.staged, step, new)
        if new is not None and not staged_is_new:
            if old is not None and not staged_is_there and self.tree.lstat(step.aside) is None:
                return self._holds(path, step, old)  # someone cleaned the spare names away
            if not self._holds(path, step, new):
                return old is None and self.tree.lstat(path) is None
            if old is None and staged_by and (info := self.tree.lstat(path)) and info.st_mtime_ns > staged_by:
                return False
            if staged_is_there and self._exchange(step.staged, path):
                return True
            if staged_is_there:
                self._move(step.staged, step.aside)
            self._move(path, step.staged)
        if self.tree.lstat(step.aside) is not None:
            if self.tree.lstat(path) is not None or not self._is_folder_now(paths.split(path)[0]):
                return False
            self._move(step.aside, path)
        return True

    def _undo_folder(self, path: str, old: Version | None) -> bool:
        if old is None:
            self._remove_if_empty(path)  # or it holds a file of someone else's, and stays for it
            return True
        if self.tree.lstat(path) is None and self._is_folder_now(paths.split(path)[0]):
            self._turn_folder(path, None, old)
        if not self._is_folder_now(path):
            return False
        self._set_mode(path, old.mode)
        return True

    def _remove_if_empty(self, folder: str) -> bool:
        """False if the folder is still there."""
        try:
            if self._is_folder_now(folder):
                self._turn_folder(folder, Version(Kind.FOLDER), None)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def rescue(self, step: Step, folder: str) -> None:
        """Copy into `folder` the old file that `undo` could not put back."""
        old = step.change.old
        for spare in (step.staged, step.aside) if old and old.kind is Kind.FILE and old.mode & 0o400 else ():
            if self._holds(spare, step, old):
                number, name = step.spare.rpartition("-")[2], paths.split(step.change.path)[1]
                durable.make_folders(folder)
                source_folder, source = self._locate(spare)
                try:
                    with SourceFile(source, source_folder) as file:
                        durable.write_file(os.path.join(folder, f"{number}-{name[-50:]}"), file.chunks())
                except Unreadable as problem:
                    raise OSError(errno.EIO, problem.detail) from problem

    def clear_spares(self, step: Step, *, whatever_they_hold: bool) -> str | None:
        """Remove a step's spare names. One that holds bytes of nobody's planning stays, and is returned."""
        if step.is_new_folder:
            return None if self._remove_if_empty(step.built) else step.built
        stranger = None
        has_spares = not step.is_folder and step.change.old != step.change.new
        for spare in (step.staged, step.carried or step.aside) if has_spares else ():
            if self.tree.lstat(spare) is None:
                continue
            if (
                whatever_they_hold
                or self._holds(spare, step, step.change.new)
                or self._holds(spare, step, step.change.old)
            ):
                folder, name = self._locate(spare)
                durable.unlink(name, folder)
            else:
                stranger = spare
        return stranger

    def close_folder(self, step: Step) -> None:
        """Give a folder the final mode that shuts its owner out."""
        path, new = step.change.path, step.change.new
        with suppress(PermissionError):  # an earlier try has already closed it, or a folder above
            if new is not None and self._is_folder_now(path):
                self._set_mode(path, new.mode)
                durable.flush(self.tree.folder(path), path)

    def swap_mode(self, folder: str, old: int, new: int) -> None:
        """Give a folder the mode `new`, if it is there and has the mode `old`."""
        if self._is_folder_now(folder) and self._look(folder) == Version(Kind.FOLDER, old):
            self._set_mode(folder, new)

    def flush(self, folders: set[str], *, in_bulk: bool) -> None:
        """Flush folders one by one, or else each of their file systems whole."""
        by_device: dict[int, list[str]] = {}
        for path in filter(self._is_folder_now, sorted(folders)):
            by_device.setdefault(os.fstat(self.tree.folder(path)).st_dev, []).append(path)
        for last, *others in by_device.values():
            for path in () if in_bulk else others:
                durable.flush(self.tree.folder(path), path or ".", is_last=False)
            (durable.flush_file_system if in_bulk else durable.flush)(self.tree.folder(last), last or ".")

    def _turn_folder(self, path: str, old: Version | None, new: Version | None) -> None:
        folder, name = self._locate(path)
        if old is None:
            durable.mkdir(name, 0o700, folder)
        elif new is None:
            durable.rmdir(name, folder)
            self.tree.forget()

    def _set_mode(self, path: str, mode: int) -> None:
        fd = self.tree.folder(path)
        now = stat.S_IMODE(os.fstat(fd).st_mode)
        if now & 0o777 != mode:
            durable.chmod(fd, now & ~0o777 | mode, path)

    def _locate(self, path: str) -> tuple[int, str]:
        folder, name = paths.split(path)
        return self.tree.folder(folder), name

    @contextmanager
    def _both(self, source: str, target: str) -> Iterator[tuple[int, str, int, str]]:
        folder, name = self._locate(source)
        held = os.dup(folder)  # the tree may close its own while it finds the second folder
        try:
            yield held, name, *self._locate(target)
        finally:
            os.close(held)

    def _move(self, source: str, target: str) -> None:
        with self._both(source, target) as names:
            durable.rename_new(*names)

    def _exchange(self, source: str, target: str) -> bool:
        with self._both(source, target) as names:
            return durable.exchange(*names)

    def _look(self, path: str) -> Version | None:
        return read_version(self.tree, path, self.algorithm)

    def _holds(self, path: str, step: Step, version: Version | None) -> bool:
        """Whether `path` holds one side of a step. Raises `OSError` rather than guess after a failed read."""
        try:
            found = self._look(path)
        except Unreadable as problem:
            if problem.reason is GapReason.UNREADABLE and isinstance(problem.__cause__, OSError):
                raise problem.__cause__ from None
            # A staged file whose mode shuts out its owner can be known only by that mode.
            info = self.tree.lstat(path)
            return bool(
                info and version and not version.mode & 0o400 and info.st_mode & 0o777 == version.mode
            )
        # Some file systems keep no modes, so a mode decides only where nothing else can.
        if found and version and not step.changes_only_mode:
            return found._replace(mode=version.mode) == version
        return found == version

    def _is_folder_now(self, path: str) -> bool:
        info = self.tree.lstat(path)
        return info is not None and stat.S_ISDIR(info.st_mode)
