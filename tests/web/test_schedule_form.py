import pytest

from bylgja.config.schedule.loader import load_timetable
from tests.web.clients import text_of

EDIT = "/schedules/bad/edit"
BROKEN = [
    '  bad: {source: shop, cron: "61 * * * *"}\n',
    "  bad: {source: shop, every: 90, timout: 5m, retries: many}\n",
    "  bad: {source: shop, frequency: daily, day: mon, at: '9:00'}\n",
    "  bad: {source: gone, every: 1h, timezone: Tokyo}\n",
    "  bad:\n    source: shop\n    cron: */5 * * * *\n",
    "  bad: {source: [shop, every: 1h\n",
    "  bad: [1, 2]\n",
    "  bad:\n",
]


def break_one(home, lines):
    file = home.workspace.schedule_file
    before = file.read_text()
    file.write_text(before.replace("schedules:\n", f"schedules:\n{lines}"))
    assert list(load_timetable(home.workspace).broken) == ["bad"]
    return before


@pytest.mark.parametrize("lines", BROKEN)
def test_a_broken_schedule_can_be_put_right_or_deleted(dashboard, home, lines):
    before = break_one(home, lines)
    assert dashboard.open("/schedules").xpath("//a[@href=$href]", href=EDIT)
    dashboard.submit(EDIT, form="//details/form")
    assert home.workspace.schedule_file.read_text() == before

    break_one(home, lines)
    typed = {"frequency": "every", "every": "2h", "target": "source:shop", "timezone": ""}
    dashboard.submit(EDIT, typed)
    timetable = load_timetable(home.workspace)
    assert (timetable.errors, timetable.find("bad").timing) == ([], 7200)
    assert "# and this one" in home.workspace.schedule_file.read_text()


def test_a_broken_schedule_keeps_what_was_right_and_names_what_is_dropped(api, dashboard, home):
    break_one(home, "  bad: {source: shop, every: 90, timout: 5m, max_items: 7}\n")
    assert "has no field here: timout." in text_of(dashboard.open(EDIT))
    dashboard.submit(EDIT)
    shown = api("GET /schedules/bad")
    assert (shown["source"], shown["every"], shown["maxItems"]) == ("shop", 90, 7)


def test_a_broken_schedule_of_a_vertical_or_a_config_can_be_put_right(dashboard, home, shop):
    shop.configure(schedule={"cron": "61 * * * *"})
    file = home.workspace.schedule_file
    file.write_text(file.read_text().replace("0 3 * * 0", "0 33 * * 0"))
    for name in ("shop", "retail-full_crawl"):
        dashboard.submit(f"/schedules/{name}/edit", {"cron": "0 4 * * *"})
    assert load_timetable(home.workspace).errors == []


@pytest.mark.parametrize("typed", ["15", " 15 ", "1.5"])
def test_an_interval_needs_a_unit(dashboard, typed):
    fields = {"name": "n", "frequency": "every", "every": typed}
    assert "needs a unit" in text_of(dashboard.submit("/schedules/new", fields, status=400))


def test_an_interval_of_odd_seconds_is_shown_with_its_unit(api, dashboard):
    api("PATCH /schedules/prices", {"every": 100})
    dashboard.submit("/schedules/prices/edit", {"timezone": "Asia/Tokyo"})
    assert api("GET /schedules/prices")["every"] == 100


def test_the_form_builds_a_list_of_sources(api, dashboard, home, site):
    home.config("other", {"sources": [{"url": site.url("/")}], "fields": {"title": "h1"}})
    fields = {"name": "both", "target": "sources"}
    assert "none is ticked" in text_of(dashboard.submit("/schedules/new", fields, status=400))
    dashboard.submit("/schedules/new", fields | {"sources": ["shop", "other"]})
    assert api("GET /schedules/both")["source"] == ["shop", "other"]
    page = dashboard.open("/schedules/both/edit")
    assert page.xpath("//input[@name='sources'][@checked]/@value") == ["shop", "other"]
    dashboard.submit("/schedules/both/edit", {"sources": ["other"]})
    assert api("GET /schedules/both")["source"] == "other"
