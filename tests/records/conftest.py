import pytest

from records.team import Team
from support.browser import loopback_chromium


@pytest.fixture
def team(root, monkeypatch):
    """A project with an empty records root. No setting names a service, a page or a store."""
    monkeypatch.setenv("KEELMARK_SCREENSHOT_SETTLE", "0")
    monkeypatch.setenv("KEELMARK_CHROMIUM", str(root / "no-browser"))
    return Team(root)


@pytest.fixture(scope="session")
def chromium_program(tmp_path_factory):
    return loopback_chromium(tmp_path_factory.mktemp("chromium"))


@pytest.fixture
def chromium(team, chromium_program, monkeypatch):
    monkeypatch.setenv("KEELMARK_CHROMIUM", chromium_program)
