"""The `serve` command."""

import sys

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import say
from bylgja.model.errors import MissingExtraError


@click.command("serve")
@click.option("--allow-crawl", is_flag=True, help="Also offer the tools `crawl` and `preview`.")
def command(allow_crawl: bool) -> None:
    """Serve the data to an assistant, by MCP over stdio.

    An MCP client starts this command and talks to it. Without --allow-crawl the tools only read.

    \b
    Examples:
      bylgja --home /srv/scrapers serve
      bylgja serve --allow-crawl
    """
    workspace = current_workspace()
    try:
        from bylgja.mcp.server import serve
    except ImportError as error:
        if (error.name or "").startswith("bylgja"):
            raise
        raise MissingExtraError("mcp", "`bylgja serve`") from None
    if sys.stdin.isatty():
        say("Waiting for an MCP client on stdin; docs/mcp.md shows how to set one up. Ctrl-C ends.")
    serve(workspace.home, allow_crawl)
