"""Crawls a few of a source's live pages, and returns them small and without secrets."""

import gzip
import html
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from io import BytesIO

from bylgja.authoring.inputs import open_client
from bylgja.authoring.replay.playing import crawl_apart, request_name
from bylgja.authoring.replay.saved import SavedTest
from bylgja.config.inheritance import read_config
from bylgja.config.source import Source
from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.extract.decoding import gunzip
from bylgja.extract.errors import ParseError
from bylgja.fetch.fetcher import Fetcher
from bylgja.library.planning import urls_for
from bylgja.model import clock
from bylgja.model.errors import BylgjaError, UsageError
from bylgja.model.fetching import Failed, Outcome, Page, Request, Validators
from bylgja.model.files import format_named
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import Run, RunRequest
from bylgja.model.secrets import Secrets
from bylgja.store.store import open_store

_ITEMS = 3
_MOST_LISTINGS = 8
_MOST_REQUESTS = 40  # This is too few for a run to start its second parser.
_LARGEST_BYTES = 10_000_000
_LINES_BYTES = 20_000  # what is kept of a CSV or JSON Lines file
_MEDIA_BYTES = 256  # what is kept of a download that nothing reads
_MEDIA = ("image/", "audio/", "video/", "font/")
_SHORTEST_TOKEN = 12
_SHORTEST_MIXED_TOKEN = 6  # of letters and digits
_TOKEN_TAG = re.compile(rb"<(?:input|meta)\b[^<>]{0,2000}>", re.I)
_TOKEN_NAME = re.compile(rb"""\bname=["']?[^"'\s>]*(?:csrf|xsrf|authenticity|token|nonce)""", re.I)
_TOKEN_VALUE = re.compile(rb"""\b(?:value|content)=["']?([\w+/=.:-]+)""", re.I)
_SHAPING_KEYS = ("sources", "listing", "pages")


class _Recorder:
    """Passes a crawl's requests to the real fetcher, up to a limit, and keeps the outcomes."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self.outcomes: dict[Request, Outcome] = {}
        self.trusts, self.stop, self.warnings = fetcher.trusts, fetcher.stop, fetcher.warnings
        self.requests = 0

    def fetch(self, request: Request) -> Outcome:
        listings = sum(each.purpose == "listing" for each in self.outcomes)
        is_enough = request.purpose == "listing" and listings >= _MOST_LISTINGS
        if is_enough or len(self.outcomes) >= _MOST_REQUESTS:
            return Failed(request.url, "stopped", "a test saves only a few pages")
        outcome = self._fetcher.fetch(request)
        if not (isinstance(outcome, Failed) and outcome.kind == "stopped"):
            self.outcomes[request] = outcome
        return outcome


def record(workspace: Workspace, source: Source) -> tuple[SavedTest, Run]:
    """Return a test that has no records yet, and the run that fetched its pages."""
    urls = () if source.origins else _library_urls(workspace, source)
    at = clock.now().astimezone()
    with open_client(workspace, source, [each.url for each in urls]) as client:
        recorder = _Recorder(client.fetcher)
        run, _ = crawl_apart(source, recorder, at, urls, _ITEMS)
        cookies = client.fetcher.cookie_values()
    outcomes = {
        request: _small(request, each, source) for request, each in dict(recorder.outcomes).items()
    }
    return _without_secrets(workspace, source, at, outcomes, urls, cookies), run


def _library_urls(workspace: Workspace, source: Source) -> tuple[LibraryUrl, ...]:
    with open_store(workspace, create=False) as store:
        urls = urls_for(workspace, store, RunRequest(source.name, tags=()))
    if not urls:
        raise UsageError(
            f"No library URL is routed to {source.name}. Add one with: bylgja urls add"
        )
    return tuple(urls[:_ITEMS])


def _small(request: Request, outcome: Outcome, source: Source) -> Outcome:
    """Return the page unpacked, and cut if the rest of it is not needed."""
    if not isinstance(outcome, Page):
        return outcome
    body = outcome.spool.open().read(_LARGEST_BYTES + 1) if outcome.spool else outcome.body
    kind = format_named(outcome.url, outcome.content_type)
    if body.startswith(b"\x1f\x8b") and not (outcome.spool or source.download_names):
        try:
            body = gunzip(body, source.request.max_bytes)
        except ParseError:
            return outcome
    formats = {kind, *(origin.file.format for origin in source.origins if request.file_rule)}
    is_plain = b"\0" not in body[:_LINES_BYTES]
    if outcome.content_type.startswith(_MEDIA):
        body = body[:_MEDIA_BYTES]
    elif formats & {"csv", "jsonl"} and is_plain and len(body) > _LINES_BYTES:
        body = _first_lines(body, has_quoted_lines="csv" in formats)
    if len(body) > _LARGEST_BYTES:
        raise BylgjaError(
            f"{source.secrets.mask_url(outcome.url)} is over {_LARGEST_BYTES:,} bytes and cannot "
            "be cut, so it is too large for a test. Test a config that reads a smaller file."
        )
    return replace(outcome, body=body, spool=None, validators=Validators())


def _first_lines(body: bytes, has_quoted_lines: bool) -> bytes:
    """Cut at the end of a row, which in CSV is never inside quotes."""
    end = quotes = 0
    for number, line in enumerate(body.splitlines(keepends=True)):
        end, quotes = end + len(line), quotes + line.count(b'"') * has_quoted_lines
        if end > _LINES_BYTES and number > _ITEMS and not quotes % 2:
            break
    return body[:end]


def _without_secrets(
    workspace: Workspace,
    source: Source,
    at: datetime,
    outcomes: Mapping[Request, Outcome],
    urls: tuple[LibraryUrl, ...],
    cookies: set[str],
) -> SavedTest:
    pages = [each for each in outcomes.values() if isinstance(each, Page)]
    found = {*cookies, *(token for page in pages for token in _form_tokens(page.body))}
    tokens = sorted(filter(_is_token, found - set(source.secrets.values.values())))
    numbered = {f"SESSION_{number}": token for number, token in enumerate(tokens, 1)}
    secrets = Secrets({**numbered, **source.secrets.values})
    uses = fill_variables(read_config(source.file).document, workspace.variables).uses
    names = {use.name for use in uses if use.path[0] in _SHAPING_KEYS}
    given = {name: workspace.variables[name] for name in sorted(names) if workspace.setting(name)}
    whole = {value: f"${{{name}}}" for name, value in secrets.values.items()}
    return SavedTest(
        at=at,
        variables={
            n: whole.get(value.strip()) or secrets.mask(value) for n, value in given.items()
        },
        secret_names=tuple(secrets.values),
        outcomes={request_name(r, secrets): _masked(each, secrets) for r, each in outcomes.items()},
        urls=tuple(replace(each, url=secrets.mask(each.url)) for each in urls),
    )


def _form_tokens(body: bytes) -> Iterator[str]:
    for tag in _TOKEN_TAG.findall(body):
        if _TOKEN_NAME.search(tag) and (value := _TOKEN_VALUE.search(tag)):
            yield value[1].decode()


def _is_token(value: str) -> bool:
    """A cookie such as `currency=EUR` is no secret, and masking it would damage the pages."""
    has_letter, has_digit = (any(map(test, value)) for test in (str.isalpha, str.isdigit))
    return has_letter and len(value) >= (_SHORTEST_MIXED_TOKEN if has_digit else _SHORTEST_TOKEN)


def _masked(outcome: Outcome, secrets: Secrets) -> Outcome:
    outcome = replace(outcome, url=secrets.mask(outcome.url))
    if not isinstance(outcome, Page):
        return outcome
    body = outcome.body
    if b"\0" not in body[:1024] and not body.startswith(b"%PDF"):
        # This keeps every other byte as it is, whatever the page's encoding.
        text = body.decode(errors="surrogateescape")
        for name, value in secrets.values.items():
            for spelling in {html.escape(value), html.escape(value, quote=False)} - {value}:
                text = text.replace(spelling, f"${{{name}}}")
        body = secrets.mask(text).encode(errors="surrogateescape")
    elif any(secrets.mask_data(text) != text for text in _texts_in(body)):
        raise BylgjaError(
            f"{outcome.url} holds a secret or a session token, which cannot be masked in a binary "
            "file, so nothing was saved. Test a config that reads a copy without it."
        )
    return replace(
        outcome, body=body, next_link=outcome.next_link and secrets.mask(outcome.next_link)
    )


def _texts_in(binary: bytes) -> Iterator[str]:
    """Yield the file and what it packs as text. Without zero bytes, UTF-16 reads as ASCII."""
    parts, room = [binary], 10 * _LARGEST_BYTES
    with suppress(OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
        if binary.startswith(b"\x1f\x8b"):
            parts.append(gzip.GzipFile(fileobj=BytesIO(binary)).read(room))
        else:
            with zipfile.ZipFile(BytesIO(binary)) as archive:
                for member in archive.infolist():
                    parts.append(archive.open(member).read(room))
                    room -= len(parts[-1])
    return (part.replace(b"\0", b"").decode(errors="replace") for part in parts)
