"""Adds a source: drafts a config from a URL, corrects its fields, and saves it."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import unquote, urlsplit

from werkzeug.exceptions import Conflict

from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.new.command import NewConfig, PageKind, propose, save
from bylgja.authoring.new.plans import ConfigDoubt
from bylgja.authoring.preview.pages import Preview
from bylgja.config.catalog import config_file, name_fault
from bylgja.config.inheritance import ConfigJson
from bylgja.config.jsonedit import tidy_json
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.data.sources import all_sources
from bylgja.fleet.references import FieldRename, with_field_renamed
from bylgja.model.errors import BylgjaError, ConfigError, UsageError, did_you_mean
from bylgja.model.text import shorten
from bylgja.model.urls import is_web, resolve
from bylgja.practice.serving import practice_site_for_url
from bylgja.web.actions.fields import drop_fields, field_groups, with_corrections
from bylgja.web.actions.limits import check_new

FREQUENCIES = ("hourly", "daily", "weekly", "monthly", "never")

_LONGEST_URL = 4000
_MOST_EXAMPLES = 50
_WITHOUT_SCHEME = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)")
_FIELD_NAME = re.compile(r"[^\W\d_][\w-]{0,99}")
# The advice of `new` names its flags, for which the web has choices of its own.
_WITHOUT_FLAGS = (
    (r"Run the command again with --browser", "Look again with “Use a browser”"),
    (r"add --browser", "look again with “Use a browser”"),
    (r"add --listing", "look again with “A list of items”"),
    (r"add --page", "look again with “One page”"),
    (r"Leave out --page", "Look again without “One page”"),
    (r"--example(?: FIELD=VALUE)?", "an example"),
    (
        r"(request\.public_only refuses)\. Check that this URL opens from this machine",
        r"\1. To add such a source, start `bylgja web --allow-private`",
    ),
)


@dataclass(frozen=True, slots=True)
class DraftRequest:
    url: str
    examples: Mapping[str, str] = field(default_factory=dict)  # a value for each field's name
    kind: PageKind | None = None
    with_browser: bool = False


@dataclass(frozen=True, slots=True)
class SourceDraft:
    """A config that has been tried on the site, and not written."""

    request: DraftRequest
    document: ConfigJson
    preview: Preview
    doubts: tuple[ConfigDoubt, ...]

    @property
    def name(self) -> str:
        return str(self.document["name"])

    @property
    def text(self) -> str:
        return tidy_json(self.document)

    @property
    def field_names(self) -> list[str]:
        names = (name for group in field_groups(self.document) for name in group)
        return [name for name in dict.fromkeys(names) if not name.startswith("_")]

    @property
    def is_one_page(self) -> bool:
        return not self.preview.listings and len(self.preview.records) == 1

    @property
    def is_feed(self) -> bool:
        """A feed drops its old items, so they never count as removed."""
        return any("feed" in origin for origin in self.document["sources"])

    def as_json(self) -> dict[str, Any]:
        records = [
            {
                "url": each.url,
                "values": {name: each.fields[name].value for name in each.fields},
                "problem": each.problem,
            }
            for each in self.preview.records
        ]
        return {
            "name": self.name,
            "config": self.document,
            "fields": self.field_names,
            "records": records,
            "doubts": [{"part": each.part, "reason": each.reason} for each in self.doubts],
            "notes": list(self.preview.notes),
        }


@dataclass(frozen=True, slots=True)
class SourceChoices:
    """What the user chose for a draft. Fields are named as in the draft, before any renaming."""

    name: str
    frequency: str = "daily"
    rename: Mapping[str, str] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    watch: tuple[str, ...] = ()
    watch_added: bool = False
    watch_removed: bool = False


def usual_choices(draft: SourceDraft) -> SourceChoices:
    """Crawl daily, and tell of a new price, or else of any change to a page or any new item."""
    names = draft.field_names
    watch = ["price"] if "price" in names else names if draft.is_one_page else []
    return SourceChoices(draft.name, watch=tuple(watch), watch_added=not watch)


def checked_request(request: DraftRequest) -> DraftRequest:
    """Return the request with a complete URL. Raises UsageError."""
    url = request.url.strip()
    url = f"https://{url}" if _WITHOUT_SCHEME.match(url) else url
    if "${" in url:
        raise UsageError("url: holds `${`. Variables can be used only in a config's own file.")
    resolved = resolve(url) if url.isprintable() and len(url) <= _LONGEST_URL else None
    if not (resolved and is_web(resolved)):
        raise UsageError(
            f"url: {shorten(request.url, 80)!r} is not a web address. Paste one that starts with "
            f"https:// or http://, of up to {_LONGEST_URL:,} characters."
        )
    if "@" in urlsplit(resolved).netloc:
        raise UsageError("url: holds a login. A source that logs in is written from a shell.")
    if len(request.examples) > _MOST_EXAMPLES:
        raise UsageError(f"There are more examples than the limit of {_MOST_EXAMPLES}.")
    for name, value in request.examples.items():
        _check_field_name(name)
        if not value.strip():
            raise UsageError(f"The example for {name} is empty. Type it as the page shows it.")
    return replace(request, url=url)


def draft_source(
    home: Workspace,
    request: DraftRequest,
    allows_private: bool,
    earlier: SourceDraft | None = None,
    *,
    on_progress: Callable[[str], None] = lambda _: None,
) -> SourceDraft:
    """Fetch the site and draft its config. Raises BylgjaError with advice.

    With `earlier`, the examples correct or add to its fields, and its other fields stay.
    """
    attempt = partial(_draft, home, allows_private=allows_private, on_progress=on_progress)
    draft = attempt(request, earlier)
    if not earlier:
        return draft
    if lost := _lost_fields(earlier, draft):
        # The values were found in another reading of the page, which may have these fields too.
        first = earlier.preview.records[0].fields if earlier.preview.records else {}
        values = {name: first[name].value for name in lost if name in first}
        known = {name: str(v) for name, v in values.items() if isinstance(v, str | int | float)}
        with suppress(BylgjaError):
            draft = attempt(replace(request, examples={**known, **request.examples}), earlier)
    corrected = {f"fields.{name}" for name in request.examples}
    doubts = [*draft.doubts, *(each for each in earlier.doubts if each.part not in corrected)]
    if lost := _lost_fields(earlier, draft):
        reason = f"The value was found in another list, which has no {', '.join(lost)}."
        doubts.append(ConfigDoubt("items", reason))
    return replace(draft, doubts=tuple(dict.fromkeys(doubts)))


def _lost_fields(earlier: SourceDraft, draft: SourceDraft) -> list[str]:
    return [name for name in earlier.field_names if name not in draft.field_names]


def _draft(
    home: Workspace,
    request: DraftRequest,
    earlier: SourceDraft | None,
    allows_private: bool,
    on_progress: Callable[[str], None],
) -> SourceDraft:
    def revise(document: ConfigJson) -> ConfigJson:
        if earlier:
            document = with_corrections(earlier.document, document)
        check_new(document)
        on_progress("Trying the config on the first records.")
        return document

    on_progress("Fetching the page, and looking for its records and fields.")
    examples = [f"{name}={value}" for name, value in request.examples.items()]
    kind = request.kind or ("page" if earlier and earlier.is_one_page else None)
    try:
        with practice_site_for_url(home, request.url) as workspace:
            config = propose(
                workspace,
                _free_name(home, request.url),
                request.url,
                examples,
                request.with_browser,
                kind=kind,
                public_only=not allows_private,
                revise=revise,
            )
    except BylgjaError as error:
        raise BylgjaError(_for_the_web(str(error))) from None
    doubts = tuple(replace(each, reason=_for_the_web(each.reason)) for each in config.doubts)
    preview = replace(config.preview, notes=tuple(map(_for_the_web, config.preview.notes)))
    return SourceDraft(request, json.loads(config.text), preview, doubts)


def save_source(workspace: Workspace, draft: SourceDraft, choices: SourceChoices) -> ConfigJson:
    """Write the config, and return it. Raises UsageError, or Conflict if the name is taken."""
    name = choices.name
    if fault := name_fault(name):
        raise UsageError(f"name: {fault.replace('Rename the file', 'Choose another name')}")
    if name in _taken_names(workspace):
        raise Conflict(f"There is a source or a schedule {name!r} already. Choose another name.")
    _check_choices(draft, choices)
    document = deepcopy(draft.document) | {"name": name}
    drop_fields(document, choices.drop)
    if choices.frequency != "never":
        document["schedule"] = {"frequency": choices.frequency, "enabled": True}
    rules = [{"on": "changed", "field": each} for each in dict.fromkeys(choices.watch)]
    rules += [{"on": "added"}] * choices.watch_added + [{"on": "removed"}] * choices.watch_removed
    if rules:
        document["watch"] = rules
    check_new(document)
    config = ConfigText(config_file(workspace, name), tidy_json(document) + "\n")
    # Each field gets a temporary name first, so that two fields can swap their names.
    renames = [(old, f"renamed{at}__", new) for at, (old, new) in enumerate(choices.rename.items())]
    for old, new in (*(each[:2] for each in renames), *(each[1:] for each in renames)):
        config = with_field_renamed(config, FieldRename(old, new))
    written: ConfigJson = json.loads(config.text)
    check_new(written)
    try:
        validated_source(workspace, config)
    except ConfigError as error:
        lines = (f"{each.where}: {each.message}" for each in error.problems)
        raise UsageError("\n".join(lines)) from None
    save(NewConfig(config.file, config.text, draft.preview))
    return written


def _check_choices(draft: SourceDraft, choices: SourceChoices) -> None:
    known = draft.field_names
    if choices.frequency not in FREQUENCIES:
        raise UsageError(f"frequency: choose one of {', '.join(FREQUENCIES)}.")
    for name in (*choices.rename, *choices.drop, *choices.watch):
        if name not in known:
            advice = did_you_mean(name[:100], known) or f" Its fields are: {', '.join(known)}."
            raise UsageError(f"The draft has no field {shorten(name, 100)!r}.{advice}")
    key = draft.document.get("key") or ()
    for name in choices.drop:
        if name in ([key] if isinstance(key, str) else key):
            raise UsageError(f"{name} tells the records apart, so it cannot be dropped.")
        if name in choices.watch or name in choices.rename:
            raise UsageError(f"{name} is dropped, so it cannot be watched or renamed.")
    for name in choices.rename.values():
        _check_field_name(name)
    kept = [choices.rename.get(name, name) for name in known if name not in choices.drop]
    if not kept:
        raise UsageError("Every field is dropped. Keep at least one.")
    if repeated := next((name for name in kept if kept.count(name) > 1), None):
        raise UsageError(f"Two fields would be called {repeated}. Give each its own name.")


def _check_field_name(name: str) -> None:
    if not _FIELD_NAME.fullmatch(name):
        raise UsageError(
            f"{shorten(name, 40)!r} cannot name a field. Use up to 100 letters, digits, '_' or "
            "'-', with a letter first."
        )


def _free_name(workspace: Workspace, url: str) -> str:
    """Return an unused name, made of the site's name and the last part of the URL's path."""
    parts = urlsplit(resolve(url) or "")
    host = (parts.hostname or "").removeprefix("www.").partition(".")[0]
    last = unquote(parts.path).strip("/").rpartition("/")[2].partition(".")[0]
    words = re.findall(r"[a-z0-9]+", f"{host if host[:1].isalpha() else ''} {last}".lower())
    stem = "-".join(words)[:40].strip("-") or "source"
    taken = {*_taken_names(workspace), "all"}
    names = map(partial("{}-{}".format, stem), count(2))
    return stem if stem not in taken else next(name for name in names if name not in taken)


def _taken_names(workspace: Workspace) -> set[str]:
    """Include the sources that have only records left, and the schedules, which share the names."""
    return {*all_sources(workspace), *load_timetable(workspace).paths}


def _for_the_web(advice: str) -> str:
    for pattern, words in _WITHOUT_FLAGS:
        advice = re.sub(pattern, words, advice)
    return advice
