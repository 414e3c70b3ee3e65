"""`keelmark run` and `keelmark bisect`: the two commands that run another."""

import click

from keelmark.checkpoints.bisection import Bisection
from keelmark.checkpoints.run import run as run_command
from keelmark.cli.checkpoints.shared import opened, step_row
from keelmark.cli.output import Command, Styled, chosen_format, finish, say, table, warn
from keelmark.core.errors import Exit
from keelmark.core.formats.wording import counted

_STDERR = 2
_TAKES_A_COMMAND = {"allow_interspersed_args": False}
_command = click.argument("command", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)


@click.command(
    cls=Command,
    context_settings=_TAKES_A_COMMAND,
    examples=["keelmark run -- aider", "keelmark run -- ./codemod.sh"],
)
@click.option(
    "--every", type=click.FloatRange(0.05), default=2.0, metavar="SECONDS", help="How often to look. [2]"
)
@_command
def run(every: float, command: tuple[str, ...]) -> None:
    """Checkpoint before, during and after a tool that has no hooks.

    It has the terminal, gets keelmark's signals, and gives keelmark its exit status.
    """
    with opened() as workspace:
        stdout = _STDERR if chosen_format() == "json" else None
        result = run_command(workspace.root, command, every, stdout=stdout)
    warn(*result.warnings)
    summary = f"keelmark: {counted(len(result.checkpoints), 'checkpoint')}. To go back: keelmark rewind"
    status = result.status if result.status >= 0 else 128 - result.status
    finish(result, lambda: say(Styled(summary, "dim"), err=True) if result.checkpoints else None, status)


@click.command(
    cls=Command,
    context_settings=_TAKES_A_COMMAND,
    examples=[
        "keelmark bisect -- pytest -x",
        "keelmark bisect --good turn~3 --with node_modules -- npm test",
    ],
)
@click.option(
    "--good", metavar="REF", help="A checkpoint at which CMD passes. By default one is searched for."
)
@click.option(
    "--with", "supplied", metavar="PATH", multiple=True, help="Copy in something ignored, such as .env."
)
@_command
def bisect(good: str | None, supplied: tuple[str, ...], command: tuple[str, ...]) -> None:
    """Find the first checkpoint at which a command fails.

    CMD runs in scratch copies, never in the workspace. Its exit status 125 skips a checkpoint.
    """
    with opened() as workspace:
        found = workspace.bisect(command, good=good, supplied=supplied)
    finish(found, lambda: _tell(found), Exit.of(complete=not found.skipped))


def _tell(found: Bisection) -> None:
    if found.first_bad is None:
        passes = (
            "The command passes at the newest checkpoint that it could judge. Unsaved changes are not tried."
        )
        say(passes if found.last_good else "The command skipped every checkpoint.")
        return
    say(f"After {counted(len(found.trials), 'trial')}, the first checkpoint at which it fails is:")
    table([step_row(found.first_bad)], indent="  ")
    for line in next(each for each in found.trials if each.id == found.first_bad.id).output.splitlines()[-8:]:
        say(Styled(f"  | {line}", "dim"))
    if found.skipped:
        say("The fault may instead be in one of these, which were skipped:")
        table(map(step_row, found.skipped), indent="  ")
    bad = found.first_bad.id[:8]
    say(f"Read it with `keelmark show {bad}`, or take it back: keelmark undo {bad}")
