"""What a view needs to know of the current request: its workspace, and what it may reach."""

from flask import current_app, g, request

from bylgja.config.workspace import Workspace
from bylgja.practice.serving import is_practice_url

API_ROOT = "/api/v1"


def workspace() -> Workspace:
    """Return the workspace. It is loaded for each request, so editing `.env` needs no restart."""
    if "workspace" not in g:
        g.workspace = current_app.config["LOAD_WORKSPACE"]()
    found: Workspace = g.workspace
    return found


def allows_private() -> bool:
    """Return whether `web` was started with `--allow-private`."""
    return bool(current_app.config["ALLOW_PRIVATE"])


def must_be_public(url: str) -> bool:
    """Return whether a pasted URL must be kept from leading to a private address."""
    return not (allows_private() or is_practice_url(workspace(), url))


def is_api_request() -> bool:
    return f"{request.path}/".startswith("/api/")
