"""What a language tag says about the spelling of numbers and dates."""

import re
from functools import lru_cache

from bylgja.extract.wordset import word_set

_POINT_LANGUAGES = word_set(
    "am ar bn cy en fa fil ga gu he hi ja km kn ko ml mn mr ms mt my ne pa si sw ta te th tl ur "
    "yue zh zu"
)
_COMMA_LANGUAGES = word_set(
    "af az be bg bs ca cs da de el es et eu fi fo fr gl hr hu hy id is it ka kk ky lb lo lt lv mk "
    "nb nl nn no pl pt ro ru sk sl sq sr sv tr uk uz vi"
)
_POINT_REGIONS = word_set(
    "de-CH de-LI it-CH es-419 es-DO es-GT es-HN es-MX es-NI es-PA es-PE es-PR es-SV es-US"
)
_COMMA_REGIONS = word_set("ar-DZ ar-LB ar-MA ar-TN en-AT en-BE en-DE en-DK en-FI en-NL en-SE")
_ALIASES = {"no": "nb", "iw": "he", "in": "id", "fil": "tl"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_]([a-z]{2}|[0-9]{3}))?(?:[-_].*)?", re.I)


def _names(tag: str | None) -> tuple[str, str]:
    """Return ("de", "de-CH") for `de_ch`, and two empty names for an invalid tag."""
    match = _TAG.fullmatch(tag or "")
    if not match:
        return "", ""
    language = _ALIASES.get(match[1].lower(), match[1].lower())
    return language, f"{language}-{match[2].upper()}" if match[2] else language


def decimal_separator_of(tag: str | None) -> str | None:
    language, region = _names(tag)
    if region in _POINT_REGIONS:
        return "."
    if region in _COMMA_REGIONS or language in _COMMA_LANGUAGES:
        return ","
    return "." if language in _POINT_LANGUAGES else None


def date_language_of(tag: str | None) -> str | None:
    """Return dateparser's name for the language, or None if it has none."""
    from dateparser.data.languages_info import language_order

    language = _names(tag)[0]
    return language if language in language_order else None


@lru_cache(maxsize=64)
def date_order_of(tag: str | None) -> str | None:
    """Return `DMY`, `MDY` or `YMD`, or None if the tag does not decide it."""
    language = date_language_of(tag) if tag else None
    if language is None:
        return None
    from dateparser.languages.loader import default_loader

    info = default_loader.get_locale(language).info
    try:
        return str(default_loader.get_locale(_names(tag)[1]).info["date_order"])
    except ValueError:
        # English of a region that has no data of its own could be either way round.
        is_unknown = language == "en" and _names(tag)[1] != "en-US"
        return None if is_unknown else str(info["date_order"])
