"""What checkpoints capture, and how long they are kept."""

from enum import StrEnum

from keelmark.core.settings.setting import Setting, Trust, count, size, switch, texts

CAP_UNDER_HOOKS = 2000


class Guard(StrEnum):
    """Which commands the hook stops, from none to most."""

    OFF = "off"
    HOME = "home"
    UNSAVED = "unsaved"

    def __lt__(self, other: str) -> bool:
        return list(Guard).index(self) < list(Guard).index(Guard(other))


def _guard(value: object) -> Guard:
    if (spelled := str(value).strip().lower()) not in list(Guard):
        raise ValueError('"home", "unsaved" or "off"')
    return Guard(spelled)


EXCLUDE = Setting("exclude", tuple[str, ...](), texts, "Patterns that are never captured", Trust.ANY)
INCLUDE = Setting(
    "include", tuple[str, ...](), texts, "Patterns captured even if git ignores them", Trust.ANY
)
MAX_FILE_SIZE = Setting("max_file_size", 100 << 20, size, "Larger files are named, not captured", Trust.ANY)
SAVE_IGNORED = Setting("save_ignored", True, switch, "Save ignored files that cannot be rebuilt", Trust.ANY)
MAX_IGNORED_SIZE = Setting(
    "max_ignored_size", 1 << 30, size, "Ignored files are saved, smallest first, up to this total", Trust.ANY
)
SAVE_GIT = Setting("save_git", True, switch, "Save git's own state: refs, stash, index, config and objects")
MAX_GIT_COPY = Setting(
    "max_git_copy", 512 << 20, size, "Most of a repository's packs to copy where they cannot be linked"
)
SAVE_OUTSIDE = Setting(
    "save_outside", True, switch, "Save files outside the root, and very large ones, before a call names them"
)
MAX_COPY_SIZE = Setting(
    "max_copy_size", 1 << 30, size, "Most that is copied for one call, where a link or reflink will not do"
)
GUARD = Setting("guard", Guard.HOME, _guard, "Which commands the hook stops", Trust.RAISE_ONLY)
MAX_SNAPSHOTS = Setting(
    "max_snapshots",
    200,
    count,
    f"Most checkpoints that prune keeps, pins aside; {CAP_UNDER_HOOKS:,} once hooks feed the workspace",
    Trust.RAISE_ONLY,
    ("QE_SHADOW_MAX_SNAPSHOTS",),
)
PRUNE_BATCH = Setting(
    "prune_batch",
    50,
    count,
    "Pruning runs by itself at the cap plus this many",
    Trust.RAISE_ONLY,
    ("QE_SHADOW_PRUNE_BATCH",),
)
MAX_AGE_MS = Setting(
    "max_age_ms",
    259_200_000,
    count,
    "Prune drops a checkpoint this long after the next one superseded it",
    Trust.RAISE_ONLY,
    ("QE_SHADOW_MAX_AGE_MS",),
)
MAX_STORE_SIZE = Setting(
    "max_store_size", 5 << 30, size, "Prune drops checkpoints until the store fits", Trust.RAISE_ONLY
)
DEBOUNCE_MS = Setting(
    "debounce_ms",
    2000,
    count,
    "A snapshot that is not manual is skipped this soon after the last; for hooks, only if set",
    Trust.ANY,
    ("QE_SHADOW_DEBOUNCE_MS",),
)
DISABLE = Setting("disable", False, switch, "Take no snapshots", Trust.ANY, ("QE_SHADOW_DISABLE",))
LOCK_WAIT_MS = Setting("lock_wait_ms", 30_000, count, "How long to wait for a workspace's lock")
