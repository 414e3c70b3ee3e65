"""How each real client is set up and started, and its own words for the same five tool calls.

Each writes `cart.py`, edits it, fails at an edit, overwrites the ignored `local.ini`, and runs `rm old.py`.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from support.trees import write

PROMPT = "Add cart.py and remove old.py"
KEY = "made-up-key"


class Client(NamedTuple):
    """`start(home, project, origin)` writes the client's settings, and gives its arguments and variables."""

    script: Callable
    start: Callable
    writes_as: str = "write"


def _claude_script(project):
    cart, ignored = str(project / "cart.py"), str(project / "local.ini")
    return [
        ("Write", {"file_path": cart, "content": "x = 1\n"}),
        ("Edit", {"file_path": cart, "old_string": "x = 1", "new_string": "x = 2"}),
        ("Edit", {"file_path": cart, "old_string": "absent", "new_string": "x = 3"}),
        ("Read", {"file_path": ignored}),
        ("Write", {"file_path": ignored, "content": "MODE=agent\n"}),
        ("Bash", {"command": "rm old.py"}),
    ]


def _claude(home, project, origin):
    arguments = ["-p", PROMPT, "--permission-mode", "acceptEdits", "--allowedTools", "Write,Edit,Bash"]
    return arguments, {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": origin,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def _codex_script(project):
    patches = (
        "*** Add File: cart.py\n+x = 1",
        "*** Update File: cart.py\n@@\n-x = 1\n+x = 2",
        "*** Update File: local.ini\n@@\n-MODE=mine\n+MODE=agent",
        "*** Update File: cart.py\n@@\n-absent\n+x = 3",
    )
    *edits, failing = (("apply_patch", f"*** Begin Patch\n{patch}\n*** End Patch\n") for patch in patches)
    # Codex fires no hook after a patch that fails, which makes the rest of its turn uncertain.
    return [*edits, ("exec_command", {"cmd": "rm old.py"}), failing]


def _codex(home, project, origin):
    config = f"""
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
sandbox_workspace_write.exclude_slash_tmp = true
projects.{json.dumps(str(project))}.trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{origin}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
    write(home, {".codex/config.toml": config})
    return ["exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", PROMPT], {"SCRIPTED_KEY": KEY}


def _gemini_script(project):
    edit = {"file_path": "cart.py", "instruction": "Change x"}
    return [
        ("write_file", {"file_path": "cart.py", "content": "x = 1\n"}),
        ("replace", {**edit, "old_string": "x = 1", "new_string": "x = 2"}),
        ("replace", {**edit, "file_path": "absent.py", "old_string": "absent", "new_string": "x = 3"}),
        ("write_file", {"file_path": "local.ini", "content": "MODE=agent\n"}),
        ("run_shell_command", {"command": "rm old.py"}),
    ]


def _gemini(home, project, origin):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    write(home, {".gemini/settings.json": json.dumps(settings)})
    return ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", PROMPT], {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": origin,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def _opencode_script(project):
    cart = str(project / "cart.py")
    return [
        ("write", {"filePath": cart, "content": "x = 1\n"}),
        ("edit", {"filePath": cart, "oldString": "x = 1", "newString": "x = 2"}),
        ("edit", {"filePath": cart, "oldString": "absent", "newString": "x = 3"}),
        ("write", {"filePath": str(project / "local.ini"), "content": "MODE=agent\n"}),
        ("bash", {"command": "rm old.py", "description": "Remove old.py"}),
    ]


def _opencode(home, project, origin):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{origin}/v1", "apiKey": KEY},
        "models": {"model": {}},
    }
    config = {
        "model": "scripted/model",
        "provider": {"scripted": provider},
        "autoupdate": False,
        "share": "disabled",
    }
    write(home, {".config/opencode/opencode.json": json.dumps(config), ".npmrc": "offline=true\n"})
    return ["run", *PROMPT.split()], {"OPENCODE_DISABLE_MODELS_FETCH": "1"}


CLIENTS = {
    "claude": Client(_claude_script, _claude),
    "codex": Client(_codex_script, _codex, writes_as="edit"),
    "gemini": Client(_gemini_script, _gemini),
    "opencode": Client(_opencode_script, _opencode),
}
