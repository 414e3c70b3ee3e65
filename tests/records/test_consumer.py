import json
import os
import subprocess
import threading
from itertools import count

import pytest

from keelmark import consume_feedback, validate_records
from keelmark.core.clock import stamp
from records.team import Team, address, at_once, mer
from support.command import PROGRAM
from support.faults import fail_at, kill_at
from support.privileges import unprivileged
from support.trees import write

FEEDBACK = "observer.feedback_captured"
LOG, OFFSET = f"{FEEDBACK}.events.jsonl", f".offsets/snapshotting.{FEEDBACK}.offset"


def line(event_id, wallet, tier=None, **fields):
    data = {"subject": {"wallet": wallet}, "context": {"user_tier": tier}}
    event = {"specversion": "1.0", "id": event_id, "type": FEEDBACK, "source": "app/feedback", "data": data}
    return json.dumps(event | fields) + "\n"


def send(team, *lines):
    team.events.mkdir(parents=True, exist_ok=True)
    with (team.events / LOG).open("a") as log:
        log.writelines(lines)


def consume(team):
    return [(each.id, each.outcome) for each in consume_feedback(team.root).events]


@pytest.fixture
def team(team):
    for number, alias in enumerate(["ada", "bob", "cy", "di"], 1):
        team.add(alias, number)
    return team


def test_an_event_becomes_a_record_that_names_its_cause(team, keelmark):
    assert keelmark.json("record", "consume")["events"] == [] and not team.events.exists()
    send(
        team,
        line("e1", "ADA", correlationid="c1"),
        line("e2", None, data={"target": {"selector": "user:bob"}}),
    )
    result = keelmark.json("record", "consume")
    assert (result["created"], result["events"][0]["correlation_id"]) == (2, "c1")
    assert [team.front(n)["title"] for n in (1, 2)] == ["ada — feedback snapshot", "bob — feedback snapshot"]
    assert [each["correlation_id"] for each in team.log("observer.snapshot_captured")] == ["e1", "e2"]
    assert (team.events / OFFSET).read_text() == "2\n"
    assert (team.events / ".idempotency/snapshotting.seen").read_text() == "e1\ne2\n"
    assert consume(team) == []


def test_the_tier_decides_the_steps_and_the_weight_still_applies(team):
    for number, (alias, percentile) in enumerate({"ada": 99, "bob": 99, "cy": 99, "di": 10}.items(), 1):
        team.add(alias, number, percentile)
    send(
        team,
        *(
            line(w, w, t)
            for w, t in {"ada": "high", "bob": "medium", "cy": "low", "di": "high", "x": None}.items()
        ),
    )
    high, medium, low, light, unknown = consume_feedback(team.root).events
    assert "no screenshot" in high.capture.warnings[0] and medium.capture.warnings == ()
    assert (low.reason, light.reason, unknown.outcome) == ("its user_tier is 'low'", "low_weight", "skipped")
    assert team.files() == [mer(1), mer(2)]


def test_our_own_events_do_not_loop(team):
    send(team, line("e1", "ada"))
    consume(team)
    [own] = team.log("observer.snapshot_captured")
    send(team, json.dumps(own) + "\n", line("e2", "bob", source="observer/snapshotting"))
    assert consume(team) == [(own["id"], "skipped"), ("e2", "skipped")]
    assert team.files() == [mer(1)] and team.log("dead-letter") == []


def test_a_redelivered_event_is_handled_once(team):
    send(team, line("e1", "ada"), line("e1", "bob"))
    assert consume(team) == [("e1", "created")]
    send(team, line("e1", "cy"))
    assert consume(team) == []


def test_one_record_a_day_for_an_address_however_it_is_named(team):
    team.add("ada-again", 1)
    send(team, line("e1", "ada"), line("e2", address(1).upper()), line("e3", "ada-again"))
    assert consume(team) == [("e1", "created"), ("e2", "skipped"), ("e3", "skipped")]

    (team.timeline / f"{mer(1)}.md").chmod(0)
    send(team, line("unreadable", "ada"))
    with unprivileged():
        assert consume(team) == [("unreadable", "skipped")]
    (team.timeline / f"{mer(1)}.md").chmod(0o644)

    for path in (team.timeline / f"{mer(1)}.md", team.timeline / "INDEX.json"):
        path.write_text(path.read_text().replace(stamp()[:10], "2020-01-01"))
    send(team, line("e4", "ada"))
    assert consume(team) == [("e4", "created")] and team.files() == [mer(1), mer(2)]


@pytest.mark.parametrize(
    "now",
    [["e3"], ["e2", "e3"], ["e3", "e2"], ["e3", "e2", "e1"], ["e2", "e3", "e1"]],
    ids=" ".join,
)
def test_a_shortened_log_is_noticed_even_after_it_has_grown_again(team, now):
    lines = {"e1": line("e1", "ada"), "e2": line("e2", "bob"), "e3": line("e3", "cy")}
    send(team, lines["e1"], lines["e2"])
    consume(team)
    write(team.events, {LOG: "".join(lines[each] for each in now)})
    result = consume_feedback(team.root)
    assert result.rescanned and [each.id for each in result.events] == ["e3"]
    assert (team.events / OFFSET).read_text() == f"{len(now)}\n"
    assert not consume_feedback(team.root).rescanned


@pytest.mark.parametrize(
    ("offset", "seen", "handled"),
    [
        ("1", "", ["e2"]),
        ("1", "e1", ["e2"]),
        ("1", "e0", ["e1", "e2"]),
        ("9", "e1", ["e2"]),
        ("?", "e2", ["e1"]),
    ],
)
def test_the_place_of_an_earlier_consumer_is_taken_over(team, offset, seen, handled):
    send(team, line("e1", "ada"), line("e2", "bob"))
    write(team.events, {OFFSET: offset, ".idempotency/snapshotting.seen": seen})
    assert [event_id for event_id, _ in consume(team)] == handled
    assert {*handled, *seen.split()} == {
        *(team.events / ".idempotency/snapshotting.seen").read_text().split()
    }


def test_a_torn_line_is_left_for_later(team):
    send(team, line("e1", "ada"), "\n", line("e2", "bob")[:30])
    assert consume(team) == [("e1", "created")] and (team.events / OFFSET).read_text() == "2\n"
    send(team, line("e2", "bob")[30:])
    assert consume(team) == [("e2", "created")] and team.log("dead-letter") == []


def test_bad_events_go_to_the_dead_letters_once_and_the_rest_go_on(team, keelmark):
    bad = [
        "{oops\n",
        "[1]\n",
        line(None, "ada"),
        line("a\nb", "ada"),
        line("e1", "", data=3),
        line("e2", "x" * 70_000),
    ]
    send(team, *bad, line("e3", "ada"))
    assert "7 events: 1 created, 0 skipped, 6 dead letters." in keelmark("record", "consume", status=2).out
    (team.events / OFFSET).write_text("99")
    assert consume(team) == []
    letters = team.log("dead-letter")
    assert [each["event"] for each in letters] == ["{oops", "[1]", *map(json.loads, bad[2:])]
    assert [*letters[0]] == [
        *("dead_letter_ts", "event_type", "handler", "exit_code", "error_output", "event", "retry_count")
    ]


def test_no_depth_of_nesting_blocks_the_log(team):
    nested = ("[" * depth + "]" * depth for depth in range(900, 1000, 2))
    send(team, *(line(f"e{n}", "DEEP").replace('"DEEP"', each) for n, each in enumerate(nested)))
    assert consume_feedback(team.root).dead_letters == 50


def test_a_fault_of_ours_leaves_the_event_waiting(team, keelmark):
    send(team, line("e1", "ada"))
    write(team.timeline, {"INDEX.json": "{"})
    assert keelmark.error("record", "consume") == "INDEX_UNREADABLE"
    keelmark("record", "reindex")
    assert consume(team) == [("e1", "created")]


def test_two_consumers_at_once_handle_each_event_once(team):
    send(team, *(line(f"e{n}", address(n % 4 + 1)) for n in range(12)), "{oops\n")
    assert at_once(2, lambda: consume(team))
    assert team.files() == [mer(n) for n in range(1, 5)] and len(team.log("dead-letter")) == 1


def test_consumers_of_different_stores_still_make_one_record_a_day(team, monkeypatch):
    def consume_own_store():
        store = team.project / f"store-{os.getpid()}"
        write(store, {LOG: line("e1", "ada")})
        monkeypatch.setenv("LOA_EVENT_STORE_DIR", str(store))
        assert len(consume(team)) == 1

    assert at_once(4, consume_own_store)
    assert len(team.files()) == 1 and validate_records(team.root).valid


@pytest.mark.parametrize("fault", [kill_at, fail_at])
def test_a_fault_at_any_write_ends_in_exactly_one_record(tmp_path, fault):
    for number in count(1):
        team = Team(tmp_path / f"project-{number}")
        team.add("ada", 1)
        send(team, line("e1", "ada"))
        was_reached = fault(number, lambda root=team.root: consume_feedback(root))
        consume(team)
        assert len(team.files()) == 1 and team.files() == team.indexed()
        assert (team.events / OFFSET).read_text() == "1\n"
        if not was_reached:
            break
    assert number > 40


def test_follow_handles_events_as_they_come(team):
    command = [PROGRAM, "record", "consume", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        watchdog = threading.Timer(60, follower.kill)
        watchdog.start()
        try:
            for number, alias in enumerate(["ada", "bob"], 1):
                send(team, line(f"e{number}", alias))
                assert json.loads(follower.stdout.readline())["events"][0]["capture"]["id"] == mer(number)
        finally:
            follower.terminate()
            follower.wait()
            watchdog.cancel()
    assert follower.returncode == 130
