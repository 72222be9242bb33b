"""Carries out the further requests of a run, each once, for all the visits that want it."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace

from bylgja.config.workspace import Workspace
from bylgja.crawl.further.answers import AnswerCache, Recent
from bylgja.crawl.further.copies import PageCopies
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.extract.further.pages import (
    Absent,
    Answer,
    FurtherReader,
    Need,
    PagesRead,
    Unanswered,
)
from bylgja.fetch.hosts import AllowedHosts
from bylgja.model.extraction import Reading
from bylgja.model.fetching import Failed, NotModified, Outcome, Page, Request
from bylgja.model.urls import host_of
from bylgja.store.cache import SourceCache
from bylgja.store.files import Downloads, SavedFile

_MOST_RECENT_BYTES = 4_000_000
_SLASH_ADVICE = (
    "A value with a slash was filled into a further page's URL, where it became %2F. If the slash "
    'belongs to the path, make the whole URL with an expression, and write "url": "{that_field}".'
)


@dataclass(eq=False, slots=True)
class FurtherRequest:
    """One request for a further page or a file, with all that is waiting for it."""

    request: Request
    readers: list[PagesRead]  # Several `pages` of a config may have the same URL.
    file: Need | None = None
    saved: SavedFile | None = None  # What the file's URL gave in an earlier run.
    may_be_copied: bool = False
    copy: Page | None = None  # What the page's URL gave in an earlier run.


class FurtherRequests:
    """`on_answer` is called once for each thing that `ask` could not answer at once."""

    def __init__(
        self,
        workspace: Workspace,
        job: Job,
        readers: Mapping[str, FurtherReader],
        parser: Parser,
        stats: RunStats,
        cache: SourceCache,
        on_answer: Callable[[Need, Answer], None],
    ) -> None:
        self._source, self._refetches = job.source, job.run_request.refetch
        self._readers, self._parser, self._stats = readers, parser, stats
        self._on_answer = on_answer
        # A library URL may be on any host, and a relative URL in `pages` then leads there too.
        self._named_hosts = None
        if job.is_library and self._source.secrets.values:
            self._named_hosts = AllowedHosts(self._source, trusted_hosts=job.trusted_origins())
        self._downloads = Downloads(workspace, self._source.name)
        self._copies = PageCopies(self._source, cache)
        self._answers = AnswerCache(workspace.data_dir)
        self._outcomes: Recent[Outcome] = Recent(_MOST_RECENT_BYTES, fewest=1)
        self._open: dict[Hashable, FurtherRequest] = {}
        self._unsent: deque[FurtherRequest] = deque()
        self.known_answer = self._answers.get
        self.close = self._answers.close

    def ask(self, wanted: Need) -> None:
        """Start on something that has no known answer and has not been asked for."""
        if wanted.page is not None:
            self._read_on(self._readers[wanted.page].start(wanted))
            return
        saved = self._downloads.find(self._source.secrets.mask_url(wanted.request.url))
        request = wanted.request
        if saved and not self._refetches:
            request = replace(request, validators=saved.validators)
        self._unsent.append(FurtherRequest(request, [], wanted, saved))

    def next_request(self) -> FurtherRequest | None:
        if not self._unsent:
            return None
        unsent = self._unsent.popleft()
        if unsent.may_be_copied and not self._refetches:
            unsent.copy = self._copies.load(unsent.request)
        if unsent.copy:
            unsent.request = replace(unsent.request, validators=unsent.copy.validators)
        return unsent

    def receive(self, sent: FurtherRequest, outcome: Outcome) -> None:
        if sent.file:
            self._answer(sent.file, self._saved(sent, outcome))
            return
        if sent.copy and isinstance(outcome, NotModified):
            outcome = sent.copy
        elif sent.may_be_copied and isinstance(outcome, Page):
            self._copies.keep(sent.request, outcome)
        address = _address(sent.request, sent.may_be_copied)
        del self._open[address]
        self._outcomes.add(address, outcome, len(outcome.body) if isinstance(outcome, Page) else 0)
        for read in sent.readers:
            self._read_on(read)

    def _read_on(self, read: PagesRead) -> None:
        """Read the pages that are at hand, until there is an answer or a request is needed."""
        wanted = read.wanted
        assert wanted.page is not None
        reader = self._readers[wanted.page]
        while outcome := self._outcomes.get(_address(read.step.request, reader.may_be_copied)):
            assert not isinstance(outcome, NotModified)  # Its copy has taken its place.
            self._parser.last_url = outcome.url
            result = self._parser.interruptible(reader.advance, read, outcome)
            if isinstance(outcome, Page):
                has_failed = isinstance(result, Unanswered)
                if has_failed:  # A page that was cut short may keep its date once it is whole.
                    self._copies.drop(read.step.request)
                file = self._stats.samples.further(wanted.page, read.step, outcome, has_failed)
                if file and isinstance(result, Unanswered):
                    result = replace(result, message=f"{result.message} (page saved as {file})")
            if not isinstance(result, PagesRead):
                self._answer(wanted, result)
                return
            read = result
        request = read.step.request
        if self._would_leak(request):
            message = (
                f"pages.{wanted.page}: was not requested, because it would send a secret to "
                f"{host_of(request.url)}. If that host may see it, add the host to `routes`"
            )
            url = self._source.secrets.mask_url(request.url)
            self._answer(wanted, Unanswered(url, "offsite", message))
            return
        address = _address(request, reader.may_be_copied)
        if address not in self._open:
            self._open[address] = FurtherRequest(request, [], may_be_copied=reader.may_be_copied)
            self._unsent.append(self._open[address])
        self._open[address].readers.append(read)

    def _would_leak(self, request: Request) -> bool:
        if self._named_hosts is None or self._named_hosts.allows(request.url):
            return False
        sent = f"{request.url} {request.body or ''}"
        return self._source.secrets.mask(sent) != sent

    def _saved(self, sent: FurtherRequest, outcome: Outcome) -> Answer:
        saved, url = sent.saved, self._source.secrets.mask_url(sent.request.url)
        if isinstance(outcome, Page):
            if fault := self._stand_in(outcome, saved):
                return Unanswered(url, "blocked", f"download: {fault} came in place of the file")
            saved = self._downloads.save(url, outcome, self._source.stored_url(outcome.url))
        elif isinstance(outcome, Failed) and outcome.is_gone:
            return Absent(url)
        elif not isinstance(outcome, NotModified):
            return Unanswered(url, outcome.kind, f"download: {outcome.message}")
        assert saved is not None
        return Reading(url, self._downloads.value_of(url, saved))

    def _stand_in(self, page: Page, before: SavedFile | None) -> str | None:
        """Name what a site has sent with a status of 200 instead of a file, if it has."""
        if "html" not in page.content_type.lower():
            return None
        if before and before.content_type and "html" not in before.content_type:
            return "a web page"
        return "a block page" if self._parser.looks_blocked(page) else None

    def _answer(self, wanted: Need, answer: Answer) -> None:
        if isinstance(answer, Unanswered):
            self._stats.error(answer.url, answer.kind, answer.message)
        elif isinstance(answer, Absent):
            self._stats.note("absent", answer.url)
            has_slash = "%2F" in answer.url.partition("?")[0] and "%2F" not in wanted.url_template
            if wanted.page and has_slash and _SLASH_ADVICE not in self._stats.warnings:
                self._stats.warnings.append(_SLASH_ADVICE)
        self._answers.add(wanted, answer)
        self._on_answer(wanted, answer)


def _address(request: Request, may_be_copied: bool) -> Hashable:
    return (
        request.method,
        request.url,
        request.body,
        request.headers,
        request.from_public,
        may_be_copied,
    )
