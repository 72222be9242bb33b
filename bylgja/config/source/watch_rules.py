"""Rules for `watch` that a schema cannot state. A rule that could never match is refused."""

from collections.abc import Iterator

from bylgja.config.source import Source, Watch
from bylgja.config.source.field_rules import no_such_field
from bylgja.model.errors import Problem, UsageError

Faults = Iterator[tuple[str, str]]  # key and message

_NEVER_NUMBERS = ("boolean", "date", "datetime", "url")


def watch_problems(source: Source) -> Iterator[Problem]:
    for number, rule in enumerate(source.watch):
        for key, message in (*_key_faults(source, rule), *_where_faults(source, rule)):
            yield Problem(source.file, f"watch[{number}].{key}", message)


def _key_faults(source: Source, rule: Watch) -> Faults:
    if rule.on == "removed" and not source.track_removals:
        yield "on", 'no record is ever removed here. Set "track_removals": true, or drop the rule.'
    if rule.on != "changed":
        for key in ("field", "by_percent"):
            if getattr(rule, key) is not None:
                yield key, f'does nothing with "on": "{rule.on}". Use "where", or remove it.'
        return
    if rule.field is not None and rule.field not in source.field_names:
        yield "field", no_such_field(rule.field, source.field_names)
    elif rule.field in source.volatile_names:
        yield "field", f"{rule.field!r} is volatile, so it never counts as changed. Remove that."
    if rule.by_percent is not None and (fault := _percent_fault(source, rule)):
        yield "by_percent", fault


def _percent_fault(source: Source, rule: Watch) -> str | None:
    if rule.field is None:
        return 'needs "field", to say which number is meant. Add it.'
    if rule.by_percent == 0:
        return "is 0. Write -10 for a fall, 10 for a rise, or remove it for any change."
    fields = (
        field for field in (*source.fields, *source.listing_fields) if field.name == rule.field
    )
    field = next(fields, None)
    if field and not field.stage and (field.multiple or field.type in _NEVER_NUMBERS):
        return f'{rule.field!r} is not one number. Name a field with "type": "number".'
    return None


def _where_faults(source: Source, rule: Watch) -> Faults:
    for expression in rule.where:
        # Imported here, because few configs have a condition and every crawl loads this.
        from bylgja.model.conditions import parse_condition
        from bylgja.model.query import META_FIELDS

        try:
            [name] = parse_condition(expression).fields
        except UsageError as error:
            yield "where", str(error)
            continue
        if not {name, name.partition(".")[0]} & {*source.field_names, *META_FIELDS}:
            yield "where", no_such_field(name, source.field_names)
