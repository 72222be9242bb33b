"""The rules for `pages`, `download` and `transform`, and the reading of the transform's file."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bylgja.config.source import Field, FurtherPage, Source, Transform
from bylgja.config.source.dates import date_fault, is_date
from bylgja.config.source.placeholders import PAGING_NAMES, PLACEHOLDER, names_in
from bylgja.config.source.request_rules import header_faults
from bylgja.config.textfile import FENCE_ADVICE, is_code_fence
from bylgja.model import urls
from bylgja.model.errors import Problem, did_you_mean

_KeyMessages = Iterator[tuple[str, str]]  # a key path and a message

_PLACES = ("url", "link_selector", "link_path")
_LARGEST_TRANSFORM_BYTES = 1_000_000


def fields_used_by(page: FurtherPage, source: Source) -> tuple[str, ...]:
    """Return the names of the fields that are filled into a page's URL and body."""
    known = {*source.listing_names, *source.page_names}
    return tuple(name for name in page.placeholders if name in known)


def link_field_of(page: FurtherPage, source: Source) -> str | None:
    """Return the field that holds the page's link, if its `url` is that field and nothing else."""
    alone = PLACEHOLDER.fullmatch(page.url or "")
    return alone[1] if alone and alone[1] in fields_used_by(page, source) else None


def further_problems(source: Source, transform: str | None, home: Path) -> Iterator[Problem]:
    """`transform` is that key as it is written."""
    for where, message in _key_faults(source):
        yield Problem(source.file, where, message)
    if transform is not None and source.transform is None:
        try:
            read_transform(transform, home)
            yield Problem(source.file, "transform", "the file is being edited. Try again.")
        except ValueError as error:
            yield Problem(source.file, "transform", str(error))


def _key_faults(source: Source) -> _KeyMessages:
    in_box = source.listing.fields if source.listing else ()
    for page in source.pages:
        for key, message in _page_faults(page, source):
            yield f"pages.{page.name}{key}", message
        if not any(field.page == page.name for field in (*in_box, *source.fields)):
            advice = f'Add "page": "{page.name}" to a field, or remove it.'
            yield f"pages.{page.name}", f"no field is read from it. {advice}"
    for number, origin in enumerate(source.origins):
        for depth, level in enumerate(origin.follow):
            yield from _field_faults(
                f"sources[{number}].follow[{depth}].fields", level.fields, None
            )
    names = [page.name for page in source.pages]
    yield from _field_faults("listing.fields", in_box, names)
    yield from _field_faults("fields", source.fields, names)
    for field in (*source.listing_fields, *source.fields):
        if field.name in source.key and field.has_download:
            yield "key", f"{field.name!r} is a download. Read its URL into a field of its own."
        elif field.name in source.key and field.page and field in in_box:
            yield "key", f'{field.name!r} is read from a further page. Move it to "fields".'


def _page_faults(page: FurtherPage, source: Source) -> _KeyMessages:
    given = [key for key in _PLACES if getattr(page, key)]
    if len(given) != 1:
        has = " and ".join(given) or "none"
        yield "", f"needs exactly one of {', '.join(_PLACES)}, but has {has}."
        return
    if page.json is not None and page.form is not None:
        yield ".form", 'a request has one body. Remove "json" or "form".'
    if page.method == "GET" and (page.json is not None or page.form is not None):
        yield ".method", "a GET has no body. Use POST, or put the values into the URL."
    known = (*source.listing_names, *source.page_names)
    for key, template in (("url", page.url), ("json", page.json), ("form", page.form)):
        for name in names_in(template):
            if fault := _placeholder_fault(name, known, is_in_url=key == "url"):
                yield f".{key}", fault
    if page.url and not link_field_of(page, source) and (fault := _url_fault(page.url)):
        yield ".url", fault
    yield from header_faults(
        page.headers or {}, partial(_placeholder_fault, fields=known, is_in_url=True)
    )
    yield from _paging_faults(page, known)


def _placeholder_fault(name: str, fields: Sequence[str], is_in_url: bool) -> str | None:
    if name in fields or name in PAGING_NAMES:
        return None
    if is_date(name) and name.startswith("last_success"):
        return f"{{{name}}} would leave out older values, which are stored. Use {{today-30d}}."
    if is_date(name) or date_fault(name):
        return date_fault(name)
    hint = did_you_mean(name, fields)
    # Braces in a body may be plain text, as in a GraphQL query.
    if not (is_in_url or (name.isidentifier() and hint)):
        return None
    hint = hint or f" The fields are: {', '.join(fields)}."
    return f"{{{name}}} is never filled in: there is no such field.{hint}"


def _url_fault(template: str) -> str | None:
    one, other = (urls.resolve(PLACEHOLDER.sub(n, template), "https://a.example/") for n in "12")
    if not (one and other and urls.is_web(one)) or re.search(r"[\r\n]", template):
        return "is not a valid URL. Write it like /api/stock/{sku} or https://host/stock/{sku}."
    if urls.origin_of(one) != urls.origin_of(other):
        return 'a field cannot choose the host. For a whole link, write only the field: "{link}".'
    return None


def _paging_faults(page: FurtherPage, fields: Sequence[str]) -> _KeyMessages:
    paging = page.pagination
    used = set(page.placeholders).difference(fields)
    has_link = paging.next_selector or paging.next_path or paging.next_header
    if ("cursor" in used) != bool(paging.cursor_path):
        message = "and {cursor} in the URL or the body need each other. Add or remove one."
        yield ".pagination.cursor_path", message
    elif paging.cursor_path and has_link:
        yield ".pagination.cursor_path", "is not used beside a next link. Remove one of the two."
    elif paging != type(paging)() and not (has_link or paging.cursor_path or "n" in used):
        yield ".pagination", "has no {n} and no next link to go by. Add one, or remove it."
    if paging.stop_condition == "last_page_text" and not paging.last_page_text:
        yield ".pagination.last_page_text", "is missing. Add the text that the last page shows."


def _field_faults(where: str, fields: Sequence[Field], pages: Sequence[str] | None) -> _KeyMessages:
    """`pages` is None where no field can be read from a further page."""
    for field in fields:
        place = f"{where}.{field.name}"
        if field.page and pages is None:
            yield f"{place}.page", 'works only on a field of "fields" or "listing.fields" itself.'
        elif field.page and pages is not None and field.page not in pages:
            hint = did_you_mean(field.page, pages) or ' Describe it in "pages".'
            yield f"{place}.page", f"there is no page {field.page!r}.{hint}"
        elif field.page and field.retrieve == "stage":
            yield f"{place}.page", 'is not read by "expression", which uses fields. Remove it.'
        if field.download and field.type != "url":
            yield f"{place}.download", 'needs a URL. Set "type": "url".'
        elif field.has_download and field.is_temporary:
            yield place, 'is not stored, so nothing would name its download. Remove the "_".'
        elif field.download and (field.default is not None or field.has_rules):
            message = 'stores an object, so it takes no "default", "matches" or "one_of".'
            yield f"{place}.download", message
        yield from _field_faults(f"{place}.fields", field.fields, None)


def read_transform(written: str, home: Path) -> Transform:
    """Read and check the file that `transform` names, without running it. Raise ValueError."""
    name, _, function = written.strip().rpartition(":")
    if not (name.endswith(".py") and function.isidentifier()):
        raise ValueError(f'{written!r} is not a file and a function. Write "hooks/shop.py:clean".')
    try:
        file, inside = (home / name).resolve(), home.resolve()
        if not file.is_relative_to(inside):
            raise ValueError(f"{name} is outside the workspace. Move the file into {home}.")
        if not file.is_file():
            raise ValueError(f"{home / name} is not a file. The path starts at the workspace.")
        if file.stat().st_size > _LARGEST_TRANSFORM_BYTES:
            raise ValueError(f"{name} is over {_LARGEST_TRANSFORM_BYTES:,} bytes. Shorten it.")
        code = file.read_bytes()
    except (OSError, RuntimeError) as error:  # RuntimeError is for a loop of links
        raise ValueError(f"{name} cannot be read: {error}.") from None
    _check_function(code, name, function)
    return Transform(file, function, code)


def _syntax_hint(error: SyntaxError) -> str:
    if is_code_fence(error.text or ""):
        return FENCE_ADVICE
    is_encoding = "null bytes" in error.msg or "can't decode byte" in error.msg
    return f"{error.msg}.{' Save the file as UTF-8.' * is_encoding}"


def _check_function(code: bytes, name: str, function: str) -> None:
    import ast

    try:
        tree = ast.parse(code, name)
    except SyntaxError as error:
        raise ValueError(f"{name}, line {error.lineno or 1}: {_syntax_hint(error)}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{name} is nested too deeply to be read.") from None
    defined = {
        each.name: each
        for each in ast.walk(tree)
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    advice = f"Write: def {function}(record, page):"
    if function not in defined:
        hint = did_you_mean(function, defined) or f" {advice}"
        raise ValueError(f"{name} defines no function {function}.{hint}")
    found = defined[function]
    taken = len(found.args.posonlyargs) + len(found.args.args)
    fits = taken - len(found.args.defaults) <= 2 and (taken >= 2 or found.args.vararg)
    if isinstance(found, ast.AsyncFunctionDef) or not (fits or found.decorator_list):
        raise ValueError(f"{name}, line {found.lineno}: it must take two arguments. {advice}")
