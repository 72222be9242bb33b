"""What the web may write into a config. A key that is not listed here is refused.

The API key must not give its holder a shell, a file or a secret. So the lists have no key that runs
code, reads a file or a variable, names a proxy or a receiver, or logs in.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from bylgja.config.keypath import KeyPath, spell
from bylgja.model.errors import UsageError
from bylgja.model.text import shorten

# Each key leads to the keys that are allowed inside it, or to None for a text, a number or a list
# of those. `*` stands for any name. A list is judged by its elements.
Allowed: TypeAlias = "dict[str, Allowed | None]"

_VARIABLE = re.compile(r"\$\{[^}]*\}?")
_UP_TO_PATH = re.compile(r"(?:[^/]*//)?[^/?#]*")
_ADDRESSES = ("url", "url_template", "sitemap", "feed", "link_template", "link_prefix")


def _keys(names: str, **inner: "Allowed") -> Allowed:
    return {**dict.fromkeys(names.split()), **inner}


_WITHIN = _keys("as selector xpath path attr pattern")
_FIELD = _keys(
    "selector xpath path exclude retrieve attr pattern key_selector value_selector multiple type "
    "decimal_separator date_format date_order date_prefer language optional required "
    "description volatile min max matches one_of",
    within=_WITHIN,
)
_FIELDS: Allowed = {"*": _FIELD}
_FIELD["fields"] = _FIELDS
_ITEMS = "item_selector items_path link_selector link_path link_template"
_LISTING = _keys(
    f"{_ITEMS} link_prefix follow_links probe_selector ignore_params scroll load_more_selector",
    fields=_FIELDS,
    within=_WITHIN,
)
_PAGINATION = _keys(
    "start step max_pages stop_condition last_page_text next_selector next_path cursor_path "
    "total_selector total_path next_header"
)
_FOLLOW = _keys(f"{_ITEMS} pick", fields=_FIELDS)

NEW_CONFIG = _keys(
    "name render_mode key",
    sources=_keys(
        "url url_template sitemap feed match format member sheet",
        pagination=_PAGINATION,
        follow=_FOLLOW,
    ),
    listing=_LISTING,
    fields=_FIELDS,
    request=_keys("public_only"),
    schedule=_keys("frequency enabled"),
    watch=_keys("on field"),
)
# A repair may change how pages are read. The addresses are left out of the diff that is shown,
# unless they change, because they may hold a token.
READING = _keys(
    "",
    sources=_keys("match", pagination=_PAGINATION, follow=_FOLLOW),
    listing=_LISTING,
    fields=_FIELDS,
    batch_fields=_keys("selector key_selector value_selector", mapping={"*": None}),
    pages={"*": _keys("link_selector link_path", pagination=_PAGINATION)},
)


def check_new(document: Mapping[str, Any]) -> None:
    """Raise UsageError unless the web may write this config. Call it before the config is loaded.

    Loading fills in variables, and a `${` may have come from the site's own text.
    """
    for path, value in _leaves(document):
        if not _is_allowed(path, NEW_CONFIG):
            raise _refusal(path, "is a key that cannot be written through the web")
        if any("${" in str(each) for each in (*path, value)):
            raise _refusal(path, f"would hold {shorten(str(value), 80)!r}, and `${{` is refused")


def check_edit(old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Raise UsageError unless the edit changes only how pages are read, on the same hosts."""
    before, after = dict(_leaves(old)), dict(_leaves(new))
    for path in sorted(before.keys() | after.keys(), key=spell):
        was, now = before.get(path), after.get(path)
        if was == now:
            continue
        if not _is_allowed(path, READING):
            raise _refusal(path, "is a key that cannot be changed through the web")
        if path not in after:
            continue
        variables = _VARIABLE.findall(f"{now} {'' if path in before else spell(path)}")
        if not set(variables) <= set(_VARIABLE.findall(str(was))):
            raise _refusal(path, "would get a `${`, which is refused")
        if path[-1] in _ADDRESSES and _host_part(now) not in ("", _host_part(was)):
            raise _refusal(path, "would lead to another host")


def allowed_part(value: Any, allowed: "Allowed | None") -> Any:
    """Return a copy of a config with only the listed keys."""
    if isinstance(value, list):
        return [allowed_part(each, allowed) for each in value]
    if not isinstance(value, dict):
        return value
    rules = allowed or {}
    return {
        key: allowed_part(each, rules.get(key, rules.get("*")))
        for key, each in value.items()
        if key in rules or "*" in rules
    }


def _leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if value and isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(each, (*path, key))
    else:
        yield path, value


def _is_allowed(path: KeyPath, allowed: "Allowed | None") -> bool:
    for key in (each for each in path if isinstance(each, str)):
        if allowed is None or not (key in allowed or "*" in allowed):
            return False
        allowed = allowed.get(key, allowed.get("*"))
    return True


def _host_part(address: object) -> str:
    start = _UP_TO_PATH.match(str(address or ""))
    return start[0] if start else ""


def _refusal(path: KeyPath, why: str) -> UsageError:
    return UsageError(f"{spell(path)}: {why}. Write this config from a shell instead.")
