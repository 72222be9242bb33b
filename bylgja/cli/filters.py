"""The options that choose records, which `search` and `export` share."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

import click

from bylgja.cli.options import Since, source_option
from bylgja.model.query import Query, Sort, parse_condition

_OPTIONS = (
    source_option,
    click.option("--vertical", metavar="NAME", help="Only the sources of this vertical."),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="A field, one of = != < <= > >= ~ and a value: 'price<100'. Repeat it for several.",
    ),
    click.option(
        "--since", type=Since(), help="Only records added, changed or removed since this time."
    ),
    click.option(
        "--include-removed", is_flag=True, help="Include records that are gone from the site."
    ),
    click.option("--sort", metavar="[-]FIELD", help="Sort by a field; prefix - for descending."),
    click.option("--fields", metavar="A,B", help="Only these fields, in this order."),
)


def with_query(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filter options to a command, and pass their values to it as `query`."""

    @wraps(command)
    def run(
        sources: tuple[str, ...],
        vertical: str | None,
        where: tuple[str, ...],
        since: datetime | None,
        include_removed: bool,
        sort: str | None,
        fields: str | None,
        **others: Any,
    ) -> None:
        names = (name.strip() for name in (fields or "").split(","))
        query = Query(
            conditions=tuple(map(parse_condition, where)),
            sources=sources,
            vertical=vertical,
            since=since,
            include_removed=include_removed,
            sort=Sort.parse(sort) if sort else None,
            fields=tuple(dict.fromkeys(filter(None, names))),
        )
        command(query=query, **others)

    for option in reversed(_OPTIONS):
        option(run)
    return run
