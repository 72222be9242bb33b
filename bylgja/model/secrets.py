"""Keeps the values of secret variables out of everything that is stored or shown."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, quote_plus

from bylgja.model.records import Value

_PASSWORD_IN_URL = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s?#]*@")
# Shorter values occur in ordinary text, where replacing them would damage it.
_SHORTEST_IN_MESSAGES = 4
_SHORTEST_IN_DATA = 8


def _escape_in_url(value: str) -> str:
    return quote(value, safe="/:=,@%")


@dataclass(frozen=True)
class Secrets:
    """Secret values by name. A masked value reads `${NAME}`."""

    values: Mapping[str, str] = field(default_factory=dict, repr=False)

    def mask(self, message: str) -> str:
        """For logs, errors and alerts. Also hides the password of any URL."""
        return _PASSWORD_IN_URL.sub(r"\1:***@", self._replace(message, _SHORTEST_IN_MESSAGES))

    def mask_url(self, url: str) -> str:
        """For a URL that is stored. It loses its user and password; `unmask` undoes the rest."""
        address, mark, query = _USER_IN_URL.sub("", url).partition("?")
        return (
            self._replace(address, _SHORTEST_IN_DATA)
            + mark
            + self._replace(query, _SHORTEST_IN_MESSAGES)
        )

    def unmask(self, text: str, escape: Callable[[str], str] = _escape_in_url) -> str:
        """Only for what is sent to a host that may see the secrets."""
        for name, value in self.values.items():
            text = text.replace(f"${{{name}}}", escape(value))
        return text

    def mask_data(self, value: Value) -> Value:
        """For extracted values, in case a site echoes a secret."""
        if not self.values:
            return value
        if isinstance(value, str):
            return self._replace(value, _SHORTEST_IN_DATA)
        if isinstance(value, list):
            return [self.mask_data(element) for element in value]
        if isinstance(value, dict):
            return {name: self.mask_data(element) for name, element in value.items()}
        return value

    def _replace(self, text: str, shortest: int) -> str:
        for spelling, name in self._spellings:
            if len(self.values[name]) >= shortest:
                text = text.replace(spelling, f"${{{name}}}")
        return text

    @cached_property
    def _spellings(self) -> list[tuple[str, str]]:
        """Each value as written and as URLs escape it, longest first."""
        spellings = {
            spelling: name
            for name, value in self.values.items()
            for spelling in (
                value,
                quote(value, safe=""),
                _escape_in_url(value),
                json.dumps(value)[1:-1],
                quote(value, safe="/:=,@!$&()*+;?[]%^`{|}\\"),
                quote_plus(value),
            )
        }
        return sorted(spellings.items(), key=lambda pair: -len(pair[0]))
