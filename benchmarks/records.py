"""Records: a cohort against fetching its wallets one by one, and one capture as the timeline grows."""

import json
import os
import sys
import time
from pathlib import Path

from harness import KEELMARK, arguments, medians, peak_megabytes, report, scratch, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.http import serving

WALLETS = 500
DELAY_SECONDS = 0.05

# The leanest peer there is: one kept-alive connection, and nothing done with the replies.
ONE_BY_ONE = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1])
for number in range(int(sys.argv[2])):
    connection.request("GET", f"/v1/wallets/0x{number:040x}")
    connection.getresponse().read()
"""


def project(folder: Path, wallets: int) -> Path:
    """The example of `record init`, with its canvas copied for each of many wallets."""
    folder.mkdir()
    seconds([KEELMARK, "record", "init"], cwd=folder)
    root = folder / "grimoires/keeper"
    canvas = (root / "canvas/example-canvas.md").read_text()
    with (root / "wallets.yaml").open("a") as listing:
        for number in range(1, wallets):
            listing.write(f"  user-{number}: 0x{number << 8:040x}\n")
            (root / f"canvas/user-{number}-canvas.md").write_text(canvas)
    return folder


def with_records(folder: Path, count: int) -> Path:
    """A project whose timeline holds copies of one real record, each with its entry and snapshot folder."""
    timeline = project(folder, 1) / "grimoires/keeper/timeline"
    seconds([KEELMARK, "record", "capture", "example"], cwd=folder)
    [entry] = json.loads((timeline / "INDEX.json").read_text())["entries"]
    text = (timeline / f"{entry['id']}.md").read_text()
    ids = [f"{entry['id'][:-3]}{number:03}" for number in range(1, count + 1)]
    for record_id in ids[1:]:
        (timeline / f"{record_id}.md").write_text(text.replace(entry["id"], record_id))
        (timeline / "snapshots" / record_id).mkdir()
    (timeline / "INDEX.json").write_text(json.dumps({"entries": [entry | {"id": each} for each in ids]}))
    return folder


def cohort(folder: Path) -> None:
    project(folder, WALLETS)
    scores = json.loads(next(folder.glob("grimoires/keeper/scores/*.json")).read_text())
    command = [KEELMARK, "record", "capture", "--cohort"]
    with serving(lambda request: time.sleep(DELAY_SECONDS) or (200, scores)) as service:
        os.environ["SCORE_API_URL"] = service.url
        peer = seconds([sys.executable, "-c", ONE_BY_ONE, service.url.removeprefix("http://"), str(WALLETS)])
        [ours] = medians(3, lambda: seconds(command, cwd=folder))
        memory = peak_megabytes(command, cwd=folder)
        del os.environ["SCORE_API_URL"]
    report(f"fetching {WALLETS} wallets one by one", peer, "s")
    report("record capture --cohort, every record written", ours, "s")
    report("  times faster", peer / ours, "x", at_least=5)
    report("  peak memory", memory, "MB", at_most=200)


def growth(folder: Path) -> None:
    small, large = with_records(folder / "small", 100), with_records(folder / "large", 10_000)
    command = [KEELMARK, "record", "capture", "example"]
    few, many = medians(9, lambda: seconds(command, cwd=small), lambda: seconds(command, cwd=large))
    report("record capture, 100 records in the timeline", few, "s")
    report("record capture, 10,000 records in the timeline", many, "s")
    report("  times slower", many / few, "x", at_most=2)
    report("  peak memory", peak_megabytes(command, cwd=large), "MB", at_most=200)


if __name__ == "__main__":
    arguments(__doc__).parse_args()
    for name in ("SCORE_API_URL", "SCORE_API_KEY", "LOA_EVENT_STORE_DIR"):
        os.environ.pop(name, None)
    with scratch() as top:
        cohort(top / "cohort")
        growth(top)
