"""Run a sweep: discover, judge, record, alert."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from keelmark.core import clock
from keelmark.core.errors import KeelmarkError, os_errors_as
from keelmark.core.fs import durable, paths
from keelmark.core.fs.lock import lock_file
from keelmark.core.gaps import GapReason, Unreadable
from keelmark.core.places import current_folder, state_folder
from keelmark.core.progress import Progress, silent
from keelmark.core.settings import Settings
from keelmark.core.settings.sweeps import AUTO_QUARANTINE, SWEEP_TEXT_SIZE
from keelmark.sweeps.alerts.desktop import show_on_desktop
from keelmark.sweeps.alerts.log import Alert
from keelmark.sweeps.alerts.news import raise_alerts
from keelmark.sweeps.alerts.own import is_keelmarks_own
from keelmark.sweeps.baseline import Baseline, Departure
from keelmark.sweeps.discovery import Survey, survey_folders, survey_machine
from keelmark.sweeps.discovery.search import files_of_no_item
from keelmark.sweeps.discovery.survey import Origin, first_missing
from keelmark.sweeps.history import history
from keelmark.sweeps.history.compare import compare
from keelmark.sweeps.history.decisions import Decisions
from keelmark.sweeps.history.drift import Status, SweepComparison
from keelmark.sweeps.judging.verdicts import Judged, judge
from keelmark.sweeps.model import (
    NARROWED,
    UNKNOWN_AGENT,
    Identity,
    Item,
    Kind,
    Scope,
    Sweep,
    Trigger,
    Verdict,
)
from keelmark.sweeps.quarantine import quarantine, vault
from keelmark.sweeps.rules.book import load_rules
from keelmark.sweeps.texts.keeping import keep

StrPath = str | os.PathLike[str]

_LOCK_WAIT_SECONDS = 120.0
_MOST_UNJUDGED = 1000
_NOT_COVERED = {
    Scope.MACHINE: ("remote servers", "downloads", "account connectors", "project subfolders"),
    Scope.NAMED: ("remote servers", "downloads", "files in no item"),
}


@dataclass(frozen=True, slots=True)
class SweepOutcome:
    """A sweep and what came of it. Only a `watch` sweep that found nothing new is not recorded.

    `damaged_lines` of the history were passed over to find the sweep before. `departures` are from
    a baseline. A sweep that was asked for has the default comparison as `drift`. `lapsed` says of a flagged
    item why its approval no longer holds.
    """

    sweep: Sweep
    alerts: tuple[Alert, ...]
    is_recorded: bool
    survey: Survey
    damaged_lines: int = 0
    departures: tuple[Departure, ...] = ()
    drift: SweepComparison | None = None
    lapsed: Mapping[Identity, str] = field(default_factory=dict)


def sweep_now(
    roots: Iterable[StrPath] = (),
    projects: Iterable[StrPath] = (),
    *,
    baseline: StrPath | None = None,
    progress: Progress = silent,
) -> Sweep:
    """Sweep, record and alert. With `roots`, only those folders are searched, and `projects` with them.

    A `baseline` passes the flagged items that it lists for the one root.
    """
    return run(Trigger.MANUAL, roots, projects, baseline=baseline, progress=progress).sweep


def sweep_gate(path: StrPath, *, progress: Progress = silent) -> Sweep:
    """Check a folder before it is installed. This is recorded, and raises no alert."""
    return run(Trigger.INSTALL_GATE, [path], progress=progress).sweep


def run(
    trigger: Trigger,
    roots: Iterable[StrPath] = (),
    projects: Iterable[StrPath] = (),
    *,
    baseline: StrPath | None = None,
    announce: bool = True,
    progress: Progress = silent,
) -> SweepOutcome:
    """Without `announce`, alerts are only logged: the caller shows them to a user who is there."""
    settings = Settings()
    named, projects = absolute(roots), absolute(projects)
    if baseline is not None and (len(named) != 1 or projects):
        raise KeelmarkError(
            "USAGE", "a baseline is of one folder", "Name it with one --root, and no --project."
        )
    reviewed = None if baseline is None else Baseline.read(absolute([baseline])[0], named[0])
    scope = Scope.NAMED if named else Scope.MACHINE
    with locked():
        vault.finish_interrupted()
        if named:
            survey = survey_folders([*named, *projects], progress)
        else:
            survey = survey_machine(
                projects, current_folder() if trigger is Trigger.MANUAL else None, progress
            )
        if reviewed:
            reviewed.narrow(survey)
        survey.is_download = trigger is Trigger.INSTALL_GATE
        book = load_rules(settings)
        judged = judge(survey, book, progress)
        items = with_approvals(judged)
        if trigger is Trigger.INSTALL_GATE:
            return _finish_gate(survey, named[0], book.version, items, settings)
        keep(judged, settings.get(SWEEP_TEXT_SIZE))
        departures = reviewed.departures(items, survey.gaps.values()) if reviewed else ()
        items = reviewed.applied_to(items) if reviewed else items
        flagged = {item.identity for item in items if item.verdict is Verdict.FLAGGED}
        if scope is Scope.MACHINE and settings.get(AUTO_QUARANTINE):
            items = quarantine.move_flagged(items)
        moved = flagged - {item.identity for item in items}
        earlier = _back_to_last_of_machine(damaged := set[bytes]())
        items += quarantine.held_rows(survey, items)
        _note_missing_roots(survey, scope, earlier)
        sweep = _as_sweep(trigger, scope, book.version, survey, items)
        if reviewed:
            sweep = replace(sweep, not_covered=(*sweep.not_covered, NARROWED))
        is_recorded = trigger is not Trigger.WATCH or not earlier or _has_news(earlier[-1], sweep)
        if is_recorded:
            history.record(sweep, settings)
        # A narrowed sweep has its departures, and would pass for changes what it only left out.
        raised = (
            ()
            if reviewed
            else raise_alerts(sweep, earlier, moved, partial(is_keelmarks_own, survey), announce=announce)
        )
        is_compared = trigger is Trigger.MANUAL and not reviewed
        reference = history.reference_for(sweep, damaged) if is_compared else None
    if announce:
        show_on_desktop(raised, settings)
    return SweepOutcome(
        sweep,
        raised,
        is_recorded,
        survey,
        len(damaged),
        departures,
        compare(reference, sweep) if reference else None,
        _lapsed(sweep),
    )


@contextmanager
def locked() -> Iterator[None]:
    """Sweeps, approvals and moves take turns, so the history is in order and no alert is raised twice."""
    with os_errors_as("use the state folder"):
        durable.make_folders(state_folder("sweeps"))
    with lock_file(state_folder("sweeps", "lock"), _LOCK_WAIT_SECONDS):
        yield


def with_approvals(judged: Iterable[Judged]) -> list[Item]:
    decided = Decisions()
    return [decided.applied_to(each.item) for each in judged]


def absolute(folders: Iterable[StrPath]) -> list[str]:
    several = [folders] if isinstance(folders, str | os.PathLike) else folders
    return list(dict.fromkeys(os.path.abspath(os.path.expanduser(each)) for each in several))


def _lapsed(sweep: Sweep) -> dict[Identity, str]:
    decided = Decisions()
    return {item.identity: why for item in sweep.flagged if (why := decided.why_lapsed(item))}


def _finish_gate(
    survey: Survey, path: str, rules_version: str, items: list[Item], settings: Settings
) -> SweepOutcome:
    """A gate that found nothing to judge has not passed the folder."""
    if not items and not survey.gaps:
        problem = Unreadable(GapReason.NOT_FOUND, "it holds no skill, plugin or agent's config")
        survey.gap(Kind.SKILL, Origin(UNKNOWN_AGENT, path), path, problem)
    unjudged = files_of_no_item(survey, path)
    sweep = _as_sweep(Trigger.INSTALL_GATE, Scope.NAMED, rules_version, survey, items)
    sweep = replace(sweep, unjudged=tuple(unjudged[:_MOST_UNJUDGED]), unjudged_count=len(unjudged))
    history.record(sweep, settings)
    return SweepOutcome(sweep, (), True, survey)


def _back_to_last_of_machine(damaged: set[bytes]) -> list[Sweep]:
    """The sweeps that this one follows, newest first: any recent named ones, then the last of the machine."""
    named: list[Sweep] = []
    for sweep in history.recent_without_repeats(damaged):
        if sweep.scope is Scope.MACHINE:
            return [*named, sweep]
        if sweep.trigger is not Trigger.INSTALL_GATE and not sweep.is_narrowed:
            named.append(sweep)
    return [*named, *filter(None, [history.last_of_machine()])]


def _note_missing_roots(survey: Survey, scope: Scope, earlier: Sequence[Sweep]) -> None:
    """A place that held items and is gone may be an unmounted disk, so at first it proves nothing."""
    if scope is Scope.NAMED:
        return
    problem = Unreadable(GapReason.ROOT_MISSING, "it held items in the previous sweep, and is gone")
    for sweep in earlier:
        live = (item for item in sweep.examined if item.verdict is not Verdict.QUARANTINED)
        for root, item in {item.root: item for item in live}.items():
            is_ours = sweep.scope is Scope.MACHINE or paths.covering(root, survey.absent_roots) is not None
            missing = first_missing(root) if is_ours else None
            is_plainly_deleted = missing == item.path and item.kind in (Kind.SETTINGS, Kind.INSTRUCTIONS)
            if isinstance(missing, str) and not is_plainly_deleted:
                survey.gap(item.kind, Origin(item.agent, root), root, problem)


def _as_sweep(trigger: Trigger, scope: Scope, rules_version: str, survey: Survey, items: list[Item]) -> Sweep:
    return Sweep(
        sweep_id=os.urandom(6).hex(),
        time=clock.stamp(),
        host=os.uname().nodename,
        trigger=trigger,
        scope=scope,
        rules_version=rules_version,
        complete=not survey.gaps,
        roots=tuple(sorted(survey.roots)),
        absent_roots=tuple(sorted(survey.absent_roots)),
        examined=tuple(sorted(items, key=lambda item: (item.agent, item.kind, item.name, item.identity))),
        skipped=tuple(survey.gaps[key] for key in sorted(survey.gaps)),
        not_covered=_NOT_COVERED[scope],
    )


def _has_news(earlier: Sweep, later: Sweep) -> bool:
    """Whether `later` says anything that `earlier` does not. Having looked in fewer projects is no news."""

    def facts(sweep: Sweep) -> set[object]:
        return {
            *sweep.skipped,
            *((item.identity, item.content_hash, item.verdict) for item in sweep.examined),
        }

    if earlier.version != later.version or not facts(later) <= facts(earlier):
        return True
    return compare(earlier, later).count(Status.RESOLVED, Status.CHANGED) > 0
