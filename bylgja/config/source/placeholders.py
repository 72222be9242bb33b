"""The syntax of the `{name}` placeholders in a request's URL and body."""

import re
from collections.abc import Iterator, Mapping

# The name is all that stands between the braces, such as `sku` or `today-7d:%d.%m.%Y`.
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
PAGING_NAMES = ("n", "cursor")


def names_in(*templates: object) -> tuple[str, ...]:
    """Return the names in braces in these texts and JSON values, each once and in order.

    Braces may also be plain text, as in a GraphQL query, so not every name need be a known one.
    """
    found = (name for text in texts_in(templates) for name in PLACEHOLDER.findall(text))
    return tuple(dict.fromkeys(found))


def is_word(name: str) -> bool:
    """Return whether the text in braces could be a name, unlike `"a": 1` or `a b`."""
    return re.fullmatch(r"\w+", name) is not None


def texts_in(value: object) -> Iterator[str]:
    """Yield the texts in a JSON value, without its keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(each)
