"""Adding a source, and the limits on what the web may write. Every site is our own, on loopback."""

import json

import pytest

from bylgja.model.errors import BylgjaError, UsageError
from bylgja.web.actions.drafts import DraftRequest, checked_request, draft_source
from bylgja.web.actions.limits import check_edit, check_new
from bylgja.web.actions.tasks import WebTasks
from tests.support.site import Reply, Site
from tests.web.clients import text_of

pytestmark = pytest.mark.usefixtures("tasks_in_process")

PRODUCT = {
    "@type": "Product",
    "name": "Desk Lamp <b>",
    "sku": "L1",
    "offers": {"@type": "Offer", "price": "19.99", "priceCurrency": "EUR"},
}
PAGE = (
    f'<script type="application/ld+json">{json.dumps(PRODUCT)}</script><h1>Desk Lamp &lt;b&gt;</h1>'
    '<p class="price">€19.99</p><p class="member">€17.50</p><p class="colour">Teal</p>'
)
DRAFT_FORM = "//form[contains(@action, '/drafts/')]"


@pytest.fixture
def lamp(app, site):
    app.config["ALLOW_PRIVATE"] = True
    site["/lamp"] = PAGE
    return site.url("/lamp")


def config_of(home, name):
    return json.loads((home.path / "configs" / f"{name}.json").read_text())


def post(dashboard, page, changes=(), without=(), status=200):
    [form] = page.xpath(DRAFT_FORM)
    values = {k: v for k, v in form.form_values() if k not in without} | dict(changes)
    return dashboard.post(form.action, values, status)


def test_fields_are_corrected_added_renamed_and_dropped(dashboard, home, lamp):
    page = dashboard.submit("/sources/new", {"url": lamp})
    assert "Desk Lamp <b>" in text_of(page)
    assert not page.xpath("//main//b")

    page = post(dashboard, page, {"value.price": "99.11", "name.title": "label"})
    assert "99.11" in page.xpath("string(//*[@role='alert'])")
    typed = {"value.price": "17.50", "new_name": "colour", "new_value": "Teal"}
    page = post(dashboard, page, typed, without=["keep.sku"])
    assert not (home.path / "configs" / "lamp.json").exists()

    taken = post(dashboard, page, {"name": "shop"}, status=409)
    page = post(dashboard, taken, {"name": "lamp", "frequency": "hourly"})
    assert "success 1 record added" in text_of(page)
    [record] = home.records("--source", "lamp")
    assert (record["label"], record["price"], record["colour"]) == ("Desk Lamp <b>", 17.5, "Teal")
    assert not {"sku", "title"} & record.keys()
    config = config_of(home, "lamp")
    assert config["watch"] == [{"on": "changed", "field": "price"}]
    assert config["schedule"] == {"frequency": "hourly", "enabled": True}


def test_a_draft_that_a_restart_lost_says_so_and_offers_its_url(app, api, dashboard, home, lamp):
    page = dashboard.submit("/sources/new", {"url": lamp})
    address = page.xpath(DRAFT_FORM)[0].action
    assert dashboard.open(address).xpath(DRAFT_FORM)
    app.config["TASKS"] = WebTasks()
    for lost in (post(dashboard, page, status=404), dashboard.open(address, 404)):
        assert "has restarted" in text_of(lost)
        assert lost.xpath("//input[@name='url']/@value") == [lamp]
    assert "no such draft" in api.refusal("POST /drafts/abc/save", {}, status=404)
    assert not (home.path / "configs" / "lamp.json").exists()


def test_a_correction_to_a_table_keeps_its_other_fields(api, site, lamp):
    rows = "".join(
        f'<tr><td class="sku">S{n}</td><td class="name">Lamp {n}</td><td class="cost">1{n}.5</td>'
        for n in range(1, 9)
    )
    site["/table"] = f"<table><thead><tr><th>SKU<th>Name<th>Cost</thead>{rows}</table>"
    draft = api("POST /drafts", {"url": site.url("/table")}, status=202)
    task = api(f"POST /drafts/{draft['id']}/correct", {"values": {"code": "S1"}}, status=202)
    first = task["result"]["records"][0]["values"]
    assert first == {"sku": "S1", "name": "Lamp 1", "cost": 11.5, "code": "S1"}


def test_the_api_refuses_bad_choices_and_then_saves(api, home, lamp):
    draft = api("POST /drafts", {"url": lamp}, status=202)
    assert draft["result"]["records"][0]["values"]["price"] == 19.99
    save = f"POST /drafts/{draft['id']}/save"
    for body, words in [
        ({"name": "../x"}, "cannot name a source"),
        ({"rename": {"price": "${HOME}"}}, "cannot name a field"),
        ({"rename": {"price": "title"}}, "Two fields"),
        ({"drop": ["prise"]}, "Did you mean 'price'"),
        ({"drop": draft["result"]["fields"]}, "Every field"),
        ({"transform": "x.py:f"}, "unknown key"),
    ]:
        assert words in api.refusal(save, body)
    assert "already" in api.refusal(save, {"name": "prices"}, status=409)

    saved = api(save, {"rename": {"price": "title", "title": "price"}}, status=201)
    assert saved["config"] == config_of(home, "lamp")
    assert saved["config"]["watch"] == [{"on": "changed", "field": "title"}]
    assert saved["crawl"]["result"]["status"] == "success"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("{site}/?k=${{BYLGJA_API_KEY}}", "Variables"),
        ("file:///nowhere", "not a web address"),
        ("", "not a web address"),
        ("http://me:pw@{host}/", "login"),
    ],
)
def test_a_bad_url_is_refused_at_once(api, site, lamp, url, words):
    url = url.format(site=site.url(""), host=site.url("").removeprefix("http://"))
    assert words in api.refusal("POST /drafts", {"url": url})
    assert site.visits == []


def test_only_a_domain_name_gets_a_missing_scheme():
    assert checked_request(DraftRequest(" shop.example/p ")).url == "https://shop.example/p"
    for text in ("lamp", "javascript:1", "http://["):
        with pytest.raises(UsageError, match="not a web address"):
            checked_request(DraftRequest(text))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_a_private_address_is_refused_without_the_flag(api, site, host):
    task = api("POST /drafts", {"url": site.url("/p/1").replace("127.0.0.1", host)}, status=202)
    assert (task["status"], site.visits) == ("failed", [])
    assert "web --allow-private" in task["error"]


def test_neither_a_redirect_nor_a_later_run_reaches_a_private_address(home, shop, monkeypatch):
    outer = Site("127.0.0.2")  # stands in for a public site
    try:
        monkeypatch.setattr("bylgja.fetch.connect.is_public", "127.0.0.2".__eq__)
        outer["/lamp"] = PAGE
        outer["/moved"] = outer["/robots.txt"] = Reply("", 302, {"Location": shop.site.url("/p/1")})
        with pytest.raises(BylgjaError):
            draft_source(home.workspace, DraftRequest(outer.url("/moved")), False)
        del outer["/robots.txt"]
        draft = draft_source(home.workspace, DraftRequest(outer.url("/lamp")), False)
        home.config("shop", draft.document)
        assert shop.site.visits == []

        monkeypatch.undo()  # as if the name had come to stand for a private address
        outer.visits.clear()
        assert "private address" in shop.crawl().detail
        assert outer.visits == []
    finally:
        outer.close()


def test_a_variable_in_the_sites_own_text_is_never_filled_in(home, site):
    home.env["TOKEN"] = "hush-hush-1234"
    for page in (1, 2, 3):
        items = "".join(
            f'<li class="item"><h2>Lamp {page}{n}</h2><p>A fine lamp, number {n}.</p></li>'
            for n in range(12)
        )
        link = f'<a rel="next" href="/all?page={page + 1}&amp;k=${{TOKEN}}">Next</a>'
        site[f"/all?page={page}&k=${{TOKEN}}"] = f"<ul>{items}</ul>{link}"
    site["/all"] = site.pages["/all?page=1&k=${TOKEN}"]
    assert "${" not in draft_source(home.workspace, DraftRequest(site.url("/all")), True).text

    rows = [{"id": n, "title": f"Lamp {n}"} for n in range(12)]
    site["/api"] = Reply(json.dumps({"${TOKEN}": rows}), 200, {"Content-Type": "application/json"})
    with pytest.raises(BylgjaError, match=r"`\$\{` is refused"):
        draft_source(home.workspace, DraftRequest(site.url("/api")), True)
    assert not any("hush" in path for path in site.paths())


@pytest.mark.parametrize(
    "keys",
    [
        {"transform": "x.py:f"},
        {"extends": "base/a.json"},
        {"vars": {}},
        {"deliver": [{"webhook": "http://a.example"}]},
        {"notify": ["json://a.example"]},
        {"watch": [{"on": "added", "notify": "json://a.example"}]},
        {"routes": ["*"]},
        {"request": {"proxy": "http://a.example"}},
        {"request": {"ca_bundle": "a.pem"}},
        {"request": {"login": {"url": "http://a.example"}}},
        {"schedule": {"ping_url": "http://a.example"}},
        {"sources": [{"each": {"a": {"file": ".env"}}}]},
        {"fields": {"a": {"fields": {"b": {"download": True}}}}},
        {"fields": {"a": {"selector": {"b": 1}}}},
        {"fields": {"${A}": {"selector": "a"}}},
        {"listing": {"link_template": "/a/${A}"}},
        {"a_key_of_a_later_release": 1},
    ],
)
def test_only_listed_keys_are_written(keys):
    plain = {"fields": {"a": {"selector": "h1"}}}
    check_new(plain)
    with pytest.raises(UsageError, match="from a shell"):
        check_new(plain | keys)
    with pytest.raises(UsageError, match="from a shell"):
        check_edit(plain, plain | keys)


def test_an_edit_keeps_the_secrets_on_their_hosts():
    old = {
        "sources": [{"url": "https://a.example/?k=${KEY}"}],
        "request": {"headers": {"X-Key": "${KEY}"}},
        "listing": {"link_template": "https://a.example/p/{id}?k=${KEY}"},
    }
    check_edit(old, old | {"listing": {"link_template": "https://a.example/q/{id}?k=${KEY}"}})
    for change in (
        {"sources": [{"url": "https://b.example/?k=${KEY}"}]},
        {"request": {**old["request"], "allowed_domains": ["b.example"]}},
        {"listing": {"link_template": "https://b.example/p/{id}?k=${KEY}"}},
        {"listing": {"link_template": "//b.example/p/{id}?k=${KEY}"}},
        {"listing": {"link_template": "/p/{id}?k=${OTHER}"}},
        {"listing": {**old["listing"], "link_prefix": "https://b.example"}},
    ):
        with pytest.raises(UsageError):
            check_edit(old, old | change)
