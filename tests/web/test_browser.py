"""What only a browser shows: the focus, select-all, and a form that outlasts its session."""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from bylgja.library.urls import add_urls, list_tags
from bylgja.web.app import create_app
from tests.support.browser import chromium
from tests.web.clients import KEY
from tests.web.test_add_source import PAGE
from tests.web.test_truthful_status import store_run

WAIT = {"timeout": 90_000}


class Server:
    """Serves the dashboard on loopback. A new app knows no session, like a restarted `web`."""

    def __init__(self, home):
        self.home = home
        self.restart()

    def restart(self):
        self.app = create_app(lambda: self.home.workspace)

    @contextmanager
    def running(self):
        with make_server("127.0.0.1", 0, lambda *args: self.app(*args), threaded=True) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.port}"
            finally:
                server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def server(home, shop):
    return Server(home)


@pytest.fixture
def page(browser, server):
    with server.running() as base, browser.new_context(base_url=base) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto("/sign-in")
        sign_in(page)
        yield page
        assert errors == []


def sign_in(page):
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()


def test_a_form_is_filled_in_again_after_a_restart_and_is_not_sent_unasked(page, server, home):
    page.goto("/schedules/new")
    page.get_by_label("Name").fill("Kept")
    page.get_by_label("Frequency").select_option("every")
    page.get_by_role("textbox", name="Interval").fill("2h")
    expect(page.get_by_role("checkbox", name="shop")).to_be_hidden(**WAIT)
    page.get_by_label("What to crawl").select_option("sources")
    page.get_by_role("checkbox", name="shop").check()
    server.restart()
    page.get_by_role("button", name="Create schedule").click()
    sign_in(page)
    expect(page.get_by_text("What you typed is filled in below")).to_be_visible(**WAIT)
    assert "Kept" not in home.workspace.schedule_file.read_text()

    # Signing in again in another tab makes this form's token stale.
    server.restart()
    other = page.context.new_page()
    other.goto("/")
    sign_in(other)
    with page.expect_response(lambda reply: reply.request.method == "GET" and "/new" in reply.url):
        page.get_by_role("button", name="Create schedule").click()
    expect(page.get_by_label("Name")).to_have_value("Kept", **WAIT)
    page.get_by_role("button", name="Create schedule").click()
    row = page.get_by_role("row").filter(has_text="Kept")
    expect(row).to_contain_text("Every 2 hours", **WAIT)
    expect(row).to_contain_text("source shop")


def test_the_choices_in_a_lost_draft_go_into_the_next_one(page, server, site, tasks_in_process):
    site["/lamp"] = PAGE
    server.app.config["ALLOW_PRIVATE"] = True
    page.goto("/sources/new")
    page.get_by_label("URL").fill(site.url("/lamp"))
    page.get_by_role("button", name="Show the records").click()
    page.get_by_label("Name of price").fill("cost")
    server.restart()
    server.app.config["ALLOW_PRIVATE"] = True
    page.get_by_role("button", name="Save and watch").click()
    sign_in(page)
    expect(page.get_by_text("This draft is gone")).to_be_visible(**WAIT)
    page.get_by_role("button", name="Show the records").click()
    expect(page.get_by_label("Name of price")).to_have_value("cost", **WAIT)


def test_the_focus_stays_through_a_refresh_and_a_failed_one_is_admitted(page, server, home):
    page.clock.install()
    page.goto("/schedules")
    switch = page.get_by_role("switch", name="prices")
    switch.press("Space")
    expect(switch).not_to_be_checked(**WAIT)
    expect(switch).to_be_focused(**WAIT)

    store_run(home, status="failed", detail="Nobody answers.")
    page.keyboard.press("Tab")
    page.clock.fast_forward(61_000)
    expect(page.get_by_text("Nobody answers.")).to_be_visible(**WAIT)
    row = page.get_by_role("row").filter(has_text="prices")
    expect(row.get_by_role("button", name="Run now")).to_be_focused()

    page.context.set_offline(True)
    page.clock.fast_forward(61_000)
    expect(page.get_by_text("may be out of date")).to_be_visible(**WAIT)


def test_select_all_ticks_every_url_and_follows_the_boxes(page, home):
    add_urls(home.workspace, [f"https://a.example/{number}" for number in range(3)])
    page.goto("/urls")
    page.get_by_label("Select all").check()
    page.get_by_label("Choose https://a.example/1").uncheck()
    expect(page.get_by_label("Select all")).to_have_js_property("indeterminate", True)
    page.get_by_label("Tags for the ticked URLs").fill("two")
    page.get_by_role("button", name="Tag", exact=True).click()
    expect(page.get_by_text("Tagged 2 URLs.")).to_be_visible(**WAIT)
    assert list_tags(home.workspace)["two"] == 2
