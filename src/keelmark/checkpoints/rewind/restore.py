"""Plan a restore: make the chosen paths equal to a checkpoint."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from keelmark.checkpoints.capture.hindsight import Hindsight
from keelmark.checkpoints.history import history
from keelmark.checkpoints.history.history import History
from keelmark.checkpoints.left_out import GAPS, Reason
from keelmark.checkpoints.model import OUTSIDE, SAFETY, Checkpoint, Lost
from keelmark.checkpoints.parts import Parts
from keelmark.checkpoints.parts.interface import Reversal
from keelmark.checkpoints.rewind import other_parts
from keelmark.checkpoints.rewind.intent import Attempt
from keelmark.checkpoints.rewind.plan import MADE_SINCE, Disk, Plan, Reach, left_alone, make_safe, root_change
from keelmark.checkpoints.state import commits, quiet
from keelmark.checkpoints.state.compare import Difference, Selection, bare, differences
from keelmark.checkpoints.state.state import Coverage
from keelmark.checkpoints.store.objects import ObjectStore, StoreDamaged
from keelmark.checkpoints.store.trees import TreeView
from keelmark.core.errors import KeelmarkError
from keelmark.core.fs import paths
from keelmark.core.fs.spelling import as_on_disk
from keelmark.core.transaction.changes import Kind, Version, is_folder


def plan_restore(disk: Disk, past: History, attempt: Attempt, reach: Reach, *, keep_new: bool) -> Plan:
    objects, target, selection = disk.objects, attempt.target, reach.selection
    state = quiet.latest_state(disk.store, target)
    view, coverage = TreeView(objects, state.files), Coverage(objects, state)
    for path in (each for each in selection.chosen if not os.path.isabs(each)):
        if not (
            view.get(path) or disk.view.get(path) or disk.usual.left_out.get(path) or coverage.reason(path)
        ):
            message = f"{path} is neither in checkpoint {target.id[:8]} nor captured on the disk"
            raise KeelmarkError("PATH_NOT_FOUND", message, "See `keelmark list --deleted`.")
    # Where `Foo` and `foo` are one name, the one comes back only if the other goes.
    spelled = [as_on_disk(path, disk.store.root) for path in selection.chosen]
    selection = Selection([*selection.chosen, *spelled], list(selection.without))
    disk.uncover(_in_target_but_left_out(disk, view, selection))

    def why_keep(change: Difference) -> str | None:
        left_out = coverage.reason_by_rule(change.path, is_folder(change.old)) if change.new is None else None
        return left_out or (MADE_SINCE if keep_new and not (change.new and is_folder(change.old)) else None)

    wanted = list(_with_needed_parents(list(differences(objects, disk.state, state, selection)), selection))
    reversals = [Reversal(disk.state, state)]
    others = other_parts.plan(
        disk, reversals, reach, [each for each in wanted if each.new or not why_keep(each)]
    )
    plan = make_safe(disk, wanted, why_keep, others.freed)
    plan.changes += root_change(disk, reversals, reach)
    gone_for_good = {path: why for path, why in coverage.skipped.items() if path in selection}
    plan.kept = gone_for_good | left_alone(disk, coverage, selection) | plan.kept
    plan.steps = list(map(Hindsight(disk.store).revise, history.after(past, target.order)))[::-1]
    others.add_to(plan)
    plan.lost += _lost(plan, coverage, selection)
    plan.private = {
        path for path in plan.touched if coverage.is_private(path) or disk.coverage.is_private(path)
    }
    plan.may_open = _made_read_only_with_their_files(plan.changes)
    if at_risk := {each.path for each in plan.changes if each.old and not is_folder(each.old)}:
        try:
            edited = _edited_by_user(objects, attempt, plan.steps[::-1], selection)
        except StoreDamaged:  # then any of them may be
            edited = at_risk
        plan.needs_force = sorted(at_risk & (edited | _unsaved(plan, past, selection)))
    return plan


def _lost(plan: Plan, target: Coverage, selection: Selection) -> list[Lost]:
    """What was there at the checkpoint or was destroyed since, is missing now, and does not come back."""
    unsaved = {path: why for path, why in target.skipped.items() if why in (Reason.TOO_LARGE, *GAPS)}
    named = {path: why for path in selection.chosen if (why := target.reason(path))}
    found = [Lost(path, why) for path, why in (unsaved | named).items()]
    found += [
        each
        for step in plan.steps
        for each in step.lost
        if not os.path.isabs(each.path) and target.reason(each.path)
    ]
    coming = [*plan.touched, *plan.left_for_all]
    return [
        each
        for each in found
        if each.path in selection
        and not os.path.lexists(os.path.join(plan.disk.store.root, each.path))
        and not any(paths.is_within(path, each.path) for path in coming)
        and not (plan.summary and target.reason(each.path) is Reason.GIT)
    ]


def _made_read_only_with_their_files(changes: Sequence[Difference]) -> Callable[[str], bool]:
    """A folder that alone is read-only is a lock, which a restore respects. `chmod -R a-w` is an accident."""
    folders = {
        parent
        for path, old, new in changes
        if old and new and old.kind is new.kind is Kind.FILE and new.mode & ~old.mode & 0o200
        for parent in paths.parents(path)
    }
    swept = {path for path, old, new in changes if path in folders and is_folder(old) and is_folder(new)}
    return lambda folder: folder in folders or paths.covering(folder, swept) is not None


def _in_target_but_left_out(disk: Disk, target: TreeView, selection: Selection) -> Iterator[str]:
    for path in disk.usual.left_out:
        if selection.touches(path) and target.get(path):
            yield path
            yield from (inner for inner, _ in target.walk(path) if selection.touches(inner))


def _with_needed_parents(found: list[Difference], selection: Selection) -> Iterator[Difference]:
    """Outside the selection, only what it takes to give the chosen paths their folders."""
    outside = [each for each in found if each.path not in selection]
    chosen = [each for each in found if each.path in selection] if outside else found
    needed = {parent for each in chosen if each.new for parent in paths.parents(each.path)} if outside else ()
    yield from chosen
    yield from (each for each in outside if each.path in needed and not is_folder(each.old))


def _unsaved(plan: Plan, past: History, selection: Selection) -> set[str]:
    """The paths that are not as the newest checkpoint has them."""
    disk = plan.disk
    with suppress(StoreDamaged):
        newest = commits.state_of(disk.objects, past.load(past.refs[-1]))
        others = Parts(disk.store).compare(newest, disk.state, selection).changes if plan.part_of else ()
        ordinary = differences(disk.objects, newest, disk.state, selection)
        return {each.path for each in ordinary} | {each.path for each in others}
    return set(plan.touched)


def _edited_by_user(
    objects: ObjectStore, attempt: Attempt, later: list[Checkpoint], selection: Selection
) -> set[str]:
    """The paths that the user has changed since the target, and that have not been put back since.

    A safety checkpoint holds what was unsaved, which is the user's too. That of an earlier try of this
    command does not count: the user agreed then to replace it.
    """
    edited: set[str] = set()
    theirs: set[tuple[str, Version | None]] = set()
    original = TreeView(objects, commits.state_of(objects, attempt.target).files)
    for earlier, step in pairwise([attempt.target, *later]):
        is_agreed = attempt.is_retry and step.before == attempt.head
        is_users = step.source == OUTSIDE or (step.source == SAFETY and not is_agreed)
        # Which paths a pruned edit of the user's changed is no longer known, so all in the gap count.
        gap_holds_an_edit = (step.last_outside or 0) > earlier.order
        if not (edited or theirs or gap_holds_an_edit or is_users):
            continue
        try:
            before, after = commits.state_before(objects, step), commits.state_of(objects, step)
            if gap_holds_an_edit:
                start = commits.state_of(objects, earlier)
                edited.update(each.path for each in differences(objects, start, before, selection))
            for path, _, new in differences(objects, before, after, selection):
                if new == bare(original.get(path)):
                    edited.discard(path)
                elif is_users or (path, new) in theirs:  # or a redo has brought their edit back
                    edited.add(path)
                    theirs.add((path, new))
        except StoreDamaged:
            if is_users or gap_holds_an_edit:
                raise
            edited.update(path for path, _ in theirs)  # it may have been a redo
    return edited
