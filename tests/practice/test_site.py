import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from bylgja.crawl.sources import checked_source
from bylgja.model.errors import BylgjaError
from bylgja.practice import inventory
from bylgja.practice.pages import LAST_DAY, NOTICE, Look
from bylgja.practice.server import serving
from bylgja.practice.serving import practice_site
from tests.config.samples import SHOP
from tests.support.ports import free_port, furnish, is_listening


@pytest.fixture
def port():
    return free_port()


def get(port, path="/", **options):
    return requests.get(f"http://127.0.0.1:{port}{path}", timeout=20, **options)


def day_shown(port):
    return int(get(port).text.partition('class="day">')[2].partition("<")[0])


@pytest.mark.parametrize("path", ["/", "/travel/", "/app/", "/api/products", "/jobs/feed.xml"])
def test_pages_say_that_they_are_invented_and_answer_304(port, path):
    with serving(port, Look):
        reply = get(port, path)
        again = get(port, path, headers={"If-None-Match": reply.headers["ETag"]})
    assert NOTICE in reply.text
    assert (reply.status_code, again.status_code) == (200, 304)


def test_the_members_area_needs_the_form_s_token_and_the_password(port):
    login, account = f"http://127.0.0.1:{port}/members/login", {"user": "guest"}
    with serving(port, Look):
        assert get(port, "/members/").url == login
        for form in ({"password": "open-sesame"}, {"password": "x", "token": "f0rm-70k3n"}):
            assert "is wrong" in requests.post(login, account | form, timeout=20).text


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff"])
def test_a_malformed_body_is_a_400(port, body):
    with serving(port, Look):
        headers = {"Content-Type": "application/json"}
        assert get(port, "/api/products", data=body, headers=headers).status_code == 400


@pytest.mark.parametrize("day", [1, 2, 9, LAST_DAY - 1])
def test_each_day_some_products_go_some_come_and_some_prices_move(day):
    today, tomorrow = ({p.sku: p.price for p in inventory.products(d)} for d in (day, day + 1))
    moved = [sku for sku in today.keys() & tomorrow.keys() if today[sku] != tomorrow[sku]]
    assert (len(today.keys() - tomorrow.keys()), len(tomorrow.keys() - today.keys())) == (2, 2)
    assert 5 <= len(moved) <= 8


def test_the_site_stays_up_without_a_gap_when_its_first_user_leaves(port):
    with ExitStack() as first, ThreadPoolExecutor(4) as pool:
        first.enter_context(serving(port, Look))
        with serving(port, Look):
            replies = [pool.submit(get, port) for _ in range(60)]
            replies[10].result()
            first.close()
            assert {reply.result().status_code for reply in replies} == {200}
            with serving(port, Look):
                assert day_shown(port) == 1
    assert not is_listening(port)


def test_a_crawl_that_wants_another_look_waits_its_turn(port):
    has_knocked = threading.Event()

    def first_look():
        if threading.current_thread() is not threading.main_thread():
            has_knocked.set()
        return Look()

    def later():
        with serving(port, lambda: Look(day=5)):
            return day_shown(port)

    with ThreadPoolExecutor() as pool:
        with serving(port, first_look):
            waiting = pool.submit(later)
            assert has_knocked.wait(20)
            assert {day_shown(port) for _ in range(10)} == {1}
        assert waiting.result() == 5


def test_a_running_demo_decides_the_look_and_a_second_one_is_refused(port):
    with serving(port, lambda: Look(day=3), is_demo=True):
        with pytest.raises(BylgjaError, match="--no-serve"), serving(port, Look, is_demo=True):
            pass
        with serving(port, Look):
            assert {day_shown(port) for _ in range(10)} == {3}


def test_another_program_on_the_port_is_named_as_the_cause(home):
    port = furnish(home)
    shop = checked_source(home.workspace, "shop")
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(BylgjaError, match=f"port {port}: another program.*BYLGJA_PRACTICE_PORT"),
        practice_site(home.workspace, [shop]),
    ):
        pass


def test_other_sources_do_not_bring_the_site_up(home):
    port = furnish(home)
    home.config("other", SHOP)
    with practice_site(home.workspace, [checked_source(home.workspace, "other")]):
        assert not is_listening(port)


def test_a_crawl_outlives_a_killed_demo(home):
    port = furnish(home)
    demo = home.start("demo", "--day", 4)
    assert f":{port}/ on day 4" in demo.stdout.readline()
    with practice_site(home.workspace, [checked_source(home.workspace, "shop")]):
        demo.kill()
        demo.wait()
        assert day_shown(port) == 4
    assert not is_listening(port)


def test_a_demo_follows_its_workspace_s_look_and_stops_on_sigterm(home):
    port = furnish(home)
    demo = home.start("demo")
    demo.stdout.readline()
    home.cli("demo", "--day", 7, "--no-serve")
    assert day_shown(port) == 7
    demo.terminate()
    assert (demo.wait(), demo.stderr.read()) == (0, "")
