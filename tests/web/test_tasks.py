"""Tasks in processes of their own, and the whole path to a watched price in Chromium."""

import json
import os
import re
import signal
from functools import partial

import pytest
from playwright.sync_api import expect

from bylgja.web.actions.tasks import WebTask
from tests.support.browser import chromium
from tests.support.ports import free_port
from tests.web.clients import KEY, text_of


def test_a_task_that_hangs_blocks_no_page_and_can_be_stopped(app, api, dashboard, monkeypatch):
    tasks = app.config["TASKS"]
    task = tasks.start(WebTask("repair", "shop", 600, "Searching."), signal.pause)
    assert tasks.start(WebTask("repair", "shop", 600, "Again."), signal.pause) is task
    assert "Searching." in text_of(dashboard.open(f"/tasks/{task.id}"))
    monkeypatch.setattr("bylgja.web.actions.tasks.MOST_AT_ONCE", 1)
    assert "limit" in api.refusal("POST /alerts/test", status=429)
    api(f"POST /tasks/{task.id}/stop", status=202)
    assert task.ended.wait(60)
    assert "stopped before" in api(f"GET /tasks/{task.id}")["error"]
    assert "restart" in api.refusal("GET /tasks/nothing", status=404)


@pytest.mark.parametrize(
    ("seconds", "work", "words"),
    [(0, signal.pause, "time limit"), (600, partial(os._exit, 1), "process died")],
)
def test_a_late_or_dead_task_has_failed(app, dashboard, seconds, work, words):
    task = app.config["TASKS"].start(WebTask("repair", "shop", seconds, ""), work)
    assert task.ended.wait(60)
    assert words in dashboard.open(f"/tasks/{task.id}").xpath("string(//*[@role='alert'])")


def test_in_chromium_two_clicks_turn_a_products_url_into_a_watched_price(home):
    port = free_port()
    home.workspace.env_file.write_text(f"BYLGJA_API_KEY={KEY}\nBYLGJA_PRACTICE_PORT={port}\n")
    web = home.start("web", "--port", 0)
    base = re.search(r"http://127\.0\.0\.1:\d+", web.stderr.readline())[0]
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(90_000)
        page.goto(f"{base}/sources/new")
        page.get_by_label("API key").fill(KEY)
        page.get_by_role("button", name="Sign in").click()

        page.get_by_label("URL").fill(f"http://127.0.0.1:{port}/shop/p/1-amberwake-desk-lamp")
        page.get_by_role("button", name="Show the records").click()
        page.get_by_role("button", name="Save and watch").click()
        expect(page.get_by_text("1 record added")).to_be_visible(timeout=90_000)

    [file] = home.workspace.configs_dir.glob("*.json")
    config = json.loads(file.read_text())
    assert config["watch"] == [{"on": "changed", "field": "price"}]
    assert config["schedule"] == {"frequency": "daily", "enabled": True}
    assert home.records()[0]["price"] > 0
