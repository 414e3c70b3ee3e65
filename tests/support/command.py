"""Run the command line, in this process for speed or as the installed program."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from keelmark.cli.main import run

PROGRAM = str(Path(sys.executable).with_name("keelmark"))


@dataclass
class Ran:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    def expect(self, status):
        assert status is None or self.status == status, f"exit {self.status}\n{self.raw!r}\n{self.err}"
        return self


class Keelmark:
    """`keelmark("list")` runs a command and requires `status` (None takes any)."""

    def __call__(self, *arguments, status=0, stdin=b""):
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
        here = os.getcwd()
        try:
            with (
                redirect_stdout(out),
                redirect_stderr(err),
                mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8")),
            ):
                found = run([os.fspath(argument) for argument in arguments])
        finally:
            if os.path.isdir(here):
                os.chdir(here)
        return Ran(found, out.buffer.getvalue(), err.buffer.getvalue().decode()).expect(status)

    def json(self, *arguments, **options):
        at = arguments.index("--") if "--" in arguments else len(arguments)
        return self(*arguments[:at], "--json", *arguments[at:], **options).json

    def error(self, *arguments, status=1, **options):
        """The code of the error that a command must end in."""
        return self.json(*arguments, status=status, **options)["error"]["code"]

    def installed(self, *arguments, status=0, stdin=b"", **options):
        done = subprocess.run([PROGRAM, *arguments], input=stdin, capture_output=True, timeout=120, **options)
        return Ran(done.returncode, done.stdout, done.stderr.decode()).expect(status)
