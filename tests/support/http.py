"""A small HTTP server on loopback, in a thread, that remembers what it was asked."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Server:
    """`answer(request)` gives `(status, body)` or `(status, body, headers)`.

    Text is sent as HTML, bytes as they are, and anything else as JSON.
    """

    answer: object
    url: str = ""
    requests: list = field(default_factory=list)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.owner.requests.append(request)
        status, body, headers = (*self.server.owner.answer(request), {})[:3]
        if isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/html; charset=utf-8", **headers}
        elif not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = respond

    def handle(self):
        with suppress(ConnectionError):  # a client may give up first
            super().handle()

    def log_message(self, *arguments):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(answer):
    with _Listener(("127.0.0.1", 0), _Handler) as listener:
        listener.owner = Server(answer, f"http://127.0.0.1:{listener.server_port}")
        thread = threading.Thread(target=listener.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield listener.owner
        finally:
            listener.shutdown()
            thread.join()


@contextmanager
def refusing():
    """The URL of a loopback port that we hold without listening: a service that is down."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
