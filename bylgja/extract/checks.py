"""Finds every selector, pattern, path and expression of a config that could not run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from bylgja.config.source import Field, FurtherPage, Listing, Origin, Source, Within
from bylgja.config.source.dates import is_date
from bylgja.config.source.placeholders import PAGING_NAMES, names_in
from bylgja.extract.decoding import encoding_named
from bylgja.extract.errors import RuleError
from bylgja.extract.fields.expressions import Expression
from bylgja.extract.fields.fieldset import Stage, in_order, is_computed
from bylgja.extract.further.plan import further_plan
from bylgja.extract.jsondata import JsonPath
from bylgja.extract.jsonld import LinkedPath
from bylgja.extract.links import LinkTemplate
from bylgja.extract.listing.starts import host_names, start_urls
from bylgja.extract.product.values import check_product_path
from bylgja.extract.selectors import CssSelector, XPathSelector, compile_pattern
from bylgja.extract.types.languages import date_language_of, decimal_separator_of
from bylgja.model import urls
from bylgja.model.errors import Problem, did_you_mean

KeyProblems = Iterator[tuple[str, str]]  # key path and message

_PATH_CHECKS: dict[str, Callable[[str], object]] = {
    "jsonld": LinkedPath,
    "product": check_product_path,
}
_CONSTANTS = {"true": "True", "false": "False", "null": "None", "none": "None"}


def problems(source: Source) -> list[Problem]:
    """Return every problem in the source. If there is none, `Extractor(source)` succeeds."""
    return [Problem(source.file, where, message) for where, message in _key_problems(source)]


def _key_problems(source: Source) -> KeyProblems:
    for index, origin in enumerate(source.origins):
        yield from _origin(f"sources[{index}]", origin)
    if source.listing:
        yield from _listing(source.listing, source.listing_names)
    yield from _fields("fields", source.fields, source.listing_names, source.page_names)
    for page in source.pages:
        yield from _further_page(f"pages.{page.name}", page)
    yield from _page_order(source)
    yield from _filter(source)
    if batch := source.batch_fields:
        for key in ("selector", "key_selector", "value_selector"):
            yield from _try(f"batch_fields.{key}", CssSelector, getattr(batch, key))
    for index, rule in enumerate(source.gone_when):
        place = f"[{index}]" if len(source.gone_when) > 1 else ""
        yield from _try(f"gone_when{place}.selector", CssSelector, rule.selector)
    yield from _try("request.encoding", _check_encoding, source.request.encoding)
    if login := source.request.login:
        yield from _try("request.login.success_selector", CssSelector, login.success_selector)
        yield from _try("request.login.token_path", JsonPath, login.token_path)


def _try(where: str, compile_rule: Callable[[str], object], rule: str | None) -> KeyProblems:
    if rule is not None:
        try:
            compile_rule(rule)
        except RuleError as error:
            yield where, str(error)


def _origin(where: str, origin: Origin) -> KeyProblems:
    rules = origin.pagination
    yield from _try(f"{where}.match", compile_pattern, origin.match)
    yield from _try(f"{where}.pagination.next_selector", CssSelector, rules.next_selector)
    yield from _try(f"{where}.pagination.next_path", JsonPath, rules.next_path)
    yield from _try(f"{where}.pagination.cursor_path", JsonPath, rules.cursor_path)
    yield from _try(f"{where}.pagination.total_selector", CssSelector, rules.total_selector)
    yield from _try(f"{where}.pagination.total_path", JsonPath, rules.total_path)
    for index, step in enumerate(origin.steps):
        yield from _try(f"{where}.steps[{index}].{step.action}", CssSelector, step.selector)
    yield from _hosts(where, origin)
    above = list(origin.meta_names)
    for index, level in enumerate(origin.follow):
        for key in ("link_selector", "item_selector", "items_path", "link_path"):
            rule = CssSelector if key.endswith("selector") else JsonPath
            yield from _try(f"{where}.follow[{index}].{key}", rule, getattr(level, key))
        yield from _fields(f"{where}.follow[{index}].fields", level.fields, above)
        above += [field.name for field in level.fields]
        for name in names_in(level.link_template):
            if name not in (*PAGING_NAMES, *above) and not is_date(name):
                yield from _try(
                    f"{where}.follow[{index}].link_template", LinkTemplate, f"{{{name}}}"
                )


def _hosts(where: str, origin: Origin) -> KeyProblems:
    """The hosts that a crawl may visit must be known before it starts."""
    names = host_names(origin)
    lists = [each for each in origin.each if each.name in names]
    if any(map(is_date, (*names, *names_in([each.values for each in lists])))):
        yield f"{where}.{origin.kind}", "has a date in its host. List the hosts in `each` instead."
    for url in start_urls([origin]) if lists else ():
        if not urls.is_web(urls.resolve(url.replace("{n}", "1")) or ""):
            host = "/".join(url.split("/")[:3]).rpartition("@")[2]
            yield f"{where}.each.{lists[0].name}", f"gives {host!r}, which is not a valid host."
            return


def _further_page(where: str, page: FurtherPage) -> KeyProblems:
    yield from _try(f"{where}.link_selector", CssSelector, page.link_selector)
    yield from _try(f"{where}.link_path", JsonPath, page.link_path)
    yield from _origin(where, Origin("url", "", pagination=page.pagination))


def _page_order(source: Source) -> KeyProblems:
    """Report further pages and fields that need each other in a circle."""
    with suppress(RuleError):  # A wrong expression is reported at its field.
        for field in filter(is_computed, (*source.listing_fields, *source.fields)):
            Stage(field)
        try:
            further_plan(source)
        except RuleError as error:
            yield "pages", str(error)


def _filter(source: Source) -> KeyProblems:
    yield from _try("filter", Expression, source.filter)
    known = {*source.listing_names, *source.page_names}
    for name in sorted(_names_read(source.filter) - known):
        yield "filter", _unknown_name(name, known)


def _listing(listing: Listing, listing_names: Collection[str]) -> KeyProblems:
    for key in ("link_selector", "item_selector", "probe_selector", "load_more_selector"):
        yield from _try(f"listing.{key}", CssSelector, getattr(listing, key))
    yield from _within("listing", listing.within)
    yield from _try("listing.items_path", JsonPath, listing.items_path)
    yield from _try("listing.link_path", JsonPath, listing.link_path)
    yield from _try("listing.link_template", LinkTemplate, listing.link_template)
    above = set(listing_names) - {field.name for field in listing.fields}
    yield from _fields("listing.fields", listing.fields, above)


def _fields(
    where: str, fields: Sequence[Field], above: Collection[str], beside: Collection[str] = ()
) -> KeyProblems:
    """`above` names the values that are read before this group."""
    names = {*beside, *(field.name for field in fields)}
    stages = []
    for field in fields:
        yield from _field(f"{where}.{field.name}", field)
        others = {*above, *(names - {field.name})}
        yield from _names(f"{where}.{field.name}", field, others)
        yield from _fields(f"{where}.{field.name}.fields", field.fields, others)
        with suppress(RuleError):  # `_field` has named it
            stages += [Stage(field)] if is_computed(field) else []
    try:
        in_order(stages)
    except RuleError as error:
        yield where, str(error)


def _selectors(where: str, selectors: Sequence[str]) -> KeyProblems:
    for index, css in enumerate(selectors):
        yield from _try(f"{where}[{index}]" if len(selectors) > 1 else where, CssSelector, css)


def _within(where: str, steps: Sequence[Within]) -> KeyProblems:
    for index, step in enumerate(steps):
        place = f"{where}.within[{index}]" if len(steps) > 1 else f"{where}.within"
        yield from _selectors(f"{place}.selector", step.selectors)
        yield from _try(f"{place}.xpath", XPathSelector, step.xpath)
        yield from _try(f"{place}.path", JsonPath, step.path)
        yield from _try(f"{place}.pattern", compile_pattern, step.pattern)


def _field(where: str, field: Field) -> KeyProblems:
    yield from _selectors(f"{where}.selector", field.selectors)
    yield from _selectors(f"{where}.exclude", field.exclude)
    yield from _within(where, field.within)
    rules: dict[str, Callable[[str], object]] = {
        "xpath": XPathSelector,
        "path": _PATH_CHECKS.get(field.retrieve, JsonPath),
        "pattern": compile_pattern,
        "matches": compile_pattern,
        "key_selector": CssSelector,
        "value_selector": CssSelector,
        "expression": Expression,
        "stage": Expression,
        "date_format": lambda written: _check_date_format(written, not field.date_prefer),
        "language": _check_language,
    }
    for key, compile_rule in rules.items():
        yield from _try(f"{where}.{key}", compile_rule, getattr(field, key))


def _names(where: str, field: Field, known: set[str]) -> KeyProblems:
    for key, allowed in (("expression", known), ("stage", known | {"value"})):
        for name in sorted(_names_read(getattr(field, key)) - allowed):
            message = (
                f"'{name}' cannot be computed from itself. A `stage` sees what was read as `value`."
                if name == field.name
                else _unknown_name(name, allowed)
            )
            yield f"{where}.{key}", message


def _names_read(expression: str | None) -> frozenset[str]:
    with suppress(RuleError):  # It is reported where the expression is compiled.
        return Expression(expression).names if expression else frozenset()
    return frozenset()


def _unknown_name(name: str, known: set[str]) -> str:
    if name in _CONSTANTS:
        return f"Write {_CONSTANTS[name]} for '{name}', as in Python."
    hint = did_you_mean(name, known) or f" There are: {', '.join(sorted(known)) or 'none'}."
    return f"No field named '{name}' can be read here.{hint}"


def _check_encoding(label: str) -> None:
    if encoding_named(label) is None:
        raise RuleError(f"{label!r} is no known encoding. Write one like utf-8 or windows-1251.")


def _check_date_format(date_format: str, needs_year: bool) -> None:
    from bylgja.extract.types.dates import check_date_format

    check_date_format(date_format, needs_year)


def _check_language(tag: str) -> None:
    if not (decimal_separator_of(tag) or date_language_of(tag)):
        raise RuleError(f"{tag!r} is no known language. Write a code like de, en-GB or pt-BR.")
