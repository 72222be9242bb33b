"""Records this release's interfaces, which later versions must keep.

Run it with: python -m tests.releases.record
"""

import re
import tempfile
from contextlib import closing
from pathlib import Path

from bylgja import __version__
from tests.releases import declared
from tests.support.home import ROOT, Home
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


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Home(Path(scratch))) as home,
        closing(Site()) as site,
    ):
        write("commands", declared.command_facts())
        write("config", declared.config_facts())
        write("routes", declared.route_facts(home))
        write("tables", documented(declared.table_facts(home, site)))
        with declared.mcp_session(home) as ask:
            write("tools", declared.tool_facts(ask))


if __name__ == "__main__":
    main()
