"""MCP results name ignored files, and never hold what is in them."""

import pytest

from keelmark import Workspace
from support.private_files import NAMES, SECRET, play_a_turn
from support.trees import git, write


def test_no_tool_gives_an_ignored_files_contents(root, agent):
    play_a_turn(root)
    *steps, start = (each.id for each in Workspace(root).list().checkpoints)
    results = [agent("show_step", ref=each) for each in (start, *steps)]
    results += [agent("preview_undo", ref=each, all_parts=True) for each in steps]
    results += [agent("preview_rewind", **how) for how in ({}, {"markers": True}, {"keep_conflicts": True})]
    results += [agent("diff_checkpoints", ref=start, other=other) for other in (None, steps[0])]
    results += [agent("preview_restore", ref=start, all_parts=True), agent("search", text="walrus")]
    assert all(name in str(results) for name in NAMES) and "ordinary walrus" in str(results)
    results += [agent.attempt("blame", path=name) for name in NAMES]
    results += [agent.attempt("read_old_file", ref=ref, path=name) for ref in steps for name in NAMES]
    assert [each for each in results if SECRET in str(each)] == []
    assert {agent.error("read_old_file", ref=start, path=name) for name in NAMES[:-1]} == {"PATH_PRIVATE"}


@pytest.mark.parametrize("has_checkpoints", [False, True])
def test_a_bundles_diff_has_no_line_of_an_ignored_file(root, agent, has_checkpoints):
    git(root, "init")
    write(root, {".gitignore": ".env\n", "sub/.env": f"A=1\nKEY={SECRET}\n", "sub/a": "plain\n"})
    (root / "sub/link").symlink_to(".env")
    if has_checkpoints:
        Workspace(root).snapshot()
    for writes in (
        [{"path": ".env", "mode": "delete"}],
        [{"path": ".env", "mode": "append", "content": "B=2\n"}],
        [{"path": ".env", "mode": "edit", "edits": [{"old": "A=1", "new": "A=2"}]}],
        [{"path": ".env", "mode": "delete"}, {"path": "guess", "mode": "create", "content": "A=1\nKEY=\n"}],
        [{"path": "copy", "mode": "create", "content_file": "sub/.env"}],
        [{"path": "copy", "mode": "create", "content_file": "sub/link"}],
    ):
        writes = [*writes, {"path": "a", "mode": "delete"}]
        bundle = {"schema": "keelmark.bundle.v1", "operation_id": "op", "writes": writes}
        diff = agent("inspect_bundle", bundle=bundle, root="sub")["diff"]
        assert SECRET not in diff and "(contents are private)" in diff and "-plain" in diff
