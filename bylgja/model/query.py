"""What a search asks for."""

from bylgja.model.records import Value
from bylgja.model.terms import text_of

META_FIELDS = (
    "_source",
    "_vertical",
    "_key",
    "_url",
    "_first_seen_at",
    "_crawled_at",
    "_changed_at",
    "_removed_at",
)


def texts_of(value: Value) -> list[str]:
    """The texts in which words are looked for: one for each element, with its label if any."""
    if isinstance(value, list):
        return [text for each in value for text in texts_of(each)]
    if isinstance(value, dict):
        return [f"{label} {text}" for label, each in value.items() for text in texts_of(each)]
    return [] if value is None else [text_of(value)]
