"""Configs as people write them, crawled from a server, and judged by what is stored."""

import json

import pytest

from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

TITLE = {"title": {"selector": "h1"}}
BY_ID = {"listing": {"items_path": "data"}, "key": ["id"], "fields": {"id": {"path": "id"}}}


@pytest.fixture
def crawl(site, home):
    def run(origin=None, **config):
        home.config("it", {"sources": [origin or {"url": site.url("/")}], **config})
        return crawl_here(home, "it"), [dict(record.values) for record in stored(home, "it")]

    return run


def kinds(run):
    return [error.kind for error in run.errors]


def test_a_stage_with_no_selector_does_not_make_an_error_page_a_record(site, crawl):
    site["/"] = "<a href=/1>1</a><a href=/2>2</a>"
    site["/1"], site["/2"] = "<h1>Lamp</h1>", "<p>Oops"
    loud = {"stage": "return title.upper()", "deps": ["title"]}
    run, records = crawl(listing={"link_selector": "a"}, fields={**TITLE, "loud": loud})
    assert (kinds(run), records) == (["no_fields"], [{"title": "Lamp", "loud": "LAMP"}])


def test_a_selector_that_fits_the_box_too_reads_what_is_inside_it(site, crawl):
    site["/"] = "".join(f"<div id={n}><div>{n}</div><div>of {n}</div></div>" for n in "AB")
    fields = {
        "name": {"selector": "div:nth-child(1)"},
        "note": {"selector": "div:nth-child(2)"},
        "id": {"selector": "div[id]", "retrieve": "attr", "attr": "id"},
    }
    _, records = crawl(listing={"item_selector": "body > div"}, fields=fields, key=["name"])
    assert records == [{"name": n, "note": f"of {n}", "id": n} for n in "AB"]


def test_an_api_may_end_with_no_content(site, crawl):
    site["/?p=1"], site["/?p=2"] = json.dumps({"data": [{"id": 1}]}), Reply(status=204)
    run, records = crawl({"url_template": site.url("/?p={n}")}, **BY_ID)
    assert (run.status, run.complete, records) == ("success", True, [{"id": 1}])


@pytest.mark.parametrize(
    ("reply", "errors"),
    [({"errors": [{"message": "throttled"}], "data": None}, ["parse"]), ({"error": None}, [])],
)
def test_an_error_that_a_cursor_leads_to_is_not_the_end_of_the_list(site, crawl, reply, errors):
    site["/?c="], site["/?c=x"] = json.dumps({"data": [{"id": 1}], "next": "x"}), json.dumps(reply)
    origin = {"url_template": site.url("/?c={cursor}"), "pagination": {"cursor_path": "next"}}
    run, _ = crawl(origin, **BY_ID)
    assert (kinds(run), run.complete) == (errors, not errors)


def test_a_list_of_bare_ids_fills_a_link_template(site, crawl):
    site["/"], site["/item/7"] = "[7]", '{"name": "Lamp"}'
    listing = {"items_path": "@", "link_template": "/item/{@}"}
    assert crawl(listing=listing, fields={"name": {"path": "name"}})[1] == [{"name": "Lamp"}]


def test_a_followed_page_that_should_be_a_record_and_has_no_field_is_an_error(site, crawl):
    site["/"] = "<a href=/1>1</a><a href=/2>2</a>"
    site["/1"], site["/2"] = "<h1>Lamp</h1>", "<p>Oops"
    run, records = crawl({"url": site.url("/"), "follow": [{"link_selector": "a"}]}, fields=TITLE)
    assert (kinds(run), run.complete, records) == (["no_fields"], False, [{"title": "Lamp"}])


@pytest.mark.parametrize(
    ("href", "warnings"), [("javascript:__doPostBack('p','2')", 1), ("javascript:void(0)", 0)]
)
def test_a_next_link_that_needs_a_script_is_pointed_out(site, crawl, href, warnings):
    site["/"] = f'<p><a href=/1>Lamp</a></p><a class=next href="{href}">Next</a>'
    origin = {"url": site.url("/"), "pagination": {"next_selector": ".next"}}
    run, _ = crawl(origin, listing={"link_selector": "p a", "fields": {"title": {}}})
    assert ["needs a script" in warning for warning in run.warnings] == [True] * warnings


def test_atom_says_which_of_its_texts_are_html(site, crawl):
    site["/"] = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><link href="/1"/>
        <title type="html"><![CDATA[Salt &amp; <em>Pepper</em>]]></title>
        <summary type="text">the &lt;b&gt; tag</summary></entry></feed>"""
    fields = {"title": {"selector": "title"}, "summary": {"selector": "summary"}}
    _, records = crawl({"feed": site.url("/")}, listing={"fields": fields})
    assert records == [{"title": "Salt & Pepper", "summary": "the <b> tag"}]


def test_a_box_holds_json_itself_and_the_blank_in_a_template_is_no_item(site, crawl):
    box = """<li data-item='{"name": "%s"}'></li>"""
    site["/"] = f"<template>{box % '{{name}}'}</template><ul>{box % 'Lamp'}</ul>"
    fields = {"name": {"retrieve": "json", "attr": "data-item", "path": "name"}}
    _, records = crawl(listing={"item_selector": "li"}, fields=fields, key=["name"])
    assert records == [{"name": "Lamp"}]
