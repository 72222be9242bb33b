"""The `serve` command."""

import sys

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import say
from bylgja.model.errors import MissingExtraError


@click.command("serve")
@click.option("--allow-crawl", is_flag=True, help="Also offer the tools `crawl` and `preview`.")
def command(allow_crawl: bool) -> None:
    """Serve the data to an AI assistant (MCP over stdio).

    An MCP client starts this command itself. The tools are read-only unless you add --allow-crawl.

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
        say("Waiting for an MCP client on stdin. See docs/mcp.md to set one up. Ctrl-C stops it.")
    serve(workspace.home, allow_crawl)
