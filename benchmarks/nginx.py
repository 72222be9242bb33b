"""Serves a folder with nginx on loopback, and tells what was asked of it."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

_CONFIG = """daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
  log_format brief '$status $bytes_sent $msec $request_time';
  access_log {folder}/log brief;
  types {{ text/html html; text/plain txt; }} charset utf-8;
  sendfile on; keepalive_requests 1000000; log_not_found off; {temporary}
  server {{ listen 127.0.0.1:{port}; root "{root}"; {delay} }}
}}"""
# Stock nginx can put off one thing without blocking: a refusal. So each request is refused late,
# and the page is served in the refusal's place.
_DELAY = """
location / {{
  auth_basic shop; auth_basic_user_file /dev/null; auth_delay {milliseconds}ms;
  error_page 401 = @page;
}}
location @page {{}}"""


@dataclass(frozen=True)
class Traffic:
    requests: int
    not_modified: int
    sent_bytes: int  # with headers
    most_at_once: int  # it can only tell where requests take some milliseconds


@dataclass(frozen=True)
class Server:
    address: str
    log: Path

    def take_traffic(self) -> Traffic:
        """What was served since the last call."""
        rows = [line.replace(".", "").split() for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        ends = [(int(ended), -1) for _, _, ended, _ in rows]
        starts = [(int(ended) - int(took), 1) for _, _, ended, took in rows]
        return Traffic(
            requests=len(rows),
            not_modified=sum(row[0] == "304" for row in rows),
            sent_bytes=sum(int(row[1]) for row in rows),
            most_at_once=max(accumulate(step for _, step in sorted(ends + starts)), default=0),
        )


def program() -> str:
    return (
        shutil.which("nginx")
        or shutil.which("nginx", path="/usr/sbin")
        or sys.exit("The benchmark needs nginx 1.20 or later. On Debian: apt-get install nginx")
    )


def version() -> str:
    said = subprocess.run([program(), "-v"], capture_output=True, text=True, check=True).stderr
    return said.strip().rpartition("/")[2]


@contextmanager
def serving(root: Path, latency_milliseconds: int = 0) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        folder, kinds = Path(name), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config = _CONFIG.format(
            folder=folder,
            root=root,
            port=port,
            temporary=" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds),
            delay=_DELAY.format(milliseconds=latency_milliseconds) if latency_milliseconds else "",
        )
        (folder / "nginx.conf").write_text(config)
        with subprocess.Popen([program(), "-e", "stderr", "-c", folder / "nginx.conf"]) as server:
            try:
                while not (folder / "pid").exists():
                    if server.poll() is not None:
                        sys.exit("nginx did not start; its reason is above.")
                    time.sleep(0.02)
                yield Server(f"http://127.0.0.1:{port}", folder / "log")
            finally:
                server.terminate()
