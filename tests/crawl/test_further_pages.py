import json

import pytest

from bylgja.authoring.preview.command import preview
from bylgja.authoring.repair.command import repair
from bylgja.crawl.further import answers
from bylgja.extract.fields.fieldset import Stage
from bylgja.extract.further.pages import Absent, Need
from bylgja.model.fetching import Request
from tests.support.shop import BLOCK_PAGE, FIELDS, StopAfter, crawl_here, events, stored
from tests.support.site import Reply

STOCK = {"stock": {"url": "/stock/{sku}"}}
LEFT = {"left": {"page": "stock", "path": "left"}}
NO_RETRIES = {"retries": 0, "rate_limit": 0}


@pytest.fixture
def stocked(shop):
    """Four items, each with a stock level on a further page."""
    shop.items = {number: shop.items[number] for number in (1, 2, 3, 4)}
    for number in shop.items:
        shop.site[f"/stock/S{number}"] = json.dumps({"left": number, "depot": "north"})
    shop.configure(pages=STOCK, fields=FIELDS | LEFT, request=NO_RETRIES)
    return shop


def column(shop, name):
    return [values.get(name) for _, values in sorted(shop.values().items())]


def by_key(home, name):
    return sorted(stored(home, name), key=lambda record: record.key)


def asked(site, start):
    return sorted(path for path in site.paths() if path.startswith(start))


def api(site, home, items, **keys):
    site["/items"] = json.dumps(items)
    config = {"sources": [{"url": site.url("/items")}], "listing": {"items_path": "@"}}
    home.config("api", config | {"request": NO_RETRIES} | keys)


def test_a_304_on_the_main_page_does_not_vouch_for_the_others(stocked):
    assert stocked.crawl().status == "success"
    stocked.site["/stock/S2"] = json.dumps({"left": 0})
    run = stocked.crawl()
    assert {visit.status for visit in stocked.site.visits if "/p/" in visit.path} == {304}
    assert (run.status, run.records_changed, column(stocked, "left")) == (
        "success",
        1,
        [1, 0, 3, 4],
    )
    assert events(stocked.home)[-1]["fields"] == {"left": {"old": 2, "new": 0}}
    assert stocked.crawl(mode="incremental").records_skipped == 4
    assert not asked(stocked.site, "/stock")


def test_a_failed_request_keeps_the_stored_values_and_stays_due(stocked):
    fields = FIELDS | LEFT | {"double": {"expression": "left * 2"}}
    stocked.configure(pages=STOCK, fields=fields, request=NO_RETRIES)
    stocked.crawl()
    stocked.site["/stock/S2"], stocked.site["/stock/S3"] = Reply("", 500), BLOCK_PAGE
    stocked.items[2]["colour"] = "blue"
    run = stocked.crawl()
    assert (run.status, run.error_count, run.records_held) == ("partial", 2, 0)
    assert all(error.message.startswith("pages.stock: ") for error in run.errors)
    assert (column(stocked, "double"), column(stocked, "colour")[1]) == ([2, 4, 6, 8], "blue")
    stocked.site["/stock/S2"] = stocked.site["/stock/S3"] = json.dumps({"left": 9})
    assert stocked.crawl(mode="retry").status == "success"
    assert asked(stocked.site, "/stock") == ["/stock/S2", "/stock/S3"]
    assert column(stocked, "double") == [2, 18, 18, 8]


def test_new_records_are_stored_when_their_further_page_fails(crawled):
    pages, tax = {"tax": {"url": "/tax"}}, {"tax": {"page": "tax", "path": "rate"}}
    crawled.configure(pages=pages, fields=FIELDS | tax)
    crawled.site["/tax"] = '{"rate": 20}'
    crawled.crawl()
    del crawled.site["/tax"]
    crawled.items |= {n: {**crawled.items[1], "title": f"New {n}", "sku": n} for n in range(11, 26)}
    run = crawled.crawl()
    assert (run.status, run.error_count, run.records_added) == ("partial", 1, 15)
    assert column(crawled, "tax") == [20] * 10 + [None] * 15


def test_a_404_empties_the_fields_but_the_guard_holds_it_when_it_is_widespread(stocked):
    stocked.crawl()
    del stocked.site["/stock/S1"]
    run = stocked.crawl()
    assert (run.status, column(stocked, "left")) == ("success", [None, 2, 3, 4])
    assert "1 further request answered 404" in run.warnings[0]
    stocked.site.pages.clear()
    run = stocked.crawl()
    assert (run.status, run.records_held, column(stocked, "left")) == (
        "partial",
        3,
        [None, 2, 3, 4],
    )


def test_a_page_can_use_another_s_fields_and_each_request_is_made_once(stocked):
    pages = {
        "depot": {"url": "/depot", "json": {"name": "{_depot}"}},
        "again": {"url": "/stock/{sku}"},
        **STOCK,
    }
    fields = {
        "gross": {"selector": ".price", "type": "number", "stage": "return value * _rate"},
        "_rate": {"page": "depot", "path": "rate"},
        "_depot": {"page": "stock", "path": "depot"},
        "left": {"page": "again", "path": "left"},
    }
    stocked.site["/depot"] = '{"rate": 2}'
    stocked.configure(pages=pages, fields=FIELDS | fields)
    assert stocked.crawl().status == "success"
    assert (column(stocked, "gross"), column(stocked, "left")) == ([22, 24, 26, 28], [1, 2, 3, 4])
    assert [v.body for v in stocked.site.visits if v.path == "/depot"] == [b'{"name": "north"}']
    assert len(asked(stocked.site, "/stock")) == 4
    stocked.site["/depot"] = '{"rate": 3}'
    stocked.crawl()
    assert column(stocked, "gross") == [33, 36, 39, 42]


def test_a_linked_page_is_read_to_its_end_or_not_at_all(stocked):
    pages = {"reviews": {"link_selector": ".more", "pagination": {"next_selector": "a.next"}}}
    review = {"page": "reviews", "selector": "li", "multiple": True}
    fields = {"reviews": review | {"fields": {"by": {"selector": "b"}}}}
    stocked.configure(pages=pages, fields=FIELDS | fields, request=NO_RETRIES)
    stocked.site["/p/1"] = stocked.detail(1) + '<p class="more"><a href="../r/1#top">More</a></p>'
    stocked.site["/r/1"] = '<li><b>Ann</b></li><a class="next" href="?page=2">Next</a>'
    stocked.site["/r/1?page=2"] = '<li><b>Bo</b></li><a class="next" href="/r/1">Next</a>'
    expected = [[{"by": "Ann"}, {"by": "Bo"}], [], [], []]
    assert (stocked.crawl().status, column(stocked, "reviews")) == ("success", expected)
    del stocked.site["/r/1?page=2"]
    assert (stocked.crawl().status, column(stocked, "reviews")) == ("partial", expected)


@pytest.mark.parametrize(
    ("url", "paging"), [("/t/{id}?p={n}", {}), ("/t/{id}?p={cursor}", {"cursor_path": "next"})]
)
def test_a_further_page_can_count_or_follow_a_cursor(site, home, url, paging):
    fields = {"id": {"path": "id"}, "tags": {"page": "t", "path": "tags"}}
    pages = {"t": {"url": url, "pagination": paging}}
    api(site, home, [{"id": "a/b c"}], key="id", pages=pages, fields=fields)
    site["/t/a%2Fb%20c?p="] = site["/t/a%2Fb%20c?p=1"] = '{"tags": ["x"], "next": 2}'
    site["/t/a%2Fb%20c?p=2"] = '{"tags": ["y"]}'
    assert crawl_here(home, "api").status == "success"
    assert stored(home, "api")[0].values["tags"] == ["x", "y"]


@pytest.mark.parametrize("path", ["events[?say].say", "sort(events[?say].say)"])
def test_paging_goes_on_past_pages_that_a_path_filters_out_whole(site, home, path):
    events = [[{"say": "a"}], [{"label": 1}], [{"label": 2}], [{"say": "b"}], []]
    for number, each in enumerate(events, start=1):
        site[f"/events?page={number}"] = json.dumps({"events": each})
    fields = {"id": {"path": "id"}, "said": {"page": "events", "path": path}}
    api(site, home, [{"id": 1}], pages={"events": {"url": "/events?page={n}"}}, fields=fields)
    crawl_here(home, "api")
    assert stored(home, "api")[0].values["said"] == ["a", "b"]
    assert len(asked(site, "/events")) == 5


@pytest.mark.parametrize("past_the_end", ["empty", "the last page"])
@pytest.mark.parametrize(
    "path", ["rows[?open].open", "rows[?open && kind!=']'] | [].open", "sort_by(rows[?open], &n)"]
)
def test_a_listing_goes_on_past_pages_that_items_path_filters_out(site, home, path, past_the_end):
    for n in range(1, 8):
        row = {"n": min(n, 6), "open": {"n": n} if n in (2, 5) else {}, "kind": "x"}
        row |= {"open": {"n": min(n, 6)}, "kind": "]"} if "kind" in path and not row["open"] else {}
        rows = [] if n == 7 and past_the_end == "empty" else [row]
        site[f"/rows?page={n}"] = json.dumps({"rows": rows})
    origin, fields = {"url_template": site.url("/rows?page={n}")}, {"n": {"path": "n"}}
    api(site, home, [], sources=[origin], listing={"items_path": path}, fields=fields, key=["n"])
    run = crawl_here(home, "api")
    assert (run.status, run.complete, len(asked(site, "/rows"))) == ("success", True, 7)
    assert [record.values["n"] for record in stored(home, "api")] == [2, 5]


def test_a_filter_that_picks_a_section_does_not_page_past_the_end(site, home):
    for n in range(1, 5):
        parts = [{"page": n}, {"shop": True, "items": [{"n": n}] * (n < 3)}]
        site[f"/rows?page={n}"] = json.dumps(parts)
    origin, fields = {"url_template": site.url("/rows?page={n}")}, {"n": {"path": "n"}}
    listing = {"items_path": "[?shop].items[]"}
    api(site, home, [], sources=[origin], listing=listing, fields=fields, key=["n"])
    assert crawl_here(home, "api").complete and len(asked(site, "/rows")) == 3


def test_items_with_no_page_are_joined_with_a_large_table(site, home):
    table = {str(n): {"name": f"City {n}", "about": "x" * 500} for n in range(20_000)}
    site["/cities"] = json.dumps(table)
    fields = {
        "_id": {"path": "city"},
        "_cities": {"page": "cities", "path": "@"},
        "city": {"expression": "_cities[_id]['name']"},
    }
    items = [{"city": str(number)} for number in range(300)]
    api(site, home, items, pages={"cities": {"url": "/cities"}}, fields=fields)
    assert crawl_here(home, "api").records_added == 300
    cities = {each.values["city"] for each in stored(home, "api")}
    assert cities == {f"City {number}" for number in range(300)}
    assert asked(site, "/cities") == ["/cities"]


def test_a_table_is_not_built_again_for_each_record(site, home, monkeypatch):
    built, run = [], Stage.run

    def counted(stage, *args):
        built.append(stage.field.name)
        return run(stage, *args)

    monkeypatch.setattr(Stage, "run", counted)
    site["/t"] = json.dumps([{"id": number} for number in range(5)])
    table = {"page": "t", "path": "@", "stage": "return {str(r['id']): r for r in value}"}
    fields = {"id": {"path": "id"}, "_t": table, "row": {"expression": "_t[str(id % 5)]['id']"}}
    items = [{"id": number} for number in range(400)]
    api(site, home, items, key="id", pages={"t": {"url": "/t"}}, fields=fields)
    assert crawl_here(home, "api").coverage == {"id": 1, "row": 1}
    assert built.count("_t") <= 2  # once from the reply, and once from the copy that is kept


def test_a_box_whose_request_failed_is_retried_and_a_shallow_run_asks_for_nothing(site, home):
    fields = {"sku": {"path": "sku"}, "name": {"path": "name"}} | LEFT
    keys = {"key": "sku", "pages": {"stock": {"link_path": "stock"}}, "fields": fields}
    items = [{"sku": sku, "name": "old", "stock": f"/stock/{sku}"} for sku in "ab"]
    api(site, home, items, **keys)
    site["/stock/a"], site["/stock/b"] = '{"left": 1}', Reply("", 503)
    assert crawl_here(home, "api").status == "partial"
    site["/stock/b"] = '{"left": 2}'
    site.visits.clear()
    assert crawl_here(home, "api", mode="retry").status == "success"
    api(site, home, [each | {"name": "new"} for each in items], **keys)
    assert crawl_here(home, "api", mode="shallow").records_changed == 2
    assert asked(site, "/stock") == ["/stock/b"]
    assert [(r.values["name"], r.values["left"]) for r in by_key(home, "api")] == [
        ("new", 1),
        ("new", 2),
    ]


def test_robots_and_allowed_hosts_apply_and_a_value_cannot_leave_the_path(site, home):
    site["/robots.txt"] = "User-agent: *\nDisallow: /stock/secret"
    pages = STOCK | {"link": {"url": "{link}"}}
    fields = {"sku": {"path": "sku"}, "link": {"path": "link"}, "x": {"page": "link", "path": "x"}}
    elsewhere = site.url("/other").replace("127.0.0.1", "localhost")
    items = [{"sku": "secret", "link": elsewhere}, {"sku": ".."}]
    request = NO_RETRIES | {"robots": True}
    api(site, home, items, key="sku", pages=pages, fields=fields | LEFT, request=request)
    run = crawl_here(home, "api")
    assert (run.status, {e.kind for e in run.errors}) == ("partial", {"robots", "offsite", "link"})
    assert set(site.paths()) == {"/robots.txt", "/items"}


def test_a_secret_in_a_page_s_url_is_sent_and_never_kept(stocked):
    stocked.home.env["STOCK_TOKEN"] = secret = "s3cr3t-t0k3n-42"
    pages = {"stock": {"url": "/stock/{sku}?token=${STOCK_TOKEN}"}}
    stocked.configure(pages=pages, fields=FIELDS | LEFT, request=NO_RETRIES)
    stocked.site[f"/stock/S1?token={secret}"] = json.dumps({"left": secret})
    stocked.site[f"/stock/S2?token={secret}"] = Reply("", 500)
    stocked.crawl()
    assert column(stocked, "left")[0] == "${STOCK_TOKEN}"
    written = [each for each in stocked.home.path.rglob("*") if each.is_file()]
    assert [each.name for each in written if secret.encode() in each.read_bytes()] == []


def test_limits_and_timeouts_store_only_finished_records(stocked):
    assert stocked.crawl(max_items=1).records_added == 1
    assert asked(stocked.site, "/stock") == ["/stock/S1"]
    assert stocked.crawl(StopAfter(stocked.site, 7)).stopped_by == "timeout"
    assert None not in column(stocked, "left")
    stocked.crawl(mode="incremental")
    assert column(stocked, "left") == [1, 2, 3, 4]


@pytest.mark.usefixtures("runs_in_process")
def test_a_library_run_keeps_what_only_the_listing_leads_to(stocked):
    link = {"_name": {"selector": "a", "stage": "return 'S' + value.split()[1]"}}
    listing = {"item_selector": ".box", "link_selector": "a", "fields": link}
    pages = {"stock": {"url": "/stock/{_name}"}}
    stocked.configure(listing=listing, pages=pages, fields=FIELDS | LEFT, routes=["*"])
    stocked.crawl()
    stocked.items[1]["colour"] = "blue"
    stocked.home.cli("urls", "add", stocked.site.url("/p/1"))
    [run] = stocked.home.json("crawl", "--library")
    assert (run["records_changed"], column(stocked, "left")) == (1, [1, 2, 3, 4])


def test_rows_of_a_file_are_joined_with_another_file_of_the_day(site, home):
    csv = {"Content-Type": "text/csv"}
    site["/rows.csv"] = Reply("id,city\n1,b\n2,a\n", headers=csv)
    site.fallback = Reply("id;name\r\na;Oslo\r\nb;Bergen\r\n", headers=csv)
    table = {"page": "cities", "path": "@", "stage": "return {r['id']: r['name'] for r in value}"}
    fields = {"id": {"path": "id"}, "_c": {"path": "city"}, "_cities": table}
    keys = {"key": "id", "pages": {"cities": {"url": "cities-{today:%Y}.csv"}}}
    fields["city"] = {"expression": "_cities[_c]"}
    home.config("rows", {"sources": [{"url": site.url("/rows.csv")}], "fields": fields} | keys)
    run = crawl_here(home, "rows")
    assert [each.values["city"] for each in by_key(home, "rows")] == ["Bergen", "Oslo"]
    assert asked(site, "/cities") == [f"/cities-{run.started_at.year}.csv"]


def test_undo_restores_a_joined_value(stocked):
    stocked.crawl()
    stocked.site["/stock/S1"] = '{"left": 7}'
    stocked.home.cli("undo", stocked.crawl().run_id)
    assert column(stocked, "left") == [1, 2, 3, 4]
    stocked.crawl(mode="incremental")
    assert column(stocked, "left") == [7, 2, 3, 4]


def test_preview_reads_further_pages_live_and_saved(stocked):
    del stocked.site["/stock/S2"]
    live = [each.fields["left"] for each in preview(stocked.home.workspace, "shop").records]
    assert [each.value for each in live] == [1, None, 3]
    assert live[1].why.endswith("/stock/S2 answered 404 or 410")
    stocked.crawl()
    stocked.configure(pages=STOCK, fields=FIELDS | {"left": {"page": "stock", "path": "depot"}})
    stocked.site.visits.clear()
    saved = preview(stocked.home.workspace, "shop", from_saved=True).records
    changes = sorted(each.differences["left"]["old"] for each in saved if each.differences)
    assert (changes, stocked.site.visits) == ([1, 3, 4], [])


def test_repair_mends_the_main_page_and_leaves_the_other_fields_alone(stocked):
    stocked.crawl()
    stocked.classes["price"] = "amount"
    mended = repair(stocked.home.workspace, "shop", apply=True)
    assert (len(mended.proposals), mended.doubts) == (1, ())
    assert "Not checked, as they need a further request: left." in mended.notes
    assert (stocked.crawl().status, column(stocked, "price")) == ("success", [11, 12, 13, 14])


def test_the_answers_of_a_run_are_not_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_MOST_REUSED_BYTES", 50_000)
    cache = answers.AnswerCache(tmp_path)
    given = {Need("p", Request(f"http://a/{n}")): Absent(f"{n:>10000}") for n in range(200)}
    for wanted, answer in given.items():
        cache.add(wanted, answer)
    assert {wanted: cache.get(wanted) for wanted in given} == given
    assert len(cache._reused._values) <= 5
    assert cache._file._rolled
    cache.close()


@pytest.mark.parametrize(
    ("ratings", "after_last", "expected"),
    [
        ("5 5 4", None, "5 5 4"),
        ("4 5 5", None, "4 5 5"),
        ("4 5 5", 2, "4 5"),
        ("4 5 5 5 5 5 5 5", 8, "4 5"),
    ],
)
def test_linked_pages_with_equal_values_count_unless_they_never_end(
    site, home, ratings, after_last, expected
):
    pages = ratings.split()
    for number, rating in enumerate(pages):
        following = number + 1 if number + 1 < len(pages) else after_last
        site[f"/r/{number}"] = f"<b>{rating}</b>" + f"<a href={following}>on</a>" * bool(following)
    fields = {"id": {"path": "id"}, "stars": {"page": "r", "selector": "b", "multiple": True}}
    further = {"r": {"url": "/r/0", "pagination": {"next_selector": "a"}}}
    api(site, home, [{"id": 1}], key=["id"], pages=further, fields=fields)
    assert crawl_here(home, "api").status == "success"
    assert stored(home, "api")[0].values["stars"] == expected.split()


@pytest.mark.parametrize(
    ("rule", "empty", "refusal"),
    [({"selector": "li"}, "<p>No tags</p>", BLOCK_PAGE), ({"path": "[]"}, "[]", '{"error": 1}')],
)
def test_an_empty_plain_list_on_a_linked_page_keeps_the_record(site, home, rule, empty, refusal):
    site["/tags/1"], site["/tags/2"] = empty, refusal
    listing = {"items_path": "@", "link_template": "/tags/{id}"}
    fields = {"tags": rule | {"multiple": True}}
    api(site, home, [{"id": 1}, {"id": 2}], listing=listing, fields=fields)
    run = crawl_here(home, "api")
    assert (run.status, run.error_count) == ("partial", 1)
    assert [record.values for record in stored(home, "api")] == [{"tags": []}]
