"""Makes the keys of records, and the digests that must stay the same from release to release."""

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from typing import Literal

from bylgja.config.source import Source
from bylgja.extract.further.plan import further_plan
from bylgja.model.records import Value, Values, is_filled
from bylgja.model.urls import canonical

_LONGEST_KEY = 500


@dataclass(frozen=True)
class KeyRule:
    """Makes keys from the link, from the `key` fields, or from all values of a box with no link.

    A transform may add any field, so `made` takes the link and all values but those in `names`.
    """

    kind: Literal["link", "fields", "values", "made"]
    names: tuple[str, ...] = ()  # Field names, or for a link the parameters to ignore.

    @cached_property
    def spec(self) -> str:
        """The rule as it is stored with each record, which can then be found after an edit."""
        return json.dumps([self.kind, *self.names])

    def key(self, link: str | None, values: Values) -> str | None:
        """Return the key, or None if the link or a key field is missing."""
        if self.kind == "link":
            return link
        if self.kind == "values":
            return digest({name: values.get(name) for name in self.names})
        if self.kind == "made":
            steady = (n for n in values if n not in self.names and not n.startswith("_"))
            return digest([link, {name: values[name] for name in steady}])
        if self.missing(values):
            return None
        parts = [_as_text(values[name]) for name in self.names]
        key = parts[0] if len(parts) == 1 else json.dumps(parts, ensure_ascii=False)
        return key if len(key) <= _LONGEST_KEY else digest(key)

    def key_after(self, old: "KeyRule", link: str | None, values: Values) -> str | None:
        """Return the new key of a record stored under `old`, or None if it cannot be derived."""
        if self.kind == "link":  # Parameters that were dropped cannot be put back.
            return link if old.kind != "link" or set(old.names) <= set(self.names) else None
        added, dropped = set(self.names) - set(values), set(old.names) - set(self.names)
        if (
            old.kind == self.kind == "values" and len(added) == len(dropped) == 1
        ):  # A renamed field.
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
    if source.transform:
        return KeyRule("made", tuple(sorted(source.volatile_names)))
    # A box is identified before its further pages are read, by the values that lead to them.
    plan = further_plan(source)
    boxed = (*(source.listing.fields if source.listing else ()), *source.fields)
    above = set(source.listing_names).difference(each.name for each in boxed)
    names = set(plan.main.field_names) | (plan.inputs - above)
    return KeyRule("values", tuple(sorted(names - source.volatile_names)))


@cache
def rule_from(spec: str) -> KeyRule:
    kind, *names = json.loads(spec)
    return KeyRule(kind, tuple(names))


def _as_text(value: Value) -> str:
    """The number 7, 7.0 and the text "7" name the same record."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def digest(value: object) -> str:
    """Return a short digest of values or settings that is stable across runs and releases."""
    text = json.dumps(value, sort_keys=True, default=_settings_in_use)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def extraction_fingerprint(source: Source) -> str:
    """Return a digest that changes whenever the same page could give other values."""
    listing, made_by = source.listing, source.transform
    return digest(
        [
            source.fields,
            source.listing_fields,
            source.listing_names,
            source.batch_fields,
            source.key,
            source.render_mode,
            source.request.encoding,
            listing and [listing.item_selector, listing.items_path, listing.follow_links],
            *(["unmasked"] if source.secrets.former else ()),  # Or a 304 would keep masked values.
            *source.gone_when,
            *source.pages,
            *([{"filter": source.filter}] if source.filter else ()),
            *([made_by.function, made_by.code.hex()] if made_by else ()),
            *(listing.within if listing else ()),
        ]
    )


def _settings_in_use(value: object) -> object:
    """Leave out unset settings, so that a release with a new config key keeps every digest."""
    if not is_dataclass(value) or isinstance(value, type):
        raise TypeError(f"cannot digest a {type(value).__name__}")
    settings = ((each.name, getattr(value, each.name), each.default) for each in fields(value))
    return {name: setting for name, setting, default in settings if setting != default}
