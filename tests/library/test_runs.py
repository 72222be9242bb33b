"""Real crawls of two hosts on loopback, from the command line and from schedules."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from bylgja.config.source import Origin, Source
from bylgja.crawl.job import Job
from bylgja.library.urls import add_urls, list_urls
from bylgja.model import clock
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import RunRequest
from bylgja.runner.crawl import crawl
from bylgja.schedule.edits import change_schedule
from tests.support.shop import Shop, stored
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("runs_in_process")


@pytest.fixture
def sites(home, make_site, routed):
    """The first host has a route, and the second has none."""
    shop, other = make_site(), make_site("127.0.0.2")
    shop.fallback = other.fallback = lambda visit: f"<h1>{visit.path}</h1>"
    shop["/robots.txt"] = other["/robots.txt"] = Reply("", 404)
    routed("shop", "domain:127.0.0.1")
    add_urls(home.workspace, [shop.url("/plain")], meta={"brand": "Acme"})
    add_urls(home.workspace, [other.url("/tv")], ["electronics"])
    add_urls(home.workspace, [other.url("/sofa")], ["furniture"])
    return shop, other


def values(home, source):
    return [dict(record.values) for record in stored(home, source)]


def test_a_tag_schedule_routes_its_urls_and_then_moves_on(home, cli, routed, sites, monkeypatch):
    routed("rest", "*")
    tags = ("--tag", "electronics", "--tag", "domain:127.0.0.1")
    added = cli("schedule", "add", "gadgets", *tags, "--frequency", "daily", "--json")
    [due] = map(clock.parse_time, json.loads(added.stdout)["next_runs"])
    monkeypatch.setattr(clock, "now", lambda: due + timedelta(seconds=1))

    assert cli("schedule", "run", "gadgets", "--if-due").output == ""

    assert values(home, "shop") == [{"shop": "/plain", "brand": "Acme"}]
    assert values(home, "rest") == [{"rest": "/tv"}]
    [after] = json.loads(cli("schedule", "list", "--json").stdout)
    assert clock.parse_time(after["next_runs"][0]) > due
    assert after["last_status"] == "success"
    assert [u.last and u.last.result for u in list_urls(home.workspace)] == ["added", "added", None]


def test_a_schedule_with_no_target_takes_every_url_and_reports_the_unrouted(home, cli, sites):
    (home.path / "schedule.yaml").write_text("schedules:\n  every: {cron: '* * * * *'}\n")
    assert "No route for 2 URLs" in cli("validate").output
    assert sites[1].url("/sofa") in cli("schedule", "run", "every", code=3).stderr
    assert len(values(home, "shop")) == 1
    assert "No route for 2 URLs" in (home.path / "logs/+schedules.log").read_text()


def test_a_due_schedule_with_only_unrouted_urls_fails(cli, sites, monkeypatch):
    cli("schedule", "add", "sofas", "--tag", "furniture", "--frequency", "hourly")
    later = clock.now() + timedelta(hours=1)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "No route for 1 URL" in cli("schedule", "run", "sofas", "--if-due", code=1).stderr


def test_a_crawl_reports_the_unrouted_and_a_workflow_takes_them(each_store, home, cli, sites):
    result = cli("crawl", "--library", "--json", code=3)
    assert [(r["source"], r["mode"]) for r in json.loads(result.stdout)] == [("shop", "library")]
    assert "No route for 2 URLs" in result.stderr
    assert sites[1].visits == []

    again = cli("crawl", "--library", "--workflow", "shop", "--incremental", "--json")
    [run] = json.loads(again.stdout)
    assert (run["records_added"], run["records_skipped"]) == (2, 1)


def test_naming_a_config_with_only_routes_crawls_its_urls(home, cli, sites):
    cli("crawl", "--source", "shop")
    assert values(home, "shop") == [{"shop": "/plain", "brand": "Acme"}]


def test_a_schedule_changes_its_target_and_keeps_its_comments(home, routed):
    routed("shop", "*")
    file = home.path / "schedule.yaml"
    file.write_text(
        "schedules:\n  s:\n    tags:  # why\n    - a\n    # b is gone\n    - c\n"
        "    # daily\n    every: 1d\n"
    )
    schedule = change_schedule(home.workspace, "s", {"tags": ["X", "2027"], "workflow": "shop"})
    assert (schedule.tags, schedule.workflow) == (("x", "2027"), "shop")
    assert all(comment in file.read_text() for comment in ("# why", "# b is gone", "# daily"))
    schedule = change_schedule(home.workspace, "s", {"source": "shop"})
    assert (schedule.source, schedule.tags, schedule.workflow) == ("shop", (), None)
    assert change_schedule(home.workspace, "s", {"tags": ["a"]}).is_library


def test_a_column_named_like_a_field_does_not_hide_its_loss(home, site):
    shop = Shop(site, home)
    add_urls(home.workspace, [site.url(f"/p/{n}") for n in (1, 2, 3)], meta={"price": "25,00 EUR"})
    crawl_library(home)
    shop.classes["price"] = "cost"

    assert crawl_library(home).records_held == 3
    assert [record.values["price"] for record in shop.records()] == [11, 12, 13]


def test_a_listing_run_keeps_a_library_record_whatever_parameters_it_ignores(home, site):
    shop = Shop(site, home)
    shop.configure(listing={"link_selector": "a.item", "ignore_params": ["ref"]})
    shop.unlisted = {9}
    add_urls(home.workspace, [site.url("/p/9?ref=a")])
    crawl_library(home)

    assert [shop.crawl().records_removed for _ in range(2)] == [0, 0]


def test_a_listed_record_stays_one_and_fresh_through_a_library_run(home, site):
    shop = Shop(site, home)
    listing = {"item_selector": ".box", "link_selector": "a", "fields": {"was": {"selector": "b"}}}
    shop.configure(listing=listing, key=["was"])
    shop.crawl()
    add_urls(home.workspace, [site.url("/p/1")])

    run = crawl_library(home)

    assert (run.status, run.records_updated, run.records_changed) == ("success", 1, 0)
    assert crawl_library(home, mode="incremental").records_skipped == 1
    assert shop.crawl(mode="incremental").records_skipped == 10


@pytest.mark.parametrize(
    ("starts", "trusts_http"), [((), True), ((Origin("url", "https://shop.example/"),), False)]
)
def test_a_route_trusts_http_only_where_nothing_says_that_there_is_https(starts, trusts_http):
    source = Source("shop", Path("shop.json"), starts, routes=("domain:shop.example",))
    urls = [LibraryUrl(f"http://{host}/p") for host in ("shop.example", "eu.shop.example")]

    trusted = Job(source, RunRequest("shop"), None, urls).trusted_origins()

    assert trusted == {"https://shop.example", *["http://shop.example/"] * trusts_http}


def crawl_library(home, **options):
    [run] = crawl(home.workspace, [RunRequest("shop", tags=(), is_workflow=True, **options)])
    return run


def test_a_retry_of_the_library_with_nothing_to_retry_succeeds(home, sites):
    [run] = crawl(home.workspace, [RunRequest("shop", "retry", tags=())])
    assert (run.mode, run.status, run.requests) == ("retry", "success", 0)


def test_health_names_the_urls_that_have_no_route(cli, sites):
    assert "No route for 2 URLs" in cli("health").stdout
