"""E-mail addresses that Cloudflare has masked."""

import pytest

from tests.extract.pages import value

ADDRESS = "jón@shop.example"


def code(text, key=0x5A):
    return bytes([key, *(byte ^ key for byte in text.encode())]).hex()


def masked(key):
    stand_in = f'class="__cf_email__" data-cfemail="{code(ADDRESS, key)}">[email&#160;protected]'
    link = f"/cdn-cgi/l/email-protection#{code(ADDRESS + '?subject=a&amp;cc=b', key)}"
    return (
        f'<p>Write to <a href="/cdn-cgi/l/email-protection" {stand_in}</a>.</p>'
        f'<div><a href="{link}"><span {stand_in}</span></a></div>'
    )


@pytest.mark.parametrize("key", [0, 0x5A, 0xFF])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"selector": "p"}, f"Write to {ADDRESS}."),
        ({"selector": "p::text"}, f"Write to {ADDRESS}."),
        ({"selector": "p a"}, ADDRESS),
        ({"selector": ".__cf_email__", "retrieve": "html"}, ADDRESS),
        ({"selector": "p", "retrieve": "html"}, f"Write to {ADDRESS}."),
        ({"selector": "p", "pattern": r"\S+@[\w.]+\w"}, ADDRESS),
        ({"selector": "p a", "attr": "href"}, f"mailto:{ADDRESS}"),
        ({"selector": "div a[href^=mailto]", "attr": "href"}, f"mailto:{ADDRESS}?subject=a&cc=b"),
        ({"xpath": "//p/text()"}, f"Write to {ADDRESS}."),
        ({"xpath": "//div/a/text()"}, ADDRESS),
        ({"xpath": "//div/a/@href"}, f"mailto:{ADDRESS}?subject=a&cc=b"),
    ],
)
def test_an_address_reads_as_a_browser_shows_it(key, keys, expected):
    assert value(masked(key), **keys) == expected


def test_a_link_is_restored_without_a_stand_in():
    link = f'<a href="https://shop.example/cdn-cgi/l/email-protection#{code("a@b.is")}">Mail</a>'
    assert value(link, "a", attr="href") == "mailto:a@b.is"


@pytest.mark.parametrize("holder", ["button", "noscript", "template"])
def test_a_stand_in_is_restored_without_a_link(holder):
    markup = f'<body><{holder}><i data-cfemail="{code("a@b.is")}">hidden</i></{holder}>'
    assert value(markup, "i") == "a@b.is"


def test_an_address_stays_text():
    assert (
        value(f'<p><i data-cfemail="{code("<b>@b")}"></i>', "p", retrieve="html") == "&lt;b&gt;@b"
    )


@pytest.mark.parametrize("damaged", ["", "5a", "5a3", "zz", "00ff", "0000"])
def test_a_damaged_code_is_left_alone(damaged):
    assert value(f'<p><i data-cfemail="{damaged}">hidden</i></p>', "p") == "hidden"
