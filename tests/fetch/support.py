import itertools
import re
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.message import Message

import trustme

from bylgja.model.fetching import Request
from tests.support.site import Raw, Reply, Visit

OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


class MockSite:
    """Like `Site`, but `responses` answers for it, so no socket is opened."""

    def __init__(self, mock, base):
        self.base = base
        self.pages = {}
        self.fallback = Reply("not found", 404)
        self.visits = []
        for method in ("GET", "POST"):
            mock.add_callback(method, re.compile(re.escape(base) + "/"), self._answer)

    def __setitem__(self, path, page):
        self.pages[path] = page

    def url(self, path):
        return self.base + path

    def paths(self):
        return [visit.path for visit in self.visits]

    def _answer(self, request):
        headers = Message()
        for name, value in request.headers.items():
            headers[name] = value
        body = request.body or b""
        visit = Visit(request.method, request.path_url, headers, body, time.monotonic())
        self.visits.append(visit)
        page = self.pages.get(visit.path, self.fallback)
        page = page(visit) if callable(page) else page
        reply = page if isinstance(page, Reply) else Reply(page)
        return reply.status, {"Content-Type": "text/html", **reply.headers}, reply.body


class MemoryBook:
    def __init__(self):
        self.hosts = {}
        self.updates = 0
        self._lock = threading.Lock()

    def update(self, host, change):
        with self._lock:
            self.updates += 1
            self.hosts[host] = change(self.hosts.get(host, {}))
            return self.hosts[host]


def get(fetcher, url, **options):
    return fetcher.fetch(Request(url, **options))


def get_all(fetcher, urls, threads=4):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda url: get(fetcher, url), urls))


def redirect(location, status=302, **headers):
    return Reply("", status, {"Location": location, **headers})


def in_turn(*replies):
    """Each reply once, then the last for ever."""
    turns = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda visit: next(turns)


def drip(start, piece=b"x", seconds=0.05):
    def chunks():
        yield start
        while True:
            time.sleep(seconds)
            yield piece

    return lambda visit: Raw(chunks())


def closed_port():
    """A loopback socket that refuses connections for as long as it is kept."""
    sock = socket.socket()
    sock.bind(("127.0.0.1", 0))
    return sock


def private_authority(folder):
    """A server's TLS context for loopback, and the file of the authority that signed it."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return context, folder / "ca.pem"
