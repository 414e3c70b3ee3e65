"""`keelmark mcp`"""

import click

from keelmark.cli.output import Command
from keelmark.core.errors import needs_extra


@click.command(
    cls=Command, examples=["claude mcp add keelmark -- keelmark mcp", "keelmark -C ~/shop mcp --allow-writes"]
)
@click.option("--allow-writes", is_flag=True, help="Also offer restore, undo and apply_bundle.")
def mcp(allow_writes: bool) -> None:
    """Let an agent checkpoint and review its own work, over MCP.

    An agent starts this itself, and speaks to it on standard input and output.
    """
    with needs_extra("mcp"):
        from keelmark.mcp.server import make_server

    make_server(allow_writes=allow_writes).run("stdio")
