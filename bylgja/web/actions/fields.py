"""Drops and corrects the fields of a drafted config."""

from collections.abc import Collection
from copy import deepcopy

from bylgja.config.inheritance import ConfigJson

_BOX_KEYS = ("item_selector", "items_path", "within")
_LINK_KEYS = ("link_selector", "link_path", "link_template")


def field_groups(document: ConfigJson) -> list[ConfigJson]:
    """Return the listing's fields, and the config's own `fields`."""
    return [document.get("listing", {}).get("fields", {}), document.get("fields", {})]


def drop_fields(document: ConfigJson, names: Collection[str]) -> None:
    for holder in (document.get("listing", {}), document):
        holder["fields"] = {k: v for k, v in holder.get("fields", {}).items() if k not in names}
        if not holder["fields"]:
            del holder["fields"]


def with_corrections(earlier: ConfigJson, found: ConfigJson) -> ConfigJson:
    """Return the earlier config with the fields that were `found` from the typed values.

    If those were found in another list, only the fields of the items' own pages can stay.
    """
    old, new = earlier.get("listing", {}), found.get("listing", {})
    listed, own = field_groups(found)
    if _fits(earlier, found):
        document = deepcopy(earlier)
        if own and _follows_links(new) and not _follows_links(old):
            kept = {k: v for k, v in document["listing"].items() if k != "follow_links"}
            document["listing"] = kept | {key: new[key] for key in _LINK_KEYS if key in new}
    elif _follows_links(old) and _has_links(new) and (_follows_links(new) or not own):
        document = found | {"fields": dict(earlier.get("fields", {}))}
        document["listing"] = {k: v for k, v in new.items() if k != "follow_links"}
    else:
        return found
    holders = (document.get("listing", {}), document)
    for holder, added, moved in zip(holders, (listed, own), (own, listed), strict=True):
        kept = {k: v for k, v in holder.get("fields", {}).items() if k not in moved}
        holder["fields"] = kept | added
    drop_fields(document, ())
    return document


def _fits(earlier: ConfigJson, found: ConfigJson) -> bool:
    """Return whether the found fields would be read from the same place in the earlier config.

    A config's own `fields` are read on each item's page if it follows links, or else in its box.
    """
    old, new = earlier.get("listing", {}), found.get("listing", {})
    listed, own = field_groups(found)
    has_same_boxes = all(old.get(key) == new.get(key) for key in _BOX_KEYS)
    if bool(old) != bool(new):
        return False
    if not (own and _follows_links(new)):
        return has_same_boxes and not (own and _follows_links(old))
    if _follows_links(old):
        return has_same_boxes or not listed
    return has_same_boxes and not earlier.get("fields")


def _has_links(listing: ConfigJson) -> bool:
    return any(key in listing for key in _LINK_KEYS)


def _follows_links(listing: ConfigJson) -> bool:
    return _has_links(listing) and listing.get("follow_links", True)
