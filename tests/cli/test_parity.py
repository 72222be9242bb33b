"""The command line, MCP and the API offer the same reading options, and give the same answers."""

import csv
import io
import json
from urllib.parse import urlencode

import anyio
import click
import pytest
from mcp import Client

from bylgja.cli.root import root
from bylgja.library.urls import add_urls
from bylgja.mcp.server import ToolServer
from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.store.store import open_store
from bylgja.web.app import create_app
from tests.support.shop import crawl_here
from tests.support.site import Reply
from tests.web.clients import BEARER, DESCRIPTION, KEY, ApiClient

# Each command that reads, with its MCP tool and its routes.
READING = {
    "search": ("search", "/records"),
    "export": ("search", "/records/export"),
    "changes": ("list_changes", "/changes/export"),
    "stats": ("stats", "/stats"),
    "health": ("health", "/health"),
    "summary": ("summary", "/summary"),
    "runs": ("list_runs", "/runs"),
    "undo": ("plan_undo", "/runs/{id}/undo"),
    "alerts list": ("list_alerts", "/alerts"),
    "deliver": ("list_deliveries", "/deliveries"),
    "schedule list": ("list_schedules", "/schedules"),
    "urls list": ("list_urls", "/urls"),
    "urls tags": ("list_tags", "/urls/tags"),
}
# The first words of the commands that change something, work on configs or start a server.
OTHERS = [
    "crawl",
    "validate",
    "preview",
    "new",
    "repair",
    "test",
    "source",
    "install-cron",
    "scheduler",
    "serve",
    "web",
    "worker",
    "db",
    "init",
    "demo",
    "completion",
]
OTHERS += [f"schedule {verb}" for verb in ("run", "enable", "disable", "add", "remove")]
OTHERS += [f"urls {verb}" for verb in ("add", "import", "remove", "tag", "untag")] + ["alerts test"]
# The options that write, send, or choose how a terminal shows the answer.
NOT_READING = {
    "export": {"output", "to", "collection"},
    "changes": {"output"},
    "health": {"output", "format"},
    "summary": {"send"},
    "undo": {"dry_run"},
    "alerts list": {"full"},
    "deliver": {"to", "after", "list"},
}
FILE_OPTIONS = {"format", "bom", "raw"}  # An MCP result is always JSON.
IN_PATH = {"run_id"}
RENAMED = {("schedule list", "limit"): "next_runs"}


def commands(group=root, path=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command, words = group.get_command(context, name), f"{path}{name}"
        if words not in OTHERS:
            is_group = isinstance(command, click.Group)
            yield from commands(command, f"{words} ") if is_group else [(words, command)]


def reading_options(words, command):
    """Yield each option's name, and whether it can be repeated."""
    for option in command.params:
        name = max(option.opts, key=len).lstrip("-").replace("-", "_")
        if name not in {"json", *NOT_READING.get(words, ())}:
            yield RENAMED.get((words, name), name), option.multiple


def missing(options, schemas):
    def takes_list(schema):
        return any(each.get("type") == "array" for each in schema.get("anyOf", [schema]))

    return [
        name
        for name, repeats in options.items()
        if name not in schemas or (repeats and not takes_list(schemas[name]))
    ]


def test_every_reading_option_is_in_mcp_and_the_api(tmp_path):
    tools = {each.name: each for each in anyio.run(ToolServer(tmp_path).list_tools)}
    found = dict(commands())
    assert set(found) == set(READING), "Put a new command in READING or in OTHERS."
    for words, command in found.items():
        (tool, route), options = READING[words], dict(reading_options(words, command))
        in_mcp = {name: each for name, each in options.items() if name not in FILE_OPTIONS}
        assert missing(in_mcp, tools[tool].input_schema["properties"]) == [], f"MCP's {tool}"
        described = DESCRIPTION["paths"][f"/api/v1{route}"]["get"]["parameters"]
        schemas = {each["name"]: each["schema"] for each in described}
        in_api = {"q" if n == "text" else n: r for n, r in options.items() if n not in IN_PATH}
        assert missing(in_api, schemas) == [], f"the API's {route}"


class Ways:
    """Two sources with a history, and the three ways of asking about them."""

    def __init__(self, home, site):
        self.home, self.site = home, site
        settings = home.env | {"BYLGJA_API_KEY": KEY}  # The MCP server reads only `.env`.
        home.workspace.env_file.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        self.crawl("north", 20)
        self.crawl("south", 30)
        self.then = clock.iso(clock.now())
        self.last = self.crawl("north", 15)
        self.app = create_app(lambda: home.workspace)
        self.api, self.server = ApiClient(self.app), ToolServer(home.path)

    def crawl(self, name, price):
        names = ("id", "title", "email", "price", "variants")
        config = {
            "vertical": name,
            "sources": [{"url": self.site.url("/api")}],
            "listing": {
                "items_path": "@",
                "follow_links": False,
                "fields": {each: {"path": each} for each in names},
            },
            "key": "id",
            "deliver": [{"webhook": self.site.url("/hook")}],
        }
        self.home.config(name, config)
        variants = [{"size": "S", "price": price}, {"size": "M", "price": 50}]
        items = [
            {"id": "a", "title": "=Lamp", "email": "a@x.example", "price": price},
            {"id": "b", "title": "Desk", "email": f"b@{name}.example", "price": 90},
        ]
        body = json.dumps([each | {"variants": variants} for each in items])
        self.site["/api"] = Reply(body, headers={"Content-Type": "application/json"})
        return crawl_here(self.home, name)

    def cli(self, words, asked, **options):
        flags = []
        for name, value in asked.items():
            for each in value if isinstance(value, list) else [value]:
                flags += [f"--{name.replace('_', '-')}", *([] if each is True else [each])]
        return self.home.cli(*words.split(), *flags, **options)

    def mcp(self, tool, asked):
        async def call():
            async with Client(self.server) as client:
                return await client.call_tool(tool, asked)

        result = anyio.run(call)
        return result.content[0].text if result.is_error else result.structured_content

    def get(self, route, asked, status=200):
        return self.api(f"GET {route}?{urlencode(asked, doseq=True)}", status=status)

    def download(self, route, asked):
        path = f"/api/v1{route}?{urlencode(asked, doseq=True)}"
        with self.app.test_client().get(path, headers=BEARER) as reply:
            assert reply.status_code == 200, reply.text
            return reply.data


@pytest.fixture
def ways(home, site):
    return Ways(home, site)


def test_the_three_give_the_same_answers(each_store, ways, home):
    home.workspace.schedule_file.write_text(
        'schedules: {daily: {source: north, cron: "0 9 * * *"}}'
    )
    add_urls(home.workspace, ["https://shop.example/p/1"], ["lamps"])
    with open_store(home.workspace) as store:
        store.alerts.add(Message("watch", ("north",), "Cheaper", "Lamp " * 200), clock.now())
    for words, tool, route, asked in [
        ("search", "search", "/records", {"where": ["variants.price<25"], "as_of": ways.then}),
        ("search", "search", "/records", {"vertical": ["north", "south"], "sort": "-price"}),
        ("export", "search", "/records", {"merge_by": "email"}),
        ("export", "search", "/records", {"explode": "variants", "where": ["variants.size=S"]}),
        ("changes", "list_changes", "/changes", {"field": ["variants.price"], "key": ["a", "b"]}),
        ("changes", "list_changes", "/changes", {"after": 4, "with_record": True}),
        ("runs", "list_runs", "/runs", {"status": ["success", "failed"]}),
        ("stats", "stats", "/stats", {"source": ["south"]}),
        ("health", "health", "/health", {}),
        ("alerts list", "list_alerts", "/alerts", {"undelivered": True}),
        ("deliver --list", "list_deliveries", "/deliveries", {"source": ["north"]}),
        ("urls list", "list_urls", "/urls", {"tag": ["lamps"]}),
        ("urls tags", "list_tags", "/urls/tags", {}),
    ]:
        expected = json.loads(ways.cli(f"{words} --json", asked, code=None).stdout)
        assert expected, words
        assert next(iter(ways.mcp(tool, asked).values())) == expected, words
        assert ways.get(route, asked)["items"] == expected, words

    since = {"since": ways.then}
    summary = ways.get("/summary", since)
    assert json.loads(ways.cli("summary --json", since).stdout) == summary | {"sent": False}
    assert ways.mcp("summary", since) == summary and summary["moves"][0]["percent"] == -25

    checks = [each["check"] for each in home.json("health", "--system", code=None)]
    assert [e["check"] for e in ways.mcp("health", {"system": True})["checks"]] == checks
    assert [e["check"] for e in ways.get("/health", {"system": True})["items"]] == checks

    coming = {"after": "2030-01-01", "next_runs": 2}
    [listed] = home.json("schedule", "list", "--after", "2030-01-01", "-n", 2)
    assert ways.mcp("list_schedules", coming)["schedules"] == [listed]
    assert ways.get("/schedules", coming)[0]["nextRuns"] == listed["next_runs"]

    plan = home.json("undo", ways.last.run_id, "--dry-run")
    assert ways.mcp("plan_undo", {"run_id": ways.last.run_id}) == plan and plan["records"] == 2

    record = {"source": "north", "key": "a", "as_of": ways.then}
    history = ways.get("/record", record)
    assert ways.mcp("get_record", record) == history
    assert (history["record"]["price"], len(history["changes"])) == (20, 1)
    assert ways.get("/sources", {})["items"] == ways.mcp("list_sources", {})["sources"]


def test_the_api_downloads_what_the_commands_write(ways):
    for words, route, asked in [
        ("export", "/records/export", {"format": "csv", "bom": True, "explode": "variants"}),
        ("export", "/records/export", {"format": "csv", "raw": True, "merge_by": "email"}),
        ("export", "/records/export", {"format": "jsonl", "as_of": ways.then}),
        ("changes", "/changes/export", {"format": "csv", "field": "price", "key": "a"}),
        ("changes", "/changes/export", {"format": "jsonl", "limit": 1, "with_record": True}),
    ]:
        assert ways.download(route, asked) == ways.cli(words, asked).stdout_bytes, asked
    rows = csv.DictReader(io.StringIO(ways.download("/records/export", {"format": "csv"}).decode()))
    assert [row["title"] for row in rows].count("'=Lamp") == 2
    assert ways.download("/changes/export", {"format": "atom"}).count(b"<entry>") == 6
    assert b'bylgja_source_up{source="north"} 1' in ways.download("/health/metrics", {})


def test_exploded_rows_are_paged_without_a_gap(ways):
    rows = ways.home.records("--explode", "variants")
    assert ways.api.every("/records?explode=variants&limit=3") == rows and len(rows) == 8
    last = ways.mcp("search", {"explode": "variants", "limit": 3, "offset": 6})
    assert last == {"records": rows[6:], "next_offset": None}


def test_the_three_give_the_same_errors_and_warnings(ways):
    for words, tool, route, asked in [
        ("export", "search", "/records", {"merge_by": "emial"}),
        ("export", "search", "/records", {"merge_by": "email", "explode": "variants"}),
        ("search", "search", "/records", {"since": "2030-01-02", "as_of": "2030-01-01"}),
        ("changes", "list_changes", "/changes", {"field": "prise"}),
        ("health", "health", "/health", {"system": True, "source": "north"}),
    ]:
        message = ways.cli(words, asked, code=2).stderr.strip().removeprefix("Error: ")
        for name in asked:
            message = message.replace(f"--{name.replace('_', '-')}", f"`{name}`")
        assert ways.mcp(tool, asked) == ways.get(route, asked, 400)["error"]["message"] == message
    for words, tool, route, asked in [
        ("search", "search", "/records", {"where": "variants.prise<5"}),
        ("changes", "list_changes", "/changes", {"field": "variants.prise"}),
    ]:
        [warning] = ways.get(route, asked)["warnings"]
        assert ways.mcp(tool, asked)["warnings"] == [warning]
        assert warning in ways.cli(words, asked).stderr
