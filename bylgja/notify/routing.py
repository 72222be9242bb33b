"""Decides who gets an alert, and finds their URLs when it is sent.

An alert is stored with the names of its recipients, never with their URLs. So a URL that is
corrected, in `.env` or in the config, also gets the alerts that wait.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from bylgja.config.catalog import config_file
from bylgja.config.recipients import NotifyLists, Recipient, read_notify_lists
from bylgja.config.variables import fill_variables, sole_variable
from bylgja.config.workspace import Workspace
from bylgja.model.alerts import SETTING, WRITTEN_URL, Audience, Message
from bylgja.model.errors import Problem
from bylgja.notify.destinations import Destination, Sender, destinations, split_urls

_Topic = TypeVar("_Topic")


def shares(lists: Mapping[_Topic, Sequence[str]]) -> dict[tuple[_Topic, ...], Audience]:
    """Group the recipients by the topics that they hear of, so that each gets one message."""
    topics: defaultdict[str, list[_Topic]] = defaultdict(list)
    for topic, names in lists.items():
        for name in dict.fromkeys(names):
            topics[name].append(topic)
    groups: defaultdict[tuple[_Topic, ...], list[str]] = defaultdict(list)
    for name, heard in topics.items():
        groups[tuple(heard)].append(name)
    return {
        heard: Audience(
            tuple(names), others=tuple(sorted({n for t in heard for n in lists[t]} - {*names}))
        )
        for heard, names in groups.items()
    }


def health_recipients(workspace: Workspace, source: str) -> tuple[str, ...]:
    """Return the names of those who hear of a source's health."""
    names = read_notify_lists(config_file(workspace, source)).names()
    return tuple(dict.fromkeys((SETTING, *names)))


class AddressBook:
    """Finds the destinations of alerts. It reads each config once, so do not keep it for long."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lists = cache(lambda source: read_notify_lists(config_file(workspace, source)))

    def destinations(self, message: Message) -> dict[str, Destination]:
        """Return them by their keys. One whose URL is not known has an `error`."""
        audience = message.audience
        sources = () if audience.names == (SETTING,) else message.sources
        written = {
            each.name: (source, each)
            for source in sources
            for each in self._lists(source).recipients
        }
        names = list(audience.names)
        if not written.keys() >= {*names} - {SETTING}:
            names = self._after_edit(audience, list(map(self._lists, sources)))
        found: dict[str, Destination] = {}
        for name in names:
            for destination in self._named(name, written.get(name)):
                found.setdefault(destination.key, destination)
        if SETTING in audience.others and message.kind != "watch":
            # These get the message about all the sources, of which this one is a part.
            for destination in destinations(self._workspace):
                found.pop(destination.key, None)
        return found

    def _after_edit(self, audience: Audience, configs: Sequence[NotifyLists]) -> list[str]:
        """Return the recipients of an alert, some of which its configs no longer list."""
        if not all(config.is_whole for config in configs):
            return list(audience.names)
        listed = {SETTING, *(each.name for config in configs for each in config.recipients)}
        names = [name for name in audience.names if name in listed]
        rules = audience.rules or (None,)
        successors = [
            name
            for config in configs
            for rule in rules
            if rule is None or rule in config.rules
            for name in config.names(rule) or (SETTING,)
        ]
        if not successors:  # The rule is gone, but its people still get what it found.
            names += filter(self._workspace.setting, audience.names)
        if not (successors or names):
            successors = [name for config in configs for name in config.names()] or [SETTING]
        return [*names, *(name for name in successors if name not in audience.others)]

    def _named(self, name: str, place: tuple[str, Recipient] | None) -> list[Destination]:
        if name == SETTING:
            return destinations(self._workspace)
        if place:
            return destinations_of(self._workspace, *place)
        if name.startswith(WRITTEN_URL):
            return [Destination(1, "", name, "is in a config that cannot be read. Fix that")]
        return destinations_of(self._workspace, "", Recipient(f"${{{name}}}", ""))


def destinations_of(workspace: Workspace, source: str, recipient: Recipient) -> list[Destination]:
    """Return a destination for each URL in one element of `notify`, which may hold several."""
    if recipient.name == SETTING:
        return destinations(workspace)
    label = sole_variable(recipient.written) or f"{recipient.where} of {source}"
    filled = fill_variables({"request": recipient.written}, workspace.variables)
    if filled.faults:
        return [Destination(1, "", label, f"cannot be used: {filled.faults[0][1].rstrip('.')}")]
    urls = split_urls(filled.document["request"]) or [""]
    return [
        Destination(number, url, f"URL {number} in {label}" if urls[1:] else label)
        for number, url in enumerate(urls, 1)
    ]


def notify_problems(workspace: Workspace, file: Path, lists: NotifyLists) -> Iterator[Problem]:
    """Yield the errors that stop a config's alerts, but none of its crawls."""
    for recipient in lists.recipients:
        for destination in destinations_of(workspace, file.stem, recipient):
            if fault := Sender(destination).fault:
                yield Problem(file, recipient.where, f"{destination.name} {fault}.")
