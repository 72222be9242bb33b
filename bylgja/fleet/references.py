"""Renames a field wherever a config defines it or refers to it."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from bylgja.authoring.configtext import ConfigText
from bylgja.config.inheritance import ConfigJson
from bylgja.config.jsonedit import Edit, rename_key
from bylgja.config.keypath import KeyPath
from bylgja.extract.fields.expressions import Expression
from bylgja.model.errors import UsageError
from bylgja.model.paths import is_part_of

_REQUEST_KEYS = (
    "url",
    "url_template",
    "sitemap",
    "feed",
    "link_template",
    "json",
    "form",
    "headers",
    "steps",
)

_Parts = Iterator[tuple[KeyPath, ConfigJson]]


@dataclass(frozen=True, slots=True)
class FieldRename:
    old: str
    new: str

    def path(self, path: str) -> str:
        """Rename the field in a name or in a path such as `variants.price`."""
        return self.new + path.removeprefix(self.old) if is_part_of(path, self.old) else path

    def keys(self, values: Any) -> dict[str, Any]:
        return {self.new if name == self.old else name: each for name, each in values.items()}

    def condition(self, text: str) -> str:
        return re.sub(
            rf'^(\s*"?){re.escape(self.old)}(?=[."]|\s*[=!<>~])', self._prefixed_new_name, text
        )

    def placeholders(self, text: str) -> str:
        return re.sub(
            rf"((?<!\$)\{{){re.escape(self.old)}(?=[}}.:])", self._prefixed_new_name, text
        )

    def message(self, text: str) -> str:
        """In a watch rule's message, a `$` before a placeholder is a currency sign."""
        return re.sub(rf"(\{{\s*){re.escape(self.old)}(?=\.|\s*\}})", self._prefixed_new_name, text)

    def expression(self, text: str) -> str:
        """Rename the field. The layout is kept, unless the name also occurs in a string."""
        parsed = Expression(text)
        if self.old not in parsed.names:
            return text
        nodes = list(ast.walk(parsed.tree))
        callees = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in callees]
        if not self.new.isidentifier() or any(node.id == self.new for node in names):
            raise UsageError(
                f"{self.new!r} cannot stand for {self.old} in {text!r}. Choose another name."
            )
        for node in names:
            node.id = self.new if node.id == self.old else node.id
        edited = re.sub(
            rf"((?<![\w.'\"])){re.escape(self.old)}\b(?!\()", self._prefixed_new_name, text
        )
        if ast.dump(Expression(edited).tree) == ast.dump(parsed.tree):
            return edited
        return "return " * text.lstrip().startswith("return") + ast.unparse(parsed.tree)

    def _prefixed_new_name(self, match: re.Match[str]) -> str:
        return match[1] + self.new


def with_field_renamed(config: ConfigText, rename: FieldRename) -> ConfigText:
    """Return a valid config's own file, edited. A field from a base is overridden there."""
    config = config.edited(
        Edit(path, {key: new})
        for path, part, key, change in _references(config.document(), rename)
        if key in part and (new := _each_text(part[key], change)) != part[key]
    )
    merged = config.merged()
    for path, part in _definitions(merged.written):
        if rename.old not in part:
            continue
        own = json.loads(config.text)
        at = (*path, rename.old)
        is_inherited = _holds(merged.inherited, at) and all(isinstance(step, str) for step in at)
        if _holds(own, at) and not is_inherited:
            config = replace(config, text=rename_key(config.text, path, rename.old, rename.new))
        else:
            config = config.edited([Edit(path, {rename.old: None, rename.new: part[rename.old]})])
    return config


def _holds(value: Any, path: KeyPath) -> bool:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return False
    return True


def _parts(value: Any, pattern: str, path: KeyPath = ()) -> _Parts:
    """Yield the objects at a path such as `sources.*.meta`, where `*` is any key or index."""
    if not pattern:
        if isinstance(value, dict):
            yield path, value
        return
    step, _, rest = pattern.partition(".")
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if step in ("*", key):
                yield from _parts(each, rest, (*path, key))


def _field_groups(document: ConfigJson) -> _Parts:
    for pattern in ("fields", "listing.fields", "sources.*.follow.*.fields"):
        yield from _parts(document, pattern)


def _definitions(document: ConfigJson) -> _Parts:
    """Yield the objects whose keys are the names of fields."""
    yield from _field_groups(document)
    yield from _parts(document, "sources.*.meta")
    yield from _parts(document, "sources.*.each")


_Reference = tuple[KeyPath, ConfigJson, str, Callable[[str], str]]


def _references(document: ConfigJson, rename: FieldRename) -> Iterator[_Reference]:
    """Yield each key that may refer to the field, with its object and the way to rename it."""
    keys: list[tuple[str, str, Callable[[str], str]]] = [
        ("", "key", rename.path),
        ("", "filter", rename.expression),
        ("health", "required_fields", rename.path),
        ("batch_fields", "mapping", rename.path),
        ("watch.*", "field", rename.path),
        ("watch.*", "where", rename.condition),
        ("watch.*", "message", rename.message),
        ("deliver.*", "where", rename.condition),
        *(("pages.*", key, rename.placeholders) for key in _REQUEST_KEYS),
    ]
    for pattern, key, change in keys:
        yield from ((path, part, key, change) for path, part in _parts(document, pattern))
    # In an origin's request, a name in braces is a field only if that origin defines it.
    origins = {path[:2] for path, part in _definitions(document) if rename.old in part}
    for pattern in ("sources.*", "sources.*.follow.*"):
        for path, part in _parts(document, pattern):
            if path[:2] in origins:
                yield from ((path, part, key, rename.placeholders) for key in _REQUEST_KEYS)
    for path, group in _field_groups(document):
        yield from _in_expressions(path, group, rename)


def _in_expressions(path: KeyPath, group: ConfigJson, rename: FieldRename) -> Iterator[_Reference]:
    for at, field in _parts(group, "*", path):
        yield at, field, "deps", rename.path
        yield at, field, "expression", rename.expression
        if rename.old != "value":  # In a stage, `value` is the value that was read.
            yield at, field, "stage", rename.expression
        for inner_path, inner in _parts(field, "fields", at):
            # Beside a nested field of the same name, the name means that field.
            affected = {rename.old: inner[rename.old]} if rename.old in inner else inner
            yield from _in_expressions(inner_path, affected, rename)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
