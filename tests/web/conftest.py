import threading
from contextlib import ExitStack

import httpx2
import pytest

from keelmark.web.server import Server
from web.story import Story


@pytest.fixture
def story(root):
    return Story(root)


@pytest.fixture
def serve():
    """`serve(folder)` starts a real server on a thread of this process."""
    with ExitStack() as running:

        def start(folder):
            server = running.enter_context(Server(folder))
            thread = threading.Thread(target=server.run)
            thread.start()
            running.callback(thread.join)
            running.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(serve, root):
    return serve(root)


@pytest.fixture
def client(server):
    """It asks as the page itself does, at addresses relative to the page."""
    origin = {"Origin": f"http://127.0.0.1:{server.port}"}
    with httpx2.Client(base_url=server.url, headers=origin, verify=False, timeout=60) as connected:
        yield connected
