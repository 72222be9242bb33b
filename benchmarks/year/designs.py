"""How each kind of site is written, the config that reads it, and its redesigns."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal

from benchmarks.guard.sites import Field, Page, Site
from benchmarks.guard.templates import Spot, money_slot, slot

Layout = Literal["pages", "boxes", "api", "csv", "feed", "library"]

_NAMES = re.compile(r'(?:(?<= class=")|(?<= id="))[^"]*')
_FIRST_WORDS = {"entry": "entry", "next": "next", "total": "total", "results": "results"}
_NEW_WORDS = {
    "title": ("label", "headline", "display_name"),
    "price": ("unit_price", "now", "value"),
    "sku": ("article", "item_no", "reference"),
    "brand": ("manufacturer", "by", "supplier"),
    "stock": ("inventory", "state", "avail"),
    "text": ("details", "about", "body"),
    "count": ("ratings", "opinions", "feedback"),
    "weight": ("net_weight", "shipping_weight", "wt"),
    "entry": ("card", "tile", "result"),
    "next": ("forward", "more_link", "pager_step"),
    "total": ("hits", "found", "matches"),
    "results": ("data", "items", "records"),
}


@dataclass(frozen=True)
class Design:
    layout: Layout
    item: Site  # one item's page, box, object or row
    words: dict[str, str]  # the class names or keys of the listing's parts
    has_count: bool  # whether the listing shows how many items it has

    @property
    def page_size(self) -> int:
        return {"api": 50, "csv": 10**6, "feed": 15}.get(self.layout, 12)

    @property
    def has_item_pages(self) -> bool:
        return self.layout in ("pages", "feed", "library")

    def entry(self, page: Page) -> str:
        """Return what the listing shows of an item."""
        if self.layout == "feed":
            return "<item><title>{title}</title><link>{path}</link></item>".format_map(page.truth)
        if self.has_item_pages:
            words = '<a href="{path}">{title}</a> <b>{price}</b> <i>{stock}</i>'
            return f'<li class="entry">{words.format_map(page.truth)}</li>'
        return page.write()

    def listing(self, entries: Sequence[str], next_path: str | None, total: int) -> tuple[str, str]:
        """Return a listing page's content type and text."""
        words = self.words
        if self.layout == "csv":
            paths = (field.config["path"] for field in self.item.fields.values() if field.config)
            return "text/csv", "\r\n".join([",".join(["id", *paths, "currency"]), *entries, ""])
        if self.layout == "feed":
            channel = f"<channel><title>New</title>{''.join(entries)}</channel>"
            return "application/rss+xml", f'<rss version="2.0">{channel}</rss>'
        if self.layout == "api":
            more = {words["next"]: next_path} | ({words["total"]: total} if self.has_count else {})
            items = f'"{words["results"]}": [{", ".join(entries)}]'
            return "application/json", f"{{{items}, {json.dumps(more)[1:]}"
        count = f'<p class="{words["total"]}">{total} results</p>' * self.has_count
        boxes = "".join(entries).replace('<li class="entry">', f'<li class="{words["entry"]}">')
        link = f'<a class="{words["next"]}" href="{next_path}">Next</a>' if next_path else ""
        body = f'<nav><a href="/">Home</a></nav><h1>All</h1>{count}<ul>{boxes}</ul><p>{link}</p>'
        return "text/html", f'<!doctype html><html lang="en"><title>All</title>{body}'

    def config(self, origin: str) -> dict[str, Any]:
        """Return the keys that read this design, as its owner would write them."""
        words, url = self.words, f"{origin}/list"
        fields = {name: each.config for name, each in self.item.fields.items() if each.config}
        config = {"fields": fields, **self.item.config}
        if self.layout == "library":
            return config | {"routes": [f"domain:{origin.split('/')[2].split(':')[0]}"]}
        if self.layout == "feed":
            return config | {"sources": [{"feed": url}]}
        if self.layout == "csv":
            fields["id"] = {"path": "id"}
            return config | {"sources": [{"url": url}], "key": ["id"]}
        if self.layout == "api":
            listing = {"items_path": words["results"], "link_path": "url", "follow_links": False}
            paging = {"next_path": words["next"], "total_path": words["total"]}
        else:
            listing = {"item_selector": f"li.{words['entry']}", "link_selector": "a"}
            if self.layout == "boxes":
                listing |= {"link_selector": "a.more", "follow_links": False}
            paging = {"next_selector": f"a.{words['next']}", "total_selector": f".{words['total']}"}
        paging = {key: each for key, each in paging.items() if self.has_count or "next" in key}
        return config | {"sources": [{"url": url, "pagination": paging}], "listing": listing}

    def redesigned(self, dice: Random, *, with_listing: bool) -> "Design":
        words = self.words
        if with_listing:
            words = {part: _new_name(part, dice) for part in words}
        is_data = self.layout in ("api", "csv")
        item = _with_new_keys(self.item, dice) if is_data else _with_new_markup(self.item, dice)
        return replace(self, item=item, words=words)


def first_design(layout: Layout, item: Site, dice: Random) -> Design:
    return Design(layout, item, _FIRST_WORDS, has_count=dice.random() < 0.5)


def csv_rows(name: str) -> Site:
    spots = {key: Spot('"', slot(key), '"') for key in ("title", "sku", "brand", "stock")}
    fields = {key: Field({"path": key}, "json", slot(key)) for key in spots}
    for key, inner in (("price", money_slot("price")), ("count", slot("count"))):
        spots[key] = Spot("", inner, "")
        fields[key] = Field({"path": key, "type": "number"}, "json", None)
    cells = [slot("id"), *(slot(f"spot_{key}") for key in spots), slot("code", "EUR")]
    return Site(name, ",".join(cells), spots, fields, layout="api")


def _new_name(part: str, dice: Random) -> str:
    if dice.random() < 0.4:
        return f"x{dice.getrandbits(20):05x}"
    return f"{dice.choice(_NEW_WORDS[part])}_{dice.randrange(2, 100)}"


def _with_new_keys(item: Site, dice: Random) -> Site:
    spots, fields = dict(item.spots), dict(item.fields)
    for name in dice.sample(sorted(spots), dice.randint(1, len(spots))):
        key, field = _new_name(name, dice), fields[name]
        opening = re.sub(r'^"\w+":', json.dumps(key) + ":", spots[name].opening)
        spots[name] = replace(spots[name], opening=opening)
        fields[name] = replace(field, config={**field.config, "path": key})
    return replace(item, spots=spots, fields=fields)


def _with_new_markup(item: Site, dice: Random) -> Site:
    """Give every class and id a new name, and every field a new element."""
    prefix, kept = f"{dice.choice('cjsu')}{dice.randrange(99)}", ("entry", "more")

    def renamed(names: re.Match[str]) -> str:
        old = names[0].split()
        return " ".join(n if n in kept else f"{prefix}-{Random(n).getrandbits(16):x}" for n in old)

    spots, fields = {}, dict(item.fields)
    for name, spot in item.spots.items():
        style, field = _new_name(name, dice), fields[name]
        tag = re.match(r"<([\w:-]+)", spot.opening)[1]
        if field.form != "cell":
            tag = dice.choice((tag, "div", "span") if name != "title" else ("h1", "h2", "div"))
        spots[name] = Spot(f'<{tag} class="{style}">', _NAMES.sub(renamed, spot.inner), f"</{tag}>")
        if field.form != "data":
            keys = {k: v for k, v in (field.config or {}).items() if k != "xpath"}
            fields[name] = replace(field, config=keys | {"selector": f".{style}"})
    template = _NAMES.sub(renamed, item.template)
    return replace(item, template=template, spots=spots, fields=fields, config={})
