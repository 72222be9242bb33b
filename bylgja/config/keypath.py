"""Names a place in a JSON or YAML document."""

from collections.abc import Iterable, Iterator

KeyPath = tuple[str | int, ...]
KeyMessages = Iterator[tuple[str, str]]  # a key path as text, and what is wrong there


def spell(path: Iterable[object], prefix: str = "") -> str:
    """Return the path as text, such as `sources[0].pagination.start`."""
    steps = (f"[{step}]" if type(step) is int else f".{step}" for step in path)
    return (prefix + "".join(steps)).removeprefix(".")


def is_within(where: str, outer: str) -> bool:
    """Return whether the path `where` is `outer` or lies inside it. Both come from `spell`."""
    return where == outer or where.startswith((f"{outer}.", f"{outer}["))
