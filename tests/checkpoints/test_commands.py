"""Each command's contract: its JSON, its exit status, and what people read."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from keelmark import Workspace, apply_bundle, inspect_bundle
from keelmark.checkpoints.scan import scanner
from keelmark.core.fs.lock import lock_folder
from support.hooks import Agent, fire_in_process
from support.privileges import unprivileged
from support.stores import content, ids, loose_object, store_of
from support.trees import git, picture, write


@pytest.fixture
def two(root, workspace):
    write(root, {"a": "one\n", "gone": "bye\n", "d/same": "same\n"})
    workspace.snapshot("first")
    write(root, {"a": "two\n", "d/new": "hi\n"})
    (root / "gone").unlink()
    workspace.snapshot("second", sid="s2")
    return ids(workspace)


def statuses(result):
    return {row["path"]: row["status"] for row in result["changes"]}


def test_snapshot_reasons(root, workspace, keelmark, monkeypatch):
    write(root, {"a": "1"})
    first = keelmark.json("snapshot")
    assert (first["created"], first["reason"], first["files"], first["complete"]) == (True, None, 1, True)

    def reason(*arguments, status=0):
        result = keelmark.json("snapshot", *arguments, status=status)
        assert (result["created"], result["id"]) == (False, first["id"])
        return result["reason"]

    assert reason() == "unchanged"
    write(root, {"a": "2"})
    monkeypatch.setenv("QE_SHADOW_DEBOUNCE_MS", "600000")
    assert reason("--source", "cron") == "debounced"
    with monkeypatch.context() as off:
        off.setenv("QE_SHADOW_DISABLE", "yes")
        assert reason() == "disabled"
    monkeypatch.setenv("KEELMARK_LOCK_WAIT_MS", "20")
    with lock_folder(root):
        assert (reason(status=75), reason("--source", "cron")) == ("locked", "locked")
    assert [miss["reason"] for miss in keelmark.json("status")["misses"]] == ["locked"] * 2
    assert keelmark.json("snapshot", "--source", "cron", "--force")["created"]


def test_the_disabling_marker_is_announced_and_restore_still_saves(root, two, keelmark):
    write(root, {".qe/.shadow-disabled": "", "a": "unsaved"})
    assert ".qe/.shadow-disabled" in keelmark("snapshot").err
    assert keelmark.json("restore", "HEAD", "a", "--confirm", "--force")["safety"]


def test_a_store_with_a_remote_is_refused(root, keelmark):
    keelmark("snapshot")
    git(store_of(Workspace(root)), "remote", "add", "origin", "https://example.invalid/x")
    assert keelmark.error("snapshot") == "STORE_HAS_REMOTE"


def test_what_cannot_be_read_is_unknown_and_never_deleted(root, two, keelmark):
    for name in ("a", "d"):
        (root / name).chmod(0)
    with unprivileged():
        taken = keelmark.json("snapshot", status=2)
    assert taken["skipped"] == [{"path": name, "reason": "permission_denied"} for name in "ad"]
    assert set(statuses(keelmark.json("diff", two[1], "HEAD")).values()) == {"unknown"}
    row = keelmark.json("list", "1")["checkpoints"][0]
    assert (row["complete"], row["changes"]) == (False, {"added": 0, "modified": 0, "deleted": 0})
    assert keelmark.error("show", "HEAD", "d/same") == "PATH_LEFT_OUT"


def test_too_many_files_names_the_biggest_folders(root, workspace, keelmark, monkeypatch):
    monkeypatch.setattr(scanner, "MOST_FILES", 10)
    write(root, {f"huge/{number}": "" for number in range(11)})
    assert "huge (11)" in keelmark("snapshot", status=1).err
    assert ids(workspace) == []


def test_a_large_file_is_streamed_exactly(root, workspace):
    data = random.Random(0).randbytes(9_000_000)
    write(root, {"big": data, "twin": data})
    workspace.snapshot()
    assert content(workspace, "HEAD", "twin") == data
    assert workspace.status().store_bytes < 9_100_000


def test_list(two, keelmark):
    rows = keelmark.json("list")["checkpoints"]
    assert [(row["id"], row["source"], row["sid"], row["message"]) for row in rows] == [
        (two[1], "manual", "s2", "second"),
        (two[0], "manual", None, "first"),
    ]
    assert rows[0]["changes"] == {"added": 1, "modified": 1, "deleted": 1}
    for arguments, found in [(["1"], two[1]), (["--sid", "s2"], two[1]), (["--path", "d/same"], two[0])]:
        assert [row["id"] for row in keelmark.json("list", *arguments)["checkpoints"]] == [found]
    os.unlink("a")
    deleted = keelmark.json("list", "--deleted")["deleted"]
    assert [(row["path"], row["id"]) for row in deleted] == [("a", two[1]), ("gone", two[0])]


def test_refs(workspace, two, keelmark):
    workspace.pin("HEAD", "v1.0")
    for ref in ("HEAD^", "HEAD~1", "HEAD~", two[0][:9], two[0].upper(), "v1.0^"):
        assert workspace.resolve(ref).id == two[0]
    for ref in ("HEAD~2", "nothing", "", "turn"):
        assert keelmark.error("show", ref) == "REF_NOT_FOUND"
    for name in ("HEAD", "10m", "../x", "deadbeef", "a b"):
        assert keelmark.error("pin", "HEAD", name) == "INVALID_PIN_NAME"
    assert keelmark.error("pin", "HEAD^", "v1.0") == "PIN_EXISTS"


def test_diff_against_the_disk_or_inside_the_store(root, two, keelmark):
    write(root, {"a": "three\n", "empty/": ""})
    assert statuses(keelmark.json("diff", "HEAD")) == {"a": "modified", "empty": "added"}
    assert statuses(keelmark.json("diff", two[0], "HEAD")) == {
        "a": "modified",
        "d/new": "added",
        "gone": "deleted",
    }
    assert statuses(keelmark.json("diff", two[0], "--", "d")) == {"d/new": "added"}
    assert "-two\n+three\n" in keelmark("diff", "HEAD").out
    assert keelmark("diff", two[0], "HEAD", "--stat").out.endswith("3 paths, +2 -2\n")


def test_a_diff_is_a_patch_that_git_applies(root, tmp_path, workspace, two, keelmark):
    workspace.export(two[0], tmp_path / "copy")
    write(root, {'say "é"\t': "a\r\nb", "a": "diff --git x\n"})
    (root / "a").chmod(0o755)
    git(tmp_path / "copy", "apply", input=keelmark("diff", two[0]).raw)
    assert picture(tmp_path / "copy") == picture(root)


def test_show(root, workspace, two, keelmark):
    assert "second" in (shown := keelmark("show").out) and "-one\n+two\n" in shown
    write(root, {"binary": b"\0\xff\r\n"})
    workspace.snapshot()
    assert keelmark("show", "HEAD", "binary").raw == b"\0\xff\r\n"
    assert "binary, or too large" in keelmark("show").out


def test_outside_text_stays_text(root, workspace, keelmark):
    write(root, {"\x1b[2J[bold]x": "\x1b]0;title\x07\n"})
    workspace.snapshot("\x1b[31mred")
    for command in (["list"], ["show"], ["show", "--stat"]):
        assert "\x1b" not in keelmark(*command).out
    assert "\\x1b[2J[bold]x" in keelmark("show", "--stat").out


def test_export_never_fills_a_folder_that_is_in_use(root, two, keelmark):
    assert keelmark.error("export", "HEAD", "d") == "TARGET_EXISTS"


def test_export_names_the_ignored_files_that_it_leaves_out(root, workspace, keelmark, tmp_path):
    write(root, {".gitignore": ".env\n", ".env": "secret", "a": "1"})
    workspace.snapshot()
    assert "Left out by rule: .env\n" in keelmark("export", "HEAD", str(tmp_path / "copy")).out
    assert sorted(each.name for each in (tmp_path / "copy").iterdir()) == [".gitignore", "a"]


def test_forget_erases_every_trace_and_leaves_the_file(root, workspace, two, keelmark):
    workspace.pin(two[0], "first")
    oid = git(root, "hash-object", "d/same").strip()
    assert (keelmark.json("forget", "d/same")["checkpoints"], ids(workspace)) == (2, two)
    assert "ids have changed" in keelmark("forget", "d/same", "--confirm").out
    assert subprocess.run(["git", "cat-file", "-e", oid], cwd=store_of(workspace)).returncode == 1
    assert not set(ids(workspace)) & set(two)
    assert content(workspace, "first", "a") == b"one\n"
    workspace.restore("first", confirm=True)
    assert (root / "d/same").read_text() == "same\n"
    assert keelmark.error("show", "HEAD", "d/same") == "PATH_LEFT_OUT"


def test_forget_refuses_a_mistyped_name(two, keelmark):
    assert keelmark.error("forget", "a", "typo", "--confirm") == "PATH_NOT_FOUND"


def test_forget_says_when_the_bytes_live_on_under_another_name(root, workspace):
    write(root, {"secret": "s3cr3t", "copy": "s3cr3t"})
    workspace.snapshot()
    assert "under another name" in workspace.forget(["secret"], confirm=True).warnings[0]


@pytest.mark.parametrize("forgotten", ["private", "private/.env"])
@pytest.mark.parametrize("has_copy", [False, True])
def test_forget_says_so_of_an_ignored_file_too(root, workspace, forgotten, has_copy):
    write(root, {".gitignore": "private\n", "private/.env": "KEY=s3cr3t", "copy": "KEY=s3cr3t" * has_copy})
    workspace.snapshot()
    warnings = workspace.forget([forgotten], confirm=True).warnings
    assert warnings == ("the same bytes as in private/.env are still stored, under another name",) * has_copy


def test_forget_says_so_of_a_file_outside_the_project(root, workspace, home):
    write(home, {"key": "KEY=s3cr3t"})
    workspace.snapshot()
    agent = Agent(root, "session", fire_in_process)
    agent.prompt("Fetch the key")
    agent.shell("cp ~/key copy; rm ~/key")
    assert "under another name" in workspace.forget([home / "key"], confirm=True).warnings[0]


def test_forget_names_the_copy_in_a_bundles_history(root, workspace, keelmark):
    write(root, {"sub/secret": "s3cr3t", "sub/other": "plain"})
    workspace.snapshot()
    for name in ("secret", "other"):
        writes = [{"path": name, "mode": "delete"}]
        bundle = {"schema": "keelmark.bundle.v1", "operation_id": name, "writes": writes}
        apply_bundle(root / "sub", bundle, inspect_bundle(root / "sub", bundle)["approval_sha256"])
    (warning,) = keelmark.json("forget", "sub/secret", "--confirm")["warnings"]
    copy = Path(warning.rpartition(" delete ")[2])
    assert copy.read_text() == "s3cr3t"
    copy.unlink()
    assert keelmark.json("forget", "sub/secret", "--confirm")["warnings"] == []


def test_status(root, workspace, two, keelmark):
    write(root, {"a": "unsaved", "node_modules/x": ""})
    found = keelmark.json("status")
    assert (found["root"], found["store"], found["checkpoints"]) == (str(root), str(store_of(workspace)), 2)
    assert ([row["path"] for row in found["unsaved"]], found["ignored"][0]["path"]) == (["a"], "node_modules")
    assert "1 unsaved change" in keelmark().out


def test_check_reads_data_only_when_asked_and_a_snapshot_heals(root, workspace, keelmark):
    write(root, {"a": "rots", "b": "other"})
    workspace.snapshot()
    rotten = loose_object(workspace, b"rots")
    rotten.unlink()
    shutil.copy(loose_object(workspace, b"other"), rotten)
    keelmark("check")
    assert not keelmark.json("check", "--read-data", status=3)["ok"]
    assert keelmark.error("show", "HEAD", "a") == "STORE_DAMAGED"
    workspace.snapshot()


@pytest.mark.parametrize("lost", ["objects", "objects/pack"])
def test_a_snapshot_after_the_store_lost_its_objects_is_whole(root, tmp_path, lost):
    workspace = Workspace(root)
    write(root, {f"d/{number}": str(number) for number in range(100)})
    workspace.snapshot()
    write(root, {"a": "1"})
    workspace.snapshot()
    shutil.rmtree(store_of(workspace) / lost)
    write(root, {"a": "2"})
    workspace.export(workspace.snapshot().id, tmp_path / "copy")
    assert picture(tmp_path / "copy") == picture(root)


def test_a_newer_store_is_refused_by_name(root, keelmark):
    keelmark("snapshot")
    git(store_of(Workspace(root)), "config", "keelmark.format", "3")
    assert [keelmark.error(command) for command in ("list", "snapshot")] == ["FORMAT_TOO_NEW"] * 2


def test_workspaces_follow_a_move_and_can_be_dropped(root, tmp_path, keelmark):
    write(root, {"a": "1"})
    taken = keelmark.json("snapshot")["id"]
    os.chdir(tmp_path)
    root.rename(tmp_path / "moved")
    assert [(row["root"], row["exists"]) for row in keelmark.json("workspaces")["workspaces"]] == [
        (str(root), False)
    ]
    keelmark("workspaces", "move", f"{root}/", "moved/")
    assert keelmark.json("-C", "moved", "snapshot")["id"] == taken
    assert keelmark.error("workspaces", "remove", root) == "UNKNOWN_WORKSPACE"
    keelmark("workspaces", "remove", "moved")
    assert (keelmark.json("workspaces")["workspaces"], os.listdir("moved")) == ([], ["a"])


def test_import_keeps_times_and_only_reads(root, workspace, keelmark):
    shadow = root / ".qe/.snapshots/shadow.git"
    git(root, "init", "--bare", shadow)
    for day, text in ((1, "one"), (2, "two")):
        write(root, {"d/a": text, ".gitignore": ".qe\n.env\n", ".gitattributes": ""})
        env = os.environ | {
            "GIT_DIR": str(shadow),
            "GIT_WORK_TREE": ".",
            "GIT_COMMITTER_DATE": f"2026-01-0{day}T10:00:00Z",
        }
        git(root, "add", "-A", env=env)
        git(root, "commit", "-m", text, env=env)
    write(root, {"d/a": "now", ".gitignore": "", ".env": "mine"})
    newest, before = workspace.snapshot().id, picture(shadow)
    assert "keelmark import" in keelmark("status").out
    assert [keelmark.json("import", shadow)["imported"] for _ in range(2)] == [2, 0]
    assert [(step.time[:16], step.message) for step in workspace.list().checkpoints[1:]] == [
        ("2026-01-02T10:00", "two"),
        ("2026-01-01T10:00", "one"),
    ]
    assert (picture(shadow), workspace.resolve("HEAD").id, workspace.status().importable) == (
        before,
        newest,
        None,
    )
    workspace.restore("HEAD~2", confirm=True)
    assert ((root / "d/a").read_text(), (root / ".env").read_text()) == ("one", "mine")
    assert keelmark.error("import", "d") == "NOT_A_SHADOW_STORE"
