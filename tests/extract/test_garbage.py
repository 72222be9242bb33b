"""No page makes the layer raise, and whatever leaves it can be stored."""

import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.config.source import Field
from bylgja.extract.blocks import looks_blocked
from bylgja.extract.decoding import decode
from bylgja.extract.reader import HtmlReader
from bylgja.extract.types.conversion import convert
from bylgja.model.extraction import Unreadable
from tests.extract.pages import URL, extractor, page


def soup(pieces, max_size=25):
    parts = st.one_of(*[st.sampled_from(pieces.split("|"))] * 5, st.text(max_size=3))
    return st.lists(parts, max_size=max_size).map("".join)


def assert_storable(result):
    text = json.dumps(result, allow_nan=False, ensure_ascii=False, default=sorted)
    assert b"\\u0000" not in text.replace("\\\\", "").encode()


markup = soup(
    "<li>|</li>|<a href=|<a href='/1'>|</a>|<p>|</p>|<table>|<tr>|<td>|</td>|<b>|</b>|<wbr>|<pre>|"
    "</html>|<body |<head>|<base href=|<form>|<input name=u>|<!--|-->|<script>|<{x}y>|<a:b>|'|>|<|"
    "&#0;|&#1;|\x00|\x0c|1.5|//[|<meta charset=|utf-16|<?xml |<title>|<select>|<br/>|<frameset>"
)
xml = soup(
    "<url><loc>|</loc></url>|<url><loc>/a</loc></url>|<item><link>/b</link></item>|<x:y/>|&|&amp;|"
    "&#0;|&nbsp;|<![CDATA[|]]>|<!--|<?p ?>|http://[|\x00|<a xmlns='}'/>|<!DOCTYPE",
    max_size=6,
)
keys = st.sampled_from(["@type", "@id", "@graph", "@value", "offers", "price", "items", "a"])
data = st.recursive(
    st.sampled_from(["Product", "Offer", "/1", "\x00", "\ud800", "&#0;", None, True, 2**70, 1e308])
    | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)
FIELDS = {
    "text": {"selector": "li, p, loc"},
    "html": {"selector": "p", "retrieve": "html"},
    "link": {"selector": "a", "attr": "href", "type": "url", "multiple": True},
    "rows": {"selector": "tr", "key_selector": "td", "value_selector": "td"},
    "linked": {"retrieve": "jsonld", "path": "Product.offers.price", "multiple": True},
    "held": {"selector": "script", "retrieve": "json", "path": "@"},
    "number": {"path": "a", "type": "number"},
    "any": {"path": "@"},
    "twice": {"expression": "[text, any * 2]"},
}
READERS = [
    extractor(fields=FIELDS, **config)
    for config in (
        {},
        {"listing": {"item_selector": "li", "link_selector": "a", "follow_links": False}},
        {"sources": [{"sitemap": URL}], "listing": {"follow_links": False}},
        {
            "sources": [{"url_template": URL + "{cursor}", "pagination": {"cursor_path": "a"}}],
            "listing": {"items_path": "items", "link_template": "/{a}", "follow_links": False},
        },
    )
]


def read_in_every_way(body):
    fetched = page(body)
    for reader in READERS:
        found = reader.read_listing(reader.first_steps()[0], fetched)
        assert_storable(asdict(found))
        for entry in () if isinstance(found, Unreadable) else found.entries:
            assert_storable(asdict(reader.combine(entry, None)))
    assert_storable(asdict(READERS[0].read_detail(fetched)))
    looks_blocked(fetched)
    HtmlReader().login_request(fetched, {"u": "ann"})


@given(markup)
def test_tag_soup_is_read(body):
    read_in_every_way(body)


@given(st.sampled_from(["<urlset>{}</urlset>", "<rss><channel>{}</channel></rss>"]), xml)
def test_broken_sitemaps_and_feeds_are_read(frame, inside):
    read_in_every_way(frame.format(inside))


@given(data, st.integers(0, 200))
def test_any_json_is_read_as_a_reply_and_as_json_ld(value, cut):
    read_in_every_way({"items": [value, {"a": value}], "a": value})
    block = json.dumps({"@type": "Product", "offers": value})
    read_in_every_way(f"<script type=application/ld+json>{block[:cut]}\n{block}</script>")


@given(
    st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"<meta charset=big5>"]), st.binary(), markup
)
def test_any_bytes_are_decoded(start, rest, content_type):
    decode(start + rest, f"text/html; charset={content_type}")[0].encode()
    read_in_every_way(start + rest)


@pytest.mark.parametrize("kind", ["number", "integer", "datetime", "url"])
@settings(max_examples=200)
@given(soup("1|0|00|299|2027|٣|²|.|,|'| |-|/|:|€|$|k|%|e|T|March|pm|+|to", max_size=10))
def test_any_text_converts_or_is_counted(kind, text):
    result, failures = convert(text, Field("it", type=kind), URL)
    assert (result is not None) + len(failures) == bool(text.strip())
    assert_storable(result)
