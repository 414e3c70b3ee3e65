"""What the benchmarks share: scratch state, whole-process timing, and a report of ratios against targets."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

KEELMARK = str(Path(sys.executable).with_name("keelmark"))

Command = Sequence[str | Path]

# A child's peak memory starts from its parent's, so a small fresh process does the measuring.
_MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def arguments(description: str | None, *, tree: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if tree:
        parser.add_argument("tree", type=Path, help="the unpacked Linux source; it is only read")
    return parser


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder under TMPDIR that also holds the home and state folders of every command run meanwhile."""
    with tempfile.TemporaryDirectory(prefix="keelmark-bench-") as name:
        folder = Path(name).resolve()
        (folder / "home").mkdir()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
        os.environ.update(
            HOME=str(folder / "home"),
            KEELMARK_HOME=str(folder / "state"),
            KEELMARK_SYSTEM_ROOT=str(folder / "system"),
        )
        yield folder


def seconds(
    *commands: Command, cwd: Path | None = None, stdin: bytes = b"", ok: Sequence[int] = (0,)
) -> float:
    """Wall time of whole processes, run one after another."""
    start = time.perf_counter()
    for command in commands:
        done = subprocess.run(
            command, cwd=cwd, input=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        if done.returncode not in ok:
            raise SystemExit(f"{command} exited {done.returncode}: {done.stderr.decode()}")
    return time.perf_counter() - start


def medians(rounds: int, *trials: Callable[[], float]) -> list[float]:
    """Each trial's median. They take turns, so that a busy moment falls on all alike."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def peak_megabytes(command: Command, cwd: Path | None = None) -> float:
    """The largest resident size that the command or any one of its children reached."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command], cwd=cwd, capture_output=True, check=True
    )
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6


def report(
    what: str, value: float, unit: str, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"  target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"  target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{what:<62}{value:>10,.2f} {unit:<3}{verdict}", flush=True)
