"""Decides which of a config's values are secrets.

A secret is masked wherever it appears, records included. So a base URL or a search term must never
be taken for one: that would damage the data.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from bylgja.config.keypath import KeyPath
from bylgja.config.source.dates import is_date
from bylgja.config.source.placeholders import PAGING_NAMES, names_in
from bylgja.config.variables import FilledConfig, VariableUse
from bylgja.model.secrets import Secrets

_SECRET_WORD = re.compile(
    r"\w*(?:token|secret|passw(?:or)?[dt]|passphrase|apikey|accesskey|sessid|sessionid|credential)s?"
    r"|(?!(?:mon|don|tur|hoc|joc|whis)key)\w*key|pass|passcode|pwd?|pin|o?auth|authorization"
    r"|authentication|bearer|jwt|cookies?|session|sess|sid|sig|signature|csrf|xsrf|appid"
)
# These names often hold a sort order, a search term or a year, so the value decides.
_DOUBTFUL_NAME = re.compile(r"(?:sort|search|order|group|filter|page|next|category) (?:key|token)$")
_DOUBTFUL_PARAMETERS = ("key", "session", "sid", "pin", "pass", "auth", "appid")
# These words also have everyday meanings, as in `countryKey`, `skiPass` and `tokenSymbol`.
_WEAK_WORD = re.compile(r"\w*key|pass|pin|session|signature|cookies?")
_ACCESS_WORD = re.compile(
    r"api|access|app|auth|client|consumer|licen[cs]e|subscription|private|secret|master|admin|user"
    r"|account|login|sign(?:ing| )|crypt|shared|service|server|dev|partner|project|security|token"
    r"|passw|pass ?key|session ?key|\bws|\b(?:id|db)\b"
)
_ABOUT_A_SECRET = re.compile(r" (?:type|kind|symbol|category|mode|format|words?|year|date)$")
_SUBJECT_KEY = re.compile(r"(?:country|region|city|language|lang|locale|currency|market) ?key$")
_PUBLIC_NAME = re.compile(r"\b(?:user|username|login|e?mail|name|account|url|host|domain)$")
_PUBLIC_HEADER = re.compile(r"accept|content-|sec-|user-agent|referer|origin|host|from", re.I)
_PASSWORD_INPUT = re.compile(r"passw(?:or)?[dt]|\b(?:pass|pwd|secret|token|api.?key)\b", re.I)
_PASSWORD_IN_URL = re.compile(r"^(?:\w+://)?[^/:@\s]*:([^/]+)@")
_LONE_NAME = re.compile(r"\{_?[a-z_]{1,30}\}")
_LOGIN_BODIES = (("request", "login", "form"), ("request", "login", "json"))
_USER_IN_URL = re.compile(r"^\w+://([^/:@\s]+):?@")


def find_secrets(filled: FilledConfig) -> Secrets:
    """Return the config's secrets, each named after its variable or the place where it is."""
    names: dict[str, str] = {}
    secret: set[str] = set()
    texts = dict(_texts(filled.document, ()))
    placeholders = _placeholder_names(filled.document)
    for use in filled.uses:
        if _is_secret_variable(use, texts.get(use.path, "")) or _is_typed_secret(use.path, texts):
            names.setdefault(use.value.strip(), use.name)
            secret.add(use.value.strip())
    for path, text in texts.items():
        variables = [unquote(use.value.strip()) for use in filled.uses if use.path == path]
        typed = [("step value", text.strip())] if _is_typed_secret(path, texts) else []
        for label, value in (*typed, *_credentials_in(path, text.strip())):
            is_template = path[0] == "pages" and "{" in value
            is_template |= _is_header(path) and bool(_LONE_NAME.fullmatch(value))
            is_filled_in = any(name in placeholders or is_date(name) for name in names_in(value))
            if not (is_template or is_filled_in or "${" in value):
                names.setdefault(value, re.sub(r"[^A-Z0-9]+", "_", label.upper()))
                plain = unquote(value)
                is_variable = any(each and (each in plain or plain in each) for each in variables)
                if is_variable or not _is_ordinary(label, plain):
                    secret.add(value)
    # Ordinary values are left out only after all are named, because stored URLs hold these names.
    values: dict[str, str] = {}
    for value, name in names.items():
        if value:
            values[f"{name}_{len(values)}" if name in values else name] = value
    kept = {name: value for name, value in values.items() if value in secret}
    return Secrets(kept, former=None if kept == values else Secrets(values))


def _is_typed_secret(path: KeyPath, texts: Mapping[KeyPath, str]) -> bool:
    """Return whether the value is one that a step types into a password's input."""
    is_value = path[0] == "sources" and path[2:3] == ("steps",) and path[-1] == "value"
    return is_value and bool(_PASSWORD_INPUT.search(texts.get((*path[:-1], "fill"), "")))


def _placeholder_names(document: dict[str, Any]) -> set[str]:
    """Return the placeholders' names. A value that holds one is a template, not a secret."""
    names = set(PAGING_NAMES)
    for path, _ in _texts(document, ()):
        if path == ("request", "login", "token_path"):
            names.add("token")
        elif path[0] == "sources" and path[2:3] == ("each",):
            names.update(map(str, path[3:4]))
        elif path[0] == "sources" and (path[2:3], path[4:5]) == (("follow",), ("fields",)):
            names.update(map(str, path[5:6]))
    return names


def _is_in_body(path: KeyPath) -> bool:
    key = path[4:5] if path[2:3] == ("follow",) else path[2:3]
    return key in (("json",), ("form",))


def _is_header(path: KeyPath) -> bool:
    """Return whether it is a header of `request`, of a `follow` level or of a further page."""
    is_own = path[0] == "pages" or (path[0] == "sources" and path[2:3] == ("follow",))
    return path[:2] == ("request", "headers") or (is_own and path[-2:-1] == ("headers",))


def _is_ordinary(label: str, value: str) -> bool:
    """Return whether a value written in the config is plain words, though its name has `key`."""
    place, _, name = label.partition(" ")
    words = _words(name)
    if not _is_plain_words(value):
        return False
    if _SUBJECT_KEY.search(words):
        return True
    if place != "parameter" or name.lower() in _DOUBTFUL_PARAMETERS:
        return False
    if _ABOUT_A_SECRET.search(words):
        return True
    found = filter(_SECRET_WORD.fullmatch, words.split())
    return all(map(_WEAK_WORD.fullmatch, found)) and not _ACCESS_WORD.search(words)


def _is_plain_words(value: str) -> bool:
    """Return whether it reads as `Portugal`, `SouthAfrica`, `pt-PT` or `summer-sale-2027` do."""
    parts = re.split(r"[-_+,./:&'() ]+|(?<=[a-z]{3})(?=[A-Z][a-z]{2})", value[:200])
    words = [part for part in parts if part]
    has_letters = not all(map(str.isdecimal, words))
    return all(map(_is_plain_word, words)) and (has_letters or len(value) <= len("2027-01-31"))


def _is_plain_word(word: str) -> bool:
    if word.isdecimal():
        return len(word) <= 6
    is_spelled = word in (word.lower(), word.upper(), word.capitalize()) and len(word) < 20
    is_sayable = not re.search(r"[b-df-hj-np-tv-xz]{6}|^[a-f]{8,}$", word, re.I)
    is_named_secret = len(word) > 2 and _SECRET_WORD.fullmatch(word.lower())
    return word.isalpha() and is_spelled and is_sayable and not is_named_secret


def _is_secret_variable(use: VariableUse, text: str) -> bool:
    """`text` is the config's value that the variable is filled into."""
    if use.value.startswith(("http://", "https://")):
        return False
    if _is_credential(use.name, use.value):
        return True
    part, name = use.path[:2], str(use.path[-1])
    if use.path[:3] in _LOGIN_BODIES:
        return not any(_PUBLIC_NAME.search(_words(each)) for each in (name, use.name))
    is_sent = part == ("request", "cookies") or (
        _is_header(use.path) and not _PUBLIC_HEADER.match(name)
    )
    is_parameter = use.value in text.partition("?")[2] or _is_in_body(use.path)
    return (is_sent or is_parameter) and _looks_random(use.value)


def _credentials_in(path: KeyPath, text: str) -> Iterator[tuple[str, str]]:
    name = str(path[-1])
    if _is_header(path):
        yield from _in_header(name, text)
    elif path[:2] == ("request", "cookies"):
        yield from _in_cookie(name, text)
    elif path[:3] in _LOGIN_BODIES:
        if _is_credential(name, text):
            yield f"login {name}", text
    elif path[0] in ("sources", "pages") and _is_in_body(path):
        yield from _in_parameter(name, text)
    elif (
        "://" in text
        or (path[0], name) == ("sources", "link_template")
        or path == ("request", "proxy")
        or path[::2] == ("pages", "url")
    ):
        yield from _in_url(text)


def _in_header(name: str, text: str) -> Iterator[tuple[str, str]]:
    if name.lower() == "cookie":
        for pair in text.split(";"):
            cookie, _, value = pair.strip().partition("=")
            yield from _in_cookie(cookie, value)
    elif _is_credential(name, text):
        yield f"header {name}", re.sub(r"(?i)^(?:bearer|basic|token) +", "", text)


def _in_cookie(name: str, value: str) -> Iterator[tuple[str, str]]:
    is_flag = value.lower() in ("true", "false", "accepted")
    if not is_flag and (_is_credential(name, value) or _looks_random(value)):
        yield f"cookie {name}", value


def _in_url(url: str) -> Iterator[tuple[str, str]]:
    if password := _PASSWORD_IN_URL.match(url):
        yield "url password", unquote(password[1])
        yield "url password", password[1]
    elif (user := _USER_IN_URL.match(url)) and _looks_random(user[1]):
        yield "url user", user[1]
    for pair in url.partition("?")[2].partition("#")[0].split("&"):
        name, _, value = pair.partition("=")
        yield from _in_parameter(name, unquote(value))
        yield from _in_parameter(name, value)


def _in_parameter(name: str, value: str) -> Iterator[tuple[str, str]]:
    is_doubtful = name.lower() in _DOUBTFUL_PARAMETERS
    if _looks_random(value) if is_doubtful else _is_credential(name, value):
        yield f"parameter {name}", value


def _is_credential(name: str, value: str) -> bool:
    words = _words(name)
    if _DOUBTFUL_NAME.search(words):
        return _looks_random(value)
    return not _PUBLIC_NAME.search(words) and any(map(_SECRET_WORD.fullmatch, words.split()))


def _words(name: str) -> str:
    """Split a name such as `X-Api-Key`, `apiKey` or `API_KEY_2` into lower-case words."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[:200])).lower()


def _looks_random(value: str) -> bool:
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return " " not in value and len(value) >= (10 if is_mixed else 20)


def _texts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if path or key in ("sources", "request", "listing", "pages"):
                yield from _texts(each, (*path, key))
    elif type(value) in (str, int):
        yield path, str(value)
