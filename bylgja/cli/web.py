"""The `web` command."""

from importlib.util import find_spec

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import say
from bylgja.config.workspace import Workspace
from bylgja.model.errors import MissingExtraError
from bylgja.system.signals import interrupt_on_signals


@click.command("web")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8600,
    show_default=True,
    help="The port to listen on. Use 0 for any free port.",
)
def command(host: str, port: int) -> None:
    """Serve the dashboard and the HTTP API.

    Both require the key in BYLGJA_API_KEY. Schedules do not depend on this server.

    \b
    Examples:
      echo "BYLGJA_API_KEY=$(openssl rand -hex 24)" >> .env
      bylgja web
      curl -H "Authorization: Bearer $KEY" http://127.0.0.1:8600/api/v1/health
    """
    if not (find_spec("flask") and find_spec("waitress")):
        raise MissingExtraError("web", "The dashboard")
    from bylgja.web.access import key_warnings, require_key
    from bylgja.web.app import address_of, create_app, is_local, listen, serve

    workspace = current_workspace()
    warnings = key_warnings(require_key(workspace))
    app = create_app(lambda: Workspace.at(workspace.home))
    with listen(host, port) as listener, interrupt_on_signals():
        if not is_local(listener):
            warnings.append("Other machines can connect, without encryption. Use an HTTPS proxy.")
        for warning in warnings:
            say(f"Warning: {warning}")
        address = address_of(listener)
        say(f"The dashboard is at {address} and the API at {address}/api/v1. Ctrl-C stops it.")
        serve(app, listener)
