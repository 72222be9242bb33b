"""Each block marked `sh tour` runs as written, in a new workspace."""

import re
import shlex

import pytest

from tests.support.home import ROOT
from tests.support.ports import free_port

pytestmark = pytest.mark.usefixtures("runs_in_process")

TOUR = re.compile(r"```sh tour\n(.*?)```", re.DOTALL)
PAGES = [page for page in ROOT.glob("docs/*.md") if TOUR.search(page.read_text())]


def follow(home, page):
    """Run the page's tour, a command at each step."""
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    home.cli("init", home.path)

    for line in "".join(TOUR.findall(page.read_text())).splitlines():
        command = line.removeprefix("bylgja ")
        code = re.search(r"# exits (\d)", line)
        yield home.cli(*shlex.split(command, comments=True), code=int(code[1]) if code else 0)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_each_command_of_a_tour_exits_as_the_manual_says(home, page):
    assert list(follow(home, page))
    assert all(record["price"] for record in home.records("--source", "shop"))


def test_the_readme_s_tour_breaks_the_shop_and_heals_it(home):
    def values():
        return [(each["title"], each["price"], each["stock"]) for each in home.records()]

    steps = follow(home, ROOT / "README.md")
    next(steps)
    before = values()
    assert any("100% (12 of 12)" in step.stdout for step in list(steps))

    healed, held, _ = home.json("runs")
    assert (held["cause"], held["records_held"]) == ("layout_changed", len(before))
    assert "bylgja repair --source shop" in held["next_step"]
    assert (healed["records_updated"], healed["records_changed"]) == (len(before), 0)
    assert values() == before
