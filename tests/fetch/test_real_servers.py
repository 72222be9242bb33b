"""What servers really send: Apache's ETags, rate limits, outages, certificates, large sitemaps."""

import gzip
import os
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import trustme
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from bylgja.fetch.certificates import advice_in
from bylgja.fetch.robots import RobotsRules
from bylgja.model.fetching import NotModified, Validators
from tests.fetch.support import get, in_turn
from tests.support.home import wait_until
from tests.support.needs import need_file, need_program
from tests.support.ports import free_port
from tests.support.site import Reply, Site

PADDING = "x" * 100_000
MODULES = ("mpm_event", "authz_core", "filter", "deflate", "brotli", "headers")
APACHE = """
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
PidFile {root}/pid
ErrorLog {root}/errors
DocumentRoot {root}
SetOutputFilter DEFLATE
<Files weak>
  Header edit ETag ^ W/
</Files>
<Files brotli>
  SetOutputFilter BROTLI_COMPRESS
  RequestHeader set Accept-Encoding br
</Files>
"""


@pytest.fixture(scope="module")
def apache():
    program, port = need_program("apache2"), free_port()
    files = {m: need_file(f"/usr/lib/apache2/modules/mod_{m}.so", "apache2-bin") for m in MODULES}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # Its workers must be able to read it.
        root = Path(name)
        root.chmod(0o755)
        loads = "".join(f"LoadModule {module}_module {file}\n" for module, file in files.items())
        (root / "conf").write_text(loads + APACHE.format(root=root, port=port))
        command = [program, "-d", root, "-f", root / "conf", "-DFOREGROUND"]
        process = subprocess.Popen(command, start_new_session=True)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            yield root, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()


@pytest.mark.parametrize(
    ("name", "end"), [("plain", '-gzip"'), ("weak", '-gzip"'), ("brotli", '-br"')]
)
def test_apache_answers_304_until_the_page_changes(apache, make_fetcher, name, end):
    root, base = apache
    url, file = f"{base}/{name}", root / name
    file.write_text("<p>lamp</p>" * 100)
    file.chmod(0o644)
    os.utime(file, (1e9, 1e9))
    with urllib3.PoolManager() as pool:
        reply = pool.request("GET", url, headers={"Accept-Encoding": "gzip"}, decode_content=False)
    etag, date = reply.headers["ETag"], reply.headers["Last-Modified"]
    assert etag.endswith(end) and etag.startswith("W/") == (name == "weak")
    fetcher, as_released = make_fetcher(base), Validators(etag)
    for validators in (as_released, Validators(etag, date, url)):
        assert isinstance(get(fetcher, url, validators=validators), NotModified)
    file.write_text("<p>desk</p>" * 101)
    assert not isinstance(get(fetcher, url, validators=as_released), NotModified)


@pytest.mark.parametrize("expected", ['"a-gzip"', '"a"'])
def test_a_script_that_compares_the_whole_header_soon_gets_its_form(
    mock_site, make_fetcher, expected
):
    mock_site.fallback = lambda visit: Reply(
        "", 304 if visit.headers["If-None-Match"] == expected else 200, {"ETag": '"a-gzip"'}
    )
    fetcher, validators = make_fetcher(mock_site.base), Validators('"a-gzip"')
    found = [get(fetcher, mock_site.url(f"/{n}"), validators=validators) for n in range(5)]
    assert all(isinstance(each, NotModified) for each in found[2:])


def spent(reset, prefix="X-RateLimit"):
    return {f"{prefix}-Remaining": "0", f"{prefix}-Reset": str(reset)}


@pytest.mark.parametrize(
    ("status", "headers", "kind"),
    [
        (403, lambda: {"Retry-After": "900"}, "rate_limited"),
        (403, lambda: spent(int(time.time()) + 900), "rate_limited"),
        (429, lambda: spent(int(time.time() + 900) * 1000), "rate_limited"),
        (403, lambda: spent(900, "RateLimit"), "rate_limited"),
        (503, lambda: {"Retry-After": "900"}, "unreachable"),
    ],
)
@pytest.mark.parametrize("robots", [False, True])
def test_a_long_wait_keeps_later_runs_away_for_the_same_reason(
    mock_site, make_fetcher, book, status, headers, kind, robots
):
    mock_site.fallback = Reply("", status, headers())
    for _ in range(2):
        assert get(make_fetcher(mock_site.base, robots=robots), mock_site.url("/a")).kind == kind
    [pace] = book.hosts.values()
    assert len(mock_site.visits) == 1 and 800 < pace["held_until"] - time.time() <= 901


def test_a_403_is_retried_only_if_it_is_a_rate_limit(mock_site, make_fetcher):
    mock_site["/limited"] = in_turn(Reply("", 403, {"Retry-After": "0"}), "page")
    mock_site["/private"] = Reply("", 403, {**spent(900), "X-RateLimit-Remaining": "59"})
    fetcher = make_fetcher(mock_site.base, retries=1)
    assert get(fetcher, mock_site.url("/private")).kind == "blocked"
    assert get(fetcher, mock_site.url("/limited")).body == b"page"
    assert mock_site.paths() == ["/private", "/limited", "/limited"]


@pytest.mark.parametrize(
    ("user_agent", "groups", "chosen"),
    [
        ("AcmeBot/2.0", ["acme", "AcmeBot-News", "bot", "by", "*"], "*"),
        ("acmebot/2.0", ["*", "bylgja", "ACMEBOT"], "ACMEBOT"),
        ("Ab/2.0", ["bylgja", "ab"], "ab"),
        ("AcmeBot", ["*", "AcmeBot/1.0 # ours"], "AcmeBot/1.0 # ours"),
        ("Shop24Bot/1", ["shop", "shop25bot", "shop24bot"], "shop24bot"),
        ("Mozilla/5.0 (X11; Linux) Chrome/120.0 AcmeBot/2", ["chrome", "acmebot"], "acmebot"),
        ("Mozilla/5.0 (X11; Linux) Firefox/120.0", ["mozilla", "ours", "*"], "*"),
    ],
)
def test_the_robots_group_is_chosen_by_the_whole_product_token(user_agent, groups, chosen):
    text = "".join(f"User-agent: {each}\nDisallow: /{n}\n" for n, each in enumerate(groups))
    rules = RobotsRules(text.encode(), user_agent)
    obeyed = [each for n, each in enumerate(groups) if not rules.allows(f"http://a.example/{n}")]
    assert obeyed == [chosen]


def lone_certificate(issuer, path):
    """Write a certificate that names its issuer's address, as public ones do, with no chain."""
    issued = issuer.issue_cert("127.0.0.1")
    old = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
    address = x509.UniformResourceIdentifier("http://ca.example/intermediate.der")
    access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, address)
    dates = old.not_valid_before_utc, old.not_valid_after_utc
    new = (
        x509.CertificateBuilder(
            old.issuer, old.subject, old.public_key(), 1, *dates, list(old.extensions)
        )
        .add_extension(x509.AuthorityInformationAccess([access]), critical=False)
        .sign(
            serialization.load_pem_private_key(issuer.private_key_pem.bytes(), None),
            hashes.SHA256(),
        )
    )
    path.write_bytes(issued.private_key_pem.bytes() + new.public_bytes(serialization.Encoding.PEM))
    return path


@pytest.mark.parametrize(
    ("case", "fault", "advice"),
    [
        ("unknown", "(an unknown authority signed it)", "private authority"),
        ("lone", "no chain came with it", "missing intermediate"),
        ("intermediate", "does not send its intermediate", "full chain"),
        ("expired", "has expired", "renew"),
        ("early", "not valid yet", "this machine's date"),
        ("name", "another host name", "name that it lists"),
    ],
)
def test_each_certificate_fault_has_its_own_advice(make_fetcher, tmp_path, case, fault, advice):
    root, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    root.cert_pem.write_to_path(tmp_path / "ca.pem")
    if case == "intermediate":
        context.load_cert_chain(lone_certificate(root.create_child_ca(), tmp_path / "leaf.pem"))
    else:
        issuer = {"unknown": trustme.CA().create_child_ca(), "lone": trustme.CA()}.get(case, root)
        issuer.issue_cert(
            "other.example" if case == "name" else "127.0.0.1",
            not_after=datetime(2020, 1, 1, tzinfo=UTC) if case == "expired" else None,
            not_before=datetime(2099, 1, 1, tzinfo=UTC) if case == "early" else None,
        ).configure_cert(context)
    with closing(Site(tls=context)) as site:
        failed = get(make_fetcher(site.base, ca_bundle=tmp_path / "ca.pem"), site.url("/"))
    assert failed.kind == "unreachable" and fault in failed.message
    assert advice in advice_in(failed.message)
    assert ("ca_bundle" in failed.message) == (case in ("unknown", "lone", "intermediate"))


@pytest.mark.parametrize(
    ("is_packed", "size", "request_keys", "code"),
    [
        (False, 21_000_000, {}, 0),
        (True, 52_428_800, {}, 0),
        (True, 52_428_801, {}, 1),
        (True, 2_000_000, {"max_bytes": "1 MB"}, 1),
    ],
)
@pytest.mark.usefixtures("runs_in_process")
def test_a_sitemap_may_be_as_large_as_its_protocol_allows(
    home, site, is_packed, size, request_keys, code
):
    padding = f"<!--{PADDING}-->" * (size // 100_007 - 1)
    body = f"<urlset>{padding}<url><loc>{site.url('/lamp')}</loc></url></urlset>".ljust(
        size
    ).encode()
    site["/part"] = gzip.compress(body, 1) if is_packed else body
    site["/map"] = f"<sitemapindex><sitemap><loc>{site.url('/part')}</loc></sitemap></sitemapindex>"
    site["/lamp"] = "<h1>Lamp</h1>"
    origins = [{"sitemap": site.url("/map")}]
    fields = {"title": {"selector": "h1"}}
    home.config("shop", {"sources": origins, "fields": fields, "request": request_keys})
    run = home.crawl("shop", code=code)
    assert "request.max_bytes" in run["detail"] if code else len(home.records()) == 1


def test_a_config_can_be_drafted_from_a_large_sitemap(home, site):
    urls = "".join(f"<url><loc>{site.url(f'/p/{n}')}</loc></url>" for n in range(2))
    site["/sitemap.xml"] = f"<urlset>{f'<!--{PADDING}-->' * 210}{urls}</urlset>"
    site["/p/0"], site["/p/1"] = "<h1>Brass lamp</h1>", "<h1>Oak desk</h1>"
    home.cli("new", "shop", site.url("/sitemap.xml"), "--example", "title=Brass lamp")
    assert "sitemap" in (home.path / "configs" / "shop.json").read_text()
