"""Write the new side of a commit under spare names. No target is touched."""

from collections.abc import Sequence
from contextlib import closing

from keelmark.core import parallel
from keelmark.core.fs.identity import Stamp
from keelmark.core.progress import Progress
from keelmark.core.transaction.steps import Disk, Step, blamed_on

FILES_IN_TASK = 64
_TASKS_WORTH_FORKING = 4

Stamped = dict[str, tuple[Stamp, str]]


def stage(
    disk: Disk, steps: Sequence[Step], progress: Progress, *, flushed: bool, from_store: bool
) -> Stamped:
    """Returns the files that are carried in new folders.

    Workers inherit the journal's lock, so after a kill no recovery starts while one is still writing.
    """
    files = []
    for step in steps:
        if step.is_new_folder:
            with blamed_on(step.change.path):
                disk.stage_folder(step)
        elif not step.is_folder and step.change.new is not None:
            files.append(step)
    starts = range(0, len(files), FILES_IN_TASK)
    workers = None if from_store and len(starts) > _TASKS_WORTH_FORKING else 1
    job, done, carried = _WriteFiles(disk, files, flushed, from_store), 0, Stamped()
    progress("Writing files", done, len(files))
    with closing(parallel.run(job, reversed(starts), workers=workers, eager=True)) as results:
        for start, stamps in results:
            for step, stamp in zip(files[start : start + FILES_IN_TASK], stamps, strict=True):
                if step.carried and step.change.new:
                    carried[step.change.path] = stamp, step.change.new.digest
            done += len(stamps)
            progress("Writing files", done, len(files))
    return carried


class _WriteFiles(parallel.Job[int, tuple[int, list[Stamp]]]):
    """A task is where a run of files starts."""

    def __init__(self, disk: Disk, files: Sequence[Step], flushed: bool, is_verified: bool) -> None:
        self._disk = disk
        self._files = files
        self._flushed = flushed
        self._is_verified = is_verified

    def do(self, task: int, more: list[int]) -> tuple[int, list[Stamp]]:
        stamps = []
        for step in self._files[task : task + FILES_IN_TASK]:
            with blamed_on(step.change.path):
                stamps.append(
                    self._disk.stage_file(step, flushed=self._flushed, is_verified=self._is_verified)
                )
        return task, stamps
