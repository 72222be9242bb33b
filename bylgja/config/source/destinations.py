"""Reads and checks a config's `deliver` list.

No message here quotes a webhook's URL or its secret.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, get_args

from bylgja.config.source import Source, Webhook
from bylgja.config.source.build import as_tuple
from bylgja.config.source.watch_rules import condition_faults
from bylgja.config.variables import fill_variables, sole_variable
from bylgja.model.errors import Problem
from bylgja.model.records import ChangeKind
from bylgja.model.urls import is_web, resolve

_BASE64 = re.compile(r"(?:whsec_)?[A-Za-z0-9+/]+={0,2}")
_MAKE_SECRET = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


def build_webhooks(
    parts: Sequence[Mapping[str, Any]], variables: Mapping[str, str]
) -> tuple[Webhook, ...]:
    """Never raise. A webhook whose URL or secret cannot be used has a `fault`."""
    seen: Counter[str] = Counter()
    webhooks = []
    for part in parts:
        name = part.get("name") or _default_name(part.get("webhook", "").strip())
        seen[name] += 1
        if seen[name] > 1 and "name" not in part:
            name = f"{name}#{seen[name]}"
        filled = fill_variables(
            {"request": {key: part[key] for key in ("webhook", "secret") if key in part}}, variables
        )
        texts = {key: text.strip() for key, text in filled.document["request"].items()}
        url, secret = texts.get("webhook", ""), texts.get("secret")
        unset = [(str(path[-1]), message) for path, message in filled.faults]
        kinds = as_tuple(part.get("on", get_args(ChangeKind)))
        webhooks.append(
            Webhook(
                name=name,
                url=url,
                secret=secret,
                on=frozenset((*kinds, "returned") if "added" in kinds else kinds),
                where=as_tuple(part.get("where", ())),
                fault=next(iter(unset or _faults(url, secret)), None),
            )
        )
    return tuple(webhooks)


def _default_name(written: str) -> str:
    """Name a webhook after its variable, so that it keeps its cursor when the URL changes."""
    if name := sole_variable(written):
        return name
    return f"webhook-{blake2b(written.encode(errors='replace'), digest_size=4).hexdigest()}"


def _faults(url: str, secret: str | None) -> Iterator[tuple[str, str]]:
    if not is_web(resolve(url) or "") or "://" not in url or len(url.split()) > 1:
        yield "webhook", "is not a URL that starts with http:// or https://. Check its value."
    if secret is not None:
        from standardwebhooks import webhooks

        try:
            webhooks.Webhook(secret)
        except (ValueError, webhooks.EmptyWebhookSecretError):
            yield "secret", f"is not base64, as Standard Webhooks requires. {_MAKE_SECRET}"


def webhook_problems(source: Source, parts: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
    names = [webhook.name for webhook in source.deliver]
    for number, (webhook, part) in enumerate(zip(source.deliver, parts, strict=True)):
        errors = list(condition_faults(source, webhook.where))
        if webhook.name in names[:number]:
            errors.append(
                ("name", f"{webhook.name!r} names an earlier destination too. Change it.")
            )
        if webhook.on == {"removed"} and not source.track_removals:
            errors.append(("on", 'no record is ever removed here. Set "track_removals": true.'))
        for key, message in errors:
            yield Problem(source.file, f"deliver[{number}].{key}", message)
        if webhook.secret and not webhook.fault and (why := _secret_warning(webhook.secret, part)):
            yield Problem(source.file, f"deliver[{number}].secret", why, is_warning=True)


def _secret_warning(secret: str, part: Mapping[str, Any]) -> str | None:
    if not _BASE64.fullmatch(secret):
        return f"is not plain base64, so the receiver may read another key from it. {_MAKE_SECRET}"
    if "${" not in part["secret"]:
        return "is written in the config. Put it in .env, and write ${NAME} here."
    return None


def unusable_webhooks(source: Source) -> Iterator[Problem]:
    """Yield the errors that stop a webhook but no crawl, which only `validate` asks for."""
    for number, webhook in enumerate(source.deliver):
        if webhook.fault:
            yield Problem(source.file, f"deliver[{number}].{webhook.fault[0]}", webhook.fault[1])
