"""The commands that look after one store: `pin`, `unpin`, `prune`, `forget`, `check` and `import`."""

import os
from collections.abc import Sequence
from dataclasses import replace

import click

from keelmark.cli.checkpoints.shared import opened, short, some_rows
from keelmark.cli.output import Command, Styled, finish, prose, say, warn
from keelmark.core.errors import Exit, KeelmarkError
from keelmark.core.formats.wording import byte_size, counted, first_few


@click.command(cls=Command, examples=["keelmark pin HEAD tests-green", "keelmark restore tests-green"])
@click.argument("ref")
@click.argument("name")
def pin(ref: str, name: str) -> None:
    """Keep a checkpoint past retention, under a name."""
    with opened() as workspace:
        pinned = workspace.pin(ref, name)
    finish({"name": name, "id": pinned.id}, lambda: say("Pinned ", short(pinned.id), f" as {name}."))


@click.command(cls=Command, examples=["keelmark unpin tests-green"])
@click.argument("name")
def unpin(name: str) -> None:
    """Let retention apply to a pinned checkpoint again."""
    with opened() as workspace:
        workspace.unpin(name)
    finish({"name": name}, lambda: say(f"Unpinned {name}."))


@click.command(cls=Command, examples=["keelmark prune", "KEELMARK_MAX_SNAPSHOTS=20 keelmark prune"])
@click.option(
    "--lower-limits", is_flag=True, help="Go by the settings as they are, though a limit was once higher."
)
def prune(lower_limits: bool) -> None:
    """Apply retention, and give the space back."""
    with opened() as workspace:
        result = workspace.prune(lower_limits=lower_limits)
    warn(*result.warnings)
    summary = (
        f"Removed {counted(result.removed, 'checkpoint')} and kept {result.kept:,}. "
        f"The store takes {byte_size(result.store_bytes)} ({byte_size(result.freed_bytes)} freed)."
    )
    finish(result, lambda: say(summary))


@click.command(
    cls=Command, examples=["keelmark forget secrets.json", "keelmark forget secrets.json --confirm"]
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--confirm", "--yes", "-y", is_flag=True, help="Do it. Without this it is a preview.")
def forget(paths: tuple[str, ...], confirm: bool) -> None:
    """Erase a path, such as a leaked secret, from the store.

    The file in the workspace is not touched, and is never captured again. This cannot be taken back.
    """
    with opened() as workspace:
        result = workspace.forget(paths, confirm=confirm)
    result = replace(result, warnings=(*result.warnings, *_left_by_bundles(workspace.root, result.paths)))
    warn(*result.warnings)
    what = f"{', '.join(result.paths)} from {counted(result.checkpoints, 'checkpoint')}"
    done = f"Erased {what}, whose ids have changed. It is left out from now on."
    if not result.checkpoints:
        done = f"No checkpoint held {', '.join(result.paths)}. It is left out from now on."
    preview = f"This would erase {what} for good, and change their ids. To do it, add --confirm."
    finish(result, lambda: prose(done if result.applied else preview))


def _left_by_bundles(root: str, paths: Sequence[str]) -> list[str]:
    from keelmark.bundles.history.listing import kept_copies

    try:
        copies = kept_copies(root, [os.path.join(root, path) for path in paths])
    except KeelmarkError as error:
        return [f"the history of bundles may have a copy too: {error}"]
    told = "a bundle's history has a copy too; to erase it, and give up that bundle's undo, delete"
    return [f"{told} {each}" for each in copies]


@click.command(
    cls=Command, examples=["keelmark check", "keelmark check --read-data", "keelmark check --repair"]
)
@click.option("--read-data", is_flag=True, help="Also read and hash every stored file.")
@click.option(
    "--repair", is_flag=True, help="Recover what can be, and take what is lost out of the checkpoints."
)
def check(read_data: bool, repair: bool) -> None:
    """Verify the store, or repair it. Damage exits 3."""
    with opened() as workspace:
        result = workspace.check(read_data=read_data, repair=repair)

    def tell() -> None:
        some_rows([[Styled("repair", "green"), each] for each in result.repairs])
        if result.ok:
            looked = "whole" if read_data or repair else "present"
            say(f"{counted(result.checkpoints, 'checkpoint')}: all {result.objects:,} objects are {looked}.")
            return
        some_rows([[Styled("damage", "red"), problem.message] for problem in result.problems])
        if hit := list(
            dict.fromkeys(each[:8] for problem in result.problems for each in problem.checkpoints)
        ):
            say(f"{len(hit):,} of {counted(result.checkpoints, 'checkpoint')} hit: {first_few(hit, 5)}")
        if not repair:
            say("To recover what can be, and cut out the rest: keelmark check --repair")

    finish(result, tell, Exit.of(found=not result.ok))


@click.command("import", cls=Command, examples=["keelmark import .qe/.snapshots/shadow.git"])
@click.argument("git_dir")
def import_history(git_dir: str) -> None:
    """Bring in the history of another shadow git store."""
    with opened() as workspace:
        result = workspace.import_history(git_dir)

    def tell() -> None:
        already = f" ({result.already:,} were here already)" if result.already else ""
        say(f"Imported {counted(result.imported, 'checkpoint')}{already}.")
        say(Styled("They keep their times, so retention applies to them: pin any that must stay.", "dim"))

    finish(result, tell)
