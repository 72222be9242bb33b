import select
import socket
import socketserver
import threading
from base64 import b64encode

import pytest

from bylgja.fetch.network import is_exempt
from tests.fetch.support import OK, closed_port, drip, get, private_authority, redirect
from tests.support.site import Reply

SHOP = "http://shop.example/"


@pytest.fixture
def tunnel():
    """A proxy that joins a CONNECT to that port on loopback."""

    class Handler(socketserver.BaseRequestHandler):
        def setup(self):
            if server.tls:
                self.request = server.tls.wrap_socket(self.request, server_side=True)

        def finish(self):
            self.request.close()

        def handle(self):
            server.heads.append(self.request.recv(4096).decode())
            port = int(server.heads[-1].split()[1].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                ends = {self.request: far, far: self.request}
                while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                    ends[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.heads, server.tls, server.daemon_threads = [], None, True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_configs_proxy_wins_over_the_environments_and_gets_its_password(
    make_site, make_fetcher
):
    proxy, other = make_site(), make_site()
    proxy[SHOP] = "lamp"
    variables = {"http_proxy": other.base, "no_proxy": "*"}
    fetcher = make_fetcher(
        SHOP, proxy=f"http://ann:p%40ss@127.0.0.1:{proxy.port}", variables=variables
    )
    page = get(fetcher, SHOP)
    assert (page.body, page.is_public, other.visits) == (b"lamp", True, [])
    sent = proxy.visits[0].headers
    assert sent["Proxy-Authorization"] == "Basic " + b64encode(b"ann:p@ss").decode()


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY", "all_proxy"])
def test_the_workspaces_proxy_is_used_except_for_no_proxy(make_site, make_fetcher, name):
    proxy, near = make_site(), make_site("127.0.0.2")
    variables = {name: f"127.0.0.1:{proxy.port}", "NO_PROXY": "127.0.0.2"}
    fetcher = make_fetcher(SHOP, near.base, variables=variables)
    get(fetcher, SHOP), get(fetcher, near.url("/"))
    assert (proxy.paths(), near.paths()) == ([SHOP], ["/"])


@pytest.mark.parametrize(
    ("url", "no_proxy", "expected"),
    [
        ("http://a.shop.example/", "x.example, .Shop.example", True),
        ("http://myshop.example/", "shop.example", False),
        ("https://shop.example/", "shop.example:443", True),
        ("http://shop.example/", "shop.example:443", False),
        ("http://10.1.2.3:81/", "10.0.0.0/8", True),
        ("http://[::1]/", "::1", True),
        ("http://shop.example/", "", False),
    ],
)
def test_no_proxy_covers_names_ports_and_networks(url, no_proxy, expected):
    assert is_exempt(url, no_proxy) is expected


def test_through_a_proxy_a_public_page_cannot_lead_to_a_private_address(site, make_fetcher):
    site[SHOP] = redirect(site.url("/admin"))
    fetcher = make_fetcher(SHOP, site.base, proxy=site.base)
    assert (get(fetcher, SHOP).kind, site.paths()) == ("private_address", [SHOP])


def test_https_goes_through_a_tunnel_that_sees_no_secret(make_site, make_fetcher, tunnel, tmp_path):
    tls, bundle = private_authority(tmp_path)
    site = make_site(tls=tls)
    site["/"] = "lamp"
    proxy = f"http://ann:pass@127.0.0.1:{tunnel.server_address[1]}"
    fetcher = make_fetcher(site.base, proxy=proxy, ca_bundle=bundle, headers={"X-Key": "k3y"})
    assert [get(fetcher, site.url("/")).body for _ in range(2)] == [b"lamp", b"lamp"]
    [head] = tunnel.heads
    assert head.startswith("CONNECT") and "k3y" not in head
    assert "Proxy-Authorization" not in site.visits[0].headers


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_timeout_holds_in_a_tunnel(make_site, make_fetcher, tunnel, tmp_path, scheme):
    tls, bundle = private_authority(tmp_path)
    site, tunnel.tls = make_site(tls=tls), tls if scheme == "https" else None
    site["/ok"], site["/"] = "ok", drip(OK + b"\r\n")
    proxy = f"{scheme}://127.0.0.1:{tunnel.server_address[1]}"
    fetcher = make_fetcher(site.base, proxy=proxy, ca_bundle=bundle, timeout_seconds=1.5)
    assert get(fetcher, site.url("/ok")).body == b"ok"
    assert get(fetcher, site.url("/")).kind == "timeout"


def test_a_proxy_that_fails_is_named_without_its_password(site, make_fetcher):
    with closed_port() as sock:
        proxy = f"127.0.0.1:{sock.getsockname()[1]}"
        failure = get(make_fetcher(SHOP, proxy=f"http://ann:hunter2@{proxy}"), SHOP)
    assert failure.message.startswith(f"cannot connect to the proxy {proxy}: connection refused")
    failure = get(make_fetcher("https://shop.example/", proxy=site.base), "https://shop.example/")
    assert failure.message.startswith(f"the proxy 127.0.0.1:{site.port} answered HTTP 501")


def test_a_proxy_of_an_unknown_kind_is_refused_and_never_bypassed(site, make_fetcher):
    fetcher = make_fetcher(site.base, variables={"all_proxy": "ftp://127.0.0.1:1"})
    assert "all_proxy is not an HTTP or SOCKS proxy" in get(fetcher, site.url("/")).message
    assert not site.visits


def test_a_private_authority_is_trusted_only_when_named(make_site, make_fetcher, tmp_path):
    tls, bundle = private_authority(tmp_path)
    site = make_site(tls=tls)
    site["/"] = Reply("lamp")
    failure = get(make_fetcher(site.base, retries=3), site.url("/"))
    assert "set request.ca_bundle, after 1 attempt" in failure.message
    for named in ({"ca_bundle": bundle}, {"variables": {"REQUESTS_CA_BUNDLE": "ca.pem"}}):
        assert get(make_fetcher(site.base, **named), site.url("/")).body == b"lamp"


def test_a_certificate_for_another_host_is_not_trusted(make_site, make_fetcher, tmp_path):
    tls, bundle = private_authority(tmp_path)
    site = make_site("127.0.0.2", tls=tls)
    assert "mismatch" in get(make_fetcher(site.base, ca_bundle=bundle), site.url("/")).message


@pytest.mark.parametrize(("text", "reason"), [(None, "No such file"), ("hello", "it is not PEM")])
def test_a_bad_ca_bundle_is_named(site, make_fetcher, tmp_path, text, reason):
    if text:
        (tmp_path / "ca.pem").write_text(text)
    url = f"https://127.0.0.1:{site.port}/"
    message = get(make_fetcher(url, ca_bundle=tmp_path / "ca.pem"), url).message
    assert message.startswith("request.ca_bundle: cannot read") and reason in message


def test_https_to_a_plain_server_is_said_plainly(site, make_fetcher):
    url = f"https://127.0.0.1:{site.port}/"
    assert get(make_fetcher(url, timeout_seconds=1), url).kind in ("unreachable", "timeout")
    assert not site.visits
