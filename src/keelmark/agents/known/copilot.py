"""GitHub Copilot, in the terminal and in VS Code."""

from keelmark.agents import Agent
from keelmark.agents.events import Moment
from keelmark.agents.locations import APP, HOME, PROJECT, SYSTEM
from keelmark.agents.protocol import (
    TIMEOUT,
    Borrows,
    Hooks,
    Json,
    OffSwitch,
    RawEvent,
    additional_context,
    at,
    permission_decision,
    read_snake_case,
)
from keelmark.agents.surface import Governs, Holds, Place, controls, in_each, settings_in

USER = (HOME / ".copilot").moved_by("COPILOT_HOME")
LOCAL = PROJECT / ".github"
_SETTINGS = (USER / "settings.json", LOCAL / "copilot/settings.json", LOCAL / "copilot/settings.local.json")
_CONTROLS = (
    *controls(Governs.HOOKS, "disableAllHooks", True),
    *controls(Governs.COMMAND, "statusLine.command lspServers.*"),
    *controls(Governs.REACH, "allowedUrls deniedUrls askUser bashEnv permissions.* sandbox.* trustedFolders"),
    *controls(
        Governs.REACH, "enabledPlugins.* *Marketplaces *abledMcpServers disabledSkills skillDirectories"
    ),
    *controls(Governs.REACH, "locations.*"),
)

# VS Code keeps a folder for its default profile, and inside it one for each other profile.
_PROFILES = [APP / name / "User" for name in ("Code", "Code - Insiders")]
_PROFILES += [folder / "profiles/*" for folder in _PROFILES]
_EDITOR_SETTINGS = [folder / "settings.json" for folder in (*_PROFILES, PROJECT / ".vscode")]
_EDITOR_CONTROLS = (
    *controls(Governs.APPROVALS, "chat.tools.autoApprove chat.tools.global.autoApprove", True),
    *controls(Governs.APPROVALS, "chat.permissions.default", "autoApprove", "autopilot"),
    *controls(Governs.APPROVALS, "claudeCode.initialPermissionMode", "bypassPermissions"),
    *controls(Governs.GRANTS, "chat.tools.terminal.autoApprove"),
    *controls(Governs.SANDBOX, "chat.*.sandbox.enabled", False, "off"),
    *controls(Governs.HOOKS, "chat.useHooks", False),
    *controls(Governs.ENDPOINT, "github.copilot.advanced.debug.override*Url"),
    *controls(Governs.COMMAND, "claudeCode.claudeProcessWrapper chatgpt.cliExecutable"),
    *controls(Governs.TEXT, "github.copilot.chat.*.instructions claudeCode.environmentVariables"),
    *controls(Governs.REACH, "chat.tools.*pprov* chat.*.sandbox.* chat.mcp.* chat.*Locations chat.plugins.*"),
    *controls(Governs.REACH, "github.copilot.chat.customOAIModels claudeCode.allowDangerously*"),
)


# The first key that a payload has gives its event away.
_SHAPES = {
    "toolResult": "postToolUse",
    "error": "postToolUseFailure",
    "toolName": "preToolUse",
    "stopReason": "agentStop",
    "prompt": "userPromptSubmitted",
}


def _read(payload: Json) -> RawEvent:
    """Claude's hooks, and all hooks in VS Code, get Claude's names for the fields."""
    raw = read_snake_case(payload)._replace(sid=payload.get("sessionId") or payload.get("session_id"))
    if parent := payload.get("parentAgentId") or payload.get("parent_agent_id"):
        raw = raw._replace(sid=parent, subagent=payload.get("agentId") or raw.subagent)
    given = payload.get("toolArgs") or raw.arguments
    raw = raw._replace(
        goes_on=at(given, "mode") == "async" or at(given, "detach") or at(given, "isBackground")
    )
    if raw.event:
        return raw
    event = next((name for key, name in _SHAPES.items() if key in payload), None)
    if event == "postToolUseFailure" and "toolName" not in payload:
        event = "errorOccurred"
    if event is None and "timestamp" in payload:
        event = "sessionStart"  # or another event that is nothing to us
    return raw._replace(event=event, tool=payload.get("toolName"), arguments=payload.get("toolArgs"))


def _word_objection(decision: str, reason: str) -> Json:
    """The terminal client reads the top of the reply, and VS Code reads Claude's place."""
    nested = permission_decision(decision, reason)
    return {"permissionDecision": decision, "permissionDecisionReason": reason, **nested}


def _is_ours(payload: Json) -> bool:
    return "sessionId" in payload or ("timestamp" in payload and "permission_mode" not in payload)


AGENT = Agent(
    name="copilot",
    places=(
        *in_each(Holds.SKILLS, USER / "skills", LOCAL / "skills"),
        *(Place(Holds.SERVERS, folder / "mcp.json", "servers", bare=True) for folder in _PROFILES),
        Place(Holds.SERVERS, PROJECT / ".vscode/mcp.json", "servers", bare=True),
        Place(Holds.SERVERS, USER / "mcp-config.json", "mcpServers", bare=True),
        *in_each(Holds.HOOKS, USER / "hooks", LOCAL / "hooks"),
        Place(Holds.COMMANDS, LOCAL / "prompts"),
        Place(Holds.SKILLS, USER / "settings.json", "skillDirectories", under=""),
        *in_each(Holds.SUBAGENTS, USER / "agents", LOCAL / "agents"),
        Place(Holds.SERVERS, LOCAL / "mcp.json", "mcpServers", bare=True),
        *in_each(Holds.SERVERS, *_EDITOR_SETTINGS, key="mcp.servers"),
        Place(Holds.PLUGINS, USER / "installed-plugins", depth=2),
        *in_each(Holds.PLUGINS, USER / "extensions", LOCAL / "extensions"),
        *in_each(Holds.HOOKS, *_SETTINGS, key="hooks"),
        Place(Holds.HOOKS, SYSTEM / "etc/github-copilot/policy.d"),
        *in_each(Holds.COMMANDS, *(folder / "prompts" for folder in _PROFILES)),
        *in_each(Holds.INSTRUCTIONS, USER / "copilot-instructions.md", LOCAL / "copilot-instructions.md"),
        *in_each(Holds.INSTRUCTIONS, USER / "instructions", LOCAL / "instructions"),
        *settings_in(*_SETTINGS, USER / "permissions-config.json", controls=_CONTROLS),
        *settings_in(USER / "lsp-config.json", LOCAL / "lsp.json", controls=_CONTROLS),
        *settings_in(*_EDITOR_SETTINGS, controls=_EDITOR_CONTROLS),
    ),
    manifests=(".plugin/plugin.json", "plugin.json", ".github/plugin/plugin.json"),
    hooks=Hooks(
        title="GitHub Copilot",
        programs=("copilot",),
        home=USER,
        project_file=LOCAL / "hooks/keelmark.json",
        user_file=USER / "hooks/keelmark.json",
        events={
            "userPromptSubmitted": Moment.PROMPT,
            "preToolUse": Moment.BEFORE,
            "postToolUse": Moment.AFTER,
            "postToolUseFailure": Moment.AFTER,
            "agentStop": Moment.STOP,
            "sessionEnd": Moment.STOP,  # it comes while subagents are still at work
        },
        aliases={"UserPromptSubmit": Moment.PROMPT, "Stop": Moment.STOP},
        sources={
            **dict.fromkeys(
                ("create", "Write", "create_file", "create_new_jupyter_notebook", "create_directory"), "write"
            ),
            **dict.fromkeys(
                ("edit", "str_replace_editor", "apply_patch", "Edit", "replace_string_in_file"), "edit"
            ),
            **dict.fromkeys(
                ("multi_replace_string_in_file", "insert_edit_into_file", "edit_notebook_file"), "edit"
            ),
            **dict.fromkeys(("bash", "Bash", "powershell", "run_in_terminal", "send_to_terminal"), "shell"),
        },
        harmless=frozenset(
            {"view", "glob", "grep", "rg", "web_fetch", "web_search", "ask_user", "update_todo", "task"}
            | {"read_agent", "list_agents", "write_agent", "list_bash", "skill", "report_intent"}
            | {"Read", "Glob", "Grep", "WebFetch", "WebSearch", "AskUserQuestion", "TodoWrite", "Agent"}
            | {"read_file", "list_dir", "file_search", "grep_search", "semantic_search", "runSubagent"}
        ),
        matcher=None,  # the names of its MCP tools have nothing in common
        entry=lambda command, _: {"type": "command", "bash": command, "timeoutSec": TIMEOUT},
        version=1,
        off_switches=(
            OffSwitch("disableAllHooks", True),
            # So Copilot's help says, although `copilot -p` still runs a project's hooks.
            OffSwitch("disableAllHooks", True, _SETTINGS[::-1]),
        ),
        project_advice="`copilot -p` skips project hooks in an untrusted folder. --user covers those runs.",
        read=_read,
        names_event=False,
        borrows=Borrows("claude", _is_ours),
        quiet="",
        can_ask=True,
        word_objection=_word_objection,
        word_note=lambda note: {"additionalContext": note, **additional_context(note)},
    ),
)
