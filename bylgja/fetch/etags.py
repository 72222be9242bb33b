"""Chooses how to send back an ETag to which a server added the name of its compression.

Apache turns `"a"` into `"a-gzip"` or `"a-br"` as it compresses a reply, but compares
`If-None-Match` with `"a"`. A list of both suits every server that follows RFC 9110. A script that
compares the header as one string needs one or the other, which only its answers can show.
"""

import re

_SUFFIX = re.compile(r'(?:-(?:gzip|br|deflate|zstd))+(?="?$)')


class EtagForms:
    """Remembers, for one run, which form each server is sent."""

    def __init__(self) -> None:
        self._choices: dict[str, int] = {}

    def header(self, server: str, etag: str) -> str:
        """Return the value of `If-None-Match` for a stored ETag."""
        forms = _forms(etag)
        return forms[self._choices.get(server, 0) % len(forms)]

    def note_unmatched(self, server: str, etag: str, sent: str) -> None:
        """Move on to the next form, since `sent` brought a whole page that still had `etag`."""
        if len(forms := _forms(etag)) > 1 and sent in forms:
            self._choices[server] = forms.index(sent) + 1


def _forms(etag: str) -> tuple[str, ...]:
    bare = _SUFFIX.sub("", etag)
    return (etag,) if bare == etag else (f"{etag}, {bare}", etag, bare)
