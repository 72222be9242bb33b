"""`source rename-field`."""

import json

import pytest

from bylgja.alerts.raising import after_runs
from bylgja.authoring.configtext import ConfigText
from bylgja.crawl.sources import checked_source
from bylgja.fleet.references import FieldRename, with_field_renamed
from bylgja.store.edits import PendingEdit
from bylgja.store.store import open_store

RENAME = ("source", "rename-field", "shop", "price", "cost")


def test_a_field_keeps_its_history_through_a_kill_at_any_step(fleet, killed_at_each_step):
    home = fleet.home
    fleet.start(watch=[{"on": "changed", "field": "price"}], health={"required_fields": ["price"]})
    home.cli("test", "--update", "--source", "shop")
    before, files = home.json("changes", "--source", "shop"), fleet.files()
    loaded = checked_source(home.workspace, "shop")
    home.cli(*RENAME, "--dry-run")
    assert fleet.files() == files

    for _ in killed_at_each_step(lambda: home.cli(*RENAME)):
        assert not fleet.crawl("shop").records_changed

    assert "older than the rename" in fleet.crawl("shop", loaded).detail
    stored = fleet.sql("SELECT provenance, fingerprint FROM records ORDER BY id")
    fleet.site.visits.clear()
    assert fleet.crawl("shop").status == "success"
    assert [visit.status for visit in fleet.site.visits if visit.path[1:].isdigit()] == [304] * 3
    fleet.site.etags = False
    fleet.crawl("shop")
    assert fleet.sql("SELECT provenance, fingerprint FROM records ORDER BY id") == stored
    after = home.json("changes", "--source", "shop")
    assert after == json.loads(json.dumps(before).replace('"price"', '"cost"')) != before
    assert [each["title"] for each in home.records("--where", "cost<10")] == ["Lamp 0"]
    assert len(fleet.sql("SELECT cost FROM shop")) == len(fleet.sql("SELECT price FROM other")) == 3
    assert "price" not in str(fleet.sql("SELECT coverage FROM runs WHERE source = 'shop'"))
    home.cli("db", "check")
    home.cli("test", "--source", "shop")


def test_watch_rules_wait_while_the_config_and_the_history_may_disagree(fleet):
    fleet.start(watch=[{"on": "changed", "field": "price"}])
    runs = [fleet.crawl("shop")]
    for edit, alerts in ((PendingEdit("bylgja source …"), 0), (None, 1)):
        with open_store(fleet.home.workspace) as store:
            store.alerts.set_cursor("shop", 6)
            store.edits.set_pending("shop", edit)
        after_runs(fleet.home.workspace, runs)
        assert len(fleet.sql("SELECT id FROM alerts")) == alerts


@pytest.mark.parametrize("key", [{}, {"key": "price"}])
def test_records_that_are_identified_by_the_field_stay_the_same_records(fleet, key):
    fleet.site["/"] = "<p><i>A</i><b>1</b></p><p><i>B</i><b>2</b></p>"
    fields = {"price": {"selector": "b"}, "name": {"selector": "i"}}
    base = {"sources": fleet.config["sources"], "listing": {"item_selector": "p", "fields": fields}}
    (fleet.home.path / "configs/base").mkdir()
    file = fleet.home.config("base/rows", base | key)
    fleet.home.config("shop", {"extends": "base/rows.json"})
    fleet.crawl("shop")
    text = file.read_text()
    fleet.home.cli(*RENAME)
    run = fleet.crawl("shop")
    assert (run.status, run.warnings, len(fleet.home.json("changes"))) == ("success", (), 2)
    assert file.read_text() == text and fleet.written("shop")["listing"]["fields"]["price"] is None


def test_the_data_follows_a_config_that_was_edited_first_and_bad_names_are_refused(fleet):
    fleet.start()
    for old, new in (("price", "title"), ("prize", "x"), ("price", "_x"), ("price.a", "b")):
        fleet.home.cli("source", "rename-field", "shop", old, new, code=2)
    fleet.home.config("shop", json.loads(json.dumps(fleet.config).replace('"price"', '"cost"')))
    fleet.home.cli(*RENAME)
    assert (fleet.crawl("shop").records_changed, len(fleet.home.json("changes"))) == (0, 7)


def test_every_reference_in_a_config_is_renamed_and_nothing_else(tmp_path):
    text = """{
      "sources": [{"url": "http://x/{NAME}/${price}", "each": {"NAME": [1]}},
                  {"url": "http://x/{price}"}],
      "key": ["NAME", "price_old"], "filter": "NAME > 1 and 'price' in title",
      "batch_fields": {"mapping": {"price": "NAME"}},
      "pages": {"price": {"url": "/{NAME}", "json": {"price": "{NAME}"},
                          "headers": {"X-Price": "{NAME}"}}},
      "fields": {
        "NAME": {"selector": "price", "page": "price"},
        "label": {"expression": "return f\\"{NAME} each\\"", "deps": ["NAME"]},
        "sizes": {"fields": {"price": {"selector": "b"}, "both": {"expression": "price"}}},
        "parts": {"fields": {"share": {"selector": "b", "stage": "value / NAME"}}}
      },
      "watch": [{"field": "NAME.net", "where": ["NAME <5", "title~price"],
                 "message": "{NAME} price ${NAME}"}],
      "deliver": [{"where": "NAME>=1"}]
    }"""
    config = ConfigText(tmp_path / "a.json", text.replace("NAME", "price"))
    assert with_field_renamed(config, FieldRename("price", "cost")).text == text.replace(
        "NAME", "cost"
    )
    assert FieldRename("a", "b").expression("a + ' a '") == "b + ' a '"
