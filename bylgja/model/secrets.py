"""Keeps the values of secret variables out of everything that is stored or shown."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote

from bylgja.model.records import Value
from bylgja.model.spellings import Spellings

_PASSWORD_IN_URL = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s?#]*@")
# Shorter values occur in ordinary text, where replacing them would damage it.
_SHORTEST_IN_MESSAGES = 4
_SHORTEST_IN_DATA = 8
_MOST_REPLACED = 16


def _escape_in_url(value: str) -> str:
    return quote(value, safe="/:=,@%")


@dataclass(frozen=True)
class Secrets:
    """Secret values by name. Masking replaces a value with `${NAME}`."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    # Release 1.0.0 took more values for secrets. If it did so here, this masks as that release did.
    former: "Secrets | None" = field(default=None, repr=False)

    def add(self, name: str, value: str) -> None:
        """Mask a secret that a site gave during the run, as well as those that it replaces."""
        others = [each for each in self._patterns if each.name != name]
        replaced = [each for each in self._patterns if each.name == name][:_MOST_REPLACED]
        # Other threads may be masking, so the list is changed in one step.
        self._patterns[:] = [Spellings(name, value), *replaced, *others]
        self.values[name] = value

    def mask(self, message: str, *, restorable: bool = False) -> str:
        """Mask the secrets in a log line, error or alert, and hide the password of any URL.

        `restorable` is for text that `unmask` will get. It leaves the forms, such as base64, that
        could not be put back.
        """
        masked = self._replace(message, _SHORTEST_IN_MESSAGES, restorable=restorable)
        return _PASSWORD_IN_URL.sub(r"\1:***@", masked)

    def mask_url(self, url: str) -> str:
        """Mask a URL for storage.

        Its user name and password are removed for good. `unmask` restores the other secrets.
        """
        if not self.values and "@" not in url:
            return url
        address, mark, query = _USER_IN_URL.sub("", url).partition("?")
        return (
            self._replace(address, _SHORTEST_IN_DATA, restorable=True)
            + mark
            + self._replace(query, _SHORTEST_IN_MESSAGES, restorable=True)
        )

    def unmask(self, text: str, escape: Callable[[str], str] = _escape_in_url) -> str:
        """Restore the secrets. Use this only for text sent to a host that may see them."""
        for name, value in list((self.former or self).values.items()):
            text = text.replace(f"${{{name}}}", escape(value))
        return text

    def mask_data(self, value: Value, *, restorable: bool = False) -> Value:
        """Mask the secrets in an extracted value, in case the site echoes one."""
        if not self.values:
            return value
        if isinstance(value, str):
            masked = self._replace(value, _SHORTEST_IN_DATA, restorable=restorable)
            return value if masked == value else masked  # An `Estimate` must stay one.
        if isinstance(value, list):
            return [self.mask_data(element, restorable=restorable) for element in value]
        if isinstance(value, dict):
            return {
                name: self.mask_data(each, restorable=restorable) for name, each in value.items()
            }
        return value

    def _replace(self, text: str, shortest: int, *, restorable: bool = False) -> str:
        for secret in tuple(self._patterns):
            if len(secret.value) >= shortest:
                text = secret.mask_restorable(text) if restorable else secret.mask(text)
        return text

    @cached_property
    def _patterns(self) -> list[Spellings]:
        """A pattern for each secret, longest first, in case one secret contains another."""
        names = sorted(self.values, key=lambda name: -len(self.values[name]))
        return [Spellings(name, self.values[name]) for name in names]
