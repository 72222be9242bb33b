"""Finds what could not run in a config's `pages` and `filter`."""

from collections.abc import Iterator
from contextlib import suppress

from bylgja.config.source import Source
from bylgja.extract.errors import RuleError
from bylgja.extract.fields.fieldset import Stage, is_computed
from bylgja.extract.further.filter import Filter
from bylgja.extract.further.plan import further_plan
from bylgja.model.errors import did_you_mean


def further_faults(source: Source) -> Iterator[tuple[str, str]]:
    """Yield a key path and a message for each circle, and for each fault of the filter."""
    with suppress(RuleError):  # A wrong expression is reported at its field.
        for field in filter(is_computed, (*source.listing_fields, *source.fields)):
            Stage(field)
        yield from _circle(source)
    if source.filter is None:
        return
    try:
        used = Filter(source.filter).names
    except RuleError as error:
        yield "filter", str(error)
        return
    known = sorted({*source.listing_names, *source.page_names})
    for name in sorted(used.difference(known)):
        if name in ("true", "false", "null"):
            yield "filter", f"Write True, False or None for '{name}', as in Python."
        else:
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            yield "filter", f"There is no field named '{name}'.{hint}"


def _circle(source: Source) -> Iterator[tuple[str, str]]:
    try:
        further_plan(source)
    except RuleError as error:
        yield "pages", str(error)
