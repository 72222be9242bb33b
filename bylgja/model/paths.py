"""Paths such as `variants.price`, which name a part of a field's value.

A dot leads into an object, or into each object of a list. A name may itself contain dots.
"""

from collections.abc import Container, Iterator

from bylgja.model.records import Value, Values


def prefixes(path: str) -> list[str]:
    """Return the names with which a path may start, longest first: `a.b` gives `a.b` and `a`."""
    return [path, *(path[:at] for at in range(len(path) - 1, 0, -1) if path[at] == ".")]


def field_of(path: str, names: Container[str]) -> str | None:
    """Return the one of `names` that the path is, or that it leads into."""
    if path in names:
        return path
    return next((name for name in prefixes(path) if name in names), None)


def is_part_of(path: str, whole: str) -> bool:
    return path == whole or path.startswith(f"{whole}.")


def values_at(value: Values | Value, path: str) -> Iterator[Value]:
    """Yield each value that the path names. A key that is missing yields nothing."""
    if isinstance(value, list):
        for each in value:
            yield from values_at(each, path)
    elif isinstance(value, dict) and (name := field_of(path, value)) is not None:
        if name == path:
            yield value[name]
        else:
            yield from values_at(value[name], path[len(name) + 1 :])


def picked(value: Values | Value, path: str) -> Value:
    """Return what the path names. A list gives a list as long, with null for a missing key."""
    if isinstance(value, list):
        return [picked(each, path) for each in value]
    if not isinstance(value, dict) or (name := field_of(path, value)) is None:
        return None
    found: Value = value[name]
    return found if name == path else picked(found, path[len(name) + 1 :])


def flattened(path: str, value: Value) -> Iterator[tuple[str, Value]]:
    """Yield the value with its path or, for an object, each value in it. Lists stay whole."""
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from flattened(f"{path}.{key}", each)
    else:
        yield path, value


def paths_in(path: str, value: Value) -> Iterator[str]:
    """Yield the path of every key in the value, which is itself at `path`."""
    if isinstance(value, list):
        for each in value:
            yield from paths_in(path, each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from paths_in(f"{path}.{key}", each)
