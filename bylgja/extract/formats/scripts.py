"""Finds the data in a script: JSON, JavaScript literals and `JSON.parse('…')`. Nothing is run."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from bylgja.extract.errors import ParseError
from bylgja.extract.jsondata import parse_json
from bylgja.model.records import Value

MAX_DEPTH = 500

_MOST_ENTERED = 20  # literals that hold code, and are searched for data inside
_STRING = r""" "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' | `(?:[^`\\]|\\.)*+` """
_COMMENT = r" /\*.*?(?:\*/|\Z) | //[^\n]* "
_REGEX = r" /(?:[^/\\\n[]|\\.|\[(?:[^]\\\n]|\\.){0,200}+\]){1,500}+/ "
# A quote that is never closed takes the rest of its line, so that it is not read twice.
_SKIPPED = rf"""{_STRING} | ["'][^\n]* | `.* | {_COMMENT} | [(,=:!&|?]\s*+(?!/[/*]){_REGEX}"""
_PARSE_CALL = (
    rf"JSON\.parse\(\s*+(?P<uri>decodeURIComponent\(\s*+)?(?P<text>{_STRING})\s*+\)(?(uri)\s*+\))"
)
_START = re.compile(
    rf"""{_PARSE_CALL}
       | (?:\A|[=(\n;]|(?P<comma>,)|\|\||\breturn|<!--|CDATA\[)[ \t\r]*+(?P<open>\{{|\[(?!CDATA))
       | {_SKIPPED}""",
    re.S | re.X,
)
_BRACKET = re.compile(rf"(?P<open>[{{[]) | (?P<close>[}}\]]) | {_SKIPPED}", re.S | re.X)
_TOKEN = re.compile(
    rf"""{_PARSE_CALL} | (?P<string>{_STRING}) | (?P<comment>{_COMMENT})
       | (?<![\w$.])(?P<word>true|false|null|NaN|![01]|undefined|void\ 0)(?=\s*+[,/\]}}])
       | (?P<lead>[,:[]\s*+)(?!/[/*])(?P<regex>{_REGEX}[a-z]*) | {_SKIPPED}""",
    re.S | re.X,
)
_WORDS = {"!0": "true", "!1": "false", "undefined": "null", "NaN": "null", "void 0": "null"}
_ESCAPE = re.compile(
    r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|(\r\n|.))", re.S
)
_ESCAPED = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True)) | {"\n": "", "\r\n": ""}
_LEAD_IN = re.compile(r"""["'\]]*\s*[=:(]?\s*""")


def script_values(text: str) -> Iterator[Value]:
    """Yield the text as JSON or else each object and list in it, in order.

    Raises ParseError at a literal that is cut short.
    """
    try:
        whole = parse_json(text)
    except ParseError:
        yield from _literals(text)
    else:
        yield whole


def value_at(text: str, start: int, end: int) -> Iterator[Value]:
    """Yield the value that starts in or right after a part of a script, wherever that value ends.

    A regular expression cannot count brackets, so it is trusted only with the start.
    """
    part = text[start:end]
    # The part may be the inside of a quoted string that holds JSON.
    for candidate in (part, _unescaped(part)) if "\\" in part else (part,):
        with suppress(ParseError):
            yield parse_json(candidate)
            return
    lead_in = _LEAD_IN.match(text, end)
    assert lead_in is not None
    if found := re.compile(r"JSON\.parse\(|[{[](?![\"'][^\"']*[\"']\]\s*=)").search(text, start):
        if found.start() > lead_in.end():
            return
        call = _START.match(text, found.start())
        if call and call["text"]:
            yield from _parsed(_argument(call))
        elif found[0] in "{[":
            yield from _parsed(text[found.start() : _end_of(text, found.start())])


def _literals(text: str) -> Iterator[Value]:
    at = entered = code_end = 0
    while token := _START.search(text, at):
        at = token.end()
        if token["text"]:
            yield from _parsed(_argument(token))
        elif token["open"] and not (at < code_end and token[0][0] in ",\n"):
            end = _end_of(text, at - 1)
            values = list(_parsed(text[at - 1 : end]))
            yield from values
            if values or entered >= _MOST_ENTERED:
                at = end
            else:
                entered, code_end = entered + 1, max(code_end, end)


def _end_of(text: str, start: int) -> int:
    """Return where the bracket that opens at `start` is closed. Raises ParseError."""
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth == 0:
            return token.end()
        if depth > MAX_DEPTH:
            raise ParseError(f"the script's data is nested more than {MAX_DEPTH} deep")
    raise ParseError("the script's data is cut short: a bracket is never closed")


def _parsed(literal: str) -> Iterator[Value]:
    """Yield the literal's value, or nothing if it is code."""
    import chompjs

    with suppress(ParseError):
        yield parse_json(literal)
        return
    if literal.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RuntimeError):
            yield chompjs.parse_js_object(_TOKEN.sub(_as_json, literal), loader=parse_json)


def _as_json(token: re.Match[str]) -> str:
    """Rewrite what chompjs would refuse or take for text, such as `\\x22` and a minifier's `!0`."""
    if token["text"]:
        return json.dumps(next(_parsed(_argument(token)), None))
    if token["regex"]:
        return token["lead"] + json.dumps(token["regex"])
    if token["string"]:
        return json.dumps(_unescaped(token["string"][1:-1]))
    if word := token["word"]:
        return f"{_WORDS.get(word, word)}  "  # To chompjs, the `true` of `true,b:1` is text.
    return " " if token["comment"] else token[0]


def _argument(call: re.Match[str]) -> str:
    text = _unescaped(call["text"][1:-1])
    return unquote(text) if call["uri"] else text


def _unescaped(string: str) -> str:
    """Return the text of a JavaScript string, given without its quotes."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2] or escape[3]
        return chr(int(code, 16)) if code else _ESCAPED.get(escape[4], escape[4])

    if "\\" not in string:
        return string
    halves = _ESCAPE.sub(character, string).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")
