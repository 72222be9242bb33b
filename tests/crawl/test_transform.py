import json
import sqlite3
from contextlib import closing

import pytest

from bylgja.authoring.preview.command import preview
from tests.support.shop import BLOCK_PAGE, crawl_here, stored


def write_hook(home, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    (home.path / "hook.py").write_text(f"def clean(record, page):\n{body}")


@pytest.fixture
def shop(shop):
    shop.items = {number: shop.items[number] for number in (1, 2, 3)}
    shop.configure(transform="hook.py:clean")
    return shop


def test_it_gets_the_record_and_the_page_and_an_edit_makes_the_records_due(shop):
    write_hook(shop.home, "return record")
    shop.crawl()
    assert shop.values() == shop.items
    assert shop.crawl(mode="incremental").records_skipped == 3
    made = "{'name': record['title'], 'page': [page.url, page[\"status\"], page.text[:4]], '_x': 1}"
    write_hook(shop.home, f"return {made}")
    run = shop.crawl(mode="incremental")
    assert (run.status, run.records_changed, run.warnings) == ("success", 3, ())
    assert shop.values()[1] == {"name": "Lamp 1", "page": [shop.site.url("/p/1"), 200, "<h1>"]}
    assert preview(shop.home.workspace, "shop").records[0].made[0]["name"] == "Lamp 1"
    saved = preview(shop.home.workspace, "shop", from_saved=True).records
    assert [each.differences for each in saved] == [{}] * 3
    assert shop.crawl(mode="shallow").records_changed == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (hook.py, line 3)"),
        ("raise SystemExit(1)", "SystemExit"),
        ("return 'text'", "return a dict, a list of dicts or None"),
        ("return {'x': {1}}", "a set cannot be stored"),
    ],
)
def test_a_fault_is_that_page_s_error_and_its_record_is_kept(shop, line, words):
    write_hook(shop.home, "if record['colour'] == 'blue':", f"    {line}", "return record")
    shop.crawl()
    shop.items[2]["colour"] = "blue"
    run = shop.crawl()
    [error] = run.errors
    assert (run.status, error.url, error.kind) == ("partial", shop.site.url("/p/2"), "transform")
    assert words in error.message
    assert shop.values()[2]["colour"] == "red"


def test_none_counts_as_filtered_and_removes_the_stored_record(shop):
    write_hook(shop.home, "return record if record['colour'] == 'red' else None")
    shop.crawl()
    shop.items[2]["colour"], shop.site["/p/3"] = "blue", BLOCK_PAGE
    run = shop.crawl()
    assert (run.records_filtered, run.cause, sorted(shop.values())) == (1, "blocked", [1, 3])


@pytest.mark.parametrize("key", [{}, {"key": ["sku", "size"]}])
def test_each_record_of_a_list_is_followed_through_every_kind_of_run(shop, key):
    shop.configure(transform="hook.py:clean", **key)
    write_hook(
        shop.home,
        "return [{'sku': record['sku'], 'size': size}",
        "  for size in record['colour'].split()]",
    )
    for item in shop.items.values():
        item["colour"] = "S M L"
    assert shop.crawl().records_added == 9
    for mode in ("full", "full", "incremental", "incremental", "shallow"):
        run = shop.crawl(mode=mode)
        assert (run.status, run.records_updated + run.records_skipped) == ("success", 9)
        assert (run.records_added, run.records_removed, run.warnings) == (0, 0, ())
    shop.items[1]["colour"] = "XL L S"
    run = shop.crawl()
    assert (run.records_added, run.records_changed, run.records_removed) == (1, 0, 1)
    shop.site["/p/2"] = BLOCK_PAGE
    del shop.items[3]
    shop.crawl(), shop.crawl()
    sizes = sorted(each.values["sku"] + each.values["size"] for each in shop.records())
    assert sizes == ["S1L", "S1S", "S1XL", "S2L", "S2M", "S2S"]


def test_items_with_no_page_get_the_listing_page(site, home):
    write_hook(home, "return [{'id': n, 'bytes': len(page.text)} for n in record['_ids']]")
    site["/items"] = text = json.dumps([{"ids": [1, 2]}, {"ids": [3]}])
    config = {"sources": [{"url": site.url("/items")}], "listing": {"items_path": "@"}}
    keys = {"fields": {"_ids": {"path": "ids"}}, "key": "id", "transform": "hook.py:clean"}
    home.config("api", config | keys)
    assert [crawl_here(home, "api").records_added for _ in range(2)] == [3, 0]
    assert {each.key: each.values["bytes"] for each in stored(home, "api")} == dict.fromkeys(
        "123", len(text)
    )


def test_a_box_with_no_link_is_fresh_until_the_file_is_edited(site, home):
    write_hook(home, "return record")
    site["/items"] = json.dumps([{"id": number} for number in range(5)])
    config = {"sources": [{"url": site.url("/items")}], "listing": {"items_path": "@"}}
    keys = {"fields": {"id": {"path": "id"}}, "key": "id", "transform": "hook.py:clean"}
    home.config("api", config | keys)
    assert [crawl_here(home, "api", mode="incremental").records_skipped for _ in "12"] == [0, 5]
    write_hook(home, "return None if record['id'] else {**record, 'new': True}")
    run = crawl_here(home, "api", mode="incremental")
    assert (run.status, run.records_changed, run.records_removed) == ("success", 1, 4)


def test_a_file_that_cannot_be_loaded_fails_the_run_before_any_request(shop):
    (shop.home.path / "hook.py").write_text("import no_such_module\ndef clean(record, page): ...")
    run = shop.crawl()
    assert (run.status, run.cause, shop.site.visits) == ("failed", "config", [])
    assert "ModuleNotFoundError" in run.detail


def test_a_run_that_must_stop_breaks_into_a_function_that_never_returns(shop):
    shop.configure(transform="hook.py:clean", request={"concurrency": 1})
    stop = "if record['sku'] == 'S3': signal.raise_signal(signal.SIGTERM)"
    loop = "while record['sku'] == 'S3': pass"
    write_hook(shop.home, "import signal", "print('not JSON')", stop, loop, "return record")
    run = shop.home.crawl("shop", code=3)
    assert (run["stopped_by"], run["records_added"]) == ("signal", 2)
    assert [error["url"] for error in run["errors"]] == [shop.site.url("/p/3")]


def test_the_fields_that_it_makes_are_the_columns_and_are_guarded(shop):
    fields = {"title": {"selector": "h1"}, "colour": {"selector": ".colour"}}
    shop.configure(transform="hook.py:clean", fields=fields, health={"required_fields": ["hue"]})
    write_hook(shop.home, "return {'name': record['title'], 'hue': record['colour']}")
    assert shop.crawl().coverage == {"name": 1, "hue": 1}
    assert list(shop.home.json("stats")[0]["coverage"]) == ["name", "hue"]
    with closing(sqlite3.connect(shop.home.path / "data/bylgja.db")) as db:
        assert db.execute("SELECT DISTINCT hue FROM shop").fetchall() == [("red",)]
    for number in shop.items:
        shop.site[f"/p/{number}"] = f"<h1>Lamp {number}</h1>"
    run = shop.crawl()
    assert (run.cause, run.records_held) == ("layout_changed", 3)
    assert [each.values["hue"] for each in shop.records()] == ["red"] * 3
