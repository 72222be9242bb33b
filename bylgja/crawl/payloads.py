"""The stored form of the pages that a run leaves for the next. It holds no secret."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Request
from bylgja.model.secrets import Secrets


class Payloads:
    """A secret is put back only into a request to a host that `trusts` accepts."""

    def __init__(self, secrets: Secrets, trusts: Callable[[str], bool]) -> None:
        self._secrets = secrets
        self._trusts = trusts

    def of_step(self, step: Step) -> dict[str, Any]:
        secrets, request = self._secrets, step.request
        return {
            "origin": step.origin,
            "number": step.number,
            "depth": step.depth,
            "meta": secrets.mask_data(dict(step.meta)),
            "is_promised": step.is_promised,
            "request": [
                secrets.mask_url(request.url),
                request.method,
                request.body and secrets.mask(request.body),
                request.content_type,
                request.purpose,
                request.from_public,
            ],
        }

    def step(self, payload: dict[str, Any]) -> Step:
        url, method, body, content_type, purpose, from_public = payload["request"]
        if body and self._trusts(url):
            escape = _escape_in_json if "json" in (content_type or "") else quote_plus
            body = self._secrets.unmask(body, escape)
        request = Request(
            self.unmasked(url), purpose, method, body, content_type, from_public=from_public
        )
        return Step(**{**payload, "request": request})

    def of_entry(self, entry: Entry) -> dict[str, Any]:
        secrets = self._secrets
        return {
            "link": secrets.mask_url(entry.link or ""),
            "page_url": secrets.mask_url(entry.page_url),
            "values": secrets.mask_data(dict(entry.values)),
            "signal": entry.signal,
            "is_public": entry.is_public,
            "is_from_library": entry.is_from_library,
        }

    def entry(self, payload: dict[str, Any]) -> Entry:
        urls = {name: self.unmasked(payload[name]) for name in ("link", "page_url")}
        return Entry(**{**payload, **urls, "is_whole": False})

    def unmasked(self, url: str) -> str:
        """A stored URL as it must be asked for."""
        return self._secrets.unmask(url) if self._trusts(url) else url


def _escape_in_json(value: str) -> str:
    return json.dumps(value)[1:-1]
