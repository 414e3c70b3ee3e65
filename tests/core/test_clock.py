import time

import pytest

from keelmark.core import clock

NOW = 1_800_000_000


@pytest.fixture(autouse=True)
def fixed_time_far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: NOW)
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        yield
    time.tzset()


def test_stamps_are_utc_and_sort_as_text():
    assert clock.stamp() == "2027-01-15T08:00:00.000Z"
    assert clock.stamp(0) == "1970-01-01T00:00:00.000Z"
    assert clock.stamp(NOW) < clock.stamp(NOW + 0.5) < clock.stamp(NOW + 1)
    assert clock.seconds_of(clock.stamp(NOW + 0.25)) == NOW + 0.25


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("250ms", 0.25),
        (" 90 s ", 90),
        ("1.5h", 5400),
        ("1w", 604800),
        ("10", None),
        ("-1m", None),
        ("1y", None),
    ],
)
def test_durations(text, seconds):
    assert clock.parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("10m", NOW - 600),
        ("2027-01-15", NOW - 8 * 3600),
        (" 2027-01-15 08:00 ", NOW),
        ("2027-01-15T09:00+01:00", NOW),
        ("2027-13-01", None),
        ("20270115", None),
        ("yesterday", None),
    ],
)
def test_moments(text, moment):
    assert clock.parse_moment(text) == moment


def test_a_duration_longer_than_the_calendar_still_has_a_stamp():
    assert clock.stamp(clock.parse_moment("999999999999w")) == clock.stamp(0)


@pytest.mark.parametrize(
    ("elapsed", "said"),
    [(0, "just now"), (-30, "just now"), (59, "59s ago"), (3599, "59m ago"), (86400 * 9, "9d ago")],
)
def test_ago(elapsed, said):
    assert clock.ago(clock.stamp(NOW - elapsed)) == said


def test_a_time_in_the_future_is_shown_as_it_is():
    assert clock.ago(clock.stamp(NOW + 3600)) == "2027-01-15T09:00:00.000Z"
