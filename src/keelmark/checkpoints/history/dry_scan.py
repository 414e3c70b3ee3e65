"""Look at the files on disk without writing anything, to the workspace or to the store."""

import os
from collections.abc import Collection, Sequence
from typing import Protocol

from keelmark.checkpoints.parts import Parts
from keelmark.checkpoints.parts.interface import Look
from keelmark.checkpoints.scan import cache
from keelmark.checkpoints.scan.watcher import Changed
from keelmark.checkpoints.state import quiet
from keelmark.checkpoints.state.policy import policy_of
from keelmark.checkpoints.state.state import Coverage, State
from keelmark.checkpoints.store.batch import DryBatch
from keelmark.checkpoints.store.store import Store, lock_wait
from keelmark.core.errors import os_errors_as
from keelmark.core.fs.spelling import as_on_disk
from keelmark.core.progress import Progress, silent
from keelmark.core.settings import Settings


class StateSource(Protocol):
    """Gives the workspace's state: a `DryScan` for a preview, and a `Recorder` for the real thing."""

    store: Store

    def scan(
        self, *, always: Sequence[str] = (), changed: Changed | None = None, also: Sequence[str] = ()
    ) -> State: ...


def private_on_disk(root: str, places: Collection[str]) -> set[str]:
    """Those of some absolute paths under `root` whose contents no diff of a checkpoint would show."""
    if not places:
        return set()
    settings = Settings(root)
    with Store(root).open_for_reading(lock_wait(settings)) as store:
        coverage = Coverage(store.objects, DryScan(store, settings, silent).scan())
        named = {place: os.path.relpath(as_on_disk(place), root) for place in places}
        return {place for place, path in named.items() if coverage.reason(path) or coverage.is_private(path)}


class DryScan:
    """A scan that stores nothing. Its trees can be read until `store` is closed; new files' bytes cannot."""

    def __init__(self, store: Store, settings: Settings, progress: Progress) -> None:
        self.store = store
        self._settings = settings
        self._parts = Parts(store)
        self._policy = policy_of(store, settings)
        self._progress = progress
        self._scanner = cache.load(store)

    def scan(
        self, *, always: Sequence[str] = (), changed: Changed | None = None, also: Sequence[str] = ()
    ) -> State:
        batch = DryBatch(self.store.objects)
        files, saved = self._files(batch, always, changed), quiet.last_saved(self.store)
        return self._parts.capture(
            Look(self._settings, batch, self._scanner, files, saved, changed, self._progress, also)
        )

    def _files(self, batch: DryBatch, always: Sequence[str], changed: Changed | None) -> State:
        with os_errors_as(f"read {self.store.root}"):
            return self._scanner.scan(
                batch, self._policy._replace(always=tuple(always)), changed, self._progress
            )
