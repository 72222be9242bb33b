"""Steps, Next buttons, shadow roots, and what a page loads through a preload or a redirect."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from bylgja.authoring.validate import validate
from bylgja.config.source import Field
from bylgja.crawl.sources import checked_source
from bylgja.extract.document import Scope, parse_document
from bylgja.extract.extractor import Extractor
from bylgja.extract.selectors import CssSelector, text_of
from bylgja.model.fetching import BrowserStep, Interaction, Page
from bylgja.model.secrets import Secrets
from tests.fetch.support import get, get_all, redirect
from tests.support.needs import need_program
from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

SCRIPT = {"Content-Type": "text/javascript"}
SHOW = "<h1></h1><script>show = text => document.querySelector('h1').textContent = text</script>"
CARD = """<p><x-card><b slot=name>Lamp</b></x-card></p><noscript><u>plain</u></noscript>
<script>setTimeout(() => {
  const outer = document.querySelector('x-card').attachShadow({mode: 'open'});
  outer.innerHTML = '<div><h1><slot name=name></slot></h1><x-price></x-price></div>';
  outer.querySelector('x-price').attachShadow({mode: 'open'}).innerHTML = '<i>5</i>';
}, 200)</script>"""
APP = """<input id=q><input id=pin type=password><button class=go>Go</button><ul></ul>
<button class=next disabled>Next</button><script>
const $ = css => document.querySelector(css);
let page = 0;
async function show() {
  const reply = await fetch(`/api?q=${$('#q').value}&page=${++page}`);
  const items = await reply.json();
  $('ul').innerHTML = items.map(each => `<li>${each}</li>`).join('');
  $('.next').disabled = page == 3;
}
$('.go').onclick = $('.next').onclick = show;
</script>"""
STEPS = [
    {"fill": "#q", "value": "lamp"},
    {"fill": "input[type=password]", "value": "hunter2"},
    {"click": "button:contains('Go')"},
]


def configure(home, url="https://shop.example/", steps=STEPS, **keys):
    origin = {"url": url, "steps": steps, "pagination": {"next_selector": ".next"}}
    config = {
        "render_mode": "playwright",
        "sources": [origin],
        "listing": {"item_selector": "li"},
        "key": ["name"],
        "fields": {"name": {"xpath": "."}},
    }
    return home.config("app", config | keys)


def text_at(page, css):
    return text_of(CssSelector(css).first(Scope.of(parse_document(page))))


def test_preloads_redirected_modules_and_shadow_roots_reach_the_page(site, make_fetcher):
    need_program("chromium")
    site["/data"], site["/old.js"] = "loaded", redirect("/v2/app.js")
    site["/v2/app.js"] = Reply("import {text} from './text.js'; show(text)", headers=SCRIPT)
    site["/v2/text.js"] = Reply("export const text = 'imported'", headers=SCRIPT)
    site["/preload"] = (
        "<link rel=preload as=fetch crossorigin href=/data><link rel=icon href=/icon.png>"
        f"{SHOW}<script>fetch('/data').then(reply => reply.text()).then(show)</script>"
    )
    site["/module"], site["/card"] = f"{SHOW}<script type=module src=/old.js></script>", CARD
    site["/child"] = CARD.replace("x-card", "y-card").replace("setTimeout", "queueMicrotask")
    fields = (Field("title", ("h1", "y-card > b")),)
    fetcher = make_fetcher(site.base, source={"render_mode": "playwright", "fields": fields})
    urls = map(site.url, ["/preload", "/module", "/card"])
    preload, module, card = get_all(fetcher, urls)
    assert (text_at(preload, "h1"), text_at(module, "h1")) == ("loaded", "imported")
    assert site.paths().count("/data") == 1 and "/icon.png" not in site.paths()
    assert [text_at(card, css) for css in ("p x-card h1", "x-card i", "p")] == [
        "Lamp",
        "5",
        "Lamp 5",
    ]
    assert text_at(card, "noscript u") == "plain"
    assert text_at(get(fetcher, site.url("/child")), "y-card > b") == "Lamp"


def test_a_form_that_leaves_the_page_passes_the_checks_and_a_failed_step_is_named(
    site, make_site, make_fetcher
):
    need_program("chromium")
    site["/robots.txt"] = "User-agent: *\nDisallow: /find?by=old"
    site["/"] = (
        "<form action=/find><select name=by><option>old<option value=new>Newest</select>"
        "<button>Go</button></form>"
    )
    site["/find?by=new"] = "<h1>found</h1>"
    other, secrets = make_site(), Secrets({"PIN": "hunter2"})
    other["/"] = "<input>"
    source = {"render_mode": "auto", "fields": (Field("title", ("h1",)),), "secrets": secrets}
    fetcher = make_fetcher(site.base, source=source, robots=True)
    click = BrowserStep("click", "button")

    def after(*steps):
        return get(fetcher, site.url("/"), interaction=Interaction(steps))

    page = after(BrowserStep("select", "select", "Newest"), click, BrowserStep("wait", "h1"))
    assert (page.url, text_at(page, "h1")) == (site.url("/find?by=new"), "found")
    assert after(click).kind == "robots" and "/find?by=old" not in site.paths()
    failure = after(BrowserStep("fill", "select", "x"))
    assert failure.kind == "step" and failure.message.startswith("steps[0] (fill 'select') failed")
    typing = Interaction((BrowserStep("fill", "input", "hunter2"),))
    assert "its value is a secret" in get(fetcher, other.url("/"), interaction=typing).message


def test_next_is_clicked_in_one_window_and_a_failed_page_is_reached_again(site, home):
    need_program("chromium")
    broken = set()

    def api(visit):
        query = {name: value for name, [value] in parse_qs(urlsplit(visit.path).query).items()}
        items = [f"{query['q']} {query['page']}{letter}" for letter in "ab"]
        return Reply("", 500) if query["page"] in broken else json.dumps(items)

    site["/"], site.fallback, site["/robots.txt"] = APP, api, ""
    configure(home, site.url("/"))
    broken.add("3")
    run = crawl_here(home, "app")
    assert (run.status, run.complete, run.records_added) == ("partial", False, 4)
    assert "for page 3 failed" in run.errors[0].message and "HTTP 500" in run.errors[0].message
    assert site.paths().count("/") == 1
    broken.clear()
    run = crawl_here(home, "app", mode="retry")
    assert (run.status, run.records_added) == ("success", 2)
    assert sorted(each.values["name"] for each in stored(home, "app"))[-1] == "lamp 3b"
    files = [file for file in (home.path / "data").rglob("*") if file.is_file()]
    assert files and not any(b"hunter2" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("button", "steps", "clicks"),
    [
        ("<button class=next>Next</button>", [], 1),
        ("<a class=next href='#/2'>Next</a>", [], 1),
        ("<a class=next href=/2>Next</a>", [], 0),
        ("<a class=next href=/2>Next</a>", STEPS, 1),
        ("<p class=next><button disabled>Next</button></p>", STEPS, None),
    ],
)
def test_which_next_is_clicked(home, button, steps, clicks):
    configure(home, steps=steps)
    extractor = Extractor(checked_source(home.workspace, "app"))
    [first] = extractor.first_steps()
    page = Page(first.request.url, f"<ul><li>a<li>b</ul>{button}".encode(), is_rendered=True)
    following = extractor.read_listing(first, page).next
    assert (following and following.request.clicks) == clicks


@pytest.mark.parametrize(
    ("keys", "where", "message"),
    [
        ({"render_mode": "static"}, "steps", "need a browser"),
        ({"steps": [{"fill": "#q"}]}, "steps[0].value", "is missing"),
        ({"steps": [{"click": "a", "wait": "b"}]}, "steps[0]", "exactly one"),
        ({"steps": [{"click": "a", "value": "b"}]}, "steps[0].value", "does nothing"),
        ({"steps": [{"click": "a["}]}, "steps[0].click", "not a valid CSS selector"),
        ({"steps": [{"clik": "a"}]}, "steps[0].clik", "click"),
        ({"steps": ["a"]}, "steps[0]", "object"),
    ],
)
def test_validate_refuses_a_step_that_could_not_work(home, keys, where, message):
    [verdict] = validate(home.workspace, [configure(home, **keys)])
    [problem] = verdict.problems
    assert problem.where == f"sources[0].{where}" and message in problem.message


def test_a_shadow_root_does_not_take_the_first_match_from_the_page_itself(site, make_fetcher):
    need_program("chromium")
    host = "<div><template shadowrootmode=open>{}</template></div>".format
    site["/"] = host("<h1>Cookies</h1>") + "<h1>Lamp</h1>" + host("<i>5</i>")
    fields = (Field("title", ("h1",)), Field("price", ("i",)))
    fetcher = make_fetcher(site.base, source={"render_mode": "playwright", "fields": fields})
    page = get(fetcher, site.url("/"))
    assert (text_at(page, "h1"), text_at(page, "i")) == ("Lamp", "5")
