"""The first requests of one of a config's `sources`: one for each combination of its `each`."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from bylgja.config.source import EachList, Origin
from bylgja.config.source.dates import RunTimes, date_value
from bylgja.config.source.placeholders import names_in
from bylgja.extract.templates import fill_json, fill_url
from bylgja.model.records import Value, Values

_UP_TO_PATH = re.compile(r"(?:[^/]*//)?(?:\{[^{}]*\}|[^/?#])*")


def dates_of(origin: Origin, times: RunTimes) -> dict[str, Value]:
    """Return the value of each date placeholder that the origin uses."""
    return {name: date_value(name, times, origin.timezone) for name in origin.dates}


def combinations(lists: Sequence[EachList], dates: Values) -> Iterator[dict[str, Value]]:
    """Yield every combination, with the last list changing fastest. No lists give an empty one."""
    filled = ([fill_json(value, dates) for value in each.values] for each in lists)
    for values in product(*filled):
        yield {each.name: value for each, value in zip(lists, values, strict=True)}


def host_names(origin: Origin) -> tuple[str, ...]:
    """Return the names of the placeholders that stand before the path of the origin's URL."""
    start = _UP_TO_PATH.match(origin.url)
    return names_in(start and start[0])


def start_urls(origins: Sequence[Origin]) -> Iterator[str]:
    """Yield a URL for each host at which a crawl starts. Its path may still hold placeholders."""
    for origin in origins:
        names = host_names(origin)
        for values in combinations([each for each in origin.each if each.name in names], {}):
            yield fill_url(origin.url, values)
