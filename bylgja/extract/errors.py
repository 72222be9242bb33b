"""Errors raised inside this package. `Extractor` and `problems` turn them into values."""


class RuleError(ValueError):
    """A selector, pattern, path or expression of a config is wrong."""


class ParseError(ValueError):
    """A page cannot be read."""


class ConversionError(ValueError):
    """A value cannot be converted without guessing. The message names the key to set, if any."""


class NoFieldsError(ParseError):
    """A page that should be a record has none of its fields."""
