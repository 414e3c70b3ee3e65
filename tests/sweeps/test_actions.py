import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from keelmark import quarantine_item, release_item, sweep_now
from support.faults import fail_at, kill_at
from support.privileges import unprivileged
from support.surfaces import HOSTILE, gaps, row, skill, statuses, write_json
from support.trees import picture, write


def test_an_approval_holds_for_one_hash(skills, now, keelmark):
    skill(skills / "one", HOSTILE)
    now(status=3)
    keelmark("sweep", "approve", "one", "--reason", "our own mirror")
    approved = row(now(), "one")
    assert approved["approved"]["reason"] == "our own mirror" and approved["rule_ids"] == [
        "untrusted-download"
    ]
    assert "our own mirror" in keelmark("sweep", "now").out
    write(skills, {"one/notes.txt": ""})
    assert row(now(status=3), "one")["approved"] is None


def test_an_approval_does_not_cover_a_rule_that_came_later(skills, tmp_path, now, keelmark):
    skill(skills / "one", HOSTILE)
    keelmark("sweep", "approve", "one", "--reason", "fine")
    write(tmp_path, {"state/rules/a.toml": "[[rule]]\nid = 'no-curl'\npattern = 'curl'"})
    now(status=3)


def test_what_changed_since_it_was_shown_is_not_approved(skills, now, keelmark):
    skill(skills / "one", HOSTILE)
    now(status=3)
    skill(skills / "one", HOSTILE + "rm -rf ~")
    assert keelmark.error("sweep", "approve", "one", "--reason", "x", status=75) == "ITEM_CHANGED"


def test_gate_approve_install(skills, tmp_path, now, keelmark):
    download = skill(tmp_path / "downloads/one", HOSTILE)
    keelmark("sweep", "gate", download, status=3)
    keelmark("sweep", "approve", "one", "--reason", "read it")
    keelmark("sweep", "gate", download / "SKILL.md")
    shutil.copytree(download, skills / "one")
    assert row(now(), "one")["approved"]


def test_a_gate_does_not_pass_what_it_did_not_judge(tmp_path, keelmark):
    write(tmp_path, {"empty/install.sh": HOSTILE})
    assert gaps(keelmark.json("sweep", "gate", "empty", status=2)) == {(f"{tmp_path}/empty", "not_found")}
    assert gaps(keelmark.json("sweep", "gate", "gone", status=2)) == {(f"{tmp_path}/gone", "root_missing")}


def test_naming_an_item(home, skills, keelmark):
    skill(skills / "twin", HOSTILE)
    skill(home / ".codex/skills/twin", HOSTILE * 2)
    skill(skills / "fine")
    write_json(home / ".claude.json", {"mcpServers": {"db": {"command": HOSTILE}}})

    def approve(name, reason="x", **options):
        return keelmark.json("sweep", "approve", name, "--reason", reason, **options)

    refusals = [approve(*words, status=1) for words in (["twin"], ["nobody"], ["fine"], ["db", " "])]
    codes = ["AMBIGUOUS_ITEM", "UNKNOWN_ITEM", "NOT_FLAGGED", "REASON_REQUIRED"]
    assert [each["error"]["code"] for each in refusals] == codes
    (first,) = approve("codex:twin")["approved"]
    assert first["agent"] == approve(first["content_hash"][:8])["approved"][0]["agent"] == "codex"
    assert approve(f"{skills}/twin/")["approved"][0]["agent"] == "claude"
    assert keelmark.error("sweep", "quarantine", "db") == "CANNOT_QUARANTINE"
    assert keelmark.error("sweep", "release", "fine") == "NOT_QUARANTINED"


@pytest.fixture(params=["one file system", "two file systems"])
def state(request, tmp_path, monkeypatch):
    if request.param == "one file system":
        yield tmp_path / "state"
        return
    with tempfile.TemporaryDirectory(dir=os.environ.get("OTHER_FILE_SYSTEM", "/dev/shm")) as folder:
        assert os.stat(folder).st_dev != tmp_path.stat().st_dev
        monkeypatch.setenv("KEELMARK_HOME", folder)
        yield Path(folder)


def awkward_skill(folder):
    skill(
        folder, HOSTILE, {"bin/run": b"\0\xff", "empty/": "", os.fsdecode(b"\xe9.txt"): "", ".git/HEAD": "x"}
    )
    (folder / "bin/run").chmod(0o750)
    (folder / "link").symlink_to("bin/run")
    (folder / "bin").chmod(0o555)


def test_quarantine_and_release_return_identical_bytes(state, home, skills, now, compare, keelmark):
    awkward_skill(home / ".agents/skills/one")
    (skills / "one").symlink_to("../../.agents/skills/one")
    before = picture(home, skip=())
    now(status=3)
    with unprivileged():
        keelmark("sweep", "quarantine", "one")
        keelmark("sweep", "quarantine", "one")
    assert os.listdir(skills) == os.listdir(home / ".agents/skills") == []
    assert [each["verdict"] for each in now()["examined"]] == ["quarantined"] * 2
    assert statuses(compare(status=3)) == {"one": "changed"}
    with unprivileged():
        keelmark("sweep", "release", "one")
    assert picture(home, skip=()) == before
    assert os.listdir(state / "quarantine") == []


@pytest.mark.parametrize("fault", [kill_at, fail_at])
@pytest.mark.parametrize("interrupted", ["quarantine", "release"])
def test_nothing_is_lost_at_any_write(fault, interrupted, state, skills, keelmark):
    skill(skills / "one", files={"a/b": "c"})
    before = picture(skills)
    sweep_now()
    for number in itertools.count(1):
        if interrupted == "release":
            quarantine_item("one")
        was_hit = fault(
            number, lambda: (quarantine_item if interrupted == "quarantine" else release_item)("one")
        )
        ran = keelmark("sweep", "release", "one", "--json", status=None)
        assert ran.status == 0 or ran.json["error"]["code"] == "NOT_QUARANTINED", number
        assert picture(skills) == before, number
        if not was_hit:
            break
    assert number > 8


def test_release_replaces_nothing(state, skills, now, keelmark):
    skill(skills / "one", HOSTILE)
    keelmark("sweep", "quarantine", "one")
    newer = picture(skill(skills / "one"))
    assert sorted(each["verdict"] for each in now()["examined"]) == ["clean", "quarantined"]
    assert keelmark.error("sweep", "release", "one", status=75) == "PATH_OCCUPIED"
    assert picture(skills / "one") == newer
    shutil.rmtree(skills.parent)
    keelmark("sweep", "release", "one")
    assert HOSTILE in (skills / "one/SKILL.md").read_text()


def test_a_move_that_is_not_allowed_changes_nothing(state, home, skills, now, keelmark):
    (skills / "one").symlink_to(skill(home / ".agents/skills/one", HOSTILE))
    (home / ".agents/skills").chmod(0o555)
    before = picture(home)
    with unprivileged():
        assert keelmark.error("sweep", "quarantine", "one") == "PERMISSION_DENIED"
    assert picture(home) == before
    assert [each["verdict"] for each in now(status=3)["examined"]] == ["flagged"] * 2


def test_a_checkout_that_is_only_linked_to_stays(skills, tmp_path, keelmark):
    (skills / "one").symlink_to(skill(tmp_path / "work/one"))
    assert keelmark.json("sweep", "quarantine", "one")["paths"] == [f"{skills}/one"]
    assert (tmp_path / "work/one/SKILL.md").exists()


def test_a_plugin_goes_with_its_parts_and_leaves_no_gap(home, now, keelmark):
    plugin = home / ".claude/plugins/cache/m/tools/1"
    skill(plugin / "skills/tools", HOSTILE)
    write_json(
        home / ".claude/plugins/installed_plugins.json",
        {"plugins": {"tools@m": [{"installPath": str(plugin)}]}},
    )
    keelmark("sweep", "quarantine", "tools")
    assert [(each["kind"], each["verdict"]) for each in now()["examined"]] == [
        ("plugin", "quarantined"),
        ("skill", "quarantined"),
    ]
    keelmark("sweep", "release", "tools")
    keelmark("sweep", "approve", "tools", "--reason", "ours")
    assert all(each["approved"] for each in now()["examined"])


def test_quarantine_is_automatic_only_if_the_user_says_so(root, skills, tmp_path, now, keelmark):
    skill(skills / "one", HOSTILE)
    skill(skills / "fine")
    write(root, {".keelmark.toml": "auto_quarantine = true"})
    now(status=3)
    write(tmp_path, {"state/config.toml": "auto_quarantine = true"})
    now("--root", skills, status=3)
    assert row(now(), "one")["verdict"] == "quarantined" and os.listdir(skills) == ["fine"]
    assert keelmark.json("sweep", "alerts")["alerts"][0]["cause"] == "quarantined"
    keelmark("sweep", "release", "one")
    assert row(now(status=3), "one")["verdict"] == "flagged"


@pytest.mark.parametrize("state", ["two file systems"], indirect=True)
def test_what_cannot_be_copied_whole_is_not_moved(state, skills, keelmark):
    os.mkfifo(skill(skills / "one") / "pipe")
    before = picture(skills)
    assert keelmark.error("sweep", "quarantine", "one") == "CANNOT_MOVE"
    assert picture(skills) == before and os.listdir(state / "quarantine") == []
