"""Look at a folder, in two parallel passes: `survey` lists it, and `hash_files` reads the chosen files.

Listing first gives the progress bar a total, lets the largest files start first, and lets a check
leave unread the files that it has no question about.
"""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from keelmark.core import hashing, parallel, paths
from keelmark.core.errors import KeelmarkError, explained
from keelmark.core.gaps import GapReason, Unreadable
from keelmark.core.progress import Progress
from keelmark.core.reader import CHUNK, SourceFile
from keelmark.core.walk import Tree
from keelmark.inventory.scope import Scope

# A batch is about ten milliseconds of work: long beside the trip to a worker, short beside the whole.
_BATCH_FILES = 512
_BATCH_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class Gap:
    """A file or folder that could not be read. The root itself is `.`."""

    path: str
    error: str
    reason: GapReason

    @classmethod
    def at(cls, path: str, problem: Unreadable) -> "Gap":
        return cls(path or ".", problem.detail, problem.reason)


@dataclass(slots=True)
class Survey:
    """The size of each file in scope, the reason for each entry left out, and the gaps. In no order."""

    sizes: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)


def resolve_folder(folder: str | os.PathLike[str], hint: str | None = None) -> str:
    """The real path of a folder, with `~` expanded."""
    named = os.path.expanduser(folder)
    with explained(f"look at {named}"):
        try:
            mode = os.stat(named).st_mode
        except (FileNotFoundError, NotADirectoryError):
            raise KeelmarkError("FOLDER_NOT_FOUND", f"there is no folder {named!r}", hint) from None
    if not stat.S_ISDIR(mode):
        raise KeelmarkError("NOT_A_FOLDER", f"{named} is not a folder", hint)
    return os.path.realpath(named)


def survey(root: str, scope: Scope, workers: int | None, progress: Progress) -> Survey:
    try:
        tree = Tree(root)
    except OSError as error:
        return Survey(gaps=[Gap.at("", Unreadable.because(error))])
    whole = Survey()
    with tree:
        for part in parallel.run(_Listing(tree, scope), [""], workers=workers):
            whole.sizes.update(part.sizes)
            whole.skipped.update(part.skipped)
            whole.gaps += part.gaps
            progress("Listing files", len(whole.sizes), None)
    return whole


class _Listing(parallel.Job[str, Survey]):
    def __init__(self, tree: Tree, scope: Scope) -> None:
        self.tree = tree
        self.scope = scope

    def start_worker(self) -> None:
        self.tree.forget()

    def do(self, task: str, more: list[str]) -> Survey:
        listing, found = self.tree.list(task), Survey()
        if listing.problem is not None:
            found.gaps.append(Gap.at(task, listing.problem))
        prefix, reason_to_skip = paths.join(task, ""), self.scope.reason_to_skip
        for name, info in listing.entries.items():
            path, kind = prefix + name, stat.S_IFMT(info.st_mode)
            if reason := reason_to_skip(path, name, kind):
                found.skipped[path] = reason
            elif kind == stat.S_IFDIR:
                more.append(path)
            else:
                found.sizes[path] = info.st_size
        for name, problem in listing.failed.items():
            # Whatever its type, an entry whose name is out of scope is no gap.
            if reason := reason_to_skip(prefix + name, name, stat.S_IFREG):
                found.skipped[prefix + name] = reason
            else:
                found.gaps.append(Gap.at(prefix + name, problem))
        return found


Hashed = tuple[int, tuple[str, ...]]
"""A file's length as it was read, and its digest in each algorithm asked for."""


def hash_files(
    root: str,
    files: Sequence[str],
    sizes: Mapping[str, int],
    algorithms: Sequence[str],
    workers: int | None,
    progress: Progress,
) -> Iterator[tuple[int, Hashed | Unreadable]]:
    """Yield the outcome for each index of `files`, in no fixed order. Sorted `files` are read fastest."""
    if not files:
        return
    batches = _batches([sizes[path] for path in files])
    with explained(f"read {root}"):
        tree = Tree(root)
    with tree:
        job = _Hashing(tree, files, algorithms, batches, progress)
        # Tasks are taken from the end: the largest files first, then the rest in order.
        order = sorted(range(len(batches)), key=lambda at: (max(batches[at].size, _BATCH_BYTES), -at))
        results = parallel.run(
            job, order, workers=workers, eager=job.total > 2 * _BATCH_BYTES, share=1, heartbeat=job.report
        )
        for at, outcomes in results:
            job.finished(at)
            yield from zip(batches[at].indexes, outcomes, strict=True)


@dataclass(frozen=True, slots=True)
class _Batch:
    indexes: range
    size: int


def _batches(sizes: Sequence[int]) -> list[_Batch]:
    batches, start, held = [], 0, 0
    for index, size in enumerate(sizes):
        if index > start and (held + size > _BATCH_BYTES or index - start == _BATCH_FILES):
            batches.append(_Batch(range(start, index), held))
            start, held = index, 0
        held += size
    return [*batches, _Batch(range(start, len(sizes)), held)]


class _Hashing(parallel.Job[int, tuple[int, list[Hashed | Unreadable]]]):
    """Hashes batches by their number, and keeps count of the bytes for `progress`."""

    def __init__(
        self,
        tree: Tree,
        files: Sequence[str],
        algorithms: Sequence[str],
        batches: Sequence[_Batch],
        progress: Progress,
    ) -> None:
        self.tree = tree
        self.files = files
        self.algorithms = algorithms
        self.batches = batches
        self.progress = progress
        self.total = sum(batch.size for batch in batches)
        self._done = 0
        self._files_done = 0
        self._is_worker = False
        # Bytes read so far in each long batch, in memory that workers share with the caller.
        self._partly_done = memoryview(mmap.mmap(-1, 8 * len(batches))).cast("q")
        self._long = {at for at, batch in enumerate(batches) if batch.size > _BATCH_BYTES}

    def start_worker(self) -> None:
        self._is_worker = True

    def do(self, task: int, more: list[int]) -> tuple[int, list[Hashed | Unreadable]]:
        return task, [self._hash(self.files[index], task) for index in self.batches[task].indexes]

    def _hash(self, path: str, batch: int) -> Hashed | Unreadable:
        folder, _, name = path.rpartition("/")
        try:
            folder_fd = self.tree.folder(folder)
        except OSError as error:
            return Unreadable.because(error)
        try:
            with SourceFile(name, folder_fd) as source:
                size = source.stat.st_size
                chunks = (source.read(),) if size <= CHUNK else self._counted(source.chunks(), batch)
                return size, hashing.digests(self.algorithms, chunks)
        except Unreadable as problem:
            return Unreadable(problem.reason, problem.detail)  # without the frames that it would keep alive

    def _counted(self, chunks: Iterable[bytes], batch: int) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            self._partly_done[batch] += len(chunk)
            if not self._is_worker:
                self.report()

    def finished(self, batch: int) -> None:
        self._long.discard(batch)
        self._done += self.batches[batch].size
        self._files_done += len(self.batches[batch].indexes)
        self.report()

    def report(self) -> None:
        done = min(self._done + sum(self._partly_done[at] for at in self._long), self.total)
        if self.total >> 20 > len(self.files):
            self.progress("Hashing MiB", done >> 20, self.total >> 20)
        else:
            self.progress("Hashing files", self._files_done, len(self.files))
