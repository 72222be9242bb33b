import gzip
import itertools
import socket
import threading
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import responses

from bylgja.fetch import connect
from bylgja.model.fetching import NotModified, Validators
from tests.fetch.support import OK, closed_port, drip, get, in_turn, private_authority
from tests.support.home import wait_until
from tests.support.site import Raw, Reply

TEXT = b"".join(b"<p>line %d</p>" % n for n in range(20_000))
ZIPPED = gzip.compress(TEXT)


def test_a_page_comes_with_its_bytes_type_validators_and_next_link(site, make_fetcher):
    headers = {
        "Content-Type": "text/html",
        "ETag": '"v1"',
        "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT",
        "Link": '</first>; rel="first", </p?a=1,2>; rel="next"',
    }
    site["/"] = Reply("中文".encode("gb2312"), headers=headers)
    page = get(make_fetcher(site.base), site.url("/#top"))
    assert (page.body, page.content_type) == ("中文".encode("gb2312"), "text/html")
    assert page.validators == Validators('"v1"', headers["Last-Modified"])
    assert (page.next_link, page.is_public, site.paths()) == ("/p?a=1,2", False, ["/"])


def test_an_unchanged_page_is_confirmed_without_its_body(site, make_fetcher):
    site.etags, site["/"] = True, "same"
    fetcher = make_fetcher(site.base)
    first = get(fetcher, site.url("/"))
    assert get(fetcher, site.url("/"), validators=first.validators) == NotModified(site.url("/"))


@pytest.mark.parametrize("status", [304, 206, 300])
def test_a_status_that_was_not_asked_for_is_no_page(site, make_fetcher, status):
    site["/"] = Reply("", status)
    assert get(make_fetcher(site.base), site.url("/")).kind == "http_error"


def test_a_post_carries_its_body_and_no_validators(site, make_fetcher):
    site["/"] = "ok"
    post = {"method": "POST", "body": '{"q": "þ"}', "content_type": "application/json"}
    get(make_fetcher(site.base), site.url("/"), validators=Validators('"v1"'), **post)
    [visit] = site.visits
    assert (visit.body.decode(), visit.headers["Content-Type"]) == (
        post["body"],
        "application/json",
    )
    assert "If-None-Match" not in visit.headers


def test_a_malformed_header_does_not_hide_those_after_it(site, make_fetcher):
    head = b"no colon\r\nBad Name: 1\r\nLink: </2>;\r\n rel=next\r\nContent-Length: 2\r\n\r\n"
    site["/"] = Raw([OK + head + b"ok, and more"])
    page = get(make_fetcher(site.base), site.url("/"))
    assert (page.body, page.next_link) == (b"ok", "/2")


def test_a_stray_percent_sign_leaves_the_escapes_beside_it_alone(site, make_fetcher):
    get(make_fetcher(site.base), site.url("/sale?q=a%20b&off=50%"))
    assert site.paths() == ["/sale?q=a%20b&off=50%25"]


@responses.activate
def test_the_responses_library_can_stand_in_for_a_site(make_fetcher):
    responses.get("https://shop.example/robots.txt", status=404)
    responses.get("https://shop.example/old", status=301, headers={"Location": "/new"})
    responses.get("https://shop.example/new", body="lamp")
    fetcher = make_fetcher("https://shop.example/", robots=True)
    assert get(fetcher, "https://shop.example/old").body == b"lamp"
    assert fetcher.requests == 3


@pytest.mark.parametrize(
    "sent",
    [
        OK + b"Content-Length: 100\r\n\r\n0123456789",
        OK + b"Content-Length: 100\r\n\r\n",
        OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED[: len(ZIPPED) // 2],
        OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED[:-4],
        OK + b"Content-Encoding: gzip\r\nContent-Length: 50\r\n\r\n" + ZIPPED[:50],
        OK + b"Content-Encoding: deflate\r\n\r\n" + zlib.compress(TEXT)[:500],
        OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
        OK + b"Transfer-Encoding: chunked\r\n\r\n50\r\nhello",
        OK + b"Content-Le",
        OK,
    ],
    ids=range(10),
)
def test_an_answer_that_stops_early_is_a_failure(site, make_fetcher, sent):
    site["/"] = Raw([sent])
    assert get(make_fetcher(site.base), site.url("/")).kind == "truncated"


@pytest.mark.parametrize(
    "sent",
    [
        OK + b"\r\n" + TEXT,
        OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED,
        OK + b"Content-Encoding: GZIP\r\n\r\n" + ZIPPED + b"\n<!-- cached -->",
        OK + b"Content-Encoding: gzip, gzip\r\n\r\n" + gzip.compress(ZIPPED),
        OK + b"Content-Encoding: gzip\r\n\r\n" + TEXT,
        OK + b"Content-Encoding: UTF-8\r\n\r\n" + TEXT,
        OK + b"Content-Encoding: deflate\r\n\r\n" + zlib.compress(TEXT, wbits=-15),
        b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" + OK + b"\r\n" + TEXT,
        b"HTTP/1.0 200 OK\nContent-Type: text/html\n\n" + TEXT,
        OK + b"Set-Cookie: =\xff;;; Expires=never; Max-Age=x\r\n\r\n" + TEXT,
    ],
    ids=range(10),
)
def test_an_odd_but_whole_answer_is_read(site, make_fetcher, sent):
    site["/"] = Raw([sent])
    fetcher = make_fetcher(site.base)
    assert get(fetcher, site.url("/")).body == TEXT


@pytest.mark.parametrize(
    "sent",
    [
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"X: " + b"y" * 100_000 + b"\r\n\r\n",
        OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Content-Encoding: br\r\n\r\n\x0b\x01",
    ],
    ids=range(4),
)
def test_an_answer_that_cannot_be_read_is_one_plain_error(site, make_fetcher, sent):
    site["/"] = Raw([sent])
    failure = get(make_fetcher(site.base, retries=2), site.url("/"))
    assert (failure.kind, len(site.visits)) == ("http_error", 1)
    assert failure.message.startswith("the answer is")


@pytest.mark.parametrize(
    "start", [b"", OK + b"X-Slow: ", OK + b"\r\n", OK + b"Content-Length: 9999\r\n\r\n"]
)
@pytest.mark.parametrize("is_reused", [False, True])
def test_a_dripping_server_is_cut_at_the_timeout(site, make_fetcher, start, is_reused):
    site["/ok"], site["/"] = "ok", drip(start)
    fetcher = make_fetcher(site.base, timeout_seconds=0.3)
    if is_reused:
        get(fetcher, site.url("/ok"))
    failure = get(fetcher, site.url("/"))
    assert (failure.kind, "0.3s (request.timeout)" in failure.message) == ("timeout", True)
    assert get(fetcher, site.url("/ok")).body == b"ok"


@pytest.mark.parametrize("is_reused", [False, True])
def test_the_timeout_holds_under_tls(make_site, make_fetcher, tmp_path, is_reused):
    tls, bundle = private_authority(tmp_path)
    site = make_site(tls=tls)
    site["/ok"], site["/"] = "ok", drip(OK + b"\r\n")
    fetcher = make_fetcher(site.base, timeout_seconds=0.6, ca_bundle=bundle)
    if is_reused:
        get(fetcher, site.url("/ok"))
    assert get(fetcher, site.url("/")).kind == "timeout"


def test_a_tls_handshake_that_never_ends_is_cut(make_fetcher):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}/"
        fetcher = make_fetcher(url, timeout_seconds=0.3)
        assert (get(fetcher, url).kind, fetcher.requests) == ("timeout", 0)


def test_a_name_lookup_that_hangs_is_left_behind(make_fetcher, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: release.wait() and [])
    failure = get(make_fetcher("http://slow.test/", timeout_seconds=0.2), "http://slow.test/")
    release.set()
    assert failure.kind == "timeout"


def test_an_unknown_name_is_said_plainly(make_fetcher, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    failure = get(make_fetcher("http://typo.test/"), "http://typo.test/")
    assert failure.message == "the name of typo.test was not found in DNS, after 1 attempt"


def test_a_refused_connection_names_the_cause_and_the_attempts(make_fetcher):
    with closed_port() as sock:
        server = f"127.0.0.1:{sock.getsockname()[1]}"
        fetcher = make_fetcher(f"http://{server}/", retries=2)
        failure = get(fetcher, f"http://{server}/")
    assert failure.message == f"cannot connect to {server}: connection refused, after 3 attempts"
    assert (failure.kind, fetcher.requests) == ("unreachable", 0)


def test_an_endless_body_is_cut_at_max_bytes_and_not_asked_for_again(site, make_fetcher):
    site["/"] = Raw(itertools.chain([OK + b"\r\n"], itertools.repeat(b"x" * 65536)))
    failure = get(make_fetcher(site.base, max_bytes=500_000, retries=3), site.url("/"))
    assert (failure.kind, len(site.visits)) == ("too_large", 1)
    assert "500,000 bytes (request.max_bytes)" in failure.message


def test_a_body_of_exactly_max_bytes_is_whole(site, make_fetcher):
    site["/fits"], site["/over"] = b"x" * 100, b"x" * 101
    fetcher = make_fetcher(site.base, max_bytes=100)
    assert get(fetcher, site.url("/fits")).body == b"x" * 100
    assert get(fetcher, site.url("/over")).kind == "too_large"


@pytest.mark.parametrize("status", [200, 302, 500])
def test_a_compression_bomb_is_never_inflated_whole(site, make_fetcher, status):
    bomb = gzip.compress(bytes(10_000_000)) * 100
    site["/"] = Reply(bomb, status, {"Content-Encoding": "gzip", "Location": "/ok"})
    site["/ok"] = "ok"
    fetcher = make_fetcher(site.base, max_bytes=2_000_000)
    tracemalloc.start()
    outcome = get(fetcher, site.url("/"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10_000_000
    assert (
        getattr(outcome, "kind", "page")
        == {200: "too_large", 302: "page", 500: "unreachable"}[status]
    )


def test_one_connection_serves_many_pages_and_errors(site, make_fetcher, monkeypatch):
    connections, real_connect = [], socket.socket.connect
    monkeypatch.setattr(
        socket.socket, "connect", lambda sock, to: connections.append(to) or real_connect(sock, to)
    )
    monkeypatch.setattr("bylgja.fetch.transport._DRAIN_SECONDS", 30)
    site["/"] = Reply(ZIPPED, headers={"Content-Encoding": "gzip"})
    fetcher = make_fetcher(site.base)
    for path in ("/", "/missing", "/", "/"):
        get(fetcher, site.url(path))
    assert (len(connections), fetcher.requests) == (1, 4)


def test_a_kept_connection_that_the_server_dropped_costs_no_retry(site, make_fetcher):
    site["/"] = in_turn("first", Raw([]), "second")
    fetcher = make_fetcher(site.base, retries=0)
    assert [get(fetcher, site.url("/")).body for _ in range(2)] == [b"first", b"second"]


def test_stop_ends_fetches_that_are_in_flight_waiting_or_yet_to_come(site, make_fetcher):
    site["/"] = drip(OK + b"\r\n")
    fetcher = make_fetcher(site.base, rate_limit=0.001, timeout_seconds=1000)
    with ThreadPoolExecutor(3) as pool:
        fetches = [pool.submit(get, fetcher, site.url("/")) for _ in range(3)]
        wait_until(lambda: site.visits)
        fetcher.stop()
        assert [fetch.result().kind for fetch in fetches] == ["stopped"] * 3
    assert (get(fetcher, site.url("/")).kind, len(site.visits)) == ("stopped", 1)


@pytest.mark.parametrize(
    "first",
    [
        OK + b"Transfer-Encoding: Chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        OK + b"Content-Length: 2\r\nConnection: close\r\n\r\nok",
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
    ],
    ids=range(3),
)
def test_a_body_ends_where_its_headers_say_though_the_connection_stays_open(
    site, make_fetcher, first
):
    site["/"] = drip(first, seconds=60)
    assert get(make_fetcher(site.base), site.url("/")).body == b"ok"


@pytest.mark.parametrize(
    ("chunks", "body"),
    [
        (b"2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\n", b"ab0123456789"),
        (b"2\nab\r\n0\n", b"ab"),
        (b"2\nab\n0\n", None),
        (b"-1\r\nab\r\n0\r\n\r\n", None),
        (b"1\r\nabc\r\n0\r\n\r\n", None),
    ],
)
def test_chunks_are_joined_unless_their_sizes_are_wrong(site, make_fetcher, chunks, body):
    site["/"] = Raw([OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunks])
    outcome = get(make_fetcher(site.base), site.url("/"))
    assert outcome.body == body if body else outcome.kind == "truncated"


@pytest.mark.parametrize("value", ["1\r\nB: 2", "1\r", "1\nB: 2"])
def test_no_header_can_pass_for_two(site, make_fetcher, value):
    failure = get(make_fetcher(site.base), site.url("/"), validators=Validators(value))
    assert "malformed" in failure.message and not site.visits


@pytest.mark.parametrize(("count", "is_read"), [(199, True), (200, False)])
def test_up_to_200_headers_are_read(site, make_fetcher, count, is_read):
    site["/"] = Raw([OK + b"X-Filler: 1\r\n" * count + b"\r\nok"])
    outcome = get(make_fetcher(site.base), site.url("/"))
    assert outcome.body == b"ok" if is_read else outcome.kind == "http_error"


@pytest.mark.parametrize(
    "framing",
    [b"", b"Content-Length: 9\r\n", b"Content-Length: 9\r\nTransfer-Encoding: chunked\r\n"],
)
def test_a_204_has_no_body_whatever_its_headers_say(site, make_fetcher, framing):
    site["/"] = drip(b"HTTP/1.1 204 No Content\r\n" + framing + b"\r\n", seconds=60)
    assert get(make_fetcher(site.base), site.url("/")).body == b""


def test_a_304_leaves_its_connection_open_for_the_next_request(site, make_fetcher):
    handlers = set()
    site.etags, site["/"] = True, lambda visit: handlers.add(threading.current_thread()) or "same"
    fetcher = make_fetcher(site.base)
    known = get(fetcher, site.url("/")).validators
    assert {type(get(fetcher, site.url("/"), validators=known)) for _ in range(3)} == {NotModified}
    assert len(handlers) == 1


def test_the_next_address_is_tried_and_the_certificate_is_checked_by_name(
    make_site, make_fetcher, tmp_path, monkeypatch
):
    tls, bundle = private_authority(tmp_path)
    site = make_site(tls=tls)
    site["/"] = "lamp"
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.2", site.port))
        monkeypatch.setattr(connect, "_look_up", lambda *_: ["127.0.0.2", "127.0.0.1"])
        named, misnamed = (f"https://{host}:{site.port}/" for host in ("localhost", "shop.test"))
        fetcher = make_fetcher(named, misnamed, ca_bundle=bundle)
        assert get(fetcher, named).body == b"lamp"
        assert "mismatch" in get(fetcher, misnamed).message
    assert [visit.headers["Host"] for visit in site.visits] == [f"localhost:{site.port}"]


def test_a_tls_handshake_may_take_longer_than_connecting_may(
    make_site, make_fetcher, tmp_path, monkeypatch
):
    monkeypatch.setattr(connect, "_CONNECT_SECONDS", 0.2)
    tls, bundle = private_authority(tmp_path)
    tls.sni_callback = lambda *_: time.sleep(0.5)
    site = make_site(tls=tls)
    site["/"] = "lamp"
    assert get(make_fetcher(site.base, ca_bundle=bundle), site.url("/")).body == b"lamp"


def test_stop_ends_a_fetch_that_is_still_connecting(make_fetcher):
    with socket.create_server(("127.0.0.1", 0)) as mute, ThreadPoolExecutor(1) as pool:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}/"
        fetcher = make_fetcher(url, timeout_seconds=1000)
        fetch = pool.submit(get, fetcher, url)
        with mute.accept()[0]:
            fetcher.stop()
            assert fetch.result().kind == "stopped"


def test_a_process_that_can_start_no_more_threads_gets_a_failure(site, make_fetcher, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    fetcher = make_fetcher(site.base)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert "no more threads" in get(fetcher, site.url("/")).message
