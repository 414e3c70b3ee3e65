import shutil
import time
from pathlib import Path

from keelmark import capture_cohort
from records.team import address, mer, reply
from support.http import serving
from support.trees import write

OLD_RECORD = Path(__file__).with_name("older") / "MER-2025-007.md"


def test_ids_follow_the_file_whatever_order_the_replies_come_in(team, monkeypatch):
    def answer(request):
        number = int(request.path.rpartition("x")[2], 16)
        time.sleep(0.05 if number % 7 == 0 else 0)
        return (403, b"") if number == 5 else (200, reply(10 if number % 10 == 0 else 80, og_score=number))

    lines = [f"  w{n}: {'' if n == 3 else address(n)}\n" for n in range(150, 0, -1)]
    write(team.path, {"wallets.yaml": "wallets:\n" + "".join(lines)})
    steps = []
    with serving(answer) as service:
        monkeypatch.setenv("SCORE_API_URL", service.url)
        result = capture_cohort(team.root, progress=lambda _, done, total: steps.append((done, total)))

    assert (result.total, result.created, result.skipped_low, result.failed) == (150, 134, 15, 1)
    assert [each.alias for each in result.records] == [f"w{n}" for n in range(150, 0, -1)]
    assert result.records[-3].error.code == "INVALID_WALLET"
    made = [each for each in result.records if each.created]
    assert [each.id for each in made] == team.indexed() == team.files() == [mer(n) for n in range(1, 135)]
    for number, each in enumerate(made, 1):
        assert f"| OG Score | {'unavailable' if each.alias == 'w5' else each.alias[1:]} |" in team.text(
            number
        )
    assert team.front(1)["cohort_id"] == team.front(134)["cohort_id"] == result.cohort_id
    assert steps == [(done, 149) for done in range(1, 150)]
    assert len(team.log("observer.snapshot_captured")) == 134


def test_no_wallets_is_an_error(team, keelmark):
    assert keelmark.error("record", "capture", "--cohort") == "NO_WALLETS"


def test_a_record_that_fails_stops_no_other(team, keelmark):
    for number, alias in enumerate(["ada", "bad", "cy"], 1):
        team.add(alias, number)
    keelmark("record", "init", "--template")
    with (team.path / "templates/record.md.j2").open("a") as template:
        template.write("{{ 1 / 0 if alias == 'bad' }}")
    assert (
        "3 wallets: 2 created, 0 skipped, 1 failed."
        in keelmark("record", "capture", "--cohort", status=2).out
    )
    assert team.files() == team.indexed() == [mer(1), mer(3)]


def rows(team, number):
    return [line for line in team.section(number, "Model Diff").splitlines()[2:] if line.startswith("|")]


def test_deltas_are_signed_and_exact(team, keelmark):
    team.add("ada", 1)
    keelmark("record", "capture", "ada")
    team.add(
        "ada",
        1,
        combined_score=87.3,
        og_score=69.5,
        onchain_score=4,
        overall_rank=7,
        elite_tier_display="Top",
    )
    keelmark("record", "capture", "ada", "--diff", mer(1))
    assert f"## Model Diff: vs {mer(1)}\n" in team.text(2)
    assert rows(team, 2) == [
        "| Combined Score | 85.1 | 87.3 | +2.2 |",
        "| OG Score | 70 | 69.5 | -0.5 |",
        "| NFT Score | 0 | 0 | 0 |",
        "| Onchain Score | N/A | 4 | N/A |",
        "| Overall Rank | #12 | #7 | -5 |",
        "| Crowd Tier | Devoted | Devoted | unchanged |",
        "| Elite Tier | N/A | Top | changed |",
    ]
    assert keelmark.json("record", "show", mer(2))["scores"]["combined_score"] == 87.3


def test_an_outage_on_either_side_is_no_change_of_score(team, keelmark):
    team.add("ada", 1)
    shutil.rmtree(team.path / "scores")
    keelmark("record", "capture", "ada", status=2)
    team.add("ada", 1)
    keelmark("record", "capture", "ada", "--diff", mer(1))
    assert all(row.endswith("| unavailable |") for row in rows(team, 2))


def test_a_record_in_the_older_style_is_valid_and_a_baseline(team, keelmark):
    team.add("ada", 0xAB)
    write(team.timeline, {OLD_RECORD.name: OLD_RECORD.read_bytes()})
    assert keelmark.json("record", "capture", "ada", "--diff", "MER-2025-007")["warnings"] == []
    assert [row.split(" | ")[1::2] for row in rows(team, 1)] == [
        *(["1085.1", "-1000 |"], ["60", "+10 |"], ["N/A", "N/A |"], ["N/A", "N/A |"]),
        *(["#1012", "-1000 |"], ["Curious", "changed |"], ["N/A", "unchanged |"]),
    ]
    assert keelmark.json("record", "validate")["checked"] == 2
    assert keelmark.json("record", "show", "MER-2025-007")["wallets"][0]["screenshot"] is None


def test_a_missing_or_empty_baseline_makes_no_record(team, keelmark):
    team.add("ada", 1)
    write(team.timeline, {"MER-2025-001.md": "---\nid: MER-2025-001\n---\n", "MER-2025-002.md": "notes"})
    codes = {"MER-2025-009": "RECORD_NOT_FOUND", "../wallets": "RECORD_NOT_FOUND", "": "RECORD_NOT_FOUND"}
    for baseline, code in (
        codes | {"MER-2025-001": "INVALID_BASELINE", "MER-2025-002": "RECORD_UNREADABLE"}
    ).items():
        for whom in ("ada", "--cohort"):
            assert keelmark.error("record", "capture", whom, "--diff", baseline) == code
    assert len(team.files()) == 2


def test_each_wallet_is_compared_with_its_own_record_from_the_baselines_run(team, keelmark):
    team.add("ada", 1)
    team.add("bob", 2)
    for _ in range(2):
        keelmark("record", "capture", "--cohort")
    team.add("cy", 3)
    team.add("di", 4)
    keelmark("record", "capture", "cy")
    keelmark("record", "capture", "di", "--trigger", "feedback")
    result = keelmark.json("record", "capture", "--cohort", "--diff", mer(1), "--trigger", "model-bump")
    assert [each["baseline"] for each in result["records"]] == [mer(1), mer(2), mer(5), None]
    assert team.section(10, "Model Diff") == "di: new (no baseline)"
    assert "another wallet" in keelmark("record", "capture", "di", "--diff", mer(1)).err
