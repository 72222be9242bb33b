"""Rules for fields that a schema cannot state: keys that belong together, names that must exist."""

from collections.abc import Iterator

from bylgja.config.source import Field, Source
from bylgja.config.source.build import uses_value
from bylgja.model.errors import Problem, did_you_mean

# key: (the kinds of `retrieve` that use it, those that cannot do without it)
_KEYS_OF_RETRIEVE = {
    "attr": (("attr", "regexp", "regexpall", "json"), ("attr",)),
    "pattern": (("regexp", "regexpall"), ("regexp", "regexpall")),
    "key_selector": (("batch_fields",), ("batch_fields",)),
    "value_selector": (("batch_fields",), ("batch_fields",)),
    "expression": (("stage",), ("stage",)),
    "path": (("json", "jsonld", "plaintext", "regexp", "regexpall"), ("json", "jsonld")),
}
_KEYS_OF_TYPE = {
    "decimal_separator": ("number", "integer"),
    "date_format": ("date", "datetime"),
    "date_order": ("date", "datetime"),
    "language": ("number", "integer", "date", "datetime"),
}


def field_problems(source: Source) -> Iterator[Problem]:
    names = (*source.listing_names, *source.page_names)
    for group, fields, is_on_page in _groups(source):
        for field in fields:
            for key, message in (*_stray_keys(field), *_gaps(field, is_on_page)):
                yield Problem(source.file, f"{group}.{field.name}{key}", message)
            yield from _unknown(source, f"{group}.{field.name}.deps", field.deps, names)
    yield from _unknown(source, "key", source.key, names)
    required = source.health.required_fields
    yield from _unknown(source, "health.required_fields", required, source.field_names)
    read = (*(field.name for field in source.listing_fields), *source.page_names)
    if all(name.startswith("_") for name in read):
        advice = 'Add one whose name does not start with "_", such as "title": {"selector": "h1"}.'
        yield Problem(source.file, "fields", f"there is no field to store. {advice}")
    mapped = source.batch_fields.mapping if source.batch_fields else {}
    for label, name in mapped.items():
        if any(field.name == name for field in source.fields):
            message = f"'{name}' is also in \"fields\". Rename one of the two."
            yield Problem(source.file, f"batch_fields.mapping.{label}", message)


def boxes_are_records(source: Source) -> bool:
    listing = source.listing
    return bool(listing and listing.has_items and not (listing.has_links and listing.follow_links))


def _groups(source: Source) -> Iterator[tuple[str, tuple[Field, ...], bool]]:
    """Each group's key path, its fields, and whether they are read on a whole page."""
    for number, origin in enumerate(source.origins):
        for depth, level in enumerate(origin.follow):
            yield f"sources[{number}].follow[{depth}].fields", level.fields, False
    if source.listing:
        yield "listing.fields", source.listing.fields, False
    follows_links = not source.listing or source.listing.follow_links
    yield "fields", source.fields, follows_links and not boxes_are_records(source)


def _stray_keys(field: Field) -> Iterator[tuple[str, str]]:
    """Keys that would do nothing where they are."""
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


def _gaps(field: Field, is_on_page: bool) -> Iterator[tuple[str, str]]:
    for key, (_, kinds) in _KEYS_OF_RETRIEVE.items():
        if field.retrieve in kinds and not getattr(field, key):
            yield f".{key}", f'is missing: "retrieve": "{field.retrieve}" needs it. Add it.'
    has_place = field.selectors or field.xpath or field.path
    reads_element = field.retrieve in ("plaintext", "attr", "html") and (
        not field.stage or uses_value(field.stage)
    )
    if is_on_page and reads_element and not has_place:
        yield "", 'does not say where its value is. Add "selector", "xpath" or "path".'
    elif field.retrieve == "batch_fields" and not has_place:
        yield ".selector", "is missing. Add a selector for the rows."


def _unknown(
    source: Source, where: str, wanted: tuple[str, ...], names: tuple[str, ...]
) -> Iterator[Problem]:
    for name in wanted:
        if name not in names:
            yield Problem(source.file, where, no_such_field(name, names))


def no_such_field(name: str, names: tuple[str, ...]) -> str:
    advice = did_you_mean(name, names) or f" The fields are: {', '.join(names)}."
    return f"there is no field {name!r}.{advice}"
