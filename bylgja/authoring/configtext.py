"""Holds the text of a config file, edits it, and loads it without writing it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bylgja.config.inheritance import MergedConfig, read_config
from bylgja.config.jsonedit import Edit
from bylgja.config.jsonfile import parse_config
from bylgja.config.overrides import apply_override
from bylgja.config.source import Field, Source
from bylgja.config.source.build import build_source
from bylgja.config.source.credentials import find_secrets
from bylgja.config.textfile import TextFile
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.model.records import Value
from bylgja.system.files import write_whole


@dataclass(frozen=True, slots=True)
class ConfigText:
    file: Path
    text: str  # normalized
    original: TextFile = TextFile()  # gives the encoding and the line ends

    @classmethod
    def read(cls, file: Path) -> "ConfigText":
        """Raise ConfigError if the file is not a JSON object."""
        original = TextFile.read(file)
        parse_config(original.text, file)
        return cls(file, original.text, original)

    def encoded(self) -> bytes:
        return self.original.encode(self.text)

    def save(self) -> None:
        write_whole(self.file, self.encoded())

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
        return read_config(self.file, own=json.loads(self.text))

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
