"""The real `web` process, with curl and with Chromium."""

import json
import re
import socket
import subprocess
import sys

import pytest
import requests
from playwright.sync_api import expect

from bylgja.model.errors import BylgjaError
from bylgja.web.app import listen
from tests.support.browser import chromium
from tests.support.home import Home, wait_until
from tests.support.needs import need_program
from tests.support.processes import children_of
from tests.support.shop import FIELDS, Shop
from tests.support.site import Site
from tests.web.clients import BEARER, KEY

MARKUP = "<script>document.title='ran'</script>"
LINK = "javascript:document.title='ran'"


class Web:
    def __init__(self, home, site):
        self.shop = Shop(site, home, count=3)
        self.shop.items[2] |= {"title": f"Brass {MARKUP}", "colour": LINK}
        self.shop.configure(fields=FIELDS, routes=["*"])
        home.workspace.env_file.write_text(f"BYLGJA_API_KEY={KEY}\n")
        self.process = home.start("web", "--port", 0)
        self.base = re.search(r"http://127\.0\.0\.1:\d+", self.process.stderr.readline())[0]

    def api(self, method, path, **options):
        return requests.request(method, f"{self.base}/api/v1{path}", headers=BEARER, **options)

    def curl(self, method, path, key, *more):
        words = ["-sS", "-w", "\n%{http_code}", "-X", method, f"{self.base}/api/v1{path}"]
        command = [need_program("curl"), *words, "-H", f"Authorization: Bearer {key}", *more]
        body, _, status = subprocess.check_output(command, text=True).rpartition("\n")
        return int(status), json.loads(body)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    home, site = Home(tmp_path_factory.mktemp("web")), Site()
    try:
        web = Web(home, site)
        yield web
        web.process.terminate()
        assert web.process.communicate(timeout=30) == ("", "")
        assert web.process.returncode == 0
    finally:
        home.close()
        site.close()


def test_in_chromium_a_schedule_is_made_run_and_switched_off_and_its_record_found(web):
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(90_000)
        complaints, asked = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: asked.append(request.url))

        page.goto(f"{web.base}/urls")
        page.get_by_label("API key").fill(KEY)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("URLs, one per line").fill(web.shop.site.url("/p/2"))
        page.get_by_label("Tags, separated by commas").fill("lamps")
        page.get_by_role("button", name="Add", exact=True).click()

        page.get_by_role("link", name="Schedules").click()
        page.get_by_role("link", name="New Schedule").click()
        page.get_by_label("Name").fill("Weekly lamps")
        expect(page.get_by_label("Day of the week")).to_be_hidden(timeout=90_000)
        page.get_by_label("Frequency").select_option("weekly")
        page.get_by_label("Day of the week").select_option("Friday")
        page.get_by_label("Zone").fill("Asia/Tokyo")
        page.get_by_label("Tags").fill("lamps")
        page.get_by_role("button", name="Create schedule").click()
        row = page.get_by_role("row").filter(has_text="Weekly lamps")
        expect(row).to_contain_text("09:00 JST", timeout=90_000)
        expect(row).to_contain_text("URLs tagged lamps")

        row.get_by_role("button", name="Run now").click()
        expect(row).to_contain_text("success", timeout=90_000)
        row.get_by_role("switch").click()
        expect(row.get_by_role("switch")).not_to_be_checked(timeout=90_000)
        assert web.api("GET", "/schedules/Weekly lamps").json()["isEnabled"] is False

        page.get_by_role("link", name="Records").click()
        page.get_by_label("Words").fill("brass")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name=f"Brass {MARKUP}").click()
        page.get_by_text(LINK, exact=True).click()
        assert page.title() == f"Brass {MARKUP} · bylgja"
        assert page.locator("body script, a[href^='javascript']").count() == 0
        assert complaints == []
        assert all(url.startswith(web.base) and KEY not in url for url in asked)


def test_curl_triggers_and_toggles_and_the_run_leaves_no_zombie(web):
    web.api("POST", "/schedules", json={"name": "prices", "source": "shop", "frequency": "daily"})
    toggle = ("-H", "Content-Type: application/json", "-d", '{"isEnabled": false}')
    assert web.curl("POST", "/schedules/prices/trigger", "wrong")[0] == 401
    assert web.curl("PATCH", "/schedules/prices/toggle", "wrong", *toggle)[0] == 401

    answered = []
    listing = web.shop.listing(1)
    web.shop.site["/list?page=1"] = lambda _: wait_until(lambda: answered) and listing
    answered.append(web.curl("POST", "/schedules/prices/trigger", KEY))
    assert answered == [(202, {"id": "prices", "status": "started"})]
    wait_until(lambda: not children_of(web.process.pid), 90)
    [run] = web.api("GET", "/runs?limit=1").json()["items"]
    assert (run["schedule"], run["status"], run["records_processed"]) == ("prices", "success", 3)

    status, schedule = web.curl("PATCH", "/schedules/prices/toggle", KEY, *toggle)
    assert (status, schedule["isEnabled"], schedule["lastStatus"]) == (200, False, "success")


def test_oversized_requests_get_json_from_the_real_server(web):
    for data in (b" " * 5_000_000, iter([b" " * 1_000_000] * 2)):
        reply = web.api("POST", "/schedules", data=data)
        assert (reply.status_code, "1,000,000 bytes" in reply.json()["error"]["message"]) == (
            413,
            True,
        )
    status, body = web.curl("POST", "/schedules", KEY, "-H", f"Content-Length: {10**12}")
    assert (status, "1,000,000 bytes" in body["error"]["message"]) == (413, True)
    status, body = web.curl("POST", "/schedules", KEY, "-H", "Content-Length: many")
    assert (status, "Content-Length" in body["error"]["message"]) == (400, True)


def test_it_does_not_start_without_a_key(home):
    assert "BYLGJA_API_KEY is not set" in home.run("web", "--port", 0, code=2).stderr


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BylgjaError, match=f"port {port}: Address already in use. Choose"):
            listen("127.0.0.1", port)


def test_without_the_extra_other_commands_load_and_web_names_the_install(home):
    code = (
        "import sys\n"
        "sys.modules.update(flask=None, waitress=None, werkzeug=None, jinja2=None)\n"
        "import bylgja.cli.crawl, bylgja.cli.schedule, bylgja.cli.main as cli; cli.main()"
    )
    command = [sys.executable, "-c", code, "--home", home.path, "web"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "[web]'" in result.stderr) == (1, True), result.stderr
