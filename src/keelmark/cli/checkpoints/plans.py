"""Tell people what a rewind, redo, undo or restore would do, or did."""

import os
import shlex
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence

from keelmark.checkpoints.history.renames import join_renames
from keelmark.checkpoints.left_out import GAPS
from keelmark.checkpoints.model import OUTSIDE, PathChange
from keelmark.checkpoints.rewind.plan import Overlap
from keelmark.checkpoints.rewind.result import Rewind
from keelmark.checkpoints.workspace import Workspace
from keelmark.cli.checkpoints.diff import tell_patches
from keelmark.cli.checkpoints.shared import short, some_rows
from keelmark.cli.output import Piece, Styled, say, screen_width, table
from keelmark.core import clock
from keelmark.core.diff.patch import Patch
from keelmark.core.formats.wording import counted, short_path
from keelmark.core.fs import paths
from keelmark.core.places import current_folder

_ACTIONS = {
    "added": Styled("bring back", "green"),
    "modified": Styled("change back", "yellow"),
    "renamed": Styled("move back", "cyan"),
    "deleted": Styled("delete", "red"),
}
_MOST_ROWS_UNFOLDED = 200
_MARKERS = ("<<<<<<< ", "=======", ">>>>>>> ")


def tell_plan(workspace: Workspace, verb: str, result: Rewind, *, with_diff: bool = False) -> None:
    """Everything but what to do next."""
    if with_diff and not result.applied:
        tell_patches(workspace.patches(result, renames=True))
    tell_subject(verb, result)
    patches = workspace.line_counts(result)
    risky = set() if result.applied else set(result.needs_force)
    doubtful = set(result.uncertain)
    apart, changes = risky | doubtful, join_renames(result.changes)
    usual = [each for each in changes if apart.isdisjoint((each.path, each.renamed_from))]
    _tell_files("", usual, patches, result.new_folders if len(usual) > _MOST_ROWS_UNFOLDED else ())
    for line in result.summary:
        say("  ", Styled(line, "cyan"))
    for heading, chosen in (
        ("These changes may have been yours, and not the agent's:", doubtful - risky),
        ("With --force only, because these hold changes that are unsaved or your own:", risky),
    ):
        _tell_files(
            heading,
            (each for each in changes if not chosen.isdisjoint((each.path, each.renamed_from))),
            patches,
        )
    if result.changes:
        added, removed = sum(p.added for p in patches.values()), sum(p.removed for p in patches.values())
        lines = f", +{added:,} -{removed:,} lines" if added or removed else ""
        say(Styled(f"  {counted(len(changes), 'path')}{lines}", "dim"))
    elif not result.summary:
        say(f"  {_why_nothing(result)}")
    tell_overlaps(result.overlaps, set() if result.is_blocked else set(result.write))
    told = {*result.conflicts, *(each.path for each in result.lost)}
    if kept := [(why, path) for path, why in result.kept_reasons.items() if path not in told]:
        say("Left as they are:")
        some_rows(
            [
                [Styled(why.replace("needs_all", "needs --all"), "dim"), short_path(path)]
                for why, path in kept
            ],
            10,
        )
    tell_lost(result)


def tell_lost(result: Rewind) -> None:
    if result.lost:
        say(Styled("Gone and not saved, so these cannot come back:", "red"))
        table(([Styled(each.reason, "dim"), short_path(each.path)] for each in result.lost), indent="  ")


def tell_overlaps(overlaps: Sequence[Overlap], marked: set[str]) -> None:
    for each in overlaps:
        outcome = "; it gets conflict markers" if each.path in marked else ""
        say(Styled("conflict", "red"), f"  {short_path(each.path)}: {each.reason}{outcome}")
        for line in each.lines:
            say("    ", Styled(line.expandtabs(4), "cyan" if line.startswith(_MARKERS) else ""))


def tell_next(verb: str, result: Rewind) -> None:
    if result.applied:
        if result.safety and has_changes(result):
            way_back = "undo --all" if verb == "redo" else "redo"
            say("The state before is checkpoint ", short(result.safety), f". To go back: keelmark {way_back}")
        _tell_if_stranded()
    elif result.is_blocked:
        say("Nothing was changed, and a conflict stops it all.")
        if verb != "restore":
            say("--keep-conflicts takes back everything else; --markers also marks these lines.")
    elif has_changes(result):
        say(f"Nothing was changed. To do it, add --confirm{' --force' if result.needs_force else ''}.")
    if verb == "rewind" and not (has_changes(result) or result.is_blocked or result.cut_from):
        if result.safety:
            say("Run again, rewind goes on to the turn before.")
        elif is_held_up(result) or not result.applied:
            say(f"To pass over this turn: keelmark rewind {result.ref[:8]} --confirm")


def _tell_if_stranded() -> None:
    """A shell stays in a deleted folder, though another has been made in its place."""
    try:
        os.getcwd()
    except FileNotFoundError:
        if (folder := current_folder()) and os.path.isdir(folder):
            say(f"Your shell is still in the deleted folder. To leave it: cd {shlex.quote(folder)}")


def has_changes(result: Rewind) -> bool:
    return bool(result.changes or result.summary)


def is_held_up(result: Rewind) -> bool:
    """Whether all that it could have changed is lost or unreadable, so that it does not go further back."""
    return not has_changes(result) and bool(result.lost or GAPS.intersection(result.kept_reasons.values()))


def _why_nothing(result: Rewind) -> str:
    if result.lost or result.conflicts or not result.complete:
        return "Nothing can be taken back."
    if result.left_for_all:
        return "No ordinary file differs; --all takes back the rest."
    return "Nothing to change."


def tell_subject(verb: str, result: Rewind) -> None:
    step, turn = result.step, result.turn
    assert step is not None
    did = result.applied and has_changes(result)
    age = clock.ago(step.time)
    who = "your own edits" if step.source == OUTSIDE else " ".join(filter(None, [step.agent, step.source]))
    quoted = [f'"{turn.prompt}"'] if turn and turn.prompt else []
    if verb == "restore":
        say("Restored " if did else "Restore ", short(step.id), f" (after {who}, {age}):")
    elif verb == "redo":
        whose = f" of {turn.agent}'s turn" if turn else ""
        say("Reversed" if did else "Reverse", f" the {step.source}{whose} (", short(step.id), f", {age}):")
    elif turn and (verb == "rewind" or result.steps > 1):
        facts = f", {clock.ago(turn.time)}, {counted(result.steps, 'step')}):"
        say("Took" if did else "Take", f" back {turn.agent}'s turn (", short(step.id), facts)
    else:
        say("Took" if did else "Take", " back step ", short(step.id), f" ({who}, {age}):")
    is_one_step = verb == "restore" or (verb == "undo" and result.steps == 1)
    if is_one_step and step.message and quoted != [f'"{step.message}"']:
        quoted.append(step.message)
    for text in quoted:
        for line in textwrap.wrap(text, screen_width() - 2, max_lines=3, placeholder=" …"):
            say("  ", Styled(line, "bold"))


def _tell_files(
    heading: str, changes: Iterable[PathChange], patches: Mapping[str, Patch], folded: Collection[str] = ()
) -> None:
    """What comes back inside one of the `folded` folders shares a row."""
    covering, groups = paths.Covering(folded), dict[object, list[PathChange]]()
    for number, each in enumerate(changes):
        folder = covering(each.path) if each.status == "added" else None
        groups.setdefault(folder or number, []).append(each)
    rows: list[list[Piece]] = [
        [_ACTIONS["added"], Styled("", "dim"), f"{short_path(str(folder))}/ ({counted(len(group), 'path')})"]
        if len(group) > 1
        else _row(group[0], patches.get(group[0].path))
        for folder, group in groups.items()
    ]
    if rows and heading:
        say(heading)
    has_counts = any(row[1] != Styled("", "dim") for row in rows)
    table(rows if has_counts else (row[::2] for row in rows), indent="  ")


def _row(change: PathChange, patch: Patch | None) -> list[Piece]:
    name = short_path(change.path) + "/" * (change.kind == "folder")
    moved = f"{change.renamed_from} → {change.path}"
    return [_ACTIONS[change.status], Styled(_lines(patch), "dim"), moved if change.renamed_from else name]


def _lines(patch: Patch | None) -> str:
    if patch and (patch.added or patch.removed):
        return f"+{patch.added:,} -{patch.removed:,}"
    return "mode" if patch and patch.changes_mode else ""
