"""The SDK's own client, which also checks every result against its tool's output schema."""

import json
import os
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from keelmark.mcp.server import make_server
from mcp import Client, StdioServerParameters
from support.command import PROGRAM


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.called = set()

    @property
    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def attempt(self, tool, **arguments):
        self.called.add(tool)
        return self._portal.call(self._client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        result = self.attempt(tool, **arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        assert len(result.content[0].text) < 32_000
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.attempt(tool, **arguments)
        assert result.is_error, result.content
        return json.loads(result.content[0].text)["error"]["code"]

    def parts(self, tool, **arguments):
        """Every part of a long result, got by doing as `more` says."""
        found = [self(tool, **arguments)]
        while more := found[-1]["more"]:
            found.append(self(tool, **arguments | json.loads(more[more.index("{") : -1])))
        return found


@pytest.fixture
def connect(root):
    """`connect(*flags)` starts the installed command. `in_process` spares its start-up."""
    with start_blocking_portal() as portal, ExitStack() as running:

        def start(*flags, in_process=False, **options):
            if in_process:
                server = make_server(root, allow_writes="--allow-writes" in flags)
            else:
                server = StdioServerParameters(command=PROGRAM, args=["mcp", *flags], env=dict(os.environ))
            return Agent(
                portal, running.enter_context(portal.wrap_async_context_manager(Client(server, **options)))
            )

        yield start


@pytest.fixture
def agent(connect):
    return connect("--allow-writes", in_process=True)
