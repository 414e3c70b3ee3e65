"""Fleets: a report on 10,000 simulated hosts of 100 items each, against a bare DuckDB count of the files."""

import hashlib
import json
import random
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from unittest import mock

from harness import KEELMARK, arguments, medians, peak_megabytes, report, scratch, seconds
from keelmark.core import clock
from keelmark.core.gaps import GapReason
from keelmark.evidence.fleet import rows
from keelmark.sweeps.model import Item, Kind, Scope, Skipped, Sweep, Trigger, Verdict

ITEMS = 100
OWN_ITEMS = 5
CATALOGUE = 3000
FLAGGED_EXITS = (3,)

BARE_COUNT = """
import duckdb, sys
duckdb.execute("SET enable_progress_bar = false")
print(duckdb.execute("SELECT count(*) FROM read_ndjson(?)", [sys.argv[1] + "/*/*.gz"]).fetchall())
"""


@cache
def item(name: str, version: int) -> Item:
    digest = hashlib.sha256(f"{name} {version}".encode()).hexdigest()
    rules = ("remote-shell",) if digest.startswith("00") else ()
    verdict = Verdict.FLAGGED if rules else Verdict.CLEAN
    path = str(Path.home() / ".claude/skills" / name)
    return Item(Kind.SKILL, "claude", name, path, digest, verdict, rules, (), ("runs_programs",))


def write_host(store: Path, number: int, age: float) -> int:
    """Most items come from a shared catalogue, in a few versions. The rest are the host's alone."""
    chance = random.Random(number)
    shared = chance.sample(range(CATALOGUE), ITEMS - OWN_ITEMS)
    items = [item(f"skill-{each}", int(chance.expovariate(2))) for each in shared]
    items += [item(f"own-{number}-{each}", 0) for each in range(OWN_ITEMS)]
    gap = Skipped(Kind.SKILL, "claude", "/etc/claude-code", GapReason.PERMISSION_DENIED, "")
    gaps = (gap,) if number % 20 == 0 else ()
    host = rows.Host(chance.randbytes(8).hex(), f"laptop-{number}")
    when, sweep_id = clock.stamp(time.time() - age), random.randbytes(6).hex()
    sweep = Sweep(
        sweep_id, when, host.name, Trigger.PERIODIC, Scope.MACHINE, "1", not gaps, (), (), (*items,), gaps
    )
    path = store / rows.key_of(sweep, host)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.write_bytes(rows.encode(sweep, host))


def fetched(command: list[str]) -> int:
    return json.loads(subprocess.run([*command, "--json", "--limit", "1"], capture_output=True).stdout)[
        "fetched"
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    hosts = parser.parse_args().hosts
    with scratch() as folder:
        store = folder / "store"
        with mock.patch.object(rows, "mask_secrets", cache(rows.mask_secrets)):  # only to set up sooner
            ages = (30 * 86400 if number % 50 == 0 else number for number in range(hosts))
            size = sum(write_host(store, number, age) for number, age in enumerate(ages))
        report(f"one sweep of {ITEMS} items, as stored", size / hosts / 1000, "kB")
        command = [KEELMARK, "fleet", "report", str(store)]

        def drop_cache() -> None:
            shutil.rmtree(folder / "state", ignore_errors=True)

        def first_report() -> float:
            drop_cache()
            return seconds(command, ok=FLAGGED_EXITS)

        bare, first, second = medians(
            3,
            lambda: seconds([sys.executable, "-c", BARE_COUNT, store]),
            first_report,
            lambda: seconds(command, ok=FLAGGED_EXITS),
        )
        report(f"bare DuckDB count of {hosts:,} hosts' files", bare, "s")
        report("first report, with no cache", first, "s")
        report("second report", second, "s")
        report("first report / bare count", first / bare, "x", at_most=3)
        report("second report / bare count", second / bare, "x", at_most=3)
        drop_cache()
        report("first report, peak memory", peak_megabytes(command), "MB", at_most=1000)
        report(
            "the cache", sum(each.stat().st_size for each in folder.glob("state/**/*.duckdb*")) / 1e6, "MB"
        )
        for number in range(100):
            write_host(store, number, 0)
        report(
            "with 100 new objects, fetches more or fewer than 100", abs(fetched(command) - 100), "", at_most=0
        )


if __name__ == "__main__":
    main()
