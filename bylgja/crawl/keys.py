"""What identifies a record."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Literal

from bylgja.config.source import Source
from bylgja.crawl.digests import digest
from bylgja.model.records import Value, Values, is_filled

_LONGEST_KEY = 500


@dataclass(frozen=True, slots=True)
class KeyRule:
    """By the link, by the config's `key` fields, or by all the values of a box with no link."""

    kind: Literal["link", "fields", "values"]
    names: tuple[str, ...] = ()

    @property
    def spec(self) -> str:
        """Stored with each record, so that one keyed by an earlier rule can still be found."""
        return "link" if self.kind == "link" else json.dumps([self.kind, *self.names])

    def key(self, link: str | None, values: Values) -> str | None:
        """None if the link or a key field is missing."""
        if self.kind == "link":
            return link
        if self.kind == "values":
            return digest({name: values.get(name) for name in self.names})
        if self.missing(values):
            return None
        parts = [_as_text(values[name]) for name in self.names]
        key = parts[0] if len(parts) == 1 else json.dumps(parts, ensure_ascii=False)
        return key if len(key) <= _LONGEST_KEY else digest(key)

    def missing(self, values: Values) -> list[str]:
        return [name for name in self.names if not is_filled(values.get(name))]


def rule_for(source: Source, has_link: bool) -> KeyRule:
    if source.key:
        return KeyRule("fields", source.key)
    if has_link:
        return KeyRule("link")
    return KeyRule("values", tuple(sorted(set(source.field_names) - source.volatile_names)))


@cache
def rule_from(spec: str) -> KeyRule:
    if spec == "link":
        return KeyRule("link")
    kind, *names = json.loads(spec)
    return KeyRule(kind, tuple(names))


def _as_text(value: Value) -> str:
    """The number 7, 7.0 and the text "7" name the same record."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
