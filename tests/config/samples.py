"""A small sound config, and ways to read variations of it."""

import json

from bylgja.config.source.loader import read_draft
from bylgja.config.workspace import Workspace

SHOP = {
    "sources": [{"url_template": "https://shop.example/all?page={n}"}],
    "listing": {"link_selector": "a.product"},
    "fields": {"title": {"selector": "h1"}},
}


def draft_of(folder, variables=None, **changes):
    file = folder / "shop.json"
    file.write_text(json.dumps({**SHOP, **changes}))
    return read_draft(Workspace(folder, variables or {}), file)


def source_of(folder, variables=None, **changes):
    return draft_of(folder, variables, **changes).finished()


def errors_of(folder, variables=None, **changes):
    """Messages by key path."""
    problems = draft_of(folder, variables, **changes).problems
    return {problem.where: problem.message for problem in problems if not problem.is_warning}
