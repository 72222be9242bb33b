"""Reads the `notify` lists of a config, even of a broken one. No message here quotes a URL."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bylgja.config.catalog import readable_document
from bylgja.config.variables import sole_variable
from bylgja.model.alerts import WRITTEN_URL


@dataclass(frozen=True, slots=True)
class Recipient:
    """One element of a `notify` list."""

    written: str = field(repr=False)  # the environment's variables are not filled in
    where: str  # its key path
    rule: str | None = None  # the id of its watch rule

    @property
    def name(self) -> str:
        return recipient_name(self.written)


@dataclass(frozen=True, slots=True)
class NotifyLists:
    recipients: tuple[Recipient, ...] = ()
    rules: frozenset[str] = frozenset()  # the ids of all the watch rules
    is_whole: bool = True  # false if the config could be read only in part

    def names(self, rule: str | None = None) -> tuple[str, ...]:
        """Return the names in a rule's list or, if it has none, in the config's."""
        own = tuple(each.name for each in self.recipients if each.rule == rule)
        return own if own or rule is None else self.names()


def recipient_name(written: str) -> str:
    """Return a name that may be stored: that of the variable, or else a digest."""
    digest = blake2b(written.strip().encode(errors="replace"), digest_size=4).hexdigest()
    return sole_variable(written) or f"{WRITTEN_URL}{digest}"


def rule_id(rule: Mapping[str, Any]) -> str:
    """Return an id that depends on what a watch rule matches, not on its position or recipients."""
    keys = [rule.get(key) for key in ("on", "field", "where", "by_percent", "lowest")]
    return blake2b(json.dumps(keys).encode(), digest_size=4).hexdigest()


def read_notify_lists(file: Path) -> NotifyLists:
    """Read what can be read, and never raise. A config that does not exist has no lists."""
    if not file.exists():
        return NotifyLists()
    return notify_lists(*readable_document(file))


def notify_lists(document: Mapping[str, Any], is_whole: bool = True) -> NotifyLists:
    watch = document.get("watch")
    rules = {
        f"watch[{number}].notify": rule
        for number, rule in enumerate(watch if isinstance(watch, list) else ())
        if isinstance(rule, dict)
    }
    recipients = list(_recipients(document.get("notify"), "notify", None))
    for where, rule in rules.items():
        recipients += _recipients(rule.get("notify"), where, rule_id(rule))
    return NotifyLists(tuple(recipients), frozenset(map(rule_id, rules.values())), is_whole)


def without_notify_urls(text: str, lists: NotifyLists) -> str:
    """Hide the URLs that are written in a config, in a part of its text such as a diff."""
    urls = {each.written.strip() for each in lists.recipients if not sole_variable(each.written)}
    forms = {
        json.dumps(url, ensure_ascii=is_ascii)[1:-1] for url in urls for is_ascii in (True, False)
    }
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(pattern, "***", text) if forms else text


def _recipients(written: object, where: str, rule: str | None) -> Iterator[Recipient]:
    for number, text in enumerate(written if isinstance(written, list) else [written]):
        if isinstance(text, str) and text.strip():
            yield Recipient(text, where if text is written else f"{where}[{number}]", rule)
