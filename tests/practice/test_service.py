"""Every way of starting a crawl starts the practice site for it."""

import socket

import pytest

from tests.queue.conftest import desk, redis, start_worker
from tests.support.home import wait_until
from tests.support.ports import furnish, is_listening

__all__ = ["desk", "redis", "start_worker"]


@pytest.fixture
def port(home):
    port = furnish(home)
    home.workspace.schedule_file.write_text(
        "schedules:\n  s: {source: shop, every: 1d, max_items: 2}"
    )
    return port


@pytest.mark.parametrize("flags", [(), ("--if-due",)])
def test_a_schedule(home, port, flags):
    [run] = home.json("schedule", "run", "s", *flags)
    assert (run["status"], run["records_added"], is_listening(port)) == ("success", 2, False)


def test_a_worker(port, redis, desk, start_worker):
    desk.queue("shop", max_items=2)
    start_worker()
    wait_until(lambda: not desk.entries(), 60, 0.3)
    assert [(run.status, run.records_added) for run in desk.runs()] == [("success", 2)]


@pytest.mark.usefixtures("runs_in_process")
def test_a_taken_port_fails_only_the_sources_that_need_it(home, port, site):
    site["/"] = "<h1>Lamp</h1>"
    home.config("other", {"sources": [{"url": site.url("/")}], "fields": {"t": {"selector": "h1"}}})
    with socket.create_server(("127.0.0.1", port)):
        shop, other = home.json("crawl", "--source", "shop", "--source", "other", code=3)
    assert (shop["cause"], other["status"]) == ("config", "success")
    assert "BYLGJA_PRACTICE_PORT" in shop["detail"]
