"""The building blocks of the practice site: its look, a request, a reply and the page layout."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from importlib.resources import files

LAST_DAY = 365
PAGE_SIZE = 12
ACCOUNT = {"user": "guest", "password": "open-sesame"}
NOTICE = "A practice site for bylgja. Every company, product and job on it is invented."

# The redesign renames these on detail pages. The values stay, and so do the listings' links.
_NEW_CLASSES = {
    "price": "amount-now",
    "list-price": "amount-was",
    "stock": "availability",
    "about": "profile-text",
    "email": "contact-link",
    "salary": "pay",
    "employer": "hiring-org",
}


@dataclass(frozen=True, slots=True)
class Look:
    """The day that the site shows, and its design."""

    day: int = 1
    is_redesigned: bool = False

    def __str__(self) -> str:
        return f"day {self.day}, in its {'new' if self.is_redesigned else 'first'} design"

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Look":
        """Raise ValueError if the text does not describe a look."""
        match json.loads(text):
            case {"day": int(day), "is_redesigned": bool(is_redesigned)} if 1 <= day <= LAST_DAY:
                return cls(day, is_redesigned)
        raise ValueError("not a look")


@dataclass(frozen=True, slots=True)
class SiteRequest:
    base: str  # `http://127.0.0.1:PORT`
    path: str
    look: Look = Look()
    method: str = "GET"
    values: Mapping[str, str] = field(default_factory=dict)  # of the query and the body
    cookies: str = ""
    authorization: str = ""

    def number(self, name: str, default: int) -> int:
        text = self.values.get(name, "")
        return int(text) if re.fullmatch("[0-9]{1,9}", text) else default

    def css(self, name: str) -> str:
        """Return the class that the current design uses in place of `name`."""
        return _NEW_CLASSES[name] if self.look.is_redesigned else name


@dataclass(frozen=True, slots=True)
class Reply:
    body: str | bytes
    content_type: str = "text/html"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def page(request: SiteRequest, title: str, content: str, status: int = 200) -> Reply:
    return Reply(
        f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)} · Practice site</title>
<link rel="stylesheet" href="/style.css">
<link rel="icon" href="data:,">
</head>
<body{' class="redesigned"' if request.look.is_redesigned else ""}>
<header>
<a href="/">Practice site</a>
<nav><a href="/travel/">Travel</a> <a href="/shop/">Shop</a> <a href="/jobs/">Jobs</a></nav>
</header>
<p class="notice">{NOTICE}</p>
<main>
{content}
</main>
</body>
</html>
""",
        status=status,
    )


def asset(name: str) -> str:
    return (files("bylgja.practice") / "assets" / name).read_text(encoding="utf-8")


def not_found(request: SiteRequest) -> Reply:
    return page(request, "Not found", "<h1>Not found</h1><p>There is no such page today.</p>", 404)


def json_reply(value: object, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(json.dumps(value, indent=1), "application/json", headers=headers or {})


def json_error(status: int, message: str) -> Reply:
    return Reply(json.dumps({"error": message}), "application/json", status)


def json_script(value: object, attributes: str = 'type="application/ld+json"') -> str:
    text = json.dumps(value).replace("<", "\\u003c")
    return f"<script {attributes}>{text}</script>"


def cards(request: SiteRequest, markup: Sequence[str]) -> str:
    """Return the requested page of a list, with links to the previous and next pages."""
    number = max(request.number("page", 1), 1)
    shown = markup[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    if not shown:
        return '<p class="empty">No more results.</p>'
    links = [f'<a rel="prev" href="?page={number - 1}">Previous</a>'] if number > 1 else []
    links.append(f"<span>Page {number}</span>")
    if number * PAGE_SIZE < len(markup):
        links.append(f'<a rel="next" href="?page={number + 1}">Next</a>')
    items = "\n".join(shown)
    return f'<ul class="cards">\n{items}\n</ul>\n<nav class="pages">{" ".join(links)}</nav>'


def tags(css_class: str, words: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(word)}</li>" for word in words)
    return f'<ul class="tags {css_class}">{items}</ul>'


def facts(rows: Mapping[str, object]) -> str:
    cells = (f"<tr><th>{name}</th><td>{escape(str(rows[name]))}</td></tr>" for name in rows)
    return f'<table class="facts">{"".join(cells)}</table>'
