import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bylgja.config.schedule.loader import load_timetable
from tests.web.clients import BEARER, DESCRIPTION

TIMINGS = [
    {"frequency": "hourly", "at": "00:20"},
    {"frequency": "weekly", "at": "18:30", "day": "fri"},
    {"frequency": "monthly", "at": "06:00", "day": 15},
    {"frequency": "custom", "cron": "*/15 8-18 * * 1-5"},
    {"every": 90},
]


def test_a_schedule_is_created_read_changed_and_deleted_and_comments_stay(api, home):
    before = home.workspace.schedule_file.read_text()
    sent = {
        "name": "Daily prices",
        "frequency": "daily",
        "at": "09:00",
        "timezone": "Asia/Tokyo",
        "tagFilters": ["electronics", "domain:shop.example"],
        "workflowId": "shop",
    }
    made = api("POST /schedules", sent, status=201)
    assert made == made | sent | {"id": "Daily prices", "cron": "0 9 * * *", "isEnabled": True}
    assert made["nextRunAt"].endswith("T00:00:00Z")
    assert api("GET /schedules/Daily%20prices") == made
    assert made in api("GET /schedules")

    changed = api("PATCH /schedules/Daily%20prices", {"at": "10:15", "workflowId": None})
    assert (changed["cron"], changed["workflowId"]) == ("15 10 * * *", None)
    assert changed["tagFilters"] == sent["tagFilters"]

    api("DELETE /schedules/Daily%20prices", status=204)
    assert "no schedule" in api.refusal("GET /schedules/Daily%20prices", status=404)
    assert home.workspace.schedule_file.read_text() == before


def test_toggling_sets_what_is_asked_for_however_often(api, home):
    for _ in range(2):
        off = api("PATCH /schedules/prices/toggle", {"isEnabled": False})
        assert (off["isEnabled"], off["nextRunAt"]) == (False, None)
    assert not load_timetable(home.workspace).find("prices").enabled
    assert api("PATCH /schedules/prices/toggle", {"isEnabled": True})["nextRunAt"]


@pytest.mark.parametrize("timing", TIMINGS)
def test_what_get_gives_can_be_sent_back_or_copied(api, home, timing):
    shown = api("PATCH /schedules/prices", api("GET /schedules/prices") | timing)
    assert shown == shown | timing
    written = home.workspace.schedule_file.read_text()
    assert api("PATCH /schedules/prices", shown) == shown
    assert home.workspace.schedule_file.read_text() == written

    copy = api("POST /schedules", shown | {"name": "copy"}, status=201)
    assert copy | {key: shown[key] for key in ("id", "name", "nextRunAt")} == shown
    daily = api("PATCH /schedules/copy", copy | {"frequency": "daily", "at": "07:00"})
    assert (daily["cron"], daily["day"], daily["every"]) == ("0 7 * * *", None, None)


@pytest.mark.parametrize(
    ("frequency", "cron"),
    [
        ("hourly", "5 * * * *"),
        ("daily", "0 8 * * *"),
        ("weekly", "30 9 * * 0"),
        ("monthly", "0 6 2 * *"),
    ],
)
def test_a_frequency_may_come_with_the_cron_that_gives_its_time(api, frequency, cron):
    timing = {"frequency": frequency, "cron": cron}
    api("POST /schedules", {"name": "custom", "cron": cron}, status=201)
    for shown in (
        api("POST /schedules", {"name": "new", **timing}, status=201),
        api("PATCH /schedules/prices", timing),
        api("PATCH /schedules/custom", timing),
    ):
        assert shown == shown | timing


def test_a_new_frequency_keeps_as_much_of_the_time_as_it_can(api):
    steps = [
        ({"frequency": "hourly", "at": 20}, "20 * * * *"),
        ({"frequency": "daily"}, "20 0 * * *"),
        ({"frequency": "hourly", "at": "00:20"}, "20 * * * *"),
        ({"frequency": "weekly", "at": "07:15", "day": "fri"}, "15 7 * * 5"),
        ({"frequency": "monthly"}, "15 7 1 * *"),
    ]
    for change, cron in steps:
        assert api("PATCH /schedules/prices", change)["cron"] == cron


def test_the_list_has_every_schedule_and_says_which_would_crawl_nothing(api, home):
    lines = "".join(f"  s{number}: {{every: 1h, vertical: none}}\n" for number in range(51))
    home.workspace.schedule_file.write_text(f"schedules:\n{lines}")
    listed = api("GET /schedules")
    assert len(listed) == 51
    assert "has no source" in listed[0]["warnings"][0]


def test_an_unreadable_file_does_not_pass_for_an_empty_one(api, home):
    home.workspace.schedule_file.write_text("")
    assert api("GET /schedules") == []
    home.workspace.schedule_file.write_text("- prices\n")
    assert "schedule.yaml" in api.refusal("GET /schedules", status=409)


def test_a_variable_cannot_be_put_in_a_ping_url_but_one_in_the_file_stays(api, dashboard, home):
    file, url = home.workspace.schedule_file, "https://ping.example/${PING}"
    file.write_text(f"{file.read_text()}    ping_url: {url}\n")
    before = file.read_text()
    for other in ("https://other.example/${PING}", "${PING}", "https://ping.example/${DB:-x}"):
        for key in ("pingUrl", "ping_url"):
            assert "over HTTP" in api.refusal("PATCH /schedules/prices", {key: other})
    assert "over HTTP" in api.refusal("POST /schedules", {"name": "x", "every": 60, "pingUrl": url})
    assert file.read_text() == before

    api("PATCH /schedules/prices", {"pingUrl": url, "retries": 1})
    api("PATCH /schedules/prices/toggle", {"isEnabled": False})
    dashboard.submit("/schedules/prices/edit", {"time": "11:00"})
    assert load_timetable(home.workspace).find("prices").ping_url == url


def test_a_new_target_takes_the_place_of_the_old(api):
    tagged = api("PATCH /schedules/prices", api("GET /schedules/prices") | {"tagFilters": ["a"]})
    assert (tagged["source"], tagged["tagFilters"]) == (None, ["a"])
    assert api("PATCH /schedules/prices", {"tagFilters": []})["tagFilters"] == []
    assert api("PATCH /schedules/prices", {"source": "shop"})["sources"] == ["shop"]


def test_schedules_in_a_config_and_under_a_vertical_are_edited_where_they_stand(api, shop, home):
    shop.configure(schedule={"cron": "0 6 * * *"})
    for name in ("shop", "retail-full_crawl"):
        sent = api(f"GET /schedules/{name}") | {"isEnabled": True, "maxItems": 5}
        assert api(f"PATCH /schedules/{name}", sent)["maxItems"] == 5
    config = json.loads((home.path / "configs/shop.json").read_text())
    assert config["schedule"] == {"cron": "0 6 * * *", "enabled": True, "max_items": 5}


def test_a_transform_cannot_be_set_through_a_config_s_schedule(api, shop, home):
    shop.configure(schedule={"cron": "0 6 * * *"})
    before = (home.path / "configs/shop.json").read_text()
    assert "transform" in api.refusal("PATCH /schedules/shop", {"transform": "hook.py:clean"})
    assert (home.path / "configs/shop.json").read_text() == before


def test_retries_are_null_until_set_so_that_those_of_workers_can_be_turned_off(api, home):
    assert api("GET /schedules/prices")["retries"] is None
    for sent, on_workers in ((0, 0), (3, 3), (None, 3)):
        assert api("PATCH /schedules/prices", {"retries": sent})["retries"] == sent
        assert load_timetable(home.workspace).find("prices").worker_retries == on_workers


def test_keys_may_be_spelled_as_in_the_file(api):
    assert api("PATCH /schedules/prices", {"max_items": 7})["maxItems"] == 7


def test_a_ping_url_is_kept_and_never_shown(api, dashboard, home):
    url = "https://ping.example/s3cret"
    shown = api("PATCH /schedules/prices", {"pingUrl": url})
    api("PATCH /schedules/prices", shown | {"retries": 1})
    dashboard.submit("/schedules/prices/edit", {"time": "11:00"})
    assert shown["hasPingUrl"]
    assert load_timetable(home.workspace).find("prices").ping_url == f"{url}#public-only"
    refusal = api.refusal("PATCH /schedules/prices", {"pingUrl": "ping.example/s3cret"})
    pages = [dashboard.client.get(path).text for path in ("/schedules", "/schedules/prices/edit")]
    assert "s3cret" not in str([api("GET /schedules"), refusal, pages])


def test_a_broken_schedule_is_reported_and_can_be_mended(api, home):
    file = home.workspace.schedule_file
    file.write_text(file.read_text().replace("09:00", "25:00"))
    sound, broken = api("GET /schedules")
    assert (sound["id"], broken["id"], broken["isEnabled"]) == (
        "retail-full_crawl",
        "prices",
        False,
    )
    assert "25:00" in broken["problems"][0]
    for route in ("GET /schedules/prices", "POST /schedules/prices/trigger"):
        assert "line 10" in api.refusal(route, status=409)
    assert api("PATCH /schedules/prices", {"at": "23:00"})["cron"] == "0 23 * * *"


def test_a_trigger_beyond_the_limit_is_refused(api, monkeypatch):
    monkeypatch.setattr("bylgja.web.triggers.MOST_TRIGGERED", 0)
    assert "limit" in api.refusal("POST /schedules/prices/trigger", status=429)


def test_edits_at_once_lose_none(api):
    def add(number):
        api("POST /schedules", {"name": f"new-{number}", "every": "1h"}, status=201)

    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(add, number) for number in range(5)] + [
            pool.submit(api, "PATCH /schedules/prices", change)
            for change in ({"retries": 2}, {"maxItems": 9}, {"isEnabled": False})
        ]
    for job in jobs:
        job.result()
    found = {each["id"]: each for each in api("GET /schedules")}
    assert len(found) == 7
    assert [found["prices"][key] for key in ("retries", "maxItems", "isEnabled")] == [2, 9, False]


def test_a_bad_schedule_is_refused_by_its_cause_and_nothing_is_written(api, home):
    before = home.workspace.schedule_file.read_text()
    faults = [
        ({"name": "  "}, "name: is empty"),
        ({"name": "a/b"}, "letters, digits"),
        ({"name": "a\nb: c"}, "letters, digits"),
        ({"name": 7}, "name: must be text"),
        ({"isEnable": True}, "Did you mean 'isEnabled'"),
        ({"isEnabled": "false"}, "isEnabled: must be true or false"),
        ({"isEnabled": True, "enabled": True}, "another spelling"),
        ({"tagFilters": "a"}, "tagFilters: must be a list"),
        ({"tagFilters": [" "]}, "blank"),
        ({"tagFilters": ["a"], "source": "shop"}, "already says what"),
        ({"workflowId": "shpo"}, "Did you mean 'shop'"),
        ({"frequency": "fortnightly"}, "must be one of"),
        ({"frequency": "custom"}, "needs an expression"),
        ({"frequency": None}, "does not say when"),
        ({"frequency": None, "cron": "61 * * * *"}, "61"),
        ({"cron": "0 5 * * 1-5"}, "does not say the same"),
        ({"cron": "0 5 * * *", "at": "06:00"}, "does not say the same"),
        ({"cron": "0 25 * * *"}, "25"),
        ({"timezone": "Tokyo"}, "Asia/Tokyo"),
        ({"maxItems": 10**30}, "maxItems: must be at most"),
    ]
    for change, cause in faults:
        assert cause in api.refusal("POST /schedules", {"name": "x", "frequency": "daily"} | change)
    assert "already" in api.refusal("POST /schedules", {"name": "prices", "every": 60}, status=409)
    assert "name: is missing" in api.refusal("POST /schedules", {"every": 60})
    assert "cannot change" in api.refusal("PATCH /schedules/prices", {"name": "other"})
    assert "25:00" in api.refusal("PATCH /schedules/prices", {"at": "25:00"})
    assert "isEnabled: is missing" in api.refusal("PATCH /schedules/prices/toggle", {})
    assert home.workspace.schedule_file.read_text() == before


NAMES = sorted(DESCRIPTION["components"]["schemas"]["ScheduleChanges"]["properties"])
WORDS = st.sampled_from(
    ["daily", "weekly", "custom", "shop", "09:00", "mon", "5m", "* * * * *", ""]
)
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=8)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(NAMES), VALUES | st.lists(VALUES, max_size=2), max_size=2))
def test_no_change_crashes_the_api_or_breaks_the_file(app, home, change):
    reply = app.test_client().patch("/api/v1/schedules/prices", json=change, headers=BEARER)
    assert reply.status_code in (200, 400), reply.text
    assert not load_timetable(home.workspace).errors
