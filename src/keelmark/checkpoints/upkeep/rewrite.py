"""Rewrite checkpoints without some of their files, as `forget` and a repair do. This changes their ids."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from keelmark.checkpoints.model import Checkpoint
from keelmark.checkpoints.state import commits
from keelmark.checkpoints.state.state import State
from keelmark.checkpoints.store import trees
from keelmark.checkpoints.store.batch import Batch
from keelmark.checkpoints.store.objects import StoreDamaged
from keelmark.checkpoints.store.store import Store
from keelmark.checkpoints.store.trees import TreeView
from keelmark.core.fs import paths


class Edited(NamedTuple):
    """A state after an edit, and how many ordinary files that cost it."""

    state: State
    lost: int = 0
    is_complete: bool = True


Edit = Callable[[State], Edited]


def without(batch: Batch, view: TreeView, removed: Iterable[str], folders: Iterable[str] = ()) -> str:
    """The id of the view's tree less the `removed` paths. `folders` are written anew in any case."""
    gone = set(removed)
    stale = {*folders, *(parent for path in (*gone, *folders) for parent in paths.parents(path)), ""}
    written: dict[str, str] = {}
    for folder in sorted(stale, reverse=True):
        entries = {
            name: version._replace(digest=written.get(path, version.digest))
            for name, version in view.entries(folder).items()
            if (path := paths.join(folder, name)) not in gone
        }
        written[folder] = trees.write_versions(batch, entries)
    return written[""]


def rewritten(batch: Batch, step: Checkpoint, edit: Edit) -> Checkpoint:
    """The checkpoint with both its sides edited. It keeps its id if neither changes."""
    objects = batch.objects
    state = commits.state_of(objects, step)
    after = edit(state)
    try:
        before = commits.state_before(objects, step)
        start = before and edit(before).state
    except StoreDamaged:  # where it began is not known, so it becomes a step that changed nothing
        before, start = None, after.state
        step = replace(step, complete=False)
    if (after.state, start) == (state, before):
        return step
    draft = replace(step, files=max(0, step.files - after.lost), complete=step.complete and after.is_complete)
    return commits.rewrite(objects, batch, draft, after.state, start)


def rewritten_quiet(store: Store, batch: Batch, edit: Edit) -> str | None:
    """The commit of the edited quiet state. None if there is none that can be read."""
    with suppress(StoreDamaged):
        if oid := store.quiet():
            return rewritten(batch, commits.read(store.objects, oid), edit).id
    return None


def put_in_place(store: Store, new: Mapping[Checkpoint, Checkpoint], quiet: str | None) -> None:
    """Each new ref is written before the old one goes, so a crash loses nothing and a second run finishes."""
    store.flush()
    store.refs.add(map(commits.ref_of, new.values()))
    for old, step in new.items():
        for name in old.pins:
            store.refs.pin(name, step.id)
    store.refs.remove(map(commits.ref_of, new))
    if quiet is None:
        store.refs.drop_quiet()
    elif quiet != store.quiet():
        store.refs.set_quiet(quiet)
