"""A schedule whose `source` is a list."""

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.web.schedule_form import fields_of, keys_from
from bylgja.web.schedules import keys_of, keys_to_write, save_changes

pytestmark = pytest.mark.usefixtures("runs_in_process")


def add_both(home, site):
    site["/"] = "<h1>One</h1>"
    for name in "abc":
        home.config(
            name, {"sources": [{"url": site.url("/")}], "fields": {"t": {"selector": "h1"}}}
        )
    return home.json("schedule", "add", "both", "--source", "a", "--source", "b", "--every", "1h")


def test_each_source_of_the_list_is_crawled(home, site):
    assert add_both(home, site)["sources"] == ["a", "b"]
    home.cli("schedule", "run", "both")
    assert sorted(run["source"] for run in home.json("runs")) == ["a", "b"]
    assert [bool(row["next_run_at"]) for row in home.json("health")] == [False, True, True]


def test_the_api_and_the_form_keep_the_list(home, site):
    add_both(home, site)
    schedule = load_timetable(home.workspace).find("both")
    assert keys_to_write(keys_of(schedule), schedule) == {}
    assert keys_from(fields_of(schedule))["source"] == ["a", "b"]
    assert save_changes(home.workspace, "both", {"source": ["c", "a"]}).sources == ("c", "a")


def test_an_unknown_name_or_an_empty_list_is_an_error(home, site):
    add_both(home, site)
    for written, words in (("[a, z]", "no source 'z'"), ("[]", "source")):
        home.workspace.schedule_file.write_text(
            f"schedules:\n  x: {{every: 1h, source: {written}}}"
        )
        assert words in str(load_timetable(home.workspace).broken["x"][0])
