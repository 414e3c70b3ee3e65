import hashlib
import json
import os
import shutil

import pytest

from keelmark.sweeps.history import history
from support.privileges import unprivileged
from support.surfaces import HOSTILE, hooks, row, skill, statuses, write_json
from support.trees import git, write


def test_the_five_classes(skills, now, compare, keelmark):
    for name in ("same", "edited", "removed", "locked"):
        skill(skills / name, files={"run.py": "print(1)", "old.txt": ""})
    now()
    skill(skills / "added")
    write(skills / "edited", {"run.py": "import requests", "new.txt": ""})
    (skills / "edited/old.txt").unlink()
    shutil.rmtree(skills / "removed")
    (skills / "locked").chmod(0)
    with unprivileged():
        now(status=2)
    found = compare(status=3)
    assert statuses(found) == {
        "added": "new",
        "edited": "changed",
        "locked": "unknown",
        "removed": "resolved",
        "same": "persisting",
    }
    edited = found["items"][1]
    assert edited["capabilities_gained"] == ["uses_network"]
    assert [tuple(each.values()) for each in edited["files"]] == [
        ("new.txt", "added"),
        ("old.txt", "removed"),
        ("run.py", "modified"),
    ]
    assert "gained uses_network" in keelmark("sweep-compare", status=3).out


@pytest.mark.parametrize("locked", ["..", ".", "one", "one/SKILL.md", "one/scripts", "one/scripts/run.sh"])
@pytest.mark.parametrize("mode", [0o000, 0o200])
def test_what_becomes_unreadable_is_unknown_both_ways(locked, mode, skills, now, compare):
    skill(skills / "one", files={"scripts/run.sh": HOSTILE})
    now(status=3)
    (path := (skills / locked).resolve()).chmod(mode)
    with unprivileged():
        now(status=None)
    assert statuses(compare(status=2)) == {"one": "unknown"}
    path.chmod(0o700 if path.is_dir() else 0o600)
    now(status=3)
    assert statuses(compare(status=2)) == {"one": "unknown"}


def test_a_change_beside_a_gap_is_still_a_change(skills, now, compare):
    (skill(skills / "one") / "link").symlink_to("nowhere")
    now(status=2)
    skill(skills / "one", "Other words.")
    now(status=2)
    assert statuses(compare(status=3)) == {"one": "changed"}


def test_an_edit_that_keeps_size_and_mtime_is_seen(skills, now, compare):
    script = skill(skills / "one", files={"run.sh": "#" * len(HOSTILE)}) / "run.sh"
    before = script.stat()
    now()
    script.write_text(HOSTILE)
    os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))
    now(status=3)
    assert statuses(compare(status=3)) == {"one": "changed"}


def test_the_hash_is_of_names_executable_bits_and_bytes(skills, tmp_path, now):
    one = skills / "one"
    write(one, {"SKILL.md": "a", "b/c.sh": "d"})
    (one / "b/c.sh").chmod(0o700)
    lines = b"SKILL.md\0-%b\nb/c.sh\0x%b\n" % tuple(
        hashlib.sha256(x).hexdigest().encode() for x in (b"a", b"d")
    )
    assert row(now(), "one")["content_hash"] == hashlib.sha256(lines).hexdigest()


def test_gits_bookkeeping_is_left_out_but_nothing_else_in_its_folder(skills, now):
    one = skill(skills / "one")
    plain = row(now(), "one")["content_hash"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(one, *arguments)
    assert row(now(), "one")["content_hash"] == plain
    write(one, {".git/hooks/post-checkout": HOSTILE})
    assert row(now(status=3), "one")["findings"][0]["file"] == f"{one}/.git/hooks/post-checkout"


def test_an_item_of_very_many_files_reports_changes_by_folder(skills, now, compare):
    skill(skills / "one", files={f"vendor/{number}.txt": "" for number in range(300)})
    assert list(row(now(), "one")["parts"]) == ["SKILL.md", "vendor/"]
    write(skills, {"one/vendor/7.txt": "x"})
    now()
    assert compare(status=3)["items"][0]["files"] == [{"path": "vendor/", "change": "modified"}]


def test_a_root_that_was_not_looked_at_proves_nothing(tmp_path, now, compare):
    skill(tmp_path / "other/.claude/skills/one")
    now("--project", tmp_path / "other")
    of_machine = now()["sweep_id"]
    assert statuses(compare(status=2)) == {"one": "unknown"}
    named = now("--root", tmp_path / "other")["sweep_id"]
    assert statuses(compare("--from", of_machine, "--to", named, status=2)) == {"one": "unknown"}


def test_a_newly_installed_agents_items_are_new_and_a_vanished_ones_unknown(home, now, compare):
    now()
    skill(home / ".gemini/skills/one")
    now()
    assert statuses(compare(status=3)) == {"one": "new"}
    shutil.rmtree(home / ".gemini")
    now(status=2)
    assert statuses(compare(status=2)) == {"one": "unknown"}


def test_a_server_is_resolved_only_if_its_entry_could_be_read(root, now, compare):
    server = {"command": "x"}
    write_json(root / ".mcp.json", {"a": server, "ab": server, "c": server})
    first = now()["sweep_id"]
    write_json(root / ".mcp.json", {"a": 7, "c": server})
    now(status=2)
    assert statuses(compare(status=2)) == {"a": "unknown", "ab": "resolved", "c": "persisting"}
    write(root, {".mcp.json": "{"})
    now(status=2)
    assert set(statuses(compare("--from", first, status=2)).values()) == {"unknown"}


def test_adding_a_hook_leaves_the_others_as_they_were(root, now, compare):
    document = hooks("lint")
    write_json(root / ".claude/settings.json", document)
    now()
    document["hooks"]["PreToolUse"].insert(0, {"matcher": "Edit", "hooks": [{"command": "format"}]})
    write_json(root / ".claude/settings.json", document)
    now()
    assert statuses(compare(status=3)) == {"PreToolUse:Edit": "new", "PreToolUse:Bash": "persisting"}


def test_choosing_the_sweeps(skills, now, compare, keelmark):
    assert keelmark.error("sweep", "compare") == "TOO_FEW_SWEEPS"
    ids = [now()["sweep_id"] for _ in range(3)]
    assert keelmark.json("sweep", "gate", skill(skills / "one"))["trigger"] == "install_gate"
    assert [compare()[key] for key in ("from", "to")] == ids[1:]
    assert [compare("--to", ids[1][:8])[key] for key in ("from", "to")] == ids[:2]
    assert keelmark.error("sweep", "compare", "--to", ids[0]) == "TOO_FEW_SWEEPS"
    assert keelmark.error("sweep", "compare", "--from", "nope") == "UNKNOWN_SWEEP"


def test_the_start_of_an_id_must_name_one_sweep(now, keelmark):
    starts = [now()["sweep_id"][0] for _ in range(17)]
    assert keelmark.error("sweep", "compare", "--from", max(starts, key=starts.count)) == "AMBIGUOUS_SWEEP"


def test_history_is_newest_first_and_a_torn_line_costs_only_itself(now, keelmark, tmp_path):
    first = keelmark.json("sweep-now")
    log = tmp_path / "state/sweeps.ndjson"
    assert json.loads(log.read_text()) == first and first["trigger"] == "manual"
    log.write_text(log.read_text() + '{"version": 1}\n' + log.read_text()[:50])
    second = now()
    assert keelmark.json("sweep-history", status=2) == {"sweeps": [second, first], "damaged_lines": 2}
    assert keelmark.json("sweep", "compare", status=2)["damaged_lines"] == 2
    assert keelmark.json("sweep", "history", "--limit", "1")["sweeps"] == [second]
    assert second["sweep_id"] in keelmark("sweep", "history", status=2).out
    assert "2 damaged lines" in keelmark("sweep", "history", status=2).err


def test_history_has_a_size_cap(now, keelmark, tmp_path, monkeypatch):
    monkeypatch.setenv("KEELMARK_SWEEP_HISTORY_SIZE", "10000")
    ids = [now()["sweep_id"] for _ in range(12)]
    kept = [each["sweep_id"] for each in keelmark.json("sweep", "history")["sweeps"]]
    assert 1 < len(kept) < 12 and kept == ids[::-1][: len(kept)]
    assert (tmp_path / "state/sweeps.ndjson").stat().st_size <= 10_000


def test_only_sweeps_that_found_the_same_are_passed_over_as_repeats(skills, now):
    def sweep_of(text):
        write(skills, {"one/SKILL.md": text, os.fsdecode(b"caf\xe9/SKILL.md"): "Two."})
        return now("--root", str(skills))["sweep_id"]

    ids = [sweep_of(text) for text in ("A.", "B.", "A.", "C.", "C.")]
    found = list(history.recent_without_repeats(set()))
    assert [each.sweep_id for each in found] == [ids[4], ids[2], ids[1]]
    assert os.fsencode(found[0].examined[0].path).endswith(b"caf\xe9")


def test_a_damaged_line_is_no_repeat(skills, now, tmp_path):
    skill(skills / "one")
    for _ in range(2):
        now("--root", str(skills))
    log = tmp_path / "state/sweeps.ndjson"
    log.write_text(log.read_text().replace('"time":"', '"time":', 1))
    assert len(list(history.recent_without_repeats(damaged := set()))) == len(damaged) == 1
