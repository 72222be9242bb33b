"""Decides which config reads the library URLs of each domain."""

import re
from collections.abc import Iterable, Iterator

from bylgja.config.catalog import Heading, headings
from bylgja.config.source import Source
from bylgja.config.tags import read_domain
from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem
from bylgja.model.library import DOMAIN_PREFIX

ANY = "*"

_NEAR_ROUTE = re.compile(r"(?:domain\s*:\s*)?(?:https?://)?(?:\*?\.)?(\[[^]]*\]|[^/:]*)")


class Router:
    """If two configs have the same route, an enabled one wins, and then the first by name."""

    def __init__(self, configs: Iterable[Heading]) -> None:
        self._configs: dict[str, Heading] = {}
        for config in sorted(configs, key=lambda each: (not each.enabled, each.name)):
            for route in routes_meant(config.routes):
                self._configs.setdefault(route, config)

    def config_for(self, domain: str) -> Heading | None:
        """Return the config that has the domain's route, else its nearest parent's, else `*`."""
        while domain:
            if config := self._configs.get(DOMAIN_PREFIX + domain):
                return config
            domain = domain.partition(".")[2]
        return self._configs.get(ANY)

    def source_for(self, domain: str) -> str | None:
        config = self.config_for(domain)
        return config.name if config else None


def routes_meant(written: Iterable[str]) -> tuple[str, ...]:
    """Return the routes in the form of domain tags.

    A misspelt route counts as the route that was meant. Its config then fails with an error, and
    its URLs are not read by the wrong config in the meantime.
    """
    return tuple(dict.fromkeys(route for route in map(_meant, written) if route))


def route_fault(written: str) -> str | None:
    prefix, _, host = written.strip().partition(":")
    if written.strip() == ANY or (prefix.lower() == "domain" and read_domain(host.strip())):
        return None
    return (
        f'{written!r} is not a route. Write "{_meant(written) or "domain:shop.example"}": a route '
        'is "domain:" and a host, which covers its subdomains and ports, or "*" for the rest.'
    )


def shared_route_warnings(workspace: Workspace, source: Source) -> Iterator[Problem]:
    """Warn of routes that other configs have too. `source.routes` must be in domain tag form."""
    for other in headings(workspace) if source.routes and source.enabled else ():
        shared = [route for route in routes_meant(other.routes) if route in source.routes]
        if shared and other.enabled and other.name != source.name:
            message = (
                f"{other.file.name} has {', '.join(map(repr, shared))} too, and only the first by "
                "name gets those URLs. Remove it from one of them."
            )
            yield Problem(source.file, "routes", message, is_warning=True)


def _meant(written: str) -> str | None:
    near = _NEAR_ROUTE.match(written.strip().lower())
    host = near[1] if near else ""
    if host == ANY:
        return ANY
    domain = read_domain(host)
    return DOMAIN_PREFIX + domain if domain else None
