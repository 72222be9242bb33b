"""A small shop whose items a test can change, and a quick way to crawl it."""

from html import escape
from urllib.parse import parse_qs, urlsplit

from bylgja.crawl.job import Job
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Stopper
from bylgja.model.runs import Run, RunRequest
from bylgja.practice.serving import practice_site
from bylgja.store.store import open_store
from tests.support.site import Reply

BLOCK_PAGE = "<title>Access denied</title><h1>Access denied</h1><p>Please solve the captcha.</p>"
FIELDS = {
    "title": {"selector": "h1"},
    "price": {"selector": ".price", "type": "number"},
    "sku": {"selector": ".sku"},
    "colour": {"selector": ".colour"},
}


def product(number):
    return {"title": f"Lamp {number}", "price": 10 + number, "sku": f"S{number}", "colour": "red"}


class Shop:
    """Listings at /list?page=N and items at /p/ID. A path set on the site overrides the shop."""

    def __init__(self, site, home, count=10, per_page=5):
        self.site = site
        self.home = home
        self.per_page = per_page
        self.items = {number: product(number) for number in range(1, count + 1)}
        self.unlisted = set()
        self.classes = {}  # a field's class, where a redesign has renamed it
        self.delay = 0
        site.fallback = self._answer
        site.etags = True
        self.configure()

    def configure(self, **changes):
        config = {
            "sources": [{"url_template": self.site.url("/list?page={n}")}],
            "listing": {"link_selector": "a.item"},
            "fields": FIELDS,
        }
        self.home.config("shop", config | changes)

    def crawl(self, stopper=None, **run_request):
        """One run in this process, which is much quicker than the command line."""
        self.site.visits.clear()
        return crawl_here(self.home, "shop", stopper, **run_request)

    def asked_for(self):
        """The ids of the detail pages that were asked for, in order."""
        return [int(path[3:]) for path in self.site.paths() if path.startswith("/p/")]

    def records(self, include_removed=False):
        return stored(self.home, "shop", include_removed)

    def values(self):
        """The live records' values by id, to compare with `items`."""
        return {int(r.url.rsplit("/", 1)[1]): dict(r.values) for r in self.records()}

    def detail(self, number):
        return "".join(
            f"<h1>{escape(value)}</h1>"
            if name == "title"
            else f'<p class="{self.classes.get(name, name)}">{escape(str(value))}</p>'
            for name, value in self.items[number].items()
            if value is not None
        )

    def listing(self, page):
        listed = [number for number in self.items if number not in self.unlisted]
        return "<h2>Lamps</h2>" + "".join(
            f'<div class="box"><a class="item" href="/p/{number}">{self.items[number]["title"]}</a>'
            f"<b>{self.items[number]['price']}</b></div>"
            for number in listed[(page - 1) * self.per_page : page * self.per_page]
        )

    def _answer(self, visit):
        url = urlsplit(visit.path)
        if url.path == "/list":
            return self.listing(int(parse_qs(url.query)["page"][0]))
        if url.path.startswith("/p/") and int(url.path[3:]) in self.items:
            return Reply(self.detail(int(url.path[3:])), delay=self.delay)
        return Reply("not found", 404)


class StopAfter(Stopper):
    """Times out once the site has had this many visits."""

    def __init__(self, site, visits):
        super().__init__()
        self._is_time = lambda: len(site.visits) >= visits

    @property
    def reason(self):
        return "timeout" if self._is_time() else None


def crawl_here(home, name, stopper=None, **options):
    workspace, run_request = home.workspace, RunRequest(name, **options)
    source = checked_source(workspace, name)
    begun = Run.begin(run_request, source.vertical)
    run = run_source(
        workspace, Job(source, run_request, begun), stopper or Stopper(), lambda _: None
    )
    assert run.cause != "crash", (workspace.log_dir / f"{name}.log").read_text()
    return run


def crawl_practice(home, name):
    """As `crawl_here`, with the practice site up."""
    with practice_site(home.workspace, [checked_source(home.workspace, name)]):
        return crawl_here(home, name)


def stored(home, name, include_removed=False):
    with open_store(home.workspace) as store:
        return list(store.records.scan(name, include_removed=include_removed))


def events(home):
    """Every change event, oldest first, as `changes --json` gives them."""
    return home.json("changes")
