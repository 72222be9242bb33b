"""`bylgja test` and `test --update`."""

import gzip
import io
import json
import shutil
import socket
import zipfile
from datetime import timedelta, timezone

import pytest

from bylgja.model import clock
from tests.docs.test_examples import EXAMPLES, read
from tests.support.ports import furnish
from tests.support.site import Reply

# One recipe for each way in which pages are requested.
KINDS = (
    '"pages"',
    '"follow"',
    '"login"',
    '"json"',
    '"steps"',
    "{today",
    ".csv",
    '"date_prefer"',
    '"download"',
)
RECIPES = {next((t for t, e in EXAMPLES.items() if kind in e["config"]), None) for kind in KINDS}


def saved_text(home):
    files = [file for file in home.workspace.tests_dir.rglob("*") if file.is_file()]
    bodies = (
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files
    )
    return b"".join(bodies).decode(errors="replace")


def replay_elsewhere(home, monkeypatch, *args):
    """Replay as in CI: a month later, in another zone, with no secret, network or database."""
    home.env = {"BYLGJA_DB": "nothing://here"}
    home.workspace.env_file.unlink(missing_ok=True)
    shutil.rmtree(home.workspace.data_dir, ignore_errors=True)
    later = (clock.now() + timedelta(days=31)).astimezone(timezone(timedelta(hours=-11)))
    with monkeypatch.context() as patch, clock.stopped_at(later):
        patch.setattr(socket.socket, "connect", None)
        results = home.json("test", *args)
    assert {each["status"] for each in results} == {"passed"}
    assert not home.workspace.data_dir.exists()


@pytest.mark.parametrize("title", sorted(RECIPES - {None}))
def test_a_recipe_s_test_passes_anywhere(home, monkeypatch, title):
    home.config("example", read(EXAMPLES[title]["config"], furnish(home)))
    home.env["TRADE_PASSWORD"] = "open-sesame"
    home.cli("test", "--update", "--source", "example")
    assert "open-sesame" not in saved_text(home)
    replay_elsewhere(home, monkeypatch, "--source", "example")


@pytest.fixture
def shop(home, site):
    key = "k3y/with+odd&signs"
    home.env |= {"API_KEY": key, "SITE": site.base}

    def answer(visit):
        if visit.path.startswith("/list"):
            links = "".join(
                f'<a class="p" href="/p/{n}?s=c00kie-value-123">x</a>' for n in range(9)
            )
            body = f'{links}<a class="next" href="/more">more</a><!-- {visit.path} -->'
            return Reply(body, headers={"Set-Cookie": "sid=c00kie-value-123"})
        token = '<meta name="csrf-token" content="t0ken-of-the-form">'
        return f"{token}<h1>Lamp {visit.path[3]}</h1><b>5</b><i>2 days ago</i>"

    site.fallback = answer
    site["/robots.txt"] = ""
    site["/more"] = Reply("", 404)
    return {
        "sources": [
            {"url": "${SITE}/list?api_key=${API_KEY}", "pagination": {"next_selector": ".next"}}
        ],
        "listing": {"link_selector": "a.p"},
        "fields": {
            "title": {"selector": "h1"},
            "price": {"selector": "b", "type": "number"},
            "posted": {"selector": "i", "type": "date", "date_prefer": "past"},
        },
    }


def test_a_test_is_small_and_holds_no_secret_or_cookie(home, site, shop, monkeypatch):
    home.config("shop", shop)
    home.cli("test", "--update")
    text = saved_text(home)
    assert "Lamp 2" in text and len(site.visits) <= 6
    assert not [each for each in ("k3y", "c00kie", "t0ken") if each in text]
    replay_elsewhere(home, monkeypatch)


def test_differences_and_missing_tests_are_named(home, shop):
    home.config("shop", shop)
    home.cli("test", "--update")
    home.config("untested", shop)
    for edit, words in (
        (('"selector": "b"', '"selector": "u"'), "price: 5 → null"),
        (('"a.p"', '"a.q"'), "the record is missing"),
        (('".next"', '".nxt"'), "no longer requested"),
        (('"h1"', '"h1["'), "fields.title.selector"),
    ):
        home.config("shop", json.loads(json.dumps(shop).replace(*edit)))
        assert words in home.cli("test", "--source", "shop", code=1).stdout
    home.config("shop", shop)
    assert [each["status"] for each in home.json("test", code=1)] == ["passed", "missing"]


def test_a_site_that_is_down_leaves_the_old_test_and_a_damaged_one_is_named(home, site, shop):
    home.config("shop", shop)
    home.cli("test", "--update")
    before, site.fallback = saved_text(home), Reply("", 500)
    assert "Nothing was saved" in home.cli("test", "--update", code=1).stdout
    assert saved_text(home) == before
    next(home.workspace.tests_dir.rglob("page-*")).unlink()
    assert "is damaged" in home.cli("test", code=1).stdout


def test_a_large_file_is_cut_and_library_urls_are_kept(home, site, monkeypatch):
    site["/a.csv"] = "id,note\n" + "".join(f'{n},"two\nlines"\n' for n in range(20_000))
    fields = {"id": {"path": "id"}, "note": {"path": "note"}}
    home.config("rows", {"sources": [{"url": site.url("/a.csv")}], "key": "id", "fields": fields})
    site["/one"] = "<h1>One</h1>"
    home.config("single", {"routes": ["*"], "fields": {"title": {"selector": "h1"}}})
    home.cli("urls", "add", site.url("/one"))
    home.cli("test", "--update")
    assert len(saved_text(home)) < 30_000
    replay_elsewhere(home, monkeypatch)


@pytest.mark.parametrize("name", ["rows.zip", "rows.csv"])
@pytest.mark.parametrize("note", ["s3cr3t-t0ken-1234", "nothing"])
def test_a_binary_file_is_saved_only_without_secrets(home, site, name, note):
    text = f"sku,note\n1,{note}\n"
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", text)
    body = packed.getvalue() if name.endswith(".zip") else text.encode("utf-16")
    site[f"/{name}"] = Reply(body=body, headers={"Content-Type": "application/octet-stream"})
    home.env["API_TOKEN"] = "s3cr3t-t0ken-1234"
    config = {
        "sources": [{"url": site.url(f"/{name}")}],
        "request": {"headers": {"Authorization": "Bearer ${API_TOKEN}"}},
        "key": ["sku"],
        "fields": {"sku": {"path": "sku"}},
    }
    home.config("rows", config)
    result = home.cli("test", "--update", code=int(note != "nothing"))
    assert ("holds a secret" in result.stdout) == (not saved_text(home)) == (note != "nothing")
