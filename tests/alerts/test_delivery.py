import email
import email.policy
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from bylgja.alerts import raising
from bylgja.alerts.delivery import destination_lock
from bylgja.alerts.raising import after_runs
from bylgja.health.report import system_health
from bylgja.model.alerts import Message
from bylgja.notify.destinations import Destination, Sender
from bylgja.store.store import open_store
from tests.health.support import Hook, bad, good
from tests.support.home import wait_until
from tests.support.ports import free_port
from tests.support.shop import Shop
from tests.support.site import Reply

TROUBLE = "bylgja: shop is failing (unreachable)"
RECOVERY = "bylgja: shop has recovered"


@pytest.fixture(autouse=True)
def shop_config(station):
    station.config()


@pytest.fixture
def mailbox():
    mails = []

    async def take(_server, _session, envelope):
        mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=take), "127.0.0.1", free_port())
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=bylgja@example.org&to=ops@example.org"
    yield SimpleNamespace(mails=mails, url=url)
    server.stop()


def test_bad_bad_good_sends_one_alert_and_one_recovery(
    each_store, station, home, hook, mailbox, send_here
):
    home.env["BYLGJA_ALERT_URLS"] += f" {mailbox.url}"
    for run in (bad(), bad(), good(), good()):
        station.invoke(run)
        station.watchdog()
    assert hook.titles() == [mail["Subject"] for mail in mailbox.mails] == [TROUBLE, RECOVERY]
    assert [message["type"] for message in hook.taken] == ["failure", "success"]
    assert "Next: " in hook.taken[0]["message"]


def test_an_alert_says_how_to_reach_its_workspace_from_any_folder(station, home, hook, send_here):
    for run in (bad(), good()):
        station.invoke(run)
    trouble, recovery = (each["message"] for each in hook.taken)
    first = trouble.splitlines()[-1].partition("start with: ")[2]
    shell = subprocess.run(["sh", "-c", f"{first} && pwd"], cwd="/", capture_output=True, text=True)
    assert shell.stdout.strip() == str(home.path)
    assert "start with" not in recovery


def test_the_alert_has_arrived_when_crawl_exits(home, site, hook):
    Shop(site, home)
    site.fallback = Reply("down", 500)
    home.run("crawl", "--source", "shop", code=1)
    assert hook.titles() == [TROUBLE]


def test_a_receiver_that_comes_back_gets_each_alert_once_and_so_do_the_others(
    station, home, hook, make_site, send_here
):
    other = Hook(make_site())
    home.env["BYLGJA_ALERT_URLS"] += f" {other.url}"
    hook.is_up = False
    station.invoke(bad())
    station.invoke(good())
    station.wait(hours=2)
    assert [len(station.watchdog()), len(station.watchdog())] == [1, 0]
    [worst, *_] = system_health(home.workspace)
    assert (worst.check, worst.state) == ("alerts", "failing")
    assert "waiting: URL 1 (json://…) answered HTTP 503" in home.cli("alerts", "list").stdout
    hook.is_up = True
    station.watchdog()
    station.watchdog()
    assert hook.titles() == other.titles() == [TROUBLE, RECOVERY]
    assert all(alert.delivered_at for alert in station.alerts())


def test_an_alert_that_is_always_refused_does_not_block_later_ones(station, hook, send_here):
    hook.before_answer = lambda message: "refuse" if message["title"] == TROUBLE else None
    station.invoke(bad())
    station.invoke(good())
    assert hook.titles() == [RECOVERY]
    station.watchdog()
    assert hook.titles() == [RECOVERY]


def test_a_hanging_receiver_holds_nothing_up_and_a_kill_loses_nothing(station, home, hook):
    asked, released = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        released.wait()
        return "refuse"

    hook.before_answer = hang
    station.invoke(bad())
    wait_until(asked.is_set)
    with open_store(home.workspace) as store:
        lock = destination_lock(Destination(1, hook.url).key)
        os.kill(int(store.locks.holder(lock).removeprefix("process ")), signal.SIGKILL)
    hook.before_answer = lambda _: None
    released.set()
    assert station.alerts()[0].delivered_at is None
    station.watchdog()
    wait_until(lambda: station.alerts()[0].delivered_at)
    assert hook.titles() == [TROUBLE]


def test_several_at_once_store_and_send_one_alert(station, home, hook, send_here):
    runs = station.store(bad())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: after_runs(home.workspace, runs), range(4)))
    assert hook.titles() == [TROUBLE]


def test_with_nothing_to_say_no_sender_is_started(station, hook, monkeypatch):
    monkeypatch.delattr(raising, "start_delivery")
    station.invoke(good())
    station.watchdog()
    assert station.alerts() == []


def test_site_text_stays_text_in_a_mail(station, home, mailbox, send_here):
    home.env["BYLGJA_ALERT_URLS"] = mailbox.url
    station.invoke(bad(detail="<b>x</b>\r\nBcc: a@example.org\x1b[2J http://me:hunter22@host/"))
    [mail] = mailbox.mails
    assert "<b>x</b>\\r\\nBcc: a@example.org\\x1b[2J" in station.alerts()[0].message.body
    assert mail["Bcc"] is None
    for part in mail.walk():
        if part.get_content_maintype() == "text":
            assert "hunter22" not in part.get_content()
            assert part.get_content_type() == "text/plain" or "<b>" not in part.get_content()


def test_site_text_mentions_nobody_in_a_chat(site):
    site.fallback = "ok"
    sender = Sender(Destination(1, f"mmost://127.0.0.1:{site.port}/token"))
    assert sender.send(Message("watch", (), "t", "@channel write to a@example.org")) is None
    assert b"@channel" not in site.visits[0].body
    assert b"a@example.org" in site.visits[0].body


@pytest.mark.parametrize("url", ["nosuch://hunter22", "https://example.org/hunter22", "hunter22"])
def test_a_bad_destination_is_reported_without_its_url(home, hook, url):
    home.env["BYLGJA_ALERT_URLS"] += f" {url}"
    checked, tried = home.cli("validate", code=2), home.cli("alerts", "test", code=1)
    assert "BYLGJA_ALERT_URLS: URL 2" in checked.stdout
    assert "URL 1 (json://…) took the message." in tried.stdout
    assert "hunter22" not in checked.output + tried.output
    assert hook.titles() == ["bylgja: a test"]


def test_a_test_with_no_destination_and_a_bad_heartbeat_say_what_to_set(home):
    home.env["BYLGJA_HEARTBEAT_URL"] = "ping.example/hunter22"
    assert "BYLGJA_ALERT_URLS is not set" in home.cli("alerts", "test", code=2).stderr
    assert "BYLGJA_HEARTBEAT_URL: must start with http" in home.cli("validate", code=2).stdout
