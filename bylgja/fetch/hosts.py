"""Which hosts a source may visit, which may see its secrets, and which are private."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from bylgja.config.source import Source
from bylgja.extract.listing.starts import start_urls
from bylgja.model.urls import domain_of, host_of, is_web, origin_of, resolve

# IPv6 ranges whose last 32 bits are an IPv4 address: compatible, mapped, translated and NAT64.
_CARRIES_IPV4 = tuple(
    map(ip_network, ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96"))
)
# Older versions of Python take parts of these for global.
_NEVER_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")))
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa")


class AllowedHosts:
    """The hosts of one source. A host with `www.` and without it count as the same.

    The methods take resolved http and https URLs.
    """

    def __init__(
        self, source: Source, own_hosts: Collection[str] = (), trusted_hosts: Collection[str] = ()
    ) -> None:
        login = _urls([source.request.login.url] if source.request.login else [])
        prefix = source.listing.link_prefix if source.listing else None
        starts = _urls(start_urls(source.origins))
        listed = _urls(name.lstrip("*.") for name in source.request.allowed_domains)
        others = _urls([*own_hosts, *trusted_hosts, *([prefix] if prefix else [])])
        others += filter(None, (_named_origin(page.url or "") for page in source.pages))
        self._allowed = {domain_of(url) for url in (*starts, *login, *listed, *others)}
        self._endings = tuple("." + host_of(url).rstrip(".") for url in listed)
        self._trusted = _origins([*starts, *_urls(filter(_names_a_port, trusted_hosts))])
        self._trusted_on_any_port = {
            domain_of(url)
            for url in _urls(host for host in trusted_hosts if not _names_a_port(host))
        }
        self._login = _origins(login)

    def allows(self, url: str) -> bool:
        """Whether the URL's host may be visited, on any port."""
        return domain_of(url) in self._allowed or host_of(url).rstrip(".").endswith(self._endings)

    def trusts(self, url: str) -> bool:
        """Whether it may see secrets: the port must match, and https may not become http."""
        return _origin(url) in self._trusted or domain_of(url) in self._trusted_on_any_port

    def shares_login(self, url: str) -> bool:
        """Whether it may see the login's form and cookies."""
        return self.trusts(url) or _origin(url) in self._login


def server_of(url: str) -> str:
    """Return `host[:port]` without `www.`. Pace and outages are tracked under this name."""
    return origin_of(url).partition("//")[2].removeprefix("www.")


def without_credentials(url: str) -> str:
    return f"{origin_of(url)}/{url.split('/', 3)[3]}"


def parse_address(host: str) -> IPv4Address | IPv6Address | None:
    """Return `host` as an IP address, with or without brackets, or None if it is a name."""
    try:
        return ip_address(host.strip("[]"))
    except ValueError:
        return None


@lru_cache(maxsize=256)
def is_public(host: str) -> bool:
    """Whether an address is on the public internet. A name is not looked up in DNS."""
    address = parse_address(host)
    if address is None:
        name = host.rstrip(".")
        return "." in name and not name.endswith(_LOCAL_ENDINGS)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRIES_IPV4):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or address
    return (
        address.is_global
        and not address.is_multicast
        and not any(address in network for network in _NEVER_PUBLIC)
    )


def _urls(texts: Iterable[str]) -> list[str]:
    """Resolve URLs and bare host names, and drop any that are not http or https."""
    resolved = (resolve(text if "://" in text else f"http://{text}") for text in texts)
    return [url for url in resolved if url and is_web(url)]


def _named_origin(template: str) -> str | None:
    """Return the origin of a further page's URL, unless that is relative or a field's link."""
    url = resolve(template)
    return f"{origin_of(url)}/" if url and is_web(url) else None


def _names_a_port(host: str) -> bool:
    return ":" in host.rpartition("]")[2]


def _origin(url: str) -> str:
    return origin_of(url).replace("://www.", "://", 1)


def _origins(urls: Iterable[str]) -> set[str]:
    """Return the URLs' origins, plus the https origin that each http one may be upgraded to."""
    origins = set(map(_origin, urls))
    return origins | {origin.replace("http://", "https://", 1) for origin in origins}
