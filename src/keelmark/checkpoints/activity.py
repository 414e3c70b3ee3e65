"""Turn what agents' hooks report into labelled checkpoints.

What changed before a tool ran is the user's. What changed by the time it ended is the agent's. While
any call is open, because calls overlap or because an after-hook never came, a change could be either's:
it is given to the agent and marked uncertain. The open calls are kept in a note of the store, so the
labels are the same with and without the daemon.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from keelmark.agents.events import HookEvent, Moment
from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.model import OUTSIDE, Label, Snapshot
from keelmark.checkpoints.policy import ACTIVITY_NOTE, announce_reductions, disabled_by
from keelmark.checkpoints.recorder import Recorder
from keelmark.checkpoints.snapshot import is_debounced
from keelmark.checkpoints.state import Coverage, State
from keelmark.checkpoints.store.store import Store
from keelmark.core import paths
from keelmark.core.masking import mask_secrets
from keelmark.core.settings import Settings
from keelmark.core.settings.checkpoints import DEBOUNCE_MS

# A session that was killed in mid-call must not make every later change uncertain.
_ABANDONED_SECONDS = 900
_MOST_REMEMBERED = 32
_MOST_TOUCHED = 2000
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Observed:
    """`uncovered` are the files that an edit tool named, and that this workspace cannot capture."""

    snapshot: Snapshot | None
    warnings: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()


def short_text(text: str | None) -> str | None:
    """A prompt or command as it is stored. It is masked before it is cut, so that no half secret is left."""
    if not text:
        return None
    line = " ".join(mask_secrets(text[: 10 * _LONGEST_TEXT]).split())
    return line if len(line) <= _LONGEST_TEXT else line[: _LONGEST_TEXT - 1] + "…"


class _Ledger:
    """The turn that each session is in, and the tool calls that have begun and not ended."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored = store.read_note(ACTIVITY_NOTE)
        self._turns: dict[str, list[str | None]] = dict(self._stored.get("turns", {}))
        since = time.time() - _ABANDONED_SECONDS
        calls = self._stored.get("calls", {}).items()
        self._calls = {key: (began, Label(**label)) for key, (began, label) in calls if began > since}
        unseen = self._stored.get("unseen")
        self._unseen = Label(**unseen) if unseen else None

    def label(self, event: HookEvent, named: list[str]) -> Label:
        """Whose the changes are that have been made up to this event."""
        if event.moment is Moment.AFTER:
            _, label = self._calls.get(_call_key(event), (0, None))
            is_certain = label is not None and not label.uncertain and self._unseen is None
            return replace(label or self._label_of_call(event, named), uncertain=not is_certain)
        suspects = [self._unseen, *(label for _, label in self._calls.values())]
        if suspect := next(filter(None, reversed(suspects)), None):
            return replace(suspect, uncertain=True)
        return Label(OUTSIDE, event.sid, agent=event.agent if event.sid else None)

    def advance(self, event: HookEvent, named: list[str], *, unseen: Label | None, doubtful: bool) -> None:
        """`unseen` is the label of a checkpoint that was not taken, whose changes the next one will hold."""
        key = _call_key(event)
        self._unseen = unseen if unseen and unseen.source != OUTSIDE else None
        if event.moment is Moment.BEFORE:
            self._calls.pop(key, None)  # the same hook may be installed twice
            label = replace(
                self._label_of_call(event, named), uncertain=bool(self._calls or unseen or doubtful)
            )
            self._doubt_open_calls()
            self._calls[key] = (time.time(), label)
        elif event.moment is Moment.AFTER:
            self._end_call(event)
        elif event.moment is not Moment.OTHER:
            mine = f"{_session_key(event)}/"
            self._calls = {other: call for other, call in self._calls.items() if not other.startswith(mine)}
        if event.moment is Moment.PROMPT:
            self._begin_turn(event)

    def save(self) -> None:
        calls = [(key, [began, asdict(label)]) for key, (began, label) in self._calls.items()]
        note = {
            "turns": dict(list(self._turns.items())[-_MOST_REMEMBERED:]),
            "calls": dict(calls[-_MOST_REMEMBERED:]),
            "unseen": asdict(self._unseen) if self._unseen else None,
        }
        if note != self._stored:
            self._store.write_note(ACTIVITY_NOTE, note, flushed=False)

    def _end_call(self, event: HookEvent) -> None:
        ended = self._calls.pop(_call_key(event), None)
        if ended is None:  # it never said that it began, so it overlapped any other
            self._doubt_open_calls()
            return
        # Some agents report nothing after an edit that failed. An edit is quick, so one that a later
        # call has outlasted is over.
        for key, (began, label) in list(self._calls.items()):
            if label.source in ("write", "edit") and label.sid == event.sid and began < ended[0] - 1:
                del self._calls[key]

    def _doubt_open_calls(self) -> None:
        for key, (began, label) in self._calls.items():
            self._calls[key] = (began, replace(label, uncertain=True))

    def _begin_turn(self, event: HookEvent) -> list[str | None]:
        self._turns.pop(_session_key(event), None)
        turn = self._turns[_session_key(event)] = [os.urandom(6).hex(), short_text(event.prompt)]
        return turn

    def _label_of_call(self, event: HookEvent, named: list[str]) -> Label:
        turn, prompt = self._turns.get(_session_key(event)) or self._begin_turn(event)
        message = short_text(event.command or ", ".join(named) or event.tool)
        return Label(event.source, event.sid, message, event.agent, turn, prompt, event.tool)


def _session_key(event: HookEvent) -> str:
    return f"{event.agent}/{event.sid}"


def _call_key(event: HookEvent) -> str:
    return f"{_session_key(event)}/{event.call}"


def observe(
    recorder: Recorder,
    settings: Settings,
    event: HookEvent,
    deadline: float = float("inf"),
    *,
    missed: bool = False,
    also: Sequence[HookEvent] = (),
) -> Observed:
    """Take the checkpoint that `event` calls for.

    The agent goes on at `deadline`, by `time.monotonic`. `missed` says that earlier events were lost.
    `also` are events of the same instant, which need no checkpoint of their own.
    """
    if disabled_by(recorder.root, settings):
        return Observed(None, tuple(announce_reductions(recorder.store, settings)))
    named, uncovered = _named_files(recorder.root, event)
    with recorder.holding(settings):
        ledger = _Ledger(recorder.store)
        label, taken, is_late = ledger.label(event, named), None, False
        if not (settings.is_set(DEBOUNCE_MS) and is_debounced(recorder.newest(), settings)):
            state, out_of_reach = _scan_with(recorder, named)
            uncovered += out_of_reach
            is_late = time.monotonic() > deadline
            if is_late or missed:
                label = replace(
                    label, source="tool" if label.source == OUTSIDE else label.source, uncertain=True
                )
            taken = recorder.record(state, label, late=is_late)
        for each in (event, *also):
            ledger.advance(each, named, unseen=None if taken else label, doubtful=is_late)
        ledger.save()
    return Observed(taken, taken.warnings if taken else (), tuple(uncovered))


def _named_files(root: str, event: HookEvent) -> tuple[list[str], list[str]]:
    """The files that an edit tool names: those inside the root, relative to it, and those outside."""
    places = [
        os.path.realpath(os.path.join(event.folder or root, path)) for path in event.paths if "\0" not in path
    ]
    inside = [place[len(root) + 1 :] for place in places if paths.is_within(place, root) and place != root]
    return inside, [place for place in places if not paths.is_within(place, root)]


def _scan_with(recorder: Recorder, named: list[str]) -> tuple[State, list[str]]:
    """Scan, taking in from now on those of `named` that git ignores. Also returns those out of reach."""
    state, store = recorder.scan(), recorder.store
    coverage = Coverage(store.objects, state)
    reasons = {path: coverage.reason_by_rule(path, False) for path in named if not recorder.has_file(path)}
    if ignored := [path for path, reason in reasons.items() if reason is Reason.IGNORED]:
        note = store.read_note("paths", vital=True)
        touched = list(dict.fromkeys([*note.get("touched", ()), *ignored]))[-_MOST_TOUCHED:]
        store.write_note("paths", note | {"touched": touched})
        state = recorder.scan(changed={})
    elsewhere = (Reason.GIT, Reason.OWN_WORKSPACE)
    return state, [os.path.join(store.root, path) for path, reason in reasons.items() if reason in elsewhere]
