import itertools
import os
import shutil

import pytest

from keelmark import ConflictError, KeelmarkError
from keelmark.core.commit import Change, Kind, Receipt, Version, commit, interrupted, read_version, recover
from keelmark.core.hashing import sha256
from keelmark.core.walk import Tree
from support.faults import fail_at, kill_at, observed
from support.privileges import unprivileged
from support.trees import picture, write

OLD = {"edit": "1", "drop": "2", "to_folder": "3", "to_file/inner": "4", "sub/edit": "5"}


def build(root):
    for entry in root.iterdir():
        shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    write(root, OLD)


def change_everything(root, receipt=None):
    def file(data, mode=0o644):
        return Version(Kind.FILE, mode, sha256(data)), lambda: [data]

    wanted = {
        "edit": file(b"one", 0o750),
        "drop": (None,),
        "to_folder": (Version(Kind.FOLDER, 0o555),),
        "to_folder/new": file(b"new"),
        "to_file/inner": (None,),
        "to_file": file(b"flat"),
        "sub": (Version(Kind.FOLDER, 0o700),),
        "sub/edit": file(b"five"),
        "link": (Version(Kind.LINK, 0, sha256(b"edit")), lambda: [b"edit"]),
    }
    with Tree(root) as tree:
        changes = [Change(path, read_version(tree, path), *new) for path, new in wanted.items()]
        commit(tree, changes, label="test", receipt=receipt)


@pytest.fixture(params=["native", "portable"])
def states(request, root):
    if request.param == "portable":
        request.getfixturevalue("without_native_calls")
    build(root)
    old = picture(root)
    change_everything(root)
    new = picture(root)
    build(root)
    return old, new


def test_makes_every_kind_of_change(states):
    assert states[1] == {
        "edit": (0o100750, b"one"),
        "to_folder": (0o40555, None),
        "to_folder/new": (0o100644, b"new"),
        "to_file": (0o100644, b"flat"),
        "sub": (0o40700, None),
        "sub/edit": (0o100644, b"five"),
        "link": (0o120777, "edit"),
    }


@pytest.mark.parametrize("fault_at", [fail_at, kill_at])
def test_a_fault_at_any_write_leaves_all_old_or_all_new(root, tmp_path, states, fault_at):
    old, new = states
    receipt = tmp_path / "receipt"
    for number in itertools.count(1):
        build(root)
        receipt.unlink(missing_ok=True)
        hit = fault_at(number, lambda: change_everything(root, Receipt(str(receipt), "done")))
        # Recovery is interrupted too, a little later each time.
        for later in itertools.count(1, 3):
            if not fault_at(later, lambda: recover(root)):
                break
        assert picture(root) == (new if receipt.exists() else old), number
        assert interrupted(root) == []
        if not hit:
            break
    assert number > 30


@pytest.mark.parametrize("moment", ["write", "exchange"])
def test_a_write_by_someone_else_puts_everything_back_and_survives(root, states, moment):
    def intrude(operation, name):
        if (operation, name) == (moment, "edit") and not intruded:
            intruded.append((root / "edit").write_text("theirs"))

    intruded = []

    with observed(intrude), pytest.raises(ConflictError, match="edit changed"):
        change_everything(root)
    assert picture(root) == states[0] | {"edit": (0o100644, b"theirs")}


def test_recovery_keeps_a_file_edited_after_the_crash(root, states):
    for number in itertools.count(1):
        kill_at(number, lambda: change_everything(root))
        if (root / "edit").exists() and (root / "edit").read_text() == "one":
            break
        recover(root)
    (root / "edit").write_text("theirs")
    assert interrupted(root.parent) == ["test"]
    (settled,) = recover(root)
    assert settled.kept == ("edit",)
    assert picture(root) == states[0] | {"edit": (0o100750, b"theirs")}


def test_a_read_only_folder_is_named(root):
    build(root)
    os.chmod(root / "sub", 0o555)
    before = picture(root)
    with unprivileged(), pytest.raises(KeelmarkError, match="sub/edit") as failure:
        change_everything(root)
    assert failure.value.code == "PERMISSION_DENIED"
    assert picture(root) == before
