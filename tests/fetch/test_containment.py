import socket
from base64 import b64encode

import pytest

from bylgja.config.source import Listing
from bylgja.fetch.hosts import is_public
from bylgja.model.errors import UsageError
from bylgja.model.secrets import Secrets
from tests.fetch.support import get, private_authority, redirect
from tests.support.site import Reply

SECRETS = {"headers": {"x-api-key": "k3y", "Referer": "http://mine/"}, "cookies": {"sid": "s3"}}


def secrets_in(visit):
    return {
        name for name in ("X-Api-Key", "Referer", "Cookie", "Authorization") if visit.headers[name]
    }


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "127.9.9.9",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
        "192.0.0.170",
        "255.255.255.255",
        "[::1]",
        "::",
        "fe80::1%eth0",
        "fd00::1",
        "fec0::1",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::10.0.0.1",
        "64:ff9b::10.0.0.1",
        "2002:a00:1::",
        "localhost",
        "localhost.",
        "a.localhost",
        "wiki",
        "nas.local",
    ],
)
def test_these_are_private(host):
    assert not is_public(host)


@pytest.mark.parametrize(
    "host",
    ["11.0.0.1", "172.32.0.1", "[2600::1]", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "a.example"],
)
def test_these_are_public(host):
    assert is_public(host)


@pytest.mark.parametrize("robots", [False, True])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_a_public_page_cannot_lead_to_a_private_address(site, make_fetcher, robots, host):
    url = f"http://{host}:{site.port}/"
    site["/"] = "intranet"
    fetcher = make_fetcher(url, robots=robots)
    assert (get(fetcher, url, from_public=True).kind, site.visits) == ("private_address", [])
    assert get(fetcher, url).body == b"intranet"
    visits = len(site.visits)  # and now with a connection already open
    assert get(fetcher, url, from_public=True).kind == "private_address"
    assert len(site.visits) == visits


def test_a_public_looking_name_is_judged_by_its_address(site, make_fetcher, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: look_up("127.0.0.1", *a, **k))
    url = f"http://shop.example:{site.port}/"
    assert get(make_fetcher(url), url, from_public=True).kind == "private_address"
    assert not site.visits


def test_a_redirect_from_a_public_address_to_a_private_one_is_refused(
    make_site, make_fetcher, monkeypatch
):
    monkeypatch.setattr("bylgja.fetch.connect.is_public", lambda host: host == "127.0.0.2")
    public, private = make_site("127.0.0.2"), make_site()
    public["/"], public["/in"] = "hello", redirect(private.base)
    fetcher = make_fetcher(public.base, private.base)
    assert get(fetcher, public.url("/")).is_public
    assert (get(fetcher, public.url("/in")).kind, private.visits) == ("private_address", [])


@pytest.mark.parametrize(
    ("url", "is_allowed", "is_trusted"),
    [
        ("https://shop.example/a", True, True),
        ("https://WWW.Shop.Example:443/a", True, True),
        ("http://shop.example/a", True, False),
        ("https://shop.example:8443/a", True, False),
        ("https://plain.example/", True, True),
        ("https://cdn.shop.example/", False, False),
        ("https://shop.example.evil.example/", False, False),
        ("https://shop.example@evil.example/", False, False),
        ("https://prefix.example/", True, False),
        ("https://a.b.listed.example/", True, False),
        ("https://unlisted.example/", False, False),
        ("https://xn--bcher-kva.example/", True, False),
        ("https://own.example/", True, False),
        ("http://routed.example:81/", True, True),
        ("https://pinned.example:8443/", True, True),
        ("https://pinned.example/", True, False),
        ("ftp://shop.example/", False, False),
        ("http://[oops", False, False),
    ],
)
def test_which_hosts_are_allowed_and_which_see_secrets(make_fetcher, url, is_allowed, is_trusted):
    fetcher = make_fetcher(
        "https://shop.example/all?page={n}",
        "http://www.plain.example",
        source={"listing": Listing(link_prefix="https://prefix.example")},
        allowed_domains=("Listed.example", "*.bücher.example"),
        hosts={
            "own_hosts": ["own.example"],
            "trusted_hosts": ["routed.example", "pinned.example:8443"],
        },
    )
    assert (fetcher.allows(url), fetcher.trusts(url)) == (is_allowed, is_trusted)


def test_another_host_is_not_asked_by_link_or_by_redirect(make_site, make_fetcher):
    site, other = make_site(), make_site("127.0.0.2")
    site["/"] = redirect(other.base)
    fetcher = make_fetcher(site.base, robots=True)
    for url in (other.url("/"), site.url("/")):
        refusal = get(fetcher, url)
        assert (refusal.kind, refusal.url) == ("offsite", url)
        assert "127.0.0.2, which is not in request.allowed_domains" in refusal.message
    assert not other.visits


@pytest.mark.parametrize("url", ["file:///nothing", "ftp://127.0.0.1/", "data:,x", "javascript:1"])
def test_only_http_and_https_are_fetched(site, make_fetcher, url):
    site["/"] = redirect(url)
    fetcher = make_fetcher(site.base)
    assert [get(fetcher, each).kind for each in (url, site.url("/"))] == ["scheme", "scheme"]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_secrets_do_not_follow_a_redirect_to_another_host_or_port(make_site, make_fetcher, host):
    site, other = make_site(), make_site(host)
    site["/"] = redirect(other.url("/"), **{"Set-Cookie": "session=1"})
    other["/"], site["/back"] = redirect(site.url("/back")), "ok"
    url = f"http://ann:p%40ss@127.0.0.1:{site.port}/"
    page = get(make_fetcher(url, allowed_domains=(host,), **SECRETS), url)
    assert page.url == site.url("/back")
    assert secrets_in(other.visits[0]) == set()
    back = site.visits[1].headers
    assert (back["X-Api-Key"], back["Cookie"]) == ("k3y", "sid=s3; session=1")
    assert back["Authorization"] == "Basic " + b64encode(b"ann:p@ss").decode()


def test_secrets_do_not_follow_a_redirect_from_https_to_http(make_site, make_fetcher, tmp_path):
    tls, bundle = private_authority(tmp_path)
    safe, plain = make_site(tls=tls), make_site()
    safe["/"] = redirect(plain.base)
    hosts = {"trusted_hosts": ["127.0.0.1"]}
    get(make_fetcher(hosts=hosts, ca_bundle=bundle, **SECRETS), safe.url("/"))
    assert secrets_in(safe.visits[0]) and not secrets_in(plain.visits[0])


def test_netrc_does_not_replace_the_configs_authorization(
    site, make_fetcher, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    get(make_fetcher(site.base, headers={"Authorization": "Bearer t"}), site.url("/"))
    assert site.visits[0].headers["Authorization"] == "Bearer t"


def test_headers_copied_from_a_browser_are_sent_sensibly(site, make_fetcher):
    headers = {"user-agent": "Mine", "accept-encoding": "br", "cookie": "a=1; b=2", "X-By": "Łoś\n"}
    get(make_fetcher(site.base, headers=headers, cookies={"b": "3"}), site.url("/"))
    sent = site.visits[0].headers
    assert sent.get_all("User-Agent") == ["Mine"]
    assert (sent["Accept-Encoding"], sent["Cookie"]) == ("gzip, deflate", "a=1; b=3")
    assert sent["X-By"].encode("latin-1").decode() == "Łoś"


def test_a_header_with_a_line_break_is_refused_without_its_value(make_fetcher):
    with pytest.raises(UsageError, match=r"request\.headers: 'X-Key' cannot be sent") as error:
        make_fetcher("http://127.0.0.1/", headers={"X-Key": "hunter2\r\nX-Other: 1"})
    assert "hunter2" not in str(error.value)


def test_messages_hold_no_secret(site, make_fetcher):
    site["/"], site["/in?key=hunter2"] = redirect("/in?key=hunter2"), Reply("", 403)
    url = f"http://ann:letmein@127.0.0.1:{site.port}/"
    failure = get(make_fetcher(url, source={"secrets": Secrets({"KEY": "hunter2"})}), url)
    assert "/in?key=${KEY}" in failure.message
    assert "hunter2" not in repr(failure) and "letmein" not in repr(failure)
