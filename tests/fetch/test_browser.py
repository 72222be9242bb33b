import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bylgja.config.source import Field, Listing, Origin, Pagination
from bylgja.model.errors import BylgjaError
from bylgja.model.fetching import Validators
from tests.fetch.members import Members
from tests.fetch.support import OK, drip, get, get_all, in_turn, redirect
from tests.support.home import ROOT, wait_until
from tests.support.needs import need_program
from tests.support.processes import children_of, descendants_of, is_alive
from tests.support.site import Reply

TITLE = {"fields": (Field("title", ("h1",)),)}
LINKS = Listing(link_selector="a.item")
SHOW = "const show = text => document.querySelector('h1').textContent = text;"
LOAD = "fetch('/data').then(reply => reply.text()).then(show)"
ENDLESS = """<style>a {display: block; height: 300px}</style><main></main>%s<script>
let page = 0, busy = false;
async function more() {
  if (busy) return;
  busy = true;
  const items = await (await fetch('/batch/' + page++)).json();
  for (const item of items)
    document.querySelector('main').insertAdjacentHTML('beforeend', `<a class="item">${item}</a>`);
  if (!items.length) document.querySelector('button')?.remove(); else busy = false;
}
more();
</script>"""
ON_SCROLL = """<script>
onscroll = () => innerHeight + scrollY >= document.body.scrollHeight - 50 && more()</script>"""
BUTTON = "<button onclick='more()'>More</button>"
RUN = """
import sys
from pathlib import Path
from bylgja.config.source import Origin, Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.fetcher import Fetcher
from bylgja.model.fetching import Request
from tests.fetch.support import MemoryBook

source = Source("s", Path("s"), (Origin("url", sys.argv[1]),), render_mode="playwright")
Fetcher(source, Workspace(Path(), {}), MemoryBook(), None).fetch(Request(sys.argv[1]))
"""


def shell(script, markup=""):
    return f"<h1></h1>{markup}<script>{SHOW}{script}</script>"


def own_processes():
    return set(descendants_of(os.getpid()))


@pytest.fixture
def make_browser(site, make_fetcher):
    need_program("chromium")

    def make(source=TITLE, mode="playwright", **request):
        return make_fetcher(site.base, source={"render_mode": mode, **source}, **request)

    return make


def test_pages_are_built_side_by_side_sharing_scripts_with_no_images_or_fonts(site, make_browser):
    site.etags = True
    site["/app.js"] = Reply(SHOW + LOAD, headers={"Content-Type": "text/javascript"})
    site["/data"] = Reply("Þór's lamp", delay=0.2)
    style = "<style>@font-face {font-family: f; src: url(/f.woff)} * {font-family: f}</style>"
    markup = f"{style}<img src=/a.png><h1>Loading</h1><p>é</p><script src=/app.js></script>"
    site.fallback = Reply(markup, headers={"Content-Type": "text/html"})
    fetcher, before = make_browser(), own_processes()
    pages = [get(fetcher, site.url("/0"), validators=Validators('"old"'))]
    pages += get_all(fetcher, [site.url(f"/{number}") for number in (1, 2, 3)])
    assert all("<h1>Þór's lamp</h1><p>é</p>" in page.body.decode() for page in pages)
    assert {(page.is_rendered, page.validators) for page in pages} == {(True, Validators())}
    assert sorted(site.paths()) == ["/0", "/1", "/2", "/3", "/app.js", *["/data"] * 4]
    assert fetcher.requests == 9 and "If-None-Match" not in site.visits[0].headers
    started = own_processes() - before
    fetcher.close()
    assert started and wait_until(lambda: not any(map(is_alive, started)))


def test_it_waits_for_what_is_needed_or_for_a_quiet_network(site, make_browser):
    site["/late"] = shell("setTimeout(() => show('late'), 900)")
    site["/poll"] = drip(OK + b"\r\n")
    site["/busy"] = shell("fetch('/poll'); show('busy')")
    site["/none"] = "<p>nothing here</p>"
    fetcher = make_browser()
    late, busy, none = get_all(fetcher, map(site.url, ["/late", "/busy", "/none"]))
    assert b"<h1>late" in late.body and b"<h1>busy" in busy.body and b"nothing" in none.body


def test_no_browser_starts_for_statuses_refusals_json_or_files(site, make_browser):
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/hop"], site["/api"], site["/feed"] = redirect("/private"), '{"a": 1}', shell("show(1)")
    fetcher, before = make_browser(robots=True), own_processes()
    assert get(fetcher, site.url("/gone")).is_gone
    assert get(fetcher, site.url("/hop")).kind == "robots"
    assert get(fetcher, site.url("/api")).body == b'{"a": 1}'
    assert not get(fetcher, site.url("/feed"), purpose="file").is_rendered
    assert own_processes() <= before


def test_a_scripts_redirect_passes_the_same_checks(site, make_site, make_browser):
    other = make_site("127.0.0.2")
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/a"], site["/b"] = shell("location = '/b'"), redirect("/new/c")
    site["/new/c"] = shell("show('there')")
    site["/meta"] = "<meta http-equiv=refresh content='0; url=/private'>"
    site["/away"], site["/loop"] = shell(f"location = '{other.base}'"), shell("location.reload()")
    site["/gate"] = lambda visit: shell(
        "show('in')" if visit.headers["Cookie"] else "document.cookie = 'ok=1'; location.reload()"
    )
    fetcher = make_browser(robots=True)
    paths = ["/a", "/meta", "/away", "/loop", "/gate"]
    moved, meta, away, loop, gate = get_all(fetcher, map(site.url, paths))
    assert moved.url == site.url("/new/c") and b"<h1>there" in moved.body and b"<h1>in" in gate.body
    assert (meta.kind, away.kind, loop.kind) == ("robots", "offsite", "redirect")
    assert "/private" not in site.paths() and not other.visits


def test_other_hosts_serve_scripts_but_see_no_secret_and_get_no_socket(
    site, make_site, make_browser
):
    cdn = make_site()
    cdn.fallback = Reply(LOAD, headers={"Content-Type": "text/javascript"})
    site["/data"], site["/moved.js"] = "ok", redirect(cdn.url("/moved.js"))
    site["/?key=k3y"] = (
        shell(
            f"new WebSocket('ws://127.0.0.1:{cdn.port}/socket'); open('{cdn.base}/popup')",
            f"<meta name=referrer content=unsafe-url><iframe src={cdn.base}/frame></iframe>"
            f"<link rel=prefetch href={cdn.base}/next>",
        )
        + f"<script src={cdn.base}/lib.js></script><script src=/moved.js></script>"
    )
    fetcher = make_browser(headers={"X-Key": "k3y"}, cookies={"sid": "k3y"})
    assert b"<h1>ok" in get(fetcher, site.url("/?key=k3y")).body
    assert {(v.headers["X-Key"], v.headers["Cookie"]) for v in site.visits} == {("k3y", "sid=k3y")}
    assert sorted(cdn.paths()) == ["/lib.js", "/moved.js"]
    assert all("k3y" not in str(visit.headers) for visit in cdn.visits)


def test_a_public_pages_script_cannot_reach_a_private_address(
    site, make_site, make_browser, monkeypatch
):
    private = make_site("127.0.0.2")
    monkeypatch.setattr("bylgja.fetch.connect.is_public", lambda host: host == "127.0.0.1")
    site["/"] = shell(f"fetch('{private.base}').then(() => show('read'), () => show('refused'))")
    assert b"<h1>refused" in get(make_browser(), site.url("/")).body
    assert not private.visits


def test_a_login_reaches_the_pages_data_and_is_renewed_when_that_expires(site, make_browser):
    members = Members(site, Reply("", 401))
    site["/data"] = members.guarded(lambda visit: "private")
    site["/"] = shell(
        "fetch('/data').then(r => r.text()).then(text => text && show(text + document.cookie))"
    )
    fetcher = make_browser(login=members.login())
    for _ in range(2):
        assert b"<h1>privatecsrf=c1</h1>" in get(fetcher, site.url("/")).body
        members.expire()
    assert members.logins == 2


def test_data_that_fails_is_retried_and_then_an_error_not_an_empty_page(site, make_browser):
    site["/"], site["/data"] = shell(LOAD), in_turn(Reply("", 500), "ok", Reply("", 500))
    fetcher = make_browser(retries=1)
    assert b"<h1>ok" in get(fetcher, site.url("/")).body
    failure = get(fetcher, site.url("/"))
    assert failure.kind == "unreachable" and "/data: HTTP 500" in failure.message


def test_a_stuck_or_huge_page_costs_one_error_and_the_next_is_fine(site, make_browser):
    site["/stuck"], site["/ok"] = shell("while (true) {}"), shell("alert(1); show('fine')")
    site["/huge"] = shell("show('x'.repeat(20000))")
    fetcher = make_browser(timeout_seconds=4, max_bytes=10_000)
    assert get(fetcher, site.url("/stuck")).kind == "timeout"
    assert get(fetcher, site.url("/huge")).kind == "too_large"
    assert b"<h1>fine" in get(fetcher, site.url("/ok")).body


def batches(count):
    def answer(visit):
        number = int(visit.path.rpartition("/")[2])
        return json.dumps([f"{number}-{n}" for n in range(5)] if number < count else [])

    return answer


@pytest.mark.parametrize(
    ("markup", "how"),
    [(ON_SCROLL, {"scroll": True}), (BUTTON, {"load_more_selector": "button"})],
    ids=["scroll", "button"],
)
def test_an_endless_list_is_unfolded_and_says_when_that_was_cut_short(
    site, make_browser, markup, how
):
    site["/"], site.fallback = ENDLESS % markup, batches(3)
    origin = Origin("url", site.base, pagination=Pagination(max_pages=5))
    fetcher = make_browser({"listing": Listing("a.item", **how), "origins": (origin,)})

    def unfold():
        page = get(fetcher, site.url("/"), purpose="listing")
        return page.body.count(b'<a class="item">') - 1, page.is_unfinished

    assert unfold() == (15, False)
    site.fallback = batches(1000)
    assert unfold()[1] and "max_pages" in fetcher.warnings[0]
    site["/batch/2"] = Reply("", 500)
    assert unfold() == (10, True) and "HTTP 500" in fetcher.warnings[1]


def test_auto_stays_static_if_the_first_listing_has_its_links(site, make_browser):
    site["/1"], site["/2"], site["/p"] = "<a class=item>a</a>", "<p>no more</p>", shell("show(1)")
    fetcher = make_browser({"listing": LINKS, **TITLE}, "auto")
    pages = [get(fetcher, site.url(path), purpose="listing") for path in ("/1", "/2")]
    assert not any(page.is_rendered for page in [*pages, get(fetcher, site.url("/p"))])


@pytest.mark.parametrize(
    ("source", "purpose"),
    [
        ({"listing": LINKS, **TITLE}, "listing"),
        ({"listing": Listing("p", probe_selector="a.item"), **TITLE}, "listing"),
        ({"fields": (Field("link", ("a.item",)),)}, "detail"),
    ],
)
def test_auto_takes_the_browser_for_the_rest_of_the_run(site, make_browser, source, purpose):
    site["/"] = "<p>wait</p><script>document.body.innerHTML = '<a class=item>a</a>'</script>"
    site["/p"] = "<h1>plain</h1><a class=item>b</a>"
    fetcher = make_browser(source, "auto")
    assert b'<a class="item">' in get(fetcher, site.url("/"), purpose=purpose).body
    assert get(fetcher, site.url("/p")).is_rendered and site.paths() == ["/", "/p"]
    assert fetcher.warnings == [f"switched to the browser: {site.url('/')} lacks 'a.item'"]


def test_a_missing_browser_or_extra_says_what_to_do(site, make_browser, monkeypatch):
    missing = {"BYLGJA_BROWSER": "/nowhere/chromium"}
    with pytest.raises(BylgjaError, match="BYLGJA_BROWSER is '/nowhere/chromium'"):
        make_browser(variables=missing)
    site["/"] = "<p>empty</p>"
    assert "BYLGJA_BROWSER" in get(make_browser(mode="auto", variables=missing), site.base).message
    failure = get(make_browser(variables={"BYLGJA_BROWSER": "false"}), site.base)
    assert failure.kind == "browser" and "did not start" in failure.message
    monkeypatch.setattr("bylgja.fetch.browser.renderer.find_spec", lambda name: None)
    with pytest.raises(BylgjaError, match=r"pip install -e '.+\[browser\]'"):
        make_browser()


def test_a_crashed_browser_is_started_again(site, make_browser):
    site["/"] = shell("show('fine')")
    fetcher, before = make_browser(), own_processes()
    get(fetcher, site.url("/"))
    [driver] = filter(is_alive, set(children_of(os.getpid())) - before)
    [chromium] = filter(is_alive, children_of(driver))
    os.kill(chromium, signal.SIGKILL)
    assert b"<h1>fine" in get(fetcher, site.url("/")).body
    assert "started again" in fetcher.warnings[0]


def test_stop_ends_a_page_that_is_being_built(site, make_browser):
    site["/"], site["/data"] = shell(LOAD), drip(OK + b"\r\n")
    fetcher = make_browser(timeout_seconds=1000)
    with ThreadPoolExecutor(1) as pool:
        fetch = pool.submit(get, fetcher, site.url("/"))
        wait_until(lambda: "/data" in site.paths())
        fetcher.stop()
        assert fetch.result().kind == "stopped"


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_the_browser_dies_with_a_run_that_is_killed(site, kill):
    need_program("chromium")
    site["/"] = shell(
        "const x = new XMLHttpRequest(); x.open('GET', '/on', false); x.send(); for (;;);"
    )
    run = subprocess.Popen([sys.executable, "-c", RUN, site.base], cwd=ROOT, start_new_session=True)
    try:
        wait_until(lambda: "/on" in site.paths(), 60)
        started = descendants_of(run.pid)
    finally:
        kill(run.pid, signal.SIGKILL)
        run.wait()
    assert len(started) > 2 and wait_until(lambda: not any(map(is_alive, started)))


@pytest.mark.parametrize(
    "source",
    [
        {"listing": Listing("a", item_selector="h1"), **TITLE},
        {"listing": Listing(ignore_params=("ref",)), **TITLE},
        {"fields": (Field("menu", ("a",)), Field("title", ("h1",), required=True))},
    ],
)
def test_a_menu_in_the_shell_does_not_keep_auto_from_the_browser(site, make_browser, source):
    site["/"] = "<nav><a href=/>Home</a></nav>"
    fetcher = make_browser(source, "auto", variables={"BYLGJA_BROWSER": "/nowhere/chromium"})
    assert get(fetcher, site.url("/"), purpose="listing").kind == "browser"
    assert fetcher.warnings == [f"switched to the browser: {site.url('/')} lacks 'h1'"]
