"""Scores `bylgja new` on real product pages and listings, which it serves on loopback.

Run it with: python -m benchmarks.new DIR [products] [single] [listings]

DIR holds products.jsonl.xz, as for benchmarks.products, and listings.jsonl.xz. Each line of that
is a listing's `path`, `html` and `items` (titles by path), and its second page's `next_paths`,
`next_html` and `next_items`. The pages call their site own.example, and any other other.example.
"""

import argparse
import html
import json
import lzma
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.parse import quote, unquote, urlsplit

from benchmarks.products import FIELDS, Row, f1_scores
from bylgja.authoring.configtext import ConfigText
from bylgja.authoring.inputs import PageError, open_client
from bylgja.authoring.new.command import propose
from bylgja.authoring.new.plans import ConfigDoubt
from bylgja.authoring.preview.pages import Previewer
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.pace import Pacer
from bylgja.model.errors import BylgjaError

JOBS = ("products", "single", "listings")
_MOST_LISTING_PAGES = 4

PageAt = Callable[[str], str | None]


@dataclass(frozen=True)
class Outcome:
    """The result of one `new`. `records` has the values by path."""

    records: Mapping[str, Row]
    doubts: tuple[ConfigDoubt, ...] = ()
    config: str = ""  # empty if `new` refused
    is_right: bool = False


def rows(file: Path) -> list[Row]:
    with lzma.open(file) as lines:
        return [json.loads(line) for line in lines if line.strip()]


@contextmanager
def serving(page_at: PageAt) -> Iterator[str]:
    """Serve the pages, with every host that they name replaced by this server."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = None if self.path == "/robots.txt" else page_at(unquote(self.path))
            text = (page or "").replace("own.example", f"127.0.0.1:{port}")
            body = text.replace("other.example", f"localhost:{port}/other").encode(errors="replace")
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.shutdown()


@contextmanager
def _unpaced() -> Iterator[None]:
    start = Pacer.__init__

    def without_limit(self: Pacer, options: object, *rest: object) -> None:
        start(self, replace(options, rate_limit=0), *rest)  # type: ignore[arg-type, type-var]

    with patch.object(Pacer, "__init__", without_limit):
        yield


def outcome_of(path: str, page_at: PageAt, reads_details: bool = True) -> Outcome:
    """Run `new` on the path, and read the site with its config as a crawl would."""
    with serving(page_at) as site, TemporaryDirectory() as home, _unpaced():
        workspace = Workspace(Path(home), {})
        try:
            made = propose(workspace, "site", site + quote(path, "/?=&,;:+@"))
        except BylgjaError:
            return Outcome({})
        source = ConfigText(made.file, made.text).source(workspace)
        return Outcome(dict(_records(workspace, source, reads_details)), made.doubts, made.text)


def _records(
    workspace: Workspace, source: Source, reads_details: bool
) -> Iterator[tuple[str, Row]]:
    previewer = Previewer(source)
    steps = list(previewer.extractor.first_steps())
    with open_client(workspace, source) as client:
        for step in steps:
            page = client.get(step.request)
            if isinstance(page, PageError):
                continue
            _, read, listed = previewer.listing(step, page)
            if listed and read.next and step.number < _MOST_LISTING_PAGES:
                steps.append(read.next)
            for each in listed:
                link = None if each.entry.is_whole or not reads_details else each.entry.link
                detail = client.detail(link, from_public=False) if link else None
                if not isinstance(detail, PageError):
                    record = previewer.record(each, detail)
                    parts = urlsplit(record.url)
                    path = unquote(parts.path + (f"?{parts.query}" if parts.query else ""))
                    yield path, {name: field.value for name, field in record.fields.items()}


def shop(pages: Sequence[Row]) -> Outcome:
    """Put one shop's pages behind a plain listing. The records are by the pages' ids."""
    site = {f"/item/{page['id']}": page["html"] for page in pages}
    if len(site) == 1:  # A list needs two items.
        site["/item/twin"] = pages[0]["html"]
    links = "".join(f'<li><a class="go" href="{p}">Entry {n}</a></li>' for n, p in enumerate(site))
    outcome = outcome_of("/all", (site | {"/all": f"<h1>All</h1><ul>{links}</ul>"}).get)
    return _judged(
        outcome, pages, {p.removeprefix("/item/"): r for p, r in outcome.records.items()}
    )


def single(page: Row) -> Outcome:
    outcome = outcome_of(page["path"], {page["path"]: page["html"]}.get)
    records = list(outcome.records.values())
    return _judged(outcome, [page], {page["id"]: records[0]} if len(records) == 1 else {})


def _judged(outcome: Outcome, pages: Sequence[Row], records: Mapping[str, Row]) -> Outcome:
    """A config is right only if every value on every page is."""

    def is_right(page: Row, name: str) -> bool:
        record = records.get(page["id"], {})
        is_rightly_empty = not page["truth"][name] and record.get(name) is None
        return is_rightly_empty or f1_scores([page], [record])[name] == 1

    verdicts = (is_right(page, name) for page in pages for name in FIELDS)
    return replace(outcome, records=records, is_right=all(verdicts))


def listing(row: Row) -> Outcome:
    """Right is 90% of the first page's items, 90% precision, and most of the second page's."""
    titles = row["next_items"] | row["items"]
    site = dict.fromkeys(row["next_paths"], row["next_html"]) | {row["path"]: row["html"]}

    def page_at(path: str) -> str:
        return site.get(path) or f"<h1>{html.escape(titles.get(path) or path)}</h1><p>Text.</p>"

    outcome = outcome_of(row["path"], page_at, reads_details=False)
    found, first = set(outcome.records), set(row["items"])
    later = set(row["next_items"]) - first
    has_pages = row["next_paths"] and 2 * len(later) > len(row["next_items"])
    has_items = len(found & first) >= 0.9 * len(first)
    is_precise = len(found & set(titles)) >= 0.9 * len(found)
    is_paged = not has_pages or 2 * len(found & later) > len(later)
    return replace(outcome, is_right=has_items and is_precise and is_paged)


def scores(pages: Sequence[Row], outcomes: Sequence[Outcome]) -> dict[str, float]:
    records = {key: record for each in outcomes for key, record in each.records.items()}
    return f1_scores(pages, [records.get(page["id"], {}) for page in pages])


def _doubted(outcomes: Sequence[Outcome]) -> str:
    counts = Counter((e.is_right, bool(e.doubts)) for e in outcomes if e.config)
    parts = (
        f"{counts[right, True]} of {counts[right, True] + counts[right, False]} {word} configs"
        for right, word in ((False, "wrong"), (True, "right"))
    )
    return f"doubts on {' and '.join(parts)}; {sum(not e.config for e in outcomes)} refused"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds the two .jsonl.xz files")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("-v", action="store_true", help="print each wrong or doubted config")
    arguments = parser.parse_args()
    for job in arguments.jobs or JOBS:
        file = arguments.folder / f"{'listings' if job == 'listings' else 'products'}.jsonl.xz"
        if job not in JOBS or not file.is_file():
            parser.error(f"{file} does not exist." if job in JOBS else f"{job} is not a job.")
        pages = rows(file)
        if job == "listings":
            outcomes = list(map(listing, pages))
            result = f"{sum(each.is_right for each in outcomes)} of {len(pages)} right"
        else:
            shops = defaultdict(list)
            for page in pages:
                shops[page["shop"]].append(page)
            outcomes = list(map(shop, shops.values()) if job == "products" else map(single, pages))
            result = "F1 " + ", ".join(f"{n} {v:.3f}" for n, v in scores(pages, outcomes).items())
        print(f"{job}: {result}; {_doubted(outcomes)}", flush=True)
        for number, each in enumerate(outcomes if arguments.v else ()):
            if each.doubts or not each.is_right:
                print(f"  {number}: {'right' if each.is_right else 'wrong'}", *each.doubts)


if __name__ == "__main__":
    main()
