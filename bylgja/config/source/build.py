"""Builds a Source from a config that fits the schema, and fills in the implied values."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from bylgja.config.catalog import heading_of
from bylgja.config.recipients import rule_id
from bylgja.config.source import (
    BatchFields,
    Field,
    FileOptions,
    Follow,
    FurtherPage,
    GoneRule,
    Listing,
    Login,
    Origin,
    Pagination,
    RequestOptions,
    Source,
    Transform,
    WatchRule,
    Within,
)
from bylgja.config.source.steps import build_step
from bylgja.config.source.transform import read_transform
from bylgja.model.clock import parse_duration
from bylgja.model.health import HealthRules
from bylgja.model.secrets import Secrets

JsonObject = Mapping[str, Any]

ORIGIN_KINDS: tuple[Literal["url_template", "url", "sitemap", "feed"], ...] = (
    "url_template",
    "url",
    "sitemap",
    "feed",
)
_UNIT_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def build_source(document: JsonObject, file: Path, home: Path, secrets: Secrets) -> Source:
    """Never raise. A value that breaks one of the rules is left at its default."""
    heading = heading_of(file, dict(document))
    origins = tuple(map(_origin, document.get("sources", ())))
    has_feed = any(origin.kind == "feed" for origin in origins)
    return Source(
        name=heading.name,
        file=file,
        origins=origins,
        title=document.get("name") or None,
        description=document.get("description") or None,
        vertical=heading.vertical,
        enabled=heading.enabled,
        is_retired=heading.is_retired,
        org=heading.org,
        priority=heading.priority,
        render_mode=document.get("render_mode", "static"),
        request=_request(document.get("request", {}), home),
        listing=_listing(document["listing"]) if document.get("listing") else None,
        fields=_fields(document),
        batch_fields=_batch_fields(document.get("batch_fields", {})),
        key=as_tuple(document.get("key", ())),
        track_removals=document.get("track_removals", not has_feed),
        gone_when=_gone_rules(document.get("gone_when", [])),
        health=HealthRules(**_normalized(document.get("health", {}))),
        routes=tuple(document.get("routes", ())),
        watch=tuple(_watch(rule) for rule in document.get("watch", ()) if "on" in rule),
        notify=_notify(document),
        secrets=secrets,
        pages=tuple(_further_page(*each) for each in document.get("pages", {}).items()),
        filter=document.get("filter"),
        transform=_transform(document.get("transform"), home),
    )


def parse_size(value: str | float) -> int:
    """Return the bytes in a size such as `500000`, `500 kB` or `20MB`. Raise ValueError."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *((?:[kmg]i?)?)b?", str(value).lower())
    if not match or (size := int(float(match[1]) * _UNIT_BYTES[match[2]])) < 1:
        raise ValueError(f"{value!r} is not a size; write 500 kB, 20 MB or a number of bytes")
    return size


def uses_value(expression: str) -> bool:
    return bool(re.search(r"""(?<![\w.'"])value\b""", expression))


def _normalized(part: JsonObject) -> dict[str, Any]:
    """Turn lists into tuples, and 5.0, which JSON Schema accepts as an integer, into 5."""
    return {
        key: tuple(value) if isinstance(value, list) else _whole(value)
        for key, value in part.items()
    }


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Read a key that takes one text or a list of them."""
    return (value,) if isinstance(value, str) else tuple(value)


def _fields(part: JsonObject) -> tuple[Field, ...]:
    return tuple(_field(name, keys) for name, keys in part.get("fields", {}).items())


def _field(name: str, written: JsonObject) -> Field:
    keys = dict(written)
    keys.pop("description", None)
    keys["selectors"] = as_tuple(keys.pop("selector", ()))
    keys["deps"] = tuple(keys.get("deps", ()))
    keys["one_of"] = tuple(keys.get("one_of", ()))
    keys["fields"] = _fields(written)
    keys["within"] = _steps(written)
    keys["exclude"] = as_tuple(keys.get("exclude", ()))
    _normalize_expression(keys)
    keys.setdefault("retrieve", _implied_retrieve(keys))
    return Field(name, **keys)


def _steps(part: JsonObject) -> tuple[Within, ...]:
    written = part.get("within", [])
    return tuple(map(_step, written if isinstance(written, list) else [written]))


def _step(written: JsonObject) -> Within:
    keys = dict(written)
    return Within(keys.pop("as", "json"), as_tuple(keys.pop("selector", ())), **keys)


def _normalize_expression(keys: dict[str, Any]) -> None:
    """Accept configs that combine `retrieve: stage` with a `stage` key or with a selector."""
    if keys.get("retrieve", "stage") != "stage":
        return
    has_place = keys["selectors"] or "xpath" in keys or "path" in keys or keys["within"]
    if has_place and "stage" not in keys and uses_value(keys.get("expression", "")):
        keys["stage"] = "return " + keys.pop("expression").strip().removeprefix("return ")
    if "stage" in keys and "expression" not in keys:
        keys.pop("retrieve", None)


def _implied_retrieve(keys: JsonObject) -> str:
    if "expression" in keys:
        return "stage"
    if "pattern" in keys:
        return "regexp"
    if "path" in keys and (keys["selectors"] or "xpath" in keys):
        return "json"
    if "attr" in keys:
        return "attr"
    return "batch_fields" if "key_selector" in keys else "plaintext"


def _batch_fields(part: JsonObject) -> BatchFields | None:
    is_whole = part.keys() == {"selector", "key_selector", "value_selector", "mapping"}
    return BatchFields(**part) if is_whole else None


def _origin(part: JsonObject) -> Origin:
    kind = next((kind for kind in ORIGIN_KINDS if kind in part), ORIGIN_KINDS[0])
    return Origin(
        kind=kind,
        url=part.get(kind, "").strip(),
        match=part.get("match"),
        method=_method(part),
        json=part.get("json"),
        form=part.get("form"),
        meta=part.get("meta", {}),
        file=FileOptions(part.get("format"), part.get("member"), part.get("sheet")),
        follow=tuple(map(_follow, part.get("follow", ()))),
        timezone=part.get("timezone", "UTC"),
        pagination=_pagination(part),
        steps=tuple(map(build_step, part.get("steps", ()))),
    )


def _pagination(part: JsonObject) -> Pagination:
    paging = _normalized(part.get("pagination", {}))
    if paging.get("last_page_text"):
        paging.setdefault("stop_condition", "last_page_text")
    if paging.get("stop_condition") != "last_page_text":
        paging.pop("last_page_text", None)
    return Pagination(**paging)


def _further_page(name: str, part: JsonObject) -> FurtherPage:
    return FurtherPage(
        name,
        url=part.get("url", "").strip() or None,
        link_selector=part.get("link_selector"),
        link_path=part.get("link_path"),
        method=_method(part),
        json=part.get("json"),
        form=part.get("form"),
        pagination=_pagination(part),
        headers=_texts(part, "headers") or None,
    )


def _transform(written: str | None, home: Path) -> Transform | None:
    with suppress(ValueError):
        return None if written is None else read_transform(written, home)
    return None


def _follow(part: JsonObject) -> Follow:
    headers = _texts(part, "headers") or None
    return Follow(**{**part, "fields": _fields(part), "method": _method(part), "headers": headers})


def _method(part: JsonObject) -> str:
    return str(part.get("method", "POST" if "json" in part or "form" in part else "GET")).upper()


def _gone_rules(written: JsonObject | list[JsonObject]) -> tuple[GoneRule, ...]:
    parts = written if isinstance(written, list) else [written]
    return tuple(GoneRule(**part) for part in parts)


def _watch(part: JsonObject) -> WatchRule:
    keys = {**part, "where": as_tuple(part.get("where", ())), "notify": _notify(part)}
    return WatchRule(**keys, id=rule_id(part))


def _notify(part: JsonObject) -> tuple[str, ...]:
    return as_tuple(part.get("notify", ()))


def _listing(part: JsonObject) -> Listing:
    prefix = part.get("link_prefix", "").strip() or None
    keys: dict[str, Any] = {**_normalized(part), "fields": _fields(part), "link_prefix": prefix}
    keys["within"] = steps = _steps(part)
    is_for_markup = "item_selector" in part or "link_selector" in part
    if steps and steps[-1].format != "html" and not is_for_markup:
        keys.setdefault("items_path", "@")
    return Listing(**keys)


def _request(part: JsonObject, home: Path) -> RequestOptions:
    keys = _normalized(part)
    keys["headers"] = {name: text.strip(" \t") for name, text in _texts(part, "headers").items()}
    keys["cookies"] = _texts(part, "cookies")
    keys["proxy"] = _proxy(part.get("proxy", "").strip())
    keys["allowed_domains"] = tuple(
        host.strip().lower() for host in part.get("allowed_domains", ())
    )
    if bundle := keys.pop("ca_bundle", None):
        keys["ca_bundle"] = home / os.path.expanduser(bundle)  # noqa: PTH111 - never raises
    if "timeout" in keys:
        with suppress(ValueError):
            keys["timeout_seconds"] = parse_duration(keys.pop("timeout"))
            keys["file_timeout_seconds"] = keys["timeout_seconds"]
    if "max_bytes" in keys:
        with suppress(ValueError):
            keys["max_bytes"] = keys["max_file_bytes"] = parse_size(keys.pop("max_bytes"))
            keys["max_sitemap_bytes"] = keys["max_bytes"]
    if (login := keys.pop("login", None)) and "url" in login:
        form = _texts(login, "form")
        keys["login"] = Login(**{**login, "url": login["url"].strip(), "form": form})
    return RequestOptions(**keys)


def _proxy(url: str) -> str | None:
    return (url if "://" in url else f"http://{url}") if url else None


def _texts(part: JsonObject, key: str) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in part.get(key, {}).items()
    }
