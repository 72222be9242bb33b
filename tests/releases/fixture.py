"""What the making of a release's fixture and its tests share."""

from hashlib import sha256
from pathlib import Path

from tests.support.home import ROOT
from tests.support.site import Reply

FOLDER = Path(__file__).parent


def serve(site, home, pages):
    """`site` acts as the proxy, so that the stored URLs hold no port that a later test lacks."""
    home.env["http_proxy"], site.etags = site.base, True
    for url, body in pages.items():
        headers = {"Content-Type": "application/json"} if url.endswith(".json") else {}
        site[url] = Reply(body, headers=headers)


def migration_digests():
    files = sorted(ROOT.glob("bylgja/store/*/migrations/*.sql"))
    return {str(file.relative_to(ROOT)): sha256(file.read_bytes()).hexdigest() for file in files}
