"""Times: stored and printed in UTC as RFC 3339, and read as people type them."""

import re
import time
from datetime import UTC, datetime

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?)\s?(ms|s|m|h|d|w)")


def stamp(seconds: float | None = None) -> str:
    """A moment (now, by default) to the millisecond. Stamps sort as text in order of time."""
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(text: str) -> float:
    """The moment that an ISO 8601 text names. Without a zone it is UTC."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_duration(text: str) -> float | None:
    """Seconds in a text such as `90s`, `10m`, `2h`, `3d` or `1w`."""
    match = _DURATION.fullmatch(text.strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def parse_moment(text: str) -> float | None:
    """The moment named by a duration back from now (`10m`) or a date (`2026-12-25T09:30`)."""
    if (duration := parse_duration(text)) is not None:
        return max(0.0, time.time() - duration)  # far enough back, there is no date to stamp
    text = text.strip()
    try:
        return seconds_of(text) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    except ValueError:
        return None


def ago(when: str) -> str:
    """A stamp relative to now, such as `5m ago`."""
    elapsed = time.time() - seconds_of(when)
    for unit in ("d", "h", "m", "s"):
        if elapsed >= _SECONDS[unit]:
            return f"{int(elapsed // _SECONDS[unit])}{unit} ago"
    return "just now" if elapsed > -60 else when
