"""The rules for `within`, for `exclude`, and for a field that has `fields` of its own."""

from collections.abc import Iterator, Sequence

from bylgja.config.source import Field, Listing, Within

_KeyMessages = Iterator[tuple[str, str]]  # the key path below the part checked, and the message
_DATA_KEYS = ("items_path", "link_path", "link_template")
_MARKUP_KEYS = ("item_selector", "link_selector")
_SHAPING_KEYS = ("type", "pattern", "expression", "key_selector", "min", "max", "matches")


def nesting_faults(field: Field) -> _KeyMessages:
    yield from _step_faults(field.within)
    if field.within:
        yield from _piece_faults(field)
    if field.exclude and not _reads_text(field):
        yield (
            ".exclude",
            "leaves parts out of an element's text, which is not read here. Remove it.",
        )
    if field.fields:
        yield from _object_faults(field)


def listing_within_faults(listing: Listing) -> _KeyMessages:
    yield from _step_faults(listing.within)
    if not listing.within:
        return
    kind = listing.within[-1].format
    wrong, right = (_DATA_KEYS, _MARKUP_KEYS) if kind == "html" else (_MARKUP_KEYS, _DATA_KEYS)
    for key in wrong:
        if getattr(listing, key):
            yield f".{key}", f'cannot read what "as": "{kind}" gives. Use "{right[0]}".'
    if not listing.has_items:
        yield "", 'finds no items in the piece. Add "link_selector" or "item_selector".'


def _step_faults(steps: Sequence[Within]) -> _KeyMessages:
    for number, step in enumerate(steps):
        where = f".within[{number}]" if len(steps) > 1 else ".within"
        has_selector = bool(step.selectors or step.xpath)
        if step.selectors and step.xpath:
            yield f"{where}.xpath", 'a step has either "selector" or "xpath". Remove one.'
        if step.path and (has_selector or step.attr):
            advice = "Write a list of two steps, one for each format."
            yield f"{where}.path", f"reads JSON, but the keys beside it read HTML. {advice}"
        elif number and (before := steps[number - 1].format) != "html":
            if has_selector or step.attr:
                yield where, f'the step before gives {before}, which is read with "path".'
        elif number and step.path:
            yield f"{where}.path", 'the step before gives html. Use "selector" or "xpath".'


def _piece_faults(field: Field) -> _KeyMessages:
    kind = field.within[-1].format
    has_selector = bool(field.selectors or field.xpath)
    if field.retrieve == "stage":
        yield ".within", 'is not read by "expression". To rework it, use "stage": "return value…".'
    elif kind == "html":
        if field.path and not has_selector and field.retrieve != "jsonld":
            yield ".path", 'cannot read what "as": "html" gives. Use "selector" or "xpath".'
    elif has_selector and not field.path:
        key = ".selector" if field.selectors else ".xpath"
        yield key, f'cannot read what "as": "{kind}" gives. Use "path", or move it into "within".'
    elif not has_selector and (field.attr or field.retrieve in ("jsonld", "html")):
        key = ".attr" if field.attr else ".retrieve"
        yield key, f'cannot read what "as": "{kind}" gives. Remove it.'


def _reads_text(field: Field) -> bool:
    if field.fields or any(step.format in ("table", "lines") for step in field.within):
        return True
    is_data = field.path and not (field.selectors or field.xpath)
    return not (field.attr or is_data or field.retrieve in ("jsonld", "stage"))


def _object_faults(field: Field) -> _KeyMessages:
    advice = 'Move it to one of the "fields" inside.'
    for key in (*_SHAPING_KEYS, *(("one_of",) if field.one_of else ())):
        if getattr(field, key) is not None:
            yield f".{key}", f'applies to one value, but "fields" makes an object. {advice}'
    if field.attr and not field.path:
        yield ".attr", f'{advice} For JSON in an attribute, use "within".'
    elif field.retrieve in ("html", "jsonld"):
        yield ".retrieve", f'cannot be combined with "fields". {advice}'
    if not field.stage and all(each.is_temporary for each in field.fields):
        yield ".fields", 'has no field to store. Add one whose name does not start with "_".'
    if field.is_temporary:
        for name, inner in field.parts():
            if inner.has_rules or inner.volatile:
                where = "".join(f".fields.{step}" for step in name)
                yield (
                    where,
                    f"is not stored, because {field.name!r} is temporary. Remove its rules.",
                )
