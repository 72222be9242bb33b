"""Reads what the alert service was sent, as a person would: by the alerts' text alone."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_HEAD = re.compile(
    r"(?P<subject>[\w ]+): (?P<state>failing|stuck|overdue|warning|recovered)\b(?P<rest>.*)"
)
_DELAY = re.compile(r"\n\nDelayed: .*")


class Notice(NamedTuple):
    """What one alert says about one subject."""

    subject: str
    kind: str  # trouble, reminder, recovery, warning or repair
    text: str

    @property
    def next_step(self) -> str:
        return "".join(re.findall(r"^  Next: (.*)", self.text, re.M))


def body_of(alert: dict[str, Any]) -> str:
    """Return an alert's text, which is the same in each attempt to send it."""
    return _DELAY.sub("", alert["message"])


def notices_in(alert: dict[str, Any]) -> Iterator[Notice]:
    if repaired := re.fullmatch(r"bylgja: (\S+) was repaired", alert["title"]):
        yield Notice(repaired[1], "repair", body_of(alert))
        return
    for paragraph in body_of(alert).split("\n\n"):
        if head := _HEAD.match(paragraph):
            kind = "reminder" if ", for " in head["rest"] else "trouble"
            kind = {"recovered": "recovery", "warning": "warning"}.get(head["state"], kind)
            yield Notice(head["subject"], kind, paragraph)
