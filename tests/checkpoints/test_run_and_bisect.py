import os
import pty
import signal
import subprocess

import pytest

from support.command import PROGRAM
from support.hooks import wait_for
from support.stores import content, ids
from support.trees import picture, write


def test_run_checkpoints_before_during_and_after(root, workspace, keelmark):
    write(root, {"old": "precious"})
    before = picture(root)
    seen = f"until {PROGRAM} show HEAD brief >/dev/null 2>&1; do sleep 0.1; done"
    ran = keelmark.installed(
        "run",
        "--every",
        "0.1",
        "--",
        "sh",
        "-c",
        f"echo x > brief; {seen}; rm brief old; cat; exit 7",
        stdin=b"typed",
        status=7,
    )
    assert ran.out == "typed"
    assert [step.source for step in workspace.list().checkpoints][-2:] == ["shell", "outside"]
    workspace.undo(turn=True, confirm=True)
    assert picture(root) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_run_passes_signals_on(root, workspace, number):
    with subprocess.Popen(
        [PROGRAM, "run", "sh", "-c", "touch up; exec sleep 60"], start_new_session=True
    ) as process:
        wait_for((root / "up").exists)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert content(workspace, "HEAD", "up") == b""


def test_run_passes_its_terminal_on(workspace):
    ours, theirs = pty.openpty()
    try:
        assert (
            subprocess.run(
                [PROGRAM, "run", "sh", "-c", "test -t 0 -a -t 1"], stdin=theirs, stdout=theirs
            ).returncode
            == 0
        )
    finally:
        os.close(ours)
        os.close(theirs)


def test_run_names_a_command_that_is_not_there(workspace, keelmark):
    assert keelmark.error("run", "--", "no-such-program") == "COMMAND_NOT_RUN"


@pytest.fixture
def statuses(root, workspace):
    def make(*numbers):
        for at, number in enumerate(numbers):
            write(root, {"sub/test.sh": f"exit {number} # {at}"})
            workspace.snapshot()
        return ids(workspace)

    return make


def test_bisect_looks_back_only_as_far_as_it_must(statuses, keelmark):
    made = statuses(1, 1, 0, 0, 0, 0, 1, 1)
    assert keelmark.json("-C", "sub", "bisect", "--", "sh", "test.sh")["first_bad"]["id"] == made[6]
    assert keelmark.error("bisect", "--good", made[0], "--", "sh", "sub/test.sh") == "NO_GOOD_CHECKPOINT"


def test_bisect_says_when_a_skip_hides_the_answer(statuses, keelmark):
    made = statuses(0, 125, 1, 125)
    found = keelmark.json("bisect", "--", "sh", "sub/test.sh", status=2)
    assert (found["first_bad"]["id"], [each["id"] for each in found["skipped"]]) == (made[2], [made[1]])


def test_bisect_never_touches_the_workspace(root, statuses, workspace):
    statuses(0, 1)
    write(root, {"node_modules/x": "mine"})
    before = picture(root)
    workspace.bisect(
        ["sh", "-c", "echo theirs > node_modules/x; sh sub/test.sh; s=$?; rm -r sub; exit $s"],
        supplied=["node_modules"],
    )
    assert picture(root) == before
