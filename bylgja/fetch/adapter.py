"""Configures requests for a run: its proxy, its trusted certificates and its connections."""

import re
import ssl
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3 import HTTPConnectionPool
from urllib3.util import create_urllib3_context

from bylgja.config.source import RequestOptions
from bylgja.config.workspace import Workspace
from bylgja.fetch.certificates import ChainKeepingSocket
from bylgja.fetch.connect import connection_class
from bylgja.fetch.network import find_ca_bundle, find_proxy
from bylgja.model.errors import UsageError
from bylgja.model.urls import is_web, origin_of

_OPEN_ORIGINS = 16
_BROWSER_CONNECTIONS = 6
_STRAY_PERCENT = re.compile("%(?![0-9a-fA-F]{2})")


class Adapter(HTTPAdapter):
    """Chooses each origin's proxy and pool once, where requests would do so for every request."""

    def __init__(self, options: RequestOptions, workspace: Workspace) -> None:
        super().__init__(_OPEN_ORIGINS, pool_maxsize=options.concurrency + _BROWSER_CONNECTIONS)
        self._options = options
        self._workspace = workspace
        self.proxy_for = lru_cache(maxsize=256)(self._find_proxy)
        self._pool_for = lru_cache(maxsize=_OPEN_ORIGINS)(self._open_pool)

    def get_connection_with_tls_context(
        self, request: requests.PreparedRequest, *_: Any, **__: Any
    ) -> HTTPConnectionPool:
        return self._pool_for(origin_of(str(request.url)))

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing: the pool's TLS context has the certificates, and always verifies."""

    def request_url(self, request: requests.PreparedRequest, proxies: object) -> str:
        # Given one stray `%`, urllib3 would escape the valid escapes beside it too.
        url = _STRAY_PERCENT.sub("%25", str(request.url))
        origin = origin_of(url)
        is_forwarded = url.startswith("http:") and is_web(self.proxy_for(origin) or "")
        return url if is_forwarded else url[len(origin) :]

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> requests.Response:
        """Wrap urllib3's response without copying its headers or parsing its cookies."""
        response = requests.Response()
        response.raw, response.request = resp, req
        response.status_code, response.headers = resp.status, resp.headers
        return response

    def close(self) -> None:
        self._pool_for.cache_clear()
        super().close()

    def _open_pool(self, origin: str) -> HTTPConnectionPool:
        manager = self.poolmanager
        proxy = self.proxy_for(origin)
        if proxy and is_web(proxy):
            tls = self._tls if proxy.startswith("https:") else None
            manager = self.proxy_manager_for(proxy, proxy_ssl_context=tls)
        elif proxy:
            manager = self.proxy_manager_for(proxy)
        options = {"ssl_context": self._tls} if origin.startswith("https:") else None
        pool: HTTPConnectionPool = manager.connection_from_url(origin, options)
        pool.ConnectionCls = connection_class(pool.scheme == "https", proxy)  # type: ignore[assignment]
        return pool

    def _find_proxy(self, url: str) -> str | None:
        return find_proxy(self._workspace, url, self._options.proxy)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """The one TLS context of the run, since loading certificates is slow."""
        name, bundle = self._ca_bundle()
        context = create_urllib3_context()
        context.sslsocket_class = ChainKeepingSocket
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
        return find_ca_bundle(self._workspace) or ("certifi", Path(DEFAULT_CA_BUNDLE_PATH))
