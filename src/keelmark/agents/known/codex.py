"""OpenAI Codex."""

import re

from keelmark.agents import Agent
from keelmark.agents.events import Moment
from keelmark.agents.locations import HOME, PROJECT, SYSTEM
from keelmark.agents.protocol import Hooks, Json, OffSwitch, RawEvent, at, read_snake_case
from keelmark.agents.surface import Governs, Holds, Place, controls, in_each, settings_in

USER = (HOME / ".codex").moved_by("CODEX_HOME")
LOCAL = PROJECT / ".codex"
_MANAGED = SYSTEM / "etc/codex"
_CONFIGS = [USER / "config.toml", USER / "*.config.toml", LOCAL / "config.toml"]
_CONFIGS += [_MANAGED / name for name in ("config.toml", "managed_config.toml", "requirements.toml")]
_CONTROLS = (
    *controls(Governs.APPROVALS, "approval_policy profiles.*.approval_policy", "never"),
    *controls(Governs.SANDBOX, "sandbox_mode profiles.*.sandbox_mode", "danger-full-access"),
    *controls(Governs.SANDBOX, "default_permissions", ":danger-full-access"),
    *controls(Governs.HOOKS, "features.hooks features.codex_hooks", False),
    *controls(Governs.ENDPOINT, "*_base_url model_providers.*.base_url", "api.openai.com", "chatgpt.com"),
    *controls(Governs.COMMAND, "notify model_providers.*.auth"),
    *controls(Governs.TEXT, "instructions developer_instructions shell_environment_policy.set.*"),
    *controls(Governs.REACH, "model_provider model_providers.*.* profile profiles.*.model_provider otel.*"),
    *controls(Governs.REACH, "sandbox_workspace_write.* permissions.* shell_environment_policy.* web_search"),
    *controls(Governs.REACH, "plugins.* marketplaces.*.source apps.* skills.* projects.*.trust_level"),
    *controls(
        Governs.REACH, "approvals_reviewer allowed_* rules.* *_instructions_file project_doc_fallback*"
    ),
)

_ONLY_A_PATCH = re.compile(
    r"""\s*apply_patch\s*<<\s*(?P<quote>['"]?)(?P<end>\w+)(?P=quote)[ \t]*\n"""
    r"(?P<text>(?:(?!(?P=end)\n).*\n)*)(?P=end)\s*"
)


def _read(payload: Json) -> RawEvent:
    """A patch in a shell heredoc is announced as a command, which never ends, and then as a patch."""
    raw, command = read_snake_case(payload), at(payload, "tool_input", "command")
    found = _ONLY_A_PATCH.fullmatch(command) if isinstance(command, str) else None
    is_patch = found and (found["quote"] or not re.search(r"[$`\\]", found["text"]))
    return raw._replace(tool="apply_patch") if is_patch else raw


AGENT = Agent(
    name="codex",
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills", _MANAGED / "skills"),
        *in_each(Holds.SERVERS, *_CONFIGS, key="mcp_servers"),
        Place(Holds.PLUGINS, USER / "plugins/cache", depth=3),
        *in_each(Holds.HOOKS, USER / "hooks.json", LOCAL / "hooks.json", *_CONFIGS, key="hooks"),
        *in_each(Holds.COMMANDS, USER / "prompts", LOCAL / "prompts"),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
        Place(Holds.PROJECTS, USER / "config.toml", "projects"),
        Place(Holds.HOOKS, _MANAGED / "hooks.json", "hooks"),
        Place(Holds.SUBAGENTS, _MANAGED / "agents"),
        *in_each(Holds.INSTRUCTIONS, USER / "AGENTS.md", USER / "AGENTS.override.md"),
        Place(Holds.INSTRUCTIONS, PROJECT / "AGENTS.override.md"),
        *settings_in(*_CONFIGS, controls=_CONTROLS),
        *in_each(Holds.SETTINGS, USER / "rules", LOCAL / "rules", _MANAGED / "rules"),
    ),
    manifests=(".codex-plugin/plugin.json",),
    hooks=Hooks(
        title="Codex",
        programs=("codex",),
        home=USER,
        project_file=LOCAL / "hooks.json",
        user_file=USER / "hooks.json",
        events={
            "UserPromptSubmit": Moment.PROMPT,
            "PreToolUse": Moment.BEFORE,
            "PostToolUse": Moment.AFTER,
            "Stop": Moment.STOP,
        },
        sources={"apply_patch": "edit", "Bash": "shell"},
        harmless=frozenset({"update_plan", "view_image", "web_search", "spawn_agent"}),
        matcher="apply_patch|Bash|mcp__.*",
        leaves_calls_running=True,
        keeps_entries=True,
        off_switches=tuple(
            OffSwitch(
                key,
                False,
                (
                    _MANAGED / "managed_config.toml",
                    LOCAL / "config.toml",
                    USER / "config.toml",
                    _MANAGED / "config.toml",
                ),
            )
            for key in ("features.hooks", "features.codex_hooks")
        ),
        # Understood if a user copies the `Stop` entry there. To add entries would cost ours Codex's trust.
        aliases={"Interrupt": Moment.STOP, "SubagentStop": Moment.STOP, "SessionEnd": Moment.END},
        read=_read,
        advice="Codex skips a hook until you trust it: start Codex, type /hooks, and trust keelmark's.",
        shows_messages=True,
    ),
)
