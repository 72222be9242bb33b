"""The rules for a config's fields that a schema cannot express.

Some keys must appear together, and some names must refer to fields that exist. A key that would do
nothing is an error.
"""

from collections.abc import Iterator, Sequence

from bylgja.config.keypath import KeyMessages
from bylgja.config.source import Field, Source, Within
from bylgja.config.source.build import uses_value
from bylgja.model.errors import Problem, did_you_mean

# For each key: the kinds of `retrieve` that use it, and the kinds that require it.
_KEYS_OF_RETRIEVE = {
    "attr": (("attr", "regexp", "regexpall", "json"), ("attr",)),
    "pattern": (("regexp", "regexpall"), ("regexp", "regexpall")),
    "key_selector": (("batch_fields",), ("batch_fields",)),
    "value_selector": (("batch_fields",), ("batch_fields",)),
    "expression": (("stage",), ("stage",)),
    "path": (
        ("json", "jsonld", "product", "plaintext", "regexp", "regexpall"),
        ("json", "jsonld", "product"),
    ),
}
_KEYS_OF_TYPE = {
    "decimal_separator": ("number", "integer"),
    "date_format": ("date", "datetime"),
    "date_order": ("date", "datetime"),
    "date_prefer": ("date", "datetime"),
    "language": ("number", "integer", "date", "datetime"),
}
_SHAPING_KEYS = ("type", "pattern", "expression", "key_selector", "min", "max", "matches")

NEVER_NUMBERS = ("boolean", "date", "datetime", "url")


def field_problems(source: Source) -> Iterator[Problem]:
    names = (*source.listing_names, *source.page_names)
    for group, fields, is_on_page in _field_groups(source):
        for field in fields:
            where = f"{group}.{field.name}"
            yield from _problems_of_field(
                source, where, field, is_on_page or bool(field.page), names
            )
    # A transform may add fields that the config does not name.
    yield from _unknown_fields(source, "key", () if source.transform else source.key, names)
    required = () if source.transform else source.health.required_fields
    yield from _unknown_fields(source, "health.required_fields", required, source.field_names)
    read = (*(field.name for field in source.listing_fields), *source.page_names)
    if all(name.startswith("_") for name in read) and not (read and source.transform):
        advice = 'Add one whose name does not start with "_", such as "title": {"selector": "h1"}.'
        yield Problem(source.file, "fields", f"there is no field to store. {advice}")
    mapped = source.batch_fields.mapping if source.batch_fields else {}
    for label, name in mapped.items():
        if any(field.name == name for field in source.fields):
            message = f"'{name}' is also in \"fields\". Rename one of the two."
            yield Problem(source.file, f"batch_fields.mapping.{label}", message)


def _problems_of_field(
    source: Source, where: str, field: Field, is_on_page: bool, names: tuple[str, ...]
) -> Iterator[Problem]:
    for key, message in (
        *_nesting_faults(field),
        *_unused_keys(field),
        *_missing_keys(field, is_on_page and not (field.within or field.fields)),
        *_value_rule_faults(field),
    ):
        yield Problem(source.file, where + key, message)
    yield from _unknown_fields(source, f"{where}.deps", field.deps, names)
    has_box = field.selectors or field.xpath or field.path or field.within
    names = (*(inner.name for inner in field.fields), *names)
    for inner in field.fields:
        place = f"{where}.fields.{inner.name}"
        yield from _problems_of_field(source, place, inner, is_on_page and not has_box, names)


def _field_groups(source: Source) -> Iterator[tuple[str, tuple[Field, ...], bool]]:
    """Yield each group's key path, its fields, and whether they are read on a whole page."""
    for number, origin in enumerate(source.origins):
        for depth, level in enumerate(origin.follow):
            yield (
                f"sources[{number}].follow[{depth}].fields",
                level.fields,
                not (level.has_items or level.is_json),
            )
    if source.listing:
        yield "listing.fields", source.listing.fields, False
    follows_links = not source.listing or source.listing.follow_links
    yield "fields", source.fields, follows_links and not source.boxes_are_records


def _value_rule_faults(field: Field) -> KeyMessages:
    given = [key for key in ("min", "max", "matches") if getattr(field, key) is not None]
    for key in (*given, *(("one_of",) if field.one_of else ())):
        if field.is_temporary:
            yield f".{key}", "judges stored values, and this field is not stored. Remove it."
        elif key in ("min", "max") and field.type in NEVER_NUMBERS:
            yield f".{key}", f'compares numbers, but "type" is {field.type}. Remove it.'
    if field.min is not None and field.max is not None and field.min > field.max:
        yield ".min", f'{field.min} is above "max", {field.max}, so no value could pass.'


def _unused_keys(field: Field) -> KeyMessages:
    for key, (kinds, _) in _KEYS_OF_RETRIEVE.items():
        if getattr(field, key) and field.retrieve not in kinds:
            advice = f'Set "retrieve": "{kinds[0]}", or remove it.'
            yield f".{key}", f'does nothing with "retrieve": "{field.retrieve}". {advice}'
    for key, types in _KEYS_OF_TYPE.items():
        if getattr(field, key) and field.type not in types:
            yield f".{key}", f'does nothing unless "type" is {" or ".join(types)}. Set the type.'
    if field.selectors and field.xpath:
        yield ".xpath", 'a field has either "selector" or "xpath". Remove one.'
    if field.retrieve == "stage" and (field.selectors or field.xpath):
        place = ".selector" if field.selectors else ".xpath"
        yield place, 'is not read by "expression". To rework it, use "stage": "return value…".'
    if field.deps and not (field.stage or field.expression):
        yield ".deps", 'does nothing without "stage" or "expression". Add one, or remove it.'
    if field.required and field.optional:
        yield ".optional", "a field cannot be both required and optional. Remove one."


def _missing_keys(field: Field, is_on_page: bool) -> KeyMessages:
    for key, (_, kinds) in _KEYS_OF_RETRIEVE.items():
        if field.retrieve in kinds and not getattr(field, key):
            yield f".{key}", f'is missing: "retrieve": "{field.retrieve}" needs it. Add it.'
    if field.retrieve == "product":
        yield from _product_faults(field, is_on_page)
    has_place = field.selectors or field.xpath or field.path
    reads_element = field.retrieve in ("plaintext", "attr", "html") and (
        not field.stage or uses_value(field.stage)
    )
    if is_on_page and reads_element and not has_place:
        yield "", 'does not say where its value is. Add "selector", "xpath" or "path".'
    elif field.retrieve == "batch_fields" and not has_place:
        yield ".selector", "is missing. Add a selector for the rows."


def _product_faults(field: Field, is_on_page: bool) -> KeyMessages:
    places = {"selector": field.selectors, "xpath": field.xpath, "within": field.within}
    for key in (key for key, value in places.items() if value):
        yield (
            f".{key}",
            'does nothing with "retrieve": "product", which needs none. Remove it.',
        )
    if not is_on_page:
        advice = 'Move the field to the "fields" that are read from each item\'s own page.'
        yield ".retrieve", f'"product" reads a whole page, and not a part of one. {advice}'


def _nesting_faults(field: Field) -> KeyMessages:
    yield from within_faults(field.within)
    if field.within:
        yield from _piece_faults(field)
    if field.exclude and not _reads_text(field):
        yield (
            ".exclude",
            "leaves parts out of an element's text, which is not read here. Remove it.",
        )
    if field.fields:
        yield from _object_faults(field)


def within_faults(steps: Sequence[Within]) -> KeyMessages:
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


def _piece_faults(field: Field) -> KeyMessages:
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


def _object_faults(field: Field) -> KeyMessages:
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


def _unknown_fields(
    source: Source, where: str, wanted: tuple[str, ...], names: tuple[str, ...]
) -> Iterator[Problem]:
    for name in wanted:
        if name not in names:
            yield Problem(source.file, where, no_such_field(name, names))


def no_such_field(name: str, names: tuple[str, ...]) -> str:
    advice = did_you_mean(name, names) or f" The fields are: {', '.join(names)}."
    return f"there is no field {name!r}.{advice}"
