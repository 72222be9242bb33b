"""Short, stable digests: of values, and of the parts of a config that stored state depends on."""

import hashlib
import json
from dataclasses import fields, is_dataclass

from bylgja.config.source import Source


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=_settings_in_use)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def extraction_fingerprint(source: Source) -> str:
    """Changes when the same page could give other values."""
    listing = source.listing
    return digest(
        [
            source.fields,
            source.listing_fields,
            source.listing_names,
            source.batch_fields,
            source.key,
            source.render_mode,
            source.request.encoding,
            listing and [listing.item_selector, listing.items_path, listing.follow_links],
        ]
    )


def _settings_in_use(value: object) -> object:
    """Leaves out what is unset, so that a release with a new config key keeps every digest."""
    if not is_dataclass(value) or isinstance(value, type):
        raise TypeError(f"cannot digest a {type(value).__name__}")
    settings = ((each.name, getattr(value, each.name), each.default) for each in fields(value))
    return {name: setting for name, setting, default in settings if setting != default}
