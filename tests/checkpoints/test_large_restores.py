"""The shortcuts of a large restore: objects are read straight from packs, and new files are not read back."""

import os
import shutil
import time

import pytest

from keelmark import KeelmarkError
from keelmark.checkpoints.model import Counts
from keelmark.core import parallel
from keelmark.core.transaction import staging
from support.faults import observed
from support.stores import content, store_of
from support.trees import picture, write

FILES = {f"lib/{number % 3}/{number}": os.urandom(700 * number) for number in range(60)}


@pytest.fixture
def wanted(root, workspace, monkeypatch):
    """The picture of a project whose one folder has been saved in a pack, and then deleted."""
    monkeypatch.setattr(staging, "FILES_IN_TASK", 4)
    monkeypatch.setattr(parallel, "usable_workers", lambda: 2)
    write(root, FILES)
    workspace.snapshot()
    before = picture(root)
    shutil.rmtree(root / "lib")
    return before


def test_the_checkpoint_afterwards_holds_a_write_that_came_just_after_the_swap(root, workspace, wanted):
    edited = root / "lib/1/1"

    def meddle(operation, name):
        if operation == "flush_all":
            time.sleep(0.15)  # long enough for the times of the staged files to be trusted
        elif edited.exists() and edited.read_bytes() != bytes(700):
            times = edited.stat()
            edited.write_bytes(bytes(700))
            os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))

    with observed(meddle):
        after = workspace.restore("HEAD", confirm=True).checkpoint
    assert picture(root) == wanted | {"lib/1/1": (0o100644, bytes(700))}
    assert content(workspace, after, "lib/1/1") == bytes(700)
    assert content(workspace, after, "lib/2/59") == FILES["lib/2/59"]
    assert not workspace.snapshot().created
    assert workspace.check(read_data=True).ok


def test_damage_in_a_pack_stops_it_with_nothing_changed(root, workspace, wanted):
    packs = {pack: pack.read_bytes() for pack in (store_of(workspace) / "objects/pack").glob("*.pack")}
    for pack, data in packs.items():
        pack.chmod(0o600)
        pack.write_bytes(data[: len(data) // 2] + bytes(10) + data[len(data) // 2 + 10 :])
    with pytest.raises(KeelmarkError) as failure:
        workspace.restore("HEAD", confirm=True)
    assert (failure.value.code, picture(root)) == ("STORE_DAMAGED", {})
    for pack, data in packs.items():
        pack.write_bytes(data)
    workspace.restore("HEAD", confirm=True)
    assert picture(root) == wanted


def test_the_checkpoints_around_it_count_both_directions(workspace, wanted):
    workspace.restore("HEAD", confirm=True)
    after, before = (step.changes for step in workspace.list(2).checkpoints)
    assert (after, before) == (Counts(added=60), Counts(deleted=60))


def test_a_long_plan_has_one_row_for_a_folder_that_comes_back(root, workspace, keelmark):
    write(root, {f"src/lib/{number % 3}/{number}": str(number) for number in range(210)})
    write(root, {"src/a": "a", "src/library": "b", "one/only": "c"})
    workspace.snapshot()
    shutil.rmtree(root / "src/lib")
    shutil.rmtree(root / "one")
    (root / "src/library").unlink()
    write(root, {"new/x": "x", "new/y": "y"})
    workspace.snapshot()
    rows = [" ".join(line.split()) for line in keelmark("undo").out.splitlines()]
    assert rows[1:-1] == [
        "delete +0 -1 new/x",
        "delete +0 -1 new/y",
        "bring back +1 -0 one/only",
        "bring back src/lib/ (210 paths)",
        "bring back +1 -0 src/library",
        "214 paths, +212 -2 lines",
    ]
    assert len(keelmark.json("undo")["write"]) == 212
