"""The records root: how it is found, and where things are under it."""

import os
import re
import sys
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from keelmark.core import hashing
from keelmark.core.errors import KeelmarkError
from keelmark.core.gaps import Unreadable
from keelmark.core.settings import PROJECT_FILE, Settings
from keelmark.core.settings.records import EVENT_STORE, RECORDS_ROOT

USUAL_PLACES = ("grimoires/keeper", "grimoires/observer")

_LONGEST_STEM = 128


@dataclass(frozen=True, slots=True)
class RecordsRoot:
    """`path` holds `wallets.yaml` and the timeline. Settings and results' paths start at `project`."""

    path: Path
    project: Path
    settings: Settings = field(compare=False, repr=False)

    @property
    def timeline(self) -> Path:
        return self.path / "timeline"

    @property
    def template(self) -> Path:
        return self.path / "templates/record.md.j2"

    @property
    def events(self) -> Path:
        chosen = self.settings.get(EVENT_STORE)
        return self.project / os.path.expanduser(chosen or "grimoires/loa/a2a/events")

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.project)


def find_records_root(start: str | os.PathLike[str] = ".") -> RecordsRoot | None:
    """The nearest root, going up from `start`. None if there is none."""
    here = Path(start).resolve()
    for folder in (here, *here.parents):
        settings = Settings(folder)
        if chosen := chosen_root(folder, settings):
            if chosen.path.is_dir():
                return chosen
            if settings.is_from_project(RECORDS_ROOT):
                return None
        else:
            for place in USUAL_PLACES:
                if (folder / place).is_dir():
                    return RecordsRoot(folder / place, folder, settings)
    return None


def require_records_root(start: str | os.PathLike[str] = ".") -> RecordsRoot:
    if root := find_records_root(start):
        return root
    sought = Settings(start).get(RECORDS_ROOT) or " or ".join(USUAL_PLACES)
    raise KeelmarkError(
        "NO_RECORDS_ROOT", f"there is no {sought} in this folder or above it", "Run `keelmark record init`."
    )


def chosen_root(folder: Path, settings: Settings) -> RecordsRoot | None:
    """The root that the `records_root` setting names as seen from `folder`, whether or not it exists."""
    named = os.path.expanduser(settings.get(RECORDS_ROOT))
    if not named:
        return None
    path = (folder / named).resolve()
    if settings.is_from_project(RECORDS_ROOT):
        if not path.is_relative_to(folder):
            message = f"{settings.project_file}: records_root must be inside the project"
            raise KeelmarkError("INVALID_SETTINGS", message, "Correct the value, or remove it.")
    elif os.path.isabs(named):
        marks = (PROJECT_FILE, ".git", "grimoires")
        folder = next((each for each in path.parents if any((each / mark).exists() for mark in marks)), path)
        settings = Settings(folder)
    return RecordsRoot(path, folder, settings)


def snapshot_name(alias: str, ending: str, *, ascii_only: bool = False) -> str:
    """`ALIAS-ENDING` as one harmless file name, whatever the alias holds."""
    ascii_only = ascii_only or sys.getfilesystemencoding() != "utf-8"
    stem = re.sub(r"^\.|[^\w.@ -]", "_", alias, flags=re.ASCII if ascii_only else 0)
    if len(stem.encode()) > _LONGEST_STEM:
        stem = hashing.sha256(stem.encode())[:16]
    return f"{stem}-{ending}"


class FolderNames:
    """Finds a folder's files by name in any letter case. It lists the folder once, and never leaves it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._exact: set[str] = set()
        self._problem: Unreadable | None = None
        try:
            self._exact = set(os.listdir(folder))
        except FileNotFoundError:
            pass
        except OSError as error:
            self._problem = Unreadable.because(error)
        self._folded = {
            fold(os.fsencode(name).decode(errors="replace")): name for name in sorted(self._exact)
        }

    def find(self, *names: str) -> Path | None:
        if self._problem:
            raise Unreadable(self._problem.reason, self._problem.detail)
        for name in names:
            if found := name if name in self._exact else self._folded.get(fold(name)):
                return self.folder / found
        return None


def fold(name: str) -> str:
    """The form in which aliases, addresses and file names are compared."""
    return unicodedata.normalize("NFC", name.strip()).casefold()
