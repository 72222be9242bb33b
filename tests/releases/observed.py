"""Uses a small workspace as other programs would, and lists the exit codes and JSON keys it meets.

The facts have the same form as in `declared`. They are named after the command line or request
that gave them, so add steps at the end and leave the recorded ones as they are.
"""

import json
import re
from shlex import split

from bylgja.web.app import create_app
from tests.releases.declared import API_KEY
from tests.support.home import wait_until
from tests.support.site import Reply

# The keys inside these are a guess of `new`, and the names of internal tables.
_NOT_PROMISED = re.compile(r"\.config\.|\.rows\.(?!(records|changes|runs)$)")
_SCHEDULES = "schedules:\n  prices: {source: shop, cron: '0 6 * * *', timezone: UTC}\n"
_TITLES = ("Blue Kettle", "Oak Stool", "Wool Rug", "Tin Mug", "Desk Fan")


def key_facts(value, path):
    """Yield the path of every key in a JSON value, at any depth."""
    if isinstance(value, list):
        yield f"{path}[]"
        for each in value:
            yield from key_facts(each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            if not _NOT_PROMISED.search(f"{path}.{key}"):
                yield f"{path}.{key}"
                yield from key_facts(each, f"{path}.{key}")


class Tour:
    """A shop of five items, its workspace, and the commands to run in it."""

    def __init__(self, home, site):
        self.home, self.site = home, site
        self.words = {"SITE": site.base, "HOME": str(home.path)}
        self.serve_shop()
        config = {
            "vertical": "retail",
            "sources": [{"url": site.url("/")}],
            "listing": {"link_selector": "a"},
            "fields": {
                "title": {"selector": "h1"},
                "price": {"selector": ".price", "type": "number"},
            },
        }
        home.config("shop", config)
        home.workspace.schedule_file.write_text(_SCHEDULES)

    def serve_shop(self, price_class="price", first_price=10):
        self.site["/"] = "".join(
            f'<li><a class="item" href="/p/{n}">{title}</a></li>' for n, title in enumerate(_TITLES)
        )
        for n, title in enumerate(_TITLES):
            price = 10 + n if n else first_price
            self.site[f"/p/{n}"] = f'<h1>{title}</h1><p class="{price_class}">${price}.50</p>'

    def run(self, *lines, when=""):
        """Run each line with --json, after putting in the values of `words`."""
        for line in lines:
            words = [self.filled_in(word) for word in split(line)]
            result = self.home.cli(*words, "--json", code=None)
            name = f"{line} ({when})" if when else line
            yield f"{name}: exits with {result.exit_code}"
            yield from key_facts(json.loads(result.stdout or "null"), f"{name}: $")

    def filled_in(self, text):
        return re.sub("|".join(self.words), lambda found: self.words[found[0]], text)

    def make_history(self):
        """Crawl twice, so that there is a change, and a last run with an error."""
        yield from self.run("crawl --source shop")
        self.serve_shop(first_price=9)
        self.site["/p/4"] = Reply("", 500)
        yield from self.run("crawl --source shop", when="one page fails")
        self.words["RUN_ID"] = self.home.json("runs")[0]["run_id"]


def command_answers(home, site):
    tour = Tour(home, site)
    yield from tour.make_history()
    yield from tour.run(
        *("search kettle", "export", "export -o HOME/out.csv", "changes", "stats", "health"),
        *("runs", "runs RUN_ID", "validate", "search --no-such-flag", "crawl --source unknown"),
        "preview --source shop",
    )
    yield from key_facts(home.json("health", "--system", code=None), "health --system: $")
    tour.serve_shop(first_price=9)
    yield from tour.run(
        "schedule run prices",
        "schedule list",
        "schedule add extra --source shop --every 1h",
        *("schedule disable extra", "schedule enable extra", "schedule remove extra"),
        "urls add SITE/p/1 not-a-url --tag sale",
        "urls add SITE/p/2 --tag sale",
    )
    (home.path / "urls.txt").write_text(f"{site.url('/p/3')}\nhttp://\n")
    cron = "install-cron --target HOME/cron --log-dir HOME/logs"
    yield from tour.run(
        *("urls import HOME/urls.txt", "urls tag SITE/p/3 --tag new", "urls list", "urls tags"),
        *("crawl --library --workflow shop", "urls untag SITE/p/3 --tag new"),
        "urls remove SITE/p/3",
        *("db check", "db backup", "db restore", "db prune", "init HOME/other"),
        *(f"{cron} --dry-run", cron, f"{cron} --check", f"{cron} --uninstall"),
        "new made SITE/ --example 'title=Oak Stool' --example price=11.50",
    )
    yield from tour.run(f"{cron} --check", when="not installed")
    yield from _answers_in_trouble(tour)
    yield from _answers_in_upkeep(tour)


def _answers_in_trouble(tour):
    home, site = tour.home, tour.site
    tour.serve_shop(price_class="cost", first_price=9)
    yield from tour.run("preview --source shop", "repair --source shop", when="redesigned")
    site["/p/0"] = site["/p/1"] = site["/p/2"] = site["/p/3"] = site["/p/4"] = "<h1>Sold</h1>"
    yield from tour.run("repair --source shop", when="the values are gone")
    site["/"] = Reply("", 500)
    yield from tour.run("crawl --source shop", "health", "alerts list", when="the site is down")
    site["/hook"] = "ok"
    home.env["BYLGJA_ALERT_URLS"] = site.url("/hook").replace("http", "json", 1)
    yield from tour.run("alerts test")
    del home.env["BYLGJA_ALERT_URLS"]
    home.config("broken", {"feilds": {}})
    yield from tour.run("validate", "crawl --source broken", when="invalid config")


def _answers_in_upkeep(tour):
    home = tour.home
    (home.workspace.configs_dir / "broken.json").unlink()
    tour.serve_shop(first_price=8)
    tour.words["RUN_ID"] = home.crawl("shop")["run_id"]
    yield from tour.run("changes --with-record", "summary", "undo RUN_ID --dry-run", "undo RUN_ID")
    yield from tour.run("test --update --source shop", "test --source shop")
    file = home.workspace.configs_dir / "shop.json"
    destination = {"webhook": tour.site.url("/hook")}
    home.config("shop", json.loads(file.read_bytes()) | {"deliver": [destination]})
    yield from tour.run(
        *("deliver --source shop --after 0", "deliver --list"),
        *("source rename-field shop price amount", "source rename shop store"),
        "source retire store",
    )


def queue_answers(home, site, broker):
    home.env["BYLGJA_BROKER"] = broker
    yield from Tour(home, site).run(
        "crawl --source shop --queue", "schedule run prices", "worker --list", "worker --clear"
    )


def postgresql_answers(home, site, server):
    with server.database(blank=True) as url:
        yield from _answers_with_server(home, site, "db copy SERVER", url)


def mongodb_answers(home, site, url):
    return _answers_with_server(home, site, "export --to SERVER --collection shop", f"{url}/test")


def _answers_with_server(home, site, line, url):
    tour = Tour(home, site)
    tour.words["SERVER"] = url
    home.crawl("shop")
    yield from tour.run(line)


def api_answers(home, site):
    tour = Tour(home, site)
    list(tour.make_history())
    home.env["BYLGJA_API_KEY"] = API_KEY
    client = create_app(lambda: home.workspace).test_client()
    urls = {"urls": [site.url("/p/1")], "tags": ["sale"]}
    requests = [
        *((f"GET /{path}", None) for path in ("records", "changes", "runs", "runs/RUN_ID")),
        *((f"GET /{path}", None) for path in ("health", "schedules", "schedules/prices")),
        ("POST /schedules", {"name": "extra", "source": "shop", "every": "1h"}),
        ("PATCH /schedules/extra", {"maxItems": 3}),
        ("PATCH /schedules/extra/toggle", {"isEnabled": False}),
        ("DELETE /schedules/extra", None),
        ("POST /urls", {**urls, "urls": [*urls["urls"], "http://"]}),
        ("GET /urls", None),
        ("POST /urls/untag", urls),
        ("POST /urls/tag", urls),
        ("DELETE /urls?tag=sale", None),
        ("GET /runs/unknown", None),
        ("GET /records?unknown=1", None),
        *((f"GET /{path}", None) for path in ("sources", "stats", "summary", "alerts")),
        *((f"GET /{path}", None) for path in ("deliveries", "urls/tags", "runs/RUN_ID/undo")),
        ("GET /record?source=shop&key=SITE/p/0", None),
        ("POST /schedules/prices/trigger", None),
    ]
    for request, body in requests:
        method, path = tour.filled_in(request).split()
        headers = {"Authorization": f"Bearer {API_KEY}"}
        reply = client.open(f"/api/v1{path}", method=method, json=body, headers=headers)
        yield f"{request}: answers {reply.status_code}"
        yield from key_facts(reply.get_json(silent=True), f"{request}: $")
    yield f"GET /records (no key): answers {client.get('/api/v1/records').status_code}"
    # The triggered run must not outlive its workspace.
    wait_until(
        lambda: any(it["schedule"] and it["finished_at"] for it in home.json("runs")), 90, 0.3
    )


def tool_answers(home, site, ask):
    tour = Tour(home, site)
    list(tour.make_history())
    calls = [
        *((tool, {}) for tool in ("list_sources", "search", "list_changes", "stats", "health")),
        ("list_runs", {}),
        ("list_runs", {"run_id": tour.words["RUN_ID"]}),
        ("get_record", {"source": "shop", "key": home.records()[0]["_key"]}),
        ("preview", {"source": "shop"}),
        ("plan_undo", {"run_id": tour.words["RUN_ID"]}),
        ("crawl", {"source": "shop"}),
        *((tool, {}) for tool in ("summary", "list_alerts", "list_deliveries", "list_schedules")),
        *((tool, {}) for tool in ("list_urls", "list_tags")),
    ]
    for tool, arguments in calls:
        result = ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        name = f"{tool}({', '.join(arguments)})"
        yield from key_facts(json.loads(result["content"][0]["text"]), f"{name}: text")
        yield from key_facts(result.get("structuredContent"), f"{name}: structured")
