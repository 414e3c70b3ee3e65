"""Large files are stored in pieces, which nobody but the store can tell."""

import io
import random
import shutil
import subprocess
import tarfile

import pytest

from keelmark import KeelmarkError, Workspace
from keelmark.checkpoints.store import contents
from support.stores import content, store_of
from support.trees import git, picture, write

DATA = random.Random(1).randbytes(contents.IN_PIECES_FROM + 12345)
CHANGES = {
    "overwritten": DATA[:2_000_000] + b"changed" + DATA[2_000_007:],
    "inserted": b"a new first line\n" + DATA,
    "appended": DATA + b"more",
    "cut": DATA[:1000] + DATA[3000:],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_small_change_costs_little(root, workspace, change):
    write(root, {"d/big": DATA})
    first = workspace.snapshot().id
    size = workspace.status().store_bytes
    write(root, {"d/big": CHANGES[change]})
    assert workspace.snapshot().changes.modified == 1
    assert workspace.status().store_bytes - size < 300_000
    assert (content(workspace, first, "d/big"), content(workspace, "HEAD", "d/big")) == (
        DATA,
        CHANGES[change],
    )


@pytest.mark.parametrize("mode", [0o644, 0o755, 0o600])
def test_it_comes_back_with_its_mode_and_an_odd_name(root, tmp_path, workspace, mode):
    write(root, {".GIT": DATA, "twin": DATA})
    (root / ".GIT").chmod(mode)
    good, wanted = workspace.snapshot().id, picture(root)
    assert workspace.status().unsaved == ()
    (root / ".GIT").unlink()
    (root / "twin").unlink()
    write(root, {"twin/now a folder": "x"})
    workspace.restore(good, confirm=True, force=True)
    workspace.export(good, tmp_path / "out")
    assert picture(root) == picture(tmp_path / "out") == wanted


def test_one_that_was_stored_whole_is_not_modified(root, workspace, monkeypatch):
    write(root, {"big": DATA})
    with monkeypatch.context() as version_1:
        version_1.setattr(contents, "IN_PIECES_FROM", 1 << 40)
        first = workspace.snapshot().id
    write(root, {"big": DATA})
    assert workspace.snapshot().reason == "unchanged"
    write(root, {"big": CHANGES["cut"]})
    workspace.snapshot()
    workspace.undo(confirm=True)
    assert workspace.diff(first, "HEAD").changes == ()


def test_stock_git_can_join_the_pieces(root, workspace):
    write(root, {"big": DATA})
    command = ["git", f"--git-dir={store_of(workspace)}", "archive", f"{workspace.snapshot().id}:files/big"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        assert b"".join(archive.extractfile(each).read() for each in archive if each.isfile()) == DATA


def test_a_lost_piece_is_an_error_until_a_snapshot_stores_it_again(root, workspace):
    write(root, {"big": DATA})
    workspace.snapshot()
    write(root, {"big": CHANGES["overwritten"]})
    head = workspace.snapshot().id
    store = store_of(workspace)
    listed = git(store, "ls-tree", "-r", f"{head}:files/big").splitlines()
    pieces = [store / "objects" / line[12:14] / line[14:52] for line in listed]
    next(piece for piece in pieces if piece.exists()).unlink()
    with pytest.raises(KeelmarkError, match="damaged"):
        content(workspace, head, "big")
    assert [problem.checkpoints for problem in workspace.check().problems] == [(head,)]
    assert workspace.snapshot().reason == "unchanged"
    assert content(workspace, head, "big") == CHANGES["overwritten"]


def test_it_comes_back_without_its_ref_though_the_restore_writes_a_pack(root):
    write(root, {"data/big": DATA, ".gitignore": "db\n", "db": "small"})
    write(root, {".keelmark.toml": 'max_ignored_size = "1MB"\n'})
    (workspace := Workspace(root)).snapshot()
    shutil.rmtree(store_of(workspace) / "refs/pieces")
    shutil.rmtree(root / "data")
    write(root, {"db": DATA[:2_000_000]})
    workspace.restore("HEAD", all_parts=True, force=True, confirm=True)
    assert (root / "data/big").read_bytes() == DATA
