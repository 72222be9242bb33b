from contextlib import closing

import pytest

from tests.fetch.support import OK, closed_port, drip, get, private_authority
from tests.support.site import Site
from tests.support.socks import SocksProxy


@pytest.fixture
def proxy(site):
    site["/"] = "hello"
    with closing(SocksProxy(site.port)) as server:
        yield server


@pytest.mark.parametrize("scheme", ["socks5h", "socks4a"])
def test_the_proxy_looks_up_the_name(make_fetcher, site, proxy, scheme):
    url = f"http://shop.example:{site.port}/"
    fetcher = make_fetcher(url, proxy=f"{scheme}://{proxy.address}")
    assert [get(fetcher, url).body for _ in range(2)] == [b"hello"] * 2
    assert proxy.targets == ["shop.example"]
    assert site.paths() == ["/", "/"]


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_the_crawler_looks_up_the_name(make_fetcher, site, proxy, scheme):
    url = f"http://localhost:{site.port}/"
    fetcher = make_fetcher(url, variables={"all_proxy": f"{scheme}://{proxy.address}"})
    assert get(fetcher, url).body == b"hello"
    assert proxy.targets in (["127.0.0.1"], ["::1"])


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_tls_is_verified_through_it(make_fetcher, tmp_path, scheme):
    context, bundle = private_authority(tmp_path)
    with closing(Site(tls=context)) as site, closing(SocksProxy(site.port)) as proxy:
        site["/"] = "hello"
        url, address = f"https://localhost:{site.port}/", f"{scheme}://{proxy.address}"
        assert get(make_fetcher(url, proxy=address, ca_bundle=bundle), url).body == b"hello"
        assert "not trusted" in get(make_fetcher(url, proxy=address), url).message


def test_a_password_is_sent_and_a_wrong_one_is_named(make_fetcher, site, proxy):
    proxy.account, url = ("me", "p@ss"), site.url("/")
    assert get(make_fetcher(url, proxy=f"socks5://me:p%40ss@{proxy.address}"), url).body
    message = get(make_fetcher(url, proxy=f"socks5://me:wrong@{proxy.address}"), url).message
    assert "the proxy refused the login" in message
    assert "wrong" not in message


def test_a_failure_says_whether_the_proxy_answered(make_fetcher, site, proxy):
    url = site.url("/")
    with closed_port() as sock:
        fetcher = make_fetcher(url, proxy=f"socks5h://127.0.0.1:{sock.getsockname()[1]}")
        assert "the proxy does not answer (connection refused)" in get(fetcher, url).message
    proxy.ports = set()
    fetcher = make_fetcher(url, proxy=f"socks5h://{proxy.address}")
    assert "the proxy gave no connection" in get(fetcher, url).message
    assert not site.visits


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_the_limits_hold(make_fetcher, site, proxy, scheme):
    site["/slow"], site["/big"] = drip(OK + b"\r\n"), "x" * 2000
    address = f"{scheme}://{proxy.address}"
    fetcher = make_fetcher(site.base, proxy=address, timeout_seconds=0.3, max_bytes=1000)
    assert get(fetcher, site.url("/"), from_public=True).kind == "private_address"
    assert not proxy.targets
    assert get(fetcher, site.url("/big")).kind == "too_large"
    assert get(fetcher, site.url("/slow")).kind == "timeout"
    proxy.is_silent = True
    assert get(fetcher, site.url("/")).kind == "timeout"
