"""Fills `${NAME}` into an argument, so that its password is in no command line."""

from collections.abc import Mapping

from bylgja.config.variables import fill_variables
from bylgja.model.errors import UsageError


def fill_argument(text: str, variables: Mapping[str, str]) -> str:
    """By the rules of a config's `request`."""
    filled = fill_variables({"request": text}, variables)
    if filled.faults:
        raise UsageError(f"In the URL, {filled.faults[0][1]}")
    return str(filled.document["request"]).strip()
