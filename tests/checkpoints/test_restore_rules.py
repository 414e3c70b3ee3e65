"""The numbered rules of restore in docs/rewind.md."""

import itertools
import os
import shutil

import pytest

from keelmark import ConflictError, KeelmarkError, Workspace
from support.faults import kill_at, observed
from support.privileges import unprivileged
from support.stores import content, ids, loose_object, object_at
from support.trees import git, picture, write


@pytest.fixture
def good(root, workspace):
    write(root, {"a.txt": "a", "src/b.txt": "b", "same.txt": "same"})
    return workspace.snapshot().id


def test_1_a_preview_writes_nothing(root, tmp_path, good, keelmark):
    write(root, {"a.txt": "wrecked", "new.txt": "n"})
    before = picture(tmp_path)
    plan = keelmark.json("restore", good)
    assert (plan["applied"], plan["write"], plan["delete"], plan["safety"]) == (
        False,
        ["a.txt"],
        ["new.txt"],
        None,
    )
    assert picture(tmp_path) == before


def test_2_later_files_are_deleted_unless_kept(root, workspace, good):
    before = picture(root)
    write(root, {"a.txt": "wrecked", "out/new.txt": "n"})
    workspace.snapshot()
    kept = workspace.restore(good, confirm=True, keep_new=True)
    assert (kept.write, kept.delete) == (("a.txt",), ())
    assert "out/new.txt" in kept.kept and (root / "out/new.txt").exists()
    assert workspace.restore(good, confirm=True).delete == ("out/new.txt",)
    assert picture(root) == before


def test_2_only_the_chosen_paths_change(root, good):
    shutil.rmtree(root / "src")
    write(root, {"a.txt": "stays wrecked"})
    Workspace(root).restore(good, ["src/b.txt"], confirm=True)
    assert ((root / "src/b.txt").read_text(), (root / "a.txt").read_text()) == ("b", "stays wrecked")


def test_3_unsaved_changes_need_force(root, workspace, good, keelmark):
    write(root, {"a.txt": "unsaved", "new.txt": "unsaved"})
    (root / "src/b.txt").unlink()
    before = picture(root)
    refusal = keelmark.json("restore", good, "--confirm", status=1)
    assert (refusal["error"]["code"], refusal["needs_force"]) == ("NEEDS_FORCE", ["a.txt", "new.txt"])
    assert (picture(root), ids(workspace)) == (before, [good])
    assert keelmark.json("restore", good, "--yes", "--force")["applied"]
    assert (root / "a.txt").read_text() == "a"


@pytest.mark.parametrize("pruned", [False, True])
def test_3_the_users_own_edits_need_force(root, workspace, good, monkeypatch, pruned):
    workspace.pin(good, "good")
    write(root, {"a.txt": "by hand"})
    workspace.snapshot(source="outside", force=True)
    for text in ("one", "two"):
        write(root, {"src/b.txt": text})
        workspace.snapshot(source="edit", force=True)
    if pruned:
        monkeypatch.setenv("KEELMARK_MAX_SNAPSHOTS", "1")
        assert workspace.prune().kept == 2
    assert "a.txt" in workspace.restore(good).needs_force
    assert pruned or workspace.restore(good).needs_force == ("a.txt",)


def test_4_a_path_that_the_checkpoints_rules_ignore_is_kept(root, workspace):
    write(root, {".gitignore": "data/\n"})
    good = workspace.snapshot().id
    write(root, {".gitignore": "", "data/p": "precious"})
    workspace.snapshot()
    result = workspace.restore(good, confirm=True)
    assert (result.delete, result.kept_reasons["data/p"]) == ((), "ignored")
    assert (root / "data/p").read_text() == "precious"


@pytest.mark.parametrize("holds", ["node_modules/x", ".git/HEAD"])
def test_4_a_folder_that_holds_something_left_out_is_not_replaced(root, workspace, good, holds):
    (root / "a.txt").unlink()
    write(root, {f"a.txt/{holds}": "precious", "a.txt/plain": "p"})
    before = picture(root, skip=())
    result = workspace.restore(good, confirm=True, force=True)
    assert "a.txt" in result.kept
    assert picture(root, skip=()) == before


@pytest.mark.parametrize(
    "hide",
    [
        {".gitignore": "a.txt\n"},
        {".keelmark.toml": "max_file_size = 30"},
        {".keelmark.toml": 'exclude = ["a.txt"]'},
    ],
)
def test_5_what_is_overwritten_is_saved_whatever_its_size_or_status(root, workspace, good, hide):
    write(root, {"a.txt": "x" * 100, **hide})
    workspace.snapshot()
    result = workspace.restore(good, ["a.txt"], confirm=True, force=True)
    assert content(workspace, result.safety, "a.txt") == b"x" * 100
    assert (root / "a.txt").read_text() == "a"
    workspace.undo(confirm=True)
    assert (root / "a.txt").read_text() == "x" * 100


def test_5_a_safety_copy_that_had_rotted_is_stored_again(root, workspace, good):
    write(root, {"a.txt": "only copy"})
    workspace.snapshot()
    rotten = loose_object(workspace, b"only copy")
    rotten.chmod(0o600)
    rotten.write_bytes(b"rot")
    result = workspace.restore(good, confirm=True)
    assert content(workspace, result.safety, "a.txt") == b"only copy"


def test_6_a_concurrent_write_puts_everything_back(root, workspace, good, keelmark):
    write(root, {"a.txt": "wrecked", "src/b.txt": "wrecked"})
    workspace.snapshot()

    def agent(operation, name):
        if (operation, name) == ("write", "src/b.txt"):
            write(root, {"src/b.txt": "still writing"})

    with observed(agent):
        assert keelmark.error("restore", good, "--confirm", status=75) == "TARGET_CHANGED"
    assert [(root / name).read_text() for name in ("a.txt", "src/b.txt")] == ["wrecked", "still writing"]
    assert sorted(os.listdir(root)) == ["a.txt", "same.txt", "src"]


def test_6_after_a_crash_the_next_command_says_so_and_the_same_command_finishes(
    root, workspace, good, keelmark
):
    before = picture(root)
    for number in itertools.count(10, 3):
        write(root, {"a.txt": "wrecked", "src/b.txt": "wrecked"})
        assert kill_at(number, lambda: workspace.restore("HEAD", confirm=True, force=True))
        if (root / "a.txt").read_text() == "a":
            break
    assert "`keelmark restore HEAD` was interrupted" in keelmark("list").err
    earlier = ids(workspace)
    assert keelmark.json("restore", "HEAD", "--confirm")["safety"] not in earlier
    assert picture(root) == before
    assert keelmark("list").err == ""


def test_7_it_never_writes_through_a_symlink(root, tmp_path, workspace, good):
    write(tmp_path, {"outside/b.txt": "not yours", "outside/a.txt": "not yours"})
    shutil.rmtree(root / "src")
    (root / "src").symlink_to(tmp_path / "outside")
    (root / "a.txt").unlink()
    (root / "a.txt").symlink_to(tmp_path / "outside/a.txt")
    outside = picture(tmp_path / "outside")
    workspace.restore(good, ["src/b.txt", "a.txt"], confirm=True, force=True)
    assert picture(tmp_path / "outside") == outside
    assert (root / "src/b.txt").read_text() == "b" and not (root / "src").is_symlink()


def test_7_files_that_match_are_not_touched(root, workspace, good):
    os.utime(root / "same.txt", (1, 1))
    before = (root / "same.txt").stat()
    write(root, {"a.txt": "wrecked"})
    workspace.restore(good, confirm=True, force=True)
    after = (root / "same.txt").stat()
    assert (after.st_ino, after.st_mtime_ns, after.st_ctime_ns) == (before.st_ino, 10**9, before.st_ctime_ns)


def test_a_deleted_project_comes_back(root, tmp_path, workspace, good, keelmark, monkeypatch):
    git(tmp_path, "init")  # an enclosing repository must not take the question over
    before = picture(root)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(root)
    assert keelmark.json("-C", root, "list")["checkpoints"][0]["id"] == good
    assert keelmark.json("-C", root, "restore", "HEAD")["write"] == ["a.txt", "same.txt", "src/b.txt"]
    assert not root.exists()
    assert "was made again" in keelmark("-C", root, "restore", "HEAD", "--confirm").err
    assert picture(root) == before


def test_a_tracked_but_ignored_file_stays_protected_when_its_repository_is_gone(root, workspace):
    git(root, "init")
    write(root, {".gitignore": "*.log\n", "t.log": "tracked"})
    git(root, "add", "-f", "t.log")
    workspace.snapshot()
    shutil.rmtree(root)
    result = workspace.restore("HEAD", confirm=True)
    assert workspace.undo(result.checkpoint).delete == (".gitignore", "t.log")
    assert not workspace.snapshot().created


def test_a_root_that_is_another_folder_is_warned_of(root, workspace, good):
    assert workspace.restore(good).warnings == ()
    shutil.rmtree(root)
    root.mkdir()
    assert "no longer the same folder" in workspace.restore(good).warnings[0]


def test_a_stale_plan_is_refused(root, workspace, good):
    write(root, {"a.txt": "one"})
    plan = workspace.restore(good).plan
    write(root, {"a.txt": "two"})
    with pytest.raises(ConflictError) as refusal:
        workspace.restore(good, confirm=True, force=True, plan=plan)
    assert refusal.value.code == "PLAN_CHANGED"
    assert workspace.restore(good, confirm=True, force=True, plan=workspace.restore(good).plan).applied


def test_an_unreadable_file_is_never_overwritten(root, good, keelmark):
    write(root, {"a.txt": "cannot be saved", "src/b.txt": "wrecked"})
    (root / "a.txt").chmod(0)
    with unprivileged():
        result = keelmark.json("restore", good, "--confirm", "--force", status=2)
    assert (result["write"], result["kept_reasons"]) == (["src/b.txt"], {"a.txt": "permission_denied"})
    assert (root / "a.txt").read_text() == "cannot be saved"


@pytest.mark.parametrize("path", ["/etc/passwd", "../elsewhere", ":(glob)*", ""])
def test_a_path_outside_the_workspace_is_refused(workspace, good, path):
    with pytest.raises(KeelmarkError) as refusal:
        workspace.restore(good, [path])
    assert refusal.value.code == "INVALID_PATH"


def test_paths_are_literal_and_relative_to_the_current_folder(root, workspace, keelmark):
    write(root, {"app/[slug].tsx": "1", "app/s.tsx": "1", "top": "1"})
    workspace.snapshot()
    write(root, {"app/[slug].tsx": "2", "app/s.tsx": "2", "top": "2"})
    assert keelmark.json("-C", "app", "restore", "HEAD", "[slug].tsx", "../top")["write"] == [
        "app/[slug].tsx",
        "top",
    ]
    assert keelmark.error("restore", "HEAD", "app/*") == "PATH_NOT_FOUND"


def test_3_an_edit_that_damage_hides_still_needs_force(root, workspace, good, keelmark):
    write(root, {"src/b.txt": "my own edit"})
    mine = workspace.snapshot(source="outside", force=True).id
    write(root, {"src/more.txt": "the agent's"})
    workspace.snapshot(source="shell", force=True)
    folder = object_at(workspace, f"{mine}:files/src")
    folder.rename(aside := root.parent / "aside")
    assert "src/b.txt" in keelmark.json("restore", good)["needs_force"]
    assert keelmark.error("restore", good, "--confirm") == "NEEDS_FORCE"
    assert (root / "src/b.txt").read_text() == "my own edit"
    aside.rename(folder)
