"""What a plan is reported as, and the refusals that carry that report."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from keelmark.checkpoints.history.history import History
from keelmark.checkpoints.left_out import GAPS
from keelmark.checkpoints.model import Checkpoint, Lost, PathChange
from keelmark.checkpoints.parts.ignored.plan import CHANGED_SINCE, IN_THE_WAY
from keelmark.checkpoints.rewind.changes import digest_of, new_folders_of, path_changes
from keelmark.checkpoints.rewind.hunks import PlannedHunk as PlannedHunk
from keelmark.checkpoints.rewind.hunks import hunks_of
from keelmark.checkpoints.rewind.outcome import OnConflict
from keelmark.checkpoints.rewind.plan import Overlap, Plan
from keelmark.checkpoints.rewind.requests import Request
from keelmark.core.errors import ConflictError, KeelmarkError
from keelmark.core.formats.json_output import INTERNAL, public_fields
from keelmark.core.formats.wording import counted, first_few, short_path
from keelmark.core.fs import paths
from keelmark.core.fs.writers import writers_of
from keelmark.core.transaction import Kind

_CANNOT_COME_BACK = frozenset({*GAPS, CHANGED_SINCE, IN_THE_WAY})


@dataclass(frozen=True)
class AgentTurn:
    """The request to an agent that some steps came from. `time` is that of the first of them."""

    turn: str
    agent: str | None
    sid: str | None
    prompt: str | None
    time: str


@dataclass(frozen=True)
class Rewind:
    """What a rewind, redo, undo or restore did or, unless `applied`, would do.

    `plan` is a digest of the changes: pass it back to carry out exactly these or nothing. `safety` is
    the checkpoint taken before, and `checkpoint` the one after. `complete` is false if a chosen path
    could not be read, is `lost`, or was left because of a conflict or a later change.

    `overlaps` explains the `conflicts`. `uncertain` are the paths in `write` and `delete` whose change
    may have been the user's. `summary` tells what is done besides changing files, and `left_for_all` what
    only `all_parts` would take back. `hunks` are the pieces of a rewind or an undo that can be chosen.
    """

    applied: bool
    ref: str
    plan: str
    write: tuple[str, ...]
    delete: tuple[str, ...]
    kept: tuple[str, ...]
    kept_reasons: Mapping[str, str]
    needs_force: tuple[str, ...]
    conflicts: tuple[str, ...]
    complete: bool
    safety: str | None = None
    checkpoint: str | None = None
    warnings: tuple[str, ...] = ()
    turn: AgentTurn | None = None
    lost: tuple[Lost, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    uncertain: tuple[str, ...] = ()
    summary: tuple[str, ...] = ()
    left_for_all: tuple[str, ...] = ()
    hunks: tuple[PlannedHunk, ...] = ()
    changes: tuple[PathChange, ...] = field(default=(), repr=False, metadata=INTERNAL)
    merged: Mapping[str, bytes] = field(default_factory=dict, repr=False, metadata=INTERNAL)
    # The checkpoint that `ref` names, how many steps are taken back, and whether conflicts stop that.
    step: Checkpoint | None = field(default=None, repr=False, metadata=INTERNAL)
    steps: int = field(default=0, repr=False, metadata=INTERNAL)
    is_blocked: bool = field(default=False, repr=False, metadata=INTERNAL)
    cut_from: str | None = field(default=None, repr=False, metadata=INTERNAL)
    # The outermost folders that are missing now, and come back.
    new_folders: frozenset[str] = field(default=frozenset(), repr=False, metadata=INTERNAL)


def result_of(
    plan: Plan, past: History, request: Request, target: Checkpoint, warnings: Iterable[str]
) -> Rewind:
    changes = path_changes(plan)
    overlaps = {each.path: each for each in sorted(plan.overlaps, key=lambda each: each.path)}
    lost = {each.path: each for each in sorted(plan.lost, key=lambda each: each.path)}
    for path in plan.touched:  # one part may hold what another step, or another part, has lost
        lost.pop(path, None)
    kept = {
        path: why
        for path, why in sorted(plan.kept.items())
        if why not in GAPS or paths.covering(path, plan.unlocks) is None
    }
    is_blocked = bool(overlaps) and request.on_conflict is OnConflict.STOP
    way = (
        "outside the root, only the command line takes"
        if request.reach.all_parts
        else "--all would also take"
    )
    left = (
        [f"{way} back: {first_few(list(map(short_path, plan.left_for_all)), 5)}"] if plan.left_for_all else []
    )
    return Rewind(
        applied=False,
        ref=target.id,
        plan=digest_of(plan),
        write=tuple(each.path for each in changes if each.status != "deleted"),
        delete=tuple(each.path for each in changes if each.status == "deleted"),
        kept=tuple(kept),
        kept_reasons=kept,
        needs_force=tuple(plan.needs_force),
        conflicts=tuple(overlaps),
        complete=_CANNOT_COME_BACK.isdisjoint(kept.values()) and not lost and (is_blocked or not overlaps),
        warnings=(*warnings, *plan.warnings, *_open_files(plan.disk.store.root, changes), *left),
        turn=_turn_of(past, request, target, plan),
        lost=tuple(lost.values()),
        overlaps=tuple(overlaps.values()),
        uncertain=tuple(plan.uncertain),
        summary=tuple(plan.summary),
        left_for_all=tuple(plan.left_for_all),
        hunks=hunks_of(plan, changes) if request.verb in ("rewind", "undo") else (),
        cut_from=plan.cut_from,
        new_folders=new_folders_of(plan),
        changes=changes,
        merged=plan.merged,
        step=target,
        steps=len(plan.steps),
        is_blocked=is_blocked,
    )


def followed_by(first: Rewind, then: Rewind) -> Rewind:
    """The result of one command that took two plans."""
    changes = {each.path: each for each in (*first.changes, *then.changes)}
    return replace(
        first,
        changes=tuple(changes[path] for path in sorted(changes)),
        write=tuple(sorted({*first.write, *then.write}.difference(then.delete))),
        delete=tuple(sorted({*first.delete, *then.delete})),
        merged={**first.merged, **then.merged},
        kept=then.kept,
        kept_reasons=then.kept_reasons,
        conflicts=tuple(dict.fromkeys((*first.conflicts, *then.conflicts))),
        overlaps=tuple({each.path: each for each in (*first.overlaps, *then.overlaps)}.values()),
        complete=first.complete and then.complete,
        checkpoint=then.checkpoint,
    )


def _turn_of(past: History, request: Request, target: Checkpoint, plan: Plan) -> AgentTurn | None:
    """For a redo, that is the turn which comes back."""
    step = target if request.verb == "restore" else plan.steps[-1]
    if request.verb == "redo" and (record := target.took_back):
        orders = {*record.steps, *record.partly}
        steps = list(past.read(ref for ref in past.refs if ref.order in orders))
        step = steps[0] if len({each.turn for each in steps}) == 1 else target
    return AgentTurn(step.turn, step.agent, step.sid, step.prompt, step.time) if step.turn else None


def _open_files(root: str, changes: Iterable[PathChange]) -> Iterator[str]:
    replaced = {
        os.path.join(root, each.path): each.path
        for each in changes
        if each.old and each.old.kind is Kind.FILE
    }
    for path, pid, name in writers_of(replaced):
        yield (
            f"{name} (process {pid}) has {replaced[path]} open for writing; what it writes after the file "
            "is replaced is lost, so stop it first, or restart it"
        )


def require_consent(result: Rewind, request: Request, expected: str | None) -> None:
    details = {name: getattr(result, name) for name in public_fields(Rewind)}
    if expected is not None and expected not in (result.plan, result.cut_from):
        message = "the files have changed since that preview, so nothing was changed"
        raise ConflictError("PLAN_CHANGED", message, "Preview it again.", details)
    if result.is_blocked:
        what = "turn" if result.steps > 1 or request.verb == "rewind" else "step"
        hint = "--keep-conflicts takes back everything else, and --markers also writes conflict markers."
        if request.verb == "restore":
            what, hint = "state", "Name the other paths, or leave out --all."
        message = (
            f"later changes overlap that {what} in {first_few(result.conflicts, 5)}, so nothing was changed"
        )
        raise ConflictError("UNDO_CONFLICT", message, hint, details)
    if result.needs_force and not request.force:
        raise KeelmarkError(
            "NEEDS_FORCE",
            f"this would replace {counted(len(result.needs_force), 'file')} with changes that are unsaved "
            f"or your own: {first_few(result.needs_force, 5)}",
            "Add --force. They are saved first, and `keelmark redo` brings them back.",
            details,
        )
