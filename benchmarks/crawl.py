"""Times a crawl of a generated shop under nginx on loopback, against the obvious crawler.

Run it with: python -m benchmarks.crawl [PAGES]
"""

import json
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.catalogue import CONFIG, Catalogue

NGINX = """daemon off; master_process off; pid {folder}/pid; events {{}}
http {{ access_log off; log_not_found off;
  default_type text/html; sendfile on; keepalive_requests 100000; {temporary}
  server {{ listen 127.0.0.1:{port}; root {folder}/site; }} }}"""


@contextmanager
def nginx(folder: Path) -> Iterator[str]:
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        sys.exit("This benchmark needs nginx.")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, temporary=temporary))
    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as server:
        try:
            while not (folder / "pid").exists() and server.poll() is None:
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def resident_megabytes(pid: int) -> float:
    """Of a process and all below it. Shared pages count once for each, so it errs high."""
    with suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(resident_megabytes(int(child)) for child in children)
    return 0


def measure(name: str, command: list[str], pages: int, output: Path) -> float:
    """Prints a row, and returns the pages a second."""
    began, before, peak = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN), 0.0
    with output.open("wb") as file, subprocess.Popen(command, stdout=file) as process:
        while process.poll() is None:
            peak = max(peak, resident_megabytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{name} exited with {process.returncode}")
    speed, after = pages / (time.monotonic() - began), resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(
        f"{name:<20} {speed:5.0f} pages/s {1000 * cpu_seconds / pages:5.1f} ms CPU {peak:5.0f} MB"
    )
    return speed


def check(name: str, output: bytes, site: str, right: dict[str, dict[str, str]]) -> None:
    found = {
        record["_url"].removeprefix(site): {field: record[field] for field in CONFIG["fields"]}
        for record in json.loads(output)
    }
    if found != right:
        sys.exit(f"{name} did not get every record right")


def main() -> None:
    pages = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
    with tempfile.TemporaryDirectory() as name, nginx(home := Path(name)) as site:
        right, output = Catalogue(pages).write(home / "site"), home / "output"
        (home / "configs").mkdir()
        (home / "configs/shop.json").write_text(json.dumps(CONFIG))
        (home / ".env").write_text(f"SITE={site}\n")
        bylgja = [sys.executable, "-m", "bylgja", "--home", name]

        command = [sys.executable, "-m", "benchmarks.plain_crawler", site]
        plain = measure("the obvious crawler", command, pages, output)
        check("The obvious crawler", output.read_bytes(), site, right)
        ours = measure("bylgja", [*bylgja, "crawl", "--source", "shop"], pages, output)
        check("bylgja", subprocess.check_output([*bylgja, "export", "--format=json"]), site, right)
        measure("bylgja, all 304", [*bylgja, "crawl", "--source", "shop"], pages, output)
    print(f"A first crawl is {ours / plain:.1f} times as fast as the obvious crawler's.")


if __name__ == "__main__":
    main()
