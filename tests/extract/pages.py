"""Configs and pages for the tests of this layer."""

import json
from pathlib import Path

from bylgja.config.source.build import build_source
from bylgja.extract.checks import problems
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Entry, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.secrets import Secrets

SITE = "https://shop.example"
URL = f"{SITE}/list/all"


def source(**config):
    document = {"sources": [{"url": URL}], **config}
    return build_source(document, Path("shop.json"), Path(), Secrets())


def extractor(**config):
    built = source(**config)
    assert problems(built) == []
    return Extractor(built)


def page(body, url=URL, **options):
    if not isinstance(body, str | bytes):
        body = json.dumps(body)
    return Page(url, body.encode() if isinstance(body, str) else body, **options)


def item(body, fields, **config):
    """The record that a detail page gives."""
    reader = extractor(fields=fields, **config)
    reading = reader.read_detail(body if isinstance(body, Page) else page(body))
    if isinstance(reading, Unreadable):
        return reading
    return reader.combine(Entry(URL, URL, {}, is_whole=False), reading)


def value(body, selector=None, **keys):
    """One field of a detail page; None if it matches nothing."""
    found = item(body, {"it": {"selector": selector, **keys} if selector else keys})
    if isinstance(found, Unreadable):
        assert found.kind == "no_fields", found
        return None
    return found.values["it"]


def listed(body, **config):
    """What the first page of a listing gives."""
    reader = extractor(**{"fields": {"title": {"selector": "h1"}}, **config})
    first = body if isinstance(body, Page) else page(body)
    return reader.read_listing(reader.first_steps()[0], first)


def links(listing_page):
    return [entry.link.removeprefix(SITE) for entry in listing_page.entries]
