"""What identifies a record."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from bylgja.config.source import Source
from bylgja.crawl.digests import digest
from bylgja.model.records import Value, Values, is_filled
from bylgja.model.urls import canonical

_LONGEST_KEY = 500


@dataclass(frozen=True)
class KeyRule:
    """By the link, by the config's `key` fields, or by all the values of a box with no link."""

    kind: Literal["link", "fields", "values"]
    names: tuple[str, ...] = ()  # of fields; for a link, of the parameters to ignore

    @cached_property
    def spec(self) -> str:
        """Stored with each record, so that one keyed by an earlier rule can still be found."""
        return json.dumps([self.kind, *self.names])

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

    def key_after(self, old: "KeyRule", link: str | None, values: Values) -> str | None:
        """The key of a record stored under `old`; None if what is stored does not tell."""
        if self.kind == "link":  # parameters that were dropped cannot be put back
            return link if old.kind != "link" or set(old.names) <= set(self.names) else None
        added, dropped = set(self.names) - set(values), set(old.names) - set(self.names)
        if old.kind == self.kind == "values" and len(added) == len(dropped) == 1:  # a renaming
            return self.key(link, {**values, added.pop(): values.get(dropped.pop())})
        return None if added else self.key(link, values)

    def link_form(self, link: str) -> str:
        return canonical(link, self.names) if self.kind == "link" else link

    def missing(self, values: Values) -> list[str]:
        return [name for name in self.names if not is_filled(values.get(name))]


def rule_for(source: Source, has_link: bool) -> KeyRule:
    if source.key:
        return KeyRule("fields", source.key)
    if has_link:
        return KeyRule("link", tuple(sorted(source.ignore_params)))
    return KeyRule("values", tuple(sorted(set(source.field_names) - source.volatile_names)))


@cache
def rule_from(spec: str) -> KeyRule:
    kind, *names = json.loads(spec)
    return KeyRule(kind, tuple(names))


def _as_text(value: Value) -> str:
    """The number 7, 7.0 and the text "7" name the same record."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
