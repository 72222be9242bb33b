"""Size limits, failing messages and destinations, and the network settings of alerts and pings."""

import json
import os
import threading

import pytest
from apprise.plugins.discord import NotifyDiscord
from hypothesis import given
from hypothesis import strategies as st

from bylgja.alerts.delivery import deliver
from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.notify.destinations import Destination, Sender
from bylgja.notify.fitting import CUT_NOTE, fit_body
from bylgja.schedule.events import ping_schedule, schedule_log
from bylgja.store.store import open_store
from tests.fetch.support import closed_port, private_authority, redirect
from tests.health.support import Hook
from tests.support.home import wait_until
from tests.support.site import Reply, Site


@pytest.fixture(autouse=True)
def no_network_settings(monkeypatch):
    """The machine's own would override those in `.env`."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE")):
            monkeypatch.delenv(name)


def trouble(*names, letter="x"):
    evidence = f"  {letter * 590}\n" * 4
    parts = (f"{name}: failing (blocked)\n{evidence}  Next: mend {name}" for name in names)
    return Message("trouble", names, "bylgja: shop is failing (blocked)", "\n\n".join(parts))


def raise_alerts(home, *titles):
    with open_store(home.workspace) as store:
        for title in titles:
            store.alerts.add(Message("trouble", (), title, "body"), clock.now())


def send(home):
    deliver(home.workspace)


def ping_log(home, url):
    ping_schedule(home.workspace, "nightly", url, "success")
    log = schedule_log(home.workspace)
    return log.read_text() if log.exists() else ""


@pytest.mark.parametrize("letter", ["x", "*", "😀"])
def test_a_long_alert_reaches_discord_with_each_cause_and_next_step(site, monkeypatch, letter):
    def discord(visit):
        units = len(json.loads(visit.body)["content"].encode("utf-16-le")) // 2
        return Reply("", 400 if units > 2000 else 204)

    site.fallback = discord
    monkeypatch.setattr(NotifyDiscord, "notify_url", site.base)
    sender = Sender(Destination(1, f"discord://{'1' * 18}/{'t' * 64}"))
    assert sender.send(trouble("shop", "blog", letter=letter)) is None
    [content] = [json.loads(visit.body)["content"] for visit in site.visits]
    assert content.splitlines()[1:3] == ["shop: failing (blocked)", "  Next: mend shop"]
    assert "Next: mend blog" in content and letter in content and content.endswith(CUT_NOTE)


def test_a_webhook_gets_all_of_a_long_alert(hook):
    message = trouble(*(f"shop{number}" for number in range(20)))
    assert Sender(Destination(1, hook.url)).send(message) is None
    assert hook.taken[0]["message"] == message.body


def test_a_text_message_has_room_for_the_next_step():
    assert fit_body(trouble("shop").body, 30, len) == "  Next: mend shop"


@given(st.lists(st.text("aé😀 ", max_size=60), max_size=12), st.integers(20, 400))
def test_a_fitted_body_is_within_its_limit(lines, limit):
    def size_of(text):
        return len(text.encode())

    assert size_of(fit_body("\n".join(lines), limit, size_of)) <= limit


def test_refused_alerts_delay_no_other_however_many_they_are(each_store, home, hook):
    hook.before_answer = lambda message: "refuse" if message["title"] == "bad" else None
    raise_alerts(home, *["bad"] * 14, "first")
    send(home)
    assert hook.titles() == ["first"]
    hook.is_up = False
    raise_alerts(home, "second")
    send(home)
    hook.is_up = True
    send(home)
    assert hook.titles() == ["first", "second"]


def test_a_backlog_costs_few_requests_in_an_outage_and_then_arrives_in_order(home, site):
    hook, titles = Hook(site), [str(number) for number in range(20)]
    home.env["BYLGJA_ALERT_URLS"], hook.is_up = hook.url, False
    raise_alerts(home, *titles)
    send(home)
    site.visits.clear()
    send(home)
    assert len(site.visits) == 10
    hook.is_up = True
    send(home)
    assert hook.titles() == titles


def test_an_alert_that_was_slow_to_fail_is_retried_after_the_others(home, hook, monkeypatch):
    monkeypatch.setattr("bylgja.alerts.delivery._SLOW_SECONDS", 0)
    raise_alerts(home, "slow")
    hook.is_up = False
    send(home)
    raise_alerts(home, "new")
    hook.is_up = True
    send(home)
    assert hook.titles() == ["new", "slow"]


def test_a_hanging_destination_delays_no_later_alert_to_another(home, hook, make_site):
    other, released = Hook(make_site()), threading.Event()
    home.env["BYLGJA_ALERT_URLS"] += f" {other.url}"
    asked = threading.Event()
    hook.before_answer = lambda _: (asked.set(), released.wait(30))
    raise_alerts(home, "first")
    earlier = threading.Thread(target=send, args=(home,))
    earlier.start()
    try:
        wait_until(lambda: asked.is_set() and other.titles())
        raise_alerts(home, "second")
        send(home)
        wait_until(lambda: other.titles() == ["first", "second"])
        assert hook.titles() == []
    finally:
        released.set()
        earlier.join()
    assert hook.titles() == ["first", "second"]


def test_pings_and_test_alerts_go_through_the_proxy_in_the_env_file(home, site):
    site.fallback, before = "OK", dict(os.environ)
    with closed_port() as closed:
        target = f"127.0.0.1:{closed.getsockname()[1]}"
        home.env |= {"BYLGJA_ALERT_URLS": f"json://{target}/hook"}
        (home.path / ".env").write_text(f"HTTP_PROXY={site.base}\n")
        assert ping_log(home, f"http://{target}/ping") == ""
        home.cli("alerts", "test")
        assert site.paths() == [f"http://{target}/ping", f"http://{target}/hook"]
        home.env["no_proxy"] = "127.0.0.1"
        assert "connection refused" in ping_log(home, f"http://{target}/ping")
    assert dict(os.environ) == before


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_pings_and_alerts_trust_the_bundle_in_the_env_file(home, variable):
    site = Site(tls=private_authority(home.path)[0])
    site.fallback = "OK"
    home.env["BYLGJA_ALERT_URLS"] = f"jsons://127.0.0.1:{site.port}/hook"
    home.env |= {"BYLGJA_HEARTBEAT_URL": site.url("/${CHECK}"), "CHECK": "beat"}
    try:
        assert "certificate is not trusted" in ping_log(home, site.url("/ping"))
        (home.path / ".env").write_text(f"{variable}=ca.pem\n")
        ping_log(home, site.url("/ping"))
        home.cli("schedule", "run", "--if-due")
        home.cli("alerts", "test")
        raise_alerts(home, "stored")
        send(home)
        assert site.paths() == ["/ping", "/beat", "/hook", "/hook"]
    finally:
        site.close()


@pytest.mark.parametrize(
    ("reply", "logged"),
    [
        ("OK", None),
        (redirect("/moved"), None),
        ("OK (not found)", "Copy the check's ping URL again"),
        ("OK (rate limited)\n", "less often"),
        (Reply("", 404), "HTTP 404"),
    ],
)
def test_a_ping_that_the_monitor_did_not_record_has_failed(home, site, reply, logged):
    site["/hunter22"], site["/moved"] = reply, "OK"
    log = ping_log(home, site.url("/hunter22"))
    assert logged in log if logged else log == ""
    assert "hunter22" not in log
