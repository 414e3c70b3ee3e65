"""Cursor."""

from keelmark.agents.locations import HOME, PROJECT, SYSTEM
from keelmark.agents.surface import Holds, Place, Surface, in_each

NAME = "cursor"

USER = HOME / ".cursor"
LOCAL = PROJECT / ".cursor"
_MANAGED = (SYSTEM / "etc/cursor", SYSTEM / "Library/Application Support/Cursor")

SURFACE = Surface(
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills"),
        *(Place(Holds.SERVERS, folder / "mcp.json", "mcpServers", bare=True) for folder in (USER, LOCAL)),
        Place(Holds.PLUGINS, USER / "plugins/cache", depth=3),
        Place(Holds.PLUGINS, USER / "plugins/local"),
        *in_each(Holds.HOOKS, *(folder / "hooks.json" for folder in (USER, LOCAL, *_MANAGED)), key="hooks"),
        *in_each(Holds.COMMANDS, USER / "commands", LOCAL / "commands"),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
    ),
    manifests=(".cursor-plugin/plugin.json",),
)
