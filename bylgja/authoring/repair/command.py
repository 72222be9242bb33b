"""The `repair` command: finds new selectors after a redesign, verifies them, and writes them."""

import stat
from dataclasses import dataclass, replace
from difflib import unified_diff
from pathlib import Path

from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.inputs import StoredRecords, open_client
from bylgja.authoring.repair.choice import Failures, SampleChoice
from bylgja.authoring.repair.churn import Churn
from bylgja.authoring.repair.outcomes import Proposal, Unresolved
from bylgja.authoring.repair.proof import Proof
from bylgja.authoring.repair.repairer import Repairer
from bylgja.config.catalog import refuse_if_extended
from bylgja.config.recipients import notify_lists, without_notify_urls
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_source
from bylgja.model import clock
from bylgja.model.errors import BylgjaError
from bylgja.model.records import Record
from bylgja.store.pages import Pages
from bylgja.store.store import open_store
from bylgja.system.files import write_whole

_MOST_SEARCHES = 3


@dataclass(frozen=True, slots=True)
class Repair:
    source: str
    file: Path
    proposals: tuple[Proposal, ...]
    doubts: tuple[Unresolved, ...]
    notes: tuple[str, ...]
    diff: str
    requests: int
    old: ConfigText
    new: ConfigText
    disproof: str | None = None  # why the proposals failed on other pages, if they were tried there
    backup: Path | None = None  # the old config's copy, once the new one is written


def repair(workspace: Workspace, name: str, apply: bool = False, prove: bool = False) -> Repair:
    """Propose repairs. Raise BylgjaError if there are no stored records or no usable pages.

    With `prove`, some records are kept out of the search, and the proposals are tried on them.
    """
    source = checked_source(workspace, name)
    if apply or prove:
        refuse_if_extended(workspace, name)
    old, stored = ConfigText.read(source.file), StoredRecords(workspace, source)
    if not stored.records:
        raise BylgjaError(
            f"{name} has no stored records, so there are no values to look for. See what its "
            f"config finds with `bylgja preview --source {name}`, or write it again with "
            "`bylgja new`; then crawl it."
        )
    with open_store(workspace, create=False) as store:
        runs = [run for run in store.runs.recent(name) if run.status not in ("skipped", "running")]
        last_run = next(iter(runs), None)
        failed = Failures.of(runs, Pages(workspace, name), stored)
        proof = Proof(source, stored, failed, Churn(source, store)) if prove else None
    with open_client(workspace, source, [each.url for each in stored.records]) as client:
        telling: list[Record] = []
        for _ in range(_MOST_SEARCHES):
            choice = SampleChoice(failed, proof.withheld if proof else set(), telling)
            repairer = Repairer(workspace, old, stored, client, last_run, choice)
            repairer.run()
            disproof = None
            if not (proof and repairer.proposals) or repairer.unresolved:
                break
            repaired = repairer.repaired_source()
            disproof = proof.disproof(repaired, repairer.proposals, client, repairer.past)
            # A page of a kind that the search had not met, such as a sale, may lead it further.
            if (record := proof.disclose()) is None or record in telling:
                break
            telling.append(record)
    new, mask = repairer.repaired_config(), source.secrets.mask
    caveats = (f"{each.where}: {each.caveat}." for each in repairer.proposals if each.caveat)
    result = Repair(
        name,
        source.file,
        tuple(repairer.proposals),
        tuple(Unresolved(each.where, mask(each.reason)) for each in repairer.unresolved),
        tuple(map(mask, (*caveats, *repairer.notes))),
        mask(_diff(old, new)),
        client.fetcher.requests,
        old,
        new,
        disproof and mask(disproof),
    )
    if not (apply and result.proposals):
        return result
    validated_source(workspace, new)
    backup = keep_copy(old)
    replace_config(old, new)
    return replace(result, backup=backup)


def keep_copy(old: ConfigText) -> Path:
    """Write the config to a new file beside it, and return that file."""
    stamp = clock.now().strftime("%Y%m%dT%H%M%S%f")[:-3]
    backup = old.file.with_name(f"{old.file.name}.{stamp}.bak")
    # It may hold secrets, so it is no easier to read than the config.
    write_whole(backup, old.encoded(), stat.S_IMODE(old.file.stat().st_mode))
    return backup


def replace_config(old: ConfigText, new: ConfigText) -> None:
    """Raise BylgjaError if someone has edited the file since it was read."""
    if old.file.read_bytes() != old.encoded():
        raise BylgjaError(
            f"{old.file} changed during the repair, and is left alone. Run repair again."
        )
    write_whole(old.file, new.encoded())


def _diff(old: ConfigText, new: ConfigText) -> str:
    name = f"configs/{old.file.name}"
    before, after = (each.text.splitlines() for each in (old, new))
    diff = "\n".join(unified_diff(before, after, name, name, n=1, lineterm=""))
    return without_notify_urls(diff, notify_lists(old.document()))
