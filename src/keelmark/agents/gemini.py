"""Gemini CLI."""

from keelmark.agents.locations import HOME, PROJECT, SYSTEM
from keelmark.agents.surface import Holds, Place, Surface, in_each

NAME = "gemini"

USER = HOME.moved_by("GEMINI_CLI_HOME") / ".gemini"
LOCAL = PROJECT / ".gemini"
_SETTINGS = (
    USER / "settings.json",
    LOCAL / "settings.json",
    SYSTEM / "etc/gemini-cli/settings.json",
    SYSTEM / "Library/Application Support/GeminiCli/settings.json",
)

SURFACE = Surface(
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills"),
        *in_each(Holds.SERVERS, *_SETTINGS, key="mcpServers"),
        Place(Holds.PLUGINS, USER / "extensions"),
        *in_each(Holds.HOOKS, *_SETTINGS, key="hooks"),
        *in_each(Holds.COMMANDS, USER / "commands", LOCAL / "commands"),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
        Place(Holds.PROJECTS, USER / "projects.json", "projects"),
        Place(Holds.PROJECTS, USER / "trustedFolders.json", ""),
    ),
    manifests=("gemini-extension.json",),
)
