"""The history of sweeps: one line each in `sweeps.ndjson`, read from the end.

When old lines are dropped, those that a default comparison starts from move to `sweeps/references.ndjson`.
"""

import json
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice

from keelmark.core.errors import KeelmarkError, os_errors_as
from keelmark.core.formats.json_output import jsonable
from keelmark.core.formats.log import Log
from keelmark.core.formats.versioned import Malformed
from keelmark.core.formats.wording import counted, short_path
from keelmark.core.fs import durable
from keelmark.core.places import state_folder
from keelmark.core.settings import Settings
from keelmark.core.settings.sweeps import SWEEP_HISTORY_SIZE
from keelmark.sweeps.model import Scope, Sweep

_RECENT = 20
_MOST_REFERENCES = 16
# Enough of a line to pass over it unparsed.
_HEADING = re.compile(rb'[^\[]*?"trigger": ?"(?P<trigger>\w+)", ?"scope": ?"(?P<scope>\w+)"')
_ID_AND_TIME = re.compile(rb'\{"sweep_id":"[0-9a-f]+","time":"[\d:.TZ-]+",')
_ROOTS = re.compile(rb'"roots":.*?"absent_roots"')
_BACKGROUND = (b"watch", b"periodic")


def history_path() -> str:
    return state_folder("sweeps.ndjson")


def _references_path() -> str:
    return state_folder("sweeps", "references.ndjson")


def record(sweep: Sweep, settings: Settings) -> None:
    log = Log(history_path(), max_bytes=settings.get(SWEEP_HISTORY_SIZE) or None)
    line = json.dumps(jsonable(sweep), separators=(",", ":")).encode()
    with os_errors_as("record the sweep"):
        size = os.path.getsize(log.path) if os.path.exists(log.path) else 0
        is_full = log.max_bytes is not None and size + len(line) >= log.max_bytes
        needed = dict.fromkeys(_references(chain([line], _lines())) if is_full else ())
        log.append_lines(line + b"\n")
        if is_full:
            for raw in log.raw_newest_first():
                needed.pop(raw, None)
            durable.write_file(_references_path(), b"".join(raw + b"\n" for raw in reversed(needed)))


def _references(lines: Iterable[bytes]) -> list[bytes]:
    """Of each scope, the last two sweeps that were asked for; and the first in the background."""
    seen, found, first = Counter[bytes](), list[bytes](), None
    for raw in lines:
        if not (heading := _HEADING.match(raw)) or heading["trigger"] == b"install_gate":
            continue
        if heading["trigger"] in _BACKGROUND:
            first = raw
            continue
        roots = _ROOTS.search(raw) if heading["scope"] == b"named" else None
        seen[scope := roots[0] if roots else b""] += 1
        if seen[scope] <= 2 and (not scope or len(found) < _MOST_REFERENCES):
            found.append(raw)
    return [*found, first] if first and seen[b""] < 2 else found


def _lines() -> Iterator[bytes]:
    """The history newest first, and then the references that it has dropped."""
    with os_errors_as("read the history of sweeps"):
        for path in (history_path(), _references_path()):
            yield from Log(path).raw_newest_first()


def _parsed(lines: Iterable[bytes], damaged: set[bytes] | None = None) -> Iterator[Sweep]:
    with os_errors_as("read the history of sweeps"):
        for raw in lines:
            try:
                sweep = Sweep.from_line(raw)
            except Malformed:
                if damaged is not None:
                    damaged.add(raw)
                continue
            yield sweep


def newest_first(containing: bytes = b"", damaged: set[bytes] | None = None) -> Iterator[Sweep]:
    """Every sweep, at a cost that depends on how many are taken. A damaged line is added to `damaged`."""
    return _parsed((raw for raw in Log(history_path()).raw_newest_first() if containing in raw), damaged)


def asked_for() -> Iterator[Sweep]:
    """The sweeps of `sweep now`, newest first."""
    headed = ((raw, _HEADING.match(raw)) for raw in _lines())
    return _parsed(raw for raw, heading in headed if heading and heading["trigger"] == b"manual")


def reference_for(sweep: Sweep, damaged: set[bytes] | None = None) -> Sweep | None:
    """What a recorded sweep is compared with: the last of its scope that was asked for, else the first.

    A background sweep records a change before the user looks, so the very last would often hide it.
    """
    own_id, background = sweep.sweep_id.encode(), deque[bytes](maxlen=_RECENT // 4)
    mark = json.dumps(sweep.roots[0]).encode() if sweep.scope is Scope.NAMED and sweep.roots else b""

    def likely() -> Iterator[bytes]:
        for raw in islice(dropwhile(lambda raw: own_id not in raw, _lines()), 1, None):
            if not (heading := _HEADING.match(raw)) or not raw.rstrip().endswith(b"}"):
                yield raw
            elif heading["scope"].decode() == sweep.scope and mark in raw:
                if heading["trigger"] in _BACKGROUND:
                    background.appendleft(raw)
                else:
                    yield raw
        yield from background

    return next(filter(sweep.has_scope_of, _parsed(likely(), damaged)), None)


def recent(damaged: set[bytes] | None = None) -> Iterator[Sweep]:
    """The sweeps that are worth searching for an item's past, newest first."""
    return islice(newest_first(damaged=damaged), _RECENT)


def recent_without_repeats(damaged: set[bytes]) -> Iterator[Sweep]:
    """The same, less each that found just what a later one did. Parsing those would be most of a sweep."""
    seen, count = set[bytes](), 0
    with os_errors_as("read the history of sweeps"):
        for raw in Log(history_path()).raw_newest_first():
            findings = raw[stamp.end() :] if (stamp := _ID_AND_TIME.match(raw)) else raw
            if findings in seen:
                count += 1
            else:
                for sweep in _parsed([raw], damaged):
                    seen.add(findings)
                    count += 1
                    yield sweep
            if count == _RECENT:
                return


def sweep_history(limit: int | None = _RECENT) -> list[Sweep]:
    """The newest sweeps, newest first. With no `limit`, all of them."""
    return list(islice(newest_first(), limit))


def get_sweep(sweep_id: str) -> Sweep:
    """The sweep with this id, or the only one whose id starts so."""
    typed = sweep_id.encode(errors="replace")
    lines = _parsed(raw for raw in _lines() if typed in raw) if sweep_id else ()
    found = []
    for sweep in lines:
        if sweep.sweep_id == sweep_id:
            return sweep
        if sweep.sweep_id.startswith(sweep_id):
            found.append(sweep)
        if len(found) > 1:
            raise KeelmarkError(
                "AMBIGUOUS_SWEEP", f"more than one sweep's id starts with {sweep_id}", "Give more of the id."
            )
    if not found:
        raise KeelmarkError(
            "UNKNOWN_SWEEP", f"no sweep has the id {sweep_id}", "List them with `keelmark sweep history`."
        )
    return found[0]


def last_of_machine() -> Sweep | None:
    """The newest sweep of every agent's places."""
    return next((each for each in newest_first(b'"machine"') if each.scope is Scope.MACHINE), None)


def describe_damage(lines: int) -> str:
    path = short_path(history_path())
    return f"{counted(lines, 'damaged line')} of {path} could not be read, so a sweep may be missing"
