import json
import re
import time

import pytest

from bylgja.alerts.raising import after_runs, review_all
from bylgja.config.schedule.loader import load_timetable
from bylgja.crawl.job import Job
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Stopper
from bylgja.model.runs import Run, RunRequest
from bylgja.runner.auto_repair.attempt import run_and_repair
from bylgja.store.store import open_store
from tests.support.shop import Shop
from tests.support.site import Reply


class Killed(BaseException):
    pass


@pytest.fixture
def shop(site, home):
    shop = Shop(site, home, count=12, per_page=6)
    shop.configure(health={"auto_repair": True}, watch=[{"on": "changed"}])
    shop.file = home.path / "configs/shop.json"
    shop.written = shop.file.read_bytes()
    scheduled(shop)
    shop.classes["sku"] = "code"
    return shop


def scheduled(shop, in_second_crawl=lambda: None, mode="full"):
    """Do what a scheduled run's process and its parent do, in this process."""
    workspace, request = shop.home.workspace, RunRequest("shop", mode, schedule="daily")
    job = Job(checked_source(workspace, "shop"), request, Run.begin(request, None))
    seen = {job.run.run_id}

    def on_progress(progress):
        if progress.run.run_id not in seen:
            seen.add(progress.run.run_id)
            in_second_crawl()

    shop.site.visits.clear()
    run = run_and_repair(workspace, job, Stopper(), on_progress)
    after_runs(workspace, [run])
    return run


def alerts(shop):
    return [(each["kind"], each["body"]) for each in reversed(shop.home.json("alerts", "list"))]


def number_of(record):
    return int(record.url.rsplit("/")[-1])


def watchdog(shop):
    workspace = shop.home.workspace
    with open_store(workspace) as store:
        review_all(workspace, store, load_timetable(workspace))


def test_a_schedule_repairs_crawls_again_and_sends_one_alert(shop, home):
    assert home.crawl("shop", code=1)["cause"] == "layout_changed"  # a manual crawl never repairs
    home.cli("schedule", "add", "daily", "--source", "shop", "--cron", "0 3 * * *")
    shop.items[13] = {**shop.items[1], "title": "New", "sku": "S13"}
    result = home.run("schedule", "run", "daily")
    assert shop.values() == shop.items and "shop was repaired" in result.stderr
    watchdog(shop)
    [(first, _), (kind, body)] = alerts(shop)
    [backup] = shop.file.parent.glob("*.bak")
    assert (first, kind, backup.read_bytes()) == ("trouble", "repair", shop.written)
    assert '".code"' in body and f"cp {backup} {shop.file}" in body


def test_the_watchdog_raises_nothing_while_the_repair_goes_on(shop):
    assert scheduled(shop, lambda: watchdog(shop)).status == "success"
    assert [kind for kind, _ in alerts(shop)] == ["repair"]


@pytest.mark.parametrize("is_withheld", [True, False])
def test_a_value_that_really_changed_does_not_stop_the_repair(shop, is_withheld):
    shop.items[number_of(shop.records()[11 if is_withheld else 0])]["sku"] = "other"
    assert scheduled(shop).status == "success" and shop.values() == shop.items


@pytest.mark.parametrize("is_usual", [True, False])
def test_many_values_may_differ_only_if_that_is_usual(each_store, shop, is_usual):
    def reprice():
        for number in (1, 4, 7, 8, 10):
            shop.items[number]["price"] += 20

    shop.classes.clear()
    if is_usual:
        reprice()
        scheduled(shop)
    reprice()
    shop.classes["price"] = "price-now"
    run = scheduled(shop)
    assert (run.status == "success" and shop.values() == shop.items) == is_usual
    assert ("more than is usual" in " ".join(run.warnings)) != is_usual


def test_a_page_that_disproves_the_first_result_leads_to_a_better_one(shop, site):
    shop.classes.clear()
    on_sale = number_of(shop.records()[2])
    for number, item in shop.items.items():
        was = "<s>$99</s> " * (number == on_sale)
        price = f'<p class="price-box">Price: {was}<b>${item["price"]}</b></p>'
        site[f"/p/{number}"] = re.sub('<p class="price">.*?</p>', price, shop.detail(number))
    assert scheduled(shop).status == "success" and shop.values() == shop.items


def test_sales_that_start_and_end_on_the_day_of_a_redesign(site, home):
    def serve(markup, former, reduced):
        for number, item in shop.items.items():
            item["was"] = 40 + number if number in reduced else None
            item["price"] = (30 if number in reduced else 40) + number
            item["stock"] = "Sold out" if number == min(reduced) else "In stock"
            price = (former if item["was"] else "<bdi>${price}</bdi>").format(**item)
            site[f"/p/{number}"] = ("<h1>{title}</h1>" + markup).format(**item, shown=price)

    shop = Shop(site, home, count=24, per_page=12)
    shop.items = {number: {"title": item["title"]} for number, item in shop.items.items()}
    fields = {
        "title": {"selector": "h1"},
        "price": {"selector": ".price bdi", "type": "number"},
        "was": {"selector": ".was", "type": "number", "optional": True},
        "stock": {"selector": ".stock"},
    }
    shop.configure(fields=fields, health={"auto_repair": True})
    old = "<p class=price>{shown}</p><p class=stock>{stock}</p>"
    serve(old, "<s class=was>${was}</s><bdi>${price}</bdi>", range(1, 9))
    scheduled(shop)
    new = "<div class=money>{shown}</div><span class=badge>{stock}</span>"
    serve(new, "<del class=old>${was}</del><ins><bdi>${price}</bdi></ins>", range(2, 10))
    assert scheduled(shop).warnings == () and shop.values() == shop.items


def test_a_redesign_of_half_the_pages_is_mended_for_both_designs(shop, site):
    shop.classes.clear()
    for number in range(2, 13, 2):
        site[f"/p/{number}"] = (
            "<h2>{title}</h2><b class=cost>{price}</b><ul><li>Code: {sku}<li class=colour>red</ul>"
        ).format(**shop.items[number])
    assert scheduled(shop).status == "success" and shop.values() == shop.items


def test_it_waits_until_the_redesigned_pages_have_shown_a_rare_field(shop, site):
    shop.classes.clear()
    for number, item in shop.items.items():
        item["colour"] = "red" if number == 1 else None
    shop.crawl(accept=True)
    for number in range(2, 13, 2):
        markup = "<h2>{title}</h2><b class=cost>{price}</b><i class=code>{sku}</i>"
        site[f"/p/{number}"] = markup.format(**shop.items[number])
    assert "shows the field colour" in " ".join(scheduled(shop).warnings)
    assert shop.file.read_bytes() == shop.written


def test_a_misread_value_leaves_the_config_and_the_proposal_is_in_the_alert(shop, site):
    number = number_of(shop.records()[11])
    site[f"/p/{number}"] = (
        shop.detail(number).replace(f"S{number}<", "other<") + f"<q>S{number}</q>"
    )
    assert scheduled(shop).status == "failed" and shop.file.read_bytes() == shop.written
    [(kind, body)] = alerts(shop)
    assert kind == "trouble" and '".code"' in body and "shop --apply" in body and "'other'" in body
    again = scheduled(shop)
    assert len(shop.site.visits) == again.requests and '".code"' in " ".join(again.warnings)


def test_a_bad_second_crawl_is_taken_back_with_the_config(each_store, shop):
    before = {record.key: (record.values, record.provenance) for record in shop.records()}

    def spoil():
        for number, item in shop.items.items():
            item["sku"] = f"wrong {number}"

    assert scheduled(shop, spoil).status == "failed"
    assert [file.read_bytes() for file in shop.file.parent.iterdir()] == [shop.written]
    assert {record.key: (record.values, record.provenance) for record in shop.records()} == before
    [(kind, body)] = alerts(shop)
    assert kind == "trouble" and "taken back" in body and "changed sku in 12 records" in body


def test_a_second_crawl_that_reads_a_struck_out_price_is_taken_back(shop, site):
    def start_a_sale():
        site["/p/1"] = "<del><p class=cost>11</p></del>" + shop.detail(1).replace(">11<", ">9<")

    shop.classes = {"price": "cost"}
    assert "struck out" in " ".join(scheduled(shop, start_a_sale).warnings)
    assert shop.file.read_bytes() == shop.written


def test_the_next_run_settles_a_repair_that_was_killed(shop):
    def kill():
        raise Killed

    with pytest.raises(Killed):
        scheduled(shop, kill)
    assert scheduled(shop).status == "success" and shop.values() == shop.items
    assert [kind for kind, _ in alerts(shop)] == ["repair"]
    assert scheduled(shop).status == "success" and len(alerts(shop)) == 1


def test_the_alert_is_for_the_configs_people_and_its_diff_hides_their_url(shop, monkeypatch):
    monkeypatch.setattr("bylgja.alerts.raising.start_delivery", lambda _: None)
    config = {"notify": ["json://127.0.0.1/hunter22"], **json.loads(shop.written)}
    shop.file.write_text(json.dumps(config))
    scheduled(shop)
    [alert] = shop.home.json("alerts", "list")
    assert (alert["kind"], len(alert["to"])) == ("repair", 2)
    assert '"notify": ["***"]' in alert["body"] and "hunter22" not in str(alert)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_file_whose_key_and_price_columns_were_renamed(site, home, kind):
    def publish(*names):
        rows = [(f"A{n}", f"Lamp {n}", str(10 + 3 * n)) for n in range(15)]
        lines = [",".join(row) for row in (names, *rows)]
        if kind == "jsonl":
            lines = [json.dumps(dict(zip(names, row, strict=True))) for row in rows]
        site[f"/stock.{kind}"] = Reply("\n".join(lines), headers={"Content-Type": "text/plain"})

    shop = Shop(site, home)
    fields = {name: {"path": name} for name in ("id", "name", "price")}
    config = {"sources": [{"url": site.url(f"/stock.{kind}")}], "fields": fields, "key": ["id"]}
    home.config("shop", {**config, "health": {"auto_repair": True}})
    publish("id", "name", "price")
    scheduled(shop)
    before = {record.key: record.values for record in shop.records()}
    publish("Item no.", "name", "Unit price")
    assert "bylgja repair --source shop" in shop.crawl().next_step
    assert scheduled(shop).status == "success"
    assert {record.key: record.values for record in shop.records()} == before


@pytest.mark.parametrize(
    "price", [{"selector": ".price"}, {"xpath": "//p[@class='price']"}], ids=["css", "xpath"]
)
def test_a_roll_out_is_mended_when_only_repriced_pages_have_failed(site, home, price):
    def redesign(numbers):
        markup = "<h2>{title}</h2><b class=x9f3a1>{price}</b><dl class=new><dt>Code<dd>{sku}</dl>"
        for number in numbers:
            site[f"/p/{number}"] = markup.format(**shop.items[number])

    shop = Shop(site, home, count=30, per_page=15)
    for number, item in shop.items.items():
        del item["colour"]
        markup = "<h1>{title}</h1><p class=price>{price}</p><dl class=old><dt>Code<dd>{sku}</dl>"
        site[f"/p/{number}"] = markup.format(**item)
    rows = {"selector": ".old", "key_selector": "dt", "value_selector": "dd"}
    shop.configure(
        fields={"title": {"selector": "h1"}, "price": {**price, "type": "number"}},
        listing={"item_selector": ".box", "link_selector": "a"},
        batch_fields={**rows, "mapping": {"Code": "sku"}},
        health={"auto_repair": True},
    )
    scheduled(shop)
    for number in (2, 4, 6, 8, 10, 12):
        shop.items[number]["price"] += 5
    redesign(range(2, 31, 2))
    assert scheduled(shop, mode="incremental").status == "success" and shop.values() == shop.items
    redesign(shop.items)
    assert scheduled(shop).warnings == () and shop.values() == shop.items


def test_a_failed_search_waits_for_a_week_or_for_new_evidence(shop, monkeypatch):
    def searches_after(days):
        monkeypatch.setattr(time, "time", lambda: start + days * 86_400)
        return scheduled(shop).requests < len(shop.site.visits)

    start = time.time() + 1
    for item in shop.items.values():
        item["sku"] = None
    assert searches_after(0) and not searches_after(2)
    shop.classes["price"] = "cost"
    assert searches_after(3) and not searches_after(9) and searches_after(11)


def test_the_count_of_a_listing_is_mended_with_its_links(shop, site):
    def publish(count, link):
        site["/all"] = f"<p class={count}>12 results</p><p class=cart>2 items</p>" + "".join(
            f"<div><a class={link} href=/p/{n}>Lamp {n}</a></div>" for n in shop.items
        )

    shop.classes.clear()
    origin = {"url": site.url("/all"), "pagination": {"total_selector": ".total"}}
    shop.configure(sources=[origin], health={"auto_repair": True})
    publish("total", "item")
    scheduled(shop)
    publish("hits", "card")
    assert scheduled(shop).warnings == () and '".hits"' in shop.file.read_text()


def test_a_price_in_a_row_of_cards_is_never_proposed(shop, site):
    shop.classes.clear()
    for number, item in shop.items.items():
        cards = "".join(
            f"<div class=tile><a href=/other/{n}>Other</a><p><b>${item['price'] + n}</b></p></div>"
            for n in range(3)
        )
        page = re.sub('<p class="price">.*?</p>', "", shop.detail(number))
        site[f"/p/{number}"] = f"{page}<section>{cards}</section>"
    assert "with other items" in " ".join(scheduled(shop).warnings)
    assert shop.file.read_bytes() == shop.written


def test_of_two_copies_of_a_price_the_one_in_the_old_position_is_taken(shop, site):
    def publish(bar, main):
        for number, item in shop.items.items():
            amount = f"<span class={{}}>{item['price']}</span><i>{number}x</i>"
            blocks = f"<div><p>{amount.format(bar)}</div><div><p>{amount.format(main)}</div>"
            page = re.sub('<p class="price">.*?</p>', "", shop.detail(number))
            site[f"/p/{number}"] = f"{page}<main>{blocks}</main>"

    shop.classes.clear()
    publish("bar", "price")
    shop.crawl(accept=True)
    publish("one", "two")
    assert scheduled(shop).status == "success" and '".two"' in shop.file.read_text()


def test_a_sold_item_that_redirects_to_a_listing_does_not_stop_the_repair(shop, site):
    shop.classes.clear()
    for number, item in shop.items.items():
        item.update(title=f"Reading lamp {number}", colour="dark red")
    shop.crawl(accept=True)
    shop.classes["sku"] = "code"
    site["/all"] = "<h2>All lamps</h2><p>Also in dark red</p>"
    site["/p/1"] = Reply(status=302, headers={"Location": "/all"})
    del shop.items[1]
    assert scheduled(shop).status == "success" and '".code"' in shop.file.read_text()
