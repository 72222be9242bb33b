"""Finds the records that have left the site."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from bylgja.model.fetching import Failed, Outcome, Request
from bylgja.model.records import Record, Write

AskAll = Callable[[Iterable[tuple[Record, Request]]], Iterator[tuple[Record, Outcome]]]


@dataclass(slots=True)
class Absentees:
    """The live records that a complete run did not list."""

    gone: list[Record] = field(default_factory=list)  # their pages answer 404 or 410
    twice: list[Record] = field(default_factory=list)  # the complete run before missed them too
    marks: list[Write] = field(default_factory=list)  # so that the next one counts as the second


def sort_out(
    unlisted: Iterable[Record], ask_all: AskAll, url_of: Callable[[str], str]
) -> Absentees:
    """Ask once for each page. If the run is cut meanwhile, the rest are left for the next."""
    absentees, requests = Absentees(), []

    def marked(record: Record) -> Record:
        absentees.marks.append(Write(record, replace(record, times_unlisted=1)))
        return absentees.marks[-1].new

    for record in unlisted:
        if record.times_unlisted:
            absentees.twice.append(record)
        elif record.has_page:
            url, validators = url_of(record.url), record.validators
            request = Request(url, "file", validators=validators, from_public=record.is_public)
            requests.append((record, request))
        else:
            marked(record)
    for record, outcome in ask_all(requests):
        record = marked(record)
        if isinstance(outcome, Failed) and outcome.is_gone:
            absentees.gone.append(record)
    return absentees
