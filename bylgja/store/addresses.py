"""Makes a database server's URL, which may contain a password, safe to show."""

import re

from bylgja.model.errors import UsageError

_PLAIN_OPTIONS = ("host", "port", "dbname", "user", "options", "service", "sslmode")
_UNAMBIGUOUS = re.compile(r"[^/?@]*@[^@]*|[^@]*")
# A path keeps only one slash of a URL's two. The other form is libpq's `host=… dbname=…`.
_OF_A_SERVER = re.compile(r"(?i)[a-z][a-z0-9+]+:/|(.*\s)?(dbname|password)\s*=")


def shown_url(url: str) -> str:
    """Return the URL without its password, and without any option that could be secret.

    Raise UsageError if a driver would mistake part of the password for a host, and so print it.
    """
    scheme, _, rest = url.partition("://")
    if not _UNAMBIGUOUS.fullmatch(rest):
        raise malformed(url)
    login, _, place = rest.rpartition("@")
    place, _, query = place.partition("?")
    if re.search(r":(?![0-9]*(,|$))", re.sub(r"\[[^]]*]", "", place.partition("/")[0])):
        raise malformed(url)
    user = login.partition(":")[0]
    options = "&".join(o for o in query.split("&") if o.partition("=")[0] in _PLAIN_OPTIONS)
    return f"{scheme}://{user}{'@' * bool(user)}{place}{'?' * bool(options)}{options}"


def names_a_server(path: object) -> bool:
    """Return whether a supposed path is a server's address, which must then never be shown."""
    return bool(_OF_A_SERVER.match(str(path)))


def malformed(url: str) -> UsageError:
    """Return the error for a malformed URL.

    It quotes only the scheme, because the password could be anywhere in such a URL.
    """
    scheme = url.partition("://")[0]
    return UsageError(
        f"The {scheme}:// URL cannot be read. Write {scheme}://USER:PASSWORD@HOST:PORT/DATABASE, "
        "check any options after ?, and in the password write @ as %40, / as %2F, ? as %3F, "
        ": as %3A and % as %25."
    )
