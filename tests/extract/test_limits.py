"""Markup that would take the parser minutes or gigabytes is refused; sloppy markup is not."""

import pytest

from tests.extract.pages import item, value


def numbered(tag, count):
    return "".join(map(tag.format, range(count)))


REFUSED = {
    "nested": ("<div>" * 100_000, "nested more than 10,000 deep"),
    "nested and closed": ("<div>" * 20_000 + "</div>" * 20_000, "10,000 deep"),
    "nested after a long start": ("<p>a" * 30_000 + "<span>" * 100_000, "10,000 deep"),
    "nested tables": ("<table><tr><td>" * 50_000, "10,000 deep"),
    "nested in a noscript": ("<noscript>" + "<span>" * 100_000, "10,000 deep"),
    "nested templates": ("<template>" * 100_000, "10,000 deep"),
    "long and deep": ("<span>" * 9_000 + "<br>" * 500_000, "nested thousands deep"),
    "reopened formatting": (numbered("<p><b id={}>a", 4_000), "1,000,000 tags"),
    "a reopened long link": (f"<p><a title='{'x' * 1_000_000}'>" + "<p>a" * 5_000, "1,000,000"),
    "attributes of one tag": (f"<p {numbered('a{} ', 150_000)}>", "5,000 attributes"),
    "names": (numbered("<a{0}></a{0}>", 100_000), "20,000 names"),
}
SLOPPY = {
    "items": "<ul>" + "<li><a href=x>a<span>b" * 10_000 + "</ul>",
    "cells": "<table>" + "<tr><td><font size=2><b>a<td><div>b" * 10_000 + "</table>",
    "paragraphs": "<p><font face=Arial>a" * 15_000,
    "options": "<select>" + "<option value=1>a" * 30_000 + "</select>",
    "cards": "<div class=card><a href=x>a</a><p>b</p>" * 3_000,
    "icons": numbered("<li><i class=i{}><span>a</span></i>", 10_000),
    "markup in a script": "<script>" + r'"<div><\/div>"' * 50_000 + "</script>",
    "an inline image": f"<img src='data:image/png;base64,{'A' * 3_000_000}'>",
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_page_past_a_limit_is_refused_by_name(kind):
    markup, reason = REFUSED[kind]
    assert reason in item(markup, {"title": {"selector": "h1"}}).message


@pytest.mark.parametrize("kind", SLOPPY)
def test_a_long_page_that_leaves_tags_open_is_read(kind):
    assert value(SLOPPY[kind] + "<h1>Found</h1>", "h1") == "Found"


def test_a_long_selector_that_misses_on_a_deep_page_does_not_backtrack():
    assert value("<div>" * 2_000, "main div div div div") is None
