"""Erase paths from every checkpoint, and from the disk space that held them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from keelmark.checkpoints.history.history import History
from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.model import Checkpoint
from keelmark.checkpoints.parts import Parts
from keelmark.checkpoints.state.state import State, mark_skipped
from keelmark.checkpoints.store import contents
from keelmark.checkpoints.store.batch import Batch, DryBatch
from keelmark.checkpoints.store.collect import Collector, collecting
from keelmark.checkpoints.store.notes import NamedPaths
from keelmark.checkpoints.store.objects import StoreDamaged
from keelmark.checkpoints.store.store import Store, lock_wait
from keelmark.checkpoints.store.trees import TreeView
from keelmark.checkpoints.upkeep import rewrite
from keelmark.checkpoints.upkeep.prune import collect_garbage
from keelmark.checkpoints.upkeep.rewrite import Edited
from keelmark.core.errors import KeelmarkError, os_errors_as
from keelmark.core.fs import paths
from keelmark.core.settings import Settings


@dataclass(frozen=True)
class Forgotten:
    """What a `forget` did or would do.

    `checkpoints` counts those that hold a path, and `new_ids` maps their old ids to the new.
    """

    applied: bool
    paths: tuple[str, ...]
    checkpoints: int
    new_ids: Mapping[str, str]
    warnings: tuple[str, ...] = ()


def forget(root: str, settings: Settings, chosen: Sequence[str], *, confirm: bool) -> Forgotten:
    """What only a damaged checkpoint holds cannot be reached any more, so the collection erases it too."""
    if "" in chosen or not chosen:
        hint = "To drop the whole store: keelmark workspaces remove PATH"
        raise KeelmarkError("INVALID_PATH", "name files or folders inside the workspace to forget", hint)
    wait = lock_wait(settings)
    with Store(root).open_for_reading(wait) as store, os_errors_as(f"rewrite {store.git_dir}"):
        past = History(store)
        if not past.refs:
            past.resolve("HEAD")  # which says that there are none
        _require_known(store, past, chosen)
        if not confirm:
            holders = _Eraser(store, DryBatch(store.objects), chosen).rewrite(past)
            return Forgotten(False, tuple(chosen), len(holders), {})
    with Store(root) as store, os_errors_as(f"rewrite {store.git_dir}"), collecting(store, wait):
        Collector(store, wait, 0).keep_all()  # salvages broken packs, which could bring the paths back later
        with store.locked(wait), Batch(store.objects) as batch:
            store.flush()
            named = store.notes.read(NamedPaths)
            store.notes.write(NamedPaths(tuple(sorted({*named.forgotten, *chosen})), named.touched))
            eraser = _Eraser(store, batch, chosen)
            new, quiet = eraser.rewrite(History(store)), rewrite.rewritten_quiet(store, batch, eraser.edit)
            batch.seal()
            rewrite.put_in_place(store, new, quiet)
        is_whole = collect_garbage(store, settings)
        twins = sorted(
            {path for oid, path in eraser.erased.items() if contents.is_stored(store.objects, oid)}
        )
    warnings = [f"the same bytes as in {path} are still stored, under another name" for path in twins]
    if not is_whole:
        warnings.append("the store is damaged, and that was worked around; run `keelmark check --repair`")
    return Forgotten(
        True, tuple(chosen), len(new), {old.id: step.id for old, step in new.items()}, tuple(warnings)
    )


def _require_known(store: Store, past: History, chosen: Sequence[str]) -> None:
    """A mistyped name must not read as an erased secret."""
    forgotten = store.notes.read(NamedPaths).forgotten
    for path in chosen:
        if path in forgotten or os.path.lexists(os.path.join(store.root, path)):
            continue
        eraser = _Eraser(store, DryBatch(store.objects), [path])
        eraser.rewrite(past)
        rewrite.rewritten_quiet(store, DryBatch(store.objects), eraser.edit)
        if not eraser.has_found_any:
            message = f"{path} is in no checkpoint, and not on the disk"
            hint = "Check the spelling against `keelmark list --deleted`."
            raise KeelmarkError("PATH_NOT_FOUND", message, hint)


class _Eraser:
    """Takes the chosen paths out of states. `erased` has the paths of their files, by digest."""

    def __init__(self, store: Store, batch: Batch, chosen: Sequence[str]) -> None:
        self.erased: dict[str, str] = {}
        self.has_found_any = False
        self._batch = batch
        self._chosen = [path for path in chosen if not paths.covering(paths.split(path)[0], chosen)]
        self._parts = Parts(store)
        self._done: dict[tuple[str, str], str | None] = {}

    def rewrite(self, past: History) -> dict[Checkpoint, Checkpoint]:
        """The checkpoints that hold a chosen path, each with what replaces it."""
        new = {}
        for step in past.all:
            with suppress(StoreDamaged):
                if (replacement := rewrite.rewritten(self._batch, step, self.edit)).id != step.id:
                    new[step] = replacement
        return new

    def edit(self, state: State) -> Edited:
        """The state less the chosen paths, which it now lists as left out."""
        state = self._without_in_parts(state)
        view, held = TreeView(self._batch.objects, state.files, salvaging=True), []
        for path in self._chosen:
            with suppress(StoreDamaged):
                held += [path] if view.get(path) else []
        if not held:
            return Edited(state)
        self.has_found_any = True
        files = {path: digest for top in held for path, digest in view.files_under(top).items()}
        self._note_erased(files)
        parts = dict(state.parts)
        with suppress(StoreDamaged):
            parts |= mark_skipped(
                self._batch.objects, self._batch, state, dict.fromkeys(held, Reason.FORGOTTEN)
            )
        return Edited(State.of(rewrite.without(self._batch, view, held), parts), len(files))

    def _note_erased(self, digests: Mapping[str, str]) -> None:
        self.erased |= {digest: path for path, digest in digests.items()}

    def _without_in_parts(self, state: State) -> State:
        new = {}
        for part in self._parts:
            if (tree := part.tree_in(state)) is None:
                continue
            if (key := (part.NAME, tree)) not in self._done:
                self._done[key] = None  # a part that cannot be read may hold them, so all of it goes
                with suppress(StoreDamaged):
                    self._done[key] = part.forget(self._batch, state, self._chosen)
                with suppress(StoreDamaged):
                    self._note_erased(part.digests_under(state, self._chosen))
            new[part.NAME] = self._done[key]
            self.has_found_any |= self._done[key] not in (tree, None)
        return state.with_trees(new)
