import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from bylgja.crawl.sources import checked_source
from bylgja.model import clock
from bylgja.runner.watchdog import watchdog_pass
from bylgja.store.store import open_store
from bylgja.webhooks import batches
from bylgja.webhooks.background import due_webhooks
from bylgja.webhooks.commands import deliver
from bylgja.webhooks.sending import Delivery, retry_time, send
from tests.store.making import add, change, day, remove
from tests.support.home import wait_until
from tests.support.site import Reply

CRM = {"webhook": "${CRM_URL}", "secret": "${CRM_SECRET}"}


@pytest.mark.usefixtures("runs_in_process")
def test_a_new_destination_starts_from_now_and_misses_nothing_of_its_first_run(
    each_store, home, shop, crm
):
    shop.configure()
    shop.crawl()
    shop.configure(deliver=[CRM])
    shop.items[2]["price"] = 11
    assert home.crawl("shop")["status"] == "success"
    wait_until(lambda: crm.events)
    changes = home.json("changes", "--after", 4, "--with-record")
    assert [body for _, body in crm.attempts()] == [{"source": "shop", "changes": changes}]
    assert changes[0]["record"]["price"] == 11
    assert home.json("deliver")[0]["sent"] == 0


def test_a_batch_is_sent_again_unchanged_and_before_later_events(each_store, home, shop, crm):
    shop.crawl()
    crm.reply_with(500)
    assert "HTTP 500" in home.cli("deliver", code=1).stderr
    shop.items[1]["price"] = 10
    shop.crawl()
    crm.reply_with(200)
    [result] = home.json("deliver")
    refused, repeated, later = crm.attempts()
    assert refused == repeated and later[0] != refused[0]
    assert crm.ids() == [1, 2, 3, 4, 5]
    assert (result["sent"], result["waiting"], result["state"]) == (5, 0, "ok")


def test_a_sender_killed_before_the_answer_repeats_its_batch(home, shop, crm):
    shop.crawl()
    killed = threading.Event()
    crm.answer = lambda visit: killed.wait(30) and Reply(status=200)
    sender = home.start("deliver")
    wait_until(lambda: crm.site.visits)
    sender.kill()
    sender.wait()
    killed.set()
    home.cli("deliver")
    first, second = crm.attempts()
    assert first == second


def test_a_replay_has_new_ids_and_never_skips_what_waits(each_store, home, shop, crm):
    shop.crawl()
    home.cli("deliver", "--after", 10**30)
    home.cli("deliver", "--source", "shop", "--to", "CRM_URL", "--after", 0)
    home.cli("deliver", "--after", 3)
    assert crm.ids() == [1, 2, 3, 4, 1, 2, 3, 4, 4]
    assert len({id_ for id_, _ in crm.attempts()}) == 3
    assert "'CRM_URL'?" in home.cli("deliver", "--to", "CRM_UR", code=2).stderr


def test_on_and_where_judge_the_record_as_the_event_left_it(each_store, home, shop, crm):
    shop.configure(deliver=[CRM | {"on": ["added", "removed"], "where": "price<100"}])
    home.cli("deliver")
    with open_store(home.workspace) as store:
        add(store, {"a": {"price": 5}, "b": {"price": 500}, "c": {"price": 50}})
        change(store, "a", {"price": 900})
        change(store, "c", {"price": 40})
        remove(store, "c", at=day(2))
        remove(store, "b", at=day(2))
    [result] = home.json("deliver")
    assert [(e["kind"], e["key"], e["record"]["price"]) for e in crm.events] == [
        ("added", "a", 5),
        ("added", "c", 50),
        ("removed", "c", 40),
    ]
    assert (result["cursor"], result["waiting"]) == (7, 0)


def test_a_batch_that_is_too_large_is_split_and_no_event_holds_up_the_rest(home, shop, crm):
    home.cli("deliver")
    with open_store(home.workspace) as store:
        add(store, {str(n): {"text": "x" * (9000 if n == 7 else 10)} for n in range(1, 121)})
    crm.answer = lambda visit: Reply(status=413 if len(visit.body) > 8000 else 200)
    assert "1 event without values" in home.cli("deliver").stderr
    assert crm.ids() == list(range(1, 121))
    assert [(e["key"], e["record"]) for e in crm.events if e.get("truncated")] == [("7", None)]
    assert len(crm.attempts()[0][1]["changes"]) == batches.MOST_EVENTS


def test_a_receiver_that_finds_everything_too_large_loses_nothing(home, shop, crm):
    shop.crawl()
    crm.reply_with(413)
    assert home.json("deliver", code=1)[0]["waiting"] == 4


def test_a_redirect_is_a_failure_and_is_not_followed(home, shop, crm, make_receiver):
    other = make_receiver()
    shop.crawl()
    crm.reply_with(307, Location=other.url)
    assert "redirect" in home.cli("deliver", code=1).stderr
    assert not other.site.visits


def test_a_slow_destination_delays_no_other_and_two_senders_send_once(
    each_store, home, shop, crm, make_receiver
):
    quick, released = make_receiver(), threading.Event()
    shop.configure(deliver=[CRM, CRM | {"webhook": quick.url}])
    shop.crawl()
    crm.answer = lambda visit: released.wait(30) and Reply(status=200)
    with ThreadPoolExecutor() as pool, open_store(home.workspace) as store:
        first = pool.submit(deliver, home.workspace)
        wait_until(lambda: quick.events and crm.site.visits)
        assert not crm.events
        add(store, {"late": {"price": 1}})
        second = Delivery("shop", checked_source(home.workspace, "shop").deliver[0])
        send(home.workspace, store, [second])
        released.set()
        first.result()
    assert (second.sent, crm.ids()) == (0, [1, 2, 3, 4, 5])


def test_an_event_that_a_slow_transaction_commits_late_is_not_skipped(on_postgres, home, shop, crm):
    home.cli("deliver")

    def write_later():
        with open_store(home.workspace) as other:
            add(other, {"second": {"price": 2}})

    with ThreadPoolExecutor() as pool, open_store(home.workspace) as slow:
        with slow.transaction():
            add(slow, {"first": {"price": 1}})
            later = pool.submit(write_later)
            sql = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: later.done() or slow._db.execute(sql))
            home.cli("deliver")
        later.result()
    home.cli("deliver")
    assert [event["key"] for event in crm.events] == ["first", "second"]


@pytest.mark.usefixtures("runs_in_process")
def test_a_dead_destination_fails_no_crawl_shows_in_health_and_is_never_named(
    home, shop, crm, monkeypatch
):
    crm.site.close()
    shown = [home.cli("crawl", "--source", "shop").output, home.cli("deliver", code=1).output]
    [row] = home.json("health")
    assert row["state"] == "warning" and "CRM_URL" in row["detail"] and "4 events" in row["detail"]
    later = clock.now() + timedelta(hours=2)
    monkeypatch.setattr(clock, "now", lambda: later)
    checks = {each["check"]: each for each in home.json("health", "--system", code=1)}
    assert checks["deliveries"]["state"] == "failing"
    home.cli("deliver", code=1)
    watchdog_pass(home.workspace)
    [alert] = home.json("alerts", "list")
    assert "CRM_URL" in alert["body"]
    shown += [home.cli(*args).output for args in (["health"], ["deliver", "--list"], ["validate"])]
    files = [file.read_bytes() for file in home.path.rglob("*") if file.is_file()]
    everything = b"".join(files) + "".join(shown).encode()
    assert b"UNDELIVERED" in everything
    assert b"T0KEN" not in everything and crm.secret[6:].encode() not in everything


def test_the_watchdog_sends_what_waits_and_forgets_removed_destinations(home, shop, crm):
    shop.crawl()
    crm.reply_with(503)
    home.cli("deliver", code=1)
    crm.reply_with(200)
    watchdog_pass(home.workspace)
    wait_until(lambda: home.json("deliver", "--list")[0]["cursor"] == 4, pause=0.2)
    shop.configure()
    watchdog_pass(home.workspace)
    with open_store(home.workspace) as store:
        assert not store.deliveries.sources()


def test_a_receiver_that_asks_for_a_pause_gets_it(home, shop, crm):
    shop.crawl()
    crm.reply_with(429, **{"Retry-After": "600"})
    home.cli("deliver", code=1)
    source = checked_source(home.workspace, "shop")
    with open_store(home.workspace) as store:
        due = [due_webhooks(store, source, clock.now() + timedelta(minutes=m)) for m in (9, 11)]
    assert list(map(len, due)) == [0, 1]


@pytest.mark.parametrize(("outage", "pause"), [(0, 0), (1, 0), (10, 5), (60, 30), (9999, 60)])
def test_the_back_off_grows_with_the_outage(outage, pause):
    now = day(1) + timedelta(minutes=outage)
    assert retry_time(day(1), now) == now + timedelta(minutes=pause)


def test_a_cursor_outlives_a_new_url_and_a_move_to_postgresql(
    home, shop, crm, make_receiver, postgres
):
    shop.crawl()
    home.cli("deliver")
    shop.items[1]["price"] = 10
    shop.crawl()
    moved = make_receiver()
    with postgres.database() as url:
        home.cli("db", "copy", "--to", url)
        home.env.update(BYLGJA_DB=url, CRM_URL=moved.url)
        home.cli("deliver")
    assert moved.ids() == [5]


def test_an_unset_variable_stops_no_crawl_and_loses_nothing(home, shop, crm):
    url = home.env.pop("CRM_URL")
    assert "deliver[0].webhook: the variable CRM_URL" in home.cli("validate", code=2).output
    assert shop.crawl().status == "success"
    assert "CRM_URL is not set" in home.json("health")[0]["detail"]
    home.cli("deliver", code=1)
    home.env["CRM_URL"] = url
    home.cli("deliver")
    assert len(crm.events) == 4


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("https://crm.invalid/T0KEN", "deliver: must be a list"),
        (["https://crm.invalid/T0KEN"], "deliver[0]: must be an object"),
        ([{"webhook": "ftp://crm.invalid/T0KEN"}], "deliver[0].webhook: is not a URL"),
        ([{"url": "https://crm.invalid/T0KEN"}], "deliver[0].url: unknown key"),
        ([CRM | {"secret": "T0KEN"}], "deliver[0].secret: is not base64"),
        ([CRM | {"on": ["add"]}], "Did you mean 'added'?"),
        ([CRM | {"where": "prise<5"}], "Did you mean 'price'?"),
        ([CRM | {"name": "a"}] * 2, "deliver[1].name: 'a' names an earlier"),
    ],
)
def test_validate_says_what_is_wrong_without_quoting_a_secret(home, shop, written, message):
    shop.configure(deliver=written)
    output = home.cli("validate", code=2).output
    assert message in output and "T0KEN" not in output


def test_an_invalid_config_sends_nothing(home, shop, crm):
    shop.crawl()
    shop.configure(deliver=[CRM | {"where": 5}])
    home.cli("deliver", code=2)
    assert not crm.site.visits
    assert json.loads(home.cli("deliver", "--list", "--json").stdout)[0]["waiting"] == 4


def test_cursors_and_conditions_follow_a_renamed_source_and_field(each_store, home, shop, crm):
    shop.configure(deliver=[CRM | {"where": "price<13"}])
    before = (home.path / "configs/shop.json").read_text()
    shop.crawl()
    home.cli("source", "rename", "shop", "lamps")
    home.cli("source", "rename-field", "lamps", "price", "cost")
    file = home.path / "configs/lamps.json"
    renamed = file.read_text()
    file.write_text(before)  # as on a worker that has not been updated
    assert "which is now cost" in home.cli("deliver", code=1).stderr
    file.write_text(renamed)
    home.cli("deliver")
    assert sorted((e["source"], e["record"]["cost"]) for e in crm.events) == [
        ("lamps", 11),
        ("lamps", 12),
    ]
    home.cli("source", "retire", "lamps", "--purge", "--yes")
    home.cli("deliver")
    with open_store(home.workspace) as store:
        assert not store.deliveries.sources()


def test_a_scheduled_run_sends_its_changes(home, shop, crm):
    home.workspace.schedule_file.write_text("schedules: {prices: {source: shop, every: 1h}}")
    home.run("schedule", "run", "prices")
    wait_until(lambda: len(crm.events) == 4)


def test_an_undo_sends_its_events_at_once(home, shop, crm):
    shop.crawl()
    shop.items[1]["price"] = 10
    run = shop.crawl()
    home.cli("deliver")
    home.cli("undo", run.run_id)
    wait_until(lambda: len(crm.events) == 6)
    assert crm.events[-1]["fields"]["price"]["old"] == 10
