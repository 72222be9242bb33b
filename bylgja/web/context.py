"""What a request is about: which workspace, and whether it is for the API."""

from flask import current_app, g, request

from bylgja.config.workspace import Workspace

API_ROOT = "/api/v1"


def workspace() -> Workspace:
    """Read anew for each request, so that an edit to `.env` needs no restart."""
    if "workspace" not in g:
        g.workspace = current_app.config["LOAD_WORKSPACE"]()
    found: Workspace = g.workspace
    return found


def is_api_request() -> bool:
    return f"{request.path}/".startswith("/api/")
