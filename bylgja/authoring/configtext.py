"""Holds the text of a config file, edits it, and loads it without writing it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bylgja.config.inheritance import MergedConfig, read_config
from bylgja.config.jsonedit import Edit
from bylgja.config.overrides import apply_override
from bylgja.config.source import Field, Source
from bylgja.config.source.build import build_source
from bylgja.config.source.credentials import find_secrets
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.model.errors import UsageError
from bylgja.model.records import Value

_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


@dataclass(frozen=True, slots=True)
class ConfigText:
    file: Path
    text: str  # includes the byte-order mark and the original line ends
    encoding: str = "utf-8"

    @classmethod
    def read(cls, file: Path) -> "ConfigText":
        """Read a file that has already loaded as a config, and keep its encoding."""
        raw = file.read_bytes()
        for encoding in _ENCODINGS:
            with suppress(UnicodeDecodeError):
                text = raw.decode(encoding)
                if "\0" not in text and text.lstrip("\ufeff").lstrip().startswith("{"):
                    return cls(file, text, encoding)
        raise UsageError(f"{file} changed while it was being read. Run the command again.")

    def encoded(self) -> bytes:
        return self.text.encode(self.encoding)

    def edited(self, edits: Iterable[Edit]) -> "ConfigText":
        """Return the config with these edits of its merged keys. No base is changed."""
        text, inherited = self.text, self.merged().inherited
        for edit in edits:
            text = apply_override(text, inherited, edit)
        return replace(self, text=text)

    def document(self) -> dict[str, Any]:
        """Return the config's JSON, merged with its bases, and with no variable filled in."""
        return self.merged().written

    def merged(self) -> MergedConfig:
        return read_config(self.file, own=json.loads(self.text.lstrip("\ufeff")))

    def source(self, workspace: Workspace) -> Source:
        """Return the source that this text describes, without validating it."""
        filled = self.merged().filled(workspace.variables)
        return build_source(filled.document, self.file, workspace.home, find_secrets(filled))


def location_keys(field: Field) -> dict[str, Value]:
    """Return the config keys that locate a field's value. Unused keys are None."""
    selectors: list[Value] = list(field.selectors)
    return {
        "selector": selectors[0] if len(selectors) == 1 else selectors or None,
        "xpath": field.xpath,
        "retrieve": None if field.retrieve == "plaintext" else field.retrieve,
        "attr": field.attr,
        "pattern": field.pattern,
        "path": field.path,
        "key_selector": field.key_selector,
        "value_selector": field.value_selector,
    }


def validated_source(workspace: Workspace, config: ConfigText) -> Source:
    """Validate and load a config that has not been written yet. Raise ConfigError."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / config.file.name
        file.write_bytes(config.encoded())
        return checked_draft(workspace, file).finished()
