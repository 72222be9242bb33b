"""How this machine reaches sites: through which proxy, trusting which certificates."""

import ssl
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_network
from pathlib import Path

from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.util import create_urllib3_context

from bylgja.config.source import RequestOptions
from bylgja.config.workspace import Workspace
from bylgja.fetch.addresses import parse_address
from bylgja.model.errors import UsageError
from bylgja.model.urls import host_of, is_web, origin_of, resolve

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class Network:
    def __init__(self, options: RequestOptions, workspace: Workspace) -> None:
        self._options = options
        self._workspace = workspace

    def proxy_for(self, url: str) -> str | None:
        """The config's proxy, else the environment's. Raises UsageError if it is unusable."""
        name, proxy = "request.proxy", self._options.proxy
        if not proxy and not is_exempt(url, self._variable("no_proxy") or ""):
            name = f"{url.partition(':')[0]}_proxy"
            name = name if self._variable(name) else "all_proxy"
            proxy = self._variable(name)
        if not proxy:
            return None
        resolved = resolve(proxy if "://" in proxy else f"http://{proxy}")
        if not resolved or not is_web(resolved):
            raise UsageError(f"{name} is not an HTTP proxy; write it as http://HOST:PORT")
        return resolved

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Shared, because loading certificates costs more than many pages. Raises UsageError."""
        name, bundle = self._ca_bundle()
        context = create_urllib3_context()
        try:
            if bundle.is_dir():
                context.load_verify_locations(capath=bundle)
            else:
                context.load_verify_locations(cafile=bundle)
        except OSError as error:
            reason = "it is not PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(
                f"{name}: cannot read certificates from {bundle} ({reason}); name a PEM file"
            ) from None
        return context

    def _ca_bundle(self) -> tuple[str, Path]:
        if self._options.ca_bundle:
            return "request.ca_bundle", self._workspace.home / self._options.ca_bundle
        for name in _CA_VARIABLES:
            if value := self._workspace.setting(name):
                return name, self._workspace.home / value
        return "certifi", Path(DEFAULT_CA_BUNDLE_PATH)

    def _variable(self, name: str) -> str | None:
        return self._workspace.setting(name) or self._workspace.setting(name.upper())


def is_exempt(url: str, no_proxy: str) -> bool:
    """Whether `no_proxy` (names with their subdomains, addresses, networks, `*`) covers `url`."""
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
