"""The files of a saved test: `test.json`, `records.json`, and a file for each page."""

import gzip
import json
import shutil
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from bylgja.config.jsonfile import syntax_error
from bylgja.config.textfile import read_text
from bylgja.model.errors import BylgjaError, ConfigError
from bylgja.model.fetching import Failed, Outcome, Page, Refused
from bylgja.model.library import LibraryUrl
from bylgja.model.records import Values
from bylgja.system.files import replacing

RECORDS_FILE = "records.json"
TEST_FILE = "test.json"
MOST_JSON_BYTES = 50_000_000

_LARGEST_PLAIN_BYTES = 50_000
_PAGE_KEYS = ("url", "content_type", "next_link", "is_rendered", "is_unfinished", "status")
_KINDS = ("html", "json", "xml", "csv")
# Git must not change the line ends of a page.
_GIT_ATTRIBUTES = b"page-* -text\n"


@dataclass(frozen=True, slots=True)
class SavedTest:
    """In all of it, a secret is replaced by `${NAME}`."""

    at: datetime  # with the offset of the machine that saved it
    variables: Mapping[str, str]  # those that the requests need
    secret_names: tuple[str, ...]
    outcomes: Mapping[str, Outcome]  # by the name of their request
    urls: tuple[LibraryUrl, ...] = ()  # for a source that reads only library URLs
    listings: tuple[str, ...] = ()  # the first listing pages that are requested, saved or not
    record_count: int = 0
    records: list[Values] = field(default_factory=list)  # the first of them


def write_test(folder: Path, test: SavedTest) -> int:
    """Replace the folder's test, and return its size in bytes."""
    files: dict[str, bytes] = {".gitattributes": _GIT_ATTRIBUTES}
    answers: dict[str, object] = {}
    for number, (name, outcome) in enumerate(sorted(test.outcomes.items()), 1):
        if isinstance(outcome, Page):
            kind = next((each for each in _KINDS if each in outcome.content_type), "txt")
            file, body = f"page-{number}.{kind}", outcome.body
            if len(body) > _LARGEST_PLAIN_BYTES:
                file, body = f"{file}.gz", gzip.compress(body, mtime=0)
            files[file] = body
            answers[name] = {"file": file, **{key: getattr(outcome, key) for key in _PAGE_KEYS}}
        elif isinstance(outcome, Failed):
            answers[name] = {"url": outcome.url, "failed": outcome.kind, "status": outcome.status}
        elif isinstance(outcome, Refused):
            answers[name] = {"url": outcome.url, "refused": outcome.kind}
    described = {
        "saved_at": test.at.isoformat(),
        "variables": dict(test.variables),
        "masked": test.secret_names,
        "library": [{"url": each.url, "meta": each.meta} for each in test.urls],
        "listings": test.listings,
        "record_count": test.record_count,
        "requests": answers,
    }
    for file, value in ((RECORDS_FILE, test.records), (TEST_FILE, described)):
        text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
        files[file] = text.encode(errors="backslashreplace")
    draft = folder.with_name(f".{folder.name}.new")
    shutil.rmtree(draft, ignore_errors=True)
    for file, content in files.items():
        with replacing(draft / file) as opened:
            opened.write(content)
    # Files that someone has added, such as a note, are kept.
    for own in folder.glob("*"):
        if own.name not in files and not own.name.startswith("page-"):
            own.rename(draft / own.name)
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    return sum(map(len, files.values()))


def read_test(folder: Path) -> SavedTest | None:
    """Return the folder's test, or None if it has none. Raise BylgjaError if it is damaged."""
    if not (folder / TEST_FILE).exists():
        return None
    try:
        described = _read_json(folder / TEST_FILE)
        return SavedTest(
            at=datetime.fromisoformat(described["saved_at"]),
            variables=dict(described["variables"]),
            secret_names=tuple(described["masked"]),
            outcomes={name: _outcome(folder, each) for name, each in described["requests"].items()},
            urls=tuple(LibraryUrl(**each) for each in described["library"]),
            listings=tuple(described["listings"]),
            record_count=described["record_count"],
            records=[dict(each) for each in _read_json(folder / RECORDS_FILE)],
        )
    except (
        ConfigError,
        OSError,
        EOFError,
        zlib.error,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        cause = error if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
        raise BylgjaError(
            f"The test in {folder} is damaged ({cause}). Restore it, or "
            f"save it again with: bylgja test --update --source {folder.name}"
        ) from None


def _read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file, MOST_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise syntax_error(file, error) from None


def _outcome(folder: Path, answer: dict[str, Any]) -> Outcome:
    message = "as when the test was saved"
    if "failed" in answer:
        return Failed(answer["url"], answer["failed"], message, answer["status"])
    if "refused" in answer:
        return Refused(answer["url"], answer["refused"], message)
    file = folder / Path(answer["file"]).name
    body = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return Page(body=body, **{key: answer[key] for key in _PAGE_KEYS})
