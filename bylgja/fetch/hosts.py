"""Which hosts a source may visit, and which of them may see its secrets."""

from collections.abc import Collection, Iterable

from bylgja.config.source import Source
from bylgja.model.urls import domain_of, host_of, is_web, origin_of, resolve


class Scope:
    """Takes resolved http and https URLs. A host and its `www.` twin count as one."""

    def __init__(
        self, source: Source, own_hosts: Collection[str] = (), trusted_hosts: Collection[str] = ()
    ) -> None:
        login = _urls([source.request.login.url] if source.request.login else [])
        prefix = source.listing.link_prefix if source.listing else None
        starts = _urls(origin.url for origin in source.origins)
        listed = _urls(name.lstrip("*.") for name in source.request.allowed_domains)
        others = _urls([*own_hosts, *trusted_hosts, *([prefix] if prefix else [])])
        self._allowed = {domain_of(url) for url in (*starts, *login, *listed, *others)}
        self._endings = tuple("." + host_of(url).rstrip(".") for url in listed)
        self._trusted = _origins([*starts, *_urls(filter(_names_a_port, trusted_hosts))])
        self._trusted_on_any_port = {
            domain_of(url)
            for url in _urls(host for host in trusted_hosts if not _names_a_port(host))
        }
        self._login = _origins(login)

    def allows(self, url: str) -> bool:
        """Whatever the port."""
        return domain_of(url) in self._allowed or host_of(url).rstrip(".").endswith(self._endings)

    def trusts(self, url: str) -> bool:
        """On the port that the config names, and never over http if it names https."""
        return _origin(url) in self._trusted or domain_of(url) in self._trusted_on_any_port

    def shares_login(self, url: str) -> bool:
        """Whether it may see the login's form and cookies."""
        return self.trusts(url) or _origin(url) in self._login


def server_of(url: str) -> str:
    """`host[:port]`, without `www.`: the thing that has a pace, and that can be down."""
    return origin_of(url).partition("//")[2].removeprefix("www.")


def without_credentials(url: str) -> str:
    return f"{origin_of(url)}/{url.split('/', 3)[3]}"


def _urls(texts: Iterable[str]) -> list[str]:
    """URLs, and hosts spelled as URLs."""
    resolved = (resolve(text if "://" in text else f"http://{text}") for text in texts)
    return [url for url in resolved if url and is_web(url)]


def _names_a_port(host: str) -> bool:
    return ":" in host.rpartition("]")[2]


def _origin(url: str) -> str:
    return origin_of(url).replace("://www.", "://", 1)


def _origins(urls: Iterable[str]) -> set[str]:
    """With each http origin, the https one that it may be upgraded to."""
    origins = set(map(_origin, urls))
    return origins | {origin.replace("http://", "https://", 1) for origin in origins}
