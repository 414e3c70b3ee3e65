"""`keelmark ui`"""

import os
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from keelmark.cli.output import Command, Styled, chosen_format, print_json, say
from keelmark.core.errors import needs_extra


@click.command(cls=Command, examples=["keelmark ui", "keelmark ui --no-open --port 7420"])
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Listen here, not on any free port."
)
@click.option("--no-open", is_flag=True, help="Only print the address.")
def ui(port: int, no_open: bool) -> None:
    """See the history in a browser, and take back a step."""
    with needs_extra("ui"):
        from keelmark.web.server import Server

    gone = click.get_current_context().find_root().obj
    with Server(gone or ".", port) as server, suppress(KeyboardInterrupt):
        if chosen_format() == "json":
            print_json({"url": server.url, "port": server.port, "root": server.site.workspace.root})
        else:
            say(server.url)
            say(
                Styled("Keep this address to yourself: it can change your files. Ctrl-C stops.", "dim"),
                err=True,
            )
        sys.stdout.flush()
        if not no_open and _has_a_screen():
            # On a thread, since the call may last for as long as the browser does.
            threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
        server.run()


def _has_a_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
