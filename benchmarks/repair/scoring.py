"""Switches a crawled site to another theme, repairs its config, and compares with the truth.

The parts of a config are its fields, `items` (the listing's selectors) and `paging`. A part works
only if it is right for every post.
"""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.guard.server import Server
from benchmarks.repair.building import ADDRESS, Theme
from benchmarks.repair.content import Post, posts
from bylgja.authoring.analysis.paging import leads_to
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.command import repair
from bylgja.config.workspace import Workspace
from bylgja.crawl.job import Job
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Stopper
from bylgja.extract.document import Scope, parse_document
from bylgja.extract.extractor import Extractor
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import Entry, Item, ListingPage, Reading
from bylgja.model.fetching import Page
from bylgja.model.records import Value, Values, is_filled
from bylgja.model.runs import Run, RunRequest
from bylgja.model.urls import without_fragment
from bylgja.store.store import open_store

_SOURCE = "site"
_LATER_LISTING = re.compile(r"/(?:page/\d+/|index-?\d+\.html)")
_LONG_TEXTS = ("body", "page")


@dataclass(frozen=True)
class Score:
    broken: set[str]
    dropped: set[str]  # the broken fields that the new theme does not show
    restored: set[str]
    wrong: set[str]  # changed by the repair, and not right
    works: bool  # the next crawl succeeds, and stores the truth in every field of every post
    stores_wrong_values: bool
    said: str  # the diff and the reasons


class BuiltSite:
    """A theme's pages, by path."""

    def __init__(self, folder: Path, url: str) -> None:
        self._url = url
        self.documents = {
            f"/{file.relative_to(folder)}": file.read_text().replace(ADDRESS, url)
            for file in folder.rglob("*.html")
        }
        for path in [each for each in self.documents if each.endswith("/index.html")]:
            self.documents[path.removesuffix("index.html")] = self.documents[path]
        self._listings = ["/", *filter(_LATER_LISTING.fullmatch, self.documents)]
        self.posts = {f"{url}posts/{post.slug}/": post for post in posts()}

    def working_parts(self, workspace: Workspace) -> set[str]:
        """Try each part by itself, so that a broken listing does not hide a working field."""
        source = checked_source(workspace, _SOURCE)
        extractor = Extractor(lenient(source))
        [step] = extractor.first_steps()
        entries: dict[str, Entry] = {}
        for url in (self._url + path[1:] for path in self._listings):
            read = extractor.read_listing(step, self._page(url))
            if isinstance(read, ListingPage):
                entries |= {without_fragment(entry.link or ""): entry for entry in read.entries}
        parts = set(source.field_names)
        for url, post in self.posts.items():
            detail = extractor.read_detail(self._page(url))
            entry = entries.get(url, Entry(url, url, {}, is_whole=False))
            item = extractor.combine(entry, detail if isinstance(detail, Reading) else None)
            values = item.values if isinstance(item, Item) else {}
            parts = {name for name in parts if is_true(name, values.get(name), post)}
        if entries.keys() == self.posts.keys():
            parts.add("items")
        if self._pages_in_order(source.origins[0].pagination.next_selector):
            parts.add("paging")
        return parts

    def shows(self, name: str) -> bool:
        """Return whether the posts' own pages or the listing have a field's values anywhere.

        A name or a tag must be more frequent on its posts' pages than on some other post's page,
        and more frequent on some page of the listing than on another.
        """
        if name not in ("author", "category", "tags"):
            return True
        details = [self._page(url).body.decode() for url in self.posts]
        listings = [self.documents[path] for path in self._listings]
        values = {text for post in posts() for text in _texts(post.truth[name])}
        return any(
            all(len({page.count(text) for page in pages}) > 1 for text in values)
            for pages in (details, listings)
        )

    def _pages_in_order(self, next_selector: str | None) -> bool:
        url, seen = self._url, []
        while url and url not in seen:
            seen.append(url)
            scope = Scope.of(parse_document(self._page(url), None, "html"))
            url = (leads_to(next_selector, scope) if next_selector else None) or ""
        return not url and {each[len(self._url) - 1 :] for each in seen} == set(self._listings)

    def _page(self, url: str) -> Page:
        return Page(url, self.documents.get(url[len(self._url) - 1 :], "").encode(), "text/html")


def is_true(name: str, value: Value, post: Post) -> bool:
    """Tags may be in any order. Long texts may differ in marks, such as a heading's ¶."""
    truth = post.truth[name]
    if name in _LONG_TEXTS:
        return re.findall(r"\w+", str(value)) == re.findall(r"\w+", str(truth))
    return isinstance(value, type(truth)) and sorted(_texts(value)) == sorted(_texts(truth))


def _texts(value: Value) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


def crawl_first(theme: Theme, site: BuiltSite, server: Server, home: Path) -> None:
    """Make a workspace in which the theme's config has stored the truth."""
    config = dict(theme.config or {})
    paging = {"pagination": {"next_selector": config.pop("next")}} if "next" in config else {}
    config = {"sources": [{"url": server.url, **paging}], "request": {"rate_limit": 0}, **config}
    (home / "configs").mkdir(parents=True)
    (home / f"configs/{_SOURCE}.json").write_text(json.dumps(config, indent=2))
    server.show(site.documents)
    workspace = Workspace(home, {})
    run = _crawl(workspace)
    if (untrue := _untrue(workspace, site)) or run.status != "success":
        raise RuntimeError(f"The config of {theme.name} does not work: {run.detail} {untrue}")


def switch(first: Path, site: BuiltSite, server: Server, home: Path) -> Score:
    """Show the new theme to a copy of the workspace `first`: crawl, repair, and crawl again."""
    workspace = Workspace(shutil.copytree(first, home), {})
    server.show(site.documents)
    before = _parts(workspace)
    broken = before.keys() - site.working_parts(workspace)
    _crawl(workspace)
    try:
        result = repair(workspace, _SOURCE, apply=True)
        said = [result.diff, *(f"{d.where}: {d.reason}" for d in result.doubts), *result.notes]
    except BylgjaError as error:
        said = [str(error)]
    after, working = _parts(workspace), site.working_parts(workspace)
    run, untrue = _crawl(workspace), _untrue(workspace, site)
    return Score(
        broken,
        {name for name in broken - working if not site.shows(name)},
        broken & working,
        {name for name in before if before[name] != after.get(name)} - working,
        run.status == "success" and not untrue and working >= before.keys(),
        any(map(is_filled, untrue.values())),
        "\n".join(said),
    )


def _parts(workspace: Workspace) -> dict[str, Any]:
    config = json.loads((workspace.configs_dir / f"{_SOURCE}.json").read_text())
    listing = config["listing"]
    return {
        **{name: ("box", rule) for name, rule in listing.get("fields", {}).items()},
        **{name: ("page", rule) for name, rule in config.get("fields", {}).items()},
        "items": [listing.get(key) for key in ("item_selector", "link_selector")],
        "paging": config["sources"][0].get("pagination"),
    }


def _crawl(workspace: Workspace) -> Run:
    request = RunRequest(_SOURCE)
    job = Job(checked_source(workspace, _SOURCE), request, Run.begin(request, None))
    return run_source(workspace, job, Stopper(), lambda _: None)


def _untrue(workspace: Workspace, site: BuiltSite) -> Values:
    """Return the stored values that are not the truth, and the missing and surplus records."""
    with open_store(workspace) as store:
        stored = {record.url: record.values for record in store.records.scan(_SOURCE)}
    return {
        **{url: url in stored or None for url in stored.keys() ^ site.posts.keys()},
        **{
            f"{url} {name}": value
            for url in stored.keys() & site.posts.keys()
            for name, value in stored[url].items()
            if not is_true(name, value, site.posts[url])
        },
    }
