"""What `init`, `hooks` and `doctor` share: which folder and agents are meant, and telling what was done."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import click

from keelmark.agents.hooks import hooked_agents, hooks_of
from keelmark.agents.install import setup
from keelmark.agents.install.setup import Action, Outcome, State
from keelmark.cli.output import Styled, say, table
from keelmark.core import roots
from keelmark.core.errors import KeelmarkError
from keelmark.core.spelling import counted, short_path

agent_option = click.option(
    "--agent",
    "named",
    multiple=True,
    metavar="NAME",
    help=f"One of {', '.join(hooked_agents())}. Can be repeated.",
    shell_complete=lambda _, __, start: [agent for agent in hooked_agents() if agent.startswith(start)],
)

_ACTION_STYLES = {Action.UNCHANGED: "dim", Action.LEFT_ALONE: "red"}


@dataclass(frozen=True)
class Changes:
    """`root` is None for the user's own configs. `advice` is what the user still has to know or do."""

    root: str | None
    hooks: tuple[Outcome, ...]
    skills: tuple[Outcome, ...] = ()
    advice: tuple[str, ...] = ()

    @property
    def complete(self) -> bool:
        return not any(each.problem for each in (*self.hooks, *self.skills))


def project_root() -> str:
    """A store in a folder above does not draw this one in: nobody chose it, and it is no work tree."""
    try:
        return roots.find_root(".", by_store=False)
    except KeelmarkError as error:
        if error.code != "UNSAFE_ROOT":
            raise
        hint = "Go into a project, or add --user for every project."
        raise KeelmarkError("UNSAFE_ROOT", error.message, hint) from None


def project_root_if_any() -> str | None:
    here = roots.real_path(".")
    return project_root() if next(roots.upward(here), None) == here else None


def checked(named: Sequence[str]) -> list[str]:
    return [agent for agent in dict.fromkeys(named) if hooks_of(agent)]


def install(named: Sequence[str], root: str | None, program: str, *, skills: bool) -> Changes:
    """Hook the agents named, or else those on the machine that the user's own configs do not cover."""
    agents = named or setup.agents_on_machine()
    hooks, advice = [], []
    for agent in agents:
        everywhere = setup.inspect_hooks(agent, None)
        if not named and everywhere.works and setup.inspect_hooks(agent, root).state is State.ABSENT:
            hooks.append(Outcome(agent, everywhere.file, Action.UNCHANGED))
            continue
        hooks.append(outcome := setup.install_hooks(agent, root, program))
        advice += _advice(outcome, root)
    written = [each.file for each in hooks if each.action is Action.INSTALLED]
    if root and (seen := setup.seen_by_git(root, written)):
        advice.append(
            f"Keep {', '.join(short_path(path, root) for path in seen)} out of commits, or use --user: "
            "the hooks name a path on this machine, and do nothing on another."
        )
    installed = setup.install_skills(agents or hooked_agents(), root) if skills else []
    return Changes(root, tuple(hooks), tuple(installed), tuple(advice))


def _advice(outcome: Outcome, root: str | None) -> list[str]:
    hooks, advice = hooks_of(outcome.name), []
    if setup.inspect_hooks(outcome.name, root).state is State.DISABLED:
        advice.append(f"All of {hooks.title}'s hooks are switched off in {short_path(outcome.file, root)}.")
    if outcome.action is Action.INSTALLED:
        advice += filter(None, (hooks.advice, root and hooks.project_advice))
    return advice


def tell(changes: Changes) -> None:
    if changes.hooks:
        say("Hooks:")
        table([_row(each, changes.root) for each in changes.hooks], indent="  ")
    if changes.skills:
        say("Skills:")
        table(_skill_rows(changes), indent="  ")
    for line in changes.advice:
        say(Styled("note: ", "cyan"), line)


def _row(outcome: Outcome, root: str | None) -> list[str | Styled]:
    action = Styled(outcome.action.replace("_", " "), _ACTION_STYLES.get(outcome.action, "green"))
    place = short_path(outcome.file, root)
    if os.path.islink(outcome.file):
        place += f" -> {short_path(os.path.realpath(outcome.file), root)}"
    return [outcome.name, action, f"{place}: {outcome.problem}" if outcome.problem else place]


def _skill_rows(changes: Changes) -> list[list[str | Styled]]:
    """A row for each folder, and one for each skill that was left alone."""
    fine = (each for each in changes.skills if not each.problem)
    counts = Counter((os.path.dirname(os.path.dirname(each.file)), each.action) for each in fine)
    folders = [Outcome(counted(count, "skill"), *key) for key, count in counts.items()]
    return [
        _row(each, changes.root) for each in (*folders, *(each for each in changes.skills if each.problem))
    ]
