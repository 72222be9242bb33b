"""One visit in the browser, from its first page through its steps and its Next buttons.

Whenever the page navigates, the client fetches the target, so that it passes the same checks as a
redirect. The target is then shown in the same window.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from bylgja.fetch.browser.chromium import Browser, Lease
from bylgja.fetch.browser.tab import Tab
from bylgja.fetch.browser.task import RenderTask, is_html
from bylgja.fetch.client import Client
from bylgja.fetch.failures import Failure
from bylgja.fetch.redirects import Hop, StopAt, hop_after_navigation
from bylgja.model.fetching import Failed, Interaction, Outcome, Page, Validators

_T = TypeVar("_T")


class _EndedError(Exception):
    """The visit cannot go on, and has this outcome."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class BrowserSession:
    """Starts with `shell`, the page that `hop` gave. One thread at a time may use it."""

    def __init__(
        self,
        browser: Browser,
        client: Client,
        make_task: Callable[[Page, Hop], RenderTask],
        hop: Hop,
        shell: Page,
    ) -> None:
        self._browser = browser
        self._client = client
        self._make_task = make_task
        self._first_hop = self._hop = hop
        self._shell = shell
        self._lease = Lease(make_task(shell, hop))
        self._stop_at: StopAt = None
        self._done: Interaction | None = None  # None until a page has been read
        self.has_crashed = False

    @property
    def can_go_on(self) -> bool:
        """Whether the window still shows the page that was read last."""
        return self._done is not None

    def leads_to(self, hop: Hop, wanted: Interaction) -> bool:
        """Whether further clicks in this window give the page that is wanted."""
        first, done = self._first_hop, self._done
        is_same_start = all(
            getattr(first, name) == getattr(hop, name)
            for name in ("url", "method", "body", "session")
        )
        return bool(
            is_same_start and done and done.steps == wanted.steps and done.clicks < wanted.clicks
        )

    def page_after(self, wanted: Interaction, stop_at: StopAt) -> Outcome:
        """Do what is left of the interaction, and return the page. Raises StoppedError."""
        done, self._done, self._stop_at = self._done, None, stop_at
        self._lease.has_state |= bool(wanted.steps or wanted.clicks)
        try:
            if done is None:
                for number, step in enumerate(wanted.steps):
                    name = f"steps[{number}] ({step.action} {step.selector!r})"
                    self._act(partial(Tab.perform, step=step), name)
                page = self._read(is_last=not wanted.clicks)
            for clicks in range((done.clicks if done else 0) + 1, wanted.clicks + 1):
                name = f"the click on {wanted.next_selector!r} for page {clicks + 1:,}"
                self._act(partial(Tab.turn_page, selector=wanted.next_selector or ""), name)
                page = self._read(is_last=clicks == wanted.clicks)
        except _EndedError as end:
            return end.outcome
        self._done = wanted
        return page

    def close(self) -> None:
        self._browser.release(self._lease)

    def _read(self, is_last: bool) -> Page:
        rendered, shell = self._act(Tab.read), self._shell
        # A script may change the address without a request, to one that robots.txt forbids.
        is_moved = self._lease.has_state and rendered.url != shell.url
        if is_moved and (refusal := self._client.check_allowed(self._moved_to(rendered.url))):
            raise _EndedError(refusal)
        if is_last and (why := rendered.unfinished):
            self._client.warn(f"the list at {shell.url} was not read to its end: {why}")
        return Page(
            rendered.url,
            rendered.body,
            "text/html; charset=utf-8",
            next_link=shell.next_link,
            is_public=shell.is_public,
            is_rendered=True,
            is_unfinished=rendered.unfinished is not None,
        )

    def _moved_to(self, url: str) -> Hop:
        return replace(self._hop, url=url, visited=(self._shell.url,))

    def _act(self, action: Callable[[Tab], Awaitable[_T | Hop | Failure]], name: str = "") -> _T:
        """Do the action, on whatever page the current one navigates to first."""
        while isinstance(result := self._browser.act(self._lease, action), Hop):
            self._navigate(result, name)
        if isinstance(result, Failure):
            self.has_crashed = result.kind == "browser" and result.is_transient
            cause = f"{name} failed: {result.cause}" if name else result.cause
            raise _EndedError(Failed(self._shell.url, result.kind, cause, result.status))
        self._hop = replace(self._hop, visited=())  # A form may post to one URL again and again.
        return result

    def _navigate(self, navigation: Hop, action_name: str) -> None:
        hop = hop_after_navigation(self._hop, self._shell.url, navigation)
        if isinstance(hop, Failure):
            raise _EndedError(Failed(self._hop.url, hop.kind, hop.cause))
        if self._stop_at and self._stop_at(hop.url):
            raise _EndedError(Page(hop.url, b""))
        outcome = self._client.get(hop, self._stop_at)
        if not isinstance(outcome, Page):
            raise _EndedError(outcome)
        if is_html(outcome):
            self._hop, self._shell = hop, outcome
            self._lease.task = self._make_task(outcome, hop)
        elif action_name and outcome.body:
            cause = f"{action_name} failed: {outcome.url} is not an HTML page"
            raise _EndedError(Failed(outcome.url, "step", cause))
        else:
            raise _EndedError(replace(outcome, validators=Validators()))
