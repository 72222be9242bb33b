"""Sources that repeat for each combination of values, or ask for a window of dates."""

import json
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from bylgja.crawl import checkpoint
from bylgja.model import clock
from tests.support.shop import StopAfter, crawl_here, stored
from tests.support.site import Reply


class Finder:
    """`/find?q=…` lists the ids in `results`, or gives the reply that stands in their place."""

    def __init__(self, site, home):
        self.site, self.home, self.results = site, home, {}
        site.fallback = self._answer

    def configure(self, query="q={q}", origin=None, **changes):
        config = {
            "sources": [{"url": self.site.url(f"/find?{query}"), **(origin or {})}],
            "listing": {"items_path": "items"},
            "key": ["id"],
            "fields": {"id": {"path": "id"}},
        }
        self.home.config("finder", config | changes)

    def crawl(self, stopper=None, **options):
        self.site.visits.clear()
        return crawl_here(self.home, "finder", stopper, **options)

    def asked(self, name="q"):
        queries = (dict(parse_qsl(urlsplit(path).query)) for path in self.site.paths())
        return [query[name] for query in queries if name in query]

    def values(self):
        return [dict(record.values) for record in stored(self.home, "finder")]

    def _answer(self, visit):
        if visit.path.startswith("/item/"):
            return json.dumps({"id": visit.path[6:]})
        if not visit.path.startswith("/find"):
            return Reply("", 404)
        query = dict(parse_qsl(urlsplit(visit.path).query))
        found = self.results.get(query.get("q"), []) if query.get("page", "1") == "1" else []
        return json.dumps({"items": [{"id": n} for n in found]}) if type(found) is list else found


@pytest.fixture
def finder(site, home):
    return Finder(site, home)


def test_every_combination_is_paged_and_joins_the_records(finder):
    finder.results = {"a&b 2020": [1], "ü 2021": [2]}
    each = {"term": ["a&b", "ü"], "year": {"from": 2020, "to": 2021}}
    url = finder.site.url("/find?q={term} {year}&page={n}")
    finder.configure(sources=[{"url_template": url, "each": each}])
    run = finder.crawl()
    assert (run.status, run.complete, run.warnings) == ("success", True, ())
    assert finder.asked() == ["a&b 2020"] * 2 + ["a&b 2021", "ü 2020"] + ["ü 2021"] * 2
    assert finder.values() == [
        {"term": "a&b", "year": 2020, "id": 1},
        {"term": "ü", "year": 2021, "id": 2},
    ]


def test_overlapping_searches_give_one_record_and_no_warning(finder):
    finder.results = {"a": [1, 2], "b": [2, 3]}
    finder.configure(origin={"each": {"q": ["a", "b"]}})
    run = finder.crawl()
    assert (run.records_added, run.warnings) == (3, ())
    assert finder.crawl(mode="incremental").records_skipped == 3


@pytest.mark.parametrize("nothing", [[], Reply("", 404), Reply("", 204), '{"message": "none"}'])
def test_a_combination_that_loses_its_results_is_ordinary(finder, nothing):
    finder.results = {"a": [1], "b": [2, 3, 4]}
    finder.configure(origin={"each": {"q": ["a", "b"]}})
    finder.crawl()
    finder.results["a"] = nothing
    runs = [finder.crawl(), finder.crawl()]
    assert [(run.status, run.warnings) for run in runs] == [("success", ())] * 2
    assert [run.records_removed for run in runs] == [0, 1]


@pytest.mark.parametrize("nothing", [Reply("", 404), '{"stores": []}'])
def test_it_is_an_error_if_no_combination_has_a_listing(finder, nothing):
    finder.results = {"a": nothing, "b": nothing}
    finder.configure("q={q}&from={today}", {"each": {"q": ["a", "b"]}})
    run = finder.crawl()
    assert run.status == "failed"
    assert "no combination of `each` gave a listing" in run.detail


def test_a_failed_combination_removes_nothing_and_is_retried_alone(finder):
    finder.results = {"a": [1], "b": '{"error": "busy"}', "c": [3]}
    finder.configure(origin={"each": {"q": ["a", "b", "c"]}})
    run = finder.crawl()
    assert (run.status, run.complete) == ("partial", False)
    finder.results["b"] = [2]
    assert finder.crawl(mode="retry").status == "success"
    assert finder.asked() == ["b"]
    assert {"q": "b", "id": 2} in finder.values()


def test_interrupted_runs_reach_more_combinations_than_a_checkpoint_holds(finder, monkeypatch):
    monkeypatch.setattr(checkpoint, "_MOST_RESUMED_STEPS", 6)
    finder.results = {str(number): [number] for number in range(20)}
    finder.configure("q={q}&at={now}", {"each": {"q": {"from": 0, "to": 19}}})
    for _ in range(7):
        finder.crawl(StopAfter(finder.site, 6))
    assert {each["id"] for each in finder.values()} == set(range(20))


def test_the_values_may_choose_the_host(finder):
    finder.results = {"a": [1]}
    url = "http://{host}:" + f"{finder.site.port}/find?q=a"
    origin = {"url": url, "each": {"host": ["127.0.0.1", "localhost"]}}
    finder.configure(sources=[origin], request={"rate_limit": 0, "headers": {"X-Mine": "1"}})
    assert finder.crawl().status == "success"
    hosts = {visit.headers["Host"] for visit in finder.site.visits if visit.headers["X-Mine"]}
    assert len(hosts) == 2


def test_preview_passes_over_an_empty_combination_and_reads_saved_pages(finder, home):
    finder.results = {"b": [2]}
    finder.configure("q={q}&from={today}", {"each": {"q": ["a", "b"]}})
    finder.crawl()
    for flags in ((), ("--saved",)):
        [record] = home.json("preview", "--source", "finder", *flags)["records"]
        assert record["fields"]["q"]["value"] == "b"


def test_a_window_that_moves_on_keeps_records_fresh_and_healthy(finder, home, monkeypatch):
    start = clock.now() - timedelta(days=5)
    days = [(start + timedelta(days=day)).date().isoformat() for day in range(5)]
    finder.results = dict(zip(days, [[*range(30)], [*range(30)], [29, 30], [], [30]], strict=True))
    finder.configure("q={today}", listing={"items_path": "items", "link_template": "/item/{id}"})
    runs, now = [], clock.now
    for day in range(5):
        monkeypatch.setattr(clock, "now", lambda day=day: now() - timedelta(5 - day))
        runs.append(finder.crawl(mode="incremental"))
    assert {(run.status, run.warnings) for run in runs} == {("success", ())}
    assert [run.records_processed for run in runs] == [30, 0, 1, 0, 0]
    assert len(finder.values()) == 31
    assert '"few_items"' not in json.dumps(home.json("health"))


def test_last_success_is_the_start_of_the_last_whole_good_run(finder):
    finder.results = {"a": [1, 2]}
    finder.configure("q=a&since={last_success}")
    first = finder.crawl()
    assert finder.asked("since") == ["1970-01-01T00:00:00Z"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "now", lambda: first.started_at + timedelta(hours=1))
        finder.crawl(max_items=1)
        finder.crawl(mode="shallow")
        finder.results["a"] = '{"error": "busy"}'
        finder.crawl()
        finder.crawl()
    assert finder.asked("since") == [clock.iso_seconds(first.started_at)]
    finder.crawl(refetch=True)
    assert finder.asked("since") == ["1970-01-01T00:00:00Z"]


def test_last_success_goes_back_after_an_undo(finder, home):
    finder.results = {"a": [1, 2]}
    finder.configure("q=a&since={last_success}")
    home.json("undo", finder.crawl().run_id)
    again = finder.crawl()
    assert finder.asked("since") == ["1970-01-01T00:00:00Z"]
    finder.crawl()
    assert finder.asked("since") == [clock.iso_seconds(again.started_at)]
