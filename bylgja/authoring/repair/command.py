"""Finds new selectors for a source after a redesign, and on request writes them."""

import stat
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory

from bylgja.authoring.configtext import ConfigText
from bylgja.authoring.findings import Doubt, Mend
from bylgja.authoring.preview.command import site_visitor, stored_records
from bylgja.authoring.repair.search import Repairer
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft, checked_source
from bylgja.model import clock
from bylgja.model.errors import BylgjaError
from bylgja.system.files import replacing


@dataclass(frozen=True, slots=True)
class Repair:
    source: str
    file: Path
    mends: tuple[Mend, ...]
    doubts: tuple[Doubt, ...]
    notes: tuple[str, ...]
    diff: str
    requests: int
    backup: Path | None  # the old config's copy, once the new one is written


def repair(workspace: Workspace, name: str, apply: bool = False) -> Repair:
    """Raises BylgjaError if there are no stored records, or no pages to look for them in."""
    source = checked_source(workspace, name)
    old, stored = ConfigText.read(source.file), stored_records(workspace, source)
    if not stored.records:
        raise BylgjaError(
            f"{name} has no stored records, so there are no values to look for. See what its "
            f"config finds with `bylgja preview --source {name}`, or write it anew with "
            "`bylgja new`; then crawl it."
        )
    with site_visitor(workspace, source, [each.url for each in stored.records]) as visitor:
        found = Repairer(workspace, old, stored, visitor).run()
    new = old.edited(found.edits)
    mask = source.secrets.mask
    return Repair(
        name,
        source.file,
        tuple(found.mends),
        tuple(Doubt(each.where, mask(each.reason)) for each in found.doubts),
        tuple(map(mask, found.notes)),
        mask(_diff(old, new)),
        visitor.fetcher.requests,
        _write(workspace, old, new) if apply and found.mends else None,
    )


def checked_text(workspace: Workspace, config: ConfigText) -> Source:
    """A config that is not written yet, with every check made. Raises ConfigError."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / config.file.name
        file.write_bytes(config.encoded())
        return checked_draft(workspace, file).finished()


def _diff(old: ConfigText, new: ConfigText) -> str:
    name = f"configs/{old.file.name}"
    before, after = (each.text.lstrip("\ufeff").splitlines() for each in (old, new))
    return "\n".join(unified_diff(before, after, name, name, n=1, lineterm=""))


def _write(workspace: Workspace, old: ConfigText, new: ConfigText) -> Path:
    checked_text(workspace, new)
    if old.file.read_bytes() != old.encoded():
        raise BylgjaError(f"{old.file} was edited meanwhile, and is left alone. Run repair again.")
    stamp = clock.now().strftime("%Y%m%dT%H%M%S%f")[:-3]
    backup = old.file.with_name(f"{old.file.name}.{stamp}.bak")
    # It may hold secrets, so it is no easier to read than the config.
    with replacing(backup, stat.S_IMODE(old.file.stat().st_mode)) as copy:
        copy.write(old.encoded())
    with replacing(old.file) as file:
        file.write(new.encoded())
    return backup
