"""What a config needs to find on a page: when `auto` takes the browser, and what it waits for."""

from dataclasses import dataclass

from bylgja.config.source import Field, Source
from bylgja.model.fetching import Purpose

_JSON_LD = 'script[type="application/ld+json"]'


@dataclass(frozen=True, slots=True)
class Need:
    """Met by any one of its selectors."""

    selectors: tuple[str, ...]
    xpath: str | None = None
    needs_text: bool = False  # an empty placeholder does not meet it
    is_required: bool = False


def needs_of(source: Source, purpose: Purpose) -> tuple[Need, ...]:
    listing = source.listing
    if purpose != "listing" or listing is None or not (listing.has_items or listing.probe_selector):
        rows = [Need((source.batch_fields.selector,))] if source.batch_fields else []
        fields = (need for need in map(_field_need, source.fields) if need.selectors or need.xpath)
        return (*fields, *rows)
    if listing.probe_selector:
        return (Need((listing.probe_selector,), is_required=True),)
    # The page may as well be one of the indexes that lead to the listing.
    indexes = [level.link_selector for origin in source.origins for level in origin.follow]
    # A link such as `a` means something only in its box, and a box may be an empty placeholder.
    selectors = filter(None, (listing.item_selector, listing.link_selector))
    of_page = [each for each in selectors if not each.lstrip().startswith((">", ":scope"))]
    return tuple(Need((each, *indexes), is_required=True) for each in of_page)


def _field_need(field: Field) -> Need:
    selectors = field.selectors or ((_JSON_LD,) if field.retrieve == "jsonld" else ())
    return Need(selectors, field.xpath, field.attr is None, field.required)
