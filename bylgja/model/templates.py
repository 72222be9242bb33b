"""The placeholders in a watch rule's `message`, such as `{title}`."""

import re
from collections.abc import Callable

# These describe the change of the rule's `field`.
CHANGE_NAMES = ("old", "new", "percent", "field")

_PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def placeholders_in(template: str) -> list[str]:
    """Return the names in braces. Raise ValueError for a brace that has no partner."""
    parts = list(_PART.finditer(template))
    if stray := next((part[0] for part in parts if len(part[0]) == 1), None):
        raise ValueError(f"has a {stray} with no partner. For the brace itself, write {stray * 2}.")
    return [part[1].strip() for part in parts if part[1] is not None]


def fill_template(template: str, text_of: Callable[[str], str]) -> str:
    """Fill in the placeholders. What is filled in is not searched for further ones."""
    return _PART.sub(lambda m: m[0][0] if m[1] is None else text_of(m[1].strip()), template)
