"""What is noted before a repair is applied, and how the crawl after it is checked against that.

The journal is written before the config, so that the next scheduled run can judge a repair whose
process was killed.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

from bylgja.authoring.repair.churn import Churn
from bylgja.authoring.repair.command import Repair, keep_copy
from bylgja.config.source import Source
from bylgja.extract.fields.provenance.places import STRUCK, Provenance
from bylgja.health.report import Health
from bylgja.model import clock
from bylgja.model.records import Change, Record, is_filled
from bylgja.model.runs import Cause
from bylgja.model.text import count_of
from bylgja.store.store import Store
from bylgja.system.files import make_folder, replacing

# The second crawl may differ from the stored records by this share of them, or by this many.
_MOST_DIFFERENT = 0.2
_FEW = 2
_MOST_EMPTIED = 0.02  # of the records, for a repaired field that all of them had


@dataclass(frozen=True, slots=True)
class Journal:
    """A repair that is in the config file, and that no crawl has confirmed yet."""

    since: str
    digest: str  # of the repaired file
    backup: str  # a file beside the config
    cause: Cause | None  # this and the detail are those of the run that failed
    detail: str | None
    most_changed: dict[str, int]  # for each repaired field, the records in which it may change
    always_filled: list[str]  # the repaired fields that every record had
    never_struck: list[str]  # those that no record had read from struck-out text
    changes: list[str]
    diff: str

    @classmethod
    def begin(cls, store: Store, source: Source, found: Repair, before: Health) -> "Journal":
        """Back up the config, and note what the stored records are like before the repair."""
        names = sorted({name for each in found.proposals for name in each.names})
        if any(name.startswith("_") for name in names):
            names += [each.name for each in source.fields if each.expression]
        always_filled, never_struck, count = set(names), set(names), 0
        for record in store.records.scan(source.name):
            count += 1
            always_filled &= record.filled
            never_struck -= _struck_names(record)
        churn = Churn(source, store)
        return cls(
            since=clock.iso(clock.now()),
            digest=sha256(found.new.encoded()).hexdigest(),
            backup=keep_copy(found.old).name,
            cause=before.cause,
            detail=before.detail,
            most_changed={name: churn.most_changed(name, count) for name in names},
            always_filled=sorted(always_filled),
            never_struck=sorted(never_struck),
            changes=[source.secrets.mask(line) for line in changes_in(found)],
            diff=found.diff,
        )

    @classmethod
    def load(cls, file: Path, config: Path) -> "Journal | None":
        """Return the journal of a killed repair. Delete it if the config has changed since."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            journal = cls(**json.loads(file.read_bytes()))
            if journal.is_applied_to(config):
                return journal
        file.unlink(missing_ok=True)
        return None

    def save(self, file: Path) -> None:
        make_folder(file.parent)
        with replacing(file) as written:
            written.write(json.dumps(asdict(self)).encode())

    def is_applied_to(self, config: Path) -> bool:
        return self.digest == sha256(config.read_bytes()).hexdigest()

    def fault_in_records(self, store: Store, source: str) -> str | None:
        """Return why the records that were stored since the repair cannot be trusted, if so."""
        for record in store.records.scan(source):
            if struck := _struck_names(record).intersection(self.never_struck):
                return f"At {record.url} it read a {min(struck)} that is struck out."
        changes = store.changes.select([source], since=clock.parse_time(self.since))
        # A change that is dated ahead was made by an earlier run, with a wrong clock.
        own = (each for each in changes if not clock.is_ahead(each.at))
        return next(self._excesses(own, store.records.tally(source).live), None)

    def _excesses(self, changes: Iterable[Change], records: int) -> Iterator[str]:
        """Yield each way in which a crawl has changed more than the site is likely to have."""
        counts: Counter[tuple[str, str]] = Counter()
        for change in changes:
            counts[change.kind, ""] += 1
            for name, (old, new) in change.fields.items() if change.kind == "changed" else ():
                counts["changed", name] += is_filled(old)
                counts["emptied", name] += not is_filled(new)
        most = max(_FEW, _MOST_DIFFERENT * records)
        limits = {
            **{("changed", name): max(most, each) for name, each in self.most_changed.items()},
            **{("emptied", name): _MOST_EMPTIED * records for name in self.always_filled},
            ("added", ""): most,
            ("removed", ""): most,
        }
        for (kind, name), limit in limits.items():
            if (count := counts[kind, name]) > limit:
                what = f"{name} in " * bool(name) + count_of(count, "record")
                yield f"It {kind} {what}, too many to be sure."


def changes_in(found: Repair) -> list[str]:
    """Return a line for each proposal. One that only removes keys shows them as null."""
    keys = ((each.where, each.new or dict.fromkeys(each.old)) for each in found.proposals)
    return [f"{where}: {json.dumps(new, ensure_ascii=False)}" for where, new in keys]


def _struck_names(record: Record) -> set[str]:
    known = ((name, text) for name, text in record.provenance.items() if text)
    return {name for name, text in known if STRUCK in Provenance.parse(text).marks}
