"""Parses JSON as sites write it, runs JMESPaths, and makes values safe to store."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bylgja.extract.errors import ConversionError, ParseError, RuleError
from bylgja.model.errors import did_you_mean
from bylgja.model.records import Value, is_filled
from bylgja.model.text import shorten

MAX_CONTAINERS = 2_000_000
MAX_VALUE_DEPTH = 100
INTEGER_RANGE = range(-(2**63), 2**63)

PathTree = Mapping[str, Any]

_DECODER = json.JSONDecoder(strict=False)  # sites leave raw newlines in strings
_HIJACK_GUARD = re.compile(r"\s*(?:\)\]\}',?|while\s*\(1\);|for\s*\(;;\);)?\s*")
_START = re.compile(r"""(?:\A|[=(;>/\n]|<!--|CDATA\[)[ \t\r]*+(?=\{|\[(?!CDATA))""")
_MAX_STARTS = 20
_STRING_OR_MISTAKE = re.compile(
    r"""("(?:[^"\\]|\\.)*+"?) | /\*.*?(?:\*/|\Z) | //[^\n]* | ,(?=(?:\s|//[^\n"]*+)*+[\]}])""",
    re.S | re.X,
)
_ESCAPE = re.compile(r"""(\\["\\/bfnrtu])|\\(')|\\""")
_PATH_SYNTAX = re.compile(r"""[\[\]{}|*@"`<>=!]|&&|\.[^\W\d]|^\$|^\w+\(""")
_FILTER = re.compile(r"""\[\?(?:'[^']*'|"[^"]*"|`[^`]*`|\[[^][]*\]|[^]['"`])*+\]""")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def looks_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _data_start(text))


def parse_json(text: str) -> Value:
    """Parse a whole JSON reply. Raises ParseError."""
    if _is_too_big(text):
        raise ParseError(f"the JSON has more than {MAX_CONTAINERS:,} objects and lists")
    try:
        data: Value = _DECODER.decode(text[_data_start(text) :])
    except RecursionError:
        raise ParseError("the JSON is nested too deeply") from None
    except ValueError as error:
        start = shorten(" ".join(text[:200].split()), 60)
        raise ParseError(f"the page is not JSON ({error}); it starts {start!r}") from None
    return data


def embedded_json(text: str) -> list[Value]:
    """Return the objects and lists in a script, ignoring assignments, comments and last commas."""
    found: list[Value] = []
    end = 0
    for _ in range(0 if _is_too_big(text) else _MAX_STARTS):
        start = _START.search(text, end)
        if start is None:
            break
        data, end = _decode_at(text, start.end())
        if data is not None:
            found.append(data)
    return found


def _decode_at(text: str, start: int) -> tuple[Value, int]:
    """Return the value that starts there, or None, and where to look for the next."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        return None, len(text)
    except ValueError:
        repaired = _STRING_OR_MISTAKE.sub(_repair, text[start:])
    try:
        data, length = _DECODER.raw_decode(repaired)
    except (ValueError, RecursionError) as error:
        return None, start + getattr(error, "pos", len(text))
    return data, start + length


def _repair(match: re.Match[str]) -> str:
    if match[1]:
        return _ESCAPE.sub(lambda escape: escape[1] or escape[2] or "\\\\", match[1])
    return " " * len(match[0])


def _data_start(text: str) -> int:
    guard = _HIJACK_GUARD.match(text)
    return guard.end() if guard else 0


def _is_too_big(text: str) -> bool:
    return len(text) > MAX_CONTAINERS and text.count("{") + text.count("[") > MAX_CONTAINERS


def storable(value: object, depth: int = 0) -> Value:
    """Return `value` as plain JSON that any database takes. Raises ConversionError."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if value in INTEGER_RANGE else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth >= MAX_VALUE_DEPTH:
        raise ConversionError(
            f"the value is nested more than {MAX_VALUE_DEPTH} deep; narrow its `path`"
        )
    if isinstance(value, dict):
        return {str(storable(str(key))): storable(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [storable(each, depth + 1) for each in value]
    raise ConversionError(f"a {type(value).__name__} cannot be stored")


def as_text(value: Value) -> str:
    """Return text unchanged, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def first_of(value: Value) -> Value:
    """Return the first item of a list that has one, and any other value unchanged."""
    return value[0] if isinstance(value, list) and value else value


def items_of(found: dict[str, Value]) -> list[Value]:
    """Return the items of an object that is keyed by their ids, or else the object as one item."""
    is_keyed = all(isinstance(each, dict) for each in found.values())
    return list(found.values()) if is_keyed else [found]


def reported_error(data: Value) -> str | None:
    """Return the error in a JSON reply, as GraphQL and others send with a status of 200."""
    error = (data.get("errors") or data.get("error")) if isinstance(data, dict) else None
    return shorten(as_text(error), 120) if error else None


def leaves_of(value: Value) -> Iterator[Value]:
    """Yield the filled texts, numbers and booleans at any depth of a value, in no set order."""
    stack = [value]
    while stack:
        part = stack.pop()
        if isinstance(part, dict | list):
            stack.extend(part.values() if isinstance(part, dict) else part)
        elif is_filled(part):
            yield part


class JsonPath:
    """A compiled JMESPath. Raises RuleError."""

    def __init__(self, path: str) -> None:
        import jmespath

        self.path = path
        try:
            quoted = json.dumps(path.strip()) if _is_heading(path) else path
            self._compiled = jmespath.compile(quoted)
        except (ValueError, RecursionError) as error:
            reason = str(error).splitlines()[0].removesuffix(":").removesuffix(", for expression")
            raise RuleError(
                f"{path!r} is not valid JMESPath ({reason}). Write it like data.items[0].name, "
                'with no $ in front, and put keys that hold - or @ in "double quotes".'
            ) from None
        self.tree: PathTree = self._compiled.parsed
        _check_calls(self.tree)

    def search(self, data: Value) -> Value:
        """Return what the path finds, or None if a function is given a value of the wrong type."""
        try:
            found: Value = self._compiled.search(data)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None
        return found


def before_filter(path: str | None) -> JsonPath | None:
    """Return the path to the list that this one filters, such as `events` for `events[?open]`."""
    start, mark, _ = (path or "").partition("[?")
    with suppress(RuleError):
        return JsonPath(start.rpartition("(")[2].strip(" |") or "@") if mark else None
    return None


def unfiltered_paths(path: str) -> list[JsonPath]:
    """Return paths to the items that this one would give if its filters let all through.

    In `sections[?kind=='shop'].items[]`, the sections are not items: an empty page has them too.
    """
    if "[?" not in path:
        return []
    paths = []
    with suppress(RuleError):
        paths.append(JsonPath(_FILTER.sub("[*]", path)))
    if "[" not in _FILTER.sub("", path[path.index("[?") :]) and (whole := before_filter(path)):
        paths.append(whole)
    return paths


def _is_heading(path: str) -> bool:
    """Return whether the path is one key with spaces or accents, such as `Unit price (€)`."""
    import jmespath

    if (" " not in path.strip() and path.isascii()) or _PATH_SYNTAX.search(path.strip()):
        return False
    try:
        _check_calls(jmespath.compile(path).parsed)
    except (ValueError, RecursionError):
        return True
    return False


def _check_calls(node: PathTree) -> None:
    """Raise RuleError for a wrong call, which JMESPath itself notices only when it runs."""
    from jmespath.functions import Functions

    if node["type"] == "function_expression":
        name, known = node["value"], vars(Functions)["FUNCTION_TABLE"]
        if name not in known:
            raise RuleError(f"JMESPath has no function {name}().{did_you_mean(name, known)}")
        signature, given = known[name]["signature"], len(node["children"])
        if given < len(signature) or (given > len(signature) and "variadic" not in signature[-1]):
            raise RuleError(f"{name}() takes {len(signature)} argument(s), not {given}.")
    for child in node["children"]:
        if isinstance(child, dict):
            _check_calls(child)
