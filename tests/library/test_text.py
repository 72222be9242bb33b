from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.tags import read_tags, read_url
from bylgja.model.urls import domain_of


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("shop.example/p/1", "https://shop.example/p/1"),
        ("//shop.example", "https://shop.example/"),
        ("\u200b <HTTP://Shop.Example/P?utm_source=x&a=1#top>\xa0", "http://shop.example/P?a=1"),
        ("bücher.example/ä", "https://xn--bcher-kva.example/%C3%A4"),
        ("shop.example/go?to=https://b.example", "https://shop.example/go?to=https://b.example"),
        ("shop.example:443/@ann", "https://shop.example/@ann"),
        ("shop.example:8080/p", "http://shop.example:8080/p"),
        ("127.0.0.1:81/p", "http://127.0.0.1:81/p"),
    ],
)
def test_a_url_is_read_as_an_address_bar_reads_it(typed, url):
    assert read_url(typed) == url


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("lamp", "not a URL"),
        ("12.5", "not a URL"),
        ("/p/1", "not a URL"),
        ("ann@shop.example", "not a URL"),
        ("https//shop.example", "not a URL"),
        ("https://https://shop.example", "no valid host"),
        ("https://shop.example,lamps", "no valid host"),
        ("ftp://shop.example/a", "http and https"),
        ("javascript:alert(1)", "http and https"),
        ("https://a.example https://b.example", "space"),
        ("https://ann:hunter2@shop.example/", "password"),
        pytest.param("https://shop.example/" + "a" * 3000, "limit", id="long"),
    ],
)
def test_what_is_no_web_address_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        read_url(typed)
    assert "hunter2" not in str(caught.value)


@given(st.sampled_from(["", "https://", "www.a.example", "http://a.example/"]), st.text())
def test_what_was_read_once_reads_the_same_again(start, rest):
    url = tags = None
    with suppress(ValueError):
        url = read_url(start + rest)
    with suppress(ValueError):
        tags = read_tags([rest])
    assert url is None or read_url(url) == url
    assert url is None or read_tags([f"domain:{domain_of(url)}"]) == (f"domain:{domain_of(url)}",)
    assert tags is None or read_tags(tags) == tags


def test_tags_lose_their_case_and_padding():
    typed = ["Home  Office; sale|SALE,", "Domain:WWW.Shop.Example"]
    assert read_tags(typed) == ("home office", "sale", "domain:shop.example")
