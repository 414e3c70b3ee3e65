import os

import pytest


@pytest.fixture
def skills(home):
    """Claude Code's folder of user skills."""
    folder = home / ".claude/skills"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def now(keelmark):
    """Sweep, require an exit status, and return the record."""
    return lambda *arguments, status=0: keelmark.json("sweep", "now", *arguments, status=status)


@pytest.fixture
def compare(keelmark):
    return lambda *arguments, status=0: keelmark.json("sweep", "compare", *arguments, status=status)


@pytest.fixture(autouse=True)
def notices(home, tmp_path_factory, monkeypatch):
    """Stands in for the desktop, so that no test shows a notice on a real one. Returns those sent."""
    folder = tmp_path_factory.mktemp("desktop")
    log = folder / "notices"
    log.touch()
    for name in ("notify-send", "osascript"):
        (folder / name).write_text(f"#!/bin/sh\nprintf '%s\\0' \"{name} $*\" >> '{log}'\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda: log.read_text().split("\0")[:-1]
