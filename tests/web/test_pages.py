import gzip

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.data.runs import run_log
from bylgja.library.urls import list_urls
from tests.support.site import Reply
from tests.web.clients import KEY, text_of

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(1)>"
SECTIONS = ("/", "/runs", "/records", "/changes", "/urls", "/schedules", "/schedules/new")


def link(page, text):
    return page.xpath("//main//a[normalize-space()=$text]/@href", text=text)[0]


def test_an_empty_workspace_says_what_to_do_on_each_page(dashboard, home):
    home.workspace.schedule_file.unlink()
    (home.path / "configs/shop.json").unlink()
    for path in SECTIONS[:-1]:
        assert dashboard.open(path).find_class("empty"), path


def test_pages_need_nothing_that_the_policy_forbids_and_show_site_text_as_text(dashboard, shop):
    shop.crawl()
    shop.items[1] |= {"title": MARKUP, "colour": "javascript:alert(1)", "price": 5}
    run = shop.crawl()
    record = link(dashboard.open("/records"), MARKUP)
    for path in (*SECTIONS, record, f"/runs/{run.run_id}", f"/records?where={MARKUP}", "/none"):
        reply = dashboard.client.get(path)
        page = dashboard.open(path, reply.status_code)
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert not page.xpath(
            "//script[text()] | //style | //@style | //@*[starts-with(name(), 'on')]"
        )
        assert all(each.startswith("/") for each in page.xpath("//@src | //link/@href"))
        assert all(each.startswith(("/", shop.site.base)) for each in page.xpath("//@href"))
        assert KEY not in reply.text
    assert "javascript:alert(1)" in text_of(dashboard.open(record))


def test_health_charts_the_runs_and_leads_to_a_runs_errors_and_log(dashboard, shop):
    good = shop.crawl()
    shop.site["/p/2"] = Reply("down", 500)
    shop.crawl()
    bars = dashboard.open("/").xpath("//svg/a")
    assert [bar.get("class") for bar in bars] == ["success", "partial"]
    page = dashboard.open(bars[1].get("href"))
    assert link(page, shop.site.url("/p/2"))
    [log] = page.find_class("log")
    events = [line.text.split()[1] for line in log]
    assert [event for event in events if event != "PROGRESS"] == ["START", "ERROR", "END"]
    assert good.run_id not in log.text_content()


def test_a_long_rotated_log_shows_its_start_and_end(shop, home):
    run = shop.crawl()
    file = home.workspace.log_dir / "shop.log"
    rotated = len(file.read_text().splitlines())
    file.with_suffix(".log.2.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.write_text("".join(f"NOTE run={run.run_id} n={n}\n" for n in range(600)))
    log = run_log(home.workspace, run)
    assert " START " in log.first[0]
    assert log.last[-1].endswith("n=599")
    assert (len(log.first), log.left_out, len(log.last)) == (300, rotated + 100, 200)


def test_a_records_history_charts_the_numbers_that_moved(each_store, dashboard, shop):
    for price, sku in ((20, "$1,000"), (30, "$900"), (10, "$900")):
        shop.items[1] |= {"price": price, "sku": sku}
        shop.crawl()
    page = dashboard.open(link(dashboard.open("/changes?kind=changed"), "Lamp 1"))
    assert page.xpath("//figcaption/strong/text()") == ["price", "sku"]
    middle, top, bottom = (float(y[:-1]) for y in page.xpath("//figure[1]//circle/@cy"))
    assert top < middle == (top + bottom) / 2
    assert "price 30 → 10" in text_of(page)


def test_a_search_is_paged_and_a_bad_one_keeps_its_form(dashboard, shop):
    shop.crawl()
    first = dashboard.open("/records?q=lamp&sort=-price&limit=2&source=&where=")
    assert first.xpath("//a[@class='name']//text()") == ["Lamp 3", "Lamp 2"]
    assert link(dashboard.open(link(first, "Next")), "Lamp 1")
    refused = dashboard.open("/records?q=lamp&where=prize<5", status=400)
    assert "Did you mean 'price'" in text_of(refused)
    assert refused.xpath("//input[@name='q']/@value") == ["lamp"]
    assert "no record" in text_of(dashboard.open("/record?source=shop&key=x", status=404))


def test_urls_are_added_and_edited_and_bad_lines_stay_in_the_form(dashboard, home):
    url = "https://a.example/1"
    typed = {"urls": f"{url}\r\n\r\nnot a url\r\nb.example/2", "tags": "New, sale"}
    page = dashboard.submit("/urls", typed, status=400)
    assert "Added 2 URLs" in text_of(page)
    assert page.xpath("//textarea/text()") == ["not a url"]

    def edit(verb, tags=""):
        fields = {"url": url, "verb": verb, "tags": tags}
        dashboard.submit("/urls", fields, form="//form[@class='chooser']")
        return {each.url: set(each.tags[:-1]) for each in list_urls(home.workspace)}

    assert edit("tag", "lamps")[url] == {"new", "sale", "lamps"}
    assert edit("untag", "new")[url] == {"sale", "lamps"}
    assert list(edit("remove")) == ["https://b.example/2"]


def test_the_form_writes_each_frequency_and_saving_it_unchanged_changes_nothing(dashboard, home):
    choices = {
        "20 * * * *": {"frequency": "hourly", "minute": "20"},
        "30 7 * * *": {"frequency": "daily", "time": "07:30", "target": "source:shop"},
        "0 9 * * 5": {"frequency": "weekly", "weekday": "fri", "tags": "a, b", "workflow": "shop"},
        "0 9 15 * *": {"frequency": "monthly", "monthday": "15", "timezone": "Asia/Tokyo"},
        "5 4 * * 1-5": {"frequency": "custom", "cron": "5 4 * * 1-5", "incremental": "on"},
        5400: {"frequency": "every", "every": "90m"},
    }
    for timing, fields in choices.items():
        name = fields["frequency"]
        dashboard.submit("/schedules/new", {"name": name, **fields})
        made = load_timetable(home.workspace).find(name)
        assert getattr(made.timing, "text", made.timing) == timing
        written = home.workspace.schedule_file.read_text()
        dashboard.submit(f"/schedules/{name}/edit")
        assert home.workspace.schedule_file.read_text() == written
    weekly = load_timetable(home.workspace).find("weekly")
    assert (weekly.tags, weekly.workflow) == (("a", "b"), "shop")


def test_a_form_does_not_undo_an_edit_made_while_it_was_open(api, dashboard):
    path = "/schedules/prices/edit"
    opened = dict(dashboard.open(path).find_class("schedule")[0].form_values())
    meanwhile = {"timezone": "Asia/Tokyo", "tagFilters": ["a"], "incremental": True}
    api("PATCH /schedules/prices", meanwhile)
    dashboard.submit(path, opened | {"time": "11:00"})
    shown = api("GET /schedules/prices")
    assert shown == shown | meanwhile | {"at": "11:00"}


def test_a_refused_edit_is_saved_whole_once_it_is_put_right(api, dashboard):
    path = "/schedules/prices/edit"
    refused = dashboard.submit(path, {"time": "11:00", "timezone": "Tokyo"}, status=400)
    typed = dict(refused.find_class("schedule")[0].form_values())
    dashboard.submit(path, typed | {"timezone": "Asia/Tokyo"})
    assert api("GET /schedules/prices")["at"] == "11:00"


def test_the_form_keeps_a_vertical_that_no_config_has_yet(api, dashboard):
    api("PATCH /schedules/prices", {"vertical": "travel"})
    dashboard.submit("/schedules/prices/edit", {"time": "11:00"})
    assert api("GET /schedules/prices")["vertical"] == "travel"


def test_a_refused_form_keeps_what_was_typed(dashboard):
    page = dashboard.submit("/schedules/new", {"name": "Mine", "timezone": "Tokyo"}, status=400)
    assert "Asia/Tokyo" in text_of(page)
    assert page.xpath("//input[@name='name']/@value") == ["Mine"]
    assert "already" in text_of(dashboard.submit("/schedules/new", {"name": "prices"}, status=409))


def test_a_schedule_is_moved_and_deleted(dashboard, home):
    dashboard.submit("/schedules/retail-full_crawl/edit", {"frequency": "daily", "time": "04:00"})
    dashboard.submit("/schedules/prices/edit", form="//details/form")
    [left] = load_timetable(home.workspace).schedules.values()
    assert (left.vertical, left.timing.text) == ("retail", "0 4 * * *")


def test_a_schedule_with_nothing_to_crawl_says_so_and_is_not_started(dashboard):
    page = dashboard.submit("/schedules", form="//form[contains(@action, 'full_crawl/run')]")
    assert "was not started" in text_of(page)


@pytest.mark.usefixtures("runs_in_process")
def test_suspect_values_are_shown_as_text_on_the_run_page_and_in_the_terminal(
    dashboard, shop, home
):
    shop.configure(fields={"title": {"selector": "h1", "matches": "^Lamp"}})
    shop.crawl()
    shop.items[2]["title"] = f"{MARKUP}\x9b2J\u202e"
    crawled = home.cli("crawl", "--source", "shop", code=3).stderr
    run_id = home.json("runs")[0]["run_id"]
    [table] = dashboard.open(f"/runs/{run_id}").find_class("suspects")
    assert not table.xpath(".//script | .//img")
    for shown in (table.text_content(), crawled, home.cli("runs", run_id).stdout):
        assert all(text in shown for text in ("matches", "1 record", "/p/2", "Lamp 2", MARKUP))
        assert not {"\x9b", "\u202e"} & set(shown)
