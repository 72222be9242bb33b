"""Records this release's interfaces, which later versions must keep.

Run it with: python -m tests.releases.record
"""

import re
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from bylgja import __version__
from tests.releases import declared, observed, unfinished
from tests.support.home import ROOT, Home
from tests.support.ports import free_port
from tests.support.redis_server import redis_server
from tests.support.servers import mongodb_server, postgres_server
from tests.support.site import Site

FOLDER = Path(__file__).parent / "interfaces" / __version__


def documented(columns):
    """Leave out the columns of a table that the manual does not list: they are internal."""
    manual = (ROOT / "docs" / "database.md").read_text(encoding="utf-8")
    for fact in columns:
        table, column = fact.split(".")
        section = re.search(rf"(?ms)^### {table}$(.*?)^#", manual)
        if table not in declared.DOCUMENTED_TABLES or f"`{column}`" in section[1]:
            yield fact


def write(name, facts):
    lines = "".join(f"{fact}\n" for fact in sorted(set(facts)))
    (FOLDER / f"{name}.txt").write_text(lines, encoding="utf-8")


@contextmanager
def new_home():
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Home(Path(scratch))) as home,
        closing(Site()) as site,
    ):
        yield home, site


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    write("commands", declared.command_facts())
    write("config", declared.config_facts())
    with new_home() as (home, site):
        write("routes", declared.route_facts(home))
        write("tables", documented(declared.table_facts(home, site)))
    with new_home() as (home, site), declared.mcp_session(home) as ask:
        write("tools", declared.tool_facts(ask))
        write("tool-answers", observed.tool_answers(home, site, ask))
    with new_home() as (home, site):
        write("command-answers", observed.command_answers(home, site))
    with new_home() as (home, site):
        write("api-answers", observed.api_answers(home, site))
    with new_home() as (home, site), redis_server(free_port()) as broker:
        write("queue-answers", observed.queue_answers(home, site, broker))
    with new_home() as (home, site), postgres_server() as server:
        write("postgresql-answers", observed.postgresql_answers(home, site, server))
    with new_home() as (home, site), mongodb_server() as url:
        write("mongodb-answers", observed.mongodb_answers(home, site, url))
    with new_home() as (home, site), redis_server(free_port()) as broker:
        unfinished.write(FOLDER / "unfinished", home, site, broker)


if __name__ == "__main__":
    main()
