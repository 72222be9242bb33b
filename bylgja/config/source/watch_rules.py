"""Checks a config's `watch` rules. One that could never match is an error."""

from collections.abc import Iterator

from bylgja.config.keypath import KeyMessages
from bylgja.config.source import Field, Source, WatchRule
from bylgja.config.source.field_rules import NEVER_NUMBERS, no_such_field
from bylgja.model.errors import Problem, UsageError
from bylgja.model.paths import field_of
from bylgja.model.templates import CHANGE_NAMES, placeholders_in


def watch_problems(source: Source) -> Iterator[Problem]:
    for number, rule in enumerate(source.watch):
        faults = (*_watch_faults(source, rule), *condition_faults(source, rule.where))
        for key, message in (*faults, *_message_faults(source, rule)):
            yield Problem(source.file, f"watch[{number}].{key}", message)


def _watch_faults(source: Source, rule: WatchRule) -> KeyMessages:
    if rule.on == "removed" and not source.track_removals:
        yield "on", 'no record is ever removed here. Set "track_removals": true, or drop the rule.'
    if rule.on != "changed":
        for key in ("field", "by_percent", "lowest"):
            if getattr(rule, key) is not None and getattr(rule, key) is not False:
                yield key, f'does nothing with "on": "{rule.on}". Use "where", or remove it.'
        return
    if rule.field is not None:
        if fault := _path_fault(source, rule.field) or _plain_value_fault(source, rule.field):
            yield "field", fault
        elif volatile := field_of(rule.field, source.volatile_names):
            yield "field", f"{volatile!r} is volatile, so it never counts as changed. Remove that."
    if rule.by_percent == 0 and rule.field:
        yield (
            "by_percent",
            "is 0. Write -10 for a fall, 10 for a rise, or remove it for any change.",
        )
    elif rule.by_percent is not None and (fault := _number_fault(source, rule)):
        yield "by_percent", fault
    if rule.lowest and (fault := _number_fault(source, rule)):
        yield "lowest", fault
    elif rule.lowest and (rule.by_percent or 0) > 0:
        yield "by_percent", "asks for a rise, which is never the lowest value. Make it negative."


def _message_faults(source: Source, rule: WatchRule) -> KeyMessages:
    if rule.message is None:
        return
    from bylgja.model.query import META_FIELDS

    if "\n" in rule.message or "\r" in rule.message:
        yield "message", "must be one line. Remove the line break."
    try:
        names = placeholders_in(rule.message)
    except ValueError as error:
        yield "message", str(error)
        return
    has_change = rule.on == "changed" and rule.field is not None
    for name in dict.fromkeys(names):
        if name in META_FIELDS or (has_change and name in CHANGE_NAMES):
            continue
        if name in CHANGE_NAMES and name not in source.field_names:
            yield (
                "message",
                f'{{{name}}} needs "on": "changed" and a "field". Add them, or name a field.',
            )
        elif fault := _path_fault(source, name) or _plain_value_fault(source, name):
            others = ", ".join(f"{{{each}}}" for each in ("_url", *CHANGE_NAMES * has_change))
            yield "message", f"in {{{name}}}: {fault} A message can also hold {others}."


def _number_fault(source: Source, rule: WatchRule) -> str | None:
    if rule.field is None:
        return 'needs "field", to say which number is meant. Add it.'
    field = _fields_by_path(source).get(rule.field)
    if field is None or field.stage:
        return None
    if field.fields:
        example = f"{rule.field}.{field.fields[-1].name}"
        return f"{rule.field!r} is not one number. Name a number inside it, as in {example!r}."
    if field.multiple or field.type in NEVER_NUMBERS:
        return f'{rule.field!r} is not one number. Name a field with "type": "number".'
    return None


def condition_faults(source: Source, where: tuple[str, ...]) -> KeyMessages:
    for expression in where:
        # Imported here, because few configs have a condition and every crawl loads this.
        from bylgja.model.query import META_FIELDS, parse_condition

        try:
            [path] = parse_condition(expression).fields
        except UsageError as error:
            yield "where", str(error)
            continue
        if not field_of(path, META_FIELDS) and (fault := _path_fault(source, path)):
            yield "where", fault


def _path_fault(source: Source, path: str) -> str | None:
    """Return why no record can have this path. Only `fields` says which keys an object has."""
    if source.transform:
        return None
    if not field_of(path, source.field_names):
        return no_such_field(path, source.field_names)
    fields = _fields_by_path(source)
    name = field_of(path, fields)
    if name is None or name == path or not fields[name].fields or fields[name].stage:
        return None
    parts = (f"{name}.{each.name}" for each in fields[name].fields if not each.is_temporary)
    return no_such_field(path, tuple(parts))


def _plain_value_fault(source: Source, path: str) -> str | None:
    """Return a message if the path leads into a field whose value can have no parts."""
    fields = _fields_by_path(source)
    if source.transform or (name := field_of(path, fields)) in (None, path):
        return None
    field = fields[str(name)]
    is_text = field.retrieve in ("plaintext", "attr", "html") and not field.path
    if is_text and not (field.fields or field.within or field.stage or field.download):
        return f"{name!r} holds no objects, so there is no {path!r}. Name {name!r} itself."
    return None


def _fields_by_path(source: Source) -> dict[str, Field]:
    """Return the stored fields, nested ones too."""
    return {
        ".".join(route): field
        for route, field in source.fields_by_route.items()
        if not any(name.startswith("_") for name in route)
    }
