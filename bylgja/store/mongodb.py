"""A MongoDB collection that mirrors records, with one document for each source and key."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient, ReplaceOne, UpdateOne
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, ConnectionFailure, OperationFailure, PyMongoError
from pymongo.uri_parser import parse_uri

from bylgja.model.errors import StorageError, UsageError
from bylgja.model.query import Flat
from bylgja.model.records import Value
from bylgja.store.addresses import malformed, shown_url
from bylgja.store.encoding import storable, to_json

_DEFAULTS = {"serverSelectionTimeoutMS": 4000, "connectTimeoutMS": 4000, "socketTimeoutMS": 60_000}
_BATCH_DOCUMENTS, _BATCH_BYTES = 500, 4_000_000
_LARGEST_DOCUMENT_BYTES = 16_000_000
_DEEPEST = 90  # MongoDB takes 100 levels
_LARGEST_INTEGER = 2**63 - 1
# `%` is escaped only where it would look like an escape, so that different names stay different.
_NOT_IN_A_NAME = re.compile("^[$]|^_(?=id\\Z)|[.\x00\ud800-\udfff]|%(?=[0-9A-F]{2})")
_SIGN_IN_FAULTS = (13, 18)  # Unauthorized, AuthenticationFailed


@dataclass(slots=True)
class Mirrored:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    too_large: int = 0
    first_too_large: str | None = None


class Mirror:
    """Writes to the collection, and adds up the results in `counts`."""

    def __init__(self, collection: Collection[Any], shown: str) -> None:
        self._collection = collection
        self.shown = shown
        self.counts = Mirrored()

    def write(self, records: Iterable[tuple[str, str, Flat, bool]]) -> None:
        """Write (source, key, record, may_add) tuples. Without `may_add`, only update."""
        batch: list[ReplaceOne[Any] | UpdateOne] = []
        size_bytes = 0
        for source, key, record, may_add in records:
            identity = _identity(source, key)
            encoded = bson.encode({"_id": identity, **_fields(record, 1)})
            if len(encoded) > _LARGEST_DOCUMENT_BYTES:
                if may_add:
                    counts = self.counts
                    counts.too_large += 1
                    counts.first_too_large = counts.first_too_large or f"{key!r} of {source}"
                # A document exported when the record was smaller must still be marked as removed.
                removal = {"$set": {"_removed_at": record["_removed_at"]}}
                batch.append(UpdateOne({"_id": identity}, removal))
            else:
                document = RawBSONDocument(encoded)
                batch.append(ReplaceOne({"_id": identity}, document, upsert=may_add))
                size_bytes += len(encoded)
            if len(batch) == _BATCH_DOCUMENTS or size_bytes > _BATCH_BYTES:
                self._send(batch)
                batch, size_bytes = [], 0
        self._send(batch)

    def size(self, sources: Sequence[str]) -> int:
        return self._collection.count_documents({"_id.source": {"$in": sources}})

    def live_keys(self, source: str) -> Iterator[str]:
        live = {"_id.source": source, "_removed_at": None}
        found = self._collection.find(live, ["_id"], batch_size=_BATCH_DOCUMENTS)
        return (document["_id"]["key"] for document in found)

    def mark_removed(self, source: str, keys: Iterable[str], at: str) -> None:
        removal = {"$set": {"_removed_at": at}}
        updates = (UpdateOne({"_id": _identity(source, key)}, removal) for key in keys)
        while batch := list(islice(updates, _BATCH_DOCUMENTS)):
            self._send(batch)

    def _send(self, batch: Sequence[ReplaceOne[Any] | UpdateOne]) -> None:
        if batch:
            result = self._collection.bulk_write(batch, ordered=False)
            self.counts.added += result.upserted_count
            self.counts.updated += result.modified_count
            self.counts.unchanged += result.matched_count - result.modified_count


@contextmanager
def open_mirror(url: str, collection: str) -> Iterator[Mirror]:
    """Connect, failing within seconds if no server answers. Driver errors become StorageError."""
    shown = shown_url(url)
    try:
        with _client(url, shown) as client:
            client.admin.command("ping")
            yield Mirror(client.get_default_database()[collection], shown)
    except PyMongoError as error:
        raise StorageError(f"Cannot export to {shown}: {_explained(error)}") from None


def _client(url: str, shown: str) -> MongoClient[Any]:
    given = {name.lower() for name in parse_qs(url.partition("?")[2])}
    options: dict[str, Any] = {k: v for k, v in _DEFAULTS.items() if k.lower() not in given}
    try:
        # The client only warns of a wrong option, and quotes it. A `+srv` name is not looked up.
        parsed = parse_uri(url.replace("mongodb+srv://", "mongodb://", 1), warn=False)
    except (PyMongoError, ValueError, TypeError, OSError):
        raise malformed(url) from None
    if not parsed["database"]:
        raise UsageError(f"{shown} names no database. End it in one: mongodb://HOST/DATABASE")
    if parsed["collection"]:  # the driver would silently ignore it
        raise UsageError(
            f"In {shown}, the database's name has a dot. Name a collection with --collection."
        )
    if parsed["options"].get("w") == 0:
        raise UsageError(f"With w=0, {shown} would not say if a write failed. Leave it out.")
    return MongoClient(url, **options)


def _explained(error: PyMongoError) -> str:
    if isinstance(error, BulkWriteError):
        faults = error.details["writeErrors"] or error.details["writeConcernErrors"]
        return f"{faults[0]['errmsg']}. Fix that, and export again."
    if isinstance(error, OperationFailure):
        reason = str((error.details or {}).get("errmsg", error)).rstrip(".")
        is_login = error.code in _SIGN_IN_FAULTS
        advice = "Check the user, the password and authSource" if is_login else "Fix that"
        return f"{reason}. {advice}, and export again."
    reason = re.split(r" \(configured timeouts|, Timeout: ", str(error))[0].rstrip(".")
    if isinstance(error, ConnectionFailure):
        return f"{reason}. Check that the server is running, and export again."
    return f"{reason}."


def _identity(source: str, key: str) -> dict[str, str]:
    return {"source": source, "key": key}


def _fields(values: dict[str, Value], depth: int) -> dict[str, object]:
    return {_NOT_IN_A_NAME.sub(_escape, k): _value(v, depth) for k, v in values.items()}


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def _value(value: Value, depth: int) -> object:
    if isinstance(value, (dict, list)) and depth >= _DEEPEST:
        return to_json(value)
    if isinstance(value, dict):
        return _fields(value, depth + 1)
    if isinstance(value, list):
        return [_value(each, depth + 1) for each in value]
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        return str(value)
    return storable(value) if isinstance(value, str) else value
