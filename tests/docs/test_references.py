import re

import pytest

from bylgja.cli.root import COMMANDS, root
from tests.docs.references import PAGES
from tests.support.home import ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", PAGES)
def test_a_reference_page_says_what_the_code_says(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), "run: make docs"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_s_help_has_an_example(name):
    assert f"bylgja {name}" in root.get_command(None, name).help


def test_every_setting_is_documented_and_every_documented_one_is_read():
    def settings_in(files):
        text = "".join(file.read_text(encoding="utf-8") for file in files)
        return set(re.findall(r"\bBYLGJA_[A-Z_]+", text))

    assert settings_in([ROOT / "docs/settings.md"]) == settings_in(ROOT.glob("bylgja/**/*.py"))


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_manual_links_only_to_files_and_headings_that_exist():
    broken = []
    for page in MANUAL:
        text = page.read_text(encoding="utf-8")
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert not broken
