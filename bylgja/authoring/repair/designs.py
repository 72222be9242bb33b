"""Lets a config read a site that shows an old and a new design at once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import cssselect

from bylgja.authoring.analysis.values import read
from bylgja.authoring.repair.choice import Failures
from bylgja.authoring.repair.sampling import Case, PageSampler
from bylgja.authoring.repair.tables import has_stored_rows
from bylgja.config.source import Field, Source
from bylgja.model.records import is_filled

_REDESIGNED_PAGES = 5  # whose stored values are likely to be current


def has_lost_values(source: Source, case: Case) -> bool:
    """Return whether the config finds nothing for a stored value that is not optional."""
    rules = (each for each in source.fields if not each.optional and each.retrieve != "stage")
    stored = (each for each in rules if is_filled(case.wanted.get(each.name)))
    if any(not is_filled(read(rule, case.sample)) for rule in stored):
        return True
    return bool(source.batch_fields and not has_stored_rows(source.batch_fields, case))


def seek_new_design(source: Source, sampler: PageSampler, failures: Failures) -> None:
    """Fetch more pages, if too few of those in a new design can still show their stored values."""
    if failures.is_partial and any(has_lost_values(source, case) for case in sampler.cases):
        sampler.seek(
            lambda c: c.record.url not in failures.stale_urls and has_lost_values(source, c),
            _REDESIGNED_PAGES,
        )


def with_designs(source: Source, cases: Sequence[Case], failures: Failures) -> list[Case]:
    """Mark the cases that are in a new design, and those whose values may have changed."""
    return [
        replace(
            case,
            is_redesigned=failures.is_partial and has_lost_values(source, case),
            may_be_stale=case.record.url in failures.stale_urls,
        )
        for case in cases
    ]


def either(first: Field, second: Field, way: Field) -> Field | None:
    """Return `way` with the places of both fields, or None if one field cannot have them both.

    Selectors are tried in order. An XPath reads whichever comes first on the page.
    """
    pair = (first, second)
    if not all(each.selectors or each.xpath for each in pair) or first.path != second.path:
        return None
    attrs = [each.attr for each in pair]
    if first.attr == second.attr:
        attrs = [None, None]
    elif any(each.retrieve not in ("plaintext", "attr", "regexp") for each in pair):
        return None
    else:
        way = replace(way, attr=None, retrieve="regexp" if way.pattern else "plaintext")
    places = list(zip(pair, attrs, strict=True))
    if first.selectors and second.selectors:
        css = (_with_attr(css, attr) for each, attr in places for css in each.selectors)
        return replace(way, selectors=tuple(dict.fromkeys(css)), xpath=None)
    with suppress(cssselect.SelectorError):
        paths = (f"({_xpath(e)})/@{attr}" if attr else _xpath(e) for e, attr in places)
        return replace(way, selectors=(), xpath=" | ".join(paths))
    return None


def _with_attr(css: str, attr: str | None) -> str:
    return ", ".join(f"{each.strip()}::attr({attr})" for each in css.split(",")) if attr else css


def _xpath(rule: Field) -> str:
    """Raises SelectorError for a selector that XPath cannot express."""
    translator = cssselect.HTMLTranslator()
    return rule.xpath or translator.css_to_xpath(", ".join(rule.selectors), prefix=".//")
