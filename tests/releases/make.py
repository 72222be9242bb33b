"""Writes this release's fixture: a database made by real runs, and what commands say of it.

Run it with: python -m tests.releases.make
"""

import json
import re
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from shlex import split

from bylgja import __version__
from bylgja.library.urls import add_urls
from bylgja.model.runs import RunRequest
from bylgja.model.schedules import Batch, RetryPolicy
from bylgja.queue.entries import add_entries
from bylgja.runner.queue_work import run_next
from bylgja.store.store import open_store
from tests.releases.fixture import FOLDER, migration_digests, serve
from tests.store.making import sql
from tests.support.home import ROOT, Home, wait_until
from tests.support.servers import postgres_server
from tests.support.site import Reply, Site

SHOP, TOURS, BLOG, DESKS, HOOKS = (
    f"http://{name}.example" for name in ("shop", "tours", "blog", "desks", "hooks")
)
COMMANDS = (
    "export --include-removed",
    "search lamp",
    "search 'thors*'",
    "search 東京",
    "search --destination 'south africa' --service luxury",
    "search --where 'price<1000' --sort -price",
    "search --where 'listed>=2026-01-03' --where in_stock=true",
    "search --where specs.Colour=red --where note=null",
    "changes",
    "runs -n 100",
    "stats",
    "urls list",
    "alerts list",
    "changes --source desks --with-record",
)
CONFIGS = {
    "shop": {
        "vertical": "retail",
        "sources": [{"url": f"{SHOP}/", "meta": {"department": "Lamps"}}],
        "listing": {
            "item_selector": "li",
            "link_selector": "a",
            "fields": {"teaser": {"selector": "a"}},
        },
        "fields": {
            "title": {"selector": "h1", "required": True},
            "price": {"selector": ".price", "type": "number"},
            "price_text": {"selector": ".price"},
            "pieces": {"selector": ".pieces", "type": "integer"},
            "in_stock": {"selector": ".stock", "type": "boolean"},
            "listed": {"selector": "time", "type": "date"},
            "tags": {"selector": ".tag", "multiple": True},
            "specs": {
                "selector": "tr",
                "retrieve": "batch_fields",
                "key_selector": "th",
                "value_selector": "td",
            },
            "note": {"selector": ".note", "optional": True},
        },
        "watch": [{"on": "changed", "field": "price"}],
    },
    "tours": {
        "vertical": "dmc",
        "org": "north",
        "schedule": {"cron": "0 6 * * *", "enabled": True},
        "sources": [{"url": f"{TOURS}/all.json"}],
        "listing": {"items_path": "items"},
        "key": ["id"],
        "fields": {name: {"path": name} for name in ("id", "name", "destinations", "services")},
    },
    "blog": {"routes": ["domain:blog.example"], "fields": {"title": {"selector": "h1"}}},
    "desks": {
        "sources": [{"url": f"{DESKS}/"}],
        "listing": {"link_selector": "a"},
        "fields": {
            "title": {"selector": "h1"},
            "price": {"selector": ".price", "type": "number"},
            "wood": {"selector": ".wood"},
        },
        "filter": "title != 'Desk 0'",
        "watch": [{"on": "changed", "notify": ["json://hooks.example/team"]}],
        "deliver": [{"webhook": f"{HOOKS}/crm"}],
    },
    "gone": {"sources": [{"url": f"{BLOG}/gone"}], "fields": {"title": {"selector": "h1"}}},
}
SCHEDULES = "schedules:\n  prices: {source: shop, every: 1h, timezone: UTC}\n"
TITLES = (
    "Brass lamp",
    "Þórsmörk lamp",
    "東京タワーのランプ",
    "=SUM(A1) lamp",
    "Café 💡",
    "Shade",
    "Bulb",
)


def product(number, price=None):
    return (
        f'<html lang="en"><h1>{TITLES[number]}</h1>'
        f'<p class="price">${price or 333.25 * (number + 1):,.2f}</p><p class="pieces">{number}</p>'
        f'<p class="stock">{"yes" if number % 3 else "no"}</p><time>2026-01-0{number + 1}</time>'
        f'<b class="tag">new</b><b class="tag">size {number}</b>'
        f"<table><tr><th>Colour</th><td>{'red' if number % 2 else 'blue'}</td></tr></table>"
        + ('<p class="note">Last one</p>' if number == 1 else "")
    )


def listing(numbers):
    return "".join(f'<li><a href="/p/{number}">Lamp {number}</a></li>' for number in numbers)


def first_pages():
    tours = [
        {"id": 1, "name": "Cape", "destinations": ["South Africa"], "services": ["Luxury Travel"]},
        {"id": 2, "name": "Far", "destinations": ["South Korea", "North Africa"], "services": []},
        {"id": 2**64, "name": "Odd \x00 \ud800", "destinations": ["日本"], "services": [1.5, True]},
    ]
    return {
        f"{SHOP}/": listing(range(7)),
        **{f"{SHOP}/p/{number}": product(number) for number in range(7)},
        f"{TOURS}/all.json": json.dumps({"items": tours}),
        f"{BLOG}/post": "<h1>On lamps</h1>",
    }


def live_through_a_history(home, site):
    """Returns the pages from which the stored values were last read."""
    pages = first_pages()
    serve(site, home, pages)
    for name, config in CONFIGS.items():
        home.config(name, config)
    home.workspace.schedule_file.write_text(SCHEDULES)
    home.run("urls", "add", f"{BLOG}/post", "--tag", "reading")
    home.run("crawl", "--library")
    home.run("schedule", "run", "prices", "--if-due")
    home.run("crawl", "--source", "gone", code=1)
    home.run("schedule", "run", "tours", "--if-due")

    del site[f"{SHOP}/p/5"], site[f"{SHOP}/p/6"], pages[f"{SHOP}/p/6"]
    assert home.crawl("shop")["records_removed"] == 2
    pages |= {f"{SHOP}/": listing(range(6)), f"{SHOP}/p/0": product(0, price=19.9)}
    serve(site, home, pages)
    site[f"{SHOP}/p/3"] = "<h1>Back soon</h1>"
    assert home.crawl("shop", code=None)["records_held"] == 1

    pages |= live_through_faults(home, site)

    queue(home, "tours")
    assert run_next(home.workspace, "worker").status == "success"
    home.run("schedule", "run", "--if-due")
    kill_a_scheduled_run(home, site)
    queue(home, "blog", tags=("reading",))
    return pages


def desks(price_markup, count=9):
    pages = {f"{DESKS}/": "".join(f'<a href="/{n}">Desk {n}</a>' for n in range(count))}
    for n in range(count):
        price = price_markup.format(was=100 + 17 * n, now=90 + 13 * n)
        pages[f"{DESKS}/{n}"] = f'<h1>Desk {n}</h1>{price}<p class="wood">Oak {n}</p>'
    return pages


def live_through_faults(home, site):
    """Leave held values, a lost field, an undo, and a webhook and a recipient that are down."""
    pages = desks('<p class="price">${was}.00</p>')
    serve(site, home, pages)
    site[f"{HOOKS}/crm"] = site[f"{HOOKS}/team"] = "ok"
    home.crawl("desks")
    wait_until(lambda: home.json("deliver", "--list")[0]["delivered_at"], pause=0.2)
    site[f"{HOOKS}/crm"] = site[f"{HOOKS}/team"] = Reply("", 500)

    site[f"{DESKS}/1"] = pages[f"{DESKS}/1"].replace("Oak", "Ash")
    home.run("undo", home.crawl("desks")["run_id"])
    pages[f"{DESKS}/2"] = pages[f"{DESKS}/2"].partition('<p class="wood">')[0]
    pages[f"{DESKS}/3"] = desks('<div><b class="price">${now}.00</b></div>')[f"{DESKS}/3"]
    serve(site, home, pages)
    assert home.crawl("desks")["records_changed"] == 2
    serve(site, home, desks('<del class="price">${was}.00</del><p>${now}.00</p>'))
    assert home.crawl("desks", code=None)["suspects"]
    wait_until(lambda: home.json("deliver", "--list")[0]["error"], pause=0.2)
    add_urls(home.workspace, [f"{BLOG}/pasted"], public_only=lambda _: True)
    return pages


def queue(home, source, **order):
    with open_store(home.workspace) as store:
        add_entries(
            home.workspace,
            store,
            [RunRequest(source, **order)],
            Batch(f"batch-{source}"),
            RetryPolicy(),
        )


def kill_a_scheduled_run(home, site):
    """It leaves a turn that is still owed."""
    with home.workspace.schedule_file.open("a") as file:
        file.write("  late: {source: gone, every: 1d, timezone: UTC}\n")
    site[f"{BLOG}/gone"], site.visits = Reply(delay=60), []
    process = home.start("schedule", "run", "late", "--if-due")
    wait_until(lambda: f"{BLOG}/gone" in site.paths())
    process.kill()
    wait_until(lambda: home.json("runs", "-n", 1)[0]["stopped_by"] == "crash")


def hide_folder(home):
    """The messages of runs and alerts name the saved pages."""
    places = [("runs", column) for column in ("warnings", "errors", "detail", "next_step")]
    for table, column in (*places, ("alerts", "body")):
        statement = f"UPDATE {table} SET {column} = replace({column}, ?, '/srv/scrapers')"
        sql(home, statement, str(home.path))


def save_sqlite(home, file):
    with closing(sqlite3.connect(home.workspace.database)) as db:
        db.execute("PRAGMA page_size = 512")  # a small file, though it has many tables
        db.execute("VACUUM INTO ?", (str(file),))
        tables = db.execute("SELECT name FROM pragma_table_list WHERE type = 'table'").fetchall()
        for [table] in tables:
            is_filled = db.execute(f"SELECT 1 FROM {table}").fetchone()
            assert is_filled or table.startswith("sqlite_"), f"{table} has no row"
        for table, column, default in columns_of(file) - columns_of(FOLDER / "1.0.0" / file.name):
            query = f"SELECT 1 FROM {table} WHERE {column} IS NOT {default or 'NULL'}"
            assert db.execute(query).fetchone(), f"no row has a value in {table}.{column}"


def columns_of(file):
    """Return each column's table, name and default."""
    query = (
        "SELECT t.name, c.name, c.dflt_value FROM pragma_table_list AS t, "
        "pragma_table_info(t.name) AS c WHERE t.type = 'table'"
    )
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as db:
        return set(db.execute(query))


def dump_from_postgresql(home):
    with postgres_server() as server, server.database(blank=True) as url:
        home.run("db", "copy", url)
        options = ["--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.check_output([server.programs / "pg_dump", *options], encoding="utf-8")
    # Without comments and psql's own commands, so that any client can run it.
    return re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump)


def write_json(file, value):
    file.write_text(json.dumps(value, indent=1) + "\n")


def main():
    folder = FOLDER / __version__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Home(Path(scratch))) as home,
        closing(Site()) as site,
    ):
        write_json(folder / "pages.json", live_through_a_history(home, site))
        hide_folder(home)
        write_json(folder / "answers.json", {line: home.json(*split(line)) for line in COMMANDS})
        write_json(folder / "migrations.json", migration_digests())
        shutil.copytree(home.workspace.configs_dir, folder / "configs")
        shutil.copy(home.workspace.schedule_file, folder)
        save_sqlite(home, folder / "bylgja.db")
        dump = dump_from_postgresql(home)
    for private in (scratch, str(ROOT), site.base, f" {socket.gethostname()})"):
        assert private not in dump, f"{private} is in the database"
    (folder / "postgresql.sql").write_text(dump, encoding="utf-8")


if __name__ == "__main__":
    main()
