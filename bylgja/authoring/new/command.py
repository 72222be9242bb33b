"""The `new` command: builds a config from a URL, checks it with a preview, and writes it."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.inputs import PageError, open_client, scope_of
from bylgja.authoring.new.data import DataPlanner, is_csv_text
from bylgja.authoring.new.failures import failure
from bylgja.authoring.new.feeds import plan_xml
from bylgja.authoring.new.pages import PagePlanner
from bylgja.authoring.new.plans import ConfigDoubt, Examples, Plan, SitePages, without_blanks
from bylgja.authoring.preview.command import preview_live
from bylgja.authoring.preview.pages import Preview
from bylgja.config.catalog import config_file, name_fault
from bylgja.config.jsonedit import tidy_json
from bylgja.config.schedule.times import parse_cron
from bylgja.config.source import Source
from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.extract.extractor import Extractor
from bylgja.extract.formats.packing import is_data_file
from bylgja.model.errors import BylgjaError, ConfigError, UsageError, did_you_mean
from bylgja.model.files import format_named
from bylgja.model.records import Value
from bylgja.system.files import write_whole

PageKind = Literal["page", "listing"]

_LONGEST_EXAMPLE = 5000
_FREQUENCIES = ("hourly", "daily", "weekly", "monthly")


@dataclass(frozen=True, slots=True)
class NewConfig:
    file: Path
    text: str
    preview: Preview  # has the sample records
    doubts: tuple[ConfigDoubt, ...] = ()


def propose(
    workspace: Workspace,
    name: str,
    url: str,
    examples: Sequence[str] = (),
    with_browser: bool = False,
    *,
    kind: PageKind | None = None,
    schedule: str | None = None,
    watch: Sequence[str] = (),
    public_only: bool = False,
    revise: Callable[[dict[str, Value]], dict[str, Value]] = lambda document: document,
) -> NewConfig:
    """Return a valid config with its sample records and its doubts, and write nothing.

    Each example is FIELD=VALUE. `kind` overrules the guess whether the URL is one record's page.
    `schedule` is a frequency such as `daily`, or a cron expression. `watch` names the fields whose
    changes send an alert. `public_only` sets that key of `request`. `revise` may change or refuse
    the config before it is loaded and tried. Raises BylgjaError with advice.
    """
    name, url = name.removesuffix(".json"), url.strip()
    if fault := name_fault(name):
        raise UsageError(fault.replace("Rename the file", "Choose another name"))
    file = config_file(workspace, name)
    if os.path.lexists(file):
        raise _exists(file)
    wanted = _parse_examples(examples)
    if wanted:
        _watch_rules(watch, [*wanted])
    head = without_blanks({"name": name, "render_mode": "playwright" if with_browser else None})
    head |= {"request": {"public_only": True}} if public_only else {}
    timing = {} if schedule is None else {"schedule": _schedule(schedule)}
    start = _start(workspace, file, head, url)
    with open_client(workspace, start) as client:
        plan = _plan(SitePages(start, url, client), wanted, kind)
        rules = without_blanks({"watch": _watch_rules(watch, _field_names(plan))})
        config = ConfigText(file, tidy_json(revise(head | plan.document | timing | rules)) + "\n")
        preview = preview_live(validated_source(workspace, config), client)
    if not preview.is_working:
        raise BylgjaError(
            f"The config that was generated for {url} gives no record, so it is not written. "
            "Name a value of the first item with --example FIELD=VALUE."
        )
    preview = replace(preview, notes=(*preview.notes, *plan.notes))
    doubts = (*plan.doubts, *_preview_doubts(plan, preview))
    masked = (replace(each, reason=start.secrets.mask(each.reason)) for each in doubts)
    return NewConfig(file, config.text, preview, tuple(masked))


def save(config: NewConfig) -> None:
    """Write a proposed config. Raises UsageError if its file exists."""
    try:
        write_whole(config.file, config.text.encode(), is_new=True)
    except FileExistsError:
        raise _exists(config.file) from None


def _plan(site: SitePages, examples: Examples, kind: PageKind | None) -> Plan:
    request = Extractor(site.source).first_steps()[0].request
    if format_named(request.url):
        request = replace(request, purpose="file", file_rule="if_named")
    elif request.url.partition("?")[0].lower().endswith((".xml", ".xml.gz")):
        request = replace(request, purpose="sitemap")  # It may be one, and then be large.
    page = site.client.get(request)
    if isinstance(page, PageError):
        raise BylgjaError(f"The listing cannot be fetched. {page}")
    site.is_public = page.is_public
    data = DataPlanner(site, page, examples)
    is_markup = page.body.lstrip()[:1] == b"<"
    is_file = is_data_file(page) and not is_markup
    scope = scope_of(page, site.source)
    is_text = scope is not None and scope.document.format == "html"
    is_xml = scope is not None and scope.document.format == "xml"
    if kind == "page" and (is_xml or is_file) and not page.body.startswith(b"%PDF"):
        raise UsageError(f"{site.url} is a feed, a sitemap or a data file. Leave out --page.")
    if scope and is_xml:
        planned = plan_xml(site, scope, examples)
        if not isinstance(planned, Plan):
            raise failure(site, examples, [planned])
        return planned
    if is_file or (is_text and is_csv_text(page)):
        plan = data.from_file(is_unnamed_csv=not is_file)
    elif scope is None:
        why = "the page cannot be parsed. Check that it is a listing"
        raise BylgjaError(str(PageError(site.url, why)))
    elif is_text:
        return PagePlanner(site, page, scope, examples, kind).plan()
    else:
        plan = data.from_json(scope, kind)
    if plan is None:
        raise data.failure()
    return plan


def _preview_doubts(plan: Plan, preview: Preview) -> list[ConfigDoubt]:
    doubts = []
    is_doubted = any(each.part == "paging" for each in plan.doubts)
    for view in preview.listings[:1]:
        if view.control and not (view.next or is_doubted):
            reason = (
                f"The config does not follow the control {view.control!r}, so it reads one page."
            )
            doubts.append(ConfigDoubt("paging", f"{reason} The recipes show how to click it."))
    if failed := next((each for each in preview.records if each.problem), None):
        doubts.append(ConfigDoubt("items", f"{failed.url} gives no record: {failed.problem}."))
    return doubts


def _schedule(timing: str) -> Value:
    timing = " ".join(timing.split())
    if timing.lower() in _FREQUENCIES:
        return {"frequency": timing.lower(), "enabled": True}
    if " " not in timing and not timing.startswith("@"):
        raise UsageError(
            f"--schedule {timing!r} should be {', '.join(_FREQUENCIES)} or a cron expression in "
            f"quotes, such as '30 6 * * *'.{did_you_mean(timing, _FREQUENCIES)}"
        )
    try:
        parse_cron(timing)
    except ValueError as error:
        raise UsageError(f"--schedule: {error}") from None
    return {"cron": timing, "enabled": True}


def _watch_rules(watch: Sequence[str], names: list[str]) -> list[Value]:
    for field in watch:
        if field.partition(".")[0] not in names:
            raise UsageError(
                f"--watch {field!r} is none of the config's fields, which are {', '.join(names)}."
                f"{did_you_mean(field, names)} To add it, name its value with --example."
            )
    return [{"on": "changed", "field": field} for field in dict.fromkeys(watch)]


def _field_names(plan: Plan) -> list[str]:
    holders = (plan.document.get("listing"), plan.document)
    groups = (each.get("fields") for each in holders if isinstance(each, dict))
    return [name for fields in groups if isinstance(fields, dict) for name in fields]


def expanded_url(workspace: Workspace, url: str) -> str:
    """Return the URL with its variables filled in. Unset ones are left for `new` to report."""
    filled = fill_variables({"sources": [{"url": url}]}, workspace.variables)
    return str(filled.document["sources"][0]["url"])


def _parse_examples(examples: Sequence[str]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for example in examples:
        name, _, value = (part.strip() for part in example.partition("="))
        if not (re.fullmatch(r"[^\W\d_][\w-]*", name) and value) or len(value) > _LONGEST_EXAMPLE:
            raise UsageError(
                f"--example {example[:80]!r} should be a field's name, '=' and a value of up to "
                f"{_LONGEST_EXAMPLE:,} characters, as in --example 'price=19.99'."
            )
        wanted.setdefault(name, []).append(value)
    return wanted


def _start(workspace: Workspace, file: Path, head: dict[str, Value], url: str) -> Source:
    """Return a source that has the start URL and no fields."""
    origin = {"url_template" if "{n}" in url else "url": url}
    text = tidy_json({**head, "sources": [origin], "fields": {"title": {"selector": "title"}}})
    try:
        return replace(validated_source(workspace, ConfigText(file, text)), fields=())
    except ConfigError as error:
        raise UsageError(f"URL: {error.problems[0].message}") from None


def _exists(file: Path) -> UsageError:
    return UsageError(f"{file} exists, and is left alone. Choose another name, or move it away.")
