"""Writes a config from a listing's URL."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bylgja.authoring.configtext import ConfigText
from bylgja.authoring.jsontext import tidy_json
from bylgja.authoring.new.scaffold import Scaffolder
from bylgja.authoring.preview.command import site_visitor
from bylgja.authoring.preview.live import preview_live
from bylgja.authoring.preview.pages import Preview
from bylgja.authoring.repair.command import checked_text
from bylgja.config.catalog import config_file, name_fault
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError, ConfigError, UsageError
from bylgja.model.records import Value
from bylgja.system.files import open_shared

_LONGEST_EXAMPLE = 5000
_ONE_RECORD = (
    "No list of items was found, so this config gives one record. If the page is a list, set "
    "listing.item_selector by hand, and try it with `bylgja preview`."
)


@dataclass(frozen=True, slots=True)
class Written:
    file: Path
    text: str
    preview: Preview


def new(
    workspace: Workspace,
    name: str,
    url: str,
    examples: Sequence[str] = (),
    with_browser: bool = False,
) -> Written:
    """`examples` read FIELD=VALUE. Raises BylgjaError, and then has written nothing."""
    name, url = name.removesuffix(".json"), url.strip()
    if fault := name_fault(name):
        raise UsageError(fault.replace("Rename the file", "Choose another name"))
    file = config_file(workspace, name)
    if os.path.lexists(file):
        raise _exists(file)
    wanted = _parsed(examples)
    head: dict[str, Value] = {
        "name": name,
        **({"render_mode": "playwright"} if with_browser else {}),
    }
    start = _start(workspace, file, head, url)
    with site_visitor(workspace, start) as visitor:
        document = {**head, **Scaffolder(start, url, wanted, visitor).run()}
        config = ConfigText(file, tidy_json(document) + "\n")
        preview = preview_live(checked_text(workspace, config), visitor)
    if not preview.is_working:
        raise BylgjaError(
            f"The config that was worked out for {url} gives no record, so it is not written. "
            "Name a value of the first item with --example FIELD=VALUE."
        )
    if "listing" not in document and len(preview.records) == 1:
        preview = replace(preview, notes=(*preview.notes, _ONE_RECORD))
    _create(config)
    return Written(file, config.text, preview)


def _parsed(examples: Sequence[str]) -> dict[str, list[str]]:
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
    """A source that only knows where it begins."""
    origin = {"url_template" if "{n}" in url else "url": url}
    text = tidy_json({**head, "sources": [origin], "fields": {"title": {"selector": "title"}}})
    try:
        return replace(checked_text(workspace, ConfigText(file, text)), fields=())
    except ConfigError as error:
        raise UsageError(f"URL: {error.problems[0].message}") from None


def _create(config: ConfigText) -> None:
    """Linking a finished file is the one way to appear whole and yet never to replace one."""
    draft = config.file.with_name(f".{config.file.name}.{os.urandom(4).hex()}.tmp")
    try:
        with os.fdopen(open_shared(draft, os.O_WRONLY), "wb") as file:
            file.write(config.encoded())
        config.file.hardlink_to(draft)
    except FileExistsError:
        raise _exists(config.file) from None
    finally:
        draft.unlink(missing_ok=True)


def _exists(file: Path) -> UsageError:
    return UsageError(f"{file} exists, and is left alone. Choose another name, or move it away.")
