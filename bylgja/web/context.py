"""The current request's workspace, and whether the request is for the API."""

from flask import current_app, g, request

from bylgja.config.workspace import Workspace

API_ROOT = "/api/v1"


def workspace() -> Workspace:
    """Return the workspace. It is loaded for each request, so editing `.env` needs no restart."""
    if "workspace" not in g:
        g.workspace = current_app.config["LOAD_WORKSPACE"]()
    found: Workspace = g.workspace
    return found


def is_api_request() -> bool:
    return f"{request.path}/".startswith("/api/")
