"""Decides what each visit needs, and asks for each detail page once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bylgja.crawl.freshness import Freshness
from bylgja.crawl.frontier import Agenda
from bylgja.crawl.identity import Identities
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.second_parser import SecondParser
from bylgja.crawl.visits import AsListed, Fetched, Result, Skipped, Visit
from bylgja.model.extraction import Unreadable
from bylgja.model.fetching import NotModified, Outcome, Page, Request, Validators
from bylgja.model.urls import without_fragment


@dataclass(eq=False, slots=True)
class Asked:
    """One request for a detail page, and the visits that wait for it."""

    link: str
    validators: Validators
    visits: list[Visit] = field(default_factory=list)
    result: Result | None = None


class Details:
    def __init__(
        self,
        identities: Identities,
        agenda: Agenda,
        freshness: Freshness,
        parsing: Parsing,
        submit: Callable[[Asked, Request], None],
        is_shallow: bool,
    ) -> None:
        self._identities = identities
        self._agenda = agenda
        self._freshness = freshness
        self._parsing = parsing
        self._submit = submit
        self._is_shallow = is_shallow
        self._shared: dict[str, Asked] = {}
        self.second_parser: SecondParser[Asked] = SecondParser(parsing.source)
        self.parsing_for: list[Visit] = []

    def plan(self, visit: Visit) -> None:
        """Give the visit its result now, or ask for its page."""
        if isinstance(visit.listed, Unreadable):
            visit.result = visit.listed
        elif visit.key is None and not (self._identities.key_needs_page or visit.entry.is_whole):
            names = ", ".join(self._identities.missing(visit.values))
            visit.result = Unreadable("required", f"the key field {names} is empty in the listing")
        elif self._freshness.may_skip(visit):
            visit.result = Skipped()
        elif visit.entry.is_whole or (self._is_shallow and not visit.is_named):
            visit.result = AsListed()
        else:
            self._ask(visit)

    def receive(self, asked: Asked, outcome: Outcome) -> None:
        if not isinstance(outcome, Page):
            _deliver(asked, outcome)
        elif not self.second_parser.take(asked, outcome):
            self._parse(asked, outcome)
            self.collect()  # which makes room there for the next page

    def collect(self) -> None:
        """Take over what the second parser has read, or has handed back."""
        for asked, page, reading in self.second_parser.results():
            if reading is None:
                self._parse(asked, page)
            else:
                _deliver(asked, Fetched(page, reading))

    def _parse(self, asked: Asked, page: Page) -> None:
        self.parsing_for, began = asked.visits, time.thread_time()
        _deliver(asked, Fetched(page, self._parsing.detail(page)))
        self.parsing_for = []
        self.second_parser.count_parsing(time.thread_time() - began)

    def _ask(self, visit: Visit) -> None:
        assert visit.link and visit.entry.link
        validators = self._freshness.validators(visit)
        asked = self._shared.get(visit.link)
        if asked and _serves(asked, validators):
            visit.result = asked.result
            asked.visits += [] if asked.result else [visit]
            return
        others = self._agenda.sharing_page(visit)
        if any(self._freshness.validators(other) != validators for other in others):
            validators = Validators()
        asked = Asked(visit.link, validators, [visit])
        if self._identities.pages_are_shared:
            self._shared[visit.link] = asked
        url = without_fragment(visit.entry.link)
        self._submit(asked, Request(url, validators=validators, from_public=visit.entry.is_public))


def _deliver(asked: Asked, result: Result) -> None:
    for visit in asked.visits:
        visit.result = result
    if isinstance(result, Fetched):
        result = Fetched(replace(result.page, body=b""), result.reading)
    asked.visits, asked.result = [], result


def _serves(asked: Asked, validators: Validators) -> bool:
    """A 304 only speaks for the records that hold the validators it answered."""
    if asked.validators in (validators, Validators()):
        return True
    return asked.result is not None and not isinstance(asked.result, NotModified)
