"""Each block marked `sh tour` runs as written, in a new workspace."""

import re
import shlex

import pytest

from tests.practice.ports import free_port
from tests.support.home import ROOT

TOUR = re.compile(r"```sh tour\n(.*?)```", re.DOTALL)
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if TOUR.search(p.read_text())]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_each_command_of_a_tour_exits_as_the_manual_says(home, page):
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    home.run("init", home.path)

    for line in "".join(TOUR.findall(page.read_text())).splitlines():
        command = re.sub("^(bylgja|python crawler.py) ", "", line)
        code = re.search(r"# exits (\d)", line)
        result = home.run(*shlex.split(command, comments=True), code=None)
        assert result.returncode == (int(code[1]) if code else 0), f"{line}\n{result.stderr}"

    assert all(record["price"] for record in home.records("--source", "shop"))
