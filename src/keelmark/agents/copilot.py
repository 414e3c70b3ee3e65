"""GitHub Copilot, in the terminal and in VS Code."""

from keelmark.agents.locations import APP, HOME, PROJECT
from keelmark.agents.surface import Holds, Place, Surface, in_each

NAME = "copilot"

USER = (HOME / ".copilot").moved_by("COPILOT_HOME")
LOCAL = PROJECT / ".github"

SURFACE = Surface(
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills"),
        Place(Holds.SERVERS, APP / "Code/User/mcp.json", "servers", bare=True),
        Place(Holds.SERVERS, PROJECT / ".vscode/mcp.json", "servers", bare=True),
        Place(Holds.SERVERS, USER / "mcp-config.json", "mcpServers", bare=True),
        *in_each(Holds.HOOKS, USER / "hooks", LOCAL / "hooks"),
        Place(Holds.COMMANDS, LOCAL / "prompts"),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
    ),
)
