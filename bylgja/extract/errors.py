"""Errors raised inside this package. `Extractor` and `problems` turn them into values."""

from typing import Literal


class RuleError(ValueError):
    """A selector, pattern, path or expression of a config is wrong."""


class ParseError(ValueError):
    """A page cannot be read."""

    kind: Literal["parse", "too_large", "missing_extra"] = "parse"


class TooLargeError(ParseError):
    """A file unpacks to more than the config allows."""

    kind = "too_large"


class NoReaderError(ParseError):
    """The extra that reads a file's format is not installed."""

    kind = "missing_extra"


class ConversionError(ValueError):
    """A value cannot be converted without guessing. The message names the key to set, if any."""


class NoFieldsError(ParseError):
    """A page that should be a record has none of its fields."""


class NoListingError(ParseError):
    """A page lacks the list or the link that the config expects, but reports no error."""
