"""OpenAI Codex."""

from keelmark.agents.locations import HOME, PROJECT, SYSTEM
from keelmark.agents.surface import Holds, Place, Surface, in_each

NAME = "codex"

USER = (HOME / ".codex").moved_by("CODEX_HOME")
LOCAL = PROJECT / ".codex"
_MANAGED = SYSTEM / "etc/codex"
_CONFIGS = (USER / "config.toml", LOCAL / "config.toml", _MANAGED / "config.toml")

SURFACE = Surface(
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills", _MANAGED / "skills"),
        *in_each(Holds.SERVERS, *_CONFIGS, key="mcp_servers"),
        Place(Holds.PLUGINS, USER / "plugins/cache", depth=3),
        *in_each(Holds.HOOKS, USER / "hooks.json", LOCAL / "hooks.json", *_CONFIGS, key="hooks"),
        *in_each(Holds.COMMANDS, USER / "prompts", LOCAL / "prompts"),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
        Place(Holds.PROJECTS, USER / "config.toml", "projects"),
    ),
    manifests=(".codex-plugin/plugin.json",),
)
