"""The proxy and the trusted certificates that a workspace's settings name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_network
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError
from bylgja.model.urls import host_of, origin_of, proxy_url

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def find_proxy(workspace: Workspace, url: str, configured: str | None = None) -> str | None:
    """Return a config's proxy, or else the workspace's. Raise UsageError for a bad one."""
    name, proxy = "request.proxy", configured
    if not proxy and not is_exempt(url, _variable(workspace, "no_proxy") or ""):
        name = f"{url.partition(':')[0]}_proxy"
        name = name if _variable(workspace, name) else "all_proxy"
        proxy = _variable(workspace, name)
    if not proxy:
        return None
    if not (resolved := proxy_url(proxy)):
        forms = "http://HOST:PORT or socks5h://HOST:PORT"
        raise UsageError(f"{name} is not an HTTP or SOCKS proxy; write it as {forms}")
    return resolved


def find_ca_bundle(workspace: Workspace) -> tuple[str, Path] | None:
    """Return the variable that names the workspace's certificates, and their path."""
    for name in _CA_VARIABLES:
        if value := workspace.setting(name):
            return name, workspace.home / value
    return None


@contextmanager
def network_environment(workspace: Workspace) -> Iterator[None]:
    """Put the proxy and the certificates in the environment, the only place Apprise looks."""
    wanted = {"no_proxy": _variable(workspace, "no_proxy")}
    for name in _PROXY_VARIABLES:
        if proxy := _variable(workspace, name):
            wanted[name] = proxy_url(proxy) or proxy
    if found := find_ca_bundle(workspace):
        _, bundle = found
        for_mail = "SSL_CERT_DIR" if bundle.is_dir() else "SSL_CERT_FILE"
        wanted["REQUESTS_CA_BUNDLE"] = str(bundle)
        wanted[for_mail] = str(workspace.home / (workspace.setting(for_mail) or bundle))
    changes = {name: value for name, value in wanted.items() if value}
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:  # A process that keeps running must see later edits to `.env`.
        for name in changes.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _variable(workspace: Workspace, name: str) -> str | None:
    return workspace.setting(name) or workspace.setting(name.upper())


def is_exempt(url: str, no_proxy: str) -> bool:
    """Whether `no_proxy` (names with their subdomains, addresses, networks, `*`) covers `url`."""
    if not no_proxy:
        return False
    from bylgja.fetch.hosts import parse_address  # too slow to import for every heartbeat

    host = host_of(url)
    address = parse_address(host)
    authority = origin_of(url).partition("//")[2]
    if authority == host:
        authority += ":443" if url.startswith("https") else ":80"
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if entry == "*" or name in (host, authority):
            return True
        if address is None and (host.endswith(f".{name}") or authority.endswith(f".{name}")):
            return True
        with suppress(ValueError):
            if address is not None and address in ip_network(name, strict=False):
                return True
    return False
