"""The whole API. Importing each module of operations registers its routes."""

from bylgja.web.api import actions, library, records, schedules, status
from bylgja.web.api.operations import Json, api

__all__ = ["actions", "api", "library", "records", "schedules", "status"]


@api.operation("GET /openapi.json", {"type": "object"})
def describe() -> Json:
    """Describe this API."""
    return api.description()
