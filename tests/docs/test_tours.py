"""Each block marked `sh tour`, and the README's session, runs as written in a new workspace."""

import re
import shlex

import pytest

from tests.support.home import ROOT
from tests.support.ports import free_port

pytestmark = pytest.mark.usefixtures("runs_in_process")

TOUR = re.compile(r"```sh tour\n(.*?)```", re.DOTALL)
PAGES = [page for page in ROOT.glob("docs/*.md") if TOUR.search(page.read_text())]


@pytest.fixture(autouse=True)
def workspace(home):
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    home.cli("init", home.path)


def run(home, line):
    code = re.search(r"# exits (\d)", line)
    words = shlex.split(line.removeprefix("bylgja "), comments=True)
    return home.cli(*words, code=int(code[1]) if code else 0)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_each_command_of_a_tour_exits_as_the_manual_says(home, page):
    for line in "".join(TOUR.findall(page.read_text())).splitlines():
        run(home, line)
    assert {bool(record["price"]) for record in home.records("--source", "shop")} == {True}


def test_the_readme_shows_real_output_and_its_shop_ends_as_it_began(home):
    session = re.search(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    values = []
    for step in re.split(r"(?m)^\$ ", session)[1:]:
        command, *shown = step.splitlines()
        output = " ".join(run(home, command).output.split())
        for fragment in "…".join(shown).split("…"):
            assert " ".join(fragment.split()) in output
        values.append([(each["title"], each["price"], each["stock"]) for each in home.records()])
    assert len(values[0]) == 36
    assert all(each == values[0] for each in values)
