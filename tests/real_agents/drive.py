"""The real clients against a scripted model. `scripts/real-agents` runs this; pytest alone does not."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from keelmark.agents.hooks import read_event, reply
from keelmark.daemon import control
from real_agents.clients import CLIENTS, PROMPT
from real_agents.models import scripted_model
from support.command import PROGRAM
from support.trees import git, write

# Read now: each test starts with a bare environment.
INSTALLED = Path(os.environ["REAL_AGENTS"], "node_modules/.bin")


class Session:
    """One client, alone on the PATH of a scratch home, in a git project with an ignored `local.ini`."""

    def __init__(self, agent, home, project, model):
        self.agent, self.project, self.model = agent, project, model
        self.arguments, variables = CLIENTS[agent].start(home, project, model.url)
        (programs := home / "bin").mkdir()
        (programs / agent).symlink_to(INSTALLED / agent)
        (programs / "node").symlink_to(shutil.which("node"))
        self.env = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin", "PWD": str(project), **variables}
        (temporary := home.with_name("tmp")).mkdir()
        self.env["TMPDIR"] = str(temporary)
        self.env |= {name: os.environ[name] for name in ("KEELMARK_HOME", "KEELMARK_SYSTEM_ROOT")}

    def run(self, *command):
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def keelmark(self, *arguments):
        return json.loads(self.run(PROGRAM, *arguments, "--json").stdout)

    def init_with_hook_in(self, folder):
        [hooked] = self.keelmark("init")["hooks"]
        config = Path(hooked["file"])
        config.write_text(config.read_text().replace(str(Path(PROGRAM).parent), str(folder)))

    def prompt(self):
        done = self.run(self.agent, *self.arguments)
        assert self.files() == {"cart.py": "x = 2\n", "local.ini": "MODE=agent\n"}, done.stdout + done.stderr

    def model_heard(self, text):
        return any(text.encode() in request.body for request in self.model.requests)

    def files(self):
        paths = (self.project / name for name in ("cart.py", "old.py", "local.ini"))
        return {path.name: path.read_text() for path in paths if path.exists()}


@pytest.fixture(params=CLIENTS)
def agent(request):
    return request.param


@pytest.fixture
def script_for(agent, root):
    return lambda body: CLIENTS[agent].script(root)


@pytest.fixture
def session(agent, script_for, home, root):
    assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"], "use scripts/real-agents"
    write(root, {"old.py": "print('old')\n", "local.ini": "MODE=mine\n", ".gitignore": "local.ini\n"})
    git(root, "init")
    with scripted_model(script_for) as model:
        yield Session(agent, home, root, model)
    control.stop()


def _is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", interface, "up"]))


@pytest.mark.parametrize("flags", [(), ("--user",)], ids=["project", "user"])
def test_steps_are_labelled_and_can_be_taken_back(agent, session, flags):
    hooked = session.keelmark("init", *flags)["hooks"]
    assert [(each["name"], each["action"]) for each in hooked] == [(agent, "installed")]
    write(session.project, {"old.py": "print('never committed')\n"})
    mine = session.files()

    session.prompt()

    history = session.keelmark("list")["checkpoints"][::-1]
    steps = [step for step in history if step["source"] not in ("manual", "outside")]
    changed = [[each["path"] for each in session.keelmark("show", step["id"])["changes"]] for step in steps]
    writes = CLIENTS[agent].writes_as
    assert [(step["source"], paths) for step, paths in zip(steps, changed, strict=True)] == [
        (writes, ["cart.py"]),
        ("edit", ["cart.py"]),
        (writes, ["local.ini"]),
        ("shell", ["old.py"]),
    ]
    assert history[1]["source"] == "outside"
    assert {(step["agent"], step["prompt"], step["uncertain"]) for step in steps} == {(agent, PROMPT, False)}
    assert len({(step["sid"], step["turn"]) for step in steps}) == 1 and steps[0]["sid"]
    assert steps[-1]["message"] == "rm old.py"

    health = session.keelmark("doctor")
    assert [each["agent"] for each in health["agents"] if each["last_fired"]] == [agent]
    assert health["misses"] == []

    session.keelmark("undo", "--turn", "--confirm")
    assert session.files() == mine
    session.keelmark("restore", steps[1]["id"], "cart.py", "--confirm")
    assert session.files() == {**mine, "cart.py": "x = 2\n"}


def test_agent_works_on_when_keelmark_has_been_uninstalled(agent, session):
    session.init_with_hook_in("/gone")

    session.prompt()

    assert len(session.keelmark("list")["checkpoints"]) == 1
    assert not session.model_heard("keelmark-hook")


def test_every_moment_fires_and_messages_are_kept_from_the_model(agent, session, tmp_path):
    log, message = tmp_path / "payloads", "for the user alone"
    stand_in = f"#!/bin/sh\n{{ cat; echo; }} >> {log}\necho '{reply(agent, None, message)}'\n"
    write(tmp_path, {"keelmark-hook": stand_in})
    (tmp_path / "keelmark-hook").chmod(0o755)
    session.init_with_hook_in(tmp_path)

    session.prompt()

    events = [read_event(agent, line) for line in log.read_bytes().splitlines() if line]
    assert [event.moment for event in (*events[:3], events[-1])] == ["prompt", "before", "after", "stop"]
    assert {event.folder for event in events} == {str(session.project)}
    assert not session.model_heard(message)


class TestSubagent:
    @pytest.fixture(params=["claude", "opencode"])
    def agent(self, request):
        return request.param

    @pytest.fixture
    def script_for(self, agent, root):
        task = {"description": "Do it", "prompt": "Do the work"}
        delegating = {
            "claude": ("Agent", {**task, "subagent_type": "general-purpose", "run_in_background": False}),
            "opencode": ("task", {**task, "subagent_type": "general"}),
        }
        return lambda body: [delegating[agent]] if PROMPT.encode() in body else CLIENTS[agent].script(root)

    def test_its_steps_belong_to_the_users_turn(self, session):
        session.keelmark("init")
        mine = session.files()

        session.prompt()

        steps = [step for step in session.keelmark("list")["checkpoints"] if step["tool"]]
        assert [(step["prompt"], step["uncertain"]) for step in steps] == [(PROMPT, False)] * 4
        session.keelmark("undo", "--turn", "--confirm")
        assert session.files() == mine


def test_skills_reach_the_model(agent, session):
    installed = {each["name"] for each in session.keelmark("init", "--skills")["skills"]}

    session.prompt()

    assert len(installed) == 5
    assert {name for name in installed if session.model_heard(name)} == installed
