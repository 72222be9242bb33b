import pytest
from hypothesis import given
from hypothesis import strategies as st
from urllib3 import HTTPHeaderDict

from bylgja.fetch.response import HttpResponse


def answered(values):
    return HttpResponse(200, HTTPHeaderDict(values), b"", False, 0)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        (" 1.5 ", 1.5),
        ("Mon, 01 Jan 2024 00:00:30 GMT", 30),
        ("Sun, 31 Dec 2023 00:00:00 GMT", 0),
        *[(value, None) for value in ("2m", "-5", "nan", "inf", "", "soon")],
    ],
)
def test_retry_after_is_seconds_or_a_date_on_the_servers_clock(value, seconds):
    sent = answered({"Retry-After": value, "Date": "Mon, 01 Jan 2024 00:00:00 GMT"})
    assert sent.retry_after_seconds(now=5e9) == seconds


@pytest.mark.parametrize(
    ("value", "target"),
    [
        ("</2>; rel=next", "/2"),
        ('</1>; rel="prev",</3;a=b>;REL="last Next"', "/3;a=b"),
        ('</1>; title="a, <b>; rel=next"; rel=prev, </2>; rel=next', "/2"),
        ('</1>; rel="next-archive"', None),
    ],
)
def test_the_next_link_is_found_among_others(value, target):
    assert answered({"Link": value}).next_link == target


@given(st.text(st.characters(max_codepoint=255)))
def test_garbage_in_a_header_gives_nothing_that_cannot_be_sent_back(value):
    sent = answered(dict.fromkeys(("Link", "Location", "ETag", "Retry-After", "Date"), value))
    assert (sent.retry_after_seconds(0) or 0) >= 0
    for text in (sent.next_link, sent.location, sent.validators.etag):
        assert not {"\r", "\n"} & set(text or "")
