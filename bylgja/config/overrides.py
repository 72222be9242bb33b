"""Edits a config's own file so that the merged config changes, and its bases do not."""

import json
from copy import deepcopy
from typing import Any

from bylgja.config.inheritance import ConfigJson
from bylgja.config.jsonedit import NULL, Edit, apply_edit


def apply_override(text: str, inherited: ConfigJson, edit: Edit) -> str:
    """Do `apply_edit`, where the edit's path and keys may be among the `inherited` ones.

    An inherited key is removed with a null. An inherited list is copied before it is edited.
    """
    own: Any = json.loads(text)
    base: Any = inherited
    for depth, step in enumerate(edit.path):
        if isinstance(own, dict) and own.get(step) is None:
            changed = inner = deepcopy(base[step])
            for later in edit.path[depth + 1 :]:
                inner = inner[later]
            inner.update(edit.values)
            for key in (key for key, value in edit.values.items() if value is None):
                del inner[key]
            override = {str(step): _override(base[step], changed)}
            return apply_edit(text, Edit(edit.path[:depth], override))
        base = base.get(step) if isinstance(base, dict) and isinstance(own[step], dict) else None
        own = own[step]
    base = base if isinstance(base, dict) else {}
    values = {
        key: NULL if value is None and key in base else _override(base.get(key), value)
        for key, value in edit.values.items()
    }
    return apply_edit(text, Edit(edit.path, values))


def _override(inherited: object, wanted: object) -> object:
    """Return the value that gives `wanted` when it is merged over `inherited`."""
    if not (isinstance(inherited, dict) and isinstance(wanted, dict)):
        return wanted
    return dict.fromkeys(key for key in inherited if key not in wanted) | {
        key: _override(inherited.get(key), value)
        for key, value in wanted.items()
        if key not in inherited or inherited[key] != value
    }
