"""Long tables of short names, written compactly."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
