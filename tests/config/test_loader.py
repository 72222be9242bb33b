import copy
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from bylgja.config.schema import shipped_schema
from bylgja.config.source import Field, Pagination, RequestOptions
from bylgja.config.source.loader import _drop_invalid_keys
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft, checked_source
from bylgja.model.errors import ConfigError, NotFoundError
from tests.config.samples import SHOP, draft_of, errors_of, source_of

URL = "https://shop.example/all"
FULL = {
    "$schema": "source.schema.json",
    "name": "Shop",
    "vertical": "retail",
    "render_mode": "auto",
    "schedule": {"cron": "0 6 * * *", "priority": "low"},
    "request": {
        "headers": {"Accept": "text/html", "X-Version": 2},
        "timeout": "2m",
        "max_bytes": "1.5 MB",
        "retries": 2.0,
        "allowed_domains": ["CDN.example"],
        "login": {"url": URL, "form": {"user": "me"}},
    },
    "sources": [
        {
            "url_template": URL + "?offset={n}",
            "index_type": "offset",
            "pagination": {"start": 0, "step": 20, "last_page_text": "The end"},
            "meta": {"department": "Lamps"},
            "follow": [{"link_selector": "a.city", "fields": {"city": {}}}],
        },
        {"url": URL, "form": {"page": "{n}", "kinds": ["a", "b"]}},
    ],
    "listing": {"item_selector": "li", "link_selector": "a", "fields": {"sku": {"attr": "id"}}},
    "fields": {"title": {"selector": ["h1", "h2"]}, "size": {"expression": "len(title)"}},
    "batch_fields": {
        "selector": "tr",
        "key_selector": "th",
        "value_selector": "td",
        "mapping": {"Weight": "weight"},
    },
    "key": ["sku"],
    "health": {"min_items": 0, "required_fields": ["weight", "department"]},
}


def test_the_shipped_schema_is_a_valid_schema():
    Draft202012Validator.check_schema(shipped_schema("source"))


def test_a_full_config_becomes_typed_values(tmp_path):
    source = source_of(tmp_path, **FULL)
    assert (source.name, source.title, source.priority) == ("shop", "Shop", "low")
    assert source.request.headers == {"Accept": "text/html", "X-Version": "2"}
    assert (source.request.timeout_seconds, source.request.max_bytes) == (120, 1_500_000)
    assert type(source.request.retries) is int
    assert source.request.allowed_domains == ("cdn.example",)
    assert source.origins[0].pagination == Pagination(0, 20, 1000, "last_page_text", "The end")
    assert [origin.method for origin in source.origins] == ["GET", "POST"]
    assert source.fields[0].selectors == ("h1", "h2")
    assert source.field_names == ("department", "city", "sku", "title", "size", "weight")


def test_the_defaults_in_the_schema_are_those_of_the_code(tmp_path):
    def defaults(rule):
        return {
            key: each["default"] for key, each in rule["properties"].items() if "default" in each
        }

    keys = shipped_schema("source")["properties"]
    paging = defaults(keys["sources"]["items"]["properties"]["pagination"])
    spelled_out = source_of(
        tmp_path,
        **defaults(shipped_schema("source")),
        sources=[{**SHOP["sources"][0], "pagination": paging}],
        listing={**SHOP["listing"], **defaults(keys["listing"])},
        fields={
            "title": {"selector": "h1", **defaults(shipped_schema("source")["$defs"]["field"])}
        },
        request=defaults(keys["request"]),
        health=defaults(keys["health"]),
    )
    # A size or a time that is written holds for data files too, whose own defaults are higher.
    for_files = replace(RequestOptions(), max_file_bytes=20_000_000, file_timeout_seconds=30)
    for_files = replace(for_files, max_sitemap_bytes=20_000_000)
    assert spelled_out == replace(source_of(tmp_path), request=for_files)
    assert source_of(tmp_path).request == RequestOptions()


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"selector": "a", "attr": "href"}, {"retrieve": "attr"}),
        ({"selector": "a", "attr": "href", "pattern": "x"}, {"retrieve": "regexp"}),
        ({"selector": "script", "path": "a.b"}, {"retrieve": "json"}),
        ({"path": "a.b"}, {"retrieve": "plaintext"}),
        ({"selector": "p", "stage": "return value"}, {"retrieve": "plaintext", "expression": None}),
        (
            {"deps": ["title"], "stage": "return title"},
            {"stage": "return title"},
        ),
        ({"retrieve": "stage", "stage": "return 1"}, {"retrieve": "plaintext"}),
        ({"retrieve": "stage", "expression": "return 1"}, {"retrieve": "stage", "stage": None}),
        (
            {"selector": "p", "retrieve": "stage", "expression": "value.upper()"},
            {"retrieve": "plaintext", "stage": "return value.upper()"},
        ),
    ],
)
def test_what_to_retrieve_follows_from_the_other_keys(tmp_path, written, read):
    field = source_of(tmp_path, fields={**SHOP["fields"], "it": written}).fields[1]
    assert {key: getattr(field, key) for key in read} == read


def test_a_feed_tracks_no_removals_unless_it_says_so(tmp_path):
    feed = {"sources": [{"feed": URL}], "listing": {}}
    assert not source_of(tmp_path, **feed).track_removals
    assert source_of(tmp_path, **feed, track_removals=True).track_removals


def test_a_null_is_a_key_left_out(tmp_path):
    fields = {"title": {"selector": "h1", "attr": None}}
    assert source_of(tmp_path, key=None, fields=fields).fields == (Field("title", ("h1",)),)
    assert "is missing" in errors_of(tmp_path, sources=None)["sources"]


def test_all_faults_are_reported_at_once_and_none_twice(tmp_path):
    errors = errors_of(
        tmp_path,
        rate_limit=1,
        render_mod="playright",
        request={"retries": "3", "timeout": "soon", "concurrency": 0},
        sources=["https://shop.example", {"url": "${NO_SUCH_BASE}/all"}],
        fields={"a": "h1", "b": {"selecter": "p"}, "c": {"selector": "a", "retrieve": "attr"}},
        key=["bb"],
    )
    expected = {
        "rate_limit": "It belongs in 'request'",
        "render_mod": "Did you mean 'render_mode'",
        "render_mode": "Did you mean 'playwright'",
        "request.retries": 'is "3". Remove the quotes',
        "request.timeout": "'soon' is not a duration",
        "request.concurrency": "at least 1, but is 0",
        "sources[0]": "must be an object",
        "sources[1].url": "NO_SUCH_BASE is not set",
        "fields.a": 'For example: {"selector": "h1"}',
        "fields.b.selecter": "Did you mean 'selector'",
        "fields.c.attr": "is missing",
        "key": "Did you mean 'b'",
    }
    assert errors.keys() == expected.keys()
    for where, words in expected.items():
        assert words in errors[where]


def origin(**keys):
    return {"sources": [keys]}


def field(**keys):
    return {"fields": {"it": keys}}


@pytest.mark.parametrize(
    ("changes", "where"),
    [
        (field(selector="a", retrieve="plaintext", attr="href"), "fields.it.attr"),
        (field(selector="a", retrieve="html", pattern="x"), "fields.it.pattern"),
        (field(selector="a", xpath="//a"), "fields.it.xpath"),
        (field(selector="a", date_format="%d"), "fields.it.date_format"),
        (field(selector="a", deps=["it"]), "fields.it.deps"),
        (field(stage="return value"), "fields.it"),
        (field(deps=["other"], stage="return 1"), "fields.it.deps"),
        (field(selector="a", type="boolean", language="de"), "fields.it.language"),
        (field(selector="a", required=True, optional=True), "fields.it.optional"),
        (field(retrieve="jsonld"), "fields.it.path"),
        (field(type="number"), "fields.it"),
        ({"fields": {"_hidden": {"selector": "a"}}}, "fields"),
        ({"health": {"required_fields": ["titel"]}}, "health.required_fields"),
        (origin(meta={}), "sources[0]"),
        (origin(url=URL, feed=URL), "sources[0]"),
        (origin(url="shop.example/all"), "sources[0].url"),
        (origin(url="file:///etc/hostname"), "sources[0].url"),
        (origin(url=URL + "?p={n}"), "sources[0].url"),
        (origin(url_template=URL + "?p={page}"), "sources[0].url_template"),
        (origin(url_template=URL + "?c={cursor}"), "sources[0].pagination.cursor_path"),
        (origin(url=URL, pagination={"cursor_path": "c"}), "sources[0].pagination.cursor_path"),
        (origin(url=URL, pagination={"step": 0}), "sources[0].pagination.step"),
        (origin(url=URL, match="/p/"), "sources[0].match"),
        (origin(url=URL, method="GET", json={}), "sources[0].method"),
        (origin(url=URL, json={}, form={}), "sources[0].form"),
        ({**origin(sitemap=URL, pagination={"start": 2}), "listing": {}}, "sources[0].pagination"),
        (origin(sitemap=URL), "listing.link_selector"),
        ({"listing": {"link_path": "url", "item_selector": "li"}}, "listing.item_selector"),
        ({"listing": {"link_selector": "a", "scroll": True}}, "listing.scroll"),
        ({"listing": {"fields": {"a": {"selector": "b"}}}}, "listing"),
        ({"request": {"ca_bundle": "gone.pem"}}, "request.ca_bundle"),
        ({"request": {"proxy": "ftp://proxy.example"}}, "request.proxy"),
        ({"request": {"timeout": 0}}, "request.timeout"),
        ({"request": {"allowed_domains": [URL]}}, "request.allowed_domains[0]"),
    ],
)
def test_a_key_that_could_not_work_is_refused(tmp_path, changes, where):
    assert list(errors_of(tmp_path, **changes)) == [where]


@pytest.mark.parametrize(
    ("changes", "where"),
    [
        ({"listing": {"item_selector": "tr"}}, "key"),
        (origin(url_template=URL, pagination={"max_pages": 5}), "sources[0].pagination"),
    ],
)
def test_a_doubtful_config_loads_with_a_warning(tmp_path, changes, where):
    [problem] = draft_of(tmp_path, **changes).problems
    assert (problem.where, problem.is_warning) == (where, True)


def test_a_relative_ca_bundle_starts_at_the_workspace(tmp_path):
    (tmp_path / "ca.pem").touch()
    source = source_of(tmp_path, request={"ca_bundle": "ca.pem"})
    assert source.request.ca_bundle == tmp_path / "ca.pem"


@pytest.mark.parametrize("name", ["all", "my shop", "-x", "a%b", "a\nb", "a;b"])
def test_a_name_that_is_unsafe_in_a_cron_line_is_refused(home, name):
    home.config(name, SHOP)
    with pytest.raises(ConfigError, match="Rename the file"):
        checked_source(home.workspace, name)


def test_an_unknown_source_is_offered_the_nearest(home):
    home.config("shop", SHOP)
    with pytest.raises(NotFoundError, match="Did you mean 'shop'"):
        checked_source(home.workspace, "shop.json")


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


WORDS = st.sampled_from(["", "fields", "sources", "follow", "url", "selecter", "${X}", "a\n", "{"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.sampled_from([-1, 0, 1.5, 10**400]) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from(list(places(FULL))), JUNK, min_size=1, max_size=3))
def test_any_damage_to_a_config_gives_problems_and_never_an_exception(tmp_path_factory, damage):
    document = copy.deepcopy(FULL)
    for (*route, key), junk in sorted(damage.items(), key=lambda pair: -len(pair[0])):
        parent = document
        for step in route:
            parent = parent[step]
        parent[key] = junk
    file = tmp_path_factory.getbasetemp() / "damaged.json"
    file.write_text(json.dumps(document))
    problems = checked_draft(Workspace(Path("/nowhere"), {}), file).problems
    faults = Draft202012Validator(shipped_schema("source")).iter_errors(document)
    if any(fault.instance is not None for fault in faults):
        assert any(not problem.is_warning for problem in problems)


SCHEMA = shipped_schema("source")


def documents_with(junk, rule, depth=0):
    """Yield, for each place that the schema knows, a value with the junk at that place."""
    yield junk
    if not isinstance(rule, dict) or depth > 6:
        return
    if "$ref" in rule:
        target = SCHEMA
        for step in rule["$ref"].split("/")[1:]:
            target = target[step]
        yield from documents_with(junk, target, depth + 1)
    for choice in (*rule.get("anyOf", ()), *rule.get("oneOf", ()), *rule.get("allOf", ())):
        yield from documents_with(junk, choice, depth)
    named = {**rule.get("properties", {}), "x": rule.get("additionalProperties")}
    for key, inner in named.items():
        if inner:
            yield from ({key: each} for each in documents_with(junk, inner, depth + 1))
    if "items" in rule:
        yield from ([each, each] for each in documents_with(junk, rule["items"], depth + 1))


def assert_reported(folder, changes):
    file = folder / "damaged.json"
    file.write_text(json.dumps(SHOP | changes))
    problems = checked_draft(Workspace(folder, {}), file).problems
    faults = Draft202012Validator(SCHEMA).iter_errors(SHOP | changes)
    if any(fault.instance is not None for fault in faults):
        assert any(not problem.is_warning for problem in problems)


@settings(max_examples=150)
@given(JUNK, st.integers(min_value=0))
def test_junk_at_any_place_of_the_schema_gives_problems(tmp_path_factory, junk, number):
    documents = list(documents_with(junk, SCHEMA))[1:]
    assert_reported(tmp_path_factory.getbasetemp(), documents[number % len(documents)])


@pytest.mark.parametrize(
    "rule", [{"enum": ["a"]}, {"type": "integer"}, {"pattern": "^a"}, {"type": "array"}]
)
def test_a_wrong_element_is_reported_once_whatever_its_list_holds(rule):
    schema = {"properties": {"list": {"items": {"allOf": [rule]}, "uniqueItems": True}}}
    faults, _ = _drop_invalid_keys({"list": ["wrong", "bad"]}, schema)
    assert faults and len(faults) == len({fault.path for fault in faults})
