"""Lays out the JSON of a new config as a person would."""

import json
from functools import partial
from typing import Any

from bylgja.config.jsonedit import Edit, apply_edit

__all__ = ["Edit", "apply_edit", "tidy_json"]

_LINE_WIDTH = 100
_dumps = partial(json.dumps, ensure_ascii=False)


def tidy_json(value: Any, indent: int = 0, taken: int = 0) -> str:
    """Return indented JSON in which a short list or object with no nested object takes one line."""
    flat = _dumps(value)
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list) or not parts:
        return flat
    is_leaf = not any(isinstance(part, dict) for part in parts)
    if indent and (is_leaf or len(parts) == 1) and indent + taken + len(flat) < _LINE_WIDTH:
        return flat
    leads = [f"{_dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(parts)
    lines = (
        " " * (indent + 2) + lead + tidy_json(part, indent + 2, len(lead))
        for lead, part in zip(leads, parts, strict=True)
    )
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{' ' * indent}{flat[-1]}"
