"""opencode."""

from keelmark.agents.locations import PROJECT, XDG_CONFIG
from keelmark.agents.surface import Holds, Surface, in_each

NAME = "opencode"

USER = XDG_CONFIG / "opencode"
LOCAL = PROJECT / ".opencode"
# opencode reads the folder that the variable names as well as the usual one.
_FOLDERS = (USER, USER.moved_by("OPENCODE_CONFIG_DIR"), LOCAL)
_CONFIGS = [folder / name for folder in (*_FOLDERS, PROJECT) for name in ("opencode.json", "opencode.jsonc")]
_NAMES = {Holds.SKILLS: "skill", Holds.PLUGINS: "plugin", Holds.COMMANDS: "command", Holds.SUBAGENTS: "agent"}

SURFACE = Surface(
    places=(
        *(
            place
            for holds, name in _NAMES.items()
            for folder in _FOLDERS
            for place in in_each(holds, folder / name, folder / f"{name}s")
        ),
        *in_each(Holds.SERVERS, *_CONFIGS, key="mcp"),
        *in_each(Holds.PLUGINS, *_CONFIGS, key="plugin"),
        *in_each(Holds.COMMANDS, *_CONFIGS, key="command"),
        *in_each(Holds.SUBAGENTS, *_CONFIGS, key="agent"),
    ),
)
