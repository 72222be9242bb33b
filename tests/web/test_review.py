"""Reviewing a held run, and the alerts page."""

import json

import pytest

from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.store.store import open_store
from tests.support.shop import FIELDS, Shop
from tests.support.site import Reply
from tests.web.clients import text_of

pytestmark = pytest.mark.usefixtures("tasks_in_process")


@pytest.fixture
def held(shop, site, home):
    """A shop whose prices moved to another class, and the run that was held for it."""
    big = Shop(site, home, count=12, per_page=12)
    big.configure(deliver=[{"webhook": site.url("/hook/hush-hush")}])
    site["/hook/hush-hush"] = "ok"
    big.crawl()
    big.classes["price"] = "cost"
    return big, big.crawl()


def test_a_held_run_is_compared_repaired_and_crawled_again(dashboard, home, held):
    _, run = held
    [link] = dashboard.open(f"/runs/{run.run_id}").xpath("//a[.='Review']/@href")
    page = dashboard.open(link)
    field, stored, read = (td.text_content() for td in page.xpath("(//tbody/tr)[1]/td"))
    assert (field.split()[0], read) == ("price", "empty")
    assert 11 <= float(stored) <= 22

    page = dashboard.submit(link)
    assert ".cost" in page.xpath("string(//*[@class='plus'][last()])")
    assert "12 stored records" in text_of(page)
    assert "hush-hush" not in text_of(page)
    [form] = page.xpath("//main//form")
    assert "success" in text_of(dashboard.post(form.action, dict(form.form_values())))
    assert ".cost" in (home.path / "configs" / "shop.json").read_text()
    assert len(list((home.path / "configs").glob("*.bak"))) == 1
    dashboard.post(form.action, dict(form.form_values()), status=409)


def test_a_repair_is_not_applied_after_the_config_has_changed(api, home, held):
    shop, run = held
    task = api(f"POST /runs/{run.run_id}/repair", status=202)
    assert task["result"]["is_proven"]
    shop.configure(description="edited")
    body = {"confirmation": task["result"]["confirmation"]}
    assert "has changed" in api.refusal(f"POST /repairs/{task['id']}/apply", body, status=409)
    assert json.loads((home.path / "configs" / "shop.json").read_text())["fields"] == FIELDS


def test_a_repair_is_not_applied_to_a_config_that_another_extends(api, home, held):
    task = api(f"POST /runs/{held[1].run_id}/repair", status=202)
    home.config("second", {"extends": "shop.json"})
    body = {"confirmation": task["result"]["confirmation"]}
    assert "base of second" in api.refusal(f"POST /repairs/{task['id']}/apply", body, status=400)


def test_accept_and_undo_say_how_many_and_refuse_a_stale_confirmation(
    each_store, api, dashboard, shop
):
    shop.configure(fields=FIELDS | {"price": {**FIELDS["price"], "max": 50}})
    first = shop.crawl()
    shop.items[1]["price"] = 99
    old = shop.crawl()
    review = api(f"GET /runs/{old.run_id}/review")
    assert [(v["field"], v["stored"], v["read"]) for v in review["values"]] == [("price", 11, 99)]
    stale = {"confirmation": review["confirmation"]}

    run = shop.crawl()
    assert "another run" in api.refusal(f"POST /runs/{old.run_id}/accept", stale, status=409)
    assert "another run" in api.refusal(f"POST /runs/{first.run_id}/undo", stale, status=409)
    assert api(f"GET /runs/{old.run_id}/review")["later_run_id"] == run.run_id
    assert len(shop.values()) == 3

    assert "1 held record" in text_of(dashboard.open(f"/runs/{run.run_id}/accept"))
    dashboard.submit(f"/runs/{run.run_id}/accept")
    assert shop.values()[1]["price"] == 99

    accepted = api("GET /runs")["items"][0]["run_id"]
    assert api(f"GET /runs/{accepted}/undo")["records"] == 1
    assert "Undo 1 record" in text_of(dashboard.open(f"/runs/{accepted}/undo"))
    assert "Undid run" in text_of(dashboard.submit(f"/runs/{accepted}/undo"))
    assert shop.values()[1]["price"] == 11

    body = {"confirmation": api(f"GET /runs/{first.run_id}/undo")["confirmation"]}
    assert api(f"POST /runs/{first.run_id}/undo", body)["records_removed"] == 3


def test_alerts_and_webhooks_show_what_waits_and_why(api, dashboard, home, shop, site):
    assert "BYLGJA_ALERT_URLS" in api("POST /alerts/test", status=202)["error"]
    home.env["BYLGJA_ALERT_URLS"] = site.url("/alert/hush-hush").replace("http", "json")
    site["/alert/hush-hush"] = site["/hook/hush-hush"] = Reply("no", 500)
    shop.configure(deliver=[{"webhook": site.url("/hook/hush-hush"), "name": "crm"}])
    api("POST /deliveries", {"source": "shop"}, status=202)
    shop.crawl()
    [state] = api("POST /deliveries", {"source": "shop"}, status=202)["result"]
    assert api("GET /deliveries")["items"] == [state]
    with open_store(home.workspace) as store:
        for title in ("<i>Sent</i>", "Stuck"):
            store.alerts.add(Message("watch", ("shop",), title, "body"), clock.now())
        stuck, sent = store.alerts.recent(2)
        store.alerts.note_reached(sent.id, {"a"}, {"a"}, clock.now())
        store.alerts.note_failed(stuck.id, "a", "It timed out")
    assert [each["title"] for each in api("GET /alerts?undelivered=true")["items"]] == ["Stuck"]
    assert len(api.every("/alerts?limit=1")) == 2

    text = text_of(dashboard.open("/alerts"))
    for words in ("waiting Stuck", "It timed out", "sent <i>Sent</i>", "HTTP 500", "3 events"):
        assert words in text
    failed = text_of(dashboard.submit("/alerts"))
    assert "did not arrive" in failed
    assert "hush" not in text + failed

    site["/alert/hush-hush"] = site["/hook/hush-hush"] = "ok"
    assert "it was sent" in text_of(dashboard.submit("/alerts"))
    assert "0 events" in text_of(dashboard.submit("/alerts", form="//form[@action='/deliveries']"))
